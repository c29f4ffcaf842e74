"""Polars: one lazy query on its streaming engine.  Amounts are summed exactly, as whole ten-thousandths."""

import polars as pl

from . import Job, time_batch

LINE = {"category": pl.String, "quantity": pl.Int64, "amount": pl.Float64}


def compute_sales(job: Job, paths: list[str]) -> pl.DataFrame:
    body = {"lines": pl.List(pl.Struct(LINE))} if job.receipts else LINE
    rows = pl.scan_ndjson(
        paths, schema={"type": pl.String, "event_time": pl.String, "store_id": pl.String, **body}
    )
    time = pl.col("event_time").str.to_datetime("%Y-%m-%dT%H:%M:%S%.3fZ", time_unit="ms", cache=False)
    rows = rows.filter(pl.col("type") != "footfall").select(
        "store_id",
        *body,
        window_start=time.dt.epoch("s") // 3600 * 3600,
        sold=(pl.col("type") == "sale").cast(pl.Int64),
    )
    if job.receipts:
        rows = rows.explode("lines").unnest("lines")
    sold, quantity = pl.col("sold"), pl.col("quantity")
    measures = {
        "total_sales": (pl.col("amount").fill_null(0) * 10_000).round().cast(pl.Int64),
        "units": sold * quantity,
        "sale_lines": sold,
        "stock_in": (1 - sold) * quantity.clip(lower_bound=0),
        "stock_out": (sold - 1) * quantity.clip(upper_bound=0),
    }
    grouped = rows.with_columns(**measures).group_by("window_start", "store_id", "category")
    return grouped.agg(pl.col(*measures).sum()).collect(engine="streaming")


def main(job: Job) -> None:
    table = time_batch(job, lambda paths: compute_sales(job, paths))
    table = table.with_columns(pl.col("total_sales").cast(pl.Decimal(38, 4)) / 10_000)
    table.write_csv(job.output_file(), include_header=False)
