"""Random bits from keys, so that no partitioning changes a draw."""

import numpy as np

from recspark.core.ragged import Array


def mix(bits: Array) -> Array:
    """Scramble uint64 values into random-looking ones, with the finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def salts(count: int) -> Array:
    """`(count,)` fixed, unrelated uint64 values, for drawing several hashes from one key."""
    return mix(np.arange(1, count + 1, dtype=np.uint64))


def shard_of(items: Array) -> Array:
    """Spread item keys evenly over the shards 0 to 63."""
    return np.asarray(mix(items.view(np.uint64)) >> np.uint64(58)).astype(np.int64)
