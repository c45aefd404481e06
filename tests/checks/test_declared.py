"""Checks on hand-made counts and tables, without Spark."""

from collections import Counter

import pytest

import recspark as rs
from recspark.aggregators.base import Totals
from recspark.aggregators.facts import ModelFacts, RunFacts
from recspark.checks.base import Evidence
from recspark.checks.registry import all_checks
from recspark.metrics import parse_metrics
from recspark.metrics.spec import MetricSpec
from recspark.spec.segments import Segments
from recspark.spec.tables import MetricRow, Tables

CHECKS = {check.name: check for check in all_checks()}


def row(name, counts=(), metrics=(), model=None, **facts):
    """The row of a check for one model, `m`."""
    spec = MetricSpec(parse_metrics(["precision@10", "calibration"]), rs.Conventions())
    run = RunFacts(spec, Segments.parse([], (5, 20)), {"m": model or ModelFacts("m")}, **facts)
    evidence = Evidence("m", Totals(run, [], {}), {"m": Counter(dict(counts))}, Tables(metrics, []))
    found = CHECKS[name].row(evidence)
    return found and (found.total, found.share, found.severity)


def test_a_count_is_a_share_of_its_total_and_ok_at_0():
    counts = {"users_without_list": 5, "users_with_truth": 20}
    assert row("users_without_list", counts) == (5, 0.25, "warning")
    assert row("users_without_list", counts | {"users_without_list": 0}) == (0, 0, "ok")


def test_a_check_has_no_row_where_it_does_not_apply():
    counts = {"users_without_list": 5, "cold_users": 1, "list_rows": 9, "seen_items_removed": 9}
    assert row("cold_users", counts) is None
    assert row("users_without_list", counts, has_truth=False) is None
    assert row("users_without_list", counts, model=ModelFacts("m", is_policy=True)) is None
    by_user, baseline = ("truth", "train"), ModelFacts("m", is_baseline=True)
    assert row("seen_items_fill_lists", counts, by_user=by_user) == (9, 1, "warning")
    assert row("seen_items_fill_lists", counts, by_user=by_user, model=baseline) is None


@pytest.mark.parametrize(("skipped", "severity"), [(0, "ok"), (1, "warning"), (2, "error")])
def test_over_one_pair_in_100_without_a_prediction_is_an_error(skipped, severity):
    counts = {"pairs_skipped": skipped, "true_pairs": 100}
    assert row("pairs_without_prediction", counts) == (skipped, skipped / 100, severity)


@pytest.mark.parametrize(("low", "high", "fired"), [(1.05, 1.3, 0), (1.15, 1.3, 1), (0.5, 0.8, 1)])
def test_miscalibration_takes_a_whole_interval_outside_the_band(low, high, fired):
    value = MetricRow("m", "all", "all", "calibration", None, "micro", low + 0.1, 50, low, high)
    assert row("miscalibrated", metrics=[value])[0] == fired


@pytest.mark.parametrize(("last", "missing"), [("2024-01-10T00:00", 0), ("2024-01-05T12:00", 0.55)])
def test_a_test_window_is_incomplete_by_the_share_after_its_last_event(last, missing):
    split = {"start": "2024-01-01T00:00", "end": "2024-01-11T00:00", "last_event": last}
    split = {key: f"{value}+00:00" for key, value in split.items()}
    assert row("incomplete_test_window", split=split)[:2] == (missing > 0, pytest.approx(missing))
