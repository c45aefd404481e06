"""Exposure and hits for each item. These are queries, and nothing comes to the driver."""

from functools import partial

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from recspark.aggregators.top_items import COUNTS, item_counts
from recspark.engine.measure import Listing
from recspark.models.inputs import NormalizedInputs
from recspark.models.item_facts import item_values
from recspark.planner.lookups import ids_in
from recspark.planner.plan import Plan
from recspark.spark.frames import union
from recspark.spec.segments import UNKNOWN
from recspark.store.items import item_keys


def with_item_ids(rows: DataFrame, data: NormalizedInputs) -> DataFrame:
    """Rows with `item_id` in place of the key `item`, which for text is a hash."""
    if not data.ids.text_items:
        return rows.withColumnRenamed("item", "item_id")
    of_models = (
        rows for model in data.inputs.models.values() for rows in model.normalized_tables()
    )
    tables = [rows for rows in (*data.frames.values(), *of_models) if "item" in rows.columns]
    ids = union(ids_in(data.ids.comparable(rows), "item") for rows in tables)
    ids = ids.toDF("item_id").dropna().distinct()
    named = rows.join(ids.withColumn("item", F.xxhash64("item_id")), "item")
    return named.select(*("item_id" if name == "item" else name for name in rows.columns))


def per_item_rows(plan: Plan) -> DataFrame:
    """`model`, `item_id`, `shown`, `relevant`, `hits`, and any `objective`."""
    run, k = plan.passes, plan.spec.per_item or 0
    columns = {"model": "string", "item": "long", **dict.fromkeys(COUNTS, "long")}
    listing = Listing(columns | {"objective": "string"}, partial(item_counts, k, run.objectives))
    parts = plan.top_pass(k, run.spec.conventions).repeatable_rows(listing)
    rows = parts.groupBy("model", "item", "objective").agg(*(F.sum(n).alias(n) for n in COUNTS))
    return with_item_ids(rows.select(*columns, *["objective"] * any(run.objectives)), run.data)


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
    of_model = Window.partitionBy(*keys)
    shares = (
        F.try_divide(F.col(count), F.sum(f"once_{count}").over(of_model)).alias(name)
        for name, count in (("exposure", "shown"), ("demand", "relevant"))
    )
    found = groups.agg(*sums).select(*keys, F.col("value").alias("group"), *shares, *COUNTS)
    return found.orderBy(*keys, F.desc("demand"), "group")
