"""Bring each input to fixed column names and types, refusing what does not fit."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.ids import id_column, id_type
from recspark.inputs.sources import Source, column, folded
from recspark.spec.errors import InputError
from recspark.spec.segments import NULL


def tidy_ids(source: Source, *roles: str) -> list[Column]:
    """The id columns for `user`, `item` or both, under those names."""
    return [id_column(source, source.required(role)).alias(role) for role in roles]


def tidy_truth(source: Source) -> DataFrame:
    """`user`, `item`, `grade`."""
    ids = tidy_ids(source, "user", "item")
    return source.frame.select(*ids, source.grade().alias("grade"))


def tidy_users(source: Source, attributes: Sequence[str]) -> DataFrame:
    """`user`, and the text of each named column as `attribute_0`, `attribute_1`, ..."""
    fields = [source.named(name, "named in segments") for name in attributes]
    for field in fields:
        if isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
            raise source.wrong_type(field, "one plain value a user to be a segment")
    values = (F.coalesce(column(field).cast("string"), F.lit(NULL)) for field in fields)
    named = (value.alias(f"attribute_{i}") for i, value in enumerate(values))
    return source.frame.select(*tidy_ids(source, "user"), *named)


def tidy_restriction(source: Source) -> DataFrame:
    """`item`, and `user` if the set differs by user. The items may come as an array."""
    field = source.required("item")
    if isinstance(field.dataType, T.ArrayType):
        source = source.having(source.frame.withColumn(field.name, F.explode(column(field))))
    roles = ["user", "item"] if source.find(source.columns.user) else ["item"]
    rows = source.frame.select(*tidy_ids(source, *roles))
    if "user" not in roles:
        source.refuse(field, column(field).isNull(), "which is no item. Filter such rows.")
        repeated = rows.groupBy("item").count().where("count > 1")
        if len(source.frame.columns) > 1 and not repeated.isEmpty():
            raise InputError(
                f"{source.label} repeats items but has no column {source.columns.user!r}. Name its "
                "user column so, or keep only the item column if it is one set for all users."
            )
    return rows


def tidy_lists(source: Source, *more: Column) -> DataFrame:
    """`user`, `item`, and `rank` and `score` where the input has them, with any `more` columns.

    Lists that came as arrays stay parallel arrays.
    """
    source.required("user")
    if lists := _list_column(source):
        return source.frame.select(*tidy_ids(source, "user"), *_arrays(source, lists), *more)
    ids = tidy_ids(source, "user", "item")
    fields = {role: source.find(getattr(source.columns, role)) for role in ("score", "rank")}
    if not any(fields.values()):
        raise InputError(
            f"{source.label} has neither a score column ({source.columns.score!r}) nor a rank "
            f"column ({source.columns.rank!r}), and rows have no order without one. Set "
            f"columns.score or columns.rank. It has: {', '.join(source.frame.columns)}."
        )
    numbers = (source.number(field).alias(role) for role, field in fields.items() if field)
    return source.frame.select(*ids, *numbers, *more)


def _list_column(source: Source) -> T.StructField | None:
    """The column of arrays, unless each row is one recommendation."""
    item = source.find(source.columns.item) or _only_array(source)
    return item if isinstance(item.dataType, T.ArrayType) else None


def _only_array(source: Source) -> T.StructField:
    """The column of lists in a table that has no item column."""
    arrays = [field for field in source.frame.schema if isinstance(field.dataType, T.ArrayType)]
    arrays = [field for field in arrays if field != source.find(source.columns.channel)]
    lists = [field for field in arrays if folded(field.name) == "recommendations"] or arrays
    per_row = [source.find(name) for name in (source.columns.score, source.columns.rank)]
    if len(lists) == 1 and not any(per_row):
        return lists[0]
    return source.required("item")


def _arrays(source: Source, lists: T.StructField) -> list[Column]:
    """The parallel arrays `item`, `rank` and `score` of a column of ids or of structs."""
    for name in (source.columns.score, source.columns.rank):
        beside = source.find(name)
        if beside and isinstance(beside.dataType, T.ArrayType):
            raise InputError(
                f"{source.label} has the array {beside.name!r} beside {lists.name!r}. Join them "
                "with arrays_zip, or drop it if the items are in order, best first."
            )

    def read(role: str, values: Column, field: T.StructField) -> Column:
        if role == "item":
            id_column(source, field)
            return values.cast(f"array<{id_type(field.dataType)}>").alias(role)
        if isinstance(field.dataType, T.NumericType):
            kind = "float" if isinstance(field.dataType, T.FloatType) else "double"
            return values.cast(f"array<{kind}>").alias(role)
        entries = source.having(source.frame.select(F.explode(values).alias(field.name)))
        return F.transform(values, lambda entry: entries.number(field, entry)).alias(role)

    assert isinstance(lists.dataType, T.ArrayType)
    if not isinstance(entry := lists.dataType.elementType, T.StructType):
        return [read("item", column(lists), T.StructField(lists.name, entry))]
    return [
        read(role, column(lists)[f.name], T.StructField(f"{lists.name}.{f.name}", f.dataType))
        for role, f in zip(("item", "rank", "score"), _entry_fields(source, lists), strict=True)
        if f
    ]


def _entry_fields(
    source: Source, lists: T.StructField
) -> tuple[T.StructField, T.StructField | None, T.StructField | None]:
    """The item, the rank and the score among the fields of an array's structs."""
    entries = source.having(source.frame.select(F.inline(column(lists))))

    def field(*names: str | None) -> T.StructField | None:
        return next((found for name in names if (found := entries.find(name))), None)

    rank, score = field(source.columns.rank), field(source.columns.score, "rating")
    rest = [field for field in entries.frame.schema if field not in (rank, score)]
    item = field(source.columns.item, "item") or (rest[0] if len(rest) == 1 else None)
    if item is None or not (rank or score):
        raise InputError(
            f"{source.label}: the structs in {lists.name!r} have the fields "
            f"{', '.join(entries.frame.columns)}. "
            "Name the item's with columns.item and the score's with columns.score."
        )
    return item, rank, score
