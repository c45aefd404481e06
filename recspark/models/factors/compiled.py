"""The loops of `loops.py` for Numba. They give the same counts, in one pass over a tile."""

import numpy as np
from numba import njit

from recspark.core.ragged import Array
from recspark.models.factors.loops import DROPPED_BITS, STRETCH


@njit()
def count_above(tile: Array, filled: Array, upper: Array, lower: Array) -> Array:
    """See `loops.count_above`."""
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


@njit()
def count_leading_bits(scores: Array, counts: Array) -> None:
    """See `loops.count_leading_bits`."""
    bits = scores.view(np.uint32)
    for cell in range(len(bits)):
        counts[np.uint64(bits[cell] >> DROPPED_BITS)] += 1
