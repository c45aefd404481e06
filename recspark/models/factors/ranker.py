"""Ranks from embeddings, without a sort: whole ranks by counting, or the first k by thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array
from recspark.core.ranking import Ranking
from recspark.models.factors.binning import Bins
from recspark.models.factors.counting import TileEntries
from recspark.models.factors.items import ItemVectors
from recspark.models.factors.others import Found, OtherItems
from recspark.models.factors.scores import SAMPLE_ITEMS, every_score, sampled_scores
from recspark.models.factors.vectors import VectorLayout
from recspark.models.lists.ranker import rank_listed, score_counts
from recspark.rankers.catalogue import OUTSIDE_POOL
from recspark.rankers.context import BatchContext
from recspark.rankers.impressions import predictions
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts


@dataclass
class FactorRanker(Ranker):
    """Ranks by the `vector` and `bias` in the input (users) and shared table (items) `name`.

    Where a run reads only the first k ranks, a hit that k items beat gets an estimated rank beyond
    k, which no value depends on.
    """

    name: str
    layout: VectorLayout
    bins: Bins | Literal["exact", "sample"] | None = None
    """How other items' scores are counted for pooled AUC. With None, they are not.

    With `sample`, a few items stand for all, and the relevant items' ranks mean nothing.
    """
    is_baseline: bool = False

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(self.catalogue, self.name, self.layout)

    @property
    def items(self) -> Array:
        return self.catalogue.baseline_pool().ids if self.is_baseline else self._items.index.ids

    def rank(self, context: BatchContext) -> Ranked:
        users = context.rows(self.name)
        has_vector = users.shape.lengths > 0
        served = context.served_by_baselines if self.is_baseline else has_vector
        vectors = np.zeros((len(served), self.layout.width), np.float32)
        vectors[has_vector] = self.layout.users(users.columns["vector"], users.columns["bias"])
        if context.own_candidates:
            listed = self._scored(context.items("candidates"), vectors, served, with_barred=True)
            ranked = rank_listed(context, listed, served, self._id_order)
        else:
            ranked = self._rank_all(context, vectors, served)
        return ranked.as_baseline() if self.is_baseline else ranked

    def _id_order(self, items: ItemSet, some: Array) -> Array:
        return self._items.index.find(items.columns["item"][items.origin[some]])

    def _scored(
        self, items: ItemSet, vectors: Array, served: Array, *, with_barred: bool = False
    ) -> ItemSet:
        """The served users' items that the model has, with their scores as values."""
        indices, owner = self._items.index.find(items.ids), items.shape.owner
        scores = np.full(len(indices), np.nan, np.float32)
        for block in self._items.blocks(with_barred=with_barred):
            columns = block.columns(indices)
            known = (columns >= 0) & served[owner]
            scores[known] = block.scores(vectors, owner[known], columns[known])
        return replace(items, values=scores).where(~np.isnan(scores))

    def _rank_all(self, context: BatchContext, vectors: Array, served: Array) -> Ranked:
        """Rank all of the model's items for each served list."""
        spec, items = context.spec, self._items
        pooled = context.pooled(served)
        truth = self._scored(context.shown(context.items("truth")), vectors, served)
        hits = truth.where(truth.within(context.relevant))
        hidden = items.indices(context.seen, context.blocked)
        scored = (items.size - hidden.shape.lengths) * served
        others = OtherItems(
            items=items,
            vectors=vectors,
            hits=TileEntries(hits.shape, hits.values),
            hit_items=items.index.find(hits.ids),
            masked=items.indices(context.seen, context.blocked, hits),
        )
        if self.bins == "sample":
            found = Found(np.zeros((3, len(hits.keys)), np.int64))
        else:
            found = others.rank(context, served, None if isinstance(self.bins, str) else self.bins)

        # Hits are masked while the other items are counted, and ranked among themselves here.
        among_hits = Ranking(hits, lambda some: self._id_order(hits, some))
        ranks = among_hits.place(context.relevant, spec.conventions)
        is_hit = ranks.tied > 0
        others_above, others_tied, others_tied_before = found.around
        ranks.above[is_hit] += others_above
        ranks.tied[is_hit] += others_tied
        ranks.tied_before[is_hit] += others_tied_before
        ranks = replace(ranks, scored=scored, top=found.top)
        if spec.pointwise:
            ranks = replace(ranks, predictions=predictions(truth, context))

        is_outside = items.status == OUTSIDE_POOL
        outside_pool = (is_outside.sum() - hidden.shape.count(is_outside[hidden.values])) * served
        read = len(items.index) * served
        seen = items.indices(context.seen).shape.lengths * served

        def scores() -> Iterator[ScoreCounts]:
            yield from found.binned
            if self.bins in (None, "exact", "sample"):
                yield score_counts(hits, np.ones(len(hits.keys), bool), served, context)
            if self.bins == "exact":
                yield from every_score(items.blocks(), vectors, others.masked, served & pooled)
            if self.bins == "sample":
                wanted = (scored - hits.shape.lengths) * pooled
                yield from sampled_scores(
                    items.sample(SAMPLE_ITEMS), vectors, others.masked, wanted
                )

        return Ranked(
            relevant_ranks=ranks,
            served=served,
            rows=RowCounts.clean(read)._replace(seen=seen, barred=read - seen - scored),
            tied_across_k=ranks.tied_across(spec.cuts),
            outside_pool=outside_pool,
            scores=scores,
        )
