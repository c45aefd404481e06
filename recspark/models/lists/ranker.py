"""Rank each user's list, and find the relevant items in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recspark.core.batch import Rows
from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array
from recspark.core.ranking import Ranking
from recspark.core.relevant_ranks import Top
from recspark.core.text import tie_order
from recspark.rankers.catalogue import OUTSIDE_POOL
from recspark.rankers.context import BatchContext
from recspark.rankers.impressions import has_one_row_per_item, predictions
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts, scores_of_rows


@dataclass
class ListRanker(Ranker):
    """Ranks rows of `item` and `value`, which also have `score` if the value comes from a rank."""

    input_name: str
    hashed: bool = False
    """Whether the items are hashes of text. Without a `name`, the shared tables order them."""
    lacks_text: bool = False
    """Set once items tie whose text is in neither place. See `aggregators/id_text.py`."""

    def rank(self, context: BatchContext) -> Ranked:
        rows, listed = context.rows(self.input_name), context.items(self.input_name)
        usable = context.usable(self.input_name).shape.lengths
        ranked = rank_listed(context, listed, usable > 0, self._id_order)
        distinct = listed.shape.lengths
        if "channels" in rows.columns:
            distinct = _distinct_in_channels(context, context.usable(self.input_name))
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
        self.lacks_text |= bool((places < 0).any())
        return places


def _distinct_in_channels(context: BatchContext, rows: Rows) -> Array:
    """Each list's number of rows that differ in their item or their channels."""
    pairs = pd.DataFrame({"key": context.keys(rows), "channels": rows.columns["channels"]})
    return rows.shape.count(~pairs.duplicated().to_numpy())


def rank_listed(
    context: BatchContext, listed: ItemSet, served: Array, order: Callable[[ItemSet, Array], Array]
) -> Ranked:
    """Rank items by their values. `order` gives numbers that sort as some of them do by id."""
    spec, unseen = context.spec, listed.without(context.seen)
    shown = context.allowed(unseen)
    ranking = Ranking(shown, (lambda some: order(shown, some)) if spec.needs_id_order else None)
    relevant_ranks = ranking.place(context.relevant, spec.conventions)
    scored = shown
    if "score" in shown.columns:
        scored = replace(shown, values=np.fmax(shown.column("score"), -np.inf))
    by_row = spec.reads_rows and not has_one_row_per_item(context)
    if spec.pointwise or by_row:
        found = predictions(shown, context)
        # A second choice of the same item is no second impression.
        counted = ~np.isnan(found.label) | np.isnan(found.grade)
        impressions = found.where(counted) if by_row else None
        relevant_ranks = replace(relevant_ranks, predictions=found, impressions=impressions)
    if spec.top_k:
        shape, best = ranking.top(spec.top_k)
        relevant_ranks = replace(
            relevant_ranks, top=Top(shape, shown.columns["item"][shown.origin[best]])
        )
    outside = np.zeros(len(served), np.int64)
    if spec.needs_pool:
        outside = shown.shape.count(context.catalogue.status(shown.ids) == OUTSIDE_POOL)

    def scores() -> Iterator[ScoreCounts]:
        if relevant_ranks.impressions is None:
            yield score_counts(scored, scored.within(context.relevant), served, context)
        else:
            yield scores_of_rows(relevant_ranks.impressions, context.pooled(served))

    rows = RowCounts.clean(listed.shape.lengths)._replace(
        seen=listed.shape.lengths - unseen.shape.lengths,
        barred=unseen.shape.lengths - shown.shape.lengths,
    )
    return Ranked(relevant_ranks, served, rows, ranking.tied_across(spec.cuts), outside, scores)


def score_counts(
    scored: ItemSet, relevant: Array, served: Array, context: BatchContext
) -> ScoreCounts:
    """Each scored item of the pooled lists, given a mask of the relevant ones."""
    owner = scored.shape.owner
    kept = context.pooled(served)[owner]
    return ScoreCounts(owner[kept], scored.values[kept], relevant[kept], ~relevant[kept])
