"""Pack rows into one row a user, with arrays of primitives for the kernels.

`collect_list` skips nulls, so the parallel arrays of one input are always collected under one
condition. Rows that it leaves out are counted, and rows without a user meet in one row whose `user`
is null.
"""

from collections.abc import Collection, Mapping
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.stages.limits import RowCount

_HAS_IDS = "user IS NOT NULL AND item IS NOT NULL"
_PARTS = ("truth", "train", "users", "candidates", "blocked")
_PREFIXES = {"truth": "truth", "train": "seen", "candidates": "candidate", "blocked": "blocked"}


def pack_lists(lists: DataFrame, *, with_scores: bool, limited: bool = True) -> DataFrame:
    """One model's recommendations by user. `limited` holds them to `MAX_USER_ROWS`."""
    # Null and NaN both fail this comparison, since Spark sorts NaN above infinity.
    usable = f"{_HAS_IDS} AND value <= double('inf')"
    columns = lists.columns
    arrays = {"list_items": "item", "list_values": "value"}
    arrays |= {f"list_{name}": name for name in ("status", "channels") if name in columns}
    if with_scores and "score" in columns:
        arrays["list_scores"] = "coalesce(nanvl(double(score), NULL), double('-inf'))"
    from_arrays = "position" in columns
    count = RowCount("counted", "position IS NOT NULL" if from_arrays else "true", limited)
    others = {"list_rows": count.rows, "list_rows_with_ids": count.with_ids}
    others["list_arrays"] = "count_if(position = 0)" if from_arrays else "0L"
    return _by_user(lists, {name: (usable, sql) for name, sql in arrays.items()}, [count], others)


def pack_context(inputs: Mapping[str, DataFrame], *, with_seen: bool, graded: bool) -> DataFrame:
    """What all models share about each user, in one shuffle.

    `inputs` has `truth`, and may have `train`, `users`, `candidates` and `blocked`. Unless the
    truth is `graded`, its grades are all 1, and are left out.
    """
    part = {name: f"part = {number}" for number, name in enumerate(_PARTS)}
    parts = [rows.selectExpr("*", f"{_PARTS.index(name)} AS part") for name, rows in inputs.items()]
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    counts = {
        name: RowCount(f"counted_{name}", part[name], limited=with_seen or name != "train")
        for name in _PREFIXES
        if name in inputs
    }
    usable = {name: f"{part[name]} AND {_HAS_IDS}" for name in counts if counts[name].limited}
    arrays = {}
    if graded:
        usable["truth"] += " AND abs(grade) < double('inf')"
        arrays["truth_values"] = usable["truth"], "grade"
    for name, condition in usable.items():
        arrays[f"{_PREFIXES[name]}_items"] = condition, "item"
        if "status" in rows.columns:
            arrays[f"{_PREFIXES[name]}_status"] = condition, "status"

    null_ids = [f"{c.rows} - {c.with_ids}" for name, c in counts.items() if name != "truth"]
    packed = {
        "truth_rows": counts["truth"].rows,
        "truth_rows_with_ids": counts["truth"].with_ids,
        "train_events": counts["train"].with_ids if "train" in counts else "0L",
    }
    if "users" in inputs:
        null_ids.append(f"count_if({part['users']} AND user IS NULL)")
        packed["attributes"] = "min(attributes)"
        packed["attributes_differ"] = "min(attributes) != max(attributes)"
    packed["context_null_ids"] = " + ".join(["0L", *null_ids])
    return _by_user(rows, arrays, counts.values(), packed)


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
    rows: DataFrame,
    arrays: Mapping[str, tuple[str, str]],
    counts: Collection[RowCount],
    others: Mapping[str, str],
) -> DataFrame:
    """Collect each array's value where its condition holds, beside other aggregates."""
    # Spark compiles a projection, but interprets the argument of collect_list.
    entries = (f"if({where}, {value}, NULL) AS {name}" for name, (where, value) in arrays.items())
    packed = {name: f"collect_list({name})" for name in arrays} | dict(others)
    by_user = rows.selectExpr("*", *entries, *(count.entry for count in counts)).groupBy("user")
    packed["all_rows"] = " + ".join(count.rows for count in counts)
    found = by_user.agg(*(F.expr(f"{sql} AS {name}") for name, sql in packed.items()))
    # Always true. Without it, a reader of the arrays alone would lose the counts and their limit.
    return found.where("all_rows >= 0").drop("all_rows")
