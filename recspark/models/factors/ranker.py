"""Placements from vectors. Each block of items adds its part to every user's counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from recspark.core.index import ItemIndex
from recspark.core.itemsets import ItemSet
from recspark.core.ragged import Array, Ragged
from recspark.core.ranking import Ranking
from recspark.core.relevant_ranks import Top
from recspark.models.factors.binning import Bins, Histogram
from recspark.models.factors.counting import Entries, best_items, count_around, first_k
from recspark.models.factors.scores import every_score, sample_of, sampled_scores
from recspark.models.factors.vectors import ItemBlock, Layout
from recspark.models.lists.ranker import rank_listed, score_counts
from recspark.rankers.catalogue import BARRED, OUTSIDE_POOL
from recspark.rankers.context import BatchContext
from recspark.rankers.impressions import predictions
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts

HELD_BYTES = 64 * 2**20
"""Larger item vectors are read from the task's local disk for each batch."""


@dataclass
class FactorRanker(Ranker):
    """Reads `vector` and `bias` from the feed and the shared table called `name`."""

    name: str
    layout: Layout
    bins: Bins | Literal["exact", "sample"] | None = None
    """How other items' scores are counted for pooled AUC. With None, they are not.

    With `sample`, a few items stand for all, and the placements' ranks mean nothing.
    """
    is_baseline: bool = False

    @cached_property
    def _index(self) -> ItemIndex:
        return self.catalogue.index([self.name])

    @property
    def items(self) -> Array:
        return self.catalogue.to_order().ids if self.is_baseline else self._index.ids

    @cached_property
    def _status(self) -> Array:
        """By an item's place. The last entry stands for items that the model lacks."""
        return np.append(self.catalogue.status(self._index.ids), BARRED)

    @cached_property
    def _held(self) -> dict[bool, list[ItemBlock]]:
        return {}

    def _blocks(self, *, with_barred: bool = False) -> Iterable[ItemBlock]:
        def read() -> Iterator[ItemBlock]:
            for table in self.catalogue.tables.chunks(self.name):
                places = self._index.find(table["item"])
                rows = np.argsort(places)
                rows = rows[with_barred | (self._status[places[rows]] != BARRED)]
                vectors = self.layout.items(table["vector"][rows], table["bias"][rows])
                yield ItemBlock(places[rows], vectors)

        if 4 * self.layout.width * len(self._index) > HELD_BYTES:
            return read()
        if with_barred not in self._held:
            self._held[with_barred] = list(read())
        return self._held[with_barred]

    @cached_property
    def _sample(self) -> ItemBlock:
        return sample_of(self._blocks)

    def rank(self, context: BatchContext) -> Ranked:
        users = context.rows(self.name)
        has_vector = users.shape.lengths > 0
        served = context.wanted if self.is_baseline else has_vector
        vectors = np.zeros((len(served), self.layout.width), np.float32)
        vectors[has_vector] = self.layout.users(users.columns["vector"], users.columns["bias"])
        if context.own_candidates:
            listed = self._scored(context.items("candidates"), vectors, served, with_barred=True)
            ranked = rank_listed(context, listed, served, self._id_order)
        else:
            ranked = self._rank_all(context, vectors, served)
        return ranked.as_baseline() if self.is_baseline else ranked

    def _id_order(self, items: ItemSet, some: Array) -> Array:
        return self._index.find(items.columns["item"][items.origin[some]])

    def _scored(
        self, items: ItemSet, vectors: Array, served: Array, *, with_barred: bool = False
    ) -> ItemSet:
        """The served users' items that the model has, with their scores as values."""
        places, owner = self._index.find(items.ids), items.shape.owner
        scores = np.full(len(places), np.nan, np.float32)
        for block in self._blocks(with_barred=with_barred):
            columns = block.columns(places)
            known = (columns >= 0) & served[owner]
            scores[known] = block.scores(vectors, owner[known], columns[known])
        return replace(items, values=scores).where(~np.isnan(scores))

    def _places(self, *sets: ItemSet) -> Entries:
        """The places of each user's items in any of the sets, if the model may show them."""
        owner = np.concatenate([items.shape.owner for items in sets])
        places = self._index.find(np.concatenate([items.ids for items in sets]))
        order = np.argsort(owner, kind="stable")
        order = order[self._status[places[order]] != BARRED]
        return Entries(Ragged.of(owner[order], len(sets[0].shape.lengths)), places[order])

    def _rank_all(self, context: BatchContext, vectors: Array, served: Array) -> Ranked:
        spec, relevant, evaluated = context.spec, context.relevant, context.evaluated(served)
        pooled = context.pooled(served)
        truth = self._scored(context.shown(context.items("truth")), vectors, served)
        hits = truth.where(truth.within(relevant))
        hidden = self._places(context.seen, context.blocked)
        masked = self._places(context.seen, context.blocked, hits)
        counted = served & pooled & (self.bins != "sample")
        around, binned = self._count(context, vectors, hits, masked, counted)

        # Hits are masked while the other items are counted, and placed among themselves here.
        among = Ranking(hits, lambda some: self._id_order(hits, some))
        relevant_ranks = among.place(relevant, spec.conventions)
        is_hit = relevant_ranks.tied > 0
        each = (relevant_ranks.above, relevant_ranks.tied, relevant_ranks.tied_before)
        for counts, more in zip(each, around, strict=True):
            counts[is_hit] += more
        ranked = (int((self._status != BARRED).sum()) - hidden.shape.lengths) * served
        relevant_ranks = replace(relevant_ranks, scored=ranked)
        if spec.pointwise:
            relevant_ranks = replace(relevant_ranks, predictions=predictions(truth, context))
        if spec.top_k and self.bins != "sample":
            top = self._top(vectors, hidden, served & evaluated, spec.top_k)
            relevant_ranks = replace(relevant_ranks, top=top)

        outside = self._status == OUTSIDE_POOL
        outside = (outside.sum() - hidden.shape.count(outside[hidden.values])) * served
        read, seen = len(self._index) * served, self._places(context.seen).shape.lengths * served
        rows = RowCounts.clean(read)._replace(seen=seen, barred=read - seen - ranked)

        def scores() -> Iterator[ScoreCounts]:
            yield from binned
            if self.bins in (None, "exact", "sample"):
                yield score_counts(hits, np.ones(len(hits.keys), bool), served, context)
            if self.bins == "exact":
                yield from every_score(self._blocks(), vectors, masked, served & pooled)
            if self.bins == "sample":
                others = ranked - hits.shape.lengths
                yield from sampled_scores(self._sample, vectors, masked, others * pooled)

        tied = relevant_ranks.tied_across(spec.cuts)
        return Ranked(relevant_ranks, served, rows, tied, outside, scores)

    def _count(
        self, context: BatchContext, vectors: Array, hits: ItemSet, masked: Entries, chosen: Array
    ) -> tuple[Array, list[ScoreCounts]]:
        """For each hit, the unmasked items above, tied and tied before it; and any bins."""
        bins = None if isinstance(self.bins, str) else self.bins
        places = self._index.find(hits.ids)
        around, binned = np.zeros((3, len(places)), np.int64), []
        strata = (who for _, who in context.groups.members(chosen).by_stratum())
        for who in strata if bins else [np.flatnonzero(chosen)]:
            shape, own = hits.shape.take(who)
            targets, theirs = Entries(shape, hits.values[own]), masked.of_users(who)
            histogram = Histogram(bins, len(who) * len(self._index)) if bins else None
            for block in self._blocks():
                hidden, watch = theirs.columns(block), histogram.add_other if histogram else None
                if bins and watch and bins.precision is not np.float32:
                    for *_, tile in block.tiles(vectors[who].astype(bins.precision), *hidden.cells):
                        watch(tile)
                    watch = None
                around[:, own] += count_around(
                    block, vectors[who], hidden, targets, places[own], watch
                )
            if histogram:
                histogram.add_relevant(targets.values)
                binned.append(histogram.counts(who[0]))
        return around, binned

    def _top(self, vectors: Array, hidden: Entries, chosen: Array, k: int) -> Top:
        who = np.flatnonzero(chosen)
        best: list[Array] = [np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)]
        for block in self._blocks():
            theirs = hidden.of_users(who).columns(block)
            rows, columns, scores = best_items(block, vectors[who], theirs, k)
            best = [
                np.append(*pair)
                for pair in zip(best, (rows, block.ids[columns], scores), strict=True)
            ]
            best = [part[np.argsort(best[0], kind="stable")] for part in best]
            kept = first_k(best[0], len(who), best[1], best[2], k)
            best = [part[kept] for part in best]
        return Top(Ragged.of(who[best[0]], len(chosen)), self._index.ids[best[1]])
