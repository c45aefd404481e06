"""Order each list's scored items, and find the ranks of the relevant ones."""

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
    """Each list's items, ranked by their values with the highest first."""

    items: ItemSet
    id_order: Callable[[Array], Array] | None
    """Maps indices in `items` to numbers that sort as the ids do. None leaves ties unordered."""

    @cached_property
    def order(self) -> Array:
        """`(pairs,)`: the indices in `items`, best first within each list."""
        shape, values = self.items.shape, self.items.values
        order = shape.argsort(-values)
        new_score = run_starts(values[order])
        new_score[shape.starts[shape.lengths > 0]] = True
        tied = np.flatnonzero(~(new_score & np.append(new_score[1:], True)))
        if len(tied) and self.id_order:
            ties = Ragged(np.diff(np.flatnonzero(new_score[tied]), append=len(tied)))
            order[tied] = order[tied][ties.argsort(self.id_order(order[tied]))]
        return order

    @property
    def _negated(self) -> Array:
        """Minus the scores, best first. Most runs need only this, and not the slower `order`."""
        return self.items.negated

    def place(self, relevant: ItemSet, conventions: Conventions) -> RelevantRanks:
        """Find each relevant item's rank: how many items score higher, and how many tie with it."""
        shape = self.items.shape
        index = find(self.items.keys, relevant.keys)
        found = np.flatnonzero(index >= 0)
        lists = relevant.shape.owner[found]
        wanted = -self.items.values[index[found]]

        above, tied, tied_before = np.zeros((3, len(index)), np.int64)
        above[found] = shape.bisect(self._negated, lists, wanted, np.less)
        tied[found] = 1
        # Most items tie with no other. The next score shows that, and spares a second search.
        following = np.minimum(shape.starts[lists] + above[found] + 1, len(self._negated) - 1)
        may_tie = self._negated[following] == wanted
        tie_end = shape.bisect(self._negated, lists[may_tie], wanted[may_tie], np.less_equal)
        tied[found[may_tie]] = tie_end - above[found[may_tie]]
        if self.id_order and conventions.ties_by_id:
            position_of = np.empty_like(self.order)
            position_of[self.order] = shape.position
            tied_before[found] = position_of[index[found]] - above[found]
        return RelevantRanks(
            conventions=conventions,
            shape=relevant.shape,
            scored=shape.lengths,
            grade=relevant.values,
            above=above,
            tied=tied,
            tied_before=tied_before,
        )

    def top(self, k: int) -> tuple[Ragged, Array]:
        """Each list's best k items in order: their shape, and their indices in `items`."""
        shape, id_order = self.items.shape, self.id_order
        top = Ragged(np.minimum(shape.lengths, k))
        filled = shape.lengths > 0
        # Only the items that score at least as high as the k-th need to be ordered.
        kth_score = -self._negated[(shape.starts + top.lengths - 1)[filled]]
        near = np.flatnonzero(self.items.values >= np.repeat(kth_score, shape.lengths[filled]))
        lengths = np.diff(np.searchsorted(near, np.append(shape.starts, len(self.items.keys))))
        items = ItemSet(
            Ragged(lengths), keys=near, values=self.items.values[near], origin=near, columns={}
        )
        order = Ranking(items, (lambda some: id_order(near[some])) if id_order else None).order
        return top, near[order[items.shape.starts[top.owner] + top.position]]

    def tied_across(self, cuts: Iterable[int]) -> Array:
        """`(lists,)`: whether the scores at the ranks k and k + 1 tie, for any k in `cuts`."""
        shape = self.items.shape
        tied = np.zeros(len(shape.lengths), bool)
        for k in cuts:
            longer = shape.lengths > k
            beyond = shape.starts[longer] + k
            tied[longer] |= self._negated[beyond] == self._negated[beyond - 1]
        return tied
