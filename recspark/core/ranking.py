"""Order each user's scored items and read placements off that order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array, Ragged, find, run_starts
from recspark.core.relevant_ranks import RelevantRanks
from recspark.spec.conventions import Conventions


@dataclass(frozen=True)
class Ranking:
    """Users' lists, best first."""

    items: ItemSet
    id_order: Callable[[Array], Array] | None
    """For indices in `items`, numbers that sort as their ids do. None if ties need no order."""

    @cached_property
    def order(self) -> Array:
        """For each slot, the index in `items` of what fills it."""
        shape, values = self.items.shape, self.items.values
        order = shape.argsort(-values)
        opens = run_starts(values[order])
        opens[shape.starts[shape.lengths > 0]] = True
        tied = np.flatnonzero(~(opens & np.append(opens[1:], True)))
        if len(tied) and self.id_order:
            ties = Ragged(np.diff(np.flatnonzero(opens[tied]), append=len(tied)))
            order[tied] = order[tied][ties.argsort(self.id_order(order[tied]))]
        return order

    @property
    def _negated(self) -> Array:
        """For each slot, minus its value. Most runs need no `order` beyond this."""
        return self.items.negated

    def place(self, relevant: ItemSet, conventions: Conventions) -> RelevantRanks:
        """Where the relevant items stand."""
        shape, index = self.items.shape, find(self.items.keys, relevant.keys)
        found = np.flatnonzero(index >= 0)
        rows, wanted = relevant.shape.owner[found], -self.items.values[index[found]]
        above, tied, before = np.zeros((3, len(index)), np.int64)
        above[found] = shape.bisect(self._negated, rows, wanted, np.less)
        # Most items tie with no other, which their neighbour shows.
        after = np.minimum(shape.starts[rows] + above[found] + 1, len(self._negated) - 1)
        more, tied[found] = self._negated[after] == wanted, 1
        upto = shape.bisect(self._negated, rows[more], wanted[more], np.less_equal)
        tied[found[more]] = upto - above[found[more]]
        if self.id_order and conventions.ties_by_id:
            slot_of = np.empty_like(self.order)
            slot_of[self.order] = shape.position
            before[found] = slot_of[index[found]] - above[found]
        scored = shape.lengths
        return RelevantRanks(
            conventions, relevant.shape, scored, relevant.values, above, tied, before
        )

    def top(self, k: int) -> tuple[Ragged, Array]:
        """Each user's best k, as indices in `items`."""
        shape, id_order = self.items.shape, self.id_order
        top, filled = Ragged(np.minimum(shape.lengths, k)), shape.lengths > 0
        lowest = -self._negated[(shape.starts + top.lengths - 1)[filled]]
        near = np.flatnonzero(self.items.values >= np.repeat(lowest, shape.lengths[filled]))
        lengths = np.diff(np.searchsorted(near, np.append(shape.starts, len(self.items.keys))))
        items = ItemSet(Ragged(lengths), near, self.items.values[near], near, {})
        order = Ranking(items, (lambda some: id_order(near[some])) if id_order else None).order
        return top, near[order[items.shape.starts[top.owner] + top.position]]

    def tied_across(self, cuts: Iterable[int]) -> Array:
        """For each user, whether equal scores stand on both sides of any of the cuts."""
        shape = self.items.shape
        tied = np.zeros(len(shape.lengths), bool)
        for k in cuts:
            longer = shape.lengths > k
            beyond = shape.starts[longer] + k
            tied[longer] |= self._negated[beyond] == self._negated[beyond - 1]
        return tied
