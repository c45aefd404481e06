"""Check a factor model's two tables, and bring them to fixed columns."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from recspark.io.ids import id_column
from recspark.io.normalize import list_key
from recspark.io.sources import Source
from recspark.models.factors.vectors import VectorLayout
from recspark.spec.errors import InputError, private

# Beyond this, a float32 product could overflow.
_LARGEST = 1e15


@dataclass(frozen=True)
class FactorTables:
    """A factor model's checked tables. Each has `user` or `item`, `vector` and `bias`."""

    users: DataFrame
    items: DataFrame
    user_count: int
    item_count: int
    layout: VectorLayout


def normalize_factors(
    label: str, of_users: Source, of_items: Source, *, cosine: bool
) -> FactorTables:
    """Normalize both tables, and check them with one query.

    It refuses vectors of unequal length, values that are not numbers, and ids with two vectors.
    """
    users, items = normalize_vectors(of_users, "user"), normalize_vectors(of_items, "item")
    both = _summary(users, "user").crossJoin(_summary(items, "item")).collect()[0]
    user_count, user_length = _check(both.user, of_users.label)
    item_count, item_length = _check(both.item, of_items.label)
    if user_length != item_length:
        raise InputError(
            f"{label}: user vectors have length {user_length}, item vectors {item_length}."
        )
    if both.user.has_copies:
        users = users.dropDuplicates(_id_columns(users))
    if both.item.has_copies:
        items = items.dropDuplicates(_id_columns(items))
    layout = VectorLayout(user_length, cosine, item_bias=bool(of_items.find("bias")))
    return FactorTables(users, items, user_count, item_count, layout)


def normalize_vectors(source: Source, role: str) -> DataFrame:
    """Select a table's `user` or `item` (the `role`), `vector`, `bias`, and a user's `request`."""
    ids = source.find(getattr(source.columns, role)) or source.find("id") or source.required(role)
    vector = source.find("factors") or source.find("features") or source.named("factors", "vectors")
    bias = source.find("bias")
    key = [id_column(source, ids).alias(role)]
    if role == "user" and source.find(source.columns.request):
        key = list_key(source.with_roles(user=ids.name))
    return source.frame.select(
        *key,
        source.vectors(vector).cast("array<float>").alias("vector"),
        (source.number(bias) if bias else F.lit(0)).cast("float").alias("bias"),
    )


def _id_columns(rows: DataFrame) -> list[str]:
    """The columns that say whose vector a row holds."""
    return [name for name in rows.columns if name not in ("vector", "bias")]


def _summary(rows: DataFrame, role: str) -> DataFrame:
    """One row with all that `_check` reads of a table, in a struct named `role`."""
    # With a null in the array and no NaN, array_contains gives null.
    sound = (
        "NOT array_contains(vector, float('nan')) AND bias IS NOT NULL AND "
        f"greatest(array_max(vector), -array_min(vector), abs(bias)) < {_LARGEST}"
    )
    by_id = (
        rows.withColumn("id", F.col(role))
        .groupBy("id", *_id_columns(rows)[1:])
        .agg(
            F.expr("count(*) AS copies"),
            F.expr("min(xxhash64(vector, bias)) != max(xxhash64(vector, bias)) AS differs"),
            F.expr("max(size(vector)) AS length"),
            F.expr(f"bool_and(coalesce({sound}, false)) AS sound"),
        )
    )
    found = by_id.selectExpr(
        "count(*) AS total",
        "count(id) AS named",
        "max(copies) > 1 AS has_copies",
        "min(if(differs, id, NULL)) AS repeated",
        "min(if(sound, NULL, id)) AS unsound",
        "min(struct(length, id)) AS shortest",
        "max(struct(length, id)) AS longest",
    )
    return found.selectExpr(f"struct(*) AS `{role}`")


def _check(summary: Row, label: str) -> tuple[int, int]:
    """Raise for any fault in a `_summary`. Return the number of vectors and their length."""
    if not summary.total:
        raise InputError(f"{label} has no rows.")
    if summary.named < summary.total:
        raise InputError(f"{label} has a row without an id.")
    if summary.repeated is not None:
        raise InputError(
            f"{label} repeats the id {private(summary.repeated)} with another vector or bias. "
            "Keep one for each id."
        )
    if summary.unsound is not None:
        raise InputError(
            f"{label}: the vector or bias of {private(summary.unsound)} is missing, or holds a "
            f"null, a NaN or a value beyond {_LARGEST:.0e}. Did training diverge?"
        )
    shortest, longest = summary.shortest, summary.longest
    if shortest.length != longest.length:
        raise InputError(
            f"{label} has vectors of unequal length: {shortest.length} for "
            f"{private(shortest.id)}, {longest.length} for {private(longest.id)}."
        )
    if not longest.length:
        raise InputError(f"{label} has empty vectors.")
    return summary.total, longest.length
