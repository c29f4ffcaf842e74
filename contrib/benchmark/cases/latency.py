"""Interactive latency: exports, a small run, and admin commands."""

import functools
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

from ..bench import Bench
from ..events import generate_files
from ..meter import measure
from ..system import BenchError, run_command
from . import case

SAMPLES = 15
ADMIN_READS = ("status", "batches", "shards", "settings", "doctor")


def measure_median_ms(action: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> float:
    times_s = []
    for _ in range(SAMPLES):
        prepare()
        start_s = time.perf_counter()
        action()
        times_s.append(time.perf_counter() - start_s)
    return 1000 * statistics.median(times_s)


@case("export", "The 8 M rows that 10 M lines over 30 days make, and one store's day of them.")
def export(bench: Bench) -> None:
    events = bench.make_events(options="--span 30d")
    node = bench.create_node()
    node.run_with_empty_state(generate_files(events).directory)
    found = node.read_totals()
    bench.check_totals("tillring", found, events)
    usage = bench.repeat_run("export", lambda: measure(*node.get_command("export", "sales")))
    bench.result.expect_at_least("the whole table", found.rows / usage.wall_s / 1e6, 3, "M rows/s")
    day = node.get_command(
        "export", "sales", "--store", "S0042", "--from", "2026-11-15", "--to", "2026-11-16"
    )
    bench.result.expect_at_most("one store's day", measure_median_ms(lambda: run_command(*day)), 20, "ms")


@case("small-run", "A file of 100 lines, from start to exit, with a new state directory.")
def small_run(bench: Bench) -> None:
    events = replace(bench.make_events(), count=100, files=1)
    node = bench.create_node()
    command = node.get_command("run", generate_files(events).directory)
    elapsed_ms = measure_median_ms(
        lambda: run_command(*command), lambda: shutil.rmtree(node.state, ignore_errors=True)
    )
    bench.result.expect_at_most("start to exit", elapsed_ms, 100, "ms")
    bench.check_totals("tillring", node.read_totals(), events)


@case("admin", "Admin reads of a daemon that holds 2,000 stores.")
def admin(bench: Bench) -> None:
    events = bench.make_events(size_fraction=0.1)
    node = bench.create_node({"source tills": {"kind": "file", "path": generate_files(events).directory}})
    with node.run_daemon():
        node.wait_for_events(events.count)
        for name in ADMIN_READS:
            if isinstance(reply := node.send_request(name), dict) and "error" in reply:
                raise BenchError(f"the daemon refused {name}: {reply['error']}")
            bench.result.expect_at_most(
                f"{name}, on the socket",
                measure_median_ms(functools.partial(node.send_request, name)),
                10,
                "ms",
            )
        bench.result.expect_at_most(
            "status, as a command",
            measure_median_ms(lambda: run_command(*node.get_command("status"))),
            10,
            "ms",
        )
    bench.check_totals("tillring", node.read_totals(), events)
