"""Build the per-user rows of all models, lazily, from the inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.baselines import Baseline, CategoryMean
from recspark.inputs.sources import Source
from recspark.kernels.lists import measure_lists
from recspark.kernels.scope import BARRED
from recspark.metrics.request import Request
from recspark.spec.segments import Segments
from recspark.stages.arrays import pack_arrays
from recspark.stages.assemble import join_packed, pack_context, pack_lists
from recspark.stages.baselines.build import Builder, Built
from recspark.stages.embed import Embedded
from recspark.stages.factor_tables import FactorTables
from recspark.stages.ids import Ids
from recspark.stages.item_blocks import ItemBlocks
from recspark.stages.item_facts import with_facts
from recspark.stages.labels import segment_values
from recspark.stages.measure import measure
from recspark.stages.prepare import Inputs, Prepared
from recspark.stages.restrict import Statuses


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
    built: Mapping[str, Built]
    """The baselines that order a pool."""
    shared: Mapping[str, DataFrame]
    """`truth`, and the other inputs and the `catalogue` where they are in use."""
    factors: Mapping[str, FactorTables]
    context: DataFrame
    """What all models share about each user."""
    ids: Ids
    statuses: Statuses


def build_plan(data: Prepared, request: Request, segments: Segments) -> Plan:
    """Put the stages together."""
    inputs = data.inputs
    request, shared, item_type = with_facts(request, data), data.shared, data.ids.item_type
    for_all = {name: rows for name, rows in shared.items() if "user" not in rows.columns}
    by_user = {name: rows for name, rows in shared.items() if name not in for_all}
    needs_pool = request.needs_pool and "candidates" not in by_user
    restricted = bool(for_all.keys() - {"catalogue"} or inputs.items)
    if needs_pool and len(data.factors) == 1 and not restricted:
        (only,) = data.factors.values()
        statuses = Statuses.of_distinct(only.items, only.item_count)
    else:
        statuses = Statuses.of(
            for_all.get("catalogue") if needs_pool else None,
            for_all.get("candidates"),
            for_all.get("blocked"),
        )
    marked = {n: statuses.mark(rows) if n != "users" else rows for n, rows in by_user.items()}
    graded = inputs.truth.optional("relevance") is not None
    context = pack_context(marked, with_seen=request.conventions.seen == "exclude", graded=graded)

    lists, factors, built = dict(data.lists), dict(data.factors), {}
    offered = {**lists, **{name: tables.items for name, tables in factors.items()}}
    builder = Builder(data, request, statuses)
    for name, model in inputs.models.items():
        if isinstance(model, Baseline):
            offered[name] = builder.pool
            if isinstance(model, CategoryMean):
                factors[name] = builder.factors(model)
            else:
                built[name] = builder.build(model, context)

    labels = segment_values(segments, data.attributes)
    embedded = {}
    for name, tables in factors.items():
        if "candidates" in by_user:
            lists[name] = ItemBlocks(tables).score(by_user["candidates"])
            continue
        in_pool = name in data.factors and not restricted
        items = tables.items if in_pool else statuses.mark(tables.items)
        items = items.where(f"status != {BARRED}") if "status" in items.columns else items
        blocks = ItemBlocks(replace(tables, items=items), len(factors))
        embedded[name] = Embedded(
            blocks, context, shared["truth"], request, labels, statuses.pool_size
        )

    def measured(name: str) -> DataFrame:
        if name in built:
            return built[name].rows
        if name in embedded:
            return embedded[name].rows(item_type)
        with_scores = bool(request.pooled or request.pointwise)
        source, packed = inputs.models[name], None
        if isinstance(source, Source) and statuses.table is None and not with_scores:
            packed = pack_arrays(source, data.ids)
        if packed is None:
            packed = pack_lists(statuses.mark(lists[name]), with_scores=with_scores)
        if name in factors:
            # A user with a vector is served, even with no candidate to score.
            served = factors[name].users.selectExpr("user", "1 AS served")
            packed = served.join(packed, "user", "left").fillna(0, "list_rows")
        packed = join_packed(packed, context).withColumn("usable_rows", F.col("list_size"))
        kernel = partial(measure_lists, request=request, shared_pool=statuses.pool_size)
        return measure(packed, kernel, request, item_type)

    def model_rows(name: str) -> DataFrame:
        rows = measured(name)
        rows = builder.settle(rows) if isinstance(inputs.models[name], Baseline) else rows
        return rows.withColumn("model", F.lit(name))

    each = map(model_rows, inputs.models)
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), each)
    rows = rows.select("*", *labels)
    return Plan(
        inputs,
        request,
        segments,
        rows,
        offered,
        embedded,
        built,
        shared,
        data.factors,
        context,
        data.ids,
        statuses,
    )
