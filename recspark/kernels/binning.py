"""Histograms of a factor model's scores, from which its pooled AUC follows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from recspark.kernels.batches import Cells, blocks, weights
from recspark.kernels.counting import Entries
from recspark.kernels.embeddings import Users, merged
from recspark.kernels.ragged import Array, Ragged
from recspark.kernels.request import Request
from recspark.kernels.vectors import ItemBlock, Layout, exact_scores

BINS_SCHEMA = "score double, exact boolean, relevant double, other double"


class Bins(Protocol):
    """A way to bin scores."""

    @property
    def size(self) -> int:
        """The number of bins."""

    def prepare(self, users: Array) -> Array:
        """The users' vectors as they should be multiplied."""

    def index(self, scores: Array) -> Array:
        """The bin of each product, which may be overwritten."""

    def describe(self, index: Array) -> tuple[Array, Array]:
        """Each bin's order (NaN for masked cells), and whether it holds only one score."""


@dataclass(frozen=True)
class LeadingBits:
    """Bins by the first 21 bits of the float32 distance from a centre: fast, and fit any scale."""

    centre: float
    size = 2**21

    def prepare(self, users: Array) -> Array:
        shifted = users.copy()
        shifted[:, -1] -= self.centre
        return shifted

    def index(self, scores: Array) -> Array:
        return np.asarray(np.right_shift(scores.view(np.uint32), 11, dtype=np.intp))

    def describe(self, index: Array) -> tuple[Array, Array]:
        return (index << 11).astype(np.uint32).view(np.float32), np.zeros(len(index), bool)


@dataclass(frozen=True)
class Edges:
    """A bin for each edge and one between each two. Slow, but ties at an edge are exact."""

    edges: Array

    @property
    def size(self) -> int:
        return 2 * len(self.edges) + 2

    def prepare(self, users: Array) -> Array:
        return users.astype(np.float64)

    def index(self, scores: Array) -> Array:
        scores = scores.astype(np.float32)
        below = np.searchsorted(self.edges, scores)
        on_edge = self.edges[np.minimum(below, len(self.edges) - 1)] == scores
        return np.asarray(2 * below + on_edge + np.isnan(scores))

    def describe(self, index: Array) -> tuple[Array, Array]:
        return np.where(index < self.size - 1, index, np.nan), index % 2 == 1


def bin_scores(
    frame: pd.DataFrame,
    block: ItemBlock,
    *,
    keys: Sequence[str],
    request: Request,
    layout: Layout,
    bins: Bins,
) -> Iterator[pd.DataFrame]:
    """For the users who share their `keys`, the relevant and other scores in each bin."""
    for _, rows in frame.groupby(list(keys), sort=False):
        cells: Cells = {str(name): rows[name].to_numpy() for name in rows}
        relevant, other = np.zeros((2, bins.size), np.int64)
        for part in blocks(cells, weights(cells)):
            _add(Users.of(part, request, layout, block), block, bins, relevant, other)
        used = np.flatnonzero(relevant | other)
        score, exact = bins.describe(used)
        counts = {"relevant": relevant[used].astype(float), "other": other[used].astype(float)}
        found = pd.DataFrame({"score": score.astype(float), "exact": exact, **counts}).dropna()
        yield found.assign(**{key: rows[key].iloc[0] for key in keys})


def _add(users: Users, block: ItemBlock, bins: Bins, relevant: Array, other: Array) -> None:
    hits = users.scope.relevant.where(users.hits)
    own = Entries(Ragged(hits.shape.lengths), block.columns(users.scope.ids("truth", hits)))
    masked = merged(own, users.hidden(block, "seen"), users.hidden(block, "blocked"))
    who = users.evaluated
    vectors = bins.prepare(users.vectors)
    np.add.at(
        relevant, bins.index(exact_scores(vectors, own.shape.owner, block.vectors, own.values)), 1
    )
    for _, _, tile in block.tiles(vectors[who], *masked.of_users(who)):
        np.add.at(other, bins.index(tile.ravel()), 1)
