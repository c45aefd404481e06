"""The same kinds of input through the command, whose exit status is what a scheduler reads."""

import json

import pandas as pd
import pytest
from sklearn.metrics import log_loss

from tests.faults.test_ambiguous import BROKEN, LISTS, LOG, MRR, TRUTH
from tests.helpers import command, inside

pytestmark = pytest.mark.platforms


@pytest.fixture
def job(spark, tmp_path):
    """Runs a config whose frames are saved as Parquet. Gives the status and the JSON report."""

    def saved(name, rows):
        rows.to_parquet(f"{name}.parquet")
        return {"path": f"{name}.parquet", "format": "parquet"}

    def run(models, **keys):
        config = {"name": "shop", "output": {"path": "out"}, "report": "report.json"}
        config["models"] = {name: saved(name, rows) for name, rows in models.items()}
        for key, value in keys.items():
            config[key] = saved(key, value) if isinstance(value, pd.DataFrame) else value
        (tmp_path / "job.yaml").write_text(json.dumps(config))
        status, _ = command("evaluate", "job.yaml")
        return status, json.loads((tmp_path / "report.json").read_text())

    with inside(tmp_path):
        yield run


def values(report):
    return {(row["model"], row["metric"]): row["value"] for row in report["metrics"]}


def test_one_stop_lists_all_problems_and_their_lines_of_yaml_settle_them(job, capsys):
    models = {name: BROKEN[name][0] for name in ("nan", "repeats", "reversed")}
    assert job(models, truth=LOG, metrics=["mrr"])[0] == 2
    message = " ".join(capsys.readouterr().err.split())
    assert "The inputs have 4 problems." in message
    for line in ("{relevance: clicked}", "{invalid_scores: drop}", "{rank: null}"):
        assert line in message

    keys = {"conventions": {"invalid_scores": "drop", "duplicates": "keep_best"}}
    keys["columns"] = {"relevance": "clicked", "rank": None}
    status, report = job(models, truth=LOG, metrics=["mrr"], **keys)
    expected = {("nan", "mrr"): 1 / 3, ("repeats", "mrr"): 0.1, ("reversed", "mrr"): 0.1}
    assert (status, values(report)) == (0, pytest.approx(expected))


def test_an_error_exits_with_3_in_a_job_without_gates(job):
    models = {"sound": LISTS, "lost": LISTS.assign(item_id=LISTS.item_id + 100)}
    status, report = job(models, truth=TRUTH, metrics=["mrr"])
    assert (status, report["verdict"]) == (3, "inconclusive")
    assert "lost (no_item_overlap)" in report["errors"][0]
    assert values(report)["sound", "mrr"] == pytest.approx(MRR)


def test_a_click_log_is_taken_whole(job):
    log = LOG.assign(score=0.1, clicked=LOG.clicked * (LOG.user_id < 15))
    gate = {"kind": "band", "model": "m", "metric": "calibration", "low": 0.9, "high": 1.1}
    keys = {"metrics": ["calibration", "logloss"], "columns": {"relevance": "clicked"}}
    status, report = job({"m": log}, gates=[gate], **keys)
    expected = {("m", "calibration"): 4, ("m", "logloss"): log_loss(log.clicked, log.score)}
    assert (status, report["verdict"], values(report)) == (3, "fail", pytest.approx(expected))
