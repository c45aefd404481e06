"""Count the items around each hit: all of them, or only as far down as the run reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recspark.core.ragged import Array, Ragged, spans
from recspark.core.relevant_ranks import Top
from recspark.metrics.spec import MetricSpec
from recspark.models.factors.binning import Bins, Histogram
from recspark.models.factors.counting import TileEntries, count_around
from recspark.models.factors.items import ItemVectors
from recspark.models.factors.leaders import Leaders
from recspark.models.factors.loops import loops_for
from recspark.rankers.context import BatchContext
from recspark.rankers.ranker import ScoreCounts

FEW_ITEMS, ITEMS_A_RANK = 2048, 20
"""Whole ranks cost no more with up to so many items, or with fewer than so many for each of k."""

DEEP = 0.52
"""Hits that stand this far down their lists on average get whole ranks. The finding that an order
looks reversed starts a little deeper, and quotes their depth."""

_SAMPLE_SIZES = 256, 2048
_LEADERS_HELD = 2_000_000


def depth_read(spec: MetricSpec) -> int | None:
    """The last rank that any value depends on, or None if whole ranks are needed.

    A custom metric may read beyond its k. A spec with neither metrics nor a depth stands for a
    caller that reads the ranks itself.
    """
    if spec.pooled or not (spec.metrics or spec.depth):
        return None
    if any(metric.k is None or metric.definition.custom for metric in spec.of_order):
        return None
    return max([1, spec.top_k, *spec.cuts])


class Found(NamedTuple):
    """What the other items add to a batch's ranking."""

    around: Array
    """`(3, hits)`: the other items above each hit, tied with it, and tied with a lower id."""
    top: Top | None = None
    binned: Sequence[ScoreCounts] = ()
    """For pooled AUC, a histogram of each stratum's scores."""


@dataclass(frozen=True)
class OtherItems:
    """For each list of a batch, the model's items that are neither hidden nor relevant.

    Attributes:
        items: All of the model's items.
        vectors: `(lists, width)`.
        hits: The scores of the relevant items that the model ranks.
        hit_items: `(hits,)`: their item indices.
        masked: The item indices of those and of the hidden items.
    """

    items: ItemVectors
    vectors: Array
    hits: TileEntries
    hit_items: Array
    masked: TileEntries

    def rank(self, context: BatchContext, served: Array, bins: Bins | None) -> Found:
        """Rank the served lists in the cheapest way that leaves the run's values exact."""
        spec = context.spec
        evaluated = np.flatnonzero(served & context.evaluated(served))
        k = depth_read(spec)
        if k and self.items.size > max(FEW_ITEMS, ITEMS_A_RANK * k):
            depths = self._estimated_depths()
            if self._mean_by_list(depths) <= DEEP:
                found = self._first_ranks(evaluated, k, spec.top_k)
                others = self.items.size - self.masked.shape.lengths[self.hits.shape.owner]
                above, beyond = found.around[0], found.around[0] >= k
                above[beyond] = np.maximum(above, np.rint(depths * others))[beyond]
                return found
        whole = self._whole_ranks(context, served & context.pooled(served), bins)
        if not spec.top_k:
            return whole
        return whole._replace(top=self._first_ranks(evaluated, spec.top_k, spec.top_k).top)

    def _estimated_depths(self) -> Array:
        """`(hits,)`: the share of a sample of the other items that stands above the hit."""
        sample = self.items.sample(int(np.clip(self.items.size // 32, *_SAMPLE_SIZES)))
        hidden = self.masked.columns(sample)
        above, tied, _ = count_around(sample, self.vectors, hidden, self.hits, self.hit_items)
        drawn = np.maximum(len(sample.ids) - hidden.shape.lengths, 1)
        return np.asarray((above + tied / 2) / drawn[self.hits.shape.owner])

    def _mean_by_list(self, of_hits: Array) -> float:
        """The mean, over the lists with hits, of each list's mean."""
        shape = self.hits.shape
        total = (of_hits / shape.lengths[shape.owner]).sum()
        return float(total / max(np.count_nonzero(shape.lengths), 1))

    def _first_ranks(self, lists: Array, k: int, top_k: int) -> Found:
        """Counts that are exact within the first k ranks of some lists, and their `top_k` items."""
        around = np.zeros((3, len(self.hit_items)), np.int64)
        owners, best = [lists[:0]], [lists[:0]]
        k = min(k, max(self.items.size, 1))
        for some in spans(np.full(len(lists), k), _LEADERS_HELD):
            users = lists[some]
            shape, own_hits = self.hits.shape.take(users)
            scores, hit_items = self.hits.values[own_hits], self.hit_items[own_hits]
            leaders = Leaders.among(
                self.items.blocks(),
                users=self.vectors[users],
                masked=self.masked.of_users(users),
                targets=TileEntries(shape, scores),
                k=k,
                names_items=top_k > 0,
                loops=loops_for(len(users) * self.items.size),
            )
            around[:, own_hits] = leaders.around(shape.owner, scores, hit_items)
            if top_k:
                rows, indices = leaders.best(shape.owner, scores, hit_items, top_k)
                owners.append(users[rows])
                best.append(indices)
        if not top_k:
            return Found(around)
        shape = Ragged.of(np.concatenate(owners), len(self.vectors))
        return Found(around, Top(shape, self.items.index.ids[np.concatenate(best)]))

    def _whole_ranks(self, context: BatchContext, chosen: Array, bins: Bins | None) -> Found:
        """Count all other items of the `chosen` lists, and fill any bins."""
        around = np.zeros((3, len(self.hit_items)), np.int64)
        binned = []
        strata = (users for _, users in context.groups.members(chosen).by_stratum())
        for users in strata if bins else [np.flatnonzero(chosen)]:
            shape, own_hits = self.hits.shape.take(users)
            targets = TileEntries(shape, self.hits.values[own_hits])
            vectors, masked = self.vectors[users], self.masked.of_users(users)
            histogram = Histogram(bins, len(users) * len(self.items.index)) if bins else None
            for block in self.items.blocks():
                hidden = masked.columns(block)
                watch = histogram.add_other if histogram else None
                if bins and watch and bins.precision is not np.float32:
                    # These bins need better products than `count_around` takes.
                    for *_, tile in block.tiles(vectors.astype(bins.precision), *hidden.cells):
                        watch(tile)
                    watch = None
                around[:, own_hits] += count_around(
                    block,
                    users=vectors,
                    hidden=hidden,
                    targets=targets,
                    target_ids=self.hit_items[own_hits],
                    watch=watch,
                )
            if histogram:
                histogram.add_relevant(targets.values)
                binned.append(histogram.counts(users[0]))
        return Found(around, binned=binned)
