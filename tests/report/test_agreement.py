"""Offline metrics beside the results of past A/B tests."""

import math
from datetime import date
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from recspark.history.agreement import Experiment, agreement_of, offline_lifts
from recspark.spec.tables import MetricRow
from tests.helpers import command


def pairs_of(offline, online, error=0.01):
    tests = (Experiment("a", date.min, "new", "old", lift, error) for lift in online)
    return list(zip(tests, offline, strict=True))


def test_counts_and_tau_follow_their_definitions():
    online = np.random.default_rng(0).normal(0, 0.04, 20)
    offline = online + np.random.default_rng(1).normal(0, 0.05, 20)
    row = agreement_of(("ndcg", 10), pairs_of(offline, online))
    decided = np.abs(online) > 0.0196
    signs = [(a - b) * (c - d) for (a, c), (b, d) in combinations(np.c_[offline, online], 2)]
    assert row[2:5] == (20, decided.sum(), (decided & (online * offline > 0)).sum())
    assert row.kendall_tau == pytest.approx(np.sign(signs).mean())
    assert row.message is None


def test_the_interval_of_tau_covers():
    """For normal pairs with the correlation r, tau is 2 asin(r) / pi."""
    rng, tau = np.random.default_rng(0), 2 * math.asin(0.7) / math.pi
    samples = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (400, 12))
    rows = [agreement_of(("ndcg", 10), pairs_of(*sample.T)) for sample in samples]
    assert 0.93 <= np.mean([row.ci_low <= tau <= row.ci_high for row in rows]) <= 0.99


def test_few_experiments_say_so_and_perfect_agreement_keeps_a_wide_interval():
    row = agreement_of(("ndcg", 10), pairs_of(range(6), range(6)))
    assert (row.kendall_tau, row.ci_high) == pytest.approx((1, 1))
    assert row.ci_low < 0.6
    assert "too few to choose a metric by" in row.message
    assert agreement_of(("ndcg", 10), pairs_of([0, 0], [1, 2])).kendall_tau is None


def test_a_fall_is_a_gain_where_lower_is_better():
    values = {"logloss": (0.3, 0.4), "ndcg": (0.3, 0.4), "recall": (0.1, 0), "mrr": (0.1, None)}
    rows = [
        MetricRow(model, "all", "all", metric, None, "macro", value, 50)
        for metric, both in values.items()
        for model, value in zip(("new", "old"), both, strict=True)
    ]
    ((test, _),) = pairs_of([0], [0])
    found = {metric: lift for (metric, _), lift in offline_lifts(test, rows, [])}
    assert found == pytest.approx({"logloss": 0.25, "ndcg": -0.25, "recall": math.inf})


@pytest.mark.slow
def test_stored_runs_of_two_names_from_python_and_the_command(spark, table, tmp_path):
    """Of 10 users, model n has the hit first for n of them, and second for n fewer than 8."""

    def lists(n):
        rows = [(u, [1, 2] if u < n else [2, 1] if u < 8 - n else [2, 3]) for u in range(10)]
        return table("user_id int, item_id array<int>", rows)

    truth = table("user_id int, item_id int", [(user, 1) for user in range(10)])
    models = {f"m{n}": lists(n) for n in (1, 2, 3, 4)}
    result = rs.evaluate(models, truth, ["hit_rate@1", "hit_rate@2"])
    for name in ("home", "search"):
        result.write(tmp_path / "out", name=name, run_date="2024-01-01", per_user=False)
    tests = pd.DataFrame(
        [("home", "m2", "m1", 0.03), ("home", "m4", "m1", 0.05), ("search", "m2", "m3", -0.001)],
        columns=["name", "model", "against", "lift"],
    ).assign(run_date=date(2024, 1, 1), standard_error=0.01)
    history = rs.History(tmp_path / "out")
    with pytest.warns(UserWarning, match="too few"):
        rows = history.agreement(tests).collect()
    assert [row[:6] for row in rows] == [("hit_rate", 1, 3, 2, 2, 1), ("hit_rate", 2, 3, 2, 0, -1)]

    tests.assign(name=["a", "b", "c"]).to_csv(tmp_path / "tests.csv", index=False)
    arguments = "--path", str(tmp_path / "out"), "--experiments", str(tmp_path / "tests.csv")
    status, printed = command("agreement", *arguments, "--name", "home")
    assert status == 0
    assert ["hit_rate@2", "3", "2", "0", "-1.00"] in map(str.split, printed.splitlines())
    assert "too few to choose a metric by" in printed

    for wrong, message in [
        (tests.assign(model="m9"), "no model 'm9'"),
        (tests.assign(run_date="2024-02-02"), "no finished run of 2024-02-02"),
        (tests.assign(name=["home", "home", "serch"]), "Did you mean 'search'"),
        (tests.assign(lift=[0.1, None, 0.2]), "row 2: lift is missing"),
        (tests.drop(columns="standard_error"), "no column 'standard_error'"),
        (tests.to_dict("records") * 2, "twice"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            history.agreement(wrong)
    with pytest.raises(rs.ConfigError, match="Give the name of the runs"):
        history.runs()
