"""The dashboard's server: data freshness, response times, and the cost of open streams."""

import contextlib
import functools
import http.client
import json
import resource
import select
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ..bench import Bench
from ..events import Events, generate_files
from ..meter import sum_proc_fields
from ..node import Node, make_kafka_source
from ..system import BenchError, run_command
from . import case

WEB = {"web": {"listen": "127.0.0.1:0"}}
RATE = 45_000
LIVE_S = 30
WARM_UP_S = 25  # until then, a new broker's compiler takes most of a CPU
CALLS = 200
STORES = 2000
UNREAD_STREAM_INTERVAL = 4

# Thirty days, and then one that is nearly over, in which most stores sell most categories every hour.
MONTH = "--start 2026-10-01T00:00:00Z --span 30d"
LAST_DAY = "--start 2026-10-31T00:00:00Z --span 23h"
LAST_HOUR = "--start 2026-10-31T23:00:10Z --span 30m"


def get_p99(samples: list[float]) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[-1]


def get_web_address(node: Node) -> tuple[str, int]:
    node.wait_until("the web server", lambda: "listen" in node.send_request("status")["web"])
    host, port = node.send_request("status")["web"]["listen"].split(":")
    return host, int(port)


def open_stream(address: tuple[str, int], store: int) -> socket.socket:
    stream = socket.create_connection(address)
    stream.sendall(f"GET /api/store/stream?id=S{store:04} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return stream


@contextlib.contextmanager
def run_in_background(command: list[str], output: Path) -> Iterator[subprocess.Popen[bytes]]:
    with output.open("wb") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            yield process
        finally:
            process.terminate()


def measure_freshness(bench: Bench, trigger: str, limit_ms: int) -> None:
    """An event's time is when it was produced.  The watched store sells about once a millisecond, so each
    update brings the sales of every millisecond since the newest in the update before."""
    warm_up_s, measured_s = (max(2, round(seconds * bench.options.scale)) for seconds in (WARM_UP_S, LIVE_S))
    live_s = warm_up_s + measured_s
    events = Events("lines", RATE * live_s, bench.options.seed, ("--disorder", "0s", "--hot-store", "0.025"))
    delays_ms: list[float] = []
    with bench.broker.create_topic(12, events.count) as topic:
        node = bench.create_node({**make_kafka_source(topic), **WEB, "pipeline": {"trigger": trigger}})
        producer = [
            *events.get_generator_command(),
            f"--rate={RATE}",
            f"--brokers={topic.brokers}",
            f"--topic={topic.name}",
        ]
        with (
            node.run_daemon(),
            open_stream(get_web_address(node), 1) as stream,
            run_in_background(producer, node.directory / "producer") as producing,
        ):
            warm_ms, shown_ms = 1000 * (time.time() + warm_up_s), 0
            for line in stream.makefile():
                arrived_ms = 1000 * time.time()
                if line.startswith("data:") and (newest := json.loads(line[5:]).get("newest_sale_at")):
                    newest_ms = round(1000 * datetime.fromisoformat(newest).timestamp())
                    delays_ms += (arrived_ms - ms for ms in range(max(shown_ms, int(warm_ms)), newest_ms))
                    shown_ms = newest_ms
                elif line == "event: pulse\n" and producing.poll() is not None:
                    break
            if producing.returncode or node.send_request("status")["sources"][0]["lag"] > RATE * 2:
                raise BenchError("the events were not all produced and read in time")
    if not delays_ms:
        raise BenchError("the stream showed no sale")
    bench.result.expect_at_most("produce to stream, p99", get_p99(delays_ms), limit_ms, "ms")


for trigger, limit_ms in (("1s", 1300), ("50ms", 150)):
    summary = f"From Kafka to a store's stream, at 45,000 lines a second for {LIVE_S} s; trigger = {trigger}."
    case(f"web-fresh-{trigger}", summary)(
        functools.partial(measure_freshness, trigger=trigger, limit_ms=limit_ms)
    )


def create_node_with_history(bench: Bench, trigger: str) -> Node:
    """The node follows its directory "in", which starts empty."""
    month, last_day = (
        generate_files(bench.make_events(options=span, size_fraction=0.5)) for span in (MONTH, LAST_DAY)
    )
    dimensions = {
        f"dimension {name}": {"path": month.dimensions / f"{name}.csv"} for name in ("stores", "categories")
    }
    source = {"source tills": {"kind": "file", "path": "in"}}
    node = bench.create_node({**dimensions, **source, **WEB, "pipeline": {"trigger": trigger}})
    (node.directory / "in").mkdir()
    node.run_with_empty_state(month.directory, last_day.directory)
    return node


def measure_request_ms(connection: http.client.HTTPConnection, path: str) -> float:
    start_s = time.perf_counter()
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if response.status != http.client.OK:
        raise BenchError(f"{path} gave {response.status}: {body[:200]!r}")
    return 1000 * (time.perf_counter() - start_s)


@case(
    "web-api",
    "Each API call, on 2,000 stores and 31 days, while 45,000 lines a second are committed every 50 ms.",
)
def api(bench: Bench) -> None:
    paths = (
        "/api/chain",
        "/api/stores?sort=-velocity&limit=2000",
        "/api/stores?search=north+1",
        "/api/store?id=S{:04}",
        "/api/store?date=2026-10-30&id=S{:04}",
        "/api/export?id=S{:04}",
        "/api/pipeline",
        "/metrics",
        "/healthz",
    )
    node = create_node_with_history(bench, "50ms")
    live = Events("lines", 1800 * RATE, bench.options.seed, (*LAST_HOUR.split(), f"--rate={RATE}"))
    with node.run_daemon(), run_in_background(live.get_generator_command(), node.directory / "in/live.jsonl"):
        node.wait_for_events(node.send_request("status")["events"]["read"] + 1)
        with contextlib.closing(http.client.HTTPConnection(*get_web_address(node))) as connection:
            # The paths alternate, so that a commit invalidates each cached response before its next request.
            rounds = [
                [measure_request_ms(connection, path.format(1 + i * 7)) for path in paths]
                for i in range(CALLS)
            ]
    for path, times_ms in zip(paths, zip(*rounds, strict=True), strict=True):
        bench.result.expect_at_most(f"{path.format(1)}, p99", get_p99(list(times_ms)), 50, "ms")
    bench.result.expect_at_most("the first call for the chain after a start", rounds[0][0], 50, "ms")


@contextlib.contextmanager
def open_streams(address: tuple[str, int], size: int) -> Iterator[None]:
    """One stream for each store.  Some are never read."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack, select.epoll() as readable:
        streams = [stack.enter_context(open_stream(address, 1 + i)) for i in range(size)]
        read_streams = {
            stream.fileno(): stream for i, stream in enumerate(streams) if i % UNREAD_STREAM_INTERVAL
        }
        for number, stream in read_streams.items():
            with stream.makefile() as lines:
                if "event: update\n" not in lines:
                    raise BenchError("a stream ended")
            readable.register(number, select.EPOLLIN)
        done = threading.Event()

        def drain_streams() -> None:
            buffer = bytearray(1 << 16)
            while not done.wait(0.1):
                for number, _ in readable.poll(0, size + 1):
                    read_streams[number].recv_into(buffer, 0, socket.MSG_TRUNC)

        reader = threading.Thread(target=drain_streams)
        reader.start()
        try:
            yield
        finally:
            done.set()
            reader.join()


@case("web-audience", "Counting 10 M lines beside 2,000 open store streams, a quarter of them never read.")
def measure_open_streams(bench: Bench) -> None:
    node = create_node_with_history(bench, "100ms")
    seed = bench.options.seed
    with node.run_daemon() as daemon:
        address = get_web_address(node)
        for size in (0, STORES) * bench.options.repeats:
            # A new seed, since tillring does not read the same content twice.
            events = replace(bench.make_events(options=LAST_HOUR), seed=(seed := seed + 1))
            run_command(*node.get_command("pause"))
            read = node.send_request("status")["events"]["read"]
            for path in map(Path, generate_files(events).paths):
                (node.directory / "in" / f"{seed}-{path.name}").hardlink_to(path)
            with open_streams(address, size):
                node.wait_until("the files", lambda: bool(node.send_request("status")["sources"][0]["lag"]))
                start = daemon.take_sample()
                node.send_request("resume")
                node.wait_for_events(read + events.count)
                usage = daemon.get_usage_since(start)
                status = node.send_request("status")
                web_kib = sum_proc_fields(status["web"]["pid"], "status", "RssAnon")
            bench.result.add_sample("watched" if size else "alone", usage)
            node.wait_until("the streams to end", functools.partial(has_closed_streams, status["web"]["pid"]))
    bench.result.expect_at_most("time added", 100 * (bench.result.get_ratio("watched", "alone") - 1), 10, "%")
    bench.result.expect_at_most("the web server's memory", web_kib / 1024, 24, "MiB")
    bench.result.expect_at_most(
        "all memory", usage.memory_bytes / 2**20, status["memory"]["budget_bytes"] / 2**20, "MiB"
    )


def has_closed_streams(pid: int) -> bool:
    return len(list(Path(f"/proc/{pid}/fd").iterdir())) < STORES // 10
