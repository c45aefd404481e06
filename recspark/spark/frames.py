"""Build DataFrames cheaply: from a few rows on the driver, or as a union of many others."""

import json
from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.spark.sql import quoted

_ROWS_PER_LITERAL = 20_000


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """Stack frames by position, as a balanced tree since Spark Connect limits a plan's depth."""
    parts = list(frames)
    if len(parts) <= 1:
        return parts[0]
    middle = len(parts) // 2
    return union(parts[:middle]).union(union(parts[middle:]))


def small_frame(spark: SparkSession, rows: Iterable[Sequence[object]], schema: str) -> DataFrame:
    """A DataFrame of a few rows, in order and in one partition. `schema` is DDL of plain types.

    The rows travel in the plan as JSON. With `createDataFrame`, each later action would start a
    Python worker.
    """
    names, kinds = zip(*(field.split() for field in schema.split(",")), strict=True)
    schema = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(names, kinds, strict=True))
    records = [dict(zip(names, row, strict=True)) for row in rows]
    starts = range(0, len(records) or 1, _ROWS_PER_LITERAL)
    texts = [F.lit(json.dumps(records[start : start + _ROWS_PER_LITERAL])) for start in starts]
    parts = spark.range(0, 1, 1, 1).select(F.explode(F.array(*texts)).alias("text"))
    parsed = F.from_json("text", f"array<struct<{schema}>>", {"mode": "FAILFAST"})
    return parts.select(F.inline(parsed))
