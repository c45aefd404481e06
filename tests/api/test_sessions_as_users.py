"""Sessions stand in for users who are unknown, whichever ids a model's table carries."""

import json

import numpy as np
import pytest
from scipy import stats

import recspark as rs
from tests.helpers import command, counts, metric_rows, overall
from tests.splits.streams import AT, CUTOFF

SCHEMA = "user_id string, visit int, item_id int, timestamp long"
# The model always shows item 1. Visit 1 has a user, who is named like the stand-in for visit 2.
VISITS = {1: [0, 1, 1, 1], 2: [0, 2, 2], 3: [0, 1, 2], 4: [0, 2]}
USERS = {1: "session:2"}
ROWS = [(None, 9, item, AT - 9 + n) for n, item in enumerate([0, 1, 1])] + [
    (USERS.get(visit), visit, item, AT + n)
    for visit, items in VISITS.items()
    for n, item in enumerate(items)
]
HITS = np.array([items[1:].count(1) for items in VISITS.values()])
CASES = np.array([len(items) - 1 for items in VISITS.values()])
MEAN = HITS.sum() / CASES.sum()
ERROR = np.sqrt(((HITS - MEAN * CASES) ** 2).sum() * 4 / 3) / CASES.sum()


@pytest.mark.everywhere
@pytest.mark.parametrize("has_users", [False, True], ids=["no user column", "null users"])
def test_intervals_are_over_sessions(table, has_users):
    events = table(SCHEMA, ROWS) if has_users else table(SCHEMA, ROWS).drop("user_id")
    split = rs.next_item_split(events, CUTOFF, session="visit")
    cases = split.test.toPandas().assign(item_id=1, score=1.0)
    requests = cases.request_id.tolist()
    models = {
        "request": cases[["request_id", "item_id", "score"]],
        "copied": cases.filter(["user_id", "request_id", "item_id", "score"]),
        "knn": rs.baselines.ItemKNN(),
    }
    if not has_users:
        vectors = np.ones((len(requests), 1))
        models["factors"] = rs.Factors.from_numpy(requests, vectors, [0, 1, 2], [[0], [2], [1]])
    late = cases[["request_id"]].assign(late=cases.timestamp > AT + 1)
    result = rs.evaluate(
        models, split.test, "hit_rate@1", train=split.train, users=late, segments="late"
    )
    rows = metric_rows(result)
    for name in models.keys() - {"knn"}:
        row = rows[name, "all", "all", "hit_rate@1", "macro"]
        assert (row.value, row.users, row.lists) == (pytest.approx(MEAN), 4, 8)
        assert rows[name, "late", "true", "hit_rate@1", "macro"].value == 1 / 2
        assert counts(result, name)["null_ids"] == 0
    assert row.ci_high == pytest.approx(min(MEAN + stats.t.ppf(0.975, 3) * ERROR, 1))
    assert overall(result, model="knn")["hit_rate@1"] > 0
    own = result.per_user.where("model = 'request'").collect()
    assert sorted(row.request_id for row in own) == sorted(requests)


def test_visitors_have_baskets_and_train_baselines(table):
    split = rs.related_items_split(table(SCHEMA, ROWS), CUTOFF, session="visit")
    pairs = {(0, 1): 2, (0, 2): 3, (1, 2): 1}
    assert {row[:2]: row[2] for row in split.test.collect() if row[0] < row[1]} == pairs
    result = rs.evaluate(rs.baselines.Popular(), split.test, "precision@1", train=split.train)
    assert counts(result)["null_ids"] == 0


def test_a_visitor_with_training_events_is_not_cold(table):
    events = table(SCHEMA, [*ROWS, (None, 9, 2, AT)])
    split = rs.next_item_split(events, CUTOFF, session="visit", cold_users="drop")
    assert [row.visit for row in split.test.collect()] == [9]


@pytest.mark.platforms
@pytest.mark.parametrize("first", [0, 1], ids=["null users", "no user column"])
def test_the_command_on_a_stored_split_of_days(spark, tmp_path, capsys, first):
    lines = [("user_id", "visit", "item_id", "timestamp", "step")] + [
        (user or "", visit, item, "2023-12-31" if at < AT else CUTOFF, 9 + at - AT)
        for user, visit, item, at in ROWS
    ]
    (tmp_path / "e.csv").write_text("\n".join(",".join(map(str, line[first:])) for line in lines))
    split = {"kind": "next_item", "cutoff": 0.5, "session": "visit", "order": "step"}
    job = {
        "name": "next",
        "interactions": {"path": f"{tmp_path}/e.csv", "format": "csv"},
        "split": split | {"store": {"path": f"{tmp_path}/split"}},
        "models": {"m": {"path": f"{tmp_path}/lists", "format": "parquet"}},
        "metrics": ["hit_rate@1"],
        "output": {"path": f"{tmp_path}/out"},
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    assert command("split", f"{tmp_path}/job.yaml")[0] == 0
    assert "0.5 is at 2024-01-01T00:00" in capsys.readouterr().err
    cases = spark.read.format("delta").load(f"{tmp_path}/split").where("split_part = 'test'")
    cases.selectExpr("request_id", "1 AS item_id", "1 AS rank").write.parquet(f"{tmp_path}/lists")
    assert command("evaluate", f"{tmp_path}/job.yaml")[0] == 0
    metrics = spark.read.format("delta").load(f"{tmp_path}/out/metrics")
    row = metrics.where("model = 'm' AND view = 'macro' AND segment = 'all'").first()
    assert (row.value, row.users, row.lists) == (MEAN, 4, 8)
