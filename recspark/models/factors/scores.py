"""A factor model's scores one by one, for all its items or for a sample of them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from recspark.core.ragged import Array
from recspark.models.factors.counting import Entries
from recspark.models.factors.vectors import ItemBlock
from recspark.rankers.ranker import ScoreCounts

SAMPLE_ITEMS = 256


def every_score(
    blocks: Iterable[ItemBlock], vectors: Array, masked: Entries, chosen: Array
) -> Iterator[ScoreCounts]:
    """The chosen users' unmasked scores, from products that are as exact as the hits'."""
    who = np.flatnonzero(chosen)
    for block in blocks:
        hidden = masked.of_users(who).columns(block)
        for rows, first, tile in block.tiles(vectors[who].astype(np.float64), *hidden.cells):
            tile = tile[:, : len(block.ids) - first]
            kept = ~np.isnan(tile)
            lists = np.repeat(who[rows], kept.sum(axis=1))
            ones = np.ones(len(lists))
            yield ScoreCounts(lists, tile[kept].astype(np.float32), 0 * ones, ones)


def sample_of(blocks: Callable[[], Iterable[ItemBlock]]) -> ItemBlock:
    """Items at even steps in the order of their vectors' sums, so that ids play no part."""
    sums = np.concatenate([block.vectors.sum(axis=1, dtype=np.float64) for block in blocks()])
    places = np.concatenate([block.ids for block in blocks()])
    count = min(SAMPLE_ITEMS, len(places))
    steps = (2 * np.arange(count) + 1) * len(places) // max(2 * count, 1)
    chosen = places[np.argsort(sums)[steps]]
    masks = ((block, np.isin(block.ids, chosen)) for block in blocks())
    parts = [(block.ids[own], block.vectors[own]) for block, own in masks]
    ids, vectors = map(np.concatenate, zip(*parts, strict=True))
    return ItemBlock(np.sort(ids), vectors[np.argsort(ids)])


def sampled_scores(
    sample: ItemBlock, vectors: Array, masked: Entries, others: Array
) -> Iterator[ScoreCounts]:
    """The sample's scores, weighted to stand for each user's number of `others`."""
    drawn = len(sample.ids) - masked.columns(sample).shape.lengths
    weights = others / np.maximum(drawn, 1)
    for counts in every_score([sample], vectors, masked, others > 0):
        yield counts._replace(other=weights[counts.lists])
