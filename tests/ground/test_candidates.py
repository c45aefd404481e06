"""The rates of false and of true passes, on a few of the benchmark's simulated runs."""

import pytest

from benchmarks.verdicts import candidates, whole_runs


@pytest.mark.parametrize("count", [1, 20])
def test_the_best_of_equal_candidates_seldom_passes(count):
    assert candidates.share_passed_by_best(count, 20_000, runs=1000) <= 0.035


@pytest.mark.parametrize("by", ["gain", "cold"])
def test_a_clear_lead_passes(by):
    assert candidates.share_passed(candidates.better(2000, by), 2000, runs=500) >= 0.95


def test_stray_rows_new_items_and_cold_users_stop_no_clear_lead(spark):
    assert whole_runs.verdict(2000, seed=0) == "pass"
