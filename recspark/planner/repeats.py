"""Take each repeat's part of a model."""

from collections.abc import Iterable, Sequence

from pyspark.sql import functions as F

from recspark.io.sources import Source, as_text, column
from recspark.models.base import Model
from recspark.planner.models import MAX_MODELS, values_of
from recspark.spec.errors import InputError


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
        return table.having(chosen.drop(field.name))

    return model.in_repeat(number, rows)
