"""Metrics of the scores themselves, for logs in which rows have both a score and a label."""

from dataclasses import replace

import numpy as np

from recspark.core.predictions import Predictions
from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Definition, Fraction, define, metric
from recspark.spec.errors import ConfigError

_EPSILON = np.finfo(np.float64).eps


@metric("logloss", cut="none", normalised=False, needs="predictions", lower_is_better=True)
def logloss(p: RelevantRanks) -> Fraction:
    """The mean of -ln(the probability given to what happened), over all labelled rows."""
    rows = _predictions(p).labelled
    return _mean(rows, log_losses(rows))


def log_losses(rows: Predictions) -> Array:
    """Each row's cross entropy between its label and its score."""
    chance = np.clip(rows.score, _EPSILON, 1 - _EPSILON)
    return np.asarray(-rows.label * np.log(chance) - (1 - rows.label) * np.log(1 - chance))


@metric("brier", cut="none", needs="predictions", lower_is_better=True)
def brier(p: RelevantRanks) -> Fraction:
    """The mean of (score - label)^2 over all labelled rows, where a label is from 0 to 1."""
    rows = _predictions(p).labelled
    return _mean(rows, (rows.score - rows.label) ** 2)


@metric("pr_auc", cut="none", views="pooled", needs="predictions")
def pr_auc(p: RelevantRanks) -> Fraction:
    """The area under the curve of precision over recall: the mean precision at each relevant row.

    Rows that tie come in together, as in scikit-learn's `average_precision_score`.
    """
    ties = _predictions(p).labelled.ties
    hits, rows = ties.through(ties.relevant), ties.through(ties.relevant + ties.other)
    total = ties.total(ties.relevant * hits / np.where(rows > 0, rows, 1))
    relevant = ties.total(ties.relevant)
    return np.where(relevant > 0, total, np.nan), relevant


for _name, _direction, _summary in (
    ("calibration", 0, "The sum of the scores over the sum of the labels. 1 is best."),
    ("normalized_entropy", -1, "logloss over that of always predicting the group's own rate."),
    ("ece", -1, "The mean gap between the score and the observed rate, over 10 bins of scores."),
):
    _kind = Definition(_name, None, "none", "rows", _name == "ece", "predictions")
    define(replace(_kind, direction=_direction, summary=_summary))


@metric("rmse", cut="none", normalised=False, needs="predictions", root=True, lower_is_better=True)
def rmse(p: RelevantRanks) -> Fraction:
    """The root of the mean of (score - grade)^2, over the rows that have both."""
    rows = _predictions(p)
    return _mean(rows, (rows.score - rows.grade) ** 2)


@metric("mae", cut="none", normalised=False, needs="predictions", lower_is_better=True)
def mae(p: RelevantRanks) -> Fraction:
    """The mean of |score - grade|, over the rows that have both."""
    rows = _predictions(p)
    return _mean(rows, np.abs(rows.score - rows.grade))


def _predictions(p: RelevantRanks) -> Predictions:
    if p.predictions is None:
        raise ConfigError("This metric must be registered with needs='predictions'.")
    return p.predictions


def _mean(rows: Predictions, losses: Array) -> Fraction:
    known = ~np.isnan(losses)
    lists, weights, size = rows.shape.owner[known], rows.weight[known], len(rows.shape.lengths)
    weight = np.bincount(lists, weights, size)
    total = np.bincount(lists, weights * losses[known], size)
    return np.where(weight > 0, total, np.nan), weight
