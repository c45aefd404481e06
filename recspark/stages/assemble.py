"""Pack rows into one row a user, with arrays of primitives for the kernels.

`collect_list` skips nulls, so the parallel arrays of one input are always collected under one
condition. Rows that it leaves out are counted, and rows without a user meet in one row whose `user`
is null.
"""

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_HAS_IDS = "user IS NOT NULL AND item IS NOT NULL"


def pack_lists(lists: DataFrame, *, with_scores: bool) -> DataFrame:
    """One model's recommendations by user."""
    # Null and NaN both fail this comparison, since Spark sorts NaN above infinity.
    usable = f"{_HAS_IDS} AND value <= double('inf')"
    from_arrays = "position" in lists.columns
    packed = {
        "list_items": f"collect_list(if({usable}, item, NULL))",
        "list_values": f"collect_list(if({usable}, value, NULL))",
        "list_rows": "count(position)" if from_arrays else "count(*)",
        "list_rows_with_ids": f"count_if({_HAS_IDS})",
        "list_arrays": "count_if(position = 0)" if from_arrays else "0L",
    }
    if with_scores and "score" in lists.columns:
        score = "coalesce(nanvl(double(score), NULL), double('-inf'))"
        packed["list_scores"] = f"collect_list(if({usable}, {score}, NULL))"
    return _by_user(lists, packed)


def pack_context(
    truth: DataFrame, train: DataFrame | None, users: DataFrame | None, *, with_seen: bool
) -> DataFrame:
    """What all models share: each user's truth, history and attributes, in one shuffle."""
    parts = [truth.withColumn("part", F.lit(0))]
    usable = f"part = 0 AND {_HAS_IDS} AND abs(grade) < double('inf')"
    packed = {
        "truth_items": f"collect_list(if({usable}, item, NULL))",
        "truth_values": f"collect_list(if({usable}, grade, NULL))",
        "truth_rows": "count_if(part = 0)",
        "truth_rows_with_ids": f"count_if(part = 0 AND {_HAS_IDS})",
        "train_events": f"count_if(part = 1 AND {_HAS_IDS})",
        "context_null_ids": "count_if(part > 0 AND user IS NULL OR part = 1 AND item IS NULL)",
    }
    if train is not None:
        parts.append(train.withColumn("part", F.lit(1)))
        if with_seen:
            packed["seen_items"] = f"collect_set(if(part = 1 AND {_HAS_IDS}, item, NULL))"
    if users is not None:
        parts.append(users.withColumn("part", F.lit(2)))
        packed["attributes"] = "min(attributes)"
        packed["attributes_differ"] = "min(attributes) != max(attributes)"
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    return _by_user(rows, packed)


def join_packed(lists: DataFrame, context: DataFrame) -> DataFrame:
    """Every user with a list or with truth. What a user lacks is empty or 0, never null.

    Each `<name>_items` gains a `<name>_size`.
    """
    joined = lists.join(context, "user", "full")
    filled = ["user"]
    for name, kind in joined.dtypes[1:]:
        if name.startswith("attributes"):
            filled.append(name)
            continue
        empty = f"CAST(array() AS {kind})" if kind.startswith("array") else "0"
        filled.append(f"coalesce({name}, {empty}) AS {name}")
        if name.endswith("_items"):
            filled.append(f"size(coalesce({name}, {empty})) AS {name.removesuffix('items')}size")
    wanted = "list_rows IS NOT NULL OR truth_rows > 0 OR context_null_ids > 0"
    return joined.where(wanted).selectExpr(*filled)


def _by_user(rows: DataFrame, packed: dict[str, str]) -> DataFrame:
    return rows.groupBy("user").agg(*(F.expr(f"{sql} AS {name}") for name, sql in packed.items()))
