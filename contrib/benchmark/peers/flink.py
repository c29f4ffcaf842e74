"""Flink SQL in streaming mode, on a local cluster: a tumbling window, with local and global aggregation."""

import os
import sys
from pathlib import Path

from pyflink.table import EnvironmentSettings, TableEnvironment

from ..system import cpu_count
from . import AGGREGATES, RESULT_COLUMNS, Job, Topic, timed

LINE = "category STRING, quantity INT, amount DECIMAL(18, 4)"
TABLE_KEY_TYPES = {"store_id": "STRING", "sku": "STRING", "quantity": "INT"}


def format_options(source: Topic | str) -> str:
    if isinstance(source, str):
        return f"'connector' = 'filesystem', 'path' = '{source}'"
    return f"""'connector' = 'kafka', 'topic' = '{source.name}', 'properties.max.poll.records' = '10000',
               'properties.bootstrap.servers' = '{source.brokers}',
               'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'"""


def run(job: Job, source: Topic | str, output: Path) -> None:
    flink = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
    settings = {
        "parallelism.default": str(cpu_count()),
        "pipeline.object-reuse": "true",
        "rest.bind-address": "127.0.0.1",
        "io.tmp.dirs": job.directory,
        "table.local-time-zone": "UTC",
        "table.optimizer.agg-phase-strategy": "TWO_PHASE",
        "taskmanager.memory.managed.size": "1g",
    }
    if job.jars:
        settings["pipeline.jars"] = ";".join(jar.as_uri() for jar in Path(job.jars).glob("*.jar"))
    for key, value in settings.items():
        flink.get_config().set(key, value)

    # Files are read in any order, so the watermark trails the whole input: nothing may be dropped as late.
    body = f"lines ARRAY<ROW<{LINE}>>" if job.receipts else LINE
    sku = ", sku" if "sku" in job.table_keys else ""
    body += sku and f"{sku} STRING"
    flink.execute_sql(f"""
        CREATE TABLE events (type STRING, event_time TIMESTAMP_LTZ(3), store_id STRING, {body},
                             WATERMARK FOR event_time AS event_time - INTERVAL '1' DAY)
        WITH ({format_options(source)}, 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')""")
    unnest = "CROSS JOIN UNNEST(lines) AS line (category, quantity, amount)" if job.receipts else ""
    flink.execute_sql(f"""
        CREATE VIEW sale_rows AS SELECT type, event_time, store_id, category, quantity, amount{sku}
        FROM events {unnest} WHERE type <> 'footfall'""")
    kinds = ("BIGINT", "STRING", "STRING", "DECIMAL(38, 4)", "BIGINT", "BIGINT", "BIGINT", "BIGINT")
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(RESULT_COLUMNS, kinds, strict=True))
    flink.execute_sql(f"""
        CREATE TABLE sales ({columns})
        WITH ('connector' = 'filesystem', 'path' = '{output}', 'format' = 'csv',
              'csv.write-bigdecimal-in-scientific-notation' = 'false')""")
    statements = flink.create_statement_set()
    statements.add_insert_sql(f"""
        INSERT INTO sales
        SELECT TIMESTAMPDIFF(SECOND, TIMESTAMP '1970-01-01 00:00:00', window_start),
               store_id, category, {AGGREGATES}
        FROM TABLE(TUMBLE(TABLE sale_rows, DESCRIPTOR(event_time), INTERVAL '1' HOUR))
        GROUP BY window_start, window_end, store_id, category""")
    if job.table_keys:
        # The rows are computed and discarded.  Both statements share one scan of the source.
        key_columns = ", ".join(f"{key} {TABLE_KEY_TYPES[key]}" for key in job.table_keys.split(", "))
        flink.execute_sql(f"""
            CREATE TABLE extra (window_start TIMESTAMP(3), {key_columns},
                                revenue DECIMAL(38, 4), units BIGINT, sale_lines BIGINT)
            WITH ('connector' = 'blackhole')""")
        statements.add_insert_sql(f"""
            INSERT INTO extra
            SELECT window_start, {job.table_keys}, sum(amount), sum(quantity), count(*)
            FROM TABLE(TUMBLE(TABLE sale_rows, DESCRIPTOR(event_time), INTERVAL '1' DAY))
            WHERE type = 'sale' GROUP BY window_start, window_end, {job.table_keys}""")
    statements.execute().wait()


def main(job: Job) -> None:
    os.environ["JVM_ARGS"] = f"-Xmx{10 if job.table_keys else 4}g -XX:+UseParallelGC"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    warm_up, source = job.topics or (job.paths[0], str(Path(job.paths[0]).parent))
    run(job, warm_up, Path(job.directory) / "warm-up")
    with timed():
        run(job, source, job.output)
