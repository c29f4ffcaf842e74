"""Reduces a whole sales table to a value that two engines can be compared by."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from .peers import RESULT_COLUMNS


@dataclass(frozen=True)
class Totals:
    rows: int
    total_sales: str
    checksum: int  # of every key and figure of every row


def _compute_totals(source: str, window_start: str, paths: list[str]) -> Totals:
    measures = ", ".join(f"{column}::DECIMAL(18, 4)" for column in RESULT_COLUMNS[3:])
    query = f"""SELECT count(*), sum(total_sales::DECIMAL(18, 4)),
                       sum(hash(concat_ws('|', {window_start}, store_id, category, {measures})))
                FROM read_csv($1, delim = ',', quote = '"', all_varchar = true, {source})"""
    with duckdb.connect() as database:
        rows, total_sales, checksum = database.execute(query, [paths]).fetchall()[0]
    return Totals(rows, str(total_sales), checksum)


def read_export(*paths: Path) -> Totals:
    return _compute_totals("header = true", "epoch(window_start::TIMESTAMP)::BIGINT", list(map(str, paths)))


def read_peer_output(directory: Path) -> Totals:
    parts = [str(path) for path in directory.glob("part-*") if path.stat().st_size > 0]
    return _compute_totals(f"header = false, names = {list(RESULT_COLUMNS)}", "window_start", parts)
