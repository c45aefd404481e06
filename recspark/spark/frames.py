"""Build DataFrames cheaply: from a few rows on the driver, or as a union of many others."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.spark.settings import is_connect, temporary_setting
from recspark.spark.sql import quoted

_ROWS_PER_LITERAL = 20_000
_PLAN_BYTES = 2**18
"""Larger data is uploaded to a Spark Connect server, since a whole plan may not pass 128 MiB."""
_UPLOAD_THRESHOLD = "spark.sql.session.localRelationCacheThreshold"


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """Stack frames by position, as a balanced tree since Spark Connect limits a plan's depth."""
    parts = list(frames)
    if len(parts) <= 1:
        return parts[0]
    middle = len(parts) // 2
    return union(parts[:middle]).union(union(parts[middle:]))


def uploaded_frame(spark: SparkSession, data: Any, schema: Any = None) -> DataFrame:
    """`createDataFrame`, but Spark Connect gets any large data once, and not in every plan."""
    if not is_connect(spark):
        return spark.createDataFrame(data, schema)
    with temporary_setting(spark, _UPLOAD_THRESHOLD, str(_PLAN_BYTES)):
        return spark.createDataFrame(data, schema)


def small_frame(spark: SparkSession, rows: Iterable[Sequence[object]], schema: str) -> DataFrame:
    """A DataFrame of a few rows, in order and in one partition. `schema` is DDL of plain types.

    The rows travel as JSON, in the plan if they fit. With classic Spark's `createDataFrame`, each
    later action would start a Python worker.
    """
    names, kinds = zip(*(field.split() for field in schema.split(",")), strict=True)
    schema = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(names, kinds, strict=True))
    records = [dict(zip(names, row, strict=True)) for row in rows]
    starts = range(0, len(records) or 1, _ROWS_PER_LITERAL)
    texts = [json.dumps(records[start : start + _ROWS_PER_LITERAL]) for start in starts]
    if is_connect(spark) and sum(map(len, texts)) > _PLAN_BYTES:
        parts = uploaded_frame(spark, [(text,) for text in texts], "text string").coalesce(1)
    else:
        literals = F.array(*map(F.lit, texts))
        parts = spark.range(0, 1, 1, 1).select(F.explode(literals).alias("text"))
    parsed = F.from_json("text", f"array<struct<{schema}>>", {"mode": "FAILFAST"})
    return parts.select(F.inline(parsed))
