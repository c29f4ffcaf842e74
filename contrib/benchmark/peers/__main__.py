"""Runs one peer: its name, then its job as JSON."""

import importlib
import json
import sys

from . import PEERS, Job, Topic

if __name__ == "__main__":
    fields = json.loads(sys.argv[2])
    fields["topics"] = [Topic(**topic) for topic in fields["topics"]]
    importlib.import_module(f"{__package__}.{PEERS[sys.argv[1]].module}").main(Job(**fields))
