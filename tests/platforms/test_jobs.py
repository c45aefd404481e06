"""Logs, channels and sessions from a config, through to the stored tables and the report."""

import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, ndcg_score

from recspark.synthetic import feed_log
from tests.helpers import command, label

pytestmark = pytest.mark.platforms


@pytest.fixture
def run(spark, stored, tmp_path, monkeypatch):
    """Validate and run a config. Gives its status and its overall macro values."""
    monkeypatch.chdir(tmp_path)

    def job(**config):
        config |= {"name": "job", "output": {"path": "out"}, "report": "report.html"}
        Path("job.yaml").write_text(json.dumps(config))
        status, shown = command("validate", "job.yaml")
        assert status == 0, shown
        status, _ = command("evaluate", "job.yaml")
        rows = stored(tmp_path / "out", "metrics")
        overall = (row for row in rows if (row.segment, row.view) == ("all", "macro"))
        return status, {(row.model, label(row)): row.value for row in overall}

    return job


def csv(name, text):
    Path(f"{name}.csv").write_text(text.replace(" ", "\n"))
    return {"path": f"{name}.csv", "format": "csv"}


def test_a_log_with_requests_objectives_and_scores(run, stored, tmp_path):
    log = feed_log(0, users=300).assign(bought=lambda rows: (rows.revenue > 0).astype(int))
    log.to_parquet("log.parquet")
    table = {"path": "log.parquet", "format": "parquet"}
    band = dict(kind="band", model="new", metric="calibration[objective=click]", low=0.9, high=1.1)
    status, values = run(
        columns={"request": "request_id"},
        models={
            "old": table | {"scores": "p_old"},
            "new": table | {"scores": {"click": "p_new", "buy": "p_old"}},
        },
        objectives={"click": "clicked", "buy": "bought"},
        metrics=["ndcg@5", "calibration", "brier"],
        segments=["surface"],
        per_item=3,
        gates=[band | {"segments": ["surface"]}],
    )
    assert status == 3
    for objective, labels, scores in (("click", "clicked", "p_new"), ("buy", "bought", "p_old")):
        wanted = log[log.groupby("request_id")[labels].transform("max") > 0]
        truth, given = (wanted[name].to_numpy().reshape(-1, 8) for name in (labels, scores))
        ndcg = values["new", f"ndcg[objective={objective}]@5"]
        assert ndcg == pytest.approx(ndcg_score(truth, given, k=5), abs=1e-9)
    (brier,) = (
        row.value
        for row in stored(tmp_path / "out", "metrics")
        if (row.model, row.metric, row.segment, row.view)
        == ("old", "brier[objective=click]", "all", "micro")
    )
    clicked = log[log.groupby("request_id").clicked.transform("max") > 0]
    assert brier == pytest.approx(brier_score_loss(log.clicked, log.p_old), abs=1e-9)
    items = pd.DataFrame(row.asDict() for row in stored(tmp_path / "out", "per_item"))
    shown = items.groupby(["model", "objective"]).shown.sum()
    assert shown["old", "click"] == 3 * clicked.request_id.nunique()
    assert "<h3>Calibration</h3>" in Path("report.html").read_text()


def test_a_funnel_with_a_table_for_each_channel(run):
    channels = {
        "knn": csv("knn", "user_id,item_id 1,a 1,b 2,a"),
        "new": csv("new", "user_id;item_id 1;b 2;c"),
    }
    status, values = run(
        truth=csv("truth", "user_id,item_id 1,b 2,c"),
        models={
            "retrieval": {"channels": channels},
            "ranker": csv("ranker", "user_id,item_id,rank 1,b,1 1,a,2 2,a,1 2,c,2"),
        },
        metrics=["mrr"],
        funnel={"stages": ["retrieval", "ranker"], "n": 1, "depths": [2]},
    )
    assert (status, values["ranker", "recall@1"]) == (0, 1 / 2)
    assert values["retrieval", "channel_recall[channel=knn]"] == 1 / 2
    assert values["retrieval", "channel_alone[channel=new]"] == 1 / 2


def test_next_items_against_a_baseline(run):
    earlier = "9,a,2023-12-01T10:00 9,b,2023-12-01T10:01 8,b,2023-12-01T10:00 8,c,2023-12-01T10:01"
    later = "1,a,2024-01-02T10:00 1,b,2024-01-02T10:01"
    status, values = run(
        interactions=csv("events", f"user_id,item_id,timestamp {earlier} {later}"),
        split={"kind": "next_item", "cutoff": "2024-01-01", "gap": "30min"},
        models={"popular": {"baseline": "popular"}},
        metrics=["mrr"],
    )
    assert (status, values["popular", "mrr"]) == (0, 1)
