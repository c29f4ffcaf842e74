"""A PostgreSQL server on loopback, with its default settings, for the sink cases."""

import contextlib
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .system import run_command, run_script


@dataclass(frozen=True)
class Postgres:
    programs: Path
    dsn: str

    def run_sql(self, statements: str) -> str:
        return run_command(self.programs / "psql", "-XqAt", self.dsn, "-c", statements)


@contextlib.contextmanager
def start_postgres() -> Iterator[Postgres]:
    run_script("install-packages", "test")
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        as_owner = []
        if os.geteuid() == 0:  # which PostgreSQL refuses
            shutil.chown(directory, "postgres")
            as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        control = [*as_owner, str(programs / "pg_ctl"), "-D", directory]
        run_command(*control, "init", "-o", "-U bench -A trust -E UTF8 --no-sync")
        run_command(
            *control, "start", "-l", f"{directory}/log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}"
        )
        try:
            yield Postgres(programs, f"host=127.0.0.1 port={port} user=bench dbname=postgres")
        finally:
            run_command(*control, "stop", "-m", "immediate")
