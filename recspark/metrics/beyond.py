"""Metrics of which items a user is shown. A tie across k is broken by item id."""

from functools import partial

import numpy as np
import pandas as pd

from recspark.core.ragged import Array, Ragged
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Definition, Fraction, Metric, define, metric
from recspark.spec.keys import MetricKey


@metric("novelty", normalised=False, needs="popularity")
def novelty(p: RelevantRanks, k: int) -> Fraction:
    """The mean of -log2(the share of training users who had the item). A new item counts one."""
    shape, items = p.top_items(k)
    return _mean(shape, -np.log2(np.maximum(p.facts.users[items], 1) / p.facts.train_users))


@metric("avg_popularity", normalised=False, needs="popularity", lower_is_better=True)
def average_popularity(p: RelevantRanks, k: int) -> Fraction:
    """The mean number of training events of the items."""
    shape, items = p.top_items(k)
    return _mean(shape, p.facts.events[items])


@metric("tail_share", needs="popularity")
def tail_share(p: RelevantRanks, k: int) -> Fraction:
    """The share of the items that are not in the head."""
    shape, items = p.top_items(k)
    return _mean(shape, p.facts.tier[items] > 0)


@metric("serendipity", needs="popularity")
def serendipity(p: RelevantRanks, k: int) -> Fraction:
    """How many places higher than popularity the list puts each hit, as a share of the catalogue.

    The sum is divided by k. An item without training events ranks just below the catalogue.
    """
    shape, items = p.top_items(k)
    size = p.facts.catalogue_size
    by_popularity = np.where(p.facts.events[items] > 0, p.facts.popularity_rank[items], size + 1)
    lead = np.clip((by_popularity - shape.position - 1) / size, 0, 1)
    return np.bincount(shape.owner, lead * p.top_is_hit(k), len(shape.lengths)), k


@metric("diversity", needs="category")
def category_diversity(p: RelevantRanks, k: int) -> Fraction:
    """The mean cosine distance between the category sets of two of the items."""
    return _diversity(p, k, "category")


@metric("vector_diversity", normalised=False, needs="vector")
def vector_diversity(p: RelevantRanks, k: int) -> Fraction:
    """The mean cosine distance, from 0 to 2, between the vectors of two of the items."""
    return _diversity(p, k, "vector")


# These have one value for a group of users, which `aggregators/coverage.py` works out.
define(
    Definition(
        "coverage",
        views="catalogue",
        summary="The share of the catalogue that is in any user's top k.",
    )
)
define(
    Definition(
        "gini",
        views="catalogue",
        direction=-1,
        summary="How unevenly the catalogue's items are shown, from 0 (evenly) to 1.",
    )
)
define(
    Definition(
        "entropy",
        views="catalogue",
        normalised=False,
        summary="The entropy, in bits, of how often each item is shown.",
    )
)


def recall_among(group: tuple[str, str], grouping: str | None, code: int, k: int) -> Metric:
    """Recall of the relevant items of one group. It is undefined for a user who has none."""
    formula = partial(_recall_among, grouping=grouping, code=code)
    return Metric(Definition("recall", formula), MetricKey("recall", k, item_group=group))


def _recall_among(p: RelevantRanks, k: int, grouping: str | None, code: int) -> Fraction:
    inside = p.facts.in_group(p.relevant_items, grouping, code)
    found = p.hits.total(inside[p.hits.source] * p.hits.slots(k) / p.hits.tied)
    wanted = p.shape.count(inside)
    if p.conventions.recall_denominator == "min_k_relevant":
        wanted = np.minimum(wanted, k)
    return np.where(wanted > 0, found, np.nan), wanted


def _mean(shape: Ragged, values: Array) -> Fraction:
    total = np.bincount(shape.owner, values, len(shape.lengths))
    return np.where(shape.lengths > 0, total, np.nan), shape.lengths


def _diversity(p: RelevantRanks, k: int, trait: str) -> Fraction:
    """For n unit vectors, the cosines of all ordered pairs add up to |their sum|^2 - n."""
    shape, items = p.top_items(k)
    traits, users = p.facts.traits[trait], len(shape.lengths)
    slot, codes, weights = traits.of(items)
    width = int(codes.max(initial=0)) + 1
    cell, keys = pd.factorize(shape.owner[slot] * width + codes)
    squared = np.bincount(keys // width, np.bincount(cell, weights, len(keys)) ** 2, users)
    known = shape.count(traits.shape.lengths[items] > 0)
    distance = np.maximum(known**2 - squared, 0) / 2
    return np.where(known > 1, distance, np.nan), known * (known - 1) // 2
