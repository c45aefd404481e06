"""Exposure and hits for each item. These are queries, and nothing comes to the driver."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.engine.measure import Listing
from recspark.engine.passes import Pass
from recspark.models.inputs import NormalizedInputs
from recspark.models.item_facts import item_values
from recspark.models.passes import Passes
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.report.items import COUNTS, item_keys
from recspark.spark.frames import union
from recspark.spec.conventions import Conventions
from recspark.spec.segments import UNKNOWN


def top_pass(run: Passes, depth: int, conventions: Conventions) -> Pass[EvaluatedBatch]:
    """A pass that lists so many top items of each model that names any, and takes no metric."""
    data = replace(run.data, lists_with_text=True, ids=replace(run.data.ids, ordered=True))
    spec = replace(run.spec, metrics=(), item_groups=(), conventions=conventions, depth=depth)
    models = {name: model for name, model in data.inputs.models.items() if model.names_items}
    own = Passes.of(
        replace(data, spec=replace(spec, conventions=data.spec.conventions)),
        run.segments,
        run.stages,
    )
    return replace(own, spec=spec).pass_of({name: own.plans[name].ranker for name in models})


def with_item_ids(rows: DataFrame, data: NormalizedInputs) -> DataFrame:
    """Rows with `item_id` in place of the key `item`, which for text is a hash."""
    if not data.ids.text_items:
        return rows.withColumnRenamed("item", "item_id")
    tables = [
        *data.frames.values(),
        *(t for m in data.inputs.models.values() for t in m.normalized_tables()),
    ]
    tables = list(map(data.ids.comparable, tables))
    parts = (
        table.select((F.explode if "array" in kind else F.col)("item").alias("id"))
        for table in tables
        if (kind := dict(table.dtypes).get("item"))
    )
    ids = union(part.selectExpr("string(id) AS item_id") for part in parts).dropna().distinct()
    named = rows.join(ids.withColumn("item", F.xxhash64("item_id")), "item")
    return named.select(*("item_id" if name == "item" else name for name in rows.columns))


def per_item_rows(run: Passes) -> DataFrame:
    """`model`, `item_id`, `shown`, `relevant`, `hits`, and any `objective`."""
    k = run.spec.per_item or 0
    columns = {"model": "string", "item": "long", **dict.fromkeys(COUNTS, "long")}
    listing = Listing(columns | {"objective": "string"}, partial(_counts, k, run.objectives))
    parts = top_pass(run, k, run.spec.conventions).repeatable_rows(listing)
    rows = parts.groupBy("model", "item", "objective").agg(*(F.sum(n).alias(n) for n in COUNTS))
    return with_item_ids(rows.select(*columns, *["objective"] * any(run.objectives)), run.data)


def _counts(
    k: int, objectives: Sequence[str | None], batch: EvaluatedBatch
) -> Iterator[pd.DataFrame]:
    for objective, measured in zip(objectives, batch.objectives, strict=True):
        for model, values in measured.models.items():
            relevant = values.context.relevant
            placed = replace(values.relevant_ranks, relevant_ids=relevant.ids)
            assert placed.top is not None
            shown, wanted = (values.evaluated[s.owner] for s in (placed.top.shape, relevant.shape))
            each = (
                placed.top.ids[shown],
                relevant.ids[wanted],
                placed.top.ids[shown & placed.top_is_hit(k)],
            )
            codes, items = pd.factorize(np.concatenate(each))
            parts = np.split(codes, np.cumsum([len(ids) for ids in each])[:-1])
            counts = {
                n: np.bincount(p, minlength=len(items)) for n, p in zip(COUNTS, parts, strict=True)
            }
            yield pd.DataFrame({"model": model, "item": items, **counts, "objective": objective})


def exposure(per_item: DataFrame, data: NormalizedInputs, column: str) -> DataFrame:
    """For each model and value of a column of `items`, its shares of what is shown and wanted."""
    field = data.source("items").named(column, "the group of items")
    values = item_values(data, field).selectExpr("string(item) AS id", "value")
    keys = item_keys(per_item)
    rows = per_item.withColumn("id", F.col("item_id").cast("string")).join(values, "id", "left")
    # An item of several groups is in each, so the totals count it where it first occurs.
    first = F.row_number().over(Window.partitionBy(*keys, "id").orderBy("value")) == 1
    sums = [F.sum(name).alias(name) for name in COUNTS]
    sums += [F.sum(F.when(F.col("first"), F.col(n))).alias(f"once_{n}") for n in COUNTS[:2]]
    groups = rows.withColumn("first", first).fillna(UNKNOWN, "value").groupBy(*keys, "value")
    shares = (
        F.try_divide(F.col(count), F.sum(f"once_{count}").over(Window.partitionBy(*keys))).alias(
            name
        )
        for name, count in (("exposure", "shown"), ("demand", "relevant"))
    )
    found = groups.agg(*sums).select(*keys, F.col("value").alias("group"), *shares, *COUNTS)
    return found.orderBy(*keys, F.desc("demand"), "group")
