"""A model as a policy: its probability of showing each item at each position."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recspark.core.batch import Rows
from recspark.core.ragged import Array, find
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.spec import MetricSpec
from recspark.rankers.context import BatchContext
from recspark.rankers.ranker import Ranked, Ranker

TOLERANCE = 1e-3
"""By how much probabilities may miss a sum of 1, as when a file has rounded them."""


class Actions(NamedTuple):
    """Items at positions, each with the number of logged rows in which a model would show it."""

    item: Array
    slot: Array
    mass: Array


class Places(NamedTuple):
    """Where a model would show some rows' items. All arrays are `(entries,)`.

    The item of `row` stands at each rank from `above + 1` to `above + tied` with the probability
    `chance`. A row may have several entries, or none.
    """

    row: Array
    above: Array
    tied: Array
    chance: Array

    @classmethod
    def in_order(cls, context: BatchContext, ranks: RelevantRanks, rows: Rows) -> "Places":
        """Look the rows up in the ranks of a context's relevant items."""
        above, tied = ranks.above, ranks.tied
        if ranks.conventions.ties_by_id and not ranks.shuffled:
            above, tied = above + ranks.tied_before, np.minimum(tied, 1)
        index = find(context.relevant.keys, context.keys(rows))
        above, tied = (np.append(part, 0)[index] for part in (above, tied))
        return cls(np.arange(len(index)), above, tied, 1 / np.maximum(tied, 1))


class ActionProbabilities(ABC):
    """What one model would show in a batch's lists. `slots` are positions, from 1."""

    @abstractmethod
    def of(self, rows: Rows) -> Callable[[Array], Array]:
        """Return a function from `(rows,)` slots to the probability of each row's item there."""

    @abstractmethod
    def fills(self, lists: Array, slots: Array) -> Array:
        """For each i, whether the model shows anything in `lists[i]` at `slots[i]`."""

    @abstractmethod
    def actions(self, lists: Array, slots: Array) -> Actions:
        """What the model would show in place of the logged rows of those lists and slots."""

    def places(self, rows: Rows, depth: int) -> Places:
        """Where the rows' items would stand. Ranks beyond `depth` may be left out."""
        at, found = self.of(rows), []
        for above in range(depth):
            chances = at(np.full(len(rows.columns["item"]), above + 1))
            row = np.flatnonzero(chances)
            found.append((row, np.full_like(row, above), np.ones_like(row), chances[row]))
        return Places(*map(np.concatenate, zip(*found, strict=True)))


class StochasticRanker(Ranker):
    """A model that states its own probabilities, where others only have an order."""

    @abstractmethod
    def probabilities(self, context: BatchContext) -> ActionProbabilities:
        """The model's probabilities for the lists of a batch."""


@dataclass(frozen=True)
class OrderProbabilities(ActionProbabilities):
    """A ranking as a policy. The items of a tie share its positions evenly, unless ids decide."""

    ranker: Ranker
    context: BatchContext
    depth: int
    """How many top items `actions` may be asked for."""

    def _rank(self, rows: Rows, depth: int = 0) -> tuple[BatchContext, Ranked]:
        """Find the ranks of the rows' items, by ranking with them as the truth."""
        # Under `all`, a baseline also serves a list whose logged items were all seen.
        rules = replace(self.context.spec.conventions, min_relevance=None, population="all")
        wanted = replace(rows, columns={name: rows.columns[name] for name in ("item", "code")})
        context = self.context.derive({"truth": wanted}, spec=MetricSpec((), rules, depth=depth))
        return context, self.ranker.rank(context)

    @cached_property
    def _logged(self) -> tuple[BatchContext, Ranked]:
        return self._rank(self.context.rows("truth"), self.depth)

    def places(self, rows: Rows, depth: int) -> Places:
        context, ranked = self._logged if rows is self.context.rows("truth") else self._rank(rows)
        return Places.in_order(context, ranked.relevant_ranks, rows)

    def of(self, rows: Rows) -> Callable[[Array], Array]:
        _, above, tied, chance = self.places(rows, self.depth)
        return lambda slots: ((above < slots) & (slots <= above + tied)) * chance

    def fills(self, lists: Array, slots: Array) -> Array:
        return np.asarray(self._logged_ranks.scored[lists] >= slots)

    def actions(self, lists: Array, slots: Array) -> Actions:
        filled = self.fills(lists, slots)
        lists, slots = lists[filled], slots[filled]
        top = self._logged_ranks.top
        if top is not None:
            return Actions(top.ids[top.shape.starts[lists] + slots - 1], slots, np.ones(len(slots)))
        # A model that names no top items shows all of its items equally often.
        if self.context.own_candidates:
            offered = self.context.shown(self.context.items("candidates"))
            shape, index = offered.shape.take(lists)
            return Actions(offered.ids[index], slots[shape.owner], 1 / shape.lengths[shape.owner])
        items = self.ranker.items
        used, rows = np.unique(slots, return_counts=True)
        mass = np.repeat(rows / max(len(items), 1), len(items))
        return Actions(np.tile(items, len(used)), np.repeat(used, len(items)), mass)

    @property
    def _logged_ranks(self) -> RelevantRanks:
        return self._logged[1].relevant_ranks
