"""The rankers of the baselines that read a request's past. `table` has each item's popularity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.core.index import ItemIndex
from recspark.core.itemsets import ItemSet
from recspark.core.past import joined
from recspark.core.ragged import Array
from recspark.models.baselines.followers import FollowerOrder
from recspark.models.baselines.orders import SharedOrder
from recspark.models.baselines.ranker import OrderRanker
from recspark.rankers.context import BatchContext

_LATEST = 2.0**32
"""The score of a past's latest item. No past is so long that its oldest falls to a popularity."""


@dataclass
class _PastRanker(OrderRanker):
    """Popularity orders the pool, with scores below its size, so that counts can go on top."""

    @cached_property
    def order(self) -> SharedOrder:
        return SharedOrder(len(self.pool), self._levels)

    @cached_property
    def _levels(self) -> Array:
        """`(pool,)`: 0 for the least popular items, 1 for the next, and so on."""
        _, levels = np.unique(self.pool_scores, return_inverse=True)
        return np.asarray(levels, np.float64)


@dataclass
class RepeatRanker(_PastRanker):
    """The past's items by their numbers of events. Without a `table`, all else ties."""

    def own_scores(self, context: BatchContext) -> ItemSet:
        past = context.past.items
        if self.table is None:
            return past
        levels = np.append(self._levels, 0)[self.pool.find(past.ids)]
        return replace(past, values=past.values * len(self.pool) + levels)


@dataclass
class RecentRanker(_PastRanker):
    """The past's items, latest first. The input `input_name` has events, with times as values."""

    def own_scores(self, context: BatchContext) -> ItemSet:
        events, history = context.rows(self.input_name), context.history
        # Events get times below 0, since every item of the history comes after them.
        times = events.columns.get("value", np.empty(0))
        times = times - times.max(initial=0) - 1
        rows = joined([events, history], [times, history.shape.position])
        past = context.set_of(rows, rows.columns["value"])
        later = past.shape.bisect(past.negated, past.shape.owner, -past.values, np.less)
        return replace(past, values=_LATEST - later)


@dataclass
class NextItemRanker(_PastRanker):
    """The followers of the past's last item. The input `input_name` has each user's last event."""

    transitions: str = ""
    """The shared table of how many `times` each `item` followed each `previous` one."""

    @cached_property
    def order(self) -> SharedOrder:
        tables = self.catalogue.tables
        distinct = [pd.unique(part["times"]) for part in tables.chunks(self.transitions)]

        def pairs() -> Iterator[tuple[Array, Array, Array]]:
            for part in tables.chunks(self.transitions):
                seeds, items = self._known.find(part["previous"]), self.pool.find(part["item"])
                in_pool = items >= 0
                yield seeds[in_pool], items[in_pool], part["times"][in_pool]

        return FollowerOrder.of(self._levels, np.unique(np.concatenate(distinct)), pairs())

    def seeds(self, context: BatchContext) -> Array:
        seeds = np.full(len(context.batch), -1)
        for rows in (context.rows(self.input_name), context.history):
            has_rows = rows.shape.lengths > 0
            last = (rows.shape.starts + rows.shape.lengths - 1)[has_rows]
            seeds[has_rows] = self._known.find(rows.columns["item"][last])
        return seeds

    def own_scores(self, context: BatchContext) -> ItemSet:
        return context.items("")  # No input has this name, so the set is empty.

    @cached_property
    def _known(self) -> ItemIndex:
        """All training items. One that may not be shown still has followers."""
        return self.catalogue.index([self.table or ""])
