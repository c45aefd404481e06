"""Embeddings as matrices, and the one definition of a score.

A score is the dot product of two float32 vectors, summed in float64 and rounded to float32. BLAS
rounds differently from one place in a matrix to the next, so its products only settle comparisons
that lie outside their error bound. `exact_scores` settles the rest. Ranks therefore do not depend
on blocks, batches or machines.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.ragged import Array, Ragged, stable_order
from recspark.models.factors.loops import STRETCH

TILE_USERS, TILE_ITEMS = 512, 2048
_MANY_PAIRS = 16_384
_PRODUCTS_AT_ONCE = 65_536


@dataclass(frozen=True)
class VectorLayout:
    """How stored factors become vectors whose plain dot product is the score.

    Biases ride in extra dimensions. The last is always the user's bias against an item's 1.
    """

    dimensions: int
    cosine: bool
    item_bias: bool

    @property
    def width(self) -> int:
        """The length of a vector, with the biases."""
        return self.dimensions + 1 + self.item_bias

    def users(self, factors: Array, biases: Array) -> Array:
        """`(users, width)` vectors, from `(users, dimensions)` factors and `(users,)` biases."""
        ones = [np.ones(len(biases))] if self.item_bias else []
        return self._matrix(factors, [*ones, biases])

    def items(self, factors: Array, biases: Array) -> Array:
        """`(items, width)` vectors, from `(items, dimensions)` factors and `(items,)` biases."""
        own = [biases] if self.item_bias else []
        return self._matrix(factors, [*own, np.ones(len(biases))])

    def _matrix(self, factors: Array, extra: list[Array]) -> Array:
        matrix = np.empty((len(factors), self.width), np.float32)
        plain = matrix[:, : self.dimensions]
        plain[:] = factors
        if self.cosine:
            length = norms(plain)
            plain /= np.where(length > 0, length, 1)[:, None]
        matrix[:, self.dimensions :] = np.column_stack(extra)
        return matrix


def norms(matrix: Array) -> Array:
    """The Euclidean norm of each row."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64)))


def exact_scores(users: Array, rows: Array, items: Array, columns: Array) -> Array:
    """The score of each pair of `users[rows]` and `items[columns]`."""
    scores = np.empty(len(rows), np.float32)
    step = max(_PRODUCTS_AT_ONCE // users.shape[1], 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        products = users.take(rows[part], axis=0).astype(np.float64)
        products *= items.take(columns[part], axis=0)
        scores[part] = products.sum(axis=1)
    return scores


def _whole_stretches(columns: int) -> int:
    return -(-columns // STRETCH) * STRETCH


@dataclass(frozen=True)
class ItemBlock:
    """Some of a model's items, each of which is a column of the score matrix."""

    ids: Array
    """`(columns,)`: the item's index among all of the model's, ascending."""
    vectors: Array
    """`(columns, width)`."""
    largest_norm: float
    """Among the vectors, without their last entries."""

    @classmethod
    def of(cls, ids: Array, vectors: Array) -> "ItemBlock":
        """Build from the items' indices and vectors."""
        return cls(ids, vectors, float(norms(vectors[:, :-1]).max(initial=0)))

    @property
    def nbytes(self) -> int:
        """The memory that the vectors take."""
        return self.vectors.nbytes

    def columns(self, ids: Array) -> Array:
        """The column of each item index, or -1 if the block lacks the item."""
        return np.asarray(self._columns.take(ids + 1, mode="clip"))

    def slack(self, users: Array) -> Array:
        """`(users,)`: a bound on how far a float32 product can be from the exact score."""
        rounding = (users.shape[1] + 4) * 2.0**-24
        spread = norms(users[:, :-1]) * self.largest_norm + np.abs(users[:, -1])
        return np.asarray(rounding * spread + 1e-35)

    def scores(self, users: Array, rows: Array, columns: Array) -> Array:
        """Like `exact_scores`. Among many pairs, those that must score the same are scored once."""
        if len(rows) <= _MANY_PAIRS:
            return exact_scores(users, rows, self.vectors, columns)
        indifferent = (np.count_nonzero(users[:, :-1], axis=1) == 0)[rows]
        if self._first_equal is None and not indifferent.any():
            return exact_scores(users, rows, self.vectors, columns)
        equal_column = columns if self._first_equal is None else self._first_equal[columns]
        equal_column = np.where(indifferent, 0, equal_column)
        inverse, pairs = pd.factorize(rows * len(self.ids) + equal_column)
        distinct_rows, distinct_columns = np.divmod(pairs, len(self.ids))
        return np.asarray(
            exact_scores(users, distinct_rows, self.vectors, distinct_columns)[inverse]
        )

    def tiles(
        self, users: Array, masked_rows: Array, masked_columns: Array, columns: slice = slice(None)
    ) -> Iterator[tuple[slice, int, Array]]:
        """Yield some columns' scores in tiles that fit the cache, as (rows, first column, tile).

        Masked cells, given in ascending order of row, are NaN. So are the spare columns that bring
        a tile's width to whole stretches. Each tile overwrites the one before.
        """
        start, end, _ = columns.indices(len(self.ids))
        # BLAS rearranges both sides of each product, which long vectors repay in larger tiles only.
        height = max(TILE_USERS, min(users.shape[1] // 2, 4 * TILE_USERS))
        tops = range(0, len(users), height)
        here = (masked_columns >= start) & (masked_columns < end)
        masked_rows, masked_columns = masked_rows[here], masked_columns[here]
        strip = (masked_columns - start) // TILE_ITEMS
        firsts = range(start, end, TILE_ITEMS)
        order = stable_order(strip, len(firsts))
        masked_rows, masked_columns = masked_rows[order], masked_columns[order]
        tile_of_cell = strip[order] * len(tops) + masked_rows // height
        masks = iter(Ragged.of(tile_of_cell, len(firsts) * len(tops)).slices())

        buffer = np.empty(height * _whole_stretches(TILE_ITEMS), users.dtype)
        for first in firsts:
            items = self.vectors[first : min(first + TILE_ITEMS, end)].T.astype(
                users.dtype, copy=False
            )
            real, width = items.shape[1], _whole_stretches(items.shape[1])
            for top in tops:
                some, masked = users[top : top + height], next(masks)
                tile = buffer[: len(some) * width].reshape(len(some), width)
                np.matmul(some, items, out=tile[:, :real])
                tile[:, real:] = np.nan
                tile[masked_rows[masked] - top, masked_columns[masked] - first] = np.nan
                yield slice(top, top + len(some)), first, tile

    @cached_property
    def _columns(self) -> Array:
        """The column of item index i, at i + 1. Both ends hold -1, for indices out of range."""
        columns = np.full(self.ids.max(initial=0) + 3, -1, np.int32)
        columns[self.ids + 1] = np.arange(len(self.ids))
        return columns

    @cached_property
    def _first_equal(self) -> Array | None:
        """For each column, an earlier one with the same vector, or itself. None if all differ."""
        weights = np.sqrt(np.arange(2, self.vectors.shape[1] + 2, dtype=np.float32))
        codes, distinct = pd.factorize(np.einsum("ij,j->i", self.vectors, weights))
        columns = np.arange(len(codes))
        first = np.empty(len(distinct), np.int64)
        first[codes[::-1]] = columns[::-1]
        alike = np.flatnonzero(first[codes] != columns)
        equal = alike[(self.vectors[alike] == self.vectors[first[codes[alike]]]).all(axis=1)]
        columns[equal] = first[codes[equal]]
        return columns if len(equal) else None
