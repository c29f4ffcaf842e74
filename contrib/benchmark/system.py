"""Paths, and helpers that run commands and the repository's scripts."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
TILLRING = Path(os.environ.get("TILLRING", BUILD / "tillring"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tillring" / "bench"
WAIT_TIMEOUT_S = 300

Argument = str | int | float | Path


class BenchError(Exception):
    """A case could not be measured, or its totals are wrong."""


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def run_command(*command: Argument, quiet: bool = True) -> str:
    """With `quiet`, standard error is shown only if the command fails."""
    arguments = [str(argument) for argument in command]
    errors = subprocess.PIPE if quiet else None
    done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=errors, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{' '.join(arguments)} ended with status {done.returncode}\n{done.stderr or ''}")
    return done.stdout.strip()


def run_script(name: str, *arguments: Argument) -> str:
    return run_command(ROOT / "contrib" / name, *arguments, quiet=False)


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline_s = time.monotonic() + WAIT_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise BenchError(f"timed out waiting for {what}")
        time.sleep(0.02)
