"""Work out which models a run has."""

import itertools
from collections.abc import Mapping
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.baselines import Baseline
from recspark.inputs.sources import Source, column
from recspark.metrics.request import Request
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError
from recspark.stages.factor_tables import FactorSources
from recspark.stages.ids import Ids
from recspark.stages.tidy import tidy_truth

MAX_MODELS = 100

Model = Source | FactorSources | Baseline


def models_in(source: Source) -> dict[str, Source]:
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
    named = column(field).cast("string")
    return {
        name: Source(
            source.frame.where(named == F.lit(name)).drop(field.name),
            f"model {name!r}",
            source.columns,
        )
        for name in sorted(map(str, names))
    }


def as_truth(models: Mapping[str, Model]) -> Source:
    """The truth of a run that was given none: the labels in the models' own rows."""
    parts = []
    for model in models.values():
        if isinstance(model, Baseline):
            continue
        label = model.optional("relevance") if isinstance(model, Source) else None
        if not isinstance(model, Source) or label is None:
            raise InputError(
                f"No truth is given, and {model.label} is not a log with a relevance column. "
                "Give truth, or name the log's label with columns.relevance."
            )
        grade = model.number(label)
        unlabelled = grade.isNull() | F.isnan(grade)
        model.refuse(label, unlabelled, "so that row has no label. Filter or fill such rows.")
        parts.append(tidy_truth(model))
    if not parts:
        check_models(models)
        raise ConfigError("No truth is given, and no model is a log with a relevance column.")
    ids = Ids.of(parts, ordered=False)
    as_text = {"user": ids.text_users, "item": ids.text_items}
    casts = [F.col(name).cast("string" if text else "long") for name, text in as_text.items()]
    rows = reduce(lambda a, b: a.union(b), (part.select(*casts, "grade") for part in parts))
    return Source(rows, "the log", Columns(user="user", item="item", relevance="grade"))


def check_pointwise(
    models: Mapping[str, Model],
    truth: Source,
    lists: Mapping[str, DataFrame],
    request: Request,
    *,
    own_candidates: bool,
) -> None:
    """Refuse metrics of the scores themselves where there are no such scores, or no grades."""
    for metric in request.pointwise:
        of_grades = metric.definition.name != "logloss"
        if of_grades and not truth.optional("relevance"):
            raise InputError(f"{metric.label} needs a relevance column in {truth.label}.")
        for name, model in models.items():
            if isinstance(model, Baseline):
                continue
            if name in lists and "score" not in lists[name].columns:
                raise InputError(f"{metric.label} needs scores, and {model.label} has none.")
            if name not in lists and not (of_grades or own_candidates):
                raise InputError(
                    f"{metric.label} needs the rows that were shown. For {model.label}, give them "
                    "as candidates for each user."
                )


def check_models(models: Mapping[str, Model]) -> None:
    """Refuse models that would be read as something other than the user meant."""
    if not models:
        raise ConfigError("models is empty. Give at least one.")
    for name in models:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"A model's name must be text, not {name!r}.")
    tables = [model for model in models.values() if isinstance(model, Source)]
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
    names = source.frame.select(column(field).cast("string")).distinct()
    return [row[0] for row in names.limit(MAX_MODELS + 1).collect()]
