import math

import numpy as np
import pytest
from scipy import stats

from recspark.stats.estimates import Moments, mean_of_ratios, ratio_of_sums


def sums(x, y):
    r = x / y
    return Moments(len(x), *(v.sum() for v in (r, r * r, x, y, x * x, y * y, x * y)))


def sample(rng, users=200):
    relevant = rng.integers(1, 30, users)
    return rng.binomial(relevant, rng.beta(3, 7, users)).astype(float), relevant.astype(float)


def test_the_macro_interval_is_students():
    x, y = sample(np.random.default_rng(0))
    found = mean_of_ratios(sums(x, y), 1)
    expected = stats.ttest_1samp(x / y, 0).confidence_interval()
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(expected), abs=1e-12)


def test_the_micro_interval_is_the_delta_method():
    x, y = sample(np.random.default_rng(0))
    gradient = np.array([1 / y.mean(), -x.mean() / y.mean() ** 2])
    error = math.sqrt(gradient @ np.cov(x, y) @ gradient / len(x))
    expected = stats.t.interval(0.95, len(x) - 1, x.sum() / y.sum(), error)
    found = ratio_of_sums(sums(x, y), 1)
    assert (found.ci_low, found.ci_high) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("view", [mean_of_ratios, ratio_of_sums])
def test_intervals_cover_the_truth_95_times_in_100(view):
    rng = np.random.default_rng(1)
    found = [view(sums(*sample(rng)), 1) for _ in range(2000)]
    assert 0.93 < np.mean([e.ci_low <= 0.3 <= e.ci_high for e in found]) < 0.97


@pytest.mark.parametrize("view", [mean_of_ratios, ratio_of_sums])
def test_few_users_give_a_wide_interval_or_none(view):
    two = view(sums(np.array([0.0, 1.0]), np.ones(2)), 1)
    one = view(sums(np.ones(1), np.ones(1)), 1)
    assert (two.ci_low, two.ci_high) == (0, 1)
    assert (one.value, one.ci_low) == (1, None)
    assert view(Moments(*[0] * 8), 1).value is None


@pytest.mark.parametrize("share", [0.8, 1 / 6, 0.3])
def test_rounding_gives_an_interval_no_width(share):
    y = np.arange(1.0, 8)
    for view in (mean_of_ratios, ratio_of_sums):
        found = view(sums(share * y, y), 1)
        assert found.ci_low == found.ci_high == pytest.approx(share)
