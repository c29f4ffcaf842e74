"""A recount of one day out of 30, while the daemon counts live events."""

import itertools
import json
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..bench import Bench
from ..events import generate_files
from ..meter import measure
from ..node import Node
from ..system import BenchError
from . import case

DAY_COUNT = 30
FILES_PER_DAY = 8
RECOUNTED_DAY = 15
RANGE = f"--from 2026-10-{RECOUNTED_DAY} --to 2026-10-{RECOUNTED_DAY + 1}"
LIVE_INTERVAL_S = 0.02
BUDGET_MIB = 256

# Changes every amount, and so every row of the day.
CORRECTED_MAPPINGS: tuple[Mapping[str, str], ...] = ({"amount_scale": "2"}, {})


def write_live_events(path: Path, stop: threading.Event) -> None:
    with path.open("a") as file:
        while not stop.wait(LIVE_INTERVAL_S):
            event = {"event_time": "2026-10-31T10:00:00Z", "store_id": "live", "event_id": time.time_ns()}
            print(json.dumps({**event, "amount": 1}), file=file, flush=True)


def recount_while_counting(node: Node, live_path: Path) -> tuple[Any, float, float]:
    """Returns the recount's report, its duration, and the longest time between two commits around it."""
    stop = threading.Event()
    writer = threading.Thread(target=write_live_events, args=(live_path, stop))
    commit_times_s: dict[int, float] = {}
    report: dict[str, Any] = {}

    def record_commit() -> int:
        batch: int = node.send_request("status")["batch"]
        commit_times_s.setdefault(batch, time.monotonic())
        return batch

    def run_recount() -> None:
        start_s = time.monotonic()
        report.update(node.send_request(f"recount {RANGE}"), wall_s=time.monotonic() - start_s)

    writer.start()
    try:
        first_batch = record_commit()
        node.wait_until("a live commit", lambda: record_commit() > first_batch)
        recount = threading.Thread(target=run_recount)
        recount.start()
        while recount.is_alive():
            record_commit()
            recount.join(LIVE_INTERVAL_S)
        if "batch" not in report:
            raise BenchError(f"the recount failed: {report}")
        node.wait_until("the next live commit", lambda: record_commit() > report["batch"])
    finally:
        stop.set()
        writer.join()
    gaps_s = (later - earlier for earlier, later in itertools.pairwise(commit_times_s.values()))
    return report, report["wall_s"], max(gaps_s)


def measure_recount(bench: Bench, label: str, options: str, keys: Mapping[str, str]) -> None:
    events = bench.make_events(options=f"--start 2026-10-01 --span {DAY_COUNT}d {options}", size_fraction=1.5)
    files = generate_files(replace(events, files=DAY_COUNT * FILES_PER_DAY))
    directory, day_directory, result = bench.create_directory(), bench.create_directory(), bench.result
    for path in map(Path, files.paths):
        (directory / path.name).symlink_to(path)
        if (int(path.stem.removeprefix("part-")) - 1) // FILES_PER_DAY + 1 == RECOUNTED_DAY:
            (day_directory / path.name).symlink_to(path)
    day_bytes = sum(path.stat().st_size for path in day_directory.iterdir())

    def create_node(node_directory: Path, path: Path, mapping: Mapping[str, str]) -> Node:
        source = {"kind": "file", "path": str(path), **keys, **mapping}
        return Node(node_directory, {"pipeline": {"memory": f"{BUDGET_MIB}M"}, "source tills": source})

    node_directory = bench.create_directory()
    measure(*create_node(node_directory, directory, {}).get_command("run", "--until-end"))
    read_bytes, gap_s = 0, 0.0
    for mapping in itertools.islice(itertools.cycle(CORRECTED_MAPPINGS), bench.options.repeats):
        fresh_node = create_node(bench.create_directory(), day_directory, mapping)
        result.add_sample(f"{label}: fresh run of the day", fresh_node.run_with_empty_state("--until-end"))
        node = create_node(node_directory, directory, mapping)
        with node.run_daemon() as running:
            start = running.take_sample()
            report, wall_s, longest_gap_s = recount_while_counting(node, directory / "live.jsonl")
            result.add_sample(f"{label}: recount", replace(running.get_usage_since(start), wall_s=wall_s))
        if not report["changed_windows"]:
            raise BenchError("the recount changed no window")
        read_bytes, gap_s = max(read_bytes, report["bytes"]), max(gap_s, longest_gap_s)

    speed = result.get_ratio(f"{label}: fresh run of the day", f"{label}: recount")
    memory_mib = result.runs[f"{label}: recount"].memory_bytes / 2**20
    result.expect_at_most(f"{label}: bytes read against the day's", read_bytes / day_bytes, 1.25)
    result.expect_at_least(f"{label}: speed against a fresh run", speed, 0.5)
    result.expect_at_most(f"{label}: longest time between commits", gap_s, 2, "s")
    result.expect_at_most(f"{label}: memory", memory_mib, BUDGET_MIB, "MiB")


@case("recount", "One day of 15 M lines over 30 days, beside live events; plain, and with updates = on.")
def recount(bench: Bench) -> None:
    measure_recount(bench, "plain", "", {})
    measure_recount(bench, "updates", "--duplicates 0.1", {"updates": "on"})
