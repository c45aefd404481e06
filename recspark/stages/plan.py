"""Build the per-user rows of all models, lazily, from the inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.errors import InputError
from recspark.kernels.lists import measure_lists
from recspark.kernels.request import Request
from recspark.kernels.scope import BARRED
from recspark.segments import ACTIVITY, Segments
from recspark.sources import Source, column
from recspark.stages.assemble import join_packed, pack_context, pack_lists
from recspark.stages.embed import Embedded
from recspark.stages.factor_tables import FactorSources, FactorTables, tidy_factors
from recspark.stages.ids import Ids
from recspark.stages.item_blocks import ItemBlocks
from recspark.stages.labels import segment_values
from recspark.stages.measure import measure
from recspark.stages.models import check_models, check_pointwise
from recspark.stages.restrict import Statuses, tidy_restriction
from recspark.stages.tidy import tidy_ids, tidy_lists, tidy_truth, tidy_users


@dataclass(frozen=True)
class Inputs:
    """Everything that a run reads."""

    models: Mapping[str, Source | FactorSources]
    truth: Source
    train: Source | None = None
    users: Source | None = None
    items: Source | None = None
    candidates: Source | None = None
    blocked: Source | None = None


@dataclass(frozen=True)
class Plan:
    """The per-user `rows`, and the tidy inputs behind them, with comparable ids."""

    inputs: Inputs
    request: Request
    segments: Segments
    rows: DataFrame
    offered: Mapping[str, DataFrame]
    """For each model, rows with the items that it has."""
    embedded: Mapping[str, Embedded]
    """The models that score all their items for every user."""
    shared: Mapping[str, DataFrame]
    """`truth`, and those of `train`, `users`, `catalogue`, `candidates` and `blocked` in use."""


def build_plan(inputs: Inputs, request: Request, segments: Segments) -> Plan:
    """Check the inputs and put the stages together."""
    attributes = _attributes(inputs, segments)
    lists, factors, shared, ids = _tidy(inputs, request, attributes)
    for_all = {name: rows for name, rows in shared.items() if "user" not in rows.columns}
    by_user = {name: rows for name, rows in shared.items() if name not in for_all}
    needs_pool = request.needs_pool and "candidates" not in by_user
    restricted = bool(for_all.keys() - {"catalogue"} or inputs.items)
    if needs_pool and len(factors) == 1 and not restricted:
        (only,) = factors.values()
        statuses = Statuses.of_distinct(only.items, only.item_count)
    else:
        statuses = Statuses.of(
            for_all.get("catalogue") if needs_pool else None,
            for_all.get("candidates"),
            for_all.get("blocked"),
        )
    marked = {n: statuses.mark(rows) if n != "users" else rows for n, rows in by_user.items()}
    context = pack_context(marked, with_seen=request.conventions.seen == "exclude")

    offered = {**lists, **{name: tables.items for name, tables in factors.items()}}
    labels = segment_values(segments, attributes)
    embedded = {}
    for name, tables in factors.items():
        if "candidates" in by_user:
            lists[name] = ItemBlocks(tables).score(by_user["candidates"])
            continue
        items = statuses.mark(tables.items) if restricted else tables.items
        items = items.where(f"status != {BARRED}") if "status" in items.columns else items
        blocks = ItemBlocks(replace(tables, items=items), len(factors))
        embedded[name] = Embedded(
            blocks, context, shared["truth"], request, labels, statuses.pool_size
        )

    def model_rows(name: str) -> DataFrame:
        if name in embedded:
            return embedded[name].rows(ids.item_type)
        with_scores = bool(request.pooled or request.pointwise)
        packed = pack_lists(statuses.mark(lists[name]), with_scores=with_scores)
        if name in factors:
            # A user with a vector is served, even with no candidate to score.
            served = factors[name].users.selectExpr("user", "1 AS served")
            packed = served.join(packed, "user", "left").fillna(0, "list_rows")
        packed = join_packed(packed, context).withColumn("usable_rows", F.col("list_size"))
        kernel = partial(measure_lists, request=request, shared_pool=statuses.pool_size)
        return measure(packed, kernel, request, ids.item_type)

    each = (model_rows(name).withColumn("model", F.lit(name)) for name in inputs.models)
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), each)
    rows = rows.select("*", *labels)
    return Plan(inputs, request, segments, rows, offered, embedded, shared)


def _tidy(
    inputs: Inputs, request: Request, attributes: list[str]
) -> tuple[dict[str, DataFrame], dict[str, FactorTables], dict[str, DataFrame], Ids]:
    """The lists, the factors and the shared inputs, all with comparable ids."""
    given = {name: model for name, model in inputs.models.items() if isinstance(model, Source)}
    lists = {name: tidy_lists(source) for name, source in given.items()}
    shared = {"truth": tidy_truth(inputs.truth)}
    if inputs.train:
        shared["train"] = inputs.train.frame.select(*tidy_ids(inputs.train, "user", "item"))
    if inputs.users and attributes:
        shared["users"] = tidy_users(inputs.users, attributes)
    for name, source in (("candidates", inputs.candidates), ("blocked", inputs.blocked)):
        if source:
            shared[name] = tidy_restriction(source)
    if inputs.candidates and inputs.candidates.frame.isEmpty():
        raise InputError(f"{inputs.candidates.label} is empty.")

    has_factors = len(given) < len(inputs.models)
    needs_catalogue = request.check_catalogue(
        catalogue=bool(inputs.items or inputs.train or has_factors),
        candidates=bool(inputs.candidates),
    )
    if needs_catalogue and inputs.items:
        field = inputs.items.required("item")
        shared["catalogue"] = inputs.items.frame.select(*tidy_ids(inputs.items, "item"))
        inputs.items.refuse(field, column(field).isNull(), "which is no item. Filter such rows.")
    check_models(inputs.models)
    own_candidates = "candidates" in shared and "user" in shared["candidates"].columns
    check_pointwise(inputs.models, inputs.truth, lists, request, own_candidates=own_candidates)
    factors = {
        name: tidy_factors(model)
        for name, model in inputs.models.items()
        if isinstance(model, FactorSources)
    }

    sides = [side for tables in factors.values() for side in (tables.users, tables.items)]
    ids = Ids.of([*lists.values(), *shared.values(), *sides], ordered=request.needs_id_order)
    lists = {name: ids.apply(rows) for name, rows in lists.items()}
    shared = {name: ids.apply(rows) for name, rows in shared.items()}
    factors = {
        name: replace(tables, users=ids.apply(tables.users), items=ids.apply(tables.items))
        for name, tables in factors.items()
    }
    if needs_catalogue and not inputs.items:
        holders = [tables.items for tables in factors.values()] or [shared["train"]]
        shared["catalogue"] = reduce(lambda a, b: a.union(b), (t.select("item") for t in holders))
    from_factors = factors and not inputs.items
    if needs_catalogue and not from_factors and shared["catalogue"].dropna().isEmpty():
        raise InputError(f"{'items' if inputs.items else 'train'} is empty: there is no catalogue.")
    return lists, factors, shared, ids


def _attributes(inputs: Inputs, segments: Segments) -> list[str]:
    users = inputs.users
    if users and inputs.train and ACTIVITY in segments.parts and users.find(ACTIVITY):
        raise InputError(
            f"{users.label} has a column {ACTIVITY!r}, which is also a built-in segment. "
            "Rename or drop the column."
        )
    return segments.attributes(has_train=bool(inputs.train), has_users=bool(users))
