"""Each user's set of items, in a form in which set operations cover a whole batch at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.ragged import Array, Ragged, find, run_starts


@dataclass(frozen=True)
class ItemRows:
    """Users' items as they arrive, in any order and with repeats, each with a score or grade."""

    shape: Ragged
    items: Array
    values: Array


@dataclass(frozen=True)
class ItemSet:
    """Distinct (user, item) pairs in ascending order of `keys`, which is by user, then item."""

    shape: Ragged
    keys: Array
    values: Array
    origin: Array
    """The index, in the `ItemRows`, of the row that each pair came from."""

    def where(self, keep: Array) -> "ItemSet":
        """The pairs that a mask selects."""
        if keep.all():
            return self
        shape = Ragged(self.shape.lengths - self.shape.count(~keep))
        return ItemSet(shape, self.keys[keep], self.values[keep], self.origin[keep])

    def within(self, other: "ItemSet") -> Array:
        """A mask of the pairs that `other` has too."""
        if not len(other.keys):
            return np.zeros(len(self.keys), bool)
        if len(self.keys) <= len(other.keys):
            return find(other.keys, self.keys) >= 0
        shared = np.zeros(len(self.keys), bool)
        index = find(self.keys, other.keys)
        shared[index[index >= 0]] = True
        return shared


def item_sets(inputs: Sequence[ItemRows], *, in_id_order: bool) -> list[ItemSet]:
    """Sets with comparable keys. A repeated item keeps its highest value.

    Without `in_id_order`, the order of one user's items is arbitrary.
    """
    users = len(inputs[0].shape.lengths)
    codes, span = _encode([rows.items for rows in inputs], users, in_id_order)
    return [_distinct(rows, code, span) for rows, code in zip(inputs, codes, strict=True)]


def _encode(ids: list[Array], users: int, in_id_order: bool) -> tuple[list[Array], int]:
    """Ids as integers from 0 to below a span so small that user * span + code cannot overflow."""
    present = [part for part in ids if len(part)]
    if not present:
        return [np.empty(0, np.int64) for _ in ids], 1
    if present[0].dtype.kind == "i":
        low = min(int(part.min()) for part in present)
        span = max(int(part.max()) for part in present) - low + 1
        if span * users < 2**62:
            return [part.astype(np.int64, copy=False) - low for part in ids], span
    codes, distinct = pd.factorize(np.concatenate(present), sort=in_id_order)
    return np.split(codes, np.cumsum([len(part) for part in ids])[:-1]), len(distinct)


def _distinct(rows: ItemRows, codes: Array, span: int) -> ItemSet:
    order, lengths = rows.shape.argsort(codes), rows.shape.lengths
    keys = codes[order] + np.repeat(np.arange(len(lengths)) * span, lengths)
    first = run_starts(keys)
    if not first.all():
        order = order[np.lexsort((-rows.values[order], keys))]
    return ItemSet(rows.shape, keys, rows.values[order], order).where(first)
