"""The command line."""

import argparse
import fnmatch
import os
import signal
import sys
import tempfile
from pathlib import Path

from . import cases, chart, report
from .bench import Bench, Options
from .peers import PEERS
from .system import BUILD, CACHE, TILLRING, run_command

QUICK_SCALE = 0.1
QUICK_PEERS = ["duckdb", "librdkafka"]


def parse_arguments(all_cases: dict[str, cases.Case]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="contrib/bench",
        description="Measures tillring and its peers on the same events and cores, and checks all totals.",
        epilog="cases:\n" + "\n".join(f"  {name:32}{case.summary}" for name, case in all_cases.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names, or patterns such as 'kafka-*' (default: all)")
    add("--quick", action="store_true", help="a tenth of the size, one repeat, only DuckDB and librdkafka")
    add("--scale", type=float, help="multiplies every size and duration (default 1)")
    add("--seed", type=int, default=1, help="another seed gives inputs that nobody tuned on")
    add("--peers", type=lambda text: text.split(","), help=f"some of {','.join(PEERS)}")
    add("--repeats", type=int, help="the median of this many interleaved runs counts (default 5)")
    add("--cpus", type=int, help="use only this many CPUs")
    add("--out", type=Path, default=BUILD / "bench", help="for results.md, results.json and chart.svg")
    arguments = parser.parse_args()
    for pattern in arguments.cases:
        if not fnmatch.filter(all_cases, pattern):
            parser.error(f"no case is called {pattern}; --help lists them")
    for name in set(arguments.peers or ()) - PEERS.keys():
        parser.error(f"no peer is called {name}; --help lists them")
    for name in ("scale", "repeats", "cpus"):
        if (value := getattr(arguments, name)) is not None and value <= 0:
            parser.error(f"--{name} must be above 0")
    return arguments


def main() -> int:
    all_cases = cases.load()
    arguments = parse_arguments(all_cases)
    options = Options(
        scale=arguments.scale or (QUICK_SCALE if arguments.quick else 1),
        seed=arguments.seed,
        repeats=arguments.repeats or (1 if arguments.quick else 5),
        peers=arguments.peers or (QUICK_PEERS if arguments.quick else None),
    )
    selected_names = dict.fromkeys(
        name for pattern in arguments.cases or ["*"] for name in fnmatch.filter(all_cases, pattern)
    )
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cpus])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments.out.mkdir(parents=True, exist_ok=True)
    CACHE.mkdir(parents=True, exist_ok=True)

    setup: dict[str, object] = {
        "program": run_command(TILLRING, "--version"),
        "machine": report.describe_machine(),
        "scale": options.scale,
        "seed": options.seed,
        "repeats": options.repeats,
    }
    scale_note = "" if options.scale == 1 else f" Scaled by {options.scale:g}."
    results: list[report.Result] = []
    # Not in /tmp, which may be memory: commits must reach a disk.
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="run-") as scratch:
        bench = Bench(options, Path(scratch))
        try:
            for name in selected_names:
                results.append(report.Result(name, all_cases[name].summary + scale_note))
                bench.run_case(results[-1], all_cases[name].measure)
                print(report.format_case(results[-1]), flush=True)
                setup["peers"] = ", ".join(
                    peer.version
                    for key, peer in PEERS.items()
                    if any(key in result.runs for result in results)
                )
                report.write(arguments.out, setup, results)
                (arguments.out / "chart.svg").write_text(chart.draw(results))
        finally:
            bench.close()
    print(f"{report.format_conclusion(results)}\nThe report and the chart are in {arguments.out}.")
    return 1 if any(result.error for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
