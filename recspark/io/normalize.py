"""Bring each input to fixed column names and types, refusing what does not fit."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.io.ids import id_column
from recspark.io.shapes import LISTS, SETS, as_rows, entries_of
from recspark.io.sources import Source
from recspark.spec.errors import InputError

LOGGED = {"slot": "position", "propensity": "propensity"}
"""The `Columns` role behind each column that an off-policy log adds to the shuffle input.

The logged position is called `slot` there, because `position` is an item's index in an array.
"""


def id_columns(source: Source, *roles: str) -> list[Column]:
    """The id columns for `user`, `item` or both, under those names."""
    return [id_column(source, source.required(role)).alias(role) for role in roles]


def list_key(source: Source) -> list[Column]:
    """The columns that identify a list: `user`, and `request` if the input has requests.

    A row without a request gets a null user, so that it is counted as a missing id.
    """
    user = id_column(source, source.required("user"))
    if (field := source.find(source.columns.request)) is None:
        return [user.alias("user")]
    request = id_column(source, field)
    return [F.when(request.isNotNull(), user).alias("user"), request.alias("request")]


def objective_column(name: str, objective: int) -> str:
    """The name of an objective's column: `grade` for the first, then `grade_1` and so on."""
    return f"{name}_{objective}" if objective else name


def grades_of(source: Source, labels: Sequence[str] = ()) -> list[Column]:
    """One grade column for each objective's label or, without objectives, for the relevance."""
    for name in labels:
        source.named(name, "named in objectives")
    each = [source.with_roles(relevance=name) for name in labels] or [source]
    return [own.grade().alias(objective_column("grade", i)) for i, own in enumerate(each)]


def normalize_truth(source: Source, labels: Sequence[str] = (), *more: Column) -> DataFrame:
    """Select the truth's `list_key`, `item`, grades, any `slot` and `propensity`, and `more`."""
    (item,) = id_columns(source, "item")
    logged = [
        source.number(field).cast("double").alias(name)
        for name, role in LOGGED.items()
        if (field := source.find(getattr(source.columns, role)))
    ]
    return source.frame.select(*list_key(source), item, *grades_of(source, labels), *logged, *more)


def normalize_item_set(source: Source) -> DataFrame:
    """Normalize candidates or blocked items: `item`, and the `list_key` if they differ by user."""
    source = as_rows(source, SETS)
    key = list_key(source) if source.find(source.columns.user) else []
    rows = source.frame.select(*key, *id_columns(source, "item"))
    if not key:
        refuse_missing_items(source)
        repeated = rows.groupBy("item").count().where("count > 1")
        if len(source.frame.columns) > 1 and not repeated.isEmpty():
            raise InputError(
                f"{source.label} repeats items but has no column {source.columns.user!r}. Name its "
                "user column so, or keep only the item column if it is one set for all users."
            )
    return rows


def refuse_missing_items(source: Source) -> None:
    """Refuse null ids in a table of items, where no check would count them."""
    field = source.required("item")
    source.refuse(field, id_column(source, field).isNull(), "which is no item. Filter such rows.")


def normalize_lists(source: Source, *more: Column) -> DataFrame:
    """Select a model's `list_key`, `item`, any `rank` and `score`, and the `more` columns.

    Several items a row become parallel arrays.
    """
    key = list_key(source)
    if entries := entries_of(source, LISTS):
        arrays = [
            source.numbers(field, values).alias(role)
            for role, (values, field) in entries.arrays.items()
            if role != "item"
        ]
        return source.frame.select(*key, entries.items.alias("item"), *arrays, *more)
    (item,) = id_columns(source, "item")
    fields = {role: source.find(getattr(source.columns, role)) for role in ("score", "rank")}
    if not any(fields.values()) and source.is_retrieval:
        return source.frame.select(*key, item, F.lit(0.0).alias("score"), *more)
    if not any(fields.values()):
        name = source.required("item").name
        raise InputError(
            f"{source.label} has neither a score column ({source.columns.score!r}) nor a rank "
            f"column ({source.columns.rank!r}), and rows have no order without one. Set "
            f"columns.score or columns.rank. It has: {', '.join(source.frame.columns)}. If a cell "
            f"of {name!r} holds a whole list, {how_to_split(source, name)}."
        )
    numbers = (source.number(field).alias(role) for role, field in fields.items() if field)
    return source.frame.select(*key, item, *numbers, *more)


def is_unordered(source: Source) -> bool:
    """Whether an input has one item a row, and neither a score nor a rank."""
    has_order = any(source.find(name) for name in (source.columns.score, source.columns.rank))
    return not (has_order or entries_of(source, LISTS))


def how_to_split(source: Source, name: str) -> str:
    """How to turn a column of text into arrays, as the end of a sentence."""
    if source.from_text:
        return f"name it with its separator under the input's lists, as in lists: {{{name}: ','}}"
    return "make it an array, with split or from_json"
