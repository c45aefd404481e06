"""A factor model's single scores for pooled AUC: of all its items, or of a sample of them."""

from collections.abc import Iterable, Iterator

import numpy as np

from recspark.core.ragged import Array, spans
from recspark.models.factors.counting import TileEntries
from recspark.models.factors.vectors import ItemBlock
from recspark.rankers.ranker import ScoreCounts

SAMPLE_ITEMS = 256

_EDGES = np.unique(np.append(0, np.geomspace(1, SAMPLE_ITEMS, 48).round())).astype(np.int64)
"""The stretches are shortest among a user's best scores, which meet most of the relevant ones."""
_SCORES_AT_ONCE = 500_000


def every_score(
    blocks: Iterable[ItemBlock], vectors: Array, masked: TileEntries, chosen: Array
) -> Iterator[ScoreCounts]:
    """Yield the unmasked scores of the `chosen` users, as those of items that are not relevant.

    `vectors` is `(lists, width)`. Products are taken in float64, to be as exact as the hits'
    scores.
    """
    users = np.flatnonzero(chosen)
    for block in blocks:
        hidden = masked.of_users(users).columns(block)
        for rows, first, tile in block.tiles(vectors[users].astype(np.float64), *hidden.cells):
            tile = tile[:, : len(block.ids) - first]
            kept = ~np.isnan(tile)
            lists = np.repeat(users[rows], kept.sum(axis=1))
            yield ScoreCounts(
                lists=lists,
                score=tile[kept].astype(np.float32),
                relevant=np.zeros(len(lists)),
                other=np.ones(len(lists)),
            )


def sampled_scores(
    sample: ItemBlock, vectors: Array, masked: TileEntries, others: Array
) -> Iterator[ScoreCounts]:
    """The sample's scores, weighted to stand for each user's number of `others`.

    From a full sample, the middle score of each stretch of a user's order stands for the stretch.
    """
    users = np.flatnonzero(others > 0)
    hidden = masked.of_users(users).columns(sample)
    drawn = len(sample.ids) - hidden.shape.lengths
    weights = others[users] / np.maximum(drawn, 1)
    edges = _EDGES if len(sample.ids) == SAMPLE_ITEMS else np.arange(len(sample.ids) + 1)
    for some in spans(np.full(len(users), len(sample.ids)), _SCORES_AT_ONCE):
        negated = (-vectors[users[some]].astype(np.float64) @ sample.vectors.T).astype(np.float32)
        negated[hidden.of_users(np.arange(some.start, some.stop)).cells] = np.inf
        negated.sort(axis=1)
        sizes = np.diff(np.minimum(edges, drawn[some, None]), axis=1)
        row, stretch = np.nonzero(sizes)
        size = sizes[row, stretch]
        yield ScoreCounts(
            lists=users[some][row],
            score=-negated[row, edges[stretch] + size // 2],
            relevant=np.zeros(len(row)),
            other=weights[some][row] * size,
        )
