"""Put a run's tables together: which is the truth, and what tells its lists apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.io.ids import Ids
from recspark.io.normalize import LOGGED, id_columns, normalize_truth
from recspark.io.shapes import LOG, as_rows
from recspark.io.sources import Source
from recspark.metrics.spec import check_objectives
from recspark.models.base import Model
from recspark.models.inputs import Inputs
from recspark.models.lists.model import ListModel
from recspark.planner.models import check_models
from recspark.planner.sessions import Cases, with_session_users
from recspark.spark.frames import union
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError
from recspark.splits.notes import split_note


def assemble(
    models: Mapping[str, Model],
    tables: Mapping[str, Source],
    objectives: Mapping[str, str],
    stages: Sequence[str],
    *,
    validation_seen: bool | None,
    needs_truth: bool = True,
) -> Inputs:
    """From the models and the other inputs by name. `stages` are those of any funnel.

    With `validation_seen` at None, validation events are seen wherever they can be.
    """
    check_objectives(objectives, stages)

    def change_all(change: Callable[[Source], Source]) -> None:
        nonlocal models, tables
        models = {name: model.with_sources(change) for name, model in models.items()}
        tables = {name: change(source) for name, source in tables.items()}

    for name, model in dict(models).items():
        if name in stages[:1] and model.lists:
            models = {**models, name: model.with_sources(partial(replace, is_retrieval=True))}
        elif isinstance(model, ListModel) and model.channels:
            raise ConfigError(
                f"{model.source.label} has channels, which only a funnel's retrieval may have."
            )
    note = split_note(tables["truth"].frame) if "truth" in tables else {}
    if named := note.get("request"):
        change_all(lambda source: source.with_roles(request=source.columns.request or named))
    more: dict[str, Any] = {}
    if note.get("history") and _request(tables["truth"]):
        cases = Cases.of(tables["truth"])
        models = {name: cases.model(model) for name, model in models.items()}
        if cases.note.get("session_is_user") and "train" in tables:
            more["train_apart"] = not _request(tables["train"])
        tables = _beside_cases(cases, tables)
    elif note.get("anchored") and "train" in tables:
        tables = {**tables, "train": with_session_users(tables["train"], note)}
    lists = [model.lists for model in models.values() if model.lists]
    judges = [tables["truth"]] if "truth" in tables else lists
    _refuse_absent_requests([*judges, *lists, *(tables[n] for n in {"candidates"} & set(tables))])
    can_be_seen = "validation" in tables
    if judges and not judges[0].find(judges[0].columns.user) and _request(judges[0]):
        more["train_apart"] = "train" in tables and not _request(tables["train"])
        has_requests = can_be_seen and bool(_request(tables["validation"]))
        can_be_seen = has_requests and not (more["train_apart"] or note.get("anchored"))
        change_all(_by_request)
        if more["train_apart"] and validation_seen:
            raise InputError("Validation events cannot count as seen: the truth has no users.")
        if more["train_apart"]:
            train = tables["train"]
            if not train.find(train.columns.user) and note.get("session"):
                train = train.with_roles(user=note["session"])
            tables = {**tables, "train": train}
        if not (can_be_seen or validation_seen):
            tables = {name: source for name, source in tables.items() if name != "validation"}
    if validation_seen and "validation" not in tables:
        raise ConfigError("validation_seen is set, but there are no validation events.")
    seen = can_be_seen if validation_seen is None else validation_seen
    if note.get("history"):
        more["history"] = tables["truth"].with_roles(item=note["history"])
    elif note.get("anchored"):
        more["history"] = _anchors(tables["truth"])
    labelled = objectives or any(own.find(own.columns.relevance) for own in lists)
    if "truth" not in tables and not (needs_truth or labelled):
        more |= {"truth": _no_truth(models, tables), "has_truth": False}
    elif "truth" not in tables:
        more |= _from_logs(models, list(objectives.values()), stages)
    return Inputs(models, objectives=objectives, validation_seen=seen, **{**tables, **more})


def _beside_cases(cases: Cases, tables: Mapping[str, Source]) -> dict[str, Source]:
    """The tables with their users. Attributes of requests move from `users` to the truth."""
    others = {name: source for name, source in tables.items() if name not in ("truth", "items")}
    truth = cases.with_attributes(others["users"]) if "users" in others else None
    if truth is not None:
        del others["users"]
    found = {name: cases.table(source) for name, source in others.items()}
    found |= {"items": tables["items"]} if "items" in tables else {}
    return found | {"truth": truth or cases.truth}


def _request(source: Source) -> str | None:
    return source.columns.request if source.find(source.columns.request) else None


def _refuse_absent_requests(sources: Sequence[Source]) -> None:
    named = [source for source in sources if source.columns.request]
    if named and not any(map(_request, named)):
        named[0].required("request")


def _by_request(source: Source) -> Source:
    """With the request as the user."""
    return source.with_roles(user=_request(source) or source.columns.user, request=None)


def _anchors(truth: Source) -> Source:
    """Related items have their anchor as both their user and their history."""
    (anchor,) = id_columns(truth, "user")
    rows = truth.frame.select(anchor).selectExpr("`user`", "`user` AS item")
    return Source(rows, truth.label, Columns(user="user", item="item"))


def _no_truth(models: Mapping[str, Model], tables: Mapping[str, Source]) -> Source:
    check_models(models)
    given = [*(own for model in models.values() for own in model.sources), *tables.values()]
    if not given:
        raise ConfigError("The run has no table: give a model's lists, or train.")
    rows = given[0].frame.sparkSession.range(0, 0, 1, 1).selectExpr("id AS `user`", "id AS item")
    return Source(rows, "the truth", Columns(user="user", item="item"))


def _from_logs(
    models: Mapping[str, Model], labels: Sequence[str], shared_by: Sequence[str]
) -> dict[str, Any]:
    """The fields of `Inputs` for a run whose models carry their own labels.

    Baselines have the labels of all logs as their truth, and so have the models in `shared_by`.
    """
    given: list[Source] = []
    logs: list[Source] = []
    numbers = {}
    for name, model in models.items():
        if model.is_baseline or model.is_policy:
            continue
        log = model.lists and as_rows(model.lists, LOG)
        if model.lists is None or log is None or not (labels or log.optional("relevance")):
            raise InputError(
                f"No truth is given, and {model.label_as(name)} is not a log with a relevance "
                "column. Give truth, or name the log's label with columns.relevance."
            )
        same = [_same_labels(model.lists, other) for other in given]
        numbers[name] = same.index(True) if any(same) else len(logs)
        if not any(same):
            given.append(model.lists)
            logs.append(log)
    if not logs:
        check_models(models)
        raise ConfigError("No truth is given, and no model is a log with a relevance column.")
    for role, log in product(("request", *LOGGED.values()), logs):
        if any(other.find(getattr(other.columns, role)) for other in logs):
            log.required(role)
    several = len(logs) > 1
    parts: list[DataFrame] = [
        normalize_truth(log, labels, *[F.lit(number).alias("log")] * several)
        for number, log in enumerate(logs)
    ]
    rows = union(map(Ids.of(parts, ordered=False).comparable, parts))
    return {
        "truth": Source(rows, "the log", Columns(user="user", item="item", relevance="grade")),
        "logs": {name: n for name, n in numbers.items() if several and name not in shared_by},
        "labelled": logs,
        "log": logs[0] if not several and logs[0] is given[0] else None,
    }


def _same_labels(one: Source, other: Source) -> bool:
    """Whether two models differ only in the columns that order them."""
    order: dict[str, Any] = {"score": None, "rank": None}
    same_roles = replace(one.columns, **order) == replace(other.columns, **order)
    return one.frame is other.frame and same_roles
