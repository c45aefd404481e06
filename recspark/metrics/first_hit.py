"""Metrics that depend only on the rank of a user's first hit."""

import numpy as np

from recspark.kernels.placements import Placements
from recspark.kernels.ragged import Array, Ragged
from recspark.metrics.registry import MAX_K, Fraction, metric


@metric("hit_rate")
def hit_rate(p: Placements, k: int) -> Fraction:
    """1 if the top k holds a relevant item."""
    user, _, chance = _first_hit(p, k)
    return np.bincount(user, chance, len(p.relevant)), 1


@metric("mrr", cut="optional")
def reciprocal_rank(p: Placements, k: int = MAX_K) -> Fraction:
    """1 / the rank of the first hit, and 0 without one."""
    user, rank, chance = _first_hit(p, k)
    return np.bincount(user, chance / rank, len(p.relevant)), 1


def _first_hit(p: Placements, k: int) -> tuple[Array, Array, Array]:
    """Every (user, rank, chance) at which a first hit can stand in the top k.

    In a tie of t items, r of them relevant, slot j (from 0) holds the first hit if the slots
    before it all missed and it then draws one of the r from the t - j that are left.
    """
    hits = p.hits
    users = np.flatnonzero(hits.shape.lengths)
    first = hits.shape.starts[users]
    tied, relevant = hits.tied[first], hits.relevant_tied[first]
    slots = Ragged(np.minimum(hits.slots(k)[first], tied - relevant + 1))

    left, wanted = tied[slots.owner] - slots.position, relevant[slots.owner]
    previous_missed = np.where(slots.position == 0, 1, 1 - wanted / (left + 1))
    chance = slots.cumprod(previous_missed) * wanted / left
    return users[slots.owner], hits.above[first][slots.owner] + slots.position + 1, chance
