"""A real LightFM model on MovieLens, against LightFM's own evaluation."""

import numpy as np
import pandas as pd
import pytest
from lightfm import LightFM, evaluation
from scipy.sparse import coo_matrix
from sklearn.metrics import roc_auc_score

import recspark as rs
from tests.helpers import metric_rows, overall


def test_the_preset_gives_lightfms_own_numbers(spark, movielens):
    ratings = pd.read_csv(movielens / "ratings.csv")
    user, user_ids = pd.factorize(ratings.userId)
    item, item_ids = pd.factorize(ratings.movieId)
    late = (ratings.groupby("userId").timestamp.rank(method="first", pct=True) > 0.9).to_numpy()
    parts = {"train": ~late, "test": late & (ratings.rating >= 4).to_numpy()}
    shape = len(user_ids), len(item_ids)
    train, test = (
        coo_matrix((np.ones(rows.sum()), (user[rows], item[rows])), shape).tocsr()
        for rows in parts.values()
    )
    model = LightFM(no_components=16, loss="warp", random_state=0).fit(train, epochs=5)
    user_biases, user_factors = model.get_user_representations()
    item_biases, item_factors = model.get_item_representations()
    factors = rs.Factors.from_numpy(
        user_ids,
        user_factors,
        item_ids,
        item_factors,
        user_biases=user_biases,
        item_biases=item_biases,
    )
    events = {
        name: spark.createDataFrame(ratings[rows][["userId", "movieId"]]).toDF("user_id", "item_id")
        for name, rows in parts.items()
    }

    def theirs(**options):
        return {
            "precision@10": evaluation.precision_at_k(model, test, train, 10, **options).mean(),
            "mrr": evaluation.reciprocal_rank(model, test, train, **options).mean(),
        }

    expected = theirs() | {
        "recall@10": evaluation.recall_at_k(model, test, train, 10).mean(),
        "auc": evaluation.auc_score(model, test, train).mean(),
    }
    arguments = {"models": factors, "truth": events["test"], "train": events["train"]}
    result = rs.evaluate(**arguments, metrics=list(expected), conventions="lightfm")
    assert overall(result) == pytest.approx(expected, abs=1e-5)

    scores = user_factors @ item_factors.T + user_biases[:, None] + item_biases
    counted = (train.toarray() == 0) & (test.getnnz(axis=1) > 0)[:, None]
    pooled = metric_rows(result)["model", "all", "all", "auc", "micro"]
    exact = roc_auc_score(test.toarray()[counted], scores[counted])
    assert pooled.value == pytest.approx(exact, abs=pooled.error_bound + 1e-7)

    expected = theirs(preserve_rows=True)
    everyone = rs.Conventions.preset("lightfm", population="all")
    result = rs.evaluate(**arguments, metrics=list(expected), conventions=everyone)
    assert overall(result) == pytest.approx(expected, abs=1e-5)
    assert (test.getnnz(axis=1) == 0).any()
