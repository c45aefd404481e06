"""Fit an examination curve to the swaps in a log (Agarwal and others, 2019).

A *cell* is an item in one context, and so has one relevance. Its click rates at two positions are
in the ratio of their examinations. `sums[p, q]` adds up the click rates at p of the cells that were
also shown at q. A cell counts by its evidence, rows at p x rows at q / all its rows, as in the
Mantel-Haenszel estimator. So `sums[p, q] / sums[q, p]` estimates e[p] / e[q].

Positions are numbered from 0 here, in the order of the log's.
"""

import numpy as np

from recspark.core.ragged import Array

_STEPS, _LONGEST_STEP, _PRECISION = 200, 1.0, 1e-11


def unlinked(sums: Array) -> Array:
    """`(positions,)`: whether no chain of swaps with clicks leads to the first and back."""
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(sums > 0, connection="strong")
    return np.asarray(component != component[0])


def fit_curve(sums: Array) -> Array:
    """`(positions,)`: the examinations, with 1 at the first. No position may be `unlinked`.

    It is the Bradley-Terry fit of the sums, by Newton's method. A pair of positions then weighs as
    much as the clicks behind it.
    """
    logs = np.zeros(len(sums))
    for _ in range(_STEPS):
        curve = np.exp(logs)
        surplus = sums * _other_share(curve)
        score = surplus.sum(axis=1) - surplus.sum(axis=0)
        step = np.linalg.solve(_information(sums, curve), score[1:])
        longest = np.abs(step).max(initial=0)
        if longest < _PRECISION:
            break
        logs[1:] += step * min(1, _LONGEST_STEP / longest)
    return np.asarray(np.exp(logs))


def log_covariance(sums: Array, curve: Array, products: Array, users: int) -> Array:
    """`(positions, positions)`: the covariance of the curve's logarithms, clustered by user.

    A click at p adds t = (its cell's share of rows at q) x e[q] / (e[p] + e[q]) to its user's score
    for p, and takes t from that for q. `products[p, q]` adds up the products of each user's two
    scores. The scores are not centred on each cell's own click rate, which would hide the error of
    a cell with few rows. So the covariance errs on the large side.
    """
    inverse = np.linalg.inv(_information(sums, curve))
    covariance = np.zeros_like(sums)
    covariance[1:, 1:] = inverse @ products[1:, 1:] @ inverse * users / (users - 1)
    return covariance


def _other_share(curve: Array) -> Array:
    """`[p, q]` is e[q] / (e[p] + e[q])."""
    return np.asarray(curve / (curve[:, None] + curve))


def _information(sums: Array, curve: Array) -> Array:
    """How the scores of all positions but the first fall as the curve's logarithms rise."""
    share = _other_share(curve)
    weights = (sums + sums.T) * share * share.T
    return np.asarray((np.diag(weights.sum(axis=1)) - weights)[1:, 1:])
