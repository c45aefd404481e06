"""How much a list differs from the reference model's. These need no truth."""

import numpy as np
import pandas as pd

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric
from recspark.spec.errors import ConfigError


@metric("overlap", needs="reference")
def overlap(p: RelevantRanks, k: int) -> Fraction:
    """The items that the top k shares with the reference model's, over k."""
    lists, _, _, theirs = _shared(p, k)
    return np.where(theirs > 0, np.bincount(lists, minlength=len(theirs)), np.nan), k


@metric("rbo", needs="reference", takes=("p",))
def rank_biased_overlap(relevant_ranks: RelevantRanks, k: int, p: float = 0.9) -> Fraction:
    """The agreement with the reference model's top k, in which higher ranks count more.

    It is the extrapolated form of Webber, Moffat and Zobel (2010, equation 32), so equal lists
    have 1. Each rank counts p times as much as the one before.
    """
    if p >= 1:
        raise ConfigError(f"In rbo, p must be below 1, not {p:g}.")
    lists, depth, own, theirs = _shared(relevant_ranks, k)
    short, long = np.minimum(own, theirs), np.maximum(own, theirs)
    ranks = np.arange(1, k + 1)
    plain, by_rank = (np.append(0, np.cumsum(p**ranks / over)) for over in (1, ranks))
    at_long, at_short, summed = (
        np.bincount(lists, part, len(own))
        for part in (None, depth <= short[lists], by_rank[long[lists]] - by_rank[depth - 1])
    )
    agreement = at_short / np.maximum(short, 1)
    beyond = plain[long] - plain[short] - short * (by_rank[long] - by_rank[short])
    rest = ((at_long - at_short) / np.maximum(long, 1) + agreement) * p**long
    return np.where(theirs > 0, (1 - p) / p * (summed + agreement * beyond) + rest, np.nan), 1


def _shared(p: RelevantRanks, k: int) -> tuple[Array, Array, Array, Array]:
    """Each shared item's list and the rank from which both have it; and both lists' lengths."""
    own, theirs = p.top, p.reference
    assert own is not None
    assert theirs is not None
    codes, ids = pd.factorize(np.append(own.ids, theirs.ids))
    keys = np.append(own.shape.owner, theirs.shape.owner) * len(ids) + codes
    index = pd.Index(keys[len(own.ids) :]).get_indexer(pd.Index(keys[: len(own.ids)]))
    depth = np.maximum(own.shape.position, np.append(theirs.shape.position, k)[index]) + 1
    lengths = (np.minimum(top.shape.lengths, k) for top in (own, theirs))
    return own.shape.owner[depth <= k], depth[depth <= k], next(lengths), next(lengths)
