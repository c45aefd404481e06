"""Metrics that add up over a list's hits, which are the relevant items that the model ranked.

In the formulas, a list has R relevant items, and h of them are in the top k. A tie stands for all
of its orders, each as likely as the next, and every formula is the exact expectation over them
(McSherry and Najork, 2008).
"""

import numpy as np

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.first_hit import harmonic_numbers, hit_rate
from recspark.metrics.registry import Fraction, metric


def hits_in_top(ranks: RelevantRanks, k: int | Array) -> Array:
    """`(lists,)`: the expected number of hits in the top k. `k` is a number, or `(hits,)`."""
    return ranks.hits.total(ranks.hits.slots(k) / ranks.hits.tied)


@metric("precision")
def precision(ranks: RelevantRanks, k: int) -> Fraction:
    """The share of the top k that is relevant: h / k, or by convention over a shorter list.

    With `precision_denominator: list_length`, it is h / min(k, the number of ranked items).
    """
    by_length = ranks.conventions.precision_denominator == "list_length"
    return hits_in_top(ranks, k), np.minimum(ranks.scored, k) if by_length else k


@metric("recall")
def recall(ranks: RelevantRanks, k: int) -> Fraction:
    """The share of the relevant items in the top k: h / R, or by convention h / min(k, R).

    The convention `recall_denominator` chooses between the two.
    """
    capped = ranks.conventions.recall_denominator == "min_k_relevant"
    return hits_in_top(ranks, k), np.minimum(ranks.relevant, k) if capped else ranks.relevant


@metric("f1")
def f1(ranks: RelevantRanks, k: int) -> Fraction:
    """2h / (k + R): the harmonic mean of precision and recall, with their denominators."""
    hits, shown = precision(ranks, k)
    return 2 * hits, shown + recall(ranks, k)[1]


@metric("r_precision", cut="none")
def r_precision(ranks: RelevantRanks) -> Fraction:
    """The hits in the top R, over R.

    This is precision@R, and so also recall@R.
    """
    return hits_in_top(ranks, ranks.relevant[ranks.hits.shape.owner]), ranks.relevant


@metric("accuracy", needs="candidates")
def accuracy(ranks: RelevantRanks, k: int) -> Fraction:
    """The relevant candidates in the top k and the others outside it, over all candidates.

    It is (true positives + true negatives) / candidates. A user without a list scores 0, or showing
    nothing would be the surest way to score well.
    """
    hits = hits_in_top(ranks, k)
    others = ranks.scored - ranks.hits.shape.lengths + ranks.unscored_other
    right = hits + others - (np.minimum(ranks.scored, k) - hits)
    candidates = ranks.scored + ranks.unscored_relevant + ranks.unscored_other
    return np.where(ranks.scored > 0, right, 0), candidates


@metric("map")
def average_precision(ranks: RelevantRanks, k: int) -> Fraction:
    """The sum of precision at each hit, over min(k, R), R or h.

    AP@k = sum(precision@rank) over the hits in the top k, divided as `ap_denominator` says. A hit
    in slot j of its tie has above it the hits above the tie and, on average, the share (j - 1) /
    (tied - 1) of the tie's other hits.
    """
    hits = ranks.hits
    slots = hits.slots(k)
    reciprocal = sum_over_slots(1 / _ranks_up_to(ranks, k), hits.above, slots)
    density = (hits.relevant_tied - 1) / np.maximum(hits.tied - 1, 1)
    from_tie = density * (slots - (hits.above + 1) * reciprocal)
    total = hits.total(((hits.relevant_above + 1) * reciprocal + from_tie) / hits.tied)
    if ranks.conventions.ap_denominator == "hits":
        found = hits_in_top(ranks, k)
        if ranks.shuffled:
            total = _precision_at_hits(ranks, k, found) * found
        return total, found
    capped = ranks.conventions.ap_denominator == "min_k_relevant"
    return total, np.minimum(ranks.relevant, k) if capped else ranks.relevant


def _precision_at_hits(ranks: RelevantRanks, k: int, found: Array) -> Array:
    """The expected mean precision at the hits of a shuffled list, which is 0 without a hit.

    With h > 0 hits in m slots it is (H(m) + (h - 1)(m - H(m)) / (m - 1)) / m, and so linear in h.
    """
    slots = np.clip(ranks.scored, 1, k)
    harmonic = harmonic_numbers(int(slots.max(initial=0)))[slots]
    slope = (slots - harmonic) / np.maximum(slots - 1, 1)
    return np.asarray((hit_rate(ranks, k)[0] * (harmonic - slope) + found * slope) / slots)


@metric("dcg", normalised=False)
def dcg(ranks: RelevantRanks, k: int) -> Fraction:
    """The sum of gain / log2(rank + 1) (Järvelin and Kekäläinen, 2002).

    The sum is over the hits in the top k. By the convention `gain`, an item's gain is 1, its grade,
    or 2^grade - 1.
    """
    return ranks.hits.total(ranks.hits.gain * discounts(ranks, k) / ranks.hits.tied), 1


def discounts(ranks: RelevantRanks, k: int) -> Array:
    """`(hits,)`: the sum of 1 / log2(rank + 1) over the hit's possible ranks in the top k."""
    return sum_over_slots(
        1 / np.log2(_ranks_up_to(ranks, k) + 1), ranks.hits.above, ranks.hits.slots(k)
    )


@metric("ndcg")
def ndcg(ranks: RelevantRanks, k: int) -> Fraction:
    """The sum of gain / log2(rank + 1) over the hits, as a share of its best possible value.

    NDCG@k = DCG@k / IDCG@k, where the ideal list has all relevant items, highest gain first
    (Järvelin and Kekäläinen, 2002).
    """
    position = ranks.shape.position
    discount = np.log2(np.arange(ranks.relevant.max(initial=0)) + 2)
    best = np.where(position < k, ranks.ideal_gain / discount[position], 0)
    return dcg(ranks, k)[0], np.bincount(ranks.shape.owner, best, len(ranks.relevant))


def _ranks_up_to(ranks: RelevantRanks, k: int) -> Array:
    """1, 2, ... up to k, or to the length of the longest list if that is less."""
    return np.arange(1, min(k, int(ranks.scored.max(initial=0))) + 1)


def sum_over_slots(weight_by_rank: Array, above: Array, slots: Array) -> Array:
    """`(hits,)`: the sum of the weights of the ranks from `above + 1` to `above + slots`."""
    running = np.concatenate(([0], np.cumsum(weight_by_rank)))
    start = np.minimum(above, len(weight_by_rank))
    # A single slot reads its weight directly, which spares it the rounding of a difference.
    single = np.append(weight_by_rank, 0)[start]
    return np.where(slots == 1, single, running[start + slots] - running[start])
