"""One tillring installation: a settings file and a state directory."""

import configparser
import contextlib
import json
import shutil
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import totals
from .meter import MeteredProcess, Usage, measure
from .peers import Topic
from .system import TILLRING, Argument, wait_until

Sections = Mapping[str, Mapping[str, Argument]]


def make_kafka_source(topic: Topic) -> Sections:
    return {"source tills": {"kind": "kafka", "brokers": topic.brokers, "topics": topic.name}}


class Node:
    wait_until = staticmethod(wait_until)

    def __init__(self, directory: Path, sections: Sections) -> None:
        self.directory = directory
        self.state = directory / "state"
        self._settings = directory / "tillring.ini"
        ini = configparser.ConfigParser(interpolation=None)
        ini.read_dict({"pipeline": {"state": self.state}})
        ini.read_dict(sections)
        with self._settings.open("w") as file:
            ini.write(file)

    def get_command(self, *arguments: Argument) -> list[Argument]:
        return [TILLRING, *arguments, "-c", self._settings]

    def run_with_empty_state(self, *arguments: Argument) -> Usage:
        shutil.rmtree(self.state, ignore_errors=True)
        return measure(*self.get_command("run", *arguments))

    def export_sales(self) -> Path:
        path = self.directory / "sales.csv"
        with path.open("wb") as file:
            measure(*self.get_command("export", "sales"), stdout=file)
        return path

    def read_totals(self) -> totals.Totals:
        path = self.export_sales()
        result = totals.read_export(path)
        path.unlink()
        return result

    def send_request(self, request: str) -> Any:
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self.state / "admin.sock"))
            admin.sendall(f"{request}\n".encode())
            return json.loads(admin.makefile().readline())

    def wait_for_events(self, count: int) -> None:
        wait_until(f"{count} events", lambda: self.send_request("status")["events"]["read"] >= count)

    @contextlib.contextmanager
    def run_daemon(self) -> Iterator[MeteredProcess]:
        with MeteredProcess(self.get_command("run")) as running:

            def is_ready() -> bool:
                if running.process.poll() is not None:
                    raise running.make_error()
                try:
                    return bool(self.send_request("status")["workers"])
                except OSError:
                    return False

            wait_until("the daemon", is_ready)
            yield running
            running.process.terminate()
            running.finish()
