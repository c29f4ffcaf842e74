"""The engines that tillring is measured against, and what each is asked to do.

A peer runs in a process of its own.  Its module's main(job) warms up, does the job inside `timed()`, and
leaves the sales table in job.output, as CSV files named part-*, with RESULT_COLUMNS and no header.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

START_MARK, END_MARK = "timing starts", "timing ends"

# window_start is in seconds since 1970.
RESULT_COLUMNS = (
    "window_start",
    "store_id",
    "category",
    "total_sales",
    "units",
    "sale_lines",
    "stock_in",
    "stock_out",
)

# A file of later versions of events, which only DuckDB must handle.  Its name sorts after the other files'.
AMENDMENTS_NAME = "revised.jsonl"

# In SQL that every peer accepts.  Footfall is not in the sales table, so peers do not aggregate it.
AGGREGATES = """
    sum(CASE WHEN type = 'sale' THEN amount ELSE 0 END) AS total_sales,
    sum(CASE WHEN type = 'sale' THEN coalesce(quantity, 1) ELSE 0 END) AS units,
    sum(CASE WHEN type = 'sale' THEN 1 ELSE 0 END) AS sale_lines,
    sum(CASE WHEN type = 'inventory' AND quantity > 0 THEN quantity ELSE 0 END) AS stock_in,
    sum(CASE WHEN type = 'inventory' AND quantity < 0 THEN -quantity ELSE 0 END) AS stock_out"""


@dataclass(frozen=True)
class Peer:
    module: str
    requirement: str = ""  # from PyPI
    kafka_artifacts: tuple[str, ...] = ()  # from Maven Central
    needs_java: bool = False
    has_totals: bool = True
    python: str = ""  # an older interpreter, if the requirement has no build for the benchmark's own

    @property
    def version(self) -> str:
        return self.requirement or next(iter(self.kafka_artifacts), self.module)


PEERS = {
    "duckdb": Peer("duckdb", "duckdb==2.0.1"),
    "clickhouse": Peer("clickhouse", "chdb==4.6.0"),
    "polars": Peer("polars", "polars==2.2.0"),
    "spark": Peer(
        "spark", "pyspark==4.3.0", ("org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0",), needs_java=True
    ),
    "flink": Peer(
        "flink",
        "apache-flink==2.4.0",
        ("org.apache.flink:flink-sql-connector-kafka:5.1.0-2.3",),
        needs_java=True,
        python="python3.13",
    ),
    "kafka-streams": Peer(
        "kafka_streams",
        "",
        ("org.apache.kafka:kafka-streams:4.4.0", "org.slf4j:slf4j-simple:1.7.36"),
        needs_java=True,
    ),
    "librdkafka": Peer("librdkafka", has_totals=False),
    "kcat": Peer("kcat", has_totals=False),
}


@dataclass(frozen=True)
class Topic:
    brokers: str
    name: str
    partitions: int
    count: int


@dataclass(frozen=True)
class Job:
    receipts: bool
    options: list[str]  # the generator's.  Only DuckDB must handle these and `csv`.
    csv: bool
    paths: list[str]
    dimensions: str
    topics: list[Topic]  # none; or, in place of the paths, one to warm up on and one to be timed on
    jars: str
    directory: str  # the peer's working directory
    table_keys: str = ""  # DuckDB and Flink also group by day and these columns, in the same scan

    @property
    def output(self) -> Path:
        return Path(self.directory) / "output"

    def output_file(self) -> Path:
        self.output.mkdir(exist_ok=True)
        return self.output / "part-0.csv"


@contextlib.contextmanager
def timed() -> Iterator[None]:
    print(START_MARK, flush=True)
    yield
    print(END_MARK, flush=True)


def time_batch[QueryResult](job: Job, query: Callable[[list[str]], QueryResult]) -> QueryResult:
    """Warms up on the first file, then times the query on all files."""
    query(job.paths[:1])
    with timed():
        return query(job.paths)
