"""Holds each case's measurements and targets, and formats them as Markdown and JSON."""

import dataclasses
import itertools
import json
import platform
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from .meter import Usage
from .system import cpu_count


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    unit: str
    bound: str  # "at least" or "at most"
    limit: float
    met: bool


@dataclass
class Result:
    case: str
    summary: str
    runs: dict[str, Usage] = field(default_factory=dict)  # by label; summarises the label's samples
    samples: dict[str, list[Usage]] = field(default_factory=dict)  # by label, one for each repeat
    targets: list[Target] = field(default_factory=list)
    totals_checked: int = 0
    error: str | None = None

    def add_sample(self, label: str, usage: Usage) -> None:
        """The label's summary has the median of each time, and the peak memory of any sample."""
        samples = self.samples.setdefault(label, [])
        samples.append(usage)
        self.runs[label] = Usage(
            statistics.median(sample.wall_s for sample in samples),
            statistics.median(sample.cpu_s for sample in samples),
            max(sample.memory_bytes for sample in samples),
            statistics.median(sample.longest_stall_s for sample in samples),
        )

    def get_ratio(self, numerator: str, denominator: str, metric: str = "wall_s") -> float:
        """The median, over the repeats, of the ratio of two labels' samples from the same repeat.
        A label that ran once is paired with every sample of the other."""
        first, second = (
            [getattr(usage, metric) for usage in self.samples[label]] for label in (numerator, denominator)
        )
        pairs = itertools.islice(
            zip(itertools.cycle(first), itertools.cycle(second)), max(len(first), len(second))
        )
        return float(statistics.median(dividend / divisor for dividend, divisor in pairs))

    def expect_at_least(self, what: str, value: float, limit: float, unit: str = "x") -> None:
        self.targets.append(Target(what, value, unit, "at least", limit, value >= limit))

    def expect_at_most(self, what: str, value: float, limit: float, unit: str = "x") -> None:
        self.targets.append(Target(what, value, unit, "at most", limit, value <= limit))


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{cpu_count()} CPUs of {model[1] if model else platform.machine()}, Linux {platform.release()}"


def _format_table(header: str, rows: list[list[str]]) -> list[str]:
    cells = header.split(", ")
    lines = [cells, ["---", *["--:"] * (len(cells) - 1)], *rows]
    return [*(f"| {' | '.join(line)} |" for line in lines), ""] if rows else []


def format_case(result: Result) -> str:
    runs = [
        [label, f"{usage.wall_s:.3f}", f"{usage.cpu_s:.3f}", f"{usage.memory_bytes / 2**20:.0f}"]
        for label, usage in result.runs.items()
    ]
    targets = [
        [
            t.what,
            f"{t.value:.2f} {t.unit}",
            f"{t.bound} {t.limit:.3g} {t.unit}",
            "met" if t.met else "**missed**",
        ]
        for t in result.targets
    ]
    verdict = (
        f"**Failed:** {result.error}"
        if result.error
        else f"Tables equal to DuckDB's: {result.totals_checked}."
    )
    tables = _format_table("run, wall s, CPU s, peak MiB", runs) + _format_table(
        "measure, found, target, verdict", targets
    )
    return "\n".join([f"### {result.case}", "", result.summary, "", *tables, verdict, ""])


def format_conclusion(results: list[Result]) -> str:
    targets = [(result.case, target) for result in results for target in result.targets]
    lines = [f"{sum(target.met for _, target in targets)} of {len(targets)} targets met."]
    lines += [f"- missed in {case}: {target.what}" for case, target in targets if not target.met]
    lines += [f"- {result.case} failed" for result in results if result.error]
    return "\n".join(lines) + "\n"


def write(directory: Path, setup: dict[str, object], results: list[Result]) -> None:
    heading = "".join(f"- {key}: {value}\n" for key, value in setup.items())
    (directory / "results.md").write_text(
        "\n".join([heading, *map(format_case, results), format_conclusion(results)])
    )
    document = {"version": 1, **setup, "cases": [dataclasses.asdict(result) for result in results]}
    (directory / "results.json").write_text(json.dumps(document, indent=1) + "\n")
