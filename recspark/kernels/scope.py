"""Which items count for each user: not seen, not blocked, and among the candidates.

An item's status says what holds for all users. The pool is the set that catalogue-wide metrics
range over: the candidates if there are any, else the catalogue.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.core.itemsets import ItemRows, ItemSet, item_sets
from recspark.core.ragged import Array
from recspark.kernels.batches import Cells, flatten, item_rows
from recspark.metrics.request import Request

BARRED, OUTSIDE_POOL, IN_POOL = 0, 1, 2

_NAMES = ("list", "truth", "seen", "blocked", "candidate")


@dataclass(frozen=True)
class Scope:
    """A block of users' item sets, by the names of their columns, with comparable keys."""

    cells: Cells
    request: Request
    rows: dict[str, ItemRows]
    sets: dict[str, ItemSet]

    @classmethod
    def of(cls, cells: Cells, request: Request, *, in_id_order: bool) -> "Scope":
        """Read the sets. Those that the run lacks are empty."""
        rows = {name: item_rows(cells, name) for name in _NAMES}
        sets = item_sets(list(rows.values()), in_id_order=in_id_order)
        return cls(cells, request, rows, dict(zip(_NAMES, sets, strict=True)))

    def ids(self, name: str, items: ItemSet) -> Array:
        """The item ids of a part of the named set."""
        ids: Array = self.rows[name].items[items.origin]
        return ids

    def status(self, name: str, items: ItemSet) -> Array:
        """The status of a part of the named set."""
        if f"{name}_status" not in self.cells:
            return np.full(len(items.keys), IN_POOL, np.int8)
        status: Array = flatten(self.cells[f"{name}_status"])[items.origin]
        return status

    def allowed(self, name: str, items: ItemSet) -> Array:
        """Whether the candidates and the block list let the user be shown each item."""
        allowed: Array = (self.status(name, items) != BARRED) & ~items.within(self.sets["blocked"])
        if "candidate_items" in self.cells:
            allowed &= items.within(self.sets["candidate"])
        return allowed

    def unseen(self, items: ItemSet) -> ItemSet:
        """The items that the user has not seen."""
        return items.where(~items.within(self.sets["seen"]))

    @cached_property
    def hidden(self) -> dict[str, ItemSet]:
        """The items that each user must not be shown, each in one of the two sets only."""
        return {"seen": self.sets["seen"], "blocked": self.unseen(self.sets["blocked"])}

    @cached_property
    def _truth_steps(self) -> tuple[ItemSet, ItemSet, ItemSet]:
        truth, conventions = self.sets["truth"], self.request.conventions
        floor = conventions.min_relevance or 0
        graded = truth.where((truth.values > 0) & (truth.values >= floor))
        unseen = self.unseen(graded)
        dropping = conventions.outside_candidates == "drop"
        return graded, unseen, unseen.where(self.allowed("truth", unseen)) if dropping else unseen

    @property
    def relevant(self) -> ItemSet:
        """The truth's relevant items."""
        return self._truth_steps[-1]

    def truth_counts(self) -> dict[str, Array]:
        """The counts that account for the truth's other rows."""
        sets = (self.sets["truth"], *self._truth_steps)
        steps = [self.rows["truth"].shape, *(items.shape for items in sets)]
        names = ("truth_duplicates", "truth_irrelevant", "seen_in_truth", "barred_in_truth")
        return {
            name: before.lengths - after.lengths
            for name, before, after in zip(names, steps, steps[1:], strict=False)
        }

    def pool_size(self, shared: int) -> Array:
        """How many items of the pool each user may be shown, given the size of a shared pool."""
        if "candidate_items" in self.cells:
            own = self.unseen(self.sets["candidate"])
            return own.shape.count(self.allowed("candidate", own))
        gone = (s.shape.count(self.status(name, s) == IN_POOL) for name, s in self.hidden.items())
        return np.asarray(shared - sum(gone))
