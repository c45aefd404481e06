"""Metrics that depend only on the rank of a user's first hit."""

from collections.abc import Callable

import numpy as np

from recspark.core.ragged import Array, Ragged, spans
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import MAX_K, Fraction, metric

_SLOTS_AT_ONCE = 1_000_000


@metric("hit_rate")
def hit_rate(p: RelevantRanks, k: int) -> Fraction:
    """1 if the top k holds a relevant item."""
    return expected_at_first_hit(p, k, np.ones_like), 1


@metric("mrr", cut="optional")
def reciprocal_rank(p: RelevantRanks, k: int = MAX_K) -> Fraction:
    """1 / the rank of the first hit, and 0 without one."""
    if p.shuffled and k >= p.scored.max(initial=0):
        return _by_chance(p.scored, p.hits.shape.lengths), 1
    return expected_at_first_hit(p, k, lambda rank: 1 / rank), 1


def _by_chance(items: Array, hits: Array) -> Array:
    """With r hits among n shuffled items, r (H(n) - H(r - 1)) / (n - r + 1), for harmonic H."""
    harmonic = harmonic_numbers(int(items.max(initial=0)))
    return np.asarray(hits * (harmonic[items] - harmonic[hits - 1]) / (items - hits + 1))


def harmonic_numbers(last: int) -> Array:
    """0, 1, 1 + 1/2, and so on, up to the sum that ends in 1 / `last`."""
    return np.append(0, np.cumsum(1 / np.arange(1, last + 1)))


def expected_at_first_hit(p: RelevantRanks, k: int, worth: Callable[[Array], Array]) -> Array:
    """Each user's expected worth of the first hit's rank, or 0 if it is not in the top k.

    In a tie of t items, r of them relevant, slot j (from 0) holds the first hit if the slots
    before it all missed and it then draws one of the r from the t - j that are left. A tie can span
    a whole catalogue, so users are taken a bounded number of slots at a time.
    """
    hits, values = p.hits, np.zeros(len(p.relevant))
    users = np.flatnonzero(hits.shape.lengths)
    first = hits.shape.starts[users]
    ties = {"user": users, "above": hits.above[first], "tied": hits.tied[first]}
    ties["relevant"] = hits.relevant_tied[first]
    ties["slots"] = np.minimum(hits.slots(k)[first], ties["tied"] - ties["relevant"] + 1)
    for some in spans(ties["slots"], _SLOTS_AT_ONCE):
        tie = {name: column[some] for name, column in ties.items()}
        slots = Ragged(tie["slots"])
        left, wanted = tie["tied"][slots.owner] - slots.position, tie["relevant"][slots.owner]
        previous_missed = np.where(slots.position == 0, 1, 1 - wanted / (left + 1))
        chance = slots.cumprod(previous_missed) * wanted / left
        rank = tie["above"][slots.owner] + slots.position + 1
        values[tie["user"]] = np.bincount(slots.owner, chance * worth(rank), len(slots.lengths))
    return values
