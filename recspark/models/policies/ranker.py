"""Policies in a task. They rank nothing, and have chances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.batch import Rows, Table
from recspark.core.index import ItemIndex
from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.rankers.context import BatchContext
from recspark.rankers.probabilities import (
    MAX_POSITION,
    TOLERANCE,
    ActionProbabilities,
    Actions,
    StochasticRanker,
    slots_of,
)
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts
from recspark.spec.errors import InputError


@dataclass
class LoggedRanker(Ranker):
    """The logging policy."""

    has_order = False

    def rank(self, context: BatchContext) -> Ranked:
        relevant, none = context.relevant, np.zeros(len(context.batch), np.int64)
        places = np.zeros((3, len(relevant.keys)), np.int64)
        placed = RelevantRanks(
            context.spec.conventions, relevant.shape, none, relevant.values, *places
        )
        scores = [ScoreCounts(none[:0], none[:0], none[:0], none[:0])]
        return Ranked(placed, none > 0, RowCounts.clean(none), none, none, lambda: scores)


@dataclass
class PolicyRanker(LoggedRanker, StochasticRanker):
    """Reads `item`, `value` and `slot` from the feed or the shared table called `name`."""

    name: str
    label: str

    @cached_property
    def _shared(self) -> "TableProbabilities":
        table = self.catalogue.tables.table(self.name, "item", "value", "slot")
        if not len(table["item"]):
            raise InputError(f"{self.label} has no rows.")
        return TableProbabilities(table, None, self.label)

    def probabilities(self, context: BatchContext) -> ActionProbabilities:
        if self.name in self.catalogue.tables:
            return self._shared
        rows = context.rows(self.name)
        return TableProbabilities(rows.columns, rows.shape.owner, self.label)


class TableProbabilities(ActionProbabilities):
    """Probabilities for each list or, without `lists`, for all. A cell is a list and a slot."""

    def __init__(self, table: Table, lists: Array | None, label: str) -> None:
        self._by_list, self._item, self._value = lists is not None, table["item"], table["value"]
        self._slot, self._items = (
            slots_of(table, label),
            ItemIndex(np.asarray(pd.unique(self._item))),
        )
        if len(odd := self._value[~((self._value >= 0) & (self._value <= 1))]):
            raise InputError(f"{label} has the probability {odd[0]:g}. Give numbers from 0 to 1.")
        owner = 0 * self._slot if lists is None else lists
        self._cell, cells = pd.factorize(owner * (MAX_POSITION + 1) + self._slot)
        self._cells = ItemIndex(np.asarray(cells))
        keys = self._cell * len(self._items) + self._items.find(self._item)
        self._keys = pd.Index(keys)
        whose = " for one user or request" if self._by_list else ""
        if not self._keys.is_unique:
            raise InputError(
                f"{label} has an item twice at one position{whose}. If it depends on the user or "
                "the request, give it that column, and name any position with columns.position."
            )
        sums = np.bincount(self._cell, self._value, len(cells))
        if len(off := np.flatnonzero(np.abs(sums - 1) > TOLERANCE)):
            raise InputError(
                f"The probabilities of {label} sum to {sums[off[0]]:.4g} at position "
                f"{cells[off[0]] % (MAX_POSITION + 1)}{whose}. At each position they must sum to 1."
            )

    def _find(self, lists: Array, slots: Array) -> Array:
        return self._cells.find(lists * self._by_list * (MAX_POSITION + 1) + slots)

    def of(self, rows: Rows) -> Callable[[Array], Array]:
        items = self._items.find(rows.columns["item"])

        def at(slots: Array) -> Array:
            cells = self._find(rows.shape.owner, slots)
            keys = np.where((cells < 0) | (items < 0), -1, cells * len(self._items) + items)
            return np.asarray(np.append(self._value, 0)[self._keys.get_indexer(pd.Index(keys))])

        return at

    def fills(self, lists: Array, slots: Array) -> Array:
        return self._find(lists, slots) >= 0

    def actions(self, lists: Array, slots: Array) -> Actions:
        rows = np.bincount(self._find(lists, slots) + 1, minlength=len(self._cells) + 1)[1:]
        return Actions(self._item, self._slot, self._value * rows[self._cell])
