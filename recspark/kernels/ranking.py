"""Order each user's scored items and read placements off that order."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recspark.conventions import Conventions
from recspark.kernels.itemsets import ItemSet
from recspark.kernels.placements import Placements
from recspark.kernels.ragged import Array, Ragged, find, run_starts


@dataclass(frozen=True)
class Ranking:
    """Users' lists, best first."""

    items: ItemSet
    order: Array
    """For each slot, the index in `items` of what fills it."""
    opens_tie: Array
    """For each slot, whether it is the user's first with that score."""

    @classmethod
    def of(cls, items: ItemSet, *, ties_by_id: bool) -> "Ranking":
        """Rank items by their values. With `ties_by_id`, equal ones keep the order of the set."""
        order = items.shape.argsort(-items.values, stable=ties_by_id)
        return cls(items, order, run_starts(items.shape.owner, items.values[order]))

    def place(self, relevant: ItemSet, conventions: Conventions) -> Placements:
        """Where the relevant items stand."""
        index = find(self.items.keys, relevant.keys)
        found = index >= 0
        slot_of = np.empty_like(self.order)
        slot_of[self.order] = np.arange(len(self.order))
        slot = slot_of[index[found]]
        edges = np.flatnonzero(np.append(self.opens_tie, True))
        tie = np.searchsorted(edges, slot, side="right") - 1

        above, tied, before = np.zeros((3, len(index)), np.int64)
        above[found] = edges[tie] - self.items.shape.starts[relevant.shape.owner[found]]
        tied[found] = edges[tie + 1] - edges[tie]
        before[found] = slot - edges[tie]
        scored = self.items.shape.lengths
        return Placements(conventions, relevant.shape, scored, relevant.values, above, tied, before)

    def top(self, k: int) -> tuple[Ragged, Array]:
        """Each user's best k, as indices in `items`."""
        shape = self.items.shape
        return Ragged(np.minimum(shape.lengths, k)), self.order[shape.position < k]

    def tied_across(self, cuts: Iterable[int]) -> Array:
        """For each user, whether equal scores stand on both sides of any of the cuts."""
        shape = self.items.shape
        tied = np.zeros(len(shape.lengths), bool)
        for k in cuts:
            longer = shape.lengths > k
            tied[longer] |= ~self.opens_tie[shape.starts[longer] + k]
        return tied
