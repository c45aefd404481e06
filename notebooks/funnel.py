# Databricks notebook source
# MAGIC %md
# MAGIC # Retrieval or ranker: which stage to work on?
# MAGIC
# MAGIC A two-stage recommender on MovieLens (ml-latest-small, by GroupLens). Item-kNN and
# MAGIC popularity are fused into 200 candidates, and a gradient-boosted ranker orders them. The
# MAGIC models are small enough to train on the driver, with SciPy and scikit-learn.
# MAGIC
# MAGIC `RECSPARK_MOVIELENS` names the folder that holds `ratings.csv`.

# COMMAND ----------

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import normalize

import recspark as rs
from recspark.session import SMALL_DATA, get_session

spark = get_session(SMALL_DATA)
CANDIDATES = 200
COLUMNS = rs.Columns(user="userId", item="movieId", relevance="rating")

folder = Path(os.environ.get("RECSPARK_MOVIELENS", "data/ml-latest-small")).absolute()
schema = "userId long, movieId long, rating double, timestamp long"
ratings = spark.read.csv(str(folder / "ratings.csv"), schema, header=True)

# The ranker learns from each user's five ratings before the five that are tested.
split = rs.leave_out_split(ratings, 5, validation=5, columns=COLUMNS)
assert split.validation is not None
history = split.train.union(split.validation)

# COMMAND ----------


def retrieve(events: pd.DataFrame) -> pd.DataFrame:
    """Each user's candidates, by reciprocal rank fusion, with the ranker's features."""
    user, user_ids = pd.factorize(events.userId, sort=True)
    item, item_ids = pd.factorize(events.movieId, sort=True)
    seen = sparse.csr_matrix((np.ones(len(events)), (user, item)))
    age = events.groupby("userId").timestamp.rank(ascending=False).to_numpy()
    recent = sparse.csr_matrix((0.8**age, (user, item)))
    units = normalize(seen, axis=0)
    popularity = np.broadcast_to(np.bincount(item), seen.shape)
    scores = {"knn": (seen @ units.T).toarray() @ units, "popular": popularity}
    ranks = {
        name: np.where(seen.toarray(), np.inf, -score).argsort(kind="stable").argsort()
        for name, score in scores.items()
    }
    fused = 1 / (60 + ranks["knn"]) + 1 / (60 + ranks["popular"])
    rows = np.repeat(np.arange(len(user_ids)), CANDIDATES)
    best = (-fused).argsort(kind="stable")[:, :CANDIDATES].ravel()
    found = pd.DataFrame({name: rank[rows, best] for name, rank in ranks.items()})
    lately = (recent @ units.T).toarray() @ units
    return found.assign(
        userId=user_ids[rows],
        movieId=item_ids[best],
        score=fused[rows, best],
        lately=(lately / lately.max(axis=1, keepdims=True))[rows, best],
        mean_rating=events.groupby("movieId").rating.mean().to_numpy()[best],
        activity=np.bincount(user)[rows],
    )


FEATURES = ["knn", "popular", "lately", "mean_rating", "activity"]

examples = retrieve(split.train.toPandas()).merge(split.validation.toPandas(), how="left")
ranker = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, random_state=0)
ranker.fit(examples[FEATURES], examples.rating >= 4)

candidates = retrieve(history.toPandas())
candidates["predicted"] = ranker.predict_proba(candidates[FEATURES])[:, 1]
table = spark.createDataFrame(candidates)

# A candidate belongs to each channel that has it among its own first 200.
channels = ", ".join(f"if({name} < {CANDIDATES}, '{name}', NULL)" for name in ("knn", "popular"))
retrieval = table.selectExpr(
    "userId", "movieId", "score", f"array_compact(array({channels})) AS channel"
)
ranked = table.selectExpr("userId", "movieId", "predicted AS score")

# COMMAND ----------

result = rs.evaluate(
    {"retrieval": retrieval, "ranker": ranked},
    split.test,
    ["ndcg@10"],
    train=history,
    funnel=rs.Funnel(["retrieval", "ranker"], n=10),
    columns=COLUMNS,
    conventions=rs.Conventions(min_relevance=4),
)
verdict = result.funnel.where("message IS NOT NULL").collect()[0]
result.funnel.where("value IS NOT NULL").drop("message").show(30, truncate=False)
print(verdict.message)
