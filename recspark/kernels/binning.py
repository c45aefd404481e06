"""Histograms of a factor model's scores, from which its pooled AUC follows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from recspark.core.ragged import Array, Ragged
from recspark.kernels.batches import Cells, nest
from recspark.kernels.loops import DROPPED_BITS, Loops, loops_for

BIN_COLUMNS = dict.fromkeys(["bin_order", "bin_relevant", "bin_other"], "array<double>")
"""How a histogram travels among per-user rows: in the cells of one of its users."""

MOST_STRATA = 32
"""With more, a batch's histograms would outweigh the batch."""


class Bins(Protocol):
    """A way to bin scores."""

    @property
    def size(self) -> int:
        """The number of bins."""

    @property
    def precision(self) -> type[np.floating]:
        """The type in which vectors are multiplied."""

    def count(self, scores: Array, counts: Array, loops: Loops) -> None:
        """Add 1 to the bin of each score. The scores may be overwritten."""

    def order(self, index: Array) -> Array:
        """A number that sorts as each bin does, and NaN for a bin of masked cells."""


@dataclass(frozen=True)
class LeadingBits:
    """Bins by the first bits of the float32 distance from a centre: fast, and fit any scale."""

    centre: float
    core: float = 0
    """Within this distance the bins would be needlessly fine, and merge into 1,024 even ones."""
    size = 2 ** (32 - DROPPED_BITS)
    precision = np.float32

    def count(self, scores: Array, counts: Array, loops: Loops) -> None:
        if self.centre:
            scores -= np.float32(self.centre)
        loops.count_leading_bits(scores, counts)

    def order(self, index: Array) -> Array:
        with np.errstate(invalid="ignore"):
            order = (index << DROPPED_BITS).astype(np.uint32).view(np.float32).astype(np.float64)
        inside, step = np.abs(order) < self.core, self.core / 512
        order[inside] = np.floor(order[inside] / step) * step
        return order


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

    def order(self, index: Array) -> Array:
        return np.where(index < self.size - 1, index, np.nan)


class Histogram:
    """The relevant and the other scores of some users, at most `scores` in all."""

    def __init__(self, bins: Bins, scores: int) -> None:
        self.bins, self._loops = bins, loops_for(scores)
        # Narrow counts stay in the cache.
        kind = np.uint32 if scores < 2**32 else np.uint64
        self._relevant, self._other = np.zeros((2, bins.size), kind)

    def add_relevant(self, scores: Array) -> None:
        """Count float32 scores of relevant items."""
        self.bins.count(scores.copy(), self._relevant, self._loops)

    def add_other(self, tile: Array) -> None:
        """Count a tile of other items' products, which may be overwritten."""
        self.bins.count(tile.ravel(), self._other, self._loops)

    def cells(self, users: int) -> dict[str, Array]:
        """The bins in use, as `BIN_COLUMNS` for that many users, all in the first one's cells."""
        used = np.flatnonzero(np.logical_or(self._relevant, self._other))
        used = used[~np.isnan(self.bins.order(used))]
        order, merged = np.unique(self.bins.order(used), return_inverse=True)
        counts = (np.bincount(merged, kind[used]) for kind in (self._relevant, self._other))
        return _in_first_cell(users, order, *counts)


def _in_first_cell(users: int, *columns: Array) -> dict[str, Array]:
    shape = Ragged(np.where(np.arange(users) == 0, len(columns[0]), 0))
    nested = (nest(shape, column.astype(np.float64)) for column in columns)
    return dict(zip(BIN_COLUMNS, nested, strict=True))


def strata(cells: Cells) -> list[Array]:
    """The indices of the users of each `stratum`: those who share all their segment values."""
    groups = pd.Series(cells["stratum"]).groupby(cells["stratum"])
    return [np.asarray(who) for who in groups.indices.values()]


def with_histograms(
    cells: Cells,
    work: Callable[[Cells, Histogram | None], pd.DataFrame],
    bins: Bins | None,
    items: int,
) -> pd.DataFrame:
    """What `work` makes of a batch and, with `bins`, the histogram it fills for each stratum.

    A batch with too many strata gets no histograms, and is left to a pass of its own.
    """
    if bins is None:
        return work(cells, None)
    each = strata(cells)
    if len(each) > MOST_STRATA:
        frame = work(cells, None)
        return frame.assign(**_in_first_cell(len(frame), *np.empty((3, 0))))
    parts = []
    for who in each:
        histogram = Histogram(bins, len(who) * items)
        part = work({name: column[who] for name, column in cells.items()}, histogram)
        parts.append(part.assign(**histogram.cells(len(who))).set_axis(pd.Index(who)))
    return pd.concat(parts).sort_index()
