"""Work out which models a run has."""

from collections.abc import Mapping

from pyspark.sql import functions as F

from recspark.columns import Columns
from recspark.errors import ConfigError, InputError
from recspark.sources import Source, column

MAX_MODELS = 100


def models_in(source: Source) -> dict[str, Source]:
    """The models of one table: one for each value of its model column, else one called `model`."""
    field = source.optional("model")
    if field is None:
        return {"model": Source(source.frame, "model 'model'", source.columns)}
    names = _model_names(source)
    if not names:
        raise InputError(f"{source.label} has no rows.")
    if None in names:
        raise InputError(f"{source.label}: the column {field.name!r} is null in some rows.")
    if len(names) > MAX_MODELS:
        raise InputError(
            f"{source.label}: the column {field.name!r} names more than {MAX_MODELS} models."
        )
    named = column(field).cast("string")
    return {
        name: Source(
            source.frame.where(named == F.lit(name)).drop(field.name),
            f"model {name!r}",
            source.columns,
        )
        for name in sorted(map(str, names))
    }


def check_models(models: Mapping[str, Source]) -> None:
    """Refuse models that would be read as something other than the user meant."""
    if not models:
        raise ConfigError("models is empty. Give at least one.")
    for name, source in models.items():
        if not isinstance(name, str) or not name:
            raise ConfigError(f"A model's name must be text, not {name!r}.")
        if len(names := _model_names(source)) > 1:
            raise InputError(
                f"{source.label} mixes several values of the column {source.columns.model!r}, "
                f"such as {names[0]!r} and {names[1]!r}. Select one, or set columns.model to null "
                "if they make up one list."
            )
    # Models may differ in form, but a rank column that none has is a slip: the score would decide.
    for rank in {source.columns.rank for source in models.values()} - {None, Columns().rank}:
        rows = [
            source
            for source in models.values()
            if source.columns.rank == rank and source.find(source.columns.score)
        ]
        if rows and not any(source.find(rank) for source in models.values()):
            rows[0].required("rank")


def _model_names(source: Source) -> list[str | None]:
    field = source.find(source.columns.model)
    if field is None:
        return []
    names = source.frame.select(column(field).cast("string")).distinct()
    return [row[0] for row in names.limit(MAX_MODELS + 1).collect()]
