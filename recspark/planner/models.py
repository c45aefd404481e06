"""Tables that hold several models or several repeats, told apart by a column."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import functions as F

from recspark.io.sources import Source, as_text, column
from recspark.models.base import Model
from recspark.spec.columns import Columns
from recspark.spec.errors import InputError

MAX_MODELS = 100


def models_in_table(source: Source) -> dict[str, Source]:
    """The models of one table: one for each value of its model column, else one called `model`."""
    field = source.optional("model")
    if field is None:
        return {"model": replace(source, label="model 'model'")}
    names = values_of(source, "model")
    if not names:
        raise InputError(f"{source.label} has no rows.")
    if None in names:
        raise InputError(f"{source.label}: the column {field.name!r} is null in some rows.")
    if len(names) > MAX_MODELS:
        raise InputError(
            f"{source.label}: the column {field.name!r} names more than {MAX_MODELS} models."
        )
    named = as_text(column(field), field.dataType)
    return {
        name: replace(
            source,
            frame=source.frame.where(named == F.lit(name)).drop(field.name),
            label=f"model {name!r}",
        )
        for name in sorted(map(str, names))
    }


def refuse_mixed_models(models: Mapping[str, Model]) -> None:
    """Refuse models that would be read as something other than the user meant."""
    tables = [model.lists for model in models.values() if model.lists]
    for source, role in itertools.product(tables, ("model", "repeat")):
        is_one_partition = getattr(source.columns, role) in source.constant
        if not is_one_partition and len(names := values_of(source, role)) > 1:
            raise InputError(
                f"{source.label} mixes several values of the column "
                f"{getattr(source.columns, role)!r}, such as {names[0]!r} and {names[1]!r}. Select "
                f"one, or set columns.{role} to null if they make up one list."
            )
    # If no model has the rank column that the user named, it is misspelled, and scores would order
    # the lists unnoticed.
    for rank in {source.columns.rank for source in tables} - {None, Columns().rank}:
        rows = [
            source
            for source in tables
            if source.columns.rank == rank and source.find(source.columns.score)
        ]
        if rows and not any(source.find(rank) for source in tables):
            rows[0].required("rank")


def values_of(source: Source, role: str) -> list[str | None]:
    """The distinct values of the `model` or `repeat` column: at most one more than `MAX_MODELS`."""
    field = source.find(getattr(source.columns, role))
    if field is None:
        return []
    names = source.frame.select(as_text(column(field), field.dataType)).distinct()
    return [row[0] for row in names.limit(MAX_MODELS + 1).collect()]


def labels_in(models: Iterable[Model]) -> list[str]:
    """The values of the models' repeat columns, numbers by their size."""
    tables = [table for model in models for table in model.sources]
    found = {label for table in tables for label in values_of(table, "repeat")}
    if None in found or not 0 < len(found) <= MAX_MODELS:
        raise InputError(
            "With one split, the models' tables give the repeats. They need a column (set by "
            f"columns.repeat) with up to {MAX_MODELS} different values, none of them null."
        )
    return sorted(map(str, found), key=lambda label: (len(label), label))


def in_repeat(model: Model, labels: Sequence[str], number: int, *, one_split: bool) -> Model:
    """The model for the repeat `labels[number]`."""

    def rows(table: Source) -> Source:
        field = table.optional("repeat") if not one_split else table.find(table.columns.repeat)
        if field is None and (one_split or len(labels) == 1):
            return table
        if field is None:
            raise InputError(
                f"{table.label} has no column {table.columns.repeat!r} (set by columns.repeat). "
                "Each split needs a model trained on its own training part."
            )
        chosen = table.frame.where(as_text(column(field), field.dataType) == F.lit(labels[number]))
        if chosen.isEmpty():
            raise InputError(
                f"{table.label} has no rows for the repeat {labels[number]!r}. Its column "
                f"{field.name!r} holds: {', '.join(sorted(map(str, values_of(table, 'repeat'))))}."
            )
        return table.with_frame(chosen.drop(field.name))

    return model.in_repeat(number, rows)
