"""Orders of a whole pool of items that can be looked up at any place without being listed.

An item is an index into the pool, which is in the order of ids, and a slot is a place in the
order, from 0. `seeds` has a number for each entry's list, which picks that list's order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recspark.core.hashing import mix, salts
from recspark.core.ragged import Array, Ragged


@dataclass(frozen=True)
class SharedOrder:
    """The pool ordered by score and then by id, the same for every user."""

    size: int
    scores: Array = field(default_factory=lambda: np.empty(0))

    def score(self, seeds: Array, items: Array) -> Array:
        """The score of each item."""
        return np.asarray(self.scores[items])

    def slot(self, seeds: Array, items: Array) -> Array:
        """The slot of each item."""
        return np.asarray(self._slots[items])

    def item(self, seeds: Array, slots: Array) -> Array:
        """The item in each slot."""
        return np.asarray(self._items[slots])

    def head(self, seeds: Array, counts: Array) -> tuple[Array, Array]:
        """At least the first `counts[i]` items of each list i, as (list, item). Some may repeat."""
        slots = Ragged(counts)
        return slots.owner, self.item(seeds[slots.owner], slots.position)

    def raised(self, seeds: Array) -> Iterator[tuple[Array, Array]]:
        """In parts, each (list, item) whose score is not the one that `ascending` has for it."""
        return iter(())

    def bounds(self, seeds: Array, scores: Array, items: Array) -> tuple[Array, Array, Array]:
        """Three slots for each score: its tie's start, the item's place in the tie, and its end."""
        start = np.searchsorted(self._negated, -scores, "left")
        end = np.searchsorted(self._negated, -scores, "right")
        own = np.searchsorted(self._tie_keys, start * self.size + items)
        return start, np.clip(own, start, end), end

    @cached_property
    def ascending(self) -> Array:
        """The scores of the whole pool, sorted."""
        return np.sort(self.scores)

    @cached_property
    def _items(self) -> Array:
        everything = np.arange(self.size)
        return np.argsort(-self.score(everything, everything), kind="stable")

    @cached_property
    def _slots(self) -> Array:
        return np.argsort(self._items)

    @cached_property
    def _negated(self) -> Array:
        return -self.score(self._items, self._items)

    @cached_property
    def _tie_keys(self) -> Array:
        """For each slot, an ascending key made of its tie's first slot and its item."""
        starts = np.searchsorted(self._negated, self._negated)
        return np.asarray(starts * self.size + self._items)


@dataclass(frozen=True)
class ShuffledOrder(SharedOrder):
    """A random order for each seed: the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012).

    Each round pairs off all places, and tosses a coin for each pair. Rounds undo themselves, so
    running them backwards gives the item in a slot. An item's score is minus its slot.
    """

    def score(self, seeds: Array, items: Array) -> Array:
        return -self.slot(seeds, items).astype(np.float64)

    def slot(self, seeds: Array, items: Array) -> Array:
        return self._shuffle(seeds, items, self._rounds)

    def item(self, seeds: Array, slots: Array) -> Array:
        return self._shuffle(seeds, slots, self._rounds[::-1])

    @cached_property
    def ascending(self) -> Array:
        return np.arange(1.0 - self.size, 1)

    def bounds(self, seeds: Array, scores: Array, items: Array) -> tuple[Array, Array, Array]:
        slots = (-scores).astype(np.int64)
        return slots, slots, slots + 1

    @property
    def _rounds(self) -> Array:
        return salts(2 * self.size.bit_length() + 16)

    def _shuffle(self, seeds: Array, places: Array, rounds: Array) -> Array:
        size = np.uint64(max(self.size, 1))
        seeds = seeds.astype(np.uint64)
        places = places.astype(np.uint64)
        for salt in rounds:
            key = mix(seeds + salt)
            partners = ((key >> np.uint64(1)) + size - places) % size
            swap = mix(key ^ np.maximum(places, partners)) >> np.uint64(63)
            places = np.where(swap, partners, places)
        return places.astype(np.int64)
