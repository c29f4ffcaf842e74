"""Runs the SQL script that the argument names in DuckDB."""

import sys
from pathlib import Path

import duckdb

duckdb.execute(Path(sys.argv[1]).read_text(encoding="utf-8"))
