"""Pack rows into one row a user, with arrays of primitives for the kernels.

`collect_list` skips nulls, so the parallel arrays of one input are always collected under one
condition. Rows that it leaves out are counted, and rows without a user meet in one row whose `user`
is null.
"""

from collections.abc import Mapping
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_HAS_IDS = "user IS NOT NULL AND item IS NOT NULL"
_PARTS = ("truth", "train", "users", "candidates", "blocked")


def pack_lists(lists: DataFrame, *, with_scores: bool) -> DataFrame:
    """One model's recommendations by user."""
    # Null and NaN both fail this comparison, since Spark sorts NaN above infinity.
    usable = f"{_HAS_IDS} AND value <= double('inf')"
    arrays = {"list_items": "item", "list_values": "value"}
    arrays |= {f"list_{name}": name for name in ("status", "channels") if name in lists.columns}
    if with_scores and "score" in lists.columns:
        arrays["list_scores"] = "coalesce(nanvl(double(score), NULL), double('-inf'))"
    if "position" in lists.columns:
        others = {"list_rows": "count(position)", "list_rows_with_ids": f"count_if({_HAS_IDS})"}
        others["list_arrays"] = "count_if(position = 0)"
    else:
        # Each aggregate costs time on every row, so two counts share one sum, 32 bits each.
        lists = lists.selectExpr("*", f"if({_HAS_IDS}, {2**32 + 1}L, 1L) AS both")
        others = {"list_rows": f"sum(both) % {2**32}", "list_arrays": "0L"}
        others["list_rows_with_ids"] = f"sum(both) div {2**32}"
    return _by_user(lists, {name: (usable, sql) for name, sql in arrays.items()}, others)


def pack_context(inputs: Mapping[str, DataFrame], *, with_seen: bool) -> DataFrame:
    """What all models share about each user, in one shuffle.

    `inputs` has `truth`, and may have `train`, `users`, `candidates` and `blocked`.
    """
    part = {name: f"part = {number}" for number, name in enumerate(_PARTS)}
    parts = [rows.withColumn("part", F.lit(_PARTS.index(name))) for name, rows in inputs.items()]
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    usable = {"truth": f"{part['truth']} AND {_HAS_IDS} AND abs(grade) < double('inf')"}
    for name, prefix in (("train", "seen"), ("candidates", "candidate"), ("blocked", "blocked")):
        if name in inputs and (with_seen or name != "train"):
            usable[prefix] = f"{part[name]} AND {_HAS_IDS}"

    arrays = {"truth_values": (usable["truth"], "grade")}
    packed = {
        "truth_rows": f"count_if({part['truth']})",
        "truth_rows_with_ids": f"count_if({part['truth']} AND {_HAS_IDS})",
        "train_events": f"count_if({part['train']} AND {_HAS_IDS})",
        "context_null_ids": (
            f"count_if(NOT {part['truth']} "
            f"AND (user IS NULL OR item IS NULL AND NOT {part['users']}))"
        ),
    }
    if len(inputs) == 1:
        packed |= {"train_events": "0L", "context_null_ids": "0L"}
    for prefix, condition in usable.items():
        arrays[f"{prefix}_items"] = condition, "item"
        if "status" in rows.columns:
            arrays[f"{prefix}_status"] = condition, "status"
    if "users" in inputs:
        packed["attributes"] = "min(attributes)"
        packed["attributes_differ"] = "min(attributes) != max(attributes)"
    return _by_user(rows, arrays, packed)


def join_packed(lists: DataFrame | None, context: DataFrame) -> DataFrame:
    """Every user with a list or with truth. What a user lacks is empty or 0, never null.

    Each `<name>_items` gains a `<name>_size`.
    """
    if lists is None:
        joined = context.withColumn("list_rows", F.lit(None).cast("long"))
    else:
        joined = lists.join(context, "user", "full")
    filled = ["user"]
    for name, kind in joined.dtypes[1:]:
        if name.startswith("attributes"):
            filled.append(name)
            continue
        filled.append(f"{or_nothing(name, kind)} AS {name}")
        if name.endswith("_items"):
            filled.append(f"size({or_nothing(name, kind)}) AS {name.removesuffix('items')}size")
    wanted = "list_rows IS NOT NULL OR truth_rows > 0 OR context_null_ids > 0"
    return joined.where(wanted).selectExpr(*filled)


def or_nothing(name: str, kind: str) -> str:
    """SQL for a column with an empty array or 0 in place of null."""
    return f"coalesce({name}, CAST({'array()' if kind.startswith('array') else 0} AS {kind}))"


def _by_user(
    rows: DataFrame, arrays: Mapping[str, tuple[str, str]], others: Mapping[str, str]
) -> DataFrame:
    """Collect each array's value where its condition holds, beside other aggregates."""
    # Spark compiles a projection, but interprets the argument of collect_list.
    entries = (f"if({where}, {value}, NULL) AS {name}" for name, (where, value) in arrays.items())
    packed = {name: f"collect_list({name})" for name in arrays} | dict(others)
    by_user = rows.selectExpr("*", *entries).groupBy("user")
    return by_user.agg(*(F.expr(f"{sql} AS {name}") for name, sql in packed.items()))
