"""Policies in a task. They have action probabilities, and no ranking."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.batch import Rows, Table
from recspark.core.index import ItemIndex
from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.off_policy.probabilities import (
    TOLERANCE,
    ActionProbabilities,
    Actions,
    StochasticRanker,
)
from recspark.rankers.context import BatchContext
from recspark.rankers.observed import MAX_POSITION, slots_of
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts
from recspark.spec.errors import InputError


@dataclass
class LoggedRanker(Ranker):
    """The logging policy. It ranks nothing, and its probabilities are the log's propensities."""

    has_order = False

    def rank(self, context: BatchContext) -> Ranked:
        relevant = context.relevant
        zeros = np.zeros(len(context.batch), np.int64)
        above, tied, tied_before = np.zeros((3, len(relevant.keys)), np.int64)
        ranks = RelevantRanks(
            conventions=context.spec.conventions,
            shape=relevant.shape,
            scored=zeros,
            grade=relevant.values,
            above=above,
            tied=tied,
            tied_before=tied_before,
        )
        empty = zeros[:0]
        return Ranked(
            relevant_ranks=ranks,
            served=np.zeros(len(zeros), bool),
            rows=RowCounts.clean(zeros),
            tied_across_k=zeros,
            outside_pool=zeros,
            scores=lambda: [ScoreCounts(lists=empty, score=empty, relevant=empty, other=empty)],
        )


@dataclass
class PolicyRanker(LoggedRanker, StochasticRanker):
    """A policy given as `item`, `value` and `slot`, in the input or shared table called `name`."""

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
    """A checked table of probabilities, for each list or, without `lists`, the same for all.

    A cell is a pair of a list and a slot. The probabilities in each cell sum to 1.
    """

    def __init__(self, table: Table, lists: Array | None, label: str) -> None:
        self._by_list = lists is not None
        self._item = table["item"]
        self._value = table["value"]
        self._slot = slots_of(table, label)
        self._items = ItemIndex(np.asarray(pd.unique(self._item)))
        invalid = self._value[~((self._value >= 0) & (self._value <= 1))]
        if len(invalid):
            raise InputError(
                f"{label} has the probability {invalid[0]:g}. Give numbers from 0 to 1."
            )
        owner = np.zeros_like(self._slot) if lists is None else lists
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
        off = np.flatnonzero(np.abs(sums - 1) > TOLERANCE)
        if len(off):
            raise InputError(
                f"The probabilities of {label} sum to {sums[off[0]]:.4g} at position "
                f"{cells[off[0]] % (MAX_POSITION + 1)}{whose}. At each position they must sum to 1."
            )

    def _find_cells(self, lists: Array, slots: Array) -> Array:
        """The cell of each list and slot, or -1."""
        return self._cells.find(lists * (MAX_POSITION + 1) + slots if self._by_list else slots)

    def of(self, rows: Rows) -> Callable[[Array], Array]:
        items = self._items.find(rows.columns["item"])

        def at(slots: Array) -> Array:
            cells = self._find_cells(rows.shape.owner, slots)
            keys = np.where((cells < 0) | (items < 0), -1, cells * len(self._items) + items)
            return np.asarray(np.append(self._value, 0)[self._keys.get_indexer(pd.Index(keys))])

        return at

    def fills(self, lists: Array, slots: Array) -> Array:
        return self._find_cells(lists, slots) >= 0

    def actions(self, lists: Array, slots: Array) -> Actions:
        rows = np.bincount(self._find_cells(lists, slots) + 1, minlength=len(self._cells) + 1)[1:]
        return Actions(self._item, self._slot, self._value * rows[self._cell])
