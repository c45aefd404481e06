"""A factor model's single scores for pooled AUC: of all its items, or of a sample of them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from recspark.core.ragged import Array
from recspark.models.factors.counting import TileEntries
from recspark.models.factors.vectors import ItemBlock
from recspark.rankers.ranker import ScoreCounts

SAMPLE_ITEMS = 256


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


def sample_of(blocks: Callable[[], Iterable[ItemBlock]]) -> ItemBlock:
    """Sample items at even steps in the order of their vectors' sums, so that ids play no part."""
    sums = np.concatenate([block.vectors.sum(axis=1, dtype=np.float64) for block in blocks()])
    indices = np.concatenate([block.ids for block in blocks()])
    count = min(SAMPLE_ITEMS, len(indices))
    steps = (2 * np.arange(count) + 1) * len(indices) // max(2 * count, 1)
    chosen = indices[np.argsort(sums)[steps]]
    parts = []
    for block in blocks():
        is_chosen = np.isin(block.ids, chosen)
        parts.append((block.ids[is_chosen], block.vectors[is_chosen]))
    ids, vectors = map(np.concatenate, zip(*parts, strict=True))
    return ItemBlock(np.sort(ids), vectors[np.argsort(ids)])


def sampled_scores(
    sample: ItemBlock, vectors: Array, masked: TileEntries, others: Array
) -> Iterator[ScoreCounts]:
    """The sample's scores, weighted to stand for each user's number of `others`."""
    drawn = len(sample.ids) - masked.columns(sample).shape.lengths
    weights = others / np.maximum(drawn, 1)
    for counts in every_score([sample], vectors, masked, others > 0):
        yield counts._replace(other=weights[counts.lists])
