"""The operations that cases use: generate events, run engines in turn, and check totals against DuckDB's."""

import dataclasses
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import totals
from .broker import Broker
from .events import Events, generate_files
from .meter import MeteredProcess, Usage
from .node import Node, Sections, make_kafka_source
from .peers import END_MARK, PEERS, START_MARK, Job, Peer, Topic
from .report import Result
from .system import ROOT, BenchError, run_command, run_script

FULL_COUNTS = {"lines": 10_000_000, "receipts": 400_000}


@dataclass(frozen=True)
class Options:
    scale: float
    seed: int
    repeats: int
    peers: list[str] | None  # None leaves the choice to each case


@dataclass(frozen=True)
class Contender:
    """One engine or configuration in a comparison."""

    run: Callable[[], Usage]
    events: Events
    read_totals: Callable[[], totals.Totals] | None  # of the latest run; None if there are no totals
    runs_once: bool = False  # for JVM peers, whose runs take minutes


def install_peer(peer: Peer) -> str:
    """Installs the peer's requirement, and returns the Python interpreter that can import it."""
    if peer.needs_java:
        run_script("install-packages", "broker")
        run_script("require-java")
    if peer.python:
        command = (ROOT / "contrib/python-env", f"bench-{peer.module}", peer.requirement)
        return f"{run_command('env', f'PYTHON={peer.python}', *command, quiet=False)}/bin/python"
    if peer.requirement:
        run_script("python-env", "bench", peer.requirement)
    return sys.executable


def run_peer(interpreter: str, name: str, job: Job) -> Usage:
    """Returns the usage between the last pair of timing marks that the peer prints."""
    shutil.rmtree(job.output, ignore_errors=True)
    command = [interpreter, "-m", "benchmark.peers", name, json.dumps(dataclasses.asdict(job))]
    runs = []
    with MeteredProcess(command, subprocess.PIPE, cwd=Path(job.directory)) as running:
        start = running.start_sample
        for line in running.process.stdout or ():
            if line.strip() == START_MARK:
                start = running.take_sample()
            elif line.strip() == END_MARK:
                runs.append(running.get_usage_since(start))
        running.finish()
    return runs[-1]


class Bench:
    def __init__(self, options: Options, scratch_directory: Path) -> None:
        self.options = options
        self.result = Result("", "")
        self._case_directory = scratch_directory / "case"
        self._broker: Broker | None = None
        self._expected_totals: dict[Events, totals.Totals] = {}

    def run_case(self, result: Result, case: Callable[[Bench], None]) -> None:
        self.result = result
        self._case_directory.mkdir()
        try:
            case(self)
        except BenchError as error:
            result.error = str(error)
        shutil.rmtree(self._case_directory)

    def close(self) -> None:
        if self._broker:
            self._broker.stop()

    @property
    def broker(self) -> Broker:
        self._broker = self._broker or Broker()
        return self._broker

    def create_directory(self) -> Path:
        """The directory is deleted when the case ends."""
        return Path(tempfile.mkdtemp(dir=self._case_directory))

    def create_node(self, sections: Sections | None = None) -> Node:
        return Node(self.create_directory(), sections or {})

    def make_events(self, shape: str = "lines", options: str = "", size_fraction: float = 1) -> Events:
        count = max(1000, round(FULL_COUNTS[shape] * size_fraction * self.options.scale))
        return Events(shape, count, self.options.seed, tuple(options.split()))

    def choose_peers(self, default: Iterable[str], optional: Iterable[str] = ()) -> list[str]:
        if self.options.peers is None:
            return list(default)
        return [name for name in self.options.peers if name in {*default, *optional}]

    def compare(self, contenders: Mapping[str, Contender]) -> None:
        """Runs every contender once in each repeat, so that a change in the host's speed affects all alike.
        Records each run under its contender's label, then checks the totals."""
        for repeat in range(self.options.repeats):
            for label, contender in contenders.items():
                if repeat == 0 or not contender.runs_once:
                    self.result.add_sample(label, contender.run())
        if duckdb := contenders.get("duckdb"):
            assert duckdb.read_totals
            self._expected_totals[duckdb.events] = duckdb.read_totals()
        for label, contender in contenders.items():
            if contender.read_totals and contender is not duckdb:
                self.check_totals(label, contender.read_totals(), contender.events)

    def repeat_run(self, label: str, run: Callable[[], Usage]) -> Usage:
        """Records the repeats of a run that is compared with no other, and returns their median."""
        for _ in range(self.options.repeats):
            self.result.add_sample(label, run())
        return self.result.runs[label]

    def check_totals(self, label: str, actual: totals.Totals, events: Events) -> None:
        if events.format not in ("json", "csv"):
            events = dataclasses.replace(events, format="json")
        if events not in self._expected_totals:
            duckdb = self.prepare_peer("duckdb", events)
            assert duckdb.read_totals
            duckdb.run()
            self._expected_totals[events] = duckdb.read_totals()
        expected = self._expected_totals[events]
        if actual != expected or actual.rows == 0:
            raise BenchError(f"{label} gives {actual}, but DuckDB gives {expected}")
        self.result.totals_checked += 1

    def prepare_tillring(self, events: Events, sections: Sections | None = None) -> Contender:
        """`tillring run` on the events' files, from start to exit, with an empty state directory."""
        node, directory = self.create_node(sections), generate_files(events).directory
        return Contender(lambda: node.run_with_empty_state(directory), events, node.read_totals)

    def prepare_tillring_with_mapping(self, events: Events, keys: Mapping[str, str]) -> Contender:
        """Like prepare_tillring(), with the files as a source that has these keys."""
        node = self.create_node(
            {"source tills": {"kind": "file", "path": generate_files(events).directory, **keys}}
        )
        return Contender(lambda: node.run_with_empty_state("--until-end"), events, node.read_totals)

    def prepare_tillring_on_topic(self, events: Events, topic: Topic) -> Contender:
        node = self.create_node(make_kafka_source(topic))
        return Contender(lambda: node.run_with_empty_state("--until-end"), events, node.read_totals)

    def prepare_peer(
        self, name: str, events: Events, topics: tuple[Topic, Topic] | None = None, table_keys: str = ""
    ) -> Contender:
        """The peer reads the events' files; or warms up on `topics[0]` and reads `topics[1]`."""
        peer = PEERS[name]
        interpreter = install_peer(peer)
        files = generate_files(events)
        job = Job(
            receipts=events.shape == "receipts",
            options=list(events.options),
            csv=events.format == "csv",
            paths=files.paths,
            dimensions=str(files.dimensions),
            topics=list(topics or ()),
            jars=run_script("fetch-jars", *peer.kafka_artifacts) if topics and peer.kafka_artifacts else "",
            directory=str(self.create_directory()),
            table_keys=table_keys,
        )
        read_totals = (lambda: totals.read_peer_output(job.output)) if peer.has_totals else None
        return Contender(lambda: run_peer(interpreter, name, job), events, read_totals, peer.needs_java)
