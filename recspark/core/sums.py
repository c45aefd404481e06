"""Sums by group and key: the one form in which anything leaves a batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from recspark.core.ragged import Array, run_starts, runs, stable_order

Evaluated = TypeVar("Evaluated")


@dataclass(frozen=True)
class Sums:
    """Rows of `values`. Rows with the same group and `key` add up."""

    labels: Sequence[Any]
    group: Array
    """Each row's index in `labels`."""
    key: Array
    values: Array

    @classmethod
    def of(cls, label: Any, key: Array, values: Array) -> "Sums":
        """Rows of one group."""
        return cls([label], np.zeros(len(key), np.int32), key, values)

    @classmethod
    def total(cls, parts: Sequence["Sums"]) -> "Sums":
        """The parts added up, in the order of group and then key."""
        if not parts:
            return cls([], np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 0)))
        codes: dict[Any, int] = {}
        groups = [
            np.array([codes.setdefault(label, len(codes)) for label in part.labels], np.int32)
            for part in parts
        ]
        group = np.concatenate([new[part.group] for new, part in zip(groups, parts, strict=True)])
        key = np.concatenate([part.key for part in parts])
        order = np.argsort(key)
        order = order[stable_order(group[order], len(codes))]
        group, key = group[order], key[order]
        values = np.concatenate([part.values for part in parts]).take(order, axis=0)
        starts = np.flatnonzero(run_starts(group, key))
        if len(starts) < len(key):
            values = np.add.reduceat(values, starts, dtype=values.dtype)
        return cls(list(codes), group[starts], key[starts], values)

    def __len__(self) -> int:
        return len(self.key)

    @property
    def nbytes(self) -> int:
        """The size of the rows."""
        return self.group.nbytes + self.key.nbytes + self.values.nbytes

    def __getitem__(self, rows: Array | slice) -> "Sums":
        """Some rows, with only their own labels."""
        labels, group = self.labels, self.group[rows]
        if len(labels) > 1:
            used, group = np.unique(group, return_inverse=True)
            labels = [labels[code] for code in used]
        return Sums(labels, group.astype(np.int32), self.key[rows], self.values[rows])

    def by_group(self) -> Iterator[tuple[Any, Array, Array]]:
        """Each group's label, keys and values, if this is a `total`."""
        groups = runs(self.group)
        for start, end in zip(groups.starts, groups.starts + groups.lengths, strict=True):
            yield self.labels[self.group[start]], self.key[start:end], self.values[start:end]


class Accumulator(ABC, Generic[Evaluated]):
    """One question about all users. The engine adds up the sums that it gives for each batch.

    Totals are looked up by their accumulator, so a dataclass takes `eq=False`.
    """

    @abstractmethod
    def add(self, measured: Evaluated) -> Iterable[Sums]:
        """What a batch adds."""

    def shard(self, keys: Array) -> Array:
        """A number for each key. The keys of one number are added up by one task."""
        return np.asarray(keys % 4)

    def shrink(self, total: Sums) -> Sums:
        """What the driver needs of the final sums in one range of a shard's keys.

        Its rows add up over all ranges. If keys grow with the users or the items, these must not.
        """
        return total
