"""The notebooks. tests/funnel runs the funnel's."""

import runpy
from pathlib import Path

import pytest

import recspark as rs
from tests.servers import ROOT

pytestmark = pytest.mark.platforms


@pytest.mark.parametrize("name", ["quick_start", "factors"])
def test_a_notebook_finds_its_better_model(spark, name):
    result = runpy.run_path(str(ROOT / f"notebooks/{name}.py"))["result"]
    assert all(row.ci_low > 0 for row in result.comparisons.where("segment = 'all'").collect())


def test_the_feed_logs_notebook_fails_a_better_ranker_that_is_miscalibrated(spark):
    found = runpy.run_path(str(ROOT / "notebooks/feed_log.py"))
    ranks, band = found["summary"]["gates"]
    assert (ranks["verdict"], band["verdict"]) == ("pass", "fail")
    assert "surface = search" in band["evidence"]
    history = rs.History(found["folder"] / "results")
    assert (
        "<h3>Calibration</h3>" in Path(history.report(found["folder"] / "again.html")).read_text()
    )


@pytest.mark.slow
def test_the_sequence_model_beats_the_three_rules(spark, movielens, monkeypatch):
    monkeypatch.setenv("RECSPARK_MOVIELENS", str(movielens))
    result = runpy.run_path(str(ROOT / "notebooks/sequences.py"))["result"]
    assert [gate.verdict for gate in result.gates] == ["pass"] * 3


def test_the_notebook_explains_a_loss(spark, movielens, monkeypatch):
    monkeypatch.setenv("RECSPARK_MOVIELENS", str(movielens))
    found = runpy.run_path(str(ROOT / "notebooks/explain_a_loss.py"))
    assert "earlier" in found["slices"].segment_value[0]
    decade = found["decades"].set_index(["model", "group"]).loc["new", "2000s"]
    assert decade.exposure > 1.5 * decade.demand
    assert found["lists"]["old"].hit.sum() > found["lists"]["new"].hit.sum()
