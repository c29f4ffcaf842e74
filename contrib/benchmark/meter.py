"""Runs a command, and measures it together with every process that descends from it."""

import contextlib
import itertools
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from .system import Argument, BenchError

SAMPLE_S = 0.02
STALLED_BELOW_CORES = 0.05
TIME_LIMIT_S = 3600


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    memory_bytes: int  # the peak of anonymous and shared memory, summed over the processes
    longest_stall_s: float = 0  # with next to no CPU in use


@dataclass(frozen=True)
class Sample:
    time_s: float
    cpu_s: float


def sum_proc_fields(pid: int, file: str, *names: str) -> int:
    """The sum of some "name: number" lines of a file in /proc; 0 once the process has gone."""
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    except OSError:
        return 0
    prefixes = tuple(f"{name}:" for name in names)
    return sum(int(line.split()[1]) for line in lines if line.startswith(prefixes))


def get_cpu_clock_id(pid: int) -> int:
    """What clock_getcpuclockid() gives, which Python does not offer."""
    return ~pid << 3 | 2


class MeteredProcess:
    """A running command.  Leaving the `with` block kills whatever is left of it."""

    def __init__(
        self, command: Sequence[Argument], stdout: int | IO[Any] = subprocess.DEVNULL, cwd: Path | None = None
    ) -> None:
        self.name = " ".join(str(argument) for argument in command)[:200]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._seen = {entry for entry in os.listdir("/proc") if entry.isdigit()}
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._peak_bytes = 0
        self.start_sample = Sample(time.monotonic(), 0)
        self._samples = [self.start_sample]
        self.process = subprocess.Popen(
            [str(argument) for argument in command],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=self._log,
            cwd=cwd,
            text=True,
            start_new_session=True,
        )
        self._cpu_s = {self.process.pid: 0.0}
        self._live_pids = {self.process.pid}
        self._sampler = threading.Thread(target=self._sample_periodically)
        self._sampler.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()
        self._kill()
        self.process.wait()
        self._log.close()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _sample_periodically(self) -> None:
        while not self._done.wait(SAMPLE_S):
            if self.take_sample().time_s - self.start_sample.time_s > TIME_LIMIT_S:
                self._kill()

    def take_sample(self) -> Sample:
        with self._lock:
            for entry in os.listdir("/proc"):
                if entry.isdigit() and entry not in self._seen:
                    self._seen.add(entry)
                    if sum_proc_fields(int(entry), "status", "PPid") in self._cpu_s:
                        self._cpu_s[int(entry)] = 0
                        self._live_pids.add(int(entry))
            for pid in list(self._live_pids):
                try:
                    self._cpu_s[pid] = time.clock_gettime(get_cpu_clock_id(pid))
                except OSError:
                    self._live_pids.remove(pid)
            memory_kib = sum(sum_proc_fields(pid, "status", "RssAnon", "RssShmem") for pid in self._live_pids)
            self._peak_bytes = max(self._peak_bytes, memory_kib * 1024)
            self._samples.append(Sample(time.monotonic(), sum(self._cpu_s.values())))
            return self._samples[-1]

    def get_bytes_written(self) -> int:
        with self._lock:
            return sum(sum_proc_fields(pid, "io", "write_bytes") for pid in self._live_pids)

    def get_usage_since(self, start: Sample) -> Usage:
        return self._compute_usage(start, self.take_sample())

    def _compute_usage(self, start: Sample, end: Sample) -> Usage:
        longest_s = stall_s = 0.0
        for before, after in itertools.pairwise(
            sample for sample in self._samples if sample.time_s >= start.time_s
        ):
            elapsed_s = after.time_s - before.time_s
            stall_s = (
                stall_s + elapsed_s if after.cpu_s - before.cpu_s < elapsed_s * STALLED_BELOW_CORES else 0
            )
            longest_s = max(longest_s, stall_s)
        return Usage(end.time_s - start.time_s, end.cpu_s - start.cpu_s, self._peak_bytes, longest_s)

    def make_error(self) -> BenchError:
        self._log.seek(0)
        return BenchError(f"{self.name} failed:\n{self._log.read()[-3000:]}")

    def finish(self) -> Usage:
        """Waits for a successful end, and gives the usage from start to exit."""
        _, status, rusage = os.wait4(self.process.pid, 0)
        ended_s = time.monotonic()
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode != 0:
            raise self.make_error()
        # rusage omits children that were never waited for, and sampling omits the time since the last sample.
        return self._compute_usage(
            self.start_sample,
            Sample(ended_s, max(rusage.ru_utime + rusage.ru_stime, self.take_sample().cpu_s)),
        )


def measure(*command: Argument, stdout: int | IO[Any] = subprocess.DEVNULL) -> Usage:
    with MeteredProcess(command, stdout) as running:
        return running.finish()
