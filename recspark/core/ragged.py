"""Operations on many short rows of different lengths, held end to end in one flat array."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]

_LONG_ROW = 16
"""From this length, a search for each row is faster than a step for each value."""


@dataclass(frozen=True)
class Ragged:
    """The shape of a flat array: row i is the next `lengths[i]` values."""

    lengths: Array

    @classmethod
    def of(cls, owner: Array, rows: int) -> "Ragged":
        """Build from `owner`, the ascending `(values,)` row numbers, and the number of rows."""
        return cls(np.diff(np.searchsorted(owner, np.arange(rows + 1))))

    @cached_property
    def starts(self) -> Array:
        """`(rows,)`: the index at which the row begins in the flat array."""
        starts: Array = np.cumsum(self.lengths) - self.lengths
        return starts

    @cached_property
    def owner(self) -> Array:
        """`(values,)`: the row that the value is in."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def position(self) -> Array:
        """`(values,)`: the value's position in its row, from 0."""
        position: Array = np.arange(self.lengths.sum()) - np.repeat(self.starts, self.lengths)
        return position

    def slices(self) -> list[slice]:
        """Each row as a slice of the flat array."""
        ends = self.starts + self.lengths
        return list(map(slice, self.starts.tolist(), ends.tolist()))

    def take(self, rows: Array) -> tuple["Ragged", Array]:
        """Select rows by index. Returns their shape, and the indices of their values."""
        taken = Ragged(self.lengths[rows])
        index = np.repeat(self.starts[rows] - taken.starts, taken.lengths)
        index += np.arange(len(index))
        return taken, index

    def count(self, where: Array) -> Array:
        """`(rows,)`: how many of the row's values a mask, or an array of indices, selects."""
        index = np.flatnonzero(where) if where.dtype == bool else where
        if not len(index):
            return np.zeros(len(self.lengths), np.int64)
        if where.dtype == bool and len(where) > _LONG_ROW * len(self.lengths):
            return np.diff(np.searchsorted(index, self.starts), append=len(index))
        return np.bincount(self.owner.take(index), minlength=len(self.lengths))

    def argsort(self, values: Array) -> Array:
        """The indices that sort each row in ascending order and leave the rows in place."""
        if (bits := _bits_of(values)) is not None:
            places = int(self.lengths.max(initial=0)).bit_length()
            if self._width is None and bits + places + len(self.lengths).bit_length() < 63:
                # With its row above each value and its position below, one plain sort does.
                keys = (self.owner << bits | values) << places | self.position
                keys.sort()
                return np.asarray((keys & 2**places - 1) + np.repeat(self.starts, self.lengths))
        order = np.empty(len(values), np.int64)
        for rows, inside, index, grid in self._grids(values):
            within = _argsort_rows(grid, bits)
            if inside is None:
                order[index] = (within + self.starts[rows, None]).ravel()
            else:
                real = within < self.lengths[rows, None]
                order[index] = (within + self.starts[rows, None])[real]
        return order

    def sort(self, values: Array) -> Array:
        """Sort each row's floats in ascending order, in under half the time of `argsort`."""
        if (values[1:] >= values[:-1]).all():  # As when all grades are 1.
            return values
        ascending = np.empty_like(values)
        for _, inside, index, grid in self._grids(values, np.inf):
            done = np.sort(grid, axis=1)
            ascending[index] = done.ravel() if inside is None else done[inside]
        return ascending

    def bisect(self, ascending: Array, rows: Array, wanted: Array, before: np.ufunc) -> Array:
        """Binary search: how many values of the row `rows[i]` come before `wanted[i]`.

        Each row of `ascending` must be sorted. `before` is `np.less` or `np.less_equal`.
        """
        starts, lengths = self.starts[rows] - 1, self.lengths[rows]
        count = np.zeros(len(rows), np.int64)
        for bit in reversed(range(int(lengths.max(initial=0)).bit_length())):
            tried = np.minimum(count + 2**bit, lengths)
            count = np.where(before(ascending[starts + tried], wanted), tried, count)
        return count

    def cumprod(self, values: Array) -> Array:
        """The running product along each row."""
        products = np.empty(len(values))
        for _, inside, index, grid in self._grids(values):
            running = np.cumprod(grid, axis=1)
            products[index] = running.ravel() if inside is None else running[inside]
        return products

    @cached_property
    def _width(self) -> int | None:
        """The length of all rows that are not empty, if they have the same."""
        width = int(self.lengths.max(initial=0))
        return width if np.count_nonzero(self.lengths) * width == self.lengths.sum() else None

    def _grids(
        self, values: Array, padding: float = 0
    ) -> Iterator[tuple[Array, Array | None, Array | slice, Array]]:
        """Rows of similar length as 2-D grids, which NumPy sorts far faster than a lexsort.

        Yields the rows, the grid's real cells (None for all), where those stand in `values`, and
        the padded grid. At least half of a grid's cells are real, so one very
        long row does not widen the others.
        """
        if not len(values):
            return
        filled = np.flatnonzero(self.lengths)
        if self._width:
            yield filled, None, slice(None), values.reshape(-1, self._width)
            return
        is_one_grid = len(filled) * self.lengths.max() < 2 * len(values)
        size_class = np.zeros(len(filled)) if is_one_grid else np.frexp(self.lengths[filled])[1]
        for size in np.unique(size_class):
            rows = filled[size_class == size]
            inside = np.arange(self.lengths[rows].max()) < self.lengths[rows, None]
            index = slice(None) if is_one_grid else self.take(rows)[1]
            grid = np.full(inside.shape, padding, values.dtype)
            grid[inside] = values[index]
            yield rows, inside, index, grid


def _bits_of(values: Array) -> int | None:
    """How many bits the values need, if they are integers and none is negative."""
    if values.dtype.kind != "i" or values.min(initial=0) < 0:
        return None
    return int(values.max(initial=0)).bit_length()


def _argsort_rows(grid: Array, value_bits: int | None) -> Array:
    """`np.argsort(grid, axis=1)`, made faster for small integers.

    Those are shifted left and get their column in the low bits, so that a plain sort does.
    """
    bits = grid.shape[1].bit_length()
    if value_bits is None or value_bits + bits > 63:
        return np.argsort(grid, axis=1)
    keys: Array = grid.astype(np.int32 if value_bits + bits < 32 else np.int64)
    keys <<= bits
    keys |= np.arange(grid.shape[1], dtype=keys.dtype)
    keys.sort(axis=1)
    keys &= 2**bits - 1
    return keys


def stable_order(codes: Array, count: int) -> Array:
    """A stable argsort of codes below `count`. Up to 16 bits, NumPy sorts them by radix."""
    if count <= 2**16:
        return np.argsort(codes.astype(np.uint16), kind="stable")
    bits = len(codes).bit_length()
    if count << bits >= 2**63:
        return np.argsort(codes, kind="stable")
    # With each index in the low bits of its code, the much faster plain sort is stable.
    keys: Array = np.sort(codes.astype(np.int64) << bits | np.arange(len(codes)))
    keys &= 2**bits - 1
    return keys


def spans(sizes: Array, limit: int) -> list[slice]:
    """Cut rows into slices whose sizes add up to about `limit`. A larger row ends its slice."""
    size_before = np.cumsum(sizes) - sizes
    return runs(size_before // limit).slices()


def run_starts(*keys: Array) -> Array:
    """A mask of the places where any of the parallel, sorted `keys` takes a new value."""
    new = np.zeros(len(keys[0]), bool)
    new[:1] = True
    for key in keys:
        new[1:] |= key[1:] != key[:-1]
    return new


def runs(*keys: Array) -> Ragged:
    """The shape whose rows are the runs of equal values in the parallel, sorted `keys`."""
    return Ragged(np.diff(np.flatnonzero(run_starts(*keys)), append=len(keys[0])))


def distinct(values: Array) -> Array:
    """The distinct integers, in any order."""
    if (flagged := _flags(values)) is None:
        return np.asarray(pd.unique(values))
    low, is_present = flagged
    return np.asarray(np.flatnonzero(is_present) + low)


def numbered(values: Array) -> tuple[Array, Array]:
    """The distinct integers in ascending order, and the index of each value among them."""
    if (flagged := _flags(values)) is None:
        ascending, index = np.unique(values, return_inverse=True)
        return ascending, index
    low, is_present = flagged
    present = np.flatnonzero(is_present)
    numbers = np.empty(len(is_present), np.int64)
    numbers[present] = np.arange(len(present))
    return present + low, numbers.take(values - low)


def _flags(values: Array) -> tuple[int, Array] | None:
    """The lowest integer, and whether each from there on occurs. None if their range is wide.

    In a narrow range, flags are faster than hashing or sorting.
    """
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if high - low > 8 * len(values):
        return None
    is_present = np.zeros(high - low + 1, bool)
    is_present[values - low] = True
    return low, is_present


def find(ascending: Array, wanted: Array) -> Array:
    """The index of each wanted value in an ascending array, or -1."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    index = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[index] == wanted, index, -1)
