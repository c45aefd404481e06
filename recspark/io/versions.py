"""Find the columns of a model's table that may tell one day's or one run's lists from another's."""

import re
from dataclasses import astuple

from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.sources import Source, column, folded

_NAMES = re.compile(
    r"dt|ds|date|day|version|variant|experiment|algorithm|model_(name|id|version)"
    r"|(run|batch|snapshot|partition|scoring)(_(id|date|dt|version))?"
)
_MOST_VALUES = 100
"""A column with more is about the items, such as their dates of release."""


def version_columns(lists: Source) -> list[T.StructField]:
    """Those that are named so, have no role, and have several values."""
    roles = {folded(name) for name in astuple(lists.columns) if name}
    return [
        field
        for field in lists.frame.schema
        if _NAMES.fullmatch(folded(field.name)) and folded(field.name) not in roles
        if isinstance(field.dataType, T.AtomicType) and _has_several_values(lists, field)
    ]


def _has_several_values(lists: Source, field: T.StructField) -> bool:
    values = lists.frame.select(column(field).alias("value"))
    if (first := values.selectExpr("string(value)").dropna().first()) is None:
        return False
    # Partition folders and Parquet's statistics answer this without a scan.
    if values.where(F.col("value") != F.lit(first[0]).cast(field.dataType)).isEmpty():
        return False
    return 1 < len(values.distinct().take(_MOST_VALUES + 1)) <= _MOST_VALUES
