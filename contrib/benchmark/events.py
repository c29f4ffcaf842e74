"""Describes generated events, and keeps them as files in the cache directory."""

import hashlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .peers import AMENDMENTS_NAME
from .system import CACHE, TILLRING, BenchError, cpu_count, run_command

CACHE_BYTES_MAX = 8 << 30
EXTENSIONS = {"json": "jsonl", "msgpack": "msgpack", "csv": "csv"}


@dataclass(frozen=True)
class Events:
    shape: str
    count: int
    seed: int
    options: tuple[str, ...] = ()  # more for `tillring generate`
    format: str = "json"
    files: int = 16
    gzip: bool = False
    sed_script: str = ""  # edits the generated text
    amendment_script: str = ""  # for sed; the lines that it prints follow as later versions, shuffled

    def get_generator_command(self) -> list[str]:
        named = f"--shape {self.shape} --format {self.format} --count {self.count} --seed {self.seed}"
        return [str(TILLRING), "generate", *named.split(), *self.options]


@dataclass(frozen=True)
class Files:
    directory: Path  # contains only the event files
    dimensions: Path

    @property
    def paths(self) -> list[str]:
        return sorted(str(path) for path in self.directory.iterdir())


def _write_part(events: Events, directory: Path, part: int) -> None:
    path = directory / f"part-{part:02}.{EXTENSIONS[events.format]}"
    with path.open("wb") as file:
        if (
            subprocess.call(
                [*events.get_generator_command(), "--part", f"{part}/{events.files}"], stdout=file
            )
            != 0
        ):
            raise BenchError(f"could not generate {path}")
    if events.sed_script:
        run_command("env", "LC_ALL=C", "sed", "--regexp-extended", "--in-place", events.sed_script, path)
    if events.gzip:
        run_command("gzip", "--fast", path)


def _write_parts(events: Events, directory: Path) -> None:
    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(lambda part: _write_part(events, directory, part), range(1, events.files + 1)))


def _write_amended_parts(events: Events, directory: Path) -> None:
    """The parts are hard links to those without amendments, so they take no more space."""
    paths = generate_files(replace(events, amendment_script="")).paths
    for path in map(Path, paths):
        (directory / path.name).hardlink_to(path)
    script = 'output=$1; shift; sed -E --separate --quiet "$0" "$@" | shuf --random-source="$1" -o "$output"'
    run_command(
        "env", "LC_ALL=C", "sh", "-c", script, events.amendment_script, directory / AMENDMENTS_NAME, *paths
    )


def _evict_oldest(inputs: Path) -> None:
    kept_bytes = 0
    for entry in sorted(inputs.iterdir(), key=lambda path: path.stat().st_mtime, reverse=True):
        kept_bytes += sum(path.stat().st_size for path in entry.rglob("*"))
        if kept_bytes > CACHE_BYTES_MAX:
            shutil.rmtree(entry)


def generate_files(events: Events) -> Files:
    """The events' files, on disk and in the page cache."""
    # A sample is part of the name, so that a change to the generator is noticed.
    sample = subprocess.check_output([*events.get_generator_command(), "--count", "100"])
    cache_entry = CACHE / "inputs" / hashlib.sha256(repr(events).encode() + sample).hexdigest()[:16]
    files = Files(cache_entry / "events", cache_entry / "dimensions")
    cache_entry.parent.mkdir(parents=True, exist_ok=True)
    if not files.dimensions.exists():
        shutil.rmtree(cache_entry, ignore_errors=True)
        _evict_oldest(cache_entry.parent)
        files.directory.mkdir(parents=True)
        (_write_amended_parts if events.amendment_script else _write_parts)(events, files.directory)
        run_command("sync", *files.paths)  # otherwise the first engine's syncs would wait for this data
        run_command(*events.get_generator_command(), "--count", 0, "--dimensions", files.dimensions)
    cache_entry.touch()
    subprocess.run(["cat", *files.paths], stdout=subprocess.DEVNULL, check=True)
    return files
