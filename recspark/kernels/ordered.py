"""The body of the pandas UDF for baselines, which rank a whole pool without listing it.

Only the items that matter to a user are listed and ranked: the relevant ones, those with a score of
the user's own, and perhaps the top k. The rest of the pool is counted from its order. A pair of a
user and an item is the key user * pool size + item.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recspark.core.itemsets import ItemSet
from recspark.core.placements import Placements, Top
from recspark.core.ragged import Array, Ragged
from recspark.core.ranking import Ranking
from recspark.kernels.batches import Cells, blocks, nest, to_frame, weights
from recspark.kernels.measuring import measure_placements
from recspark.kernels.orders import SharedOrder
from recspark.kernels.scope import Scope
from recspark.metrics.request import Request


@dataclass(frozen=True)
class OrderedKernel:
    """Reads the users' sets, `served` and `seed`. A user's `list` overrides the order's scores."""

    request: Request
    order: SharedOrder
    shared_pool: int = 0
    chance: bool = False
    """Whether ties stand for all of their orders, whatever the tie rule."""
    ceiling: bool = False
    """Whether the user's own scores are the truth's grades."""

    def __call__(self, cells: Cells) -> pd.DataFrame:
        parts = blocks(cells, weights(cells) + self.request.top_k)
        return to_frame([_Block(self, part).measure() for part in parts])


class _Block:
    def __init__(self, kernel: OrderedKernel, cells: Cells) -> None:
        self.kernel, self.order, self.request = kernel, kernel.order, kernel.request
        self.scope = Scope.of(cells, self.request, in_id_order=False)
        self.served, self.seeds = cells["served"].astype(bool), cells["seed"]
        self.size = max(len(self.order.ids), 1)
        by_length = self.request.conventions.precision_denominator == "list_length"
        self.only_relevant = kernel.ceiling and by_length
        self.has_rest = "candidate_items" not in cells and not self.only_relevant
        self.has_items = not (kernel.chance or kernel.ceiling)

    def measure(self) -> dict[str, Array]:
        scope, request = self.scope, self.request
        wanted = replace(scope.relevant, keys=self._shown_keys("truth", scope.relevant))
        hidden = np.concatenate([self._keys(name, items) for name, items in scope.hidden.items()])
        hidden = hidden[hidden >= 0]
        listed = self._listed(wanted, hidden)
        ranking = Ranking(listed, ties_by_id=True)
        placements = ranking.place(wanted, request.conventions)
        taken = np.sort(np.concatenate([hidden, listed.keys])) if self.has_rest else hidden[:0]
        if self.has_rest:
            placements = self._among_rest(placements, wanted, listed, taken)

        top = None
        if request.top_k and self.has_items:
            shape, best = ranking.top(request.top_k)
            top = Top(shape, self.order.ids[listed.keys[best] % self.size])
        placements = replace(placements, top=top, shuffled=self.kernel.chance)
        # A baseline scores every candidate.
        outside = placements.scored - scope.pool_size(self.kernel.shared_pool)
        result = measure_placements(placements, scope, self.kernel.shared_pool, outside)
        result |= dict.fromkeys(("duplicates", "seen_in_list", "barred_in_list"), 0 * outside)
        result["tied_across_k"] = placements.tied_across(request.cuts if self.has_items else ())
        if request.pooled:
            is_hit = np.isin(listed.keys, wanted.keys)
            for name, kind in (("relevant_scores", is_hit), ("other_scores", ~is_hit)):
                result[name] = nest(self._shape(listed.keys[kind]), listed.values[kind])
            result["taken_scores"] = nest(self._shape(taken), self._scores(taken))
            result["has_rest"] = self.served & self.has_rest
        return result

    def _keys(self, name: str, items: ItemSet) -> Array:
        """The key of each pair, or -1 for one outside the pool."""
        index, owner = self.order.index(self.scope.ids(name, items)), items.shape.owner
        return np.where((index >= 0) & self.served[owner], owner * self.size + index, -1)

    def _shown_keys(self, name: str, items: ItemSet) -> Array:
        """As `_keys`, with -1 also for what the user may not be shown."""
        shown = self.scope.allowed(name, items) & ~items.within(self.scope.sets["seen"])
        return np.where(shown, self._keys(name, items), -1)

    def _shape(self, keys: Array) -> Ragged:
        return Ragged.of(keys // self.size, len(self.served))

    def _scores(self, keys: Array) -> Array:
        return self.order.score(self.seeds[keys // self.size], keys % self.size)

    def _listed(self, wanted: ItemSet, hidden: Array) -> ItemSet:
        """The items to rank one by one, with their scores."""
        own, sets = wanted, self.scope.sets
        if not self.kernel.ceiling:
            own = replace(sets["list"], keys=self._shown_keys("list", sets["list"]))
        own = own.where(own.keys >= 0)
        parts = [wanted.keys, own.keys]
        if not self.only_relevant:
            parts.append(self._shown_keys("candidate", sets["candidate"]))
        if self.request.top_k and self.has_rest and self.has_items:
            parts.append(self._first(np.concatenate([hidden, own.keys]), hidden))
        keys = np.unique(np.concatenate(parts))
        keys = keys[keys >= 0]
        scores = self._scores(keys)
        scores[np.searchsorted(keys, own.keys)] = own.values
        return ItemSet(self._shape(keys), keys, scores, np.arange(len(keys)))

    def _first(self, moved: Array, hidden: Array) -> Array:
        """So many of the order's first items that k are left without the `moved` ones."""
        needed = np.bincount(moved // self.size, minlength=len(self.served)) + self.request.top_k
        slots = Ragged(np.minimum(needed, len(self.order.ids)) * self.served)
        keys = slots.owner * self.size + self.order.item(self.seeds[slots.owner], slots.position)
        return np.asarray(keys[~np.isin(keys, hidden)])

    def _among_rest(
        self, placements: Placements, wanted: ItemSet, listed: ItemSet, taken: Array
    ) -> Placements:
        """Add the items of the pool that are neither hidden nor listed, which `taken` are."""
        owner, items = np.divmod(taken, self.size)
        slots = np.sort(owner * self.size + self.order.slot(self.seeds[owner], items))
        is_hit = wanted.keys >= 0
        hits = wanted.keys[is_hit]
        first = hits - hits % self.size
        scores = listed.values[np.searchsorted(listed.keys, hits)]
        start, own, end = rest = np.zeros((3, len(is_hit)), np.int64)
        for row, bound in zip(rest, self.order.bounds(scores, hits % self.size), strict=True):
            gone = np.searchsorted(slots, first + bound) - np.searchsorted(slots, first)
            row[is_hit] = bound - gone
        others = len(self.order.ids) * self.served - self._shape(taken).lengths
        return replace(
            placements,
            scored=placements.scored + others,
            above=placements.above + start,
            tied=placements.tied + end - start,
            tied_before=placements.tied_before + own - start,
        )
