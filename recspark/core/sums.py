"""Sums by group and key: the one form in which anything leaves a batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from recspark.core.ragged import Array, numbered, runs

Evaluated = TypeVar("Evaluated")


@dataclass(frozen=True)
class Sums:
    """A sparse table of sums, in which rows with the same group and key add up."""

    labels: Sequence[Any]
    """What names each group, such as (model, segment number, segment value)."""
    group: Array
    """`(rows,)`: the row's index in `labels`."""
    key: Array
    """`(rows,)`: an integer that the accumulator chooses, such as a metric's number or an item."""
    values: Array
    """`(rows, terms)`."""

    @classmethod
    def of(cls, label: Any, key: Array, values: Array) -> "Sums":
        """Build from rows that all belong to the group `label`."""
        return cls([label], np.zeros(len(key), np.int32), key, values)

    @classmethod
    def total(cls, parts: Sequence["Sums"]) -> "Sums":
        """Add up the parts. The result has a row for each group and key, sorted by both."""
        if not parts:
            return cls([], np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 0)))
        codes: dict[Any, int] = {}
        groups = [
            np.array([codes.setdefault(label, len(codes)) for label in part.labels], np.int64)
            for part in parts
        ]
        group = np.concatenate([new[part.group] for new, part in zip(groups, parts, strict=True)])
        keys, key = numbered(np.concatenate([part.key for part in parts]))
        cells, cell = numbered(group * len(keys) + key)
        values = np.concatenate([part.values for part in parts])
        group, key = np.divmod(cells, max(len(keys), 1))
        return cls(list(codes), group.astype(np.int32), keys[key], _added(values, cell, len(cells)))

    def __len__(self) -> int:
        return len(self.key)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return self.group.nbytes + self.key.nbytes + self.values.nbytes

    def __getitem__(self, rows: Array | slice) -> "Sums":
        """Select rows, and drop the labels that none of them uses."""
        labels, group = self.labels, self.group[rows]
        if len(labels) > 1:
            used, group = numbered(group)
            labels = [labels[code] for code in used.tolist()]
        return Sums(labels, group.astype(np.int32), self.key[rows], self.values[rows])

    def by_group(self) -> Iterator[tuple[Any, Array, Array]]:
        """Yield each group's label, keys and values. The rows must be sorted, as by `total`."""
        for rows in runs(self.group).slices():
            yield self.labels[self.group[rows.start]], self.key[rows], self.values[rows]


def _added(values: Array, cell: Array, cells: int) -> Array:
    """`(cells, terms)`: the sums of the rows of `values`, each of which goes to its `cell`."""
    sums = np.zeros((values.shape[1], cells), values.dtype)
    for term, column in zip(sums, values.T, strict=True):
        if values.dtype == bool:
            term[cell[column]] = True
        else:
            np.add.at(term, cell, column)
    return np.ascontiguousarray(sums.T)


class Accumulator(ABC, Generic[Evaluated]):
    """A statistic over all users, stated as sums that the engine adds up over the batches.

    Totals are looked up by their accumulator, so a dataclass takes `eq=False`.
    """

    @abstractmethod
    def add(self, batch: Evaluated) -> Iterable[Sums]:
        """Yield the sums that one batch contributes."""

    def shard(self, keys: Array) -> Array:
        """Assign each key to a shard. One task adds up all the keys of a shard."""
        return np.asarray(keys % 4)

    def shrink(self, total: Sums) -> Sums:
        """Reduce the final sums of a range of one shard's keys to what the driver needs.

        The results of all ranges are added up. Override it if the keys grow with the users or the
        items, so that what reaches the driver does not.
        """
        return total
