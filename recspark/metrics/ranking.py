"""Metrics that add up over a user's hits.

A tie stands for all of its orders, each as likely as the next, and every formula is the exact
expectation over them (McSherry and Najork, 2008). With R relevant items, h are in the top k.
"""

import numpy as np

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.first_hit import harmonic_numbers, hit_rate
from recspark.metrics.registry import Fraction, metric


def hits_in_top(p: RelevantRanks, k: int | Array) -> Array:
    """Each user's h. An array gives one k a hit."""
    return p.hits.total(p.hits.slots(k) / p.hits.tied)


@metric("precision")
def precision(p: RelevantRanks, k: int) -> Fraction:
    """The share of the top k that is relevant: h / k, or by convention over a shorter list."""
    by_length = p.conventions.precision_denominator == "list_length"
    return hits_in_top(p, k), np.minimum(p.scored, k) if by_length else k


@metric("recall")
def recall(p: RelevantRanks, k: int) -> Fraction:
    """The share of the relevant items in the top k: h / R, or by convention h / min(k, R)."""
    capped = p.conventions.recall_denominator == "min_k_relevant"
    return hits_in_top(p, k), np.minimum(p.relevant, k) if capped else p.relevant


@metric("f1")
def f1(p: RelevantRanks, k: int) -> Fraction:
    """2h / (k + R): the harmonic mean of precision and recall, with their denominators."""
    hits, shown = precision(p, k)
    return 2 * hits, shown + recall(p, k)[1]


@metric("r_precision", cut="none")
def r_precision(p: RelevantRanks) -> Fraction:
    """The hits in the top R, over R."""
    return hits_in_top(p, p.relevant[p.hits.shape.owner]), p.relevant


@metric("accuracy", needs="candidates")
def accuracy(p: RelevantRanks, k: int) -> Fraction:
    """The relevant candidates in the top k and the others outside it, over all candidates.

    A user without a list scores 0, or showing nothing would be the surest way to score well.
    """
    hits = hits_in_top(p, k)
    others = p.scored - p.hits.shape.lengths + p.unscored_other
    right = hits + others - (np.minimum(p.scored, k) - hits)
    return np.where(p.scored > 0, right, 0), p.scored + p.unscored_relevant + p.unscored_other


@metric("map")
def average_precision(p: RelevantRanks, k: int) -> Fraction:
    """The sum of precision at each hit, over min(k, R), R or h.

    A hit in slot j of its tie has above it the hits above the tie and, on average, the share
    (j - 1) / (tied - 1) of the tie's other hits.
    """
    hits = p.hits
    slots = hits.slots(k)
    reciprocal = sum_over_slots(1 / _ranks(p, k), hits.above, slots)
    density = (hits.relevant_tied - 1) / np.maximum(hits.tied - 1, 1)
    from_tie = density * (slots - (hits.above + 1) * reciprocal)
    total = hits.total(((hits.relevant_above + 1) * reciprocal + from_tie) / hits.tied)
    if p.conventions.ap_denominator == "hits":
        found = hits_in_top(p, k)
        return _precision_at_hits(p, k, found) * found if p.shuffled else total, found
    capped = p.conventions.ap_denominator == "min_k_relevant"
    return total, np.minimum(p.relevant, k) if capped else p.relevant


def _precision_at_hits(p: RelevantRanks, k: int, found: Array) -> Array:
    """The expected mean precision at the hits of a shuffled list, which is 0 without a hit.

    With h > 0 hits in m slots it is (H(m) + (h - 1)(m - H(m)) / (m - 1)) / m, and so linear in h.
    """
    slots = np.clip(p.scored, 1, k)
    harmonic = harmonic_numbers(int(slots.max(initial=0)))[slots]
    slope = (slots - harmonic) / np.maximum(slots - 1, 1)
    return np.asarray((hit_rate(p, k)[0] * (harmonic - slope) + found * slope) / slots)


@metric("dcg", normalised=False)
def dcg(p: RelevantRanks, k: int) -> Fraction:
    """The sum of gain / log2(rank + 1) (Järvelin and Kekäläinen, 2002)."""
    return p.hits.total(p.hits.gain * discounts(p, k) / p.hits.tied), 1


def discounts(p: RelevantRanks, k: int) -> Array:
    """For each hit, the sum of 1 / log2(rank + 1) over its possible ranks in the top k."""
    return sum_over_slots(1 / np.log2(_ranks(p, k) + 1), p.hits.above, p.hits.slots(k))


@metric("ndcg")
def ndcg(p: RelevantRanks, k: int) -> Fraction:
    """The sum of gain / log2(rank + 1) over the hits, as a share of its best possible value."""
    position = p.shape.position
    discount = np.log2(np.arange(p.relevant.max(initial=0)) + 2)
    best = np.where(position < k, p.ideal_gain / discount[position], 0)
    return dcg(p, k)[0], np.bincount(p.shape.owner, best, len(p.relevant))


def _ranks(p: RelevantRanks, k: int) -> Array:
    return np.arange(1, min(k, int(p.scored.max(initial=0))) + 1)


def sum_over_slots(weight_by_rank: Array, above: Array, slots: Array) -> Array:
    """The sum of the weights of the ranks from `above + 1` to `above + slots`."""
    running = np.concatenate(([0], np.cumsum(weight_by_rank)))
    start = np.minimum(above, len(weight_by_rank))
    # A single slot reads its weight directly, which spares it the rounding of a difference.
    single = np.append(weight_by_rank, 0)[start]
    return np.where(slots == 1, single, running[start + slots] - running[start])
