"""AUC: the share of (relevant, other) pairs in the right order, with half credit for a tie."""

import numpy as np

from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric


@metric("list_auc", cut="none", views="pooled")
def list_auc(p: RelevantRanks) -> Fraction:
    """AUC over the items that the model scored. Undefined unless they are of both kinds."""
    if p.impressions is None:
        return _over_items(p)
    ties = p.impressions.ties
    pairs = ties.total(ties.relevant) * ties.total(ties.other)
    won = ties.total(ties.other * (ties.through(ties.relevant) - ties.relevant / 2))
    return np.where(pairs > 0, won, np.nan), pairs


def _over_items(p: RelevantRanks) -> Fraction:
    hits = p.hits_with_ties
    pairs = hits.shape.lengths * (p.scored - hits.shape.lengths)
    lost = hits.total(hits.above - hits.relevant_above + (hits.tied - hits.relevant_tied) / 2)
    return np.where(pairs > 0, pairs - lost, np.nan), pairs


@metric("auc", cut="none", views="pooled", needs="candidates")
def auc(p: RelevantRanks) -> Fraction:
    """AUC over all of the user's candidates. Those without a score tie for last."""
    hits = p.hits_with_ties.shape.lengths
    pairs = (hits + p.unscored_relevant) * (p.scored - hits + p.unscored_other)
    won = np.nan_to_num(_over_items(p)[0]) + (hits + p.unscored_relevant / 2) * p.unscored_other
    return np.where(pairs > 0, won, np.nan), pairs


@metric("gauc", cut="none", views="weighted")
def gauc(p: RelevantRanks) -> Fraction:
    """`list_auc`, weighted by the user's number of scored items."""
    won, pairs = list_auc(p)
    rows = p.scored
    if p.impressions is not None:
        rows = np.bincount(p.impressions.shape.owner, p.impressions.weight, len(rows))
    return won / np.where(pairs > 0, pairs, 1) * rows, rows
