"""Metrics of the scores themselves, for logs in which rows have both a score and a label."""

import numpy as np

from recspark.core.placements import Placements, Predictions
from recspark.core.ragged import Array
from recspark.metrics.registry import Fraction, metric
from recspark.spec.errors import ConfigError

_EPSILON = np.finfo(np.float64).eps


@metric("logloss", cut="none", normalised=False, needs="predictions", lower_is_better=True)
def logloss(p: Placements) -> Fraction:
    """The mean of -ln(the probability given to what happened), over all ranked rows.

    A score outside 0 to 1 gives infinity, which stops the run.
    """
    rows = _predictions(p)
    chance = np.where(rows.relevant, rows.score, 1 - rows.score)
    loss = -np.log(np.clip(chance, _EPSILON, 1 - _EPSILON))
    return _mean(rows, np.where((rows.score >= 0) & (rows.score <= 1), loss, np.inf))


@metric("rmse", cut="none", normalised=False, needs="predictions", root=True, lower_is_better=True)
def rmse(p: Placements) -> Fraction:
    """The root of the mean of (score - grade)^2, over the rows that have both."""
    rows = _predictions(p)
    return _mean(rows, (rows.score - rows.grade) ** 2)


@metric("mae", cut="none", normalised=False, needs="predictions", lower_is_better=True)
def mae(p: Placements) -> Fraction:
    """The mean of |score - grade|, over the rows that have both."""
    rows = _predictions(p)
    return _mean(rows, np.abs(rows.score - rows.grade))


def _predictions(p: Placements) -> Predictions:
    if p.predictions is None:
        raise ConfigError("This metric must be registered with needs='predictions'.")
    return p.predictions


def _mean(rows: Predictions, losses: Array) -> Fraction:
    known = ~np.isnan(losses)
    count = rows.shape.count(known)
    total = np.bincount(rows.shape.owner[known], losses[known], len(count))
    return np.where(count > 0, total, np.nan), count
