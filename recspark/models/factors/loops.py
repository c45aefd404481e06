"""The two loops that visit every score of a factor model, in NumPy.

`compiled.py` has the same two for Numba, which is optional.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from recspark.core.ragged import Array

STRETCH = 512
"""Counts are kept for each stretch of this many columns. A tile's width is a multiple of it."""

DROPPED_BITS = 11

WORTH_COMPILING = 20_000_000
"""A worker takes a second or two to compile the loops, which fewer scores do not repay."""


def count_above(tile: Array, filled: Array, upper: Array, lower: Array) -> Array:
    """For each row, slot and stretch, the cells above `upper`, and those from `lower` up.

    A row uses its first `filled` slots, and fuller rows come first.
    """
    counts = np.zeros((2, *upper.shape, tile.shape[1] // STRETCH), np.int32)
    mask = np.empty(tile.shape, bool)
    # NumPy copies rows that are shorter than its buffer, which triples a comparison's time.
    previous = np.setbufsize(STRETCH)
    try:
        for slot in range(filled[0]):
            some = slice(np.count_nonzero(filled > slot))
            np.greater(tile[some], upper[some, slot, None], out=mask[some])
            counts[0, some, slot] = _count_stretches(mask[some])
            np.greater_equal(tile[some], lower[some, slot, None], out=mask[some])
            counts[1, some, slot] = _count_stretches(mask[some])
    finally:
        np.setbufsize(previous)
    return counts


def _count_stretches(mask: Array) -> Array:
    """The true cells of each stretch, added eight at a time as the bytes of 64-bit words."""
    lanes = mask.view(np.uint64).reshape(len(mask), -1, STRETCH // 8).sum(axis=2)
    even = np.uint64(0x00FF00FF00FF00FF)
    pairs = (lanes & even) + ((lanes >> np.uint64(8)) & even)
    return np.asarray((pairs * np.uint64(0x0001000100010001)) >> np.uint64(48))


def count_leading_bits(scores: Array, counts: Array) -> None:
    """Add 1 to `counts` at the leading bits of each float32 score."""
    bins = np.right_shift(scores.view(np.uint32), DROPPED_BITS, dtype=np.intp)
    # With a 1 of any other type, NumPy takes a path that is many times slower.
    np.add.at(counts, bins, counts.dtype.type(1))


class Loops(NamedTuple):
    """One implementation of the loops."""

    count_above: Callable[[Array, Array, Array, Array], Array]
    count_leading_bits: Callable[[Array, Array], None]


def loops_for(scores: int) -> Loops:
    """The faster implementation for that many scores."""
    if scores >= WORTH_COMPILING:
        with suppress(ImportError):
            from recspark.models.factors import compiled

            return Loops(compiled.count_above, compiled.count_leading_bits)
    return Loops(count_above, count_leading_bits)
