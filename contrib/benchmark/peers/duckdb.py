"""DuckDB: one batch query.  It is also the reference for all totals, so it knows every kind of input."""

import duckdb

from ..system import cpu_count
from . import AGGREGATES, AMENDMENTS_NAME, Job, time_batch

CSV_COLUMNS = ("event_id", "type", "event_time", "store_id", "category", "sku", "quantity", "amount", "count")


def read_events(job: Job, paths: list[str]) -> str:
    name = "sku" if "--skus-only" in job.options else "category"
    line = {name: "VARCHAR", "quantity": "INTEGER", "amount": "DECIMAL(18, 4)"}
    columns = {"type": "VARCHAR", "event_time": "TIMESTAMP", "store_id": "VARCHAR"}
    if job.receipts:
        columns["lines"] = f"STRUCT({', '.join(f'{key} {kind}' for key, kind in line.items())})[]"
    else:
        columns |= line
    if "--duplicates" in job.options or job.paths[-1].endswith(AMENDMENTS_NAME):
        columns["event_id"] = "VARCHAR"
    if "sku" in job.table_keys:
        columns["sku"] = "VARCHAR"
    if job.csv:
        columns = {name: columns.get(name, "VARCHAR") for name in CSV_COLUMNS}
        return f"read_csv({paths}, header = true, auto_detect = false, columns = {columns})"
    return f"read_json({paths}, format = 'newline_delimited', columns = {columns})"


def build_sales_query(job: Job, paths: list[str]) -> str:
    rows = read_events(job, paths)
    if paths[-1].endswith(AMENDMENTS_NAME):
        amendments = read_events(job, paths[-1:])
        rows = f"""(SELECT * FROM {read_events(job, paths[:-1])} AS originals
                    ANTI JOIN {amendments} AS amendments USING (store_id, event_id, type)
                    UNION ALL SELECT * FROM {amendments})"""
    if "--duplicates" in job.options:
        rows = f"(SELECT DISTINCT * FROM {rows})"
    if job.receipts:
        rows = f"(SELECT type, event_time, store_id, unnest(lines, recursive := true) FROM {rows})"
    if "--skus-only" in job.options:
        rows += f" LEFT JOIN read_csv('{job.dimensions}/products.csv', all_varchar = true) USING (sku)"
    if job.table_keys:
        sales_keys = "epoch(date_trunc('hour', event_time))::BIGINT, store_id, category"
        table_keys = f"date_trunc('day', event_time), {job.table_keys}"
        return f"""SELECT {sales_keys}, {AGGREGATES}, grouping({sales_keys}) AS other, {table_keys}
                   FROM {rows} WHERE type <> 'footfall'
                   GROUP BY GROUPING SETS (({sales_keys}), ({table_keys}))"""
    hours = f"""(SELECT date_trunc('hour', event_time) AS hour, store_id,
                        coalesce(category, '(unknown)') AS category, {AGGREGATES}
                 FROM {rows} WHERE type <> 'footfall' GROUP BY ALL)"""
    if "--local-times" not in job.options:
        return f"SELECT epoch(hour)::BIGINT, * EXCLUDE (hour) FROM {hours}"
    # Zones are applied after grouping, to far fewer rows.
    return f"""SELECT epoch(timezone(stores.timezone, hour))::BIGINT, hours.* EXCLUDE (hour)
               FROM {hours} AS hours
               JOIN read_csv('{job.dimensions}/stores.csv') AS stores USING (store_id)"""


def main(job: Job) -> None:
    database = duckdb.connect(config={"threads": cpu_count(), "preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")

    def query(paths: list[str]) -> None:
        database.execute(f"DROP TABLE IF EXISTS sales; CREATE TABLE sales AS {build_sales_query(job, paths)}")

    time_batch(job, query)
    sales = (
        "(SELECT #1, #2, #3, #4, #5, #6, #7, #8 FROM sales WHERE other = 0)" if job.table_keys else "sales"
    )
    database.execute(f"COPY {sales} TO '{job.output_file()}' (HEADER false)")
