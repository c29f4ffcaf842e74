"""The real Kafka broker that the Kafka cases share."""

import contextlib
import dataclasses
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .events import Events
from .peers import Topic
from .system import BUILD, BenchError, run_command, run_script, wait_until

DELAYS_MS = (2, 10)


class Broker:
    """A production broker has its own disk, so this broker keeps its logs in memory.  On tillring's disk,
    each log flush would delay every sync by a quarter of a second."""

    def __init__(self) -> None:
        run_script("install-packages", "broker")
        self._directory = directory = tempfile.mkdtemp(prefix="tillring-broker-", dir="/dev/shm")
        self._topic_count = 0
        self._cached_backlog: dict[object, Topic] = {}
        self._cached_backlog_cleanup = contextlib.ExitStack()
        options = ("--tuned", f"--delay={','.join(map(str, DELAYS_MS))}", "log.segment.delete.delay.ms=0")
        self.address = run_script("kafka-broker", "start", directory, *options)

    def stop(self) -> None:
        self._cached_backlog_cleanup.close()
        run_script("kafka-broker", "kill", self._directory)
        shutil.rmtree(self._directory)

    def _send_request(self, **request: object) -> Any:
        tool = [str(BUILD / "t/lib/kafka-tool"), self.address]
        return json.loads(
            subprocess.check_output(tool, input=json.dumps(request), text=True).splitlines()[-1]
        )

    def _send_checked_request(self, **request: object) -> None:
        if error := self._send_request(**request).get("error"):
            raise BenchError(f"Kafka refused {request}: {error}")

    @contextlib.contextmanager
    def create_topic(self, partitions: int, count: int) -> Iterator[Topic]:
        """An empty topic, that is to hold `count` events."""
        self._topic_count += 1
        name = f"events-{self._topic_count}"
        self._send_checked_request(action="create_topic", topic=name, partitions=partitions)
        wait_until(
            name, lambda: len(self._send_request(action="end_offsets", topic=name)["result"]) == partitions
        )
        try:
            yield Topic(self.address, name, partitions, count)
        finally:
            self._send_checked_request(action="delete_topic", topic=name)

    @contextlib.contextmanager
    def create_backlog(
        self, events: Events, partitions: int, codec: str, batch_bytes: int = 0
    ) -> Iterator[Topic]:
        """With batch_bytes, the producer fills each batch to that size before compression."""
        properties: dict[str, object] = {"compression.codec": codec, "linger.ms": 50}
        if batch_bytes:
            properties |= {
                "batch.size": batch_bytes,
                "batch.num.messages": 1_000_000,
                "queue.buffering.max.messages": 1_000_000,
                "linger.ms": 5000,
            }
        options = [f"--kafka={name}={value}" for name, value in properties.items()]
        with self.create_topic(partitions, events.count) as topic:
            run_command(
                *events.get_generator_command(), "--brokers", self.address, "--topic", topic.name, *options
            )
            yield topic

    def get_cached_backlog(self, events: Events, partitions: int, codec: str, batch_bytes: int) -> Topic:
        """Like create_backlog(), but the topic lasts until a call with other arguments, so cases share it."""
        key = (events, partitions, codec, batch_bytes)
        if key not in self._cached_backlog:
            self._cached_backlog.clear()
            self._cached_backlog_cleanup.close()
            self._cached_backlog[key] = self._cached_backlog_cleanup.enter_context(self.create_backlog(*key))
        return self._cached_backlog[key]

    def add_round_trip(self, topic: Topic, round_trip_ms: int) -> Topic:
        """The same topic, through the listener that has this round-trip time: 0, or one of DELAYS_MS."""
        listeners = dict(line.split("://") for line in Path(self._directory, "listeners").read_text().split())
        name = f"DELAY_{round_trip_ms}MS" if round_trip_ms else "PLAINTEXT"
        return dataclasses.replace(topic, brokers=listeners[name])
