"""ClickHouse, embedded as chdb: one batch query into a table in memory."""

from pathlib import Path

from chdb import session

from ..system import cpu_count
from . import AGGREGATES, Job, time_batch

LINE = "category String, quantity Int32, amount Decimal(18, 4)"


def build_sales_query(job: Job, paths: list[str]) -> str:
    pattern = paths[0] if len(paths) == 1 else f"{Path(paths[0]).parent}/*"
    body = f"lines Array(Tuple({LINE}))" if job.receipts else LINE
    # The times are all in UTC, and taking their first characters beats parsing ISO 8601 in general.
    rows = f"file('{pattern}', JSONEachRow, 'type String, event_time String, store_id String, {body}')"
    if job.receipts:
        rows += " ARRAY JOIN lines.category AS category, lines.quantity AS quantity, lines.amount AS amount"
    return f"""SELECT toUnixTimestamp(toStartOfHour(toDateTime(left(event_time, 19), 'UTC'))) AS window_start,
                      store_id, category, {AGGREGATES}
               FROM {rows} WHERE type <> 'footfall' GROUP BY ALL"""


def main(job: Job) -> None:
    database = session.Session()
    database.query(f"SET max_threads = {cpu_count()}, max_parsing_threads = {cpu_count()}")

    def query(paths: list[str]) -> None:
        database.query("DROP TABLE IF EXISTS sales SYNC")
        database.query(f"CREATE TABLE sales ENGINE = Memory AS {build_sales_query(job, paths)}")

    time_batch(job, query)
    job.output_file().write_bytes(database.query("SELECT * FROM sales", "CSV").bytes())
    database.close()
