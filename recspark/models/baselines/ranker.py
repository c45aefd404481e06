"""Placements for baselines, which rank a whole pool without listing it.

Only the items that matter to a user are listed and ranked: the relevant ones, those with a score of
the user's own, and perhaps the top k. The rest of the pool is counted from its order. A pair of a
user and an item is the key user * pool size + item.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recspark.core.index import ItemIndex
from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array, Ragged, run_starts
from recspark.core.ranking import Ranking
from recspark.core.relevant_ranks import RelevantRanks, Top
from recspark.core.text import user_seeds
from recspark.models.baselines.orders import SharedOrder, ShuffledOrder
from recspark.models.lists.ranker import score_counts
from recspark.rankers.context import BatchContext
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts


@dataclass
class OrderRanker(Ranker):
    """One order of the pool. By default, all items tie."""

    table: str | None = None
    default_score: float = 0
    """The shared table with each item's `score`, and the score of an item that it lacks."""
    seed: int | None = None
    """In place of scores, each user has a random order."""
    feed: str = ""
    """The rows whose values override the order's scores for their user."""
    chance: bool = False
    """Whether ties stand for all of their orders, whatever the tie rule."""
    ceiling: bool = False
    """Whether the user's own scores are the truth's grades."""
    more_items: Sequence[str] = ()
    """Shared tables whose items join the pool."""

    @property
    def items(self) -> Array:
        return self.catalogue.to_order().ids

    @cached_property
    def pool(self) -> ItemIndex:
        """The items to order."""
        return self.catalogue.to_order(
            *self.more_items, ties=None if self.seed is None else "item_id"
        )

    @cached_property
    def order(self) -> SharedOrder:
        """Their order."""
        if self.seed is not None:
            return ShuffledOrder(len(self.pool))
        scores = np.full(len(self.pool) + 1, self.default_score, np.float64)
        if self.table:
            table = self.catalogue.tables.table(self.table, "item", "score")
            scores[self.pool.find(table["item"])] = table["score"]
        return SharedOrder(len(self.pool), scores[:-1])

    def rank(self, context: BatchContext) -> Ranked:
        return _Ordering(self, context).rank()


class _Ordering:
    """One batch in the order."""

    def __init__(self, ranker: OrderRanker, context: BatchContext) -> None:
        self.ranker, self.order, self.context, self.served = (
            ranker,
            ranker.order,
            context,
            context.wanted,
        )
        self.seeds = np.zeros(len(self.served), np.uint64)
        if ranker.seed is not None:
            self.seeds = user_seeds(context.batch.users, ranker.seed)
        self.size = max(self.order.size, 1)
        by_length = context.spec.conventions.precision_denominator == "list_length"
        self.only_relevant = ranker.ceiling and by_length
        self.has_rest = not (context.own_candidates or self.only_relevant)
        self.top_k = 0 if ranker.chance or ranker.ceiling else context.spec.top_k

    def rank(self) -> Ranked:
        context, spec, ranker = self.context, self.context.spec, self.ranker
        keys = self._keys(context.relevant)
        wanted = replace(
            context.relevant, keys=np.where(context.relevant.within(context.reachable), keys, -1)
        )
        hidden = np.concatenate([self._keys(context.seen), self._keys(context.blocked)])
        hidden = hidden[hidden >= 0]
        listed = self._listed(wanted, hidden)
        ranking = Ranking(listed, listed.keys.take if spec.needs_id_order else None)
        relevant_ranks = ranking.place(wanted, spec.conventions)
        taken = np.sort(np.concatenate([hidden, listed.keys])) if self.has_rest else hidden[:0]
        if self.has_rest:
            relevant_ranks = self._among_rest(relevant_ranks, wanted, listed, taken)
        relevant_ranks = replace(relevant_ranks, shuffled=ranker.chance)
        if self.top_k:
            shape, best = ranking.top(self.top_k)
            top = Top(shape, ranker.pool.ids[listed.keys[best] % self.size])
            relevant_ranks = replace(relevant_ranks, top=top)

        def scores() -> Iterator[ScoreCounts]:
            yield score_counts(listed, np.isin(listed.keys, wanted.keys), self.served, context)
            lists, ones = taken // self.size, np.ones(len(taken))
            yield ScoreCounts(lists, self._scores(taken), 0 * ones, -ones)

        return Ranked(
            relevant_ranks,
            self.served,
            RowCounts.clean(relevant_ranks.scored),
            relevant_ranks.tied_across(() if ranker.chance or ranker.ceiling else spec.cuts),
            # A baseline scores every candidate.
            relevant_ranks.scored - (context.pool_size if spec.needs_pool else 0),
            scores,
            self.order.ascending if self.has_rest and spec.pooled else None,
        )

    def _keys(self, items: ItemSet) -> Array:
        """The key of each pair, or -1 for one outside the pool."""
        index, owner = self.ranker.pool.find(items.ids), items.shape.owner
        return np.where((index >= 0) & self.served[owner], owner * self.size + index, -1)

    def _shape(self, keys: Array) -> Ragged:
        return Ragged.of(keys // self.size, len(self.served))

    def _scores(self, keys: Array) -> Array:
        return self.order.score(self.seeds[keys // self.size], keys % self.size)

    def _listed(self, wanted: ItemSet, hidden: Array) -> ItemSet:
        """The items to rank one by one, with their scores."""
        own, context = wanted, self.context
        if not self.ranker.ceiling:
            own = context.shown(context.items(self.ranker.feed))
            own = replace(own, keys=self._keys(own))
        own = own.where(own.keys >= 0)
        parts = [wanted.keys, own.keys]
        if not self.only_relevant:
            parts.append(self._keys(context.shown(context.items("candidates"))))
        if self.top_k and self.has_rest:
            parts.append(self._first(np.concatenate([hidden, own.keys]), hidden))
        keys = np.sort(np.concatenate(parts))
        keys = keys[run_starts(keys) & (keys >= 0)]
        scores = self._scores(keys)
        scores[np.searchsorted(keys, own.keys)] = own.values
        return ItemSet(self._shape(keys), keys, scores, np.arange(len(keys)), {})

    def _first(self, moved: Array, hidden: Array) -> Array:
        """So many of the order's first items that k are left without the `moved` ones."""
        needed = np.bincount(moved // self.size, minlength=len(self.served)) + self.top_k
        slots = Ragged(np.minimum(needed, self.order.size) * self.served)
        keys = slots.owner * self.size + self.order.item(self.seeds[slots.owner], slots.position)
        return np.asarray(keys[~np.isin(keys, hidden)])

    def _among_rest(
        self, relevant_ranks: RelevantRanks, wanted: ItemSet, listed: ItemSet, taken: Array
    ) -> RelevantRanks:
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
        others = self.order.size * self.served - self._shape(taken).lengths
        return replace(
            relevant_ranks,
            scored=relevant_ranks.scored + others,
            above=relevant_ranks.above + start,
            tied=relevant_ranks.tied + end - start,
            tied_before=relevant_ranks.tied_before + own - start,
        )
