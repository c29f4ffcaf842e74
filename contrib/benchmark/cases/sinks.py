"""The cost of a flush, and the effect of a slow or hung sink on ingestion."""

import functools
import json
import os
import shutil
import signal
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..bench import Bench, Contender
from ..events import Events, generate_files
from ..meter import Usage, get_cpu_clock_id, measure, sum_proc_fields
from ..node import Node, Sections
from ..postgres import Postgres, start_postgres
from ..system import Argument, BenchError
from . import case

CATEGORIES = 50


def wait_for_delivery(node: Node) -> Any:
    """The sink's status, once it has the latest commit."""
    status = {}

    def is_delivered() -> bool:
        status.update(node.send_request("status"))
        return bool(status["sinks"][0].get("delivered_at")) and status["sinks"][0]["lag_batches"] == 0

    node.wait_until("the sink", is_delivered)
    return status["sinks"][0]


def measure_flush(node: Node, stores: int, hour: str) -> Usage:
    """Changes a row for each store and category while the sink is stopped, and measures the sink alone."""
    before = wait_for_delivery(node)
    pid, read = before["pid"], node.send_request("status")["events"]["read"]
    os.kill(pid, signal.SIGSTOP)
    try:
        with (node.directory / "in" / "changes.jsonl").open("a") as file:
            for row in range(stores * CATEGORIES):
                names = {"store_id": f"S{row // CATEGORIES:04}", "category": f"category {row % CATEGORIES}"}
                print(json.dumps({"event_time": f"{hour}:05:00Z", **names, "amount": 7.98 + row}), file=file)
        node.wait_for_events(read + stores * CATEGORIES)
        start_s, start_cpu_s = time.monotonic(), time.clock_gettime(get_cpu_clock_id(pid))
    finally:
        os.kill(pid, signal.SIGCONT)
    sent = wait_for_delivery(node)["rows_written"] - before["rows_written"]
    wall_s, cpu_s = time.monotonic() - start_s, time.clock_gettime(get_cpu_clock_id(pid)) - start_cpu_s
    if sent != stores * CATEGORIES:
        raise BenchError(f"{stores * CATEGORIES} rows changed, but {sent} were sent")
    return Usage(wall_s, cpu_s, 1024 * sum_proc_fields(pid, "status", "RssAnon"))


def create_following_node(bench: Bench, sink: Mapping[str, Argument]) -> Node:
    node = bench.create_node(
        {
            "pipeline": {"trigger": "100ms"},
            "source tills": {"kind": "file", "path": "in"},
            "sink out": {**sink, "tables": "sales", "every": "1ms"},
        }
    )
    (node.directory / "in").mkdir()
    return node


def measure_full_flushes(bench: Bench, sink: Mapping[str, Argument]) -> list[Usage]:
    """Measures a flush of new rows, and flushes of changes to the same rows."""
    node = create_following_node(bench, sink)
    full = functools.partial(measure_flush, node, max(1, round(2000 * bench.options.scale)), "2026-10-31T10")
    with node.run_daemon():
        bench.result.add_sample("new rows", full())
        bench.repeat_run("changed rows", full)
    runs = bench.result.runs
    bench.result.expect_at_most("our CPU", max(usage.cpu_s for usage in runs.values()), 0.2, "s")
    return list(runs.values())


@case("sink-file", "A flush of 100,000 rows to files.")
def sink_file(bench: Bench) -> None:
    measure_full_flushes(bench, {"kind": "file", "path": "out"})


@case("sink-kafka", "A flush of 100,000 rows to Kafka.")
def sink_kafka(bench: Bench) -> None:
    measure_full_flushes(bench, {"kind": "kafka", "brokers": bench.broker.address, "prefix": "sink."})


@case("sink-postgres", "A flush of 100,000 rows to PostgreSQL.")
def sink_postgres(bench: Bench) -> None:
    with start_postgres() as server:
        runs = measure_full_flushes(bench, {"kind": "postgres", "dsn": server.dsn})
    bench.result.expect_at_most("a flush", max(usage.wall_s for usage in runs), 1, "s")


@case("sink-history", "A flush of 5,000 rows, with a day of history and with a year (2 M lines).")
def sink_history(bench: Bench) -> None:
    cpu_s = {}
    for days in (1, 365):
        events = bench.make_events(
            options=f"--stores 100 --start 2025-10-31 --span {days}d", size_fraction=0.2 * days / 365
        )
        node = create_following_node(bench, {"kind": "file", "path": "out"})
        measure(*node.get_command("run", generate_files(events).directory))
        with node.run_daemon():
            for _ in range(9):
                bench.result.add_sample(f"{days}d of history", measure_flush(node, 100, "2025-10-31T10"))
        cpu_s[days] = bench.result.runs[f"{days}d of history"].cpu_s
    bench.result.expect_at_most("CPU with a year against a day", cpu_s[365] / cpu_s[1], 1.25)


def count_state_blocks(node: Node) -> int:
    return sum(path.stat().st_blocks for path in node.state.rglob("*"))


def prepare_ingestion(node: Node, events: Events, server: Postgres, state_blocks: list[int]) -> Contender:
    """The first file gets the sink stuck, and each run is the time for the other files.  That leaves out the
    sink's start and its first write, which cost the same however much is counted.  Appends the size of each
    run's state to `state_blocks`."""
    first_path, *other_paths = map(Path, generate_files(events).paths)
    directory = node.directory / "in"
    sleeping_sessions = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    def run() -> Usage:
        server.run_sql(f"SELECT pg_terminate_backend(pid, 10000) {sleeping_sessions}")
        shutil.rmtree(node.state, ignore_errors=True)
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        (directory / first_path.name).symlink_to(first_path)
        with node.run_daemon() as running:
            node.wait_for_events(first_path.read_bytes().count(b"\n"))
            if node.send_request("status")["sinks"]:
                node.wait_until(
                    "a stuck write", lambda: bool(server.run_sql(f"SELECT 1 {sleeping_sessions}"))
                )
            start = running.take_sample()
            for path in other_paths:
                (directory / path.name).symlink_to(path)
            node.wait_for_events(events.count)
            usage = running.get_usage_since(start)
            if any(each.get("rows_written") for each in node.send_request("status")["sinks"]):
                raise BenchError("the sink wrote rows, but should have been blocked")
        state_blocks.append(count_state_blocks(node))
        return usage

    return Contender(run, events, node.read_totals)


@case("sink-stuck", "10 M lines, while PostgreSQL takes 15 s a write, and while it hangs.")
def sink_stuck(bench: Bench) -> None:
    events, result = bench.make_events(), bench.result
    sections: Sections = {"pipeline": {"trigger": "100ms"}, "source tills": {"kind": "file", "path": "in"}}
    nodes = {"no sink": bench.create_node(sections)}
    with start_postgres() as server:
        for label, delay_s in (("slow", 15), ("hung", 3600)):
            sink = {"kind": "postgres", "dsn": server.dsn, "prefix": f"{label}_"}
            measure(*create_following_node(bench, sink).get_command("run", "--until-end"))  # makes the table
            server.run_sql(
                f"CREATE FUNCTION {label}() RETURNS trigger LANGUAGE plpgsql "
                f"AS 'BEGIN PERFORM pg_sleep({delay_s}); RETURN NULL; END'; "
                f"CREATE TRIGGER delay BEFORE INSERT ON {label}_sales EXECUTE FUNCTION {label}()"
            )
            nodes[label] = bench.create_node({**sections, "sink out": sink})
        blocks: dict[str, list[int]] = {label: [] for label in nodes}
        bench.compare(
            {label: prepare_ingestion(node, events, server, blocks[label]) for label, node in nodes.items()}
        )
    for label in ("slow", "hung"):
        result.expect_at_least(f"{label}: speed against no sink", result.get_ratio("no sink", label), 0.95)
        extra_mib = (result.runs[label].memory_bytes - result.runs["no sink"].memory_bytes) / 2**20
        result.expect_at_most(f"{label}: more memory", extra_mib, 16, "MiB")
        # LMDB keeps the pages that batches replace, so one run's size depends on where its batches ended.
        size_ratio = statistics.median(blocks[label]) / statistics.median(blocks["no sink"])
        result.expect_at_most(f"{label}: size of the state", size_ratio, 1.1)
