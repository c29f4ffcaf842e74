"""A real Kafka broker: backlogs, a steady rate, and silence."""

import contextlib
import functools
import subprocess
import time
from dataclasses import replace
from datetime import UTC, datetime

from ..bench import Bench, Contender
from ..events import Events
from ..node import Node, make_kafka_source
from ..peers import Topic
from ..system import run_command
from . import case

STREAM_PEERS = ("spark", "flink", "kafka-streams")
BACKLOG_SHARE = 0.3
WARM_UP_SHARE = 0.2
SCHEMA_FILES = {"avro": "events.avsc", "protobuf": "events.proto"}
STEADY_RATE = 45_000
STEADY_S, IDLE_S, SETTLE_S = 20, 10, 3


def measure_backlog(bench: Bench, shape: str, codec: str, partitions: int) -> None:
    events = bench.make_events(shape, size_fraction=BACKLOG_SHARE)
    warm_up = replace(events, count=round(events.count * WARM_UP_SHARE))
    result = bench.result
    with bench.broker.create_backlog(events, partitions, codec) as topic:
        contenders = {"tillring": bench.prepare_tillring_on_topic(events, topic)}
        if bench.choose_peers(["librdkafka"]):
            contenders["librdkafka"] = bench.prepare_peer("librdkafka", events, (topic, topic))
        bench.compare(contenders)
        result.expect_at_most("longest stall", result.runs["tillring"].longest_stall_s, 0.5, "s")
        if "librdkafka" in contenders:
            result.expect_at_most(
                "CPU against a bare consume loop", result.get_ratio("tillring", "librdkafka", "cpu_s"), 2
            )

        # The stream peers take minutes, so by default they run with one codec only.
        if names := bench.choose_peers(STREAM_PEERS if codec == "lz4" else (), optional=STREAM_PEERS):
            with bench.broker.create_backlog(warm_up, partitions, codec) as warm_up_topic:
                bench.compare(
                    {name: bench.prepare_peer(name, events, (warm_up_topic, topic)) for name in names}
                )
            cpu_ratio = max(result.get_ratio("tillring", name, "cpu_s") for name in names)
            result.expect_at_most("CPU against the best stream peer", cpu_ratio, 0.067)


def prepare_with_schema(bench: Bench, events: Events, topic: Topic) -> Contender:
    schema_path = bench.create_directory() / SCHEMA_FILES[events.format]
    command = [*events.get_generator_command(), "--count", "0", "--schema", str(schema_path)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    node = bench.create_node(
        {title: {**keys, "schema": schema_path} for title, keys in make_kafka_source(topic).items()}
    )
    return Contender(lambda: node.run_with_empty_state("--until-end"), events, node.read_totals)


def compare_formats(bench: Bench, shape: str) -> None:
    contenders = {}
    with contextlib.ExitStack() as topics:
        for name in ("json", *SCHEMA_FILES):
            events = replace(bench.make_events(shape, size_fraction=BACKLOG_SHARE), format=name)
            topic = topics.enter_context(bench.broker.create_backlog(events, 12, "lz4"))
            contenders[name] = (
                prepare_with_schema(bench, events, topic)
                if name in SCHEMA_FILES
                else bench.prepare_tillring_on_topic(events, topic)
            )
        bench.compare(contenders)
    for name in SCHEMA_FILES:
        cpu_ratio = bench.result.get_ratio(name, "json", "cpu_s")
        bench.result.expect_at_most(f"CPU for {name} against json", cpu_ratio, 1)


for shape, size, partition_counts in (("lines", "3 M", (48, 12, 1)), ("receipts", "120,000", (1, 12, 48))):
    for codec, partitions in zip(("none", "lz4", "zstd"), partition_counts, strict=True):
        summary = f"A Kafka backlog of {size} {shape}; compression: {codec}, partitions: {partitions}."
        measure = functools.partial(measure_backlog, shape=shape, codec=codec, partitions=partitions)
        case(f"kafka-{shape}-{codec}", summary)(measure)
    summary = f"A Kafka backlog of {size} {shape} as JSON, Avro and Protobuf; compression: lz4."
    case(f"kafka-{shape}-formats", summary)(functools.partial(compare_formats, shape=shape))


def get_modification_times(node: Node) -> set[tuple[str, int]]:
    return {(str(path), path.stat().st_mtime_ns) for path in node.state.rglob("*")}


@case("steady", f"45,000 lines a second from Kafka for {STEADY_S} s, then {IDLE_S} s of silence.")
def steady(bench: Bench) -> None:
    result = bench.result
    steady_s, idle_s = (max(2, round(seconds * bench.options.scale)) for seconds in (STEADY_S, IDLE_S))
    with bench.broker.create_topic(12, STEADY_RATE * steady_s) as topic:
        node = bench.create_node(make_kafka_source(topic))
        with node.run_daemon() as daemon:
            times = ("--start", f"{datetime.now(UTC):%FT%TZ}", "--span", f"{steady_s}s")
            events = Events("lines", topic.count, bench.options.seed, times)
            start = daemon.take_sample()
            run_command(
                *events.get_generator_command(),
                "--rate",
                STEADY_RATE,
                "--brokers",
                topic.brokers,
                "--topic",
                topic.name,
            )
            node.wait_for_events(topic.count)
            busy = result.runs["steady"] = daemon.get_usage_since(start)

            time.sleep(SETTLE_S)
            start, written, modified = (
                daemon.take_sample(),
                daemon.get_bytes_written(),
                get_modification_times(node),
            )
            time.sleep(idle_s)
            idle = result.runs["idle"] = daemon.get_usage_since(start)
            result.expect_at_most("CPU at the steady rate", 100 * busy.cpu_s / steady_s, 25, "% of a core")
            result.expect_at_most("memory", busy.memory_bytes / 2**20, 256, "MiB")
            result.expect_at_most("CPU when idle", 100 * idle.cpu_s / idle.wall_s, 0.5, "% of a core")
            result.expect_at_most("written when idle", daemon.get_bytes_written() - written, 0, "bytes")
            result.expect_at_most(
                "changed when idle", len(get_modification_times(node) ^ modified), 0, "files"
            )
        bench.check_totals("tillring", node.read_totals(), events)
