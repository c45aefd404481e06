"""Values that are right and cannot carry a decision: stored, with a verdict of inconclusive."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from tests.helpers import overall

USERS = 40
EVENTS = pd.DataFrame(
    [(u, (u + day) % 9, f"2024-01-0{day}") for u in range(USERS) for day in (1, 2, 3, 4)],
    columns=["user_id", "item_id", "timestamp"],
).astype({"timestamp": "datetime64[s]"})
LISTS = pd.DataFrame(np.ndindex(USERS, 9), columns=["user_id", "item_id"])
LISTS["rank"] = (LISTS.item_id - LISTS.user_id - 1) % 9


def errors(result):
    return {(row.model, row.check) for row in result.checks.collect() if row.severity == "error"}


def floor(model, metric, value):
    return {"kind": "floor", "model": model, "metric": metric, "value": value}


@pytest.fixture(scope="module")
def split(spark):
    return rs.temporal_split(EVENTS, "2024-01-03")


def test_predictions_for_the_easy_pairs_alone(spark):
    truth = LISTS.assign(relevance=1 + LISTS.item_id % 5).drop(columns="rank")
    scored = truth.rename(columns={"relevance": "score"})
    models = {"easy": scored[scored.item_id == 0], "all": scored[1:]}
    result = rs.evaluate(models, truth, ["rmse"], gates=[floor(m, "rmse", 1) for m in models])
    assert errors(result) == {("easy", "pairs_without_prediction")}
    assert result.gates[0].verdict == result.verdict == "inconclusive"


def test_lists_without_an_item_of_the_truth_or_with_nothing_else(split):
    models = {"other ids": LISTS.assign(item_id=LISTS.item_id + 100)}
    models["test pairs"] = split.test.selectExpr("user_id", "item_id", "1 AS score")
    for name, check in zip(models, ("no_item_overlap", "only_relevant_items"), strict=True):
        result = rs.evaluate(models[name], split.test, ["ndcg@2"])
        assert (errors(result), result.verdict) == ({("model", check)}, "inconclusive")


@pytest.mark.parametrize(("created", "verdict"), [("created_at", "inconclusive"), (None, "pass")])
def test_lists_that_were_made_after_the_cutoff(split, created, verdict):
    late = LISTS.assign(created_at="2024-01-05")
    options = {"gates": [floor("model", "hit_rate@1", 0.5)], "columns": rs.Columns(created=created)}
    result = rs.evaluate(late, split.test, ["hit_rate@1"], train=split.train, **options)
    assert (overall(result), result.verdict) == ({"hit_rate@1": 1}, verdict)


def test_later_events_that_were_added_to_a_splits_training_part(split):
    train = split.train.union(split.test.where("user_id < 2"))
    result = rs.evaluate(LISTS, split.test, ["mrr"], train=train)
    found = {row.check: row["count"] for row in result.checks.where("severity = 'error'").collect()}
    assert found == {"train_after_test": 4, "train_test_overlap": 4}
    assert result.verdict == "inconclusive"


def test_a_truth_that_is_part_of_train_and_users_that_are_not_the_truths(spark):
    pairs = EVENTS.drop(columns="timestamp")
    users = pd.DataFrame({"user_id": [1000], "country": "NO"})
    options = {"users": users, "segments": ["country"], "conventions": rs.Conventions(seen="keep")}
    result = rs.evaluate(LISTS, pairs, ["mrr"], train=pairs, **options)
    assert errors(result) == {("model", "train_test_overlap"), ("model", "no_attribute_overlap")}
