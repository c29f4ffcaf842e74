"""What a flush to BigQuery costs us.  The server is the tests' stand-in, so the wall time means nothing."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from ..bench import Bench
from ..system import ROOT, run_script
from . import case
from .sinks import measure_full_flushes

STANDIN = ROOT / "t" / "lib" / "standin"


@case("sink-bigquery", "A flush of 100,000 rows over TLS to a stand-in for BigQuery.")
def sink_bigquery(bench: Bench) -> None:
    environment = run_script("python-env", "google", *(STANDIN / "requirements.txt").read_text().split())
    command = [f"{environment}/bin/python", "-B", str(STANDIN / "bigquery.py")]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE) as server,
    ):
        try:
            assert server.stdout
            endpoints = json.loads(server.stdout.readline())
            key = Path(directory) / "key.json"
            key.write_text(json.dumps(endpoints["files"]["service_account"]))
            sink = {"kind": "bigquery", "project": "shop", "dataset": "tills", "credentials": key}
            with mock.patch.dict(os.environ, SSL_CERT_FILE=endpoints["certificate"]):
                measure_full_flushes(bench, sink | endpoints["tls"])
        finally:
            server.kill()
