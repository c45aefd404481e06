"""Ranks from embeddings, without a sort. Each block of items adds to every user's counts."""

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
from recspark.models.factors.counting import TileEntries, best_items, count_around, first_k
from recspark.models.factors.scores import every_score, sample_of, sampled_scores
from recspark.models.factors.vectors import ItemBlock, VectorLayout
from recspark.models.lists.ranker import rank_listed, score_counts
from recspark.rankers.catalogue import BARRED, OUTSIDE_POOL
from recspark.rankers.context import BatchContext
from recspark.rankers.impressions import predictions
from recspark.rankers.ranker import Ranked, Ranker, RowCounts, ScoreCounts

HELD_BYTES = 64 * 2**20
"""Larger item vectors are read from the task's local disk for each batch."""


@dataclass
class FactorRanker(Ranker):
    """Ranks by the `vector` and `bias` in the input (users) and shared table (items) `name`."""

    name: str
    layout: VectorLayout
    bins: Bins | Literal["exact", "sample"] | None = None
    """How other items' scores are counted for pooled AUC. With None, they are not.

    With `sample`, a few items stand for all, and the relevant items' ranks mean nothing.
    """
    is_baseline: bool = False

    @cached_property
    def _index(self) -> ItemIndex:
        return self.catalogue.index([self.name])

    @property
    def items(self) -> Array:
        return self.catalogue.baseline_pool().ids if self.is_baseline else self._index.ids

    @cached_property
    def _status(self) -> Array:
        """`(items + 1,)`: the catalogue status. The last entry is for items the model lacks."""
        return np.append(self.catalogue.status(self._index.ids), BARRED)

    @cached_property
    def _cached_blocks(self) -> dict[bool, list[ItemBlock]]:
        return {}

    def _blocks(self, *, with_barred: bool = False) -> Iterable[ItemBlock]:
        """The item vectors in blocks, which are kept in memory if they are small enough."""

        def read() -> Iterator[ItemBlock]:
            for table in self.catalogue.tables.chunks(self.name):
                indices = self._index.find(table["item"])
                rows = np.argsort(indices)
                rows = rows[with_barred | (self._status[indices[rows]] != BARRED)]
                vectors = self.layout.items(table["vector"][rows], table["bias"][rows])
                yield ItemBlock(indices[rows], vectors)

        if 4 * self.layout.width * len(self._index) > HELD_BYTES:
            return read()
        if with_barred not in self._cached_blocks:
            self._cached_blocks[with_barred] = list(read())
        return self._cached_blocks[with_barred]

    @cached_property
    def _sample(self) -> ItemBlock:
        return sample_of(self._blocks)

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
        return self._index.find(items.columns["item"][items.origin[some]])

    def _scored(
        self, items: ItemSet, vectors: Array, served: Array, *, with_barred: bool = False
    ) -> ItemSet:
        """The served users' items that the model has, with their scores as values."""
        indices, owner = self._index.find(items.ids), items.shape.owner
        scores = np.full(len(indices), np.nan, np.float32)
        for block in self._blocks(with_barred=with_barred):
            columns = block.columns(indices)
            known = (columns >= 0) & served[owner]
            scores[known] = block.scores(vectors, owner[known], columns[known])
        return replace(items, values=scores).where(~np.isnan(scores))

    def _item_indices(self, *sets: ItemSet) -> TileEntries:
        """Each user's items in any of the sets, as indices in `_index`, without barred ones."""
        owner = np.concatenate([items.shape.owner for items in sets])
        indices = self._index.find(np.concatenate([items.ids for items in sets]))
        order = np.argsort(owner, kind="stable")
        order = order[self._status[indices[order]] != BARRED]
        return TileEntries(Ragged.of(owner[order], len(sets[0].shape.lengths)), indices[order])

    def _rank_all(self, context: BatchContext, vectors: Array, served: Array) -> Ranked:
        """Rank all of the model's items for each served list."""
        spec = context.spec
        pooled = context.pooled(served)
        truth = self._scored(context.shown(context.items("truth")), vectors, served)
        hits = truth.where(truth.within(context.relevant))
        hidden = self._item_indices(context.seen, context.blocked)
        masked = self._item_indices(context.seen, context.blocked, hits)
        counted = served & pooled & (self.bins != "sample")
        around, binned = self._count(context, vectors, hits=hits, masked=masked, chosen=counted)

        # Hits are masked while the other items are counted, and ranked among themselves here.
        among_hits = Ranking(hits, lambda some: self._id_order(hits, some))
        ranks = among_hits.place(context.relevant, spec.conventions)
        is_hit = ranks.tied > 0
        others_above, others_tied, others_tied_before = around
        ranks.above[is_hit] += others_above
        ranks.tied[is_hit] += others_tied
        ranks.tied_before[is_hit] += others_tied_before
        scored = (int((self._status != BARRED).sum()) - hidden.shape.lengths) * served
        ranks = replace(ranks, scored=scored)
        if spec.pointwise:
            ranks = replace(ranks, predictions=predictions(truth, context))
        if spec.top_k and self.bins != "sample":
            top = self._top(
                vectors, hidden, chosen=served & context.evaluated(served), k=spec.top_k
            )
            ranks = replace(ranks, top=top)

        is_outside = self._status == OUTSIDE_POOL
        outside_pool = (is_outside.sum() - hidden.shape.count(is_outside[hidden.values])) * served
        read = len(self._index) * served
        seen = self._item_indices(context.seen).shape.lengths * served

        def scores() -> Iterator[ScoreCounts]:
            yield from binned
            if self.bins in (None, "exact", "sample"):
                yield score_counts(hits, np.ones(len(hits.keys), bool), served, context)
            if self.bins == "exact":
                yield from every_score(self._blocks(), vectors, masked, served & pooled)
            if self.bins == "sample":
                others = scored - hits.shape.lengths
                yield from sampled_scores(self._sample, vectors, masked, others * pooled)

        return Ranked(
            relevant_ranks=ranks,
            served=served,
            rows=RowCounts.clean(read)._replace(seen=seen, barred=read - seen - scored),
            tied_across_k=ranks.tied_across(spec.cuts),
            outside_pool=outside_pool,
            scores=scores,
        )

    def _count(
        self,
        context: BatchContext,
        vectors: Array,
        hits: ItemSet,
        masked: TileEntries,
        chosen: Array,
    ) -> tuple[Array, list[ScoreCounts]]:
        """Count the unmasked items around each hit of the `chosen` lists, and fill any bins.

        Returns the `(3, hits)` counts of `count_around`, and a histogram for each stratum.
        """
        bins = None if isinstance(self.bins, str) else self.bins
        hit_items = self._index.find(hits.ids)
        around = np.zeros((3, len(hit_items)), np.int64)
        binned = []
        strata = (users for _, users in context.groups.members(chosen).by_stratum())
        for users in strata if bins else [np.flatnonzero(chosen)]:
            shape, own_hits = hits.shape.take(users)
            targets = TileEntries(shape, hits.values[own_hits])
            own_masked = masked.of_users(users)
            histogram = Histogram(bins, len(users) * len(self._index)) if bins else None
            for block in self._blocks():
                hidden = own_masked.columns(block)
                watch = histogram.add_other if histogram else None
                if bins and watch and bins.precision is not np.float32:
                    # These bins need better products than `count_around` takes.
                    precise = vectors[users].astype(bins.precision)
                    for *_, tile in block.tiles(precise, *hidden.cells):
                        watch(tile)
                    watch = None
                around[:, own_hits] += count_around(
                    block,
                    users=vectors[users],
                    hidden=hidden,
                    targets=targets,
                    target_ids=hit_items[own_hits],
                    watch=watch,
                )
            if histogram:
                histogram.add_relevant(targets.values)
                binned.append(histogram.counts(users[0]))
        return around, binned

    def _top(self, vectors: Array, hidden: TileEntries, chosen: Array, k: int) -> Top:
        """The best k items of the `chosen` lists, merged block by block."""
        users = np.flatnonzero(chosen)
        rows = np.empty(0, np.int64)
        items = np.empty(0, np.int64)
        scores = np.empty(0, np.float32)
        for block in self._blocks():
            own_hidden = hidden.of_users(users).columns(block)
            new_rows, columns, new_scores = best_items(block, vectors[users], own_hidden, k)
            rows = np.append(rows, new_rows)
            items = np.append(items, block.ids[columns])
            scores = np.append(scores, new_scores)
            by_row = np.argsort(rows, kind="stable")
            rows, items, scores = rows[by_row], items[by_row], scores[by_row]
            kept = first_k(rows, len(users), id_order=items, scores=scores, k=k)
            rows, items, scores = rows[kept], items[kept], scores[kept]
        return Top(Ragged.of(users[rows], len(chosen)), self._index.ids[items])
