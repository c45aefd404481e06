"""Hashes of rows and of whole tables, which no partitioning changes."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.io.sources import column


def row_hash(rows: DataFrame) -> Column:
    """A hash of all of a row's values."""
    values = []
    for field in rows.schema:
        unhashable = any(kind in field.dataType.simpleString() for kind in ("map<", "variant"))
        value = column(field).cast("string") if unhashable else column(field)
        # Spark's hash skips a null, and would take (1, null) for (null, 1).
        values += [value, value.isNull()]
    return F.xxhash64(*values)


def fingerprint(rows: DataFrame) -> tuple[int, str]:
    """The number of rows and the sum of their hashes, to tell whether two tables are the same."""
    count, total = rows.agg(F.count("*"), F.sum(row_hash(rows).cast("decimal(38)"))).collect()[0]
    return count, str(total)


def differing_rows(one: DataFrame, other: DataFrame) -> int:
    """How many rows, with their repeats, only one of two tables with the same columns has."""
    signed = one.select(row_hash(one).alias("hash"), F.lit(1).alias("sign"))
    signed = signed.union(other.select(row_hash(other), F.lit(-1)))
    surplus = signed.groupBy("hash").agg(F.abs(F.sum("sign")).alias("rows"))
    return int(surplus.agg(F.sum("rows")).collect()[0][0] or 0)
