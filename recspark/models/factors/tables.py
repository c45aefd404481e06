"""Check a factor model's two tables, and bring them to fixed columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from recspark.io.ids import Ids, id_value
from recspark.io.selection import Selection, number_value, vector_value
from recspark.io.shapes.normalize import key_values
from recspark.io.sources import Source
from recspark.models.factors.screening import checked_shape, id_names, plain_shapes
from recspark.models.factors.vectors import VectorLayout
from recspark.spark.arrow_rows import ArrowColumns, ArrowRows
from recspark.spec.errors import InputError


@dataclass(frozen=True)
class FactorTables:
    """A factor model's checked tables. Each has `user` or `item`, `vector` and any `bias`."""

    users: DataFrame
    items: DataFrame
    user_count: int
    item_count: int
    layout: VectorLayout
    as_given: Mapping[str, Selection] = field(default_factory=dict)
    """By role, the tables from which no row was removed. The tasks can read those from storage."""

    def rows(self, role: str, ids: Ids | None = None) -> ArrowRows:
        """The table of a role for the tasks. With `ids`, its ids are those of a pass."""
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
    given = {role: select_vectors(source, role) for role, source in sources.items()}
    shapes = plain_shapes(given)
    as_given = {role: given[role] for role in shapes}
    frames = {role: table.frame for role, table in given.items()}
    for role in [role for role in given if role not in shapes]:
        shapes[role] = checked_shape(given[role])
        frames[role] = frames[role].dropDuplicates(id_names(given[role].values))
    users, items = shapes["user"], shapes["item"]
    if users.length != items.length:
        raise InputError(
            f"{label}: user vectors have length {users.length}, item vectors {items.length}."
        )
    layout = VectorLayout(users.length, cosine, item_bias=bool(of_items.find("bias")))
    return FactorTables(frames["user"], frames["item"], users.rows, items.rows, layout, as_given)


def select_vectors(source: Source, role: str) -> Selection:
    """A table's `user` or `item` (the `role`), `vector`, and any `bias` or user's `request`."""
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
