"""Find columns such as `dt` or `run_id`, which hint that a table mixes several runs' lists."""

import re
from dataclasses import astuple

from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.sources import Source, column, column_key

_VERSION_NAMES = re.compile(
    r"dt|ds|date|day|version|variant|experiment|algorithm|model_(name|id|version)"
    r"|(run|batch|snapshot|partition|scoring)(_(id|date|dt|version))?"
)
_MAX_VERSIONS = 100
"""A column with more values is about the items, such as their dates of release."""


def version_columns(lists: Source) -> list[T.StructField]:
    """The columns that are named like a date or a version, have no role, and vary."""
    roles = {column_key(name) for name in astuple(lists.columns) if name}
    return [
        field
        for field in lists.frame.schema
        if _VERSION_NAMES.fullmatch(column_key(field.name)) and column_key(field.name) not in roles
        if isinstance(field.dataType, T.AtomicType) and _has_several_values(lists, field)
    ]


def _has_several_values(lists: Source, field: T.StructField) -> bool:
    values = lists.frame.select(column(field).alias("value"))
    first = values.selectExpr("string(value)").dropna().first()
    if first is None:
        return False
    # Partition folders and Parquet's statistics answer this without a scan.
    if values.where(F.col("value") != F.lit(first[0]).cast(field.dataType)).isEmpty():
        return False
    return 1 < len(values.distinct().take(_MAX_VERSIONS + 1)) <= _MAX_VERSIONS
