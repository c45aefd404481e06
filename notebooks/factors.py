# Databricks notebook source
# MAGIC %md
# MAGIC # Exact metrics from embeddings
# MAGIC
# MAGIC Give recspark a model's vectors, and it ranks the whole catalogue for every user. Here they
# MAGIC come from a truncated SVD of generated ratings, at two sizes. `rs.Factors.from_als` takes a
# MAGIC Spark ALS model in the same way.

# COMMAND ----------

import numpy as np
import pandas as pd

import recspark as rs
from recspark.session import SMALL_DATA, get_session
from recspark.synthetic import generate

spark = get_session(SMALL_DATA)
events = spark.createDataFrame(generate(seed=1).events)
split = rs.temporal_split(events, cutoff="2025-04-01", horizon="14d")

# COMMAND ----------

train = split.train.toPandas()
seen = pd.crosstab(train.user_id, train.item_id)
left, strength, right = np.linalg.svd(seen, full_matrices=False)
models = {
    f"svd_{size}": rs.Factors.from_numpy(
        seen.index, (left * strength)[:, :size], seen.columns, right.T[:, :size]
    )
    for size in (2, 12)
}

result = rs.evaluate(models, split.test, ["recall@10", "mrr", "auc"], train=split.train)
result.metrics.where("view = 'macro'").select("model", "metric", "k", "value").show()
result.compare("svd_12", "svd_2").select("metric", "difference", "ci_low", "ci_high").show()
