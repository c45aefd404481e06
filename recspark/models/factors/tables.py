"""Check a factor model's two tables, and bring them to fixed columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from recspark.io.ids import Ids, id_value
from recspark.io.selection import Selection, number_value, vector_value
from recspark.io.shapes.normalize import key_values
from recspark.io.sources import Source
from recspark.models.factors.screening import LARGEST, NUMBERS, Shape, is_sound, plain_shapes
from recspark.models.factors.vectors import VectorLayout
from recspark.spark.arrow_rows import ArrowColumns, ArrowRows
from recspark.spec.errors import InputError, private


@dataclass(frozen=True)
class FactorTables:
    """A factor model's checked tables. Each has `user` or `item`, `vector` and `bias`."""

    users: DataFrame
    items: DataFrame
    user_count: int
    item_count: int
    layout: VectorLayout
    as_given: Mapping[str, Selection] = field(default_factory=dict)
    """By `user` or `item`, the tables that lose no row, which the tasks may so read themselves."""

    def rows(self, role: str, ids: Ids | None = None) -> ArrowRows:
        """The table of a role for the tasks. With `ids`, they are as a pass compares them."""
        table = self.as_given.get(role) or (self.users if role == "user" else self.items)
        if ids:
            return ids.keyed(table, ranked=role == "item").then(_with_bias)
        return (table.rows() if isinstance(table, Selection) else ArrowRows(table)).then(_with_bias)


def _with_bias(columns: ArrowColumns) -> ArrowColumns:
    return {"bias": pa.array(np.zeros(len(columns["vector"]), np.float32)), **columns}


def normalize_factors(
    label: str, of_users: Source, of_items: Source, *, cosine: bool
) -> FactorTables:
    """Normalize and check both tables. Unless one has a fault or a repeat, that is one query.

    It refuses vectors of unequal length, values that are not numbers, and ids with two vectors.
    """
    sources = {"user": of_users, "item": of_items}
    given = {role: _select(source, role) for role, source in sources.items()}
    shapes = plain_shapes(given)
    as_given = {role: given[role] for role in shapes}
    frames = {role: normalize_vectors(source, role) for role, source in sources.items()}
    for role, rows in frames.items():
        if role not in shapes:
            shapes[role] = _check(_summary(rows, role), sources[role].label)
            frames[role] = rows.dropDuplicates(_id_columns(rows))
    users, items = shapes["user"], shapes["item"]
    if users.length != items.length:
        raise InputError(
            f"{label}: user vectors have length {users.length}, item vectors {items.length}."
        )
    layout = VectorLayout(users.length, cosine, item_bias=bool(of_items.find("bias")))
    return FactorTables(frames["user"], frames["item"], users.rows, items.rows, layout, as_given)


def normalize_vectors(source: Source, role: str) -> DataFrame:
    """Select a table's `user` or `item` (the `role`), `vector`, `bias`, and a user's `request`."""
    rows = _select(source, role).frame
    return rows if "bias" in rows.columns else rows.withColumn("bias", F.lit(0).cast("float"))


def _select(source: Source, role: str) -> Selection:
    """As `normalize_vectors`, with a `bias` only if the table has one."""
    ids = source.find(getattr(source.columns, role)) or source.find("id") or source.required(role)
    vector = source.find("factors") or source.find("features")
    if vector is None:
        raise InputError(
            f"{source.label} has no column 'factors' or 'features'. Rename the column that holds "
            f"the vectors to 'factors'.{source.hint}"
        )
    values = {role: id_value(source, ids)}
    if role == "user" and source.find(source.columns.request):
        values = key_values(source.with_roles(user=ids.name))
    values["vector"] = vector_value(source, vector)
    if bias := source.find("bias"):
        number = number_value(source, bias)
        values["bias"] = replace(number, column=number.column.cast("float"))
    return Selection(source, values)


def _id_columns(rows: DataFrame) -> list[str]:
    """The columns that say whose vector a row holds."""
    return [name for name in rows.columns if name not in NUMBERS]


def _summary(rows: DataFrame, role: str) -> Row:
    """All that `_check` reads of a table. An `id` in it is a struct of the id columns."""
    ids = F.struct(*_id_columns(rows))
    by_id = (
        rows.withColumn("id", F.when(F.col(role).isNotNull(), ids))
        .groupBy("id")
        .agg(
            F.expr("min(xxhash64(vector, bias)) != max(xxhash64(vector, bias)) AS differs"),
            F.expr("max(size(vector)) AS length"),
            F.expr(f"bool_and({is_sound(rows)}) AS sound"),
        )
    )
    found = by_id.selectExpr(
        "count(*) AS total",
        "count(id) AS named",
        "min(if(differs, id, NULL)) AS repeated",
        "min(if(sound, NULL, id)) AS unsound",
        "min(struct(length, id)) AS shortest",
        "max(struct(length, id)) AS longest",
    )
    return found.collect()[0]


def _check(summary: Row, label: str) -> Shape:
    """Raise for any fault in a `_summary`."""
    if not summary.total:
        raise InputError(f"{label} has no rows.")
    if summary.named < summary.total:
        raise InputError(f"{label} has a row without an id.")
    if summary.repeated is not None and len(summary.repeated) > 1:
        raise InputError(
            f"{label} has two different vectors or biases for {_named(summary.repeated)}. Keep one "
            "for each request: the model's state just before it."
        )
    if summary.repeated is not None:
        raise InputError(
            f"{label} repeats the id {_named(summary.repeated)} with another vector or bias. "
            "Keep one for each id."
        )
    if summary.unsound is not None:
        raise InputError(
            f"{label}: the vector or bias of {_named(summary.unsound)} is missing, or holds a "
            f"null, a NaN or a value beyond {LARGEST:.0e}. Did training diverge?"
        )
    shortest, longest = summary.shortest, summary.longest
    if shortest.length != longest.length:
        raise InputError(
            f"{label} has vectors of unequal length: {shortest.length} for "
            f"{_named(shortest.id)}, {longest.length} for {_named(longest.id)}."
        )
    if not longest.length:
        raise InputError(f"{label} has empty vectors.")
    return Shape(summary.total, longest.length)


def _named(ids: Row) -> str:
    """A user, an item or a user's request, for a message."""
    if len(ids) == 1:
        return private(ids[0])
    return f"the request {private(ids.request)} of the user {private(ids.user)}"
