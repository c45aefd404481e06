"""Work out what tells a run's lists apart: users, requests, sessions or anchor items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from recspark.io.ids import id_column
from recspark.io.shapes.normalize import id_columns, list_key
from recspark.io.sources import Source
from recspark.models.base import Model
from recspark.models.factors.model import FactorModel
from recspark.models.lists.model import ListModel
from recspark.models.run_inputs import Inputs
from recspark.planner.sessions import Cases, with_session_users
from recspark.spark.frames import union
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, InputError

_USER, _REQUEST = "_recspark_user", "_recspark_request"


def assign_roles(run: Inputs, stages: Sequence[str], *, validation_seen: bool | None) -> Inputs:
    """The run with each table's columns in their roles.

    With `validation_seen` at None, validation events count as seen wherever they can.
    """
    run = replace(run, models=_with_retrieval_marked(run.models, stages))
    tables, split = run.tables, run.split
    if request := split.get("request"):
        run = run.with_each_table(
            lambda source: source.with_roles(request=source.columns.request or request)
        )
    if (history := split.get("history")) and tables["truth"].columns.history == Columns().history:
        run = run.with_table("truth", run.truth.with_roles(history=history))
    if history and _request_column(run.truth):
        run = _with_users_of_cases(run)
    elif split.get("anchored") and "train" in tables:
        run = run.with_table("train", with_session_users(run.tables["train"], split))

    judges = [run.truth] if "truth" in tables else run.lists
    candidates = [run.tables["candidates"]] if "candidates" in tables else []
    _refuse_absent_requests([*judges, *run.lists, *candidates])
    if judges and not judges[0].find(judges[0].columns.user) and _request_column(judges[0]):
        run = _with_requests_as_users(run, split, validation_seen)
    if split.get("anchored"):
        run = replace(run, models={name: _by_anchor(own) for name, own in run.models.items()})
    for name in {"candidates", "blocked"} & run.tables.keys():
        run = run.with_table(name, _with_users_of_requests(run.tables[name], run))
    if validation_seen and "validation" not in run.tables:
        raise ConfigError("validation_seen is set, but there are no validation events.")

    is_seen = "validation" in run.tables if validation_seen is None else validation_seen
    return replace(run, validation_seen=is_seen, history=_history(run, split))


def _with_retrieval_marked(models: Mapping[str, Model], stages: Sequence[str]) -> dict[str, Model]:
    """A funnel's first stage needs no order, and only it may have channels."""
    marked = dict(models)
    for name, model in models.items():
        if name in stages[:1] and model.lists:
            marked[name] = model.with_sources(partial(replace, is_retrieval=True))
        elif isinstance(model, ListModel) and model.channels:
            raise ConfigError(
                f"{model.source.label} has channels, which only a funnel's retrieval may have."
            )
    return marked


def _with_users_of_cases(run: Inputs) -> Inputs:
    """For next-item cases: give every table the user of each request or session."""
    cases, tables = Cases.of(run.truth), dict(run.tables)
    models = {name: cases.model(model) for name, model in run.models.items()}
    train_apart = bool(cases.note.get("session_is_user")) and _lacks_requests(tables.get("train"))
    # A table `users` with a row for each request describes the cases, and moves into the truth.
    truth = cases.with_attributes(tables["users"]) if "users" in tables else None
    if truth is not None:
        del tables["users"]
    for name in tables.keys() - {"truth", "items"}:
        tables[name] = cases.table(tables[name])
    tables["truth"] = truth or cases.truth
    return replace(run, models=models, tables=tables, train_apart=train_apart)


def _with_requests_as_users(
    run: Inputs, split: Mapping[str, Any], validation_seen: bool | None
) -> Inputs:
    """For a truth that has requests and no users. Other events are seen only if they have those."""
    train_apart = _lacks_requests(run.train)
    if train_apart and validation_seen:
        raise InputError("Validation events cannot count as seen: the truth has no users.")
    cannot_be_seen = _lacks_requests(run.tables.get("validation")) or split.get("anchored")
    run = replace(run.with_each_table(_by_request), train_apart=train_apart, anonymous=True)
    if train_apart and split.get("session"):
        train = run.tables["train"]
        if not train.find(train.columns.user):
            run = run.with_table("train", train.with_roles(user=split["session"]))
    if (train_apart or cannot_be_seen) and not validation_seen:
        run = run.with_table("validation", None)
    return run


def _by_anchor(model: Model) -> Model:
    """For related items, a table of item vectors serves as it is for the anchors' side too."""
    if not isinstance(model, FactorModel):
        return model
    table = model.users
    if table.find(table.columns.user) or not table.find(table.columns.item):
        return model
    swapped = table.with_roles(user=table.columns.item, item=table.columns.user)
    return replace(model, users=swapped)


def _with_users_of_requests(items: Source, run: Inputs) -> Source:
    """Candidates or blocked items that are given by request, with the user of each request."""
    request = items.find(items.columns.request)
    if request is None or items.find(items.columns.user):
        return items
    tables = [run.truth] if "truth" in run.tables else []
    known = [
        table.frame.select(*(ids.cast("string") for ids in list_key(table))).toDF(_USER, _REQUEST)
        for table in (*tables, *run.lists)
        if table.find(table.columns.user) and _request_column(table)
    ]
    if not known:
        raise InputError(f"{items.label} is by request, and neither the truth nor any list is.")
    rows = items.frame.withColumn(_REQUEST, id_column(items, request).cast("string"))
    rows = rows.join(union(known).dropna().distinct(), _REQUEST).drop(_REQUEST)
    return items.with_frame(rows).with_roles(user=_USER)


def _history(run: Inputs, split: Mapping[str, Any]) -> Source | None:
    if column := split.get("history"):
        return run.truth.with_roles(item=column)
    if not split.get("anchored"):
        return None
    # Related items have their anchor as both their user and their history.
    truth = run.truth
    rows = truth.frame.select(*id_columns(truth, "user")).selectExpr("`user`", "`user` AS item")
    return Source(rows, truth.label, Columns(user="user", item="item"))


def _request_column(source: Source) -> str | None:
    return source.columns.request if source.find(source.columns.request) else None


def _lacks_requests(source: Source | None) -> bool:
    return source is not None and not _request_column(source)


def _refuse_absent_requests(sources: Sequence[Source]) -> None:
    named = [source for source in sources if source.columns.request]
    if named and not any(map(_request_column, named)):
        named[0].required("request")


def _by_request(source: Source) -> Source:
    """The table with its request column in the role of the user."""
    return source.with_roles(user=_request_column(source) or source.columns.user, request=None)
