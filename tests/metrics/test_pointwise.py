"""Ranker logs: one table with a score and a label."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import recspark as rs
from tests.helpers import SCORED, overall, ranked

pytestmark = pytest.mark.everywhere

COLUMNS = rs.Columns(relevance="clicked")


def test_a_log_gives_scikit_learns_values(table):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(0, 40, 200), "item": range(200)})
    log["score"] = rng.random(200).round(1)
    log["clicked"] = rng.random(200) < log.score / 2
    rows = table("user_id int, item_id int, score double, clicked boolean", log.values.tolist())
    theirs = {
        "logloss": lambda rows: sk.log_loss(rows.clicked, rows.score, labels=[False, True]),
        "rmse": lambda rows: sk.root_mean_squared_error(rows.clicked, rows.score),
        "mae": lambda rows: sk.mean_absolute_error(rows.clicked, rows.score),
    }
    result = rs.evaluate(rows, metrics=[*theirs, "list_auc"], columns=COLUMNS)

    micro = {name: measure(log) for name, measure in theirs.items()}
    micro["list_auc"] = sk.roc_auc_score(log.clicked, log.score)
    assert overall(result, "micro") == pytest.approx(micro, abs=1e-12)
    each = {user: {n: f(rows) for n, f in theirs.items()} for user, rows in log.groupby("user")}
    for row in result.per_user.collect():
        assert {name: row[name] for name in theirs} == pytest.approx(each[row.user_id])
    assert overall(result)["rmse"] == pytest.approx(micro["rmse"])


@pytest.mark.parametrize(
    ("schema", "rows", "metric", "message"),
    [
        (f"{SCORED}, relevance int", [("u", "a", 1.5, 1)], "logloss", "outside 0 to 1 .* 'u'"),
        ("user_id int, item_id int, rank int, relevance int", [], "rmse", "needs scores"),
        (f"{SCORED}, relevance int", [("u", "a", 0.5, None)], "list_auc", "no label"),
        (SCORED, ranked(u="a"), "mae", "not a log with a relevance column"),
    ],
)
def test_a_log_that_lacks_what_a_metric_needs_is_refused(table, schema, rows, metric, message):
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(table(schema, rows), metrics=[metric])
