"""Give each user's row its segment values."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.spec.segments import ALL, CROSS, Segments

UNKNOWN = "(unknown)"
NULL = "(null)"


def segment_values(segments: Segments, attributes: Sequence[str]) -> list[Column]:
    """`segment_0`, `segment_1`, ... from a user's `attributes` and `train_events`."""
    medium, heavy = segments.activity_bounds
    events = F.col("train_events")

    def value(part: str) -> Column:
        if part in attributes:
            given = F.coalesce(F.col("attributes")[attributes.index(part)], F.lit(NULL))
            return F.when(F.col("attributes").isNull(), UNKNOWN).otherwise(given)
        tiers = F.when(events >= heavy, "heavy").when(events >= medium, "medium")
        return tiers.when(events >= 1, "light").otherwise("cold")

    def crossed(parts: tuple[str, ...]) -> Column:
        if len(parts) == 1:
            return value(parts[0])
        return F.concat_ws(CROSS, *(_unambiguous(value(part)) for part in parts))

    return [crossed(parts).alias(f"segment_{i}") for i, parts in enumerate(segments.crosses)]


def _unambiguous(value: Column) -> Column:
    """Quote a value that holds the separator, so that two crosses never share a label."""
    in_quotes = F.concat(F.lit('"'), F.regexp_replace(value, '"', '""'), F.lit('"'))
    return F.when(value.rlike('(^| )x( |$)|"'), in_quotes).otherwise(value)


def by_group(rows: DataFrame, segments: Segments) -> DataFrame:
    """Each row once for every group that it is in, with `segment` and `segment_value`.

    `segment` is an index into `segments.names`, and -1 overall. A user who is not evaluated is only
    in the overall group, where the checks count them.
    """
    values = "".join(f", {i}, segment_{i}" for i in range(len(segments.crosses)))
    groups = f"stack({len(segments.crosses) + 1}, -1, '{ALL}'{values}) AS (segment, segment_value)"
    return rows.selectExpr("*", groups).where("evaluated OR segment = -1")
