"""Placements from each user's list."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recspark.core.batch import Rows
from recspark.core.itemsets import ItemSet
from recspark.core.placements import Top
from recspark.core.predictions import Predictions
from recspark.core.ragged import Array
from recspark.core.ranking import Ranking
from recspark.core.text import tie_order
from recspark.rankers.catalogue import OUTSIDE_POOL
from recspark.rankers.impressions import are_items, predictions
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts
from recspark.rankers.scope import Scope
from recspark.spec.errors import RecsparkError


class UnknownOrderError(RecsparkError):
    """Items tie whose text is neither in their feed nor in a shared table."""


@dataclass
class ListRanker(Ranker):
    """Reads a feed with `item` and `value`, and `score` where the value comes from a rank."""

    feed: str
    hashed: bool = False
    """Whether the items are hashes of text. Without a `name`, the shared tables order them."""

    def rank(self, scope: Scope) -> Ranked:
        rows, listed = scope.rows(self.feed), scope.items(self.feed)
        usable = scope.usable(self.feed).shape.lengths
        ranked = rank_listed(scope, listed, usable > 0, self._id_order)
        distinct = listed.shape.lengths
        if "channels" in rows.columns:
            distinct = _distinct_in_channels(scope, scope.usable(self.feed))
        counts = ranked.rows._replace(
            read=rows.read,
            without_ids=rows.without_ids,
            invalid=rows.shape.lengths - usable,
            duplicates=usable - distinct,
            other_channels=distinct - listed.shape.lengths,
            arrays=np.minimum(rows.arrays, 1) if "channels" in rows.columns else rows.arrays,
        )
        return replace(ranked, rows=counts)

    def _id_order(self, items: ItemSet, some: Array) -> Array:
        rows, rule = items.origin[some], self.catalogue.sources.ties
        if "name" in items.columns:
            return tie_order(items.columns["name"].take(rows), rule)
        if not self.hashed:
            return tie_order(pa.array(items.columns["item"][rows]), rule)
        places = self.catalogue.known.find(items.columns["item"][rows])
        if (places < 0).any():
            raise UnknownOrderError("An input has changed since it was evaluated. Evaluate again.")
        return places


def _distinct_in_channels(scope: Scope, rows: Rows) -> Array:
    """Each list's number of rows that differ in their item or their channels."""
    pairs = pd.DataFrame({"key": scope.keys(rows), "channels": rows.columns["channels"]})
    return rows.shape.count(~pairs.duplicated().to_numpy())


def rank_listed(
    scope: Scope, listed: ItemSet, served: Array, order: Callable[[ItemSet, Array], Array]
) -> Ranked:
    """Rank items by their values. `order` gives numbers that sort as some of them do by id."""
    request, unseen = scope.request, listed.without(scope.seen)
    shown = scope.allowed(unseen)
    ranking = Ranking(shown, (lambda some: order(shown, some)) if request.needs_id_order else None)
    placements = ranking.place(scope.relevant, request.conventions)
    scored = shown
    if "score" in shown.columns:
        scored = replace(shown, values=np.fmax(shown.column("score"), -np.inf))
    by_row = request.reads_rows and not are_items(scope)
    if request.pointwise or by_row:
        found = predictions(shown, scope)
        # A second choice of the same item is no second impression.
        counted = ~np.isnan(found.label) | np.isnan(found.grade)
        impressions = found.where(counted) if by_row else None
        placements = replace(placements, predictions=found, impressions=impressions)
    if request.top_k:
        shape, best = ranking.top(request.top_k)
        placements = replace(placements, top=Top(shape, shown.columns["item"][shown.origin[best]]))
    outside = np.zeros(len(served), np.int64)
    if request.needs_pool:
        outside = shown.shape.count(scope.catalogue.status(shown.ids) == OUTSIDE_POOL)

    def scores() -> Iterator[ScoreCounts]:
        if placements.impressions is None:
            yield score_counts(scored, scored.within(scope.relevant), served, scope)
        else:
            yield row_counts(placements.impressions, scope.pooled(served))

    rows = RowCounts.clean(listed.shape.lengths)._replace(
        seen=listed.shape.lengths - unseen.shape.lengths,
        barred=unseen.shape.lengths - shown.shape.lengths,
    )
    return Ranked(placements, served, rows, ranking.tied_across(request.cuts), outside, scores)


def score_counts(scored: ItemSet, relevant: Array, served: Array, scope: Scope) -> ScoreCounts:
    """Each scored item of the pooled lists, given a mask of the relevant ones."""
    owner = scored.shape.owner
    kept = scope.pooled(served)[owner]
    return ScoreCounts(owner[kept], scored.values[kept], relevant[kept], ~relevant[kept])


def row_counts(rows: Predictions, lists: Array) -> ScoreCounts:
    """Each row of the lists that a mask selects, with its weight."""
    rows = rows.where(lists[rows.shape.owner])
    relevant, other = rows.weight * rows.relevant, rows.weight * ~rows.relevant
    return ScoreCounts(rows.shape.owner, rows.score, relevant, other)
