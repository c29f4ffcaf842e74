"""How long commits stop for when a process is replaced."""

import os
import signal
import statistics
import time
from collections.abc import Callable

from ..bench import Bench
from ..events import generate_files
from ..node import Node
from ..system import run_command, wait_until
from . import case

SAMPLES = 5

# This event is read and committed like any other, but does not change the totals.
IGNORED_EVENT = '{{"type":"heartbeat","number":{}}}\n'


class CommitProbe:
    """Appends one event to a followed file, and waits for its commit."""

    def __init__(self, node: Node, read: int) -> None:
        self._node = node
        self._read = read

    def measure_recovery_s(self, fault: Callable[[], object]) -> float:
        """The seconds from the fault to a commit by the workers that follow it."""
        before = self._node.send_request("status")
        start_s = time.perf_counter()
        fault()
        wait_until("a new epoch", lambda: self._node.send_request("status")["epoch"] > before["epoch"])
        self._read += 1
        with (self._node.directory / "ticks" / "ticks.jsonl").open("a") as file:
            file.write(IGNORED_EVENT.format(self._read))
        self._node.wait_for_events(self._read)
        return time.perf_counter() - start_s


@case("recovery", "Restarts and kills of a daemon that holds 10 M lines: 30 days of 2,000 stores.")
def recovery(bench: Bench) -> None:
    events = bench.make_events(options="--span 30d")
    directory = bench.create_directory()
    (directory / "ticks").mkdir()
    node = Node(
        directory,
        {
            # With the usual second between commits, the trigger would be measured and not the recovery.
            "pipeline": {"trigger": "50ms"},
            "source ticks": {"kind": "file", "path": directory / "ticks", "type.ignore": "heartbeat"},
        },
    )
    node.run_with_empty_state(generate_files(events).directory)
    probe = CommitProbe(node, events.count)
    faults: dict[str, Callable[[], object]] = {
        "restart": lambda: run_command(*node.get_command("restart", 0)),
        "a kill": lambda: os.kill(node.send_request("status")["workers"][-1]["pid"], signal.SIGKILL),
    }
    with node.run_daemon():
        for name, fault in faults.items():
            times_s = [probe.measure_recovery_s(fault) for _ in range(SAMPLES)]
            bench.result.expect_at_most(
                f"next commit after {name}, median", statistics.median(times_s), 1, "s"
            )
            bench.result.expect_at_most(f"next commit after {name}, longest", max(times_s), 1, "s")
    bench.check_totals("tillring", node.read_totals(), events)
