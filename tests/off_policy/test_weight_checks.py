"""When weights leave enough of a log, against how often its intervals cover in a simulation."""

import numpy as np
import pytest

from recspark.off_policy.weight_checks import Weights
from recspark.stats.differences import paired_difference, paired_terms, summands
from recspark.stats.estimates import Moments, moment_terms

UNIFORM = np.array([0, 20.0]), np.array([0.95, 0.05])
"""The weights of one order of 20 items on a uniformly random log, and their shares of the rows."""

_NORMAL = np.linspace(-4, 5.5, 60)
_SHARES = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
LOG_NORMAL = np.exp(2.5 * _NORMAL) / (_SHARES @ np.exp(2.5 * _NORMAL)), _SHARES


def logs(kinds, rows, rate, lift, trials=1000):
    """For each log: whether it is trusted, and whether the interval of ips minus logged covers.

    Rows with a weight above 1 are clicked at `lift` times the rate.
    """
    weights, shares = kinds
    rates = rate * np.where(weights > 1, lift, 1)
    w, click = np.tile(weights, 2), np.repeat([1.0, 0], len(weights))
    shares, ones = np.append(shares * rates, shares * (1 - rates)), np.ones(len(w))
    of_pair = np.array(summands(paired_terms((w * click, ones), (click, ones))), float)
    of_weights = np.array([*moment_terms(w, w, ones), w**2, w**4, ones, 0 * w, click, click])
    found = []
    for counts in np.random.default_rng(0).multinomial(rows, shares, trials):
        sums, pair = of_weights @ counts, paired_difference(of_pair @ counts, (0, np.inf))
        covers = pair.ci_low <= shares @ ((w - 1) * click) <= pair.ci_high
        found.append((not Weights(Moments(*sums[:10]), *sums[10:]).shortage, covers))
    return np.mean(found, axis=0)


@pytest.mark.parametrize("lift", [0.5, 2])
@pytest.mark.parametrize(("rows", "rate"), [(100_000, 0.05), (100_000, 0.006), (10**7, 0.0001)])
def test_a_long_enough_uniform_log_is_trusted_and_covers(rows, rate, lift):
    trusted, covers = logs(UNIFORM, rows, rate, lift)
    assert trusted == 1
    assert covers >= 0.92


@pytest.mark.parametrize(
    ("kinds", "rows", "rate"),
    [(UNIFORM, 100_000, 0.0004), (UNIFORM, 3000, 0.01), (LOG_NORMAL, 100_000, 0.1)],
    ids=["rare clicks", "a short log", "heavy tails"],
)
def test_a_log_whose_intervals_do_not_cover_is_not_trusted(kinds, rows, rate):
    trusted, covers = logs(kinds, rows, rate, 0.5)
    assert trusted == 0
    assert covers < 0.92
