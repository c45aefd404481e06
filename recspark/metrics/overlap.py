"""How much a list differs from the reference model's. These need no truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric
from recspark.spec.errors import ConfigError


@metric("overlap", needs="reference")
def overlap(ranks: RelevantRanks, k: int) -> Fraction:
    """The items that the top k shares with the reference model's, over k.

    It is undefined where the reference model has no list.
    """
    shared = _shared_items(ranks, k)
    count = np.bincount(shared.lists, minlength=len(shared.reference_length))
    return np.where(shared.reference_length > 0, count, np.nan), k


@metric("rbo", needs="reference", takes=("p",))
def rank_biased_overlap(ranks: RelevantRanks, k: int, p: float = 0.9) -> Fraction:
    """The agreement with the reference model's top k, in which higher ranks count more.

    It is the extrapolated form of Webber, Moffat and Zobel (2010, equation 32), so equal lists
    have 1. Each rank counts p times as much as the one before.
    """
    if p >= 1:
        raise ConfigError(f"In rbo, p must be below 1, not {p:g}.")
    lists, depth, own_length, reference_length = _shared_items(ranks, k)
    size = len(own_length)
    short = np.minimum(own_length, reference_length)
    long = np.maximum(own_length, reference_length)
    # Running sums of p^d and of p^d / d, indexed by the last depth d.
    depths = np.arange(1, k + 1)
    weights = np.append(0, np.cumsum(p**depths))
    by_depth = np.append(0, np.cumsum(p**depths / depths))

    shared_at_long = np.bincount(lists, minlength=size)
    shared_at_short = np.bincount(lists, depth <= short[lists], size)
    observed = np.bincount(lists, by_depth[long[lists]] - by_depth[depth - 1], size)
    # The agreement at the end of the shorter list is taken to hold for its unseen ranks.
    agreement = shared_at_short / np.maximum(short, 1)
    unseen = weights[long] - weights[short] - short * (by_depth[long] - by_depth[short])
    tail = ((shared_at_long - shared_at_short) / np.maximum(long, 1) + agreement) * p**long
    value = (1 - p) / p * (observed + agreement * unseen) + tail
    return np.where(reference_length > 0, value, np.nan), 1


class _SharedItems(NamedTuple):
    """The items that are in both a model's top k and the reference model's."""

    lists: Array
    """`(shared,)`: the item's list."""
    depth: Array
    """`(shared,)`: the later of its two ranks, from which on both lists have it."""
    own_length: Array
    reference_length: Array
    """`(lists,)`: the lengths of the two models' lists, up to k."""


def _shared_items(ranks: RelevantRanks, k: int) -> _SharedItems:
    own, theirs = ranks.top, ranks.reference
    assert own is not None
    assert theirs is not None
    codes, ids = pd.factorize(np.append(own.ids, theirs.ids))
    keys = np.append(own.shape.owner, theirs.shape.owner) * len(ids) + codes
    index = pd.Index(keys[len(own.ids) :]).get_indexer(pd.Index(keys[: len(own.ids)]))
    # An item that the reference lacks has the index -1, and so the position k.
    depth = np.maximum(own.shape.position, np.append(theirs.shape.position, k)[index]) + 1
    is_shared = depth <= k
    return _SharedItems(
        lists=own.shape.owner[is_shared],
        depth=depth[is_shared],
        own_length=np.minimum(own.shape.lengths, k),
        reference_length=np.minimum(theirs.shape.lengths, k),
    )
