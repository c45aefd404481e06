"""What is known about items, for the metrics that look beyond accuracy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.core.index import ItemIndex
from recspark.core.ragged import Array, Ragged

POPULARITY = "popularity"
"""The built-in grouping of items."""

TIERS = ("head", "tail", "new")


@dataclass(frozen=True)
class Traits:
    """A sparse vector for each item: its categories, or an embedding. Each has length 1 or 0."""

    shape: Ragged
    codes: Array
    weights: Array

    def of(self, items: Array) -> tuple[Array, Array, Array]:
        """The entries of the given items: whose each one is, its code and its weight."""
        taken, entries = self.shape.take(items)
        return taken.owner, self.codes[entries], self.weights[entries]


@dataclass(frozen=True)
class ItemFacts:
    """Arrays with one entry for each id, and a last one that stands for any other item."""

    items: ItemIndex
    events: Array
    users: Array
    """The item's training events, and its distinct users there."""
    train_users: int
    catalogue_size: int
    head_share: float
    traits: Mapping[str, Traits]

    def in_group(self, items: Array, grouping: str | None, code: int) -> Array:
        """Whether each item has that code among its traits or, without a grouping, as its tier.

        The code -1 stands for having no trait.
        """
        if grouping is None:
            return np.asarray(self.tier[items] == code)
        if code < 0:
            return np.asarray(self.traits[grouping].shape.lengths[items] == 0)
        owner, codes, _ = self.traits[grouping].of(items)
        return np.bincount(owner[codes == code], minlength=len(items)) > 0

    @cached_property
    def tier(self) -> Array:
        """An index into `TIERS`. An item with as many events as one in the head is in it too."""
        counts = np.sort(self.events[self.events > 0])[::-1]
        head = int(np.ceil(round(self.head_share * len(counts), 9)))
        floor = counts[head - 1] if head else np.inf
        return np.where(self.events >= floor, 0, np.where(self.events > 0, 1, 2))

    @cached_property
    def popularity_rank(self) -> Array:
        """The dense rank by events, from 1."""
        return np.asarray(np.unique(-self.events, return_inverse=True)[1] + 1)
