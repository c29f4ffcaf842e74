"""Spark Structured Streaming in local mode: the whole input as one checkpointed micro-batch."""

import os
import sys
import tempfile
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from ..system import cpu_count
from . import AGGREGATES, Job, Topic, timed

LINE = "category STRING, quantity INT, amount DECIMAL(18, 4)"


def read_events(spark: SparkSession, job: Job, source: Topic | str) -> DataFrame:
    body = f"lines ARRAY<STRUCT<{LINE}>>" if job.receipts else LINE
    # A cast parses ISO 8601 much faster than the JSON reader's own timestamps do.
    schema = f"type STRING, event_time STRING, store_id STRING, {body}"
    if isinstance(source, str):
        return spark.readStream.schema(schema).json(source)
    options = {
        "kafka.bootstrap.servers": source.brokers,
        "kafka.max.poll.records": 10_000,
        "subscribe": source.name,
        "startingOffsets": "earliest",
        "minPartitions": cpu_count(),
    }
    messages = spark.readStream.format("kafka").options(**options).load()
    # A plain projection would let the filter be pushed through it, and parse each message twice.
    return messages.selectExpr(f"inline(array(from_json(CAST(value AS STRING), '{schema}')))")


def run(spark: SparkSession, job: Job, source: Topic | str) -> None:
    hour = "unix_seconds(CAST(event_time AS TIMESTAMP)) DIV 3600 * 3600 AS window_start"
    rows = read_events(spark, job, source).where("type <> 'footfall'").selectExpr("*", hour)
    if job.receipts:
        rows = rows.selectExpr("type", "window_start", "store_id", "inline(lines)")
    rows.createOrReplaceTempView("events")
    sales = spark.sql(f"SELECT window_start, store_id, category, {AGGREGATES} FROM events GROUP BY 1, 2, 3")
    writer = sales.writeStream.outputMode("update").trigger(availableNow=True)
    writer = writer.option("checkpointLocation", tempfile.mkdtemp(dir=job.directory))
    writer = writer.foreachBatch(lambda batch, _: batch.write.mode("overwrite").csv(str(job.output)))
    writer.start().awaitTermination()


def main(job: Job) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.master": f"local[{cpu_count()}]",
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.local.dir": job.directory,
        "spark.sql.shuffle.partitions": cpu_count(),
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if job.jars:
        settings["spark.jars"] = ",".join(
            str(jar) for pattern in ("*kafka*", "commons-pool2*") for jar in Path(job.jars).glob(pattern)
        )
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    directory = Path(job.paths[0]).parent
    warm_up, source = job.topics or (f"{directory}/part-0[12].*", str(directory))
    run(spark, job, warm_up)
    with timed():
        run(spark, job, source)
    spark.stop()
