"""Work out which models a run has."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from pyspark.sql import functions as F

from recspark.io.sources import Source, as_text, column
from recspark.io.tables import Table, as_source
from recspark.models.base import Model
from recspark.models.baselines.spec import Baseline
from recspark.models.factors.model import FactorModel
from recspark.models.factors.spec import Factors
from recspark.models.lists.model import ListModel
from recspark.models.lists.spec import Scores
from recspark.models.policies.model import PolicyModel
from recspark.models.policies.spec import Policy
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError

MAX_MODELS = 100

Given = Table | Scores | Policy | Factors | Baseline | Mapping[str, Table]


def named_models(models: Given | Mapping[str, Given], names: Columns) -> Mapping[str, Model]:
    """The argument `models` of `evaluate`, with its tables labelled for errors."""

    def as_model(label: str, given: Given) -> Model:
        if isinstance(given, type) and issubclass(given, Baseline):
            raise ConfigError(f"{label} is a class. Write {given.__name__}() for the baseline.")
        if isinstance(given, Model):
            return given
        if isinstance(given, Mapping):
            tables = {n: as_source(t, f"channel {n!r} of {label}", names) for n, t in given.items()}
            return ListModel.of_channels(label, tables)
        if isinstance(given, Policy):
            return PolicyModel(as_source(given.table, label, names))
        if isinstance(given, Scores):
            return ListModel.scored_by(as_source(given.table, label, names), given.column)
        if _is_als(given):
            given = Factors.from_als(given)
        if not isinstance(given, Factors):
            return ListModel(as_source(given, label, names))
        users = as_source(given.user_factors, f"user_factors of {label}", names)
        items = as_source(given.item_factors, f"item_factors of {label}", names)
        return FactorModel(label, users, items, cosine=given.scoring == "cosine")

    if isinstance(models, Scores | Policy | Factors | Baseline) or _is_als(models):
        return {"model": as_model("model 'model'", cast(Given, models))}
    if isinstance(models, Mapping):
        return {name: as_model(f"model {name!r}", given) for name, given in models.items()}
    return {
        name: ListModel(rows)
        for name, rows in _in_table(as_source(models, "models", names)).items()
    }


def _is_als(given: object) -> bool:
    return hasattr(type(given), "userFactors")


def _in_table(source: Source) -> dict[str, Source]:
    """The models of one table: one for each value of its model column, else one called `model`."""
    field = source.optional("model")
    if field is None:
        return {"model": Source(source.frame, "model 'model'", source.columns)}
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


def check_models(models: Mapping[str, Model]) -> None:
    """Refuse models that would be read as something other than the user meant."""
    if not models:
        raise ConfigError("models is empty. Give at least one.")
    for name in models:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"A model's name must be text, not {name!r}.")
    tables = [model.lists for model in models.values() if model.lists]
    for source, role in itertools.product(tables, ("model", "repeat")):
        if len(names := values_of(source, role)) > 1:
            raise InputError(
                f"{source.label} mixes several values of the column "
                f"{getattr(source.columns, role)!r}, such as {names[0]!r} and {names[1]!r}. Select "
                f"one, or set columns.{role} to null if they make up one list."
            )
    # Models may differ in form, but a rank column that none has is a slip: the score would decide.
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
