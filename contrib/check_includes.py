#!/usr/bin/env python3
"""Checks the rules on which directories may include which.  docs/architecture.md gives the reasons."""

import graphlib
import itertools
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Pairs of patterns: a directory that matches the first must not include one that matches the second.
FORBIDDEN = (
    ("common", "worker|coordinator"),
    ("worker", "coordinator"),
    ("coordinator", "worker"),
    ("coordinator/(?!daemon|cli)", "coordinator/(daemon|cli)"),
    ("coordinator/daemon", "coordinator/cli"),
    ("coordinator/cli", "coordinator/daemon/engine"),
)


def find_includes() -> dict[tuple[str, str], str]:
    """Maps each pair of including and included directories to one example."""
    includes: dict[tuple[str, str], str] = {}
    for top in ("common", "coordinator", "worker"):
        for path in sorted((ROOT / top).rglob("*.[ch]")):
            source = path.relative_to(ROOT)
            for header in re.findall(r'^#include "(.+/.+)"', path.read_text(), re.MULTILINE):
                if Path(header).parent != source.parent:
                    includes.setdefault(
                        (str(source.parent), str(Path(header).parent)), f"{source} includes {header}"
                    )
    return includes


def main() -> int:
    includes = find_includes()
    errors = [
        f"forbidden: {example}"
        for (source, target), example in includes.items()
        if any(re.match(first, source) and re.match(second, target) for first, second in FORBIDDEN)
    ]
    sorter = graphlib.TopologicalSorter[str]()
    for source, target in includes:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except graphlib.CycleError as cycle:
        errors.append("cycle: " + "; ".join(includes[pair] for pair in itertools.pairwise(cycle.args[1])))
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
