"""Each list's set of items, in a form in which set operations cover a whole batch at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.batch import Column, Rows, Table, take
from recspark.core.ragged import Array, Ragged, find, run_starts


@dataclass(frozen=True)
class ItemSet:
    """The distinct items of each list, with a value such as a score or a grade.

    All arrays are `(pairs,)`, with an entry for each (list, item) pair, in ascending order of
    `keys`.
    """

    shape: Ragged
    keys: Array
    """The list's index times the span, plus the item's code. See `with_codes`."""
    values: Array
    origin: Array
    """The index, in `columns`, of the row that each pair came from."""
    columns: Table

    @classmethod
    def of(cls, rows: Rows, span: int, values: Array | None = None) -> "ItemSet":
        """Build from rows that have a `code` below `span`.

        `values` is `(rows,)`, and all 1 by default. A repeated item keeps its highest value.
        """
        codes, lengths = rows.columns["code"], rows.shape.lengths
        order = rows.shape.argsort(codes)
        keys = np.repeat(np.arange(len(lengths)) * span, lengths)
        keys += codes.take(order)
        first = run_starts(keys)
        if values is not None and not first.all():
            order = order[np.lexsort((-values[order], keys))]
        values = np.ones(len(order)) if values is None else values.take(order)
        return cls(rows.shape, keys, values, order, rows.columns).where(first)

    @cached_property
    def negated(self) -> Array:
        """Minus the values, sorted within each list, so that the highest value comes first."""
        return self.shape.sort(-self.values)

    def column(self, name: str) -> Column:
        """`(pairs,)`: a column's value in the row that each pair came from."""
        return take(self.columns[name], self.origin)

    @cached_property
    def ids(self) -> Array:
        """`(pairs,)`: the item's key."""
        return np.asarray(self.column("item"))

    def where(self, keep: Array) -> "ItemSet":
        """Keep the pairs that a `(pairs,)` mask selects."""
        if keep.all():
            return self
        index = np.flatnonzero(keep)
        keys, values, origin = (part.take(index) for part in (self.keys, self.values, self.origin))
        return ItemSet(Ragged(self.shape.count(keep)), keys, values, origin, self.columns)

    def with_columns(self, columns: Table) -> "ItemSet":
        """The same pairs and values beside other columns of the same rows, without a new sort."""
        other = replace(self, columns=columns)
        vars(other)["negated"] = self.negated
        return other

    def within(self, other: "ItemSet") -> Array:
        """`(pairs,)`: whether `other` has the pair too."""
        if other.keys is self.keys:  # As for the scores and the labels of one log.
            return np.ones(len(self.keys), bool)
        if len(other.keys) >= len(self.keys):
            return find(other.keys, self.keys) >= 0
        shared = np.zeros(len(self.keys), bool)
        index = find(self.keys, other.keys)
        shared[index[index >= 0]] = True
        return shared

    def union(self, other: "ItemSet") -> "ItemSet":
        """The pairs of both, with their items and no other column."""
        if not len(other.keys):
            return self
        more = other.without(self)
        keys = np.append(self.keys, more.keys)
        order = np.argsort(keys)
        return ItemSet(
            shape=Ragged(self.shape.lengths + more.shape.lengths),
            keys=keys[order],
            values=np.ones(len(keys)),
            origin=order,
            columns={"item": np.append(self.ids, more.ids)},
        )

    def without(self, other: "ItemSet") -> "ItemSet":
        """The pairs that `other` lacks."""
        return self.where(~self.within(other)) if len(other.keys) else self


def with_codes(inputs: Mapping[str, Rows], lists: int) -> tuple[dict[str, Rows], int]:
    """Give each input a column `code`, which numbers the items alike in all inputs.

    Returns the inputs and the span, which is above every code. It is small enough that
    `list * span + code` fits in 64 bits.
    """
    items = {name: rows.columns["item"] for name, rows in inputs.items() if "item" in rows.columns}
    # The truth and the models of one log share a column, and so its codes.
    ids = {id(column): column for column in items.values()}
    present = [part for part in ids.values() if len(part)]
    low = min((int(part.min()) for part in present), default=0)
    span = max((int(part.max()) for part in present), default=0) - low + 1
    if span * lists < 2**62:
        codes = [part - low if low else part for part in ids.values()]
    else:
        joined, distinct = pd.factorize(np.concatenate(present))
        codes = np.split(joined, np.cumsum([len(part) for part in ids.values()])[:-1])
        span = len(distinct)
    code_of = dict(zip(ids, codes, strict=True))
    coded = {
        name: replace(inputs[name], columns={**inputs[name].columns, "code": code_of[id(column)]})
        for name, column in items.items()
    }
    return {**inputs, **coded}, span
