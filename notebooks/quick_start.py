# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC
# MAGIC Evaluate a simple model beside two baselines, on generated ratings. Put your own tables in
# MAGIC place of `events`, `users` and `lists`. On Databricks, first `%pip install` the wheel.

# COMMAND ----------

import recspark as rs
from recspark.session import SMALL_DATA, get_session
from recspark.synthetic import generate

spark = get_session(SMALL_DATA)
world = generate(seed=1)
events, users, items = map(spark.createDataFrame, (world.events, world.users, world.items))
split = rs.temporal_split(events, cutoff="2025-04-01", horizon="14d")

# COMMAND ----------

# An item's score is its popularity times the user's number of events in its category.
past = split.train.join(items, "item_id")
tastes = past.groupBy("user_id", "category").count().withColumnRenamed("count", "taste")
lists = tastes.join(past.groupBy("item_id", "category").count(), "category").selectExpr(
    "user_id", "item_id", "taste * count AS score"
)

result = rs.evaluate(
    {"tastes": lists, "popular": rs.baselines.Popular(), "chance": rs.baselines.Chance()},
    split.test,
    ["ndcg@10", "recall@10", "recall@50"],
    train=split.train,
    users=users,
    segments=["activity", "platform"],
    conventions=rs.Conventions(min_relevance=4),
)
result.compare("tastes", "popular").where("metric = 'ndcg'").select(
    "segment_value", "users", "difference", "ci_low", "ci_high"
).show()

# COMMAND ----------

# In a notebook, this shows the report. `result.write(schema="catalog.schema")` stores the tables.
result  # noqa: B018
