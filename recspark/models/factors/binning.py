"""Histograms of a factor model's scores, from which its pooled AUC follows."""

from dataclasses import dataclass

import numpy as np

from recspark.core.ragged import Array
from recspark.models.factors.loops import DROPPED_BITS, Loops, loops_for
from recspark.rankers.ranker import ScoreCounts

_MOST_EQUAL = 0.005


@dataclass(frozen=True)
class LeadingBits:
    """Bins by the first bits of the float32 distance from a centre: fast, and fit any scale."""

    centre: float
    core: float = 0
    """Within this distance the bins would be needlessly fine, and merge into 1,024 even ones."""
    size = 2 ** (32 - DROPPED_BITS)
    precision = np.float32
    """The type in which vectors are multiplied."""

    @classmethod
    def suiting(cls, sample: Array) -> "LeadingBits | None":
        """The bins for scores like those of a sample, or None if many of them are equal."""
        # Rounding can put equal scores in different bins, where no error would show.
        _, repeats = np.unique(sample[sample != 0], return_counts=True)
        if repeats.max(initial=0) > _MOST_EQUAL * len(sample):
            return None
        low, middle, high = np.quantile(sample, [0.4, 0.5, 0.6])
        # A centre of 0 spares a subtraction for every score.
        centre = 0.0 if low <= 0 <= high else float(middle)
        return cls(centre, float(np.quantile(np.abs(sample - centre), 0.1)))

    def count(self, scores: Array, counts: Array, loops: Loops) -> None:
        """Add 1 to the bin of each score. The scores may be overwritten."""
        if self.centre:
            scores -= np.float32(self.centre)
        loops.count_leading_bits(scores, counts)

    def score(self, index: Array) -> Array:
        """A score that stands for each bin, and NaN for a bin of masked cells."""
        with np.errstate(invalid="ignore"):
            order = (index << DROPPED_BITS).astype(np.uint32).view(np.float32).astype(np.float64)
        inside, step = np.abs(order) < self.core, self.core / 512
        order[inside] = np.floor(order[inside] / step) * step
        return order + self.centre

    def binned(self, index: Array) -> Array | bool:
        """Whether each bin may hold different scores."""
        return True


@dataclass(frozen=True)
class Edges:
    """A bin for each edge (the odd ones) and one between each two. Slow, but ties are exact."""

    edges: Array
    precision = np.float64

    @property
    def size(self) -> int:
        return 2 * len(self.edges) + 2

    def count(self, scores: Array, counts: Array, loops: Loops) -> None:
        scores = scores.astype(np.float32)
        below = np.searchsorted(self.edges, scores)
        on_edge = self.edges[np.minimum(below, len(self.edges) - 1)] == scores
        np.add.at(counts, 2 * below + on_edge + np.isnan(scores), counts.dtype.type(1))

    def score(self, index: Array) -> Array:
        edges = self.edges.astype(np.float64)
        scores = np.column_stack([edges, np.nextafter(edges, np.inf)]).ravel()
        return np.concatenate([[-np.inf], scores, [np.nan]])[index]

    def binned(self, index: Array) -> Array | bool:
        return np.asarray(index % 2 == 0)


Bins = LeadingBits | Edges
"""A way to sort float32 scores into the bins of a histogram."""


class Histogram:
    """Binned counts of some users' relevant and other scores.

    `scores` is the most that will be counted. It chooses the loops and the width of the counts.
    """

    def __init__(self, bins: Bins, scores: int) -> None:
        self.bins = bins
        self._loops = loops_for(scores)
        # Narrow counts stay in the cache.
        kind = np.uint32 if scores < 2**32 else np.uint64
        self._relevant, self._other = np.zeros((2, bins.size), kind)

    def add_relevant(self, scores: Array) -> None:
        """Count float32 scores of relevant items."""
        self.bins.count(scores.copy(), self._relevant, self._loops)

    def add_other(self, tile: Array) -> None:
        """Count a tile of other items' products, which may be overwritten."""
        self.bins.count(tile.ravel(), self._other, self._loops)

    def counts(self, owner: int) -> ScoreCounts:
        """The bins that are not empty, credited to the list `owner`."""
        used = np.flatnonzero(np.logical_or(self._relevant, self._other))
        used = used[~np.isnan(self.bins.score(used))]
        return ScoreCounts(
            lists=np.full(len(used), owner),
            score=self.bins.score(used),
            relevant=self._relevant[used],
            other=self._other[used],
            binned=self.bins.binned(used),
        )
