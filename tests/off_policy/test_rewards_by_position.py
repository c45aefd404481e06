"""`pbm` without Spark: against its formula, and on simulated logs whose true clicks are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from recspark import Conventions, InputError
from recspark.core.examination import Examination
from recspark.off_policy.position_based_log import position_based_log
from recspark.stats.differences import Method
from recspark.synthetic import click_log
from tests.click_study import batches_of, curve_of, curve_of_shuffled, forecast, study

SMALL = click_log(0, users=60, queries=5, shown=6)
LOOKS = np.array(list(SMALL.examination.values()))
# Scores that tie, and rewards of either sign.
LOG = SMALL.log.assign(
    p_new=SMALL.log.p_new.round(1), click=SMALL.log.click * (SMALL.log.item_id % 5 - 1.0)
)


def formula(log, looks, k, clip=np.inf):
    """Each list's value, by a plain loop."""
    values = []
    for _, rows in log.groupby("request_id"):
        ranks = zip(rankdata(-rows.p_new, "min"), rankdata(-rows.p_new, "max"), strict=True)
        new = [np.mean([looks[r - 1] * (r <= k) for r in range(a, b + 1)]) for a, b in ranks]
        values.append(rows.click @ np.minimum(new / looks[rows.position - 1], clip))
    return np.array(values)


@pytest.mark.parametrize(
    ("metric", "k", "clip", "log", "rules"),
    [
        ("pbm@3", 3, np.inf, LOG, None),
        ("pbm@50", 50, np.inf, LOG.assign(click=LOG.click.abs()), None),
        ("pbm@4", 4, np.inf, LOG.assign(click=LOG.click.abs()), Conventions(min_relevance=2)),
        ("pbm[clip=1.5]@4", 4, 1.5, LOG, Conventions(ties="pessimistic")),
    ],
)
def test_the_value_is_the_formulas_mean_over_all_lists(metric, k, clip, log, rules):
    value, pair = forecast(log, Examination(SMALL.examination), metric, rules)
    expected, lists = formula(log, LOOKS, k, clip).mean(), log.request_id.nunique()
    assert (value.value, value.lists, value.users) == pytest.approx((expected, lists, 60))
    assert pair.difference == pytest.approx(expected - log.click[log.position <= k].sum() / lists)


@pytest.mark.parametrize("method", ["t", "bootstrap"])
@pytest.mark.parametrize(("metric", "clip"), [("pbm@4", np.inf), ("pbm[clip=1.45]@4", 1.45)])
def test_the_curves_error_widens_intervals_by_the_numerical_derivative(metric, clip, method):
    log = LOG.assign(click=LOG.click.abs())
    direction = np.array([0, 1, -2, 3, 1, -1]) / 50
    up, down = (formula(log, LOOKS * np.exp(h * direction), 4, clip).mean() for h in (1e-5, -1e-5))
    margin = norm.ppf(0.975) * abs(up - down) / 2e-5
    unsure = Examination(SMALL.examination, covariance=np.outer(direction, direction))
    (value, pair), (wide, wide_pair) = (
        forecast(log, curve, metric, method=Method(method))
        for curve in (Examination(SMALL.examination), unsure)
    )
    assert wide.ci_high - wide.value == pytest.approx(np.hypot(value.ci_high - value.value, margin))
    assert pair.difference - wide_pair.ci_low == pytest.approx(
        np.hypot(pair.difference - pair.ci_low, margin)
    )
    logged = value.value - pair.difference
    assert wide_pair.lift_high - pair.lift == pytest.approx(
        np.hypot(pair.lift_high - pair.lift, margin / logged)
    )


def test_a_curve_from_300_shuffled_requests_has_its_error_in_the_interval():
    """The log is the same each time, so only the curve's error is to be covered."""
    rng, log = np.random.default_rng(0), click_log(0, users=1500, shown=6, new_noise=3).log
    _, exact = forecast(log, Examination(SMALL.examination))
    found = []
    for _ in range(100):
        keenness = rng.choice([0.2, 0.6], (300, 1))
        curve = curve_of_shuffled(rng.random((300, 6)) < keenness * LOOKS)
        assert np.linalg.eigvalsh(curve.covariance).min() > -1e-12
        rows = [forecast(log, own)[1] for own in (curve, replace(curve, covariance=None))]
        found.append([(row.difference, row.ci_high - row.difference) for row in rows])
    (values, margins), (_, by_intervals) = np.transpose(found, (1, 2, 0))
    errors = np.sqrt(margins**2 - (exact.ci_high - exact.difference) ** 2) / norm.ppf(0.975)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)
    assert np.mean(np.abs(values - exact.difference) <= margins) >= 0.93
    assert (margins <= by_intervals).all()


def test_the_p_value_agrees_with_the_wider_interval():
    log = click_log(1, users=1000, queries=30).log
    curve = curve_of(log)
    (_, exact), (_, row) = forecast(log, Examination(curve.chances)), forecast(log, curve)
    error = (row.ci_high - row.ci_low) / 2 / norm.ppf(0.975)
    assert row.p_value == pytest.approx(2 * norm.sf(abs(row.difference) / error), rel=0.02)
    assert row.p_adjusted == row.p_value > exact.p_value


def test_repeats_are_counted_and_a_position_without_a_chance_is_named():
    def repeats(log, chances=SMALL.examination):
        (batch,) = batches_of(log, "pbm@3", Examination(chances))
        return position_based_log(batch.models["p_new"]).repeats()

    lists = LOG.request_id.nunique()
    assert repeats(LOG) == (0, 0)
    assert repeats(LOG.assign(position=LOG.position.clip(upper=4))) == (2 * lists, 0)
    assert repeats(LOG.assign(item_id=LOG.item_id // 2)) == (0, 3 * lists)
    for log, chances, message in [
        (LOG.assign(position=LOG.position - 1), SMALL.examination, "count from 1"),
        (LOG, SMALL.examination | {5: 0.0}, "position 5, where examination is 0"),
        (LOG, {1: 1.0, 2: 0.5}, "position 3, which examination lacks"),
    ]:
        with pytest.raises(InputError, match=message):
            repeats(log, chances)


def test_ndcg_prefers_the_old_ranker_and_pbm_rightly_the_new():
    truth = click_log(1, users=10_000)
    curve = curve_of(truth.log)
    batches = batches_of(truth.log, "ndcg@10", curve, scores=("p_old", "p_new"))
    old, new = (
        np.nanmean(np.hstack([batch.models[name].ratios for batch in batches]))
        for name in ("p_old", "p_new")
    )
    _, pair = forecast(truth.log, curve)
    assert old > new + 0.05
    assert 0 < pair.lift_low < truth.clicks["p_new"] / truth.clicks["logged"] - 1 < pair.lift_high


def test_the_harvested_curve_is_close_where_click_rates_are_far_off():
    truth = click_log(0, users=30_000)
    looks = np.array(list(truth.examination.values()))
    rates = truth.log.groupby("position").click.mean().to_numpy()
    assert np.abs(curve_of(truth.log).by_rank - looks).max() < 0.03
    assert np.abs(rates / rates[0] - looks).max() > 0.06


def test_users_who_stop_at_their_first_click_click_once_at_the_true_rate():
    truth = click_log(0, stop_at_first_click=True)
    clicks = truth.log.groupby("request_id").click.sum()
    assert clicks.max() == 1
    assert clicks.mean() == pytest.approx(truth.clicks["logged"], abs=0.015)


@pytest.mark.parametrize("harvested", [False, True])
@pytest.mark.parametrize(
    ("logs", "world", "coverage"),
    [
        (30, {"users": 600, "queries": 30}, 0.85),
        pytest.param(300, {}, 0.93, marks=pytest.mark.slow),
        pytest.param(300, {"new_noise": 3}, 0.93, marks=pytest.mark.slow),
    ],
)
def test_the_estimate_has_no_bias_and_its_intervals_cover(logs, world, coverage, harvested):
    found = study(logs, harvested=harvested, **world)
    assert abs(found.error.mean()) < 3 * found.error.sem()
    assert min(found.covers.mean(), found.lift_covers.mean()) >= coverage
