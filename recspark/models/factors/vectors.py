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

from recspark.core.ragged import Array
from recspark.models.factors.loops import STRETCH

TILE_USERS, TILE_ITEMS = 512, 2048
_PAIRS_AT_ONCE = 4096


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
    for start in range(0, len(rows), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        products = np.multiply(users[rows[part]], items[columns[part]], dtype=np.float64)
        scores[part] = products.sum(axis=1)
    return scores


@dataclass(frozen=True)
class ItemBlock:
    """Some of a model's items, each of which is a column of the score matrix."""

    ids: Array
    """`(columns,)`: the item's index among all of the model's, ascending."""
    vectors: Array
    """`(columns, width)`."""

    def columns(self, ids: Array) -> Array:
        """The column of each item index, or -1 if the block lacks the item."""
        return np.asarray(self._columns.take(ids + 1, mode="clip"))

    def slack(self, users: Array) -> Array:
        """`(users,)`: a bound on how far a float32 product can be from the exact score."""
        rounding = (users.shape[1] + 4) * 2.0**-24
        spread = norms(users[:, :-1]) * self._largest_norm + np.abs(users[:, -1])
        return np.asarray(rounding * spread + 1e-35)

    def scores(self, users: Array, rows: Array, columns: Array) -> Array:
        """Like `exact_scores`. Among many pairs, those that must score the same are scored once."""
        if len(rows) <= 4 * _PAIRS_AT_ONCE:
            return exact_scores(users, rows, self.vectors, columns)
        indifferent = norms(users[:, :-1]) == 0
        equal_column = np.where(indifferent[rows], 0, self._first_equal[columns])
        inverse, pairs = pd.factorize(rows * len(self.ids) + equal_column)
        distinct_rows, distinct_columns = np.divmod(pairs, len(self.ids))
        return np.asarray(
            exact_scores(users, distinct_rows, self.vectors, distinct_columns)[inverse]
        )

    def tiles(
        self, users: Array, masked_rows: Array, masked_columns: Array
    ) -> Iterator[tuple[slice, int, Array]]:
        """Yield the score matrix in tiles that fit the cache, as (rows, first column, tile).

        Masked cells, given in ascending order of row, are NaN. So are the spare columns that bring
        a tile's width to whole stretches. Each tile overwrites the one before.
        """
        for first in range(0, len(self.ids), TILE_ITEMS):
            real = self.vectors[first : first + TILE_ITEMS]
            width = -(-len(real) // STRETCH) * STRETCH
            items = np.full((real.shape[1], width), np.nan, users.dtype)
            items[:, : len(real)] = real.T
            here = (masked_columns >= first) & (masked_columns < first + TILE_ITEMS)
            rows, columns = masked_rows[here], masked_columns[here] - first
            buffer = np.empty((TILE_USERS, items.shape[1]), users.dtype)
            for start in range(0, len(users), TILE_USERS):
                some = users[start : start + TILE_USERS]
                with np.errstate(invalid="ignore"):
                    tile = np.matmul(some, items, out=buffer[: len(some)])
                masked = slice(*np.searchsorted(rows, [start, start + TILE_USERS]))
                tile[rows[masked] - start, columns[masked]] = np.nan
                yield slice(start, start + len(some)), first, tile

    @cached_property
    def _columns(self) -> Array:
        """The column of item index i, at i + 1. Both ends hold -1, for indices out of range."""
        columns = np.full(self.ids.max(initial=0) + 3, -1, np.int32)
        columns[self.ids + 1] = np.arange(len(self.ids))
        return columns

    @cached_property
    def _largest_norm(self) -> float:
        return float(norms(self.vectors[:, :-1]).max(initial=0))

    @cached_property
    def _first_equal(self) -> Array:
        """For each column, the first with the same vector."""
        whole = self.vectors.view(np.dtype((np.void, self.vectors.strides[0]))).ravel()
        _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
        return np.asarray(first[inverse])
