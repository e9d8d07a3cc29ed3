"""Converts table.csv, in the given directory, to each format of pandas, Polars and DuckDB."""

import os
import sys

import duckdb
import pandas as pd
import polars as pl


def write_with_pandas() -> None:
    table = pd.read_csv("table.csv", parse_dates=["born", "seen"], dtype={"color": "category"})
    table.to_csv("pandas.csv", index=False)
    table.to_excel("pandas.xlsx", index=False)
    table.to_feather("pandas.feather")
    table.to_json("pandas.jsonl", orient="records", lines=True, date_format="iso")
    table.to_parquet("pandas-int96.parquet", use_deprecated_int96_timestamps=True)
    for unit, codec in [("s", "snappy"), ("ms", "brotli"), ("us", "gzip"), ("ns", "lz4")]:
        seen = table["seen"].dt.as_unit(unit).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
        table.assign(seen=seen).to_parquet(
            f"pandas-{unit}.parquet", compression=codec, row_group_size=30, write_page_checksum=True
        )


def write_with_polars() -> None:
    table = pl.read_csv("table.csv", try_parse_dates=True)
    table.write_csv("polars.csv")
    table.write_ndjson("polars.jsonl")
    table = table.cast({"color": pl.Categorical, "visits": pl.UInt8})
    table.write_parquet("polars.parquet")
    table.write_ipc("polars.arrow", compression="zstd")
    table.write_ipc_stream("polars.arrows", compression="lz4")


def write_with_duckdb() -> None:
    duckdb.sql("CREATE TABLE data AS FROM 'table.csv'")
    duckdb.sql("COPY data TO 'duckdb.csv'")
    duckdb.sql("COPY data TO 'duckdb.jsonl.gz' (FORMAT json)")
    duckdb.sql("COPY data TO 'duckdb-v2.parquet' (PARQUET_VERSION v2)")
    for precision, scale in [(4, 2), (18, 3), (38, 18)]:
        query = f"SELECT * REPLACE (height::DECIMAL(4, 2)::DECIMAL({precision}, {scale}) AS height)"
        duckdb.sql(f"COPY ({query} FROM data) TO 'duckdb-{precision}.parquet'")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write_with_pandas()
    write_with_polars()
    write_with_duckdb()
