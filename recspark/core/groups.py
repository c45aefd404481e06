"""The groups of a batch's lists, and sums over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recspark.core.ragged import Array, runs, stable_order
from recspark.core.sums import Sums
from recspark.spec.segments import ALL

OVERALL = -1
"""In place of a segment's number, this stands for all lists."""

Group = tuple[str, int, str]
"""A model, a segment's number and one of its values."""


@dataclass(frozen=True)
class Groups:
    """Which groups each list of a batch is in.

    A group is one value of one segment, such as country = DE. A stratum is the lists that share all
    their groups. Sums are taken once for each stratum, and then added to each of its groups.
    """

    stratum: Array
    """`(lists,)`: the list's stratum."""
    segments: Sequence[tuple[Sequence[str], Array]]
    """For each segment, its values and the `(strata,)` index of each stratum's value."""
    strata: int
    level: int | None = None
    """If set, these are the groups of that segment alone, or of `OVERALL`."""

    @classmethod
    def of(cls, lists: int, segments: Sequence[tuple[Sequence[str], Array]]) -> "Groups":
        """Build from each segment's values and the `(lists,)` index of each list's value."""
        stratum, first = combinations(lists, [codes for _, codes in segments])
        return cls(stratum, [(values, codes[first]) for values, codes in segments], len(first))

    @classmethod
    def of_level(cls, number: int, names: Sequence[str], codes: Array) -> "Groups":
        """Build the groups of a single segment, from one entry of `levels`."""
        return cls(codes, [(names, np.arange(len(names)))], len(names), number)

    def levels(self) -> Iterator[tuple[int, Sequence[str], Array]]:
        """Yield `OVERALL` and then each segment, as (number, values, `(lists,)` value indices)."""
        if self.level is None:
            yield OVERALL, [ALL], np.zeros(len(self.stratum), np.int64)
        for number, (names, codes) in enumerate(self.segments, self.level or 0):
            yield number, names, codes[self.stratum]

    def members(self, chosen: Array) -> "Members":
        """The lists that a `(lists,)` mask selects, sorted by stratum."""
        lists = np.flatnonzero(chosen)
        lists = lists[stable_order(self.stratum[lists], self.strata)]
        return Members(self, lists, runs(self.stratum[lists]).starts)

    def sums(self, owner: Any, stratum: Array, key: Array, values: Array) -> Iterator[Sums]:
        """Add each row of `values` to every group of its stratum.

        `stratum` and `key` are `(rows,)`, and `values` is `(rows, terms)`. Each group gets the
        label (owner, segment number, segment value), where the owner is usually a model's name.
        """
        if self.level is None:
            yield Sums.of((owner, OVERALL, ALL), key, values)
        for number, (names, codes) in enumerate(self.segments, self.level or 0):
            yield Sums([(owner, number, name) for name in names], codes[stratum], key, values)


@dataclass(frozen=True)
class Members:
    """Some of a batch's lists, sorted by stratum so that they can be summed by group."""

    groups: Groups
    lists: Array
    """`(members,)`: indices of lists in the batch."""
    starts: Array
    """Where in `lists` each stratum begins."""

    def by_stratum(self) -> Iterator[tuple[int, Array]]:
        """Yield each stratum's number and the indices of its lists."""
        for lists in np.split(self.lists, self.starts)[1:]:
            yield int(self.groups.stratum[lists[0]]), lists

    def totals(self, values: Array) -> Array:
        """Sum over each stratum: from `(..., members)` to `(..., strata)`."""
        return np.add.reduceat(values, self.starts, axis=-1, dtype=np.float64)

    def sums(self, owner: Any, terms: Sequence[Array]) -> Iterator[Sums]:
        """Sum terms of shape `(keys, members)` by group. Each term becomes a column of `Sums`."""
        if len(self.lists):
            totals = np.array([self.totals(term) for term in terms]).T
            strata, keys, width = totals.shape
            stratum = np.repeat(self.groups.stratum[self.lists[self.starts]], keys)
            key = np.tile(np.arange(keys), strata)
            yield from self.groups.sums(owner, stratum, key, totals.reshape(-1, width))


def combinations(size: int, codes: Sequence[Array]) -> tuple[Array, Array]:
    """Number the distinct combinations of several `(size,)` arrays of codes.

    Returns each entry's number, and the index at which each number first occurs.
    """
    combined = np.zeros(size, np.int64)
    for part in codes:
        combined = pd.factorize(combined * (int(part.max()) + 1) + part)[0]
    return combined, np.unique(combined, return_index=True)[1]
