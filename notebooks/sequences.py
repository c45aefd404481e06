# Databricks notebook source
# MAGIC %md
# MAGIC # Does a sequence model beat the simple rules?
# MAGIC
# MAGIC From the events of MovieLens (ml-latest-small, by GroupLens) to a verdict on a small
# MAGIC sequence model. `RECSPARK_MOVIELENS` names the folder with the files.

# COMMAND ----------

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.linalg import svds

import recspark as rs
from recspark.session import SMALL_DATA, get_session

spark = get_session(SMALL_DATA)
folder = Path(os.environ.get("RECSPARK_MOVIELENS", "data/ml-latest-small"))
ratings = pd.read_csv(folder / "ratings.csv", usecols=["userId", "movieId", "timestamp"])
events = ratings.rename(columns={"userId": "user_id", "movieId": "item_id"})

# The last fifth of the events are the cases. The long gap makes one session of a user's events.
split = rs.next_item_split(events, cutoff=0.8, gap="3650d", max_history=20)
train = split.train.toPandas().sort_values(["user_id", "timestamp", "item_id"])
cases = split.test.toPandas()

# COMMAND ----------

# MAGIC %md
# MAGIC ## A small sequence model
# MAGIC
# MAGIC It factorises how often one film comes within 10 events after another. A case's vector is
# MAGIC the sum over its history, in which older films fade. SASRec or HSTU would give the same two
# MAGIC tables: a vector for each case, and one for each item.

# COMMAND ----------

codes, films = pd.factorize(train.item_id)
by_user = pd.Series(codes).groupby(train.user_id.to_numpy())
pairs = pd.concat(
    pd.DataFrame({"earlier": by_user.shift(steps), "later": codes}) for steps in range(1, 11)
)
pairs = pairs.dropna().astype(int)
follows = coo_matrix((np.ones(len(pairs)), (pairs.earlier, pairs.later)), (len(films),) * 2)
left, strength, right = svds(follows.tocsr().log1p(), k=48, random_state=0)
as_input = left * strength
as_input /= np.linalg.norm(as_input, axis=1, keepdims=True) + 1


def state_of(history: list[int]) -> list[float]:
    known = films.get_indexer(pd.Index(history))
    weights = 0.8 ** np.arange(len(known))[::-1] * (known >= 0)
    return [float(value) for value in weights @ as_input[known]]


states = cases[["user_id", "request_id"]].assign(factors=cases.history.map(state_of))
item_vectors = pd.DataFrame({"item_id": films, "factors": right.T.tolist()})

# COMMAND ----------

# MAGIC %md
# MAGIC ## The verdict
# MAGIC
# MAGIC The model ships if it beats all three rules, with the whole confidence interval of each
# MAGIC difference above 0.

# COMMAND ----------

rules = {
    "next_item": rs.baselines.NextItem(),
    "recent": rs.baselines.Recent(),
    "repeat": rs.baselines.Repeat(fill=True),
}
result = rs.evaluate(
    {"sequence": rs.Factors(states, item_vectors), **rules},
    split.test,
    ["recall@20", "repeat_share@20"],
    train=split.train,
    conventions=rs.Conventions(seen="keep"),
    gates=[
        {"kind": "beats", "model": "sequence", "against": rule, "metric": "recall@20"}
        for rule in rules
    ],
)
print(result)

# COMMAND ----------

# MAGIC %md
# MAGIC Nobody rates a film twice in MovieLens, so the two rules that replay the past only hit where
# MAGIC popularity fills up a short one. `next_item` is the one to beat.
