"""For each item, an order of the pool that starts with the items that have followed it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.core.ragged import Array, Ragged, spans
from recspark.models.baselines.orders import SharedOrder

_AT_ONCE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class FollowerOrder(SharedOrder):
    """The pool by how often each item followed a list's seed item, and then in the shared order.

    A popular item has most of the pool as followers, so they are searched and never listed. Each
    pair of a seed and a follower is one integer, made of the seed, the follower's *place* in the
    shared order, and the *grade* of its count: 0 for the highest count, 1 for the next, and so on.
    `scores` must be whole numbers from 0 to below `size`. A seed of -1 has no followers.
    """

    counts: Array
    """`(grades,)`: the distinct counts, highest first."""
    by_place: Array
    """`(pairs,)`, ascending: (seed x size + place) x grades + grade."""

    @classmethod
    def of(
        cls, scores: Array, counts: Array, pairs: Iterable[tuple[Array, Array, Array]]
    ) -> "FollowerOrder":
        """Build from the distinct counts, ascending, and from parts of (seed, item, count)."""
        shared, grades = SharedOrder(len(scores), scores), len(counts)
        parts = [np.empty(0, np.int64)]
        for seeds, items, times in pairs:
            grade = grades - 1 - np.searchsorted(counts, times)
            parts.append((seeds * shared.size + shared.slot(seeds, items)) * grades + grade)
        by_place = np.concatenate(parts)
        by_place.sort()
        return cls(shared.size, scores, counts=counts[::-1], by_place=by_place)

    def followers(self, seeds: Array) -> Array:
        """How many followers each seed has."""
        return np.asarray(self._first(seeds + 1) - self._first(seeds))

    def follows(self, seeds: Array, items: Array) -> Array:
        """Whether each item is a follower of its seed."""
        return self._grades(seeds, self._shared.slot(seeds, items)) < len(self.counts)

    def score(self, seeds: Array, items: Array) -> Array:
        grades = self._grades(seeds, self._shared.slot(seeds, items))
        return np.asarray(np.append(self.counts, 0)[grades] * self.size + self.scores[items])

    def slot(self, seeds: Array, items: Array) -> Array:
        places = self._shared.slot(seeds, items)
        return self._slots_at(seeds, self._grades(seeds, places), places)

    def bounds(self, seeds: Array, scores: Array, items: Array) -> tuple[Array, Array, Array]:
        start, own, end = self._shared.bounds(seeds, self.scores[items], items)
        grades = self._grades(seeds, own)
        return (
            self._slots_at(seeds, grades, start),
            self._slots_at(seeds, grades, own),
            self._slots_at(seeds, grades, end),
        )

    def head(self, seeds: Array, counts: Array) -> tuple[Array, Array]:
        followers = self.followers(seeds)
        owner, items = self._best_followers(seeds, np.minimum(counts, followers))
        more_owners, more_items = self._shared.head(seeds, counts * (followers < counts))
        return np.append(owner, more_owners), np.append(items, more_items)

    def raised(self, seeds: Array) -> Iterator[tuple[Array, Array]]:
        followers = self.followers(seeds)
        for lists in spans(followers, _AT_ONCE):
            owner, items = self._best_followers(seeds[lists], followers[lists])
            yield owner + lists.start, items

    @cached_property
    def _shared(self) -> SharedOrder:
        return SharedOrder(self.size, self.scores)

    @cached_property
    def _by_grade(self) -> Array:
        """`(pairs,)`, ascending: (seed x grades + grade) x size + place: each seed's order."""
        keys = np.empty_like(self.by_place)
        for start in range(0, len(keys), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            pairs, grades = np.divmod(self.by_place[part], len(self.counts))
            seeds, places = np.divmod(pairs, self.size)
            keys[part] = (seeds * len(self.counts) + grades) * self.size + places
        keys.sort()
        return keys

    def _first(self, seeds: Array) -> Array:
        """The index of each seed's first pair, which is the same in both arrays."""
        return np.asarray(self._starts.take(seeds, mode="clip"))

    @cached_property
    def _starts(self) -> Array:
        """`_first` of each seed from 0 to beyond the last that has a follower."""
        span = max(self.size * len(self.counts), 1)
        last = int(self.by_place[-1:].sum()) // span
        return np.searchsorted(self.by_place, np.arange(last + 2) * span)

    def _best_followers(self, seeds: Array, counts: Array) -> tuple[Array, Array]:
        """The first `counts[i]` followers of each seed i, as (i, item)."""
        shape = Ragged(counts)
        places = self._by_grade[self._first(seeds)[shape.owner] + shape.position] % self.size
        return shape.owner, self._shared.item(seeds[shape.owner], places)

    def _grades(self, seeds: Array, places: Array) -> Array:
        """The grade of the item at each place, or the number of grades if it is no follower."""
        grades = len(self.counts)
        if not len(self.by_place):
            return np.full(len(seeds), grades)
        lowest = (seeds * self.size + places) * grades
        found = self.by_place.take(np.searchsorted(self.by_place, lowest), mode="clip") - lowest
        return np.where((found >= 0) & (found < grades), found, grades)

    def _slots_at(self, seeds: Array, grades: Array, places: Array) -> Array:
        """The number of items that come before one with that grade and that place."""
        count, slots = len(self.counts), np.empty(len(seeds), np.int64)
        follows = grades < count
        keys = (seeds[follows] * count + grades[follows]) * self.size + places[follows]
        slots[follows] = np.searchsorted(self._by_grade, keys) - self._first(seeds[follows])

        # Any other item moves down by the followers that the shared order has after it.
        seeds, places = seeds[~follows], places[~follows]
        earlier = np.searchsorted(self.by_place, (seeds * self.size + places) * count)
        slots[~follows] = places + self._first(seeds + 1) - earlier
        return slots
