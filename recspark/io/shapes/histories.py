"""Read a truth's `history`: the items that the user had before each request, oldest first."""

from collections.abc import Sequence

from pyspark.sql import types as T

from recspark.io.ids import Ids
from recspark.io.selection import Selection
from recspark.io.shapes.entries import SETS, entries_of
from recspark.io.shapes.normalize import how_to_split, key_values
from recspark.io.sources import Source
from recspark.spark.frames import union
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError


def histories_of(truths: Sequence[Source]) -> Source | None:
    """The history column of a truth, or of several logs, in the role of the item, if there is one.

    Each table must have one item a row already.
    """
    found = [source for source in map(_histories_in, truths) if source]
    if len(found) < 2:
        return next(iter(found), None)
    parts = [normalize_histories(source).frame for source in found]
    rows = union(map(Ids.of(parts, ordered=False).comparable, parts))
    columns = Columns(user="user", item="history", request="request")
    return Source(rows.withColumnRenamed("item", "history"), "the logs", columns)


def _histories_in(truth: Source) -> Source | None:
    field = truth.optional("history")
    if field is None or field == truth.find(truth.columns.item):
        return None
    if not isinstance(field.dataType, T.ArrayType):
        advice = "Collect them into one"
        if isinstance(field.dataType, T.StringType):
            advice = f"If a cell holds a whole list, {how_to_split(truth, field.name)}"
        raise truth.wrong_type(
            field,
            "an array of the request's earlier items, oldest first",
            f"{advice}. If the column is something else, set columns.history to null.",
        )
    return truth.with_roles(item=field.name)


def normalize_histories(source: Source, *, one_row_each: bool = False) -> Selection:
    """Select the `key_values`, and as `item` the array of ids.

    Unless each list is known to have one row, equal rows are dropped, to spare the shuffle.
    """
    entries = entries_of(source, SETS)
    if entries is None:
        raise InputError(f"{source.label} has no array of earlier items.")
    rows = Selection(source, key_values(source) | entries.values)
    return rows if one_row_each else Selection.of_all(source.with_frame(rows.frame.distinct()))
