"""Files, against the engines that a team would otherwise use."""

from collections.abc import Iterable
from dataclasses import replace

from ..bench import Bench
from ..events import Events, generate_files
from . import case

BATCH_PEERS = ("clickhouse", "polars")
STREAM_PEERS = ("spark", "flink")


def compare_with_duckdb(
    bench: Bench, events: Events, speedup_min: float, *dimensions: str, other_peers: Iterable[str] = ()
) -> None:
    directory = generate_files(events).dimensions
    sections = {f"dimension {name}": {"path": directory / f"{name}.csv"} for name in dimensions}
    peers = {name: bench.prepare_peer(name, events) for name in ("duckdb", *other_peers)}
    bench.compare({"tillring": bench.prepare_tillring(events, sections), **peers})
    bench.result.expect_at_least(
        "speed against duckdb", bench.result.get_ratio("duckdb", "tillring"), speedup_min
    )


def compare_with_all_peers(bench: Bench, events: Events, duckdb_speedup_min: float) -> None:
    result = bench.result
    batch_peers, stream_peers = bench.choose_peers(BATCH_PEERS), bench.choose_peers(STREAM_PEERS)
    compare_with_duckdb(bench, events, duckdb_speedup_min, other_peers=batch_peers + stream_peers)
    result.expect_at_most("memory", result.runs["tillring"].memory_bytes / 2**20, 256, "MiB")
    if batch_peers:
        speedup = min(result.get_ratio(name, "tillring") for name in ("duckdb", *batch_peers))
        result.expect_at_least("speed against the fastest batch peer", speedup, 3)
    for name in stream_peers:
        result.expect_at_least(f"speed against {name}", result.get_ratio(name, "tillring"), 40)


def measure_history(bench: Bench, options: str, speedup_min: float) -> None:
    compare_with_duckdb(bench, bench.make_events(options=options), speedup_min)
    runs = bench.result.runs
    bench.result.expect_at_most(
        "memory against duckdb", runs["tillring"].memory_bytes / runs["duckdb"].memory_bytes, 1 / 5
    )


@case("lines", "10 M JSON lines in 16 files.")
def lines(bench: Bench) -> None:
    compare_with_all_peers(bench, bench.make_events(), 7)


@case("receipts", "400,000 JSON receipts in 16 files.")
def receipts(bench: Bench) -> None:
    compare_with_all_peers(bench, bench.make_events("receipts"), 8)


@case("one-file", "10 M lines in one file.")
def one_file(bench: Bench) -> None:
    compare_with_duckdb(bench, replace(bench.make_events(), files=1), 4)


@case("mixed", "10 M lines with mixed key orders, spacing and optional fields.")
def mixed(bench: Bench) -> None:
    compare_with_duckdb(bench, bench.make_events(options="--mixed"), 5)


@case("variable-widths", "10 M lines whose event ids, store ids and skus vary in width.")
def variable_widths(bench: Bench) -> None:
    script = r's/("event_id":")[0-9]+/\1/; s/("store_id":"S)0+/\1/; s/("sku":")[0-2]+/\1x/'
    compare_with_duckdb(bench, replace(bench.make_events(), sed_script=script), 4)


@case("mixed-receipts", "400,000 receipts with mixed key orders, spacing and optional fields.")
def mixed_receipts(bench: Bench) -> None:
    compare_with_duckdb(bench, bench.make_events("receipts", "--mixed"), 5)


@case("zones", "10 M lines with local times in ten zones.")
def zones(bench: Bench) -> None:
    compare_with_duckdb(bench, bench.make_events(options="--local-times"), 4, "stores")


@case("history", "10 M lines over 30 days, in order.")
def history_in_order(bench: Bench) -> None:
    measure_history(bench, "--span 30d", 3)


@case("history-shuffled", "10 M lines over 30 days, shuffled.")
def history_shuffled(bench: Bench) -> None:
    measure_history(bench, "--span 30d --shuffled", 2.5)


@case("csv", "10 M lines as CSV.")
def csv(bench: Bench) -> None:
    compare_with_duckdb(bench, replace(bench.make_events(), format="csv"), 1)


@case("gzip", "2.5 M JSON lines in 16 gzipped files.")
def gzip(bench: Bench) -> None:
    compare_with_duckdb(bench, replace(bench.make_events(size_fraction=1 / 4), gzip=True), 1)
