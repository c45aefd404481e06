"""The fit of one curve to the sums of all pairs of positions."""

import numpy as np
import pytest

from recspark.position_bias.swap_fit import fit_curve, unlinked


def test_exact_sums_give_the_curve_through_a_chain_of_neighbours():
    curve = np.array([1, 1.2, 0.3, 0.01, 0.0002])
    evidence = np.diag([500.0, 3, 40, 7], 1)
    assert fit_curve((evidence + evidence.T) * curve[:, None]) == pytest.approx(curve)


def test_noisy_sums_give_the_logistic_regression_of_the_pairs():
    sm = pytest.importorskip("statsmodels.api")
    sums = np.random.default_rng(0).poisson(40 / np.arange(1, 6)[:, None], (5, 5)) * (1 - np.eye(5))
    p, q = np.triu_indices(5, 1)
    design = (np.eye(5)[p] - np.eye(5)[q])[:, 1:]
    fit = sm.GLM(np.c_[sums[p, q], sums[q, p]], design, family=sm.families.Binomial()).fit()
    assert fit_curve(sums)[1:] == pytest.approx(np.exp(fit.params))


def test_a_link_takes_clicks_at_both_ends():
    sums = np.zeros((5, 5))
    sums[0, 1] = sums[1, 0] = sums[1, 2] = sums[3, 4] = sums[4, 3] = 1
    assert unlinked(sums).tolist() == [False, False, True, True, True]
