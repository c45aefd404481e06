"""Bring each input to fixed column names and types, refusing what does not fit."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.sources import Source, column, folded
from recspark.spec.errors import InputError
from recspark.stages.ids import id_column


def tidy_ids(source: Source, *roles: str) -> list[Column]:
    """The id columns for `user`, `item` or both, under those names."""
    return [id_column(source, source.required(role)).alias(role) for role in roles]


def tidy_truth(source: Source) -> DataFrame:
    """`user`, `item`, `grade`."""
    ids = tidy_ids(source, "user", "item")
    return source.frame.select(*ids, source.grade().alias("grade"))


def tidy_users(source: Source, attributes: Sequence[str]) -> DataFrame:
    """`user`, and `attributes`: an array with the text of each named column."""
    fields = [source.named(name, "named in segments") for name in attributes]
    for field in fields:
        if isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
            raise source.wrong_type(field, "one plain value a user to be a segment")
    values = F.array(*(column(field).cast("string") for field in fields))
    return source.frame.select(*tidy_ids(source, "user"), values.alias("attributes"))


def tidy_lists(source: Source, *channels: Column) -> DataFrame:
    """`user`, `item`, `value` (higher is better), one row for each recommendation.

    Lists with scores also have `score`. Lists that came as arrays also have `position`, from 0.
    A column `channels`, if given, is carried along.
    """
    source.required("user")
    if lists := list_column(source):
        return _from_arrays(source, lists, channels)

    ids = [*tidy_ids(source, "user", "item"), *channels]
    score, rank = source.find(source.columns.score), source.find(source.columns.rank)
    if rank is None:
        if score is None:
            raise InputError(
                f"{source.label} has neither a score column ({source.columns.score!r}) nor a rank "
                f"column ({source.columns.rank!r}), and rows have no order without one. Set "
                f"columns.score or columns.rank. It has: {', '.join(source.frame.columns)}."
            )
        rows = source.frame.select(*ids, source.number(score).alias("value"))
        return rows.withColumn("score", F.col("value"))
    scores = [source.number(score).alias("score")] if score else []
    return source.frame.select(*ids, (-source.number(rank)).alias("value"), *scores)


def list_column(source: Source) -> T.StructField | None:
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


def _from_arrays(source: Source, lists: T.StructField, channels: Sequence[Column]) -> DataFrame:
    for name in (source.columns.score, source.columns.rank):
        beside = source.find(name)
        if beside and isinstance(beside.dataType, T.ArrayType):
            raise InputError(
                f"{source.label} has the array {beside.name!r} beside {lists.name!r}. Join them "
                "with arrays_zip, or drop it if the items are in order, best first."
            )
    # Outer, so that a user whose array is empty or null stays in the counts.
    rows = source.frame.select(
        *tidy_ids(source, "user"),
        *channels,
        F.posexplode_outer(column(lists)).alias("position", "entry"),
    )
    kept = rows.columns[:-1]
    entry = rows.schema["entry"]
    if not isinstance(entry.dataType, T.StructType):
        entries = source.having(rows.select(F.col("entry").alias(lists.name)))
        id_column(entries, entries.frame.schema[0])
        item, value = id_column(source, entry), -F.col("position").cast("double")
        return rows.select(*kept, item.alias("item"), value.alias("value"))

    renamed = [F.col("entry")[name].alias(f"{lists.name}.{name}") for name in entry.dataType.names]
    entries = source.having(rows.select(*kept, *renamed))
    item_field, rank, score = (
        entries.frame.schema[f"{lists.name}.{field.name}"] if field else None
        for field in entry_fields(source, lists)
    )
    order = rank or score
    assert item_field is not None
    assert order is not None
    value = -entries.number(order) if rank else entries.number(order)
    scores = [(entries.number(score) if rank else value).alias("score")] if score else []
    item = id_column(entries, item_field)
    return entries.frame.select(*kept, item.alias("item"), value.alias("value"), *scores)


def entry_fields(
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
