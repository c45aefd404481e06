"""The loops that visit every score of a factor model: in NumPy, and for the optional Numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from recspark.core.ragged import Array

STRETCH = 512
"""Counts are kept for each stretch of this many columns. A tile's width is a multiple of it."""

DROPPED_BITS = 11
"""A score's bin is its float32 bits without this many of the lowest."""

WORTH_COMPILING = 20_000_000
"""A worker takes a second or two to compile the loops, which fewer scores do not repay."""

_GLANCE = 64
"""So many cells are compared at once, to see whether any reaches a limit."""


@contextmanager
def _short_buffer() -> Iterator[None]:
    """NumPy copies rows that are shorter than its buffer, which triples a comparison's time."""
    previous = np.setbufsize(STRETCH)
    try:
        yield
    finally:
        np.setbufsize(previous)


def cells_from(tile: Array, limits: Array) -> Array:
    """The flat indices of the cells of a `(rows, columns)` tile that reach their row's limit."""
    with _short_buffer():
        return np.flatnonzero(tile >= limits[:, None])


def count_above(tile: Array, filled: Array, upper: Array, lower: Array) -> Array:
    """Count the scores above `upper`, and those from `lower` up: `(2, rows, slots, stretches)`.

    `tile` is `(rows, columns)`, and `upper` and `lower` are `(rows, slots)`. Row i uses only its
    first `filled[i]` slots, and fuller rows come first.
    """
    counts = np.zeros((2, *upper.shape, tile.shape[1] // STRETCH), np.int32)
    mask = np.empty(tile.shape, bool)
    with _short_buffer():
        for slot in range(filled[0]):
            some = slice(np.count_nonzero(filled > slot))
            np.greater(tile[some], upper[some, slot, None], out=mask[some])
            counts[0, some, slot] = _count_stretches(mask[some])
            np.greater_equal(tile[some], lower[some, slot, None], out=mask[some])
            counts[1, some, slot] = _count_stretches(mask[some])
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


def _cells_from_for_numba(tile: Array, limits: Array) -> Array:
    """`cells_from` without a mask. It is only fast once compiled."""
    found, count = np.empty(tile.size + 1, np.int32), 0
    for row in range(len(tile)):
        limit = limits[row]
        for start in range(0, tile.shape[1], _GLANCE):
            cells = tile[row, start:]
            reaching = np.int32(0)
            for column in range(_GLANCE):
                reaching = np.int32(reaching + (cells[column] >= limit))
            if reaching:
                for column in range(_GLANCE):
                    found[count] = row * tile.shape[1] + start + column
                    count += cells[column] >= limit
    return found[:count]


def _count_above_for_numba(tile: Array, filled: Array, upper: Array, lower: Array) -> Array:
    """`count_above` in one pass over the tile. It is only fast once compiled."""
    stretches = tile.shape[1] // STRETCH
    counts = np.zeros((2, upper.shape[0], upper.shape[1], stretches), np.int32)
    for row in range(len(tile)):
        for stretch in range(stretches):
            cells = tile[row, stretch * STRETCH :]
            for slot in range(filled[row]):
                high, low = upper[row, slot], lower[row, slot]
                # Sums of 32 bits fill twice as many lanes of a vector as Numba's default.
                above = near = np.int32(0)
                for column in range(STRETCH):
                    above = np.int32(above + (cells[column] > high))
                    near = np.int32(near + (cells[column] >= low))
                counts[0, row, slot, stretch], counts[1, row, slot, stretch] = above, near
    return counts


def _count_leading_bits_for_numba(scores: Array, counts: Array) -> None:
    """`count_leading_bits` without a temporary array. It is only fast once compiled."""
    bits = scores.view(np.uint32)
    whole = len(bits) // 4 * 4
    for at in range(whole // 4):
        # Reading four scores before any count is written takes half the time of one by one.
        for score in (bits[4 * at], bits[4 * at + 1], bits[4 * at + 2], bits[4 * at + 3]):
            counts[np.uint64(score >> DROPPED_BITS)] += 1
    for cell in range(whole, len(bits)):
        counts[np.uint64(bits[cell] >> DROPPED_BITS)] += 1


class Loops(NamedTuple):
    """One implementation of the loops."""

    count_above: Callable[[Array, Array, Array, Array], Array]
    count_leading_bits: Callable[[Array, Array], None]
    cells_from: Callable[[Array, Array], Array]


def loops_for(scores: int) -> Loops:
    """The faster implementation for that many scores."""
    if scores >= WORTH_COMPILING:
        with suppress(ImportError):
            return _compiled_loops()
    return Loops(count_above, count_leading_bits, cells_from)


@cache
def _compiled_loops() -> Loops:
    """Cached, so that a worker compiles each loop only once."""
    from numba import njit

    return Loops(
        njit()(_count_above_for_numba),
        njit()(_count_leading_bits_for_numba),
        njit()(_cells_from_for_numba),
    )
