"""Declared tables: against peers that compute the same groups beside `sales` in one scan, and under a
sustained load."""

import contextlib
import http.client
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from threading import Event

from ..bench import Bench
from ..meter import MeteredProcess
from ..node import Node
from ..sale_feed import STORES, SaleFeed
from ..system import BenchError
from . import case
from .web import WEB, get_web_address, measure_request_ms

MEASURES = {"measure.revenue": "sum(amount)", "measure.units": "sum(quantity)", "measure.lines": "count(*)"}

RATE = 850_000
SUSTAINED_S = 600
SUSTAINED_MIN_S = 20
WRITE_INTERVAL_S = 0.1
BACKLOG_MAX_S = 10  # past this, the feed waits
QUERY_INTERVAL_S = 1.37  # so that queries fall in every phase of a commit
GROWTH_MAX = 1.5


def make_table(**keys: str) -> dict[str, dict[str, str]]:
    return {"table extra": {"window": "1d", **keys, **MEASURES}}


def compare_table(
    bench: Bench, table: dict[str, dict[str, str]], table_keys: str, speedup_min: float
) -> None:
    events = bench.make_events()
    peers = dict.fromkeys(["duckdb", *bench.choose_peers(["flink"])])
    bench.compare(
        {"tillring": bench.prepare_tillring(events, table)}
        | {name: bench.prepare_peer(name, events, table_keys=table_keys) for name in peers}
    )
    bench.result.expect_at_least(
        "speed against duckdb", bench.result.get_ratio("duckdb", "tillring"), speedup_min
    )


@case("table-small", "10 M lines, with a table by store and quantity.")
def table_small(bench: Bench) -> None:
    compare_table(bench, make_table(group_by="quantity"), "store_id, quantity", 4)


@case("table-products", "10 M lines, with a table of 100,000 products across the chain.")
def table_products(bench: Bench) -> None:
    compare_table(bench, make_table(group_by="sku", per="chain"), "sku", 4)


@case("table-store-products", "10 M lines, with a table by store, product and day.")
def table_store_products(bench: Bench) -> None:
    compare_table(bench, make_table(group_by="sku"), "store_id, sku", 1.5)
    runs = bench.result.runs
    bench.result.expect_at_most(
        "memory against duckdb", runs["tillring"].memory_bytes / runs["duckdb"].memory_bytes, 1 / 4
    )


@dataclass(frozen=True)
class Period:
    """A tenth of the sustained run."""

    line_rate: float
    commit_rate: float
    commit_ms: float  # the mean, from the barrier to the end of the apply
    bytes_per_line: float


def measure_period(
    node: Node, daemon: MeteredProcess, feed: SaleFeed, start_s: float, end_s: float
) -> Period:
    """Feeds the daemon until `end_s`.  Both times are on the monotonic clock; `start_s` is the feed's."""
    batches = {batch["batch"] for batch in node.send_request("batches")["batches"]}
    first_bytes, first_s = daemon.get_bytes_written(), time.monotonic()
    while (now_s := time.monotonic()) < end_s:
        committed_count = node.send_request("status")["events"]["read"]
        due_count = min(round(RATE * (now_s - start_s)), committed_count + RATE * BACKLOG_MAX_S)
        feed.write_lines(int(now_s - start_s), due_count)
        feed.delete_files(committed_count)
        time.sleep(max(0, now_s + WRITE_INTERVAL_S - time.monotonic()))
    written_bytes, elapsed_s = daemon.get_bytes_written() - first_bytes, time.monotonic() - first_s
    added = [batch for batch in node.send_request("batches")["batches"] if batch["batch"] not in batches]
    line_count = sum(batch["events"] for batch in added)
    commit_times_ms = [b["exchange_ms"] + b["commit_ms"] + b["fold_ms"] for b in added if b["fold_ms"]]
    return Period(
        line_count / elapsed_s,
        len(added) / elapsed_s,
        statistics.mean(commit_times_ms or [0]),
        written_bytes / max(line_count, 1),
    )


def measure_top_products(address: tuple[str, int], done: Event) -> dict[str, list[float]]:
    """Each request differs from the recent ones, so that the server can reuse no result."""
    times_ms: dict[str, list[float]] = {"a store's": [], "the chain's": []}
    while not done.wait(QUERY_INTERVAL_S):
        index = len(times_ms["a store's"])
        path = f"/api/table?table=extra&group=sku&sort=-revenue&limit=20&offset={index % 100}"
        with contextlib.closing(http.client.HTTPConnection(*address)) as connection:
            times_ms["a store's"].append(
                measure_request_ms(connection, f"{path}&id=S{1 + index % STORES:04}")
            )
            times_ms["the chain's"].append(measure_request_ms(connection, path))
    return times_ms


def check_table_totals(address: tuple[str, int], feed: SaleFeed) -> None:
    """The chain's total comes from the roll-up, and the total by store from every row."""
    for group in ("", "&group=store_id"):
        with contextlib.closing(http.client.HTTPConnection(*address)) as connection:
            connection.request("GET", f"/api/table?table=extra&limit={STORES}{group}")
            document = json.load(connection.getresponse())
        rows = document.get("rows", [])
        actual = sum(row["lines"] for row in rows), sum(Decimal(row["revenue"]) for row in rows)
        if actual != (feed.line_count, feed.total_sales):
            raise BenchError(
                document.get("error") or f"the table has {actual}, not {feed.line_count, feed.total_sales}"
            )


@case(
    "table-sustained",
    f"{RATE:,} sale lines a second for {SUSTAINED_S} s, into a queried table by store, product and day.",
)
def table_sustained(bench: Bench) -> None:
    duration_s = max(SUSTAINED_MIN_S, SUSTAINED_S * bench.options.scale)
    node = bench.create_node(
        {"source tills": {"kind": "file", "path": "in"}, **make_table(group_by="sku"), **WEB}
    )
    (node.directory / "in").mkdir()
    feed, done = SaleFeed(node.directory / "in", bench.options.seed), Event()
    with node.run_daemon() as daemon, ThreadPoolExecutor(1) as pool:
        address = get_web_address(node)
        feed.write_lines(0, RATE // 10)  # a new source is validated before its first commit
        node.wait_for_events(feed.line_count)
        start = daemon.take_sample()
        queries = pool.submit(measure_top_products, address, done)
        try:
            periods = [
                measure_period(node, daemon, feed, start.time_s, start.time_s + duration_s * tenth / 10)
                for tenth in range(1, 11)
            ]
        finally:
            done.set()
        query_times_ms = queries.result()
        node.wait_for_events(feed.line_count)
        usage = daemon.get_usage_since(start)
        budget_bytes = node.send_request("status")["memory"]["budget_bytes"]
        check_table_totals(address, feed)

    result = bench.result
    result.totals_checked += 1
    result.add_sample("tillring", usage)
    # The time includes that of the last commit, for which 1% is allowed.
    result.expect_at_least("lines a second", feed.line_count / usage.wall_s, 0.99 * RATE, "")
    first, last = periods[0], periods[-1]
    for name, period in (("first", first), ("last", last)):
        result.expect_at_least(f"lines a second, {name} tenth", period.line_rate, 0.95 * RATE, "")
        result.expect_at_least(f"commits a second, {name} tenth", period.commit_rate, 0.95, "")
    result.expect_at_most("commit time, first tenth", first.commit_ms, 1000, "ms")
    result.expect_at_most("commit time, last tenth", last.commit_ms, GROWTH_MAX * first.commit_ms, "ms")
    result.expect_at_most(
        f"bytes written a line, last tenth ({first.bytes_per_line:.0f} in the first)",
        last.bytes_per_line,
        GROWTH_MAX * first.bytes_per_line,
        "B",
    )
    result.expect_at_most("memory", usage.memory_bytes / 2**20, budget_bytes / 2**20, "MiB")
    for (name, times_ms), limit_ms in zip(query_times_ms.items(), (50, 200), strict=True):
        last_times_ms = times_ms[-max(1, len(times_ms) // 10) :]
        result.expect_at_most(
            f"{name} top 20, median of the last tenth", statistics.median(last_times_ms), limit_ms, "ms"
        )
        result.expect_at_most(
            f"{name} top 20, p95",
            statistics.quantiles(times_ms, n=20, method="inclusive")[-1],
            limit_ms,
            "ms",
        )
