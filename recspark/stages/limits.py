"""Refuse a user whose rows would not fit in one task, before anything tries to pack them."""

from collections.abc import Mapping
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.errors import InputError

MAX_USER_ROWS = 2_000_000
"""With a list, truth, history and candidates of this size, a row stays below 128 MB."""

_SAMPLED = 200
"""A user at the limit has this many rows in the sample. Fewer than half is a 7-sigma event."""


def refuse_giants(tables: Mapping[str, DataFrame]) -> None:
    """`tables` are tidy inputs by label. A sample finds the suspects, who are then counted."""
    labels = list(tables)
    parts = (rows.select("user", F.lit(i).alias("input")) for i, rows in enumerate(tables.values()))
    sample = reduce(lambda a, b: a.union(b), parts).sample(_SAMPLED / MAX_USER_ROWS, seed=0)
    sizes = sample.dropna().repartition(1).groupBy("input", "user").count()
    for number, user, _ in (
        sizes.where(F.col("count") > _SAMPLED // 2).orderBy(F.desc("count")).take(20)
    ):
        rows = tables[labels[number]].where(F.col("user") == F.lit(user)).count()
        if rows > MAX_USER_ROWS:
            raise InputError(
                f"{labels[number]} has {rows:,} rows for the user {user!r}, and one user may have "
                f"{MAX_USER_ROWS:,}. If that id stands for bots or for everyone who is logged out, "
                "filter it."
            )
