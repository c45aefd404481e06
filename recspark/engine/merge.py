"""Add up the accumulators' sums: in each measuring task, and then across the tasks.

A task cuts its sums into small pieces in the order of their keys. Spark sorts the pieces by their
first keys, so a merging task knows which keys are final, and never holds many.
"""

import itertools
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from recspark.core.ragged import runs
from recspark.core.sums import Accumulator, Evaluated, Sums
from recspark.engine.blocks import BLOCK_BYTES
from recspark.spec.errors import RecsparkError

PARTIAL_COLUMNS = {"accumulator": "int", "shard": "int", "first_key": "long", "sums": "binary"}
MERGED_SCHEMA = "accumulator int, sums binary"
ERROR = -1
"""In place of an accumulator's number, this marks an error for the driver to raise."""

HELD_BYTES = 24 * 2**20

Partial = tuple[int, int, int, bytes]


class Partials(Generic[Evaluated]):
    """The sums of one measuring task."""

    def __init__(self, accumulators: Sequence[Accumulator[Evaluated]]) -> None:
        self._accumulators = accumulators
        self._held: list[list[Sums]] = [[] for _ in accumulators]
        self._size = 0

    def add(self, measured: Evaluated) -> Iterator[Partial]:
        """Take in a batch, and give up the sums held so far if they are too many."""
        for accumulator, held in zip(self._accumulators, self._held, strict=True):
            for sums in filter(len, accumulator.add(measured)):
                held.append(sums)
                self._size += sums.nbytes
                if self._size > HELD_BYTES:
                    self._add_up()
                    yield from self.flush() if self._size > HELD_BYTES / 2 else ()

    def flush(self) -> Iterator[Partial]:
        """Give up all that is held, as rows of `PARTIAL_COLUMNS`."""
        self._add_up()
        self._size = 0
        for number, held in enumerate(self._held):
            if not held:
                continue
            sums = held.pop()
            shards = self._accumulators[number].shard(sums.key)
            order = np.lexsort((sums.key, shards))
            piece = runs(shards[order]).position * (sums.nbytes // len(sums)) // (2 * BLOCK_BYTES)
            for rows in np.split(order, runs(shards[order], piece).starts[1:]):
                yield number, int(shards[rows[0]]), int(sums.key[rows[0]]), pickle.dumps(sums[rows])

    def _add_up(self) -> None:
        for held in self._held:
            held[:] = [Sums.total(held)] if held else []
        self._size = sum(sums.nbytes for held in self._held for sums in held)


@dataclass(frozen=True)
class Merge:
    """The body of `mapInArrow` for sorted rows of `PARTIAL_COLUMNS`."""

    accumulators: Sequence[Accumulator[Any]]

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (row for b in batches for row in zip(*b.to_pydict().values(), strict=True))
        found = []
        for number, own in itertools.groupby(rows, lambda row: row[0]):
            try:
                if number == ERROR:
                    raise min((pickle.loads(row[-1]) for row in own), key=str)
                shards = (pieces for _, pieces in itertools.groupby(own, lambda row: row[1]))
                totals = (total for pieces in shards for total in _final(pieces))
                shrunk = Sums.total(list(map(self.accumulators[number].shrink, totals)))
                found.append((number, pickle.dumps(shrunk)))
            except RecsparkError as error:
                found.append((ERROR, pickle.dumps(error)))
        for number, data in found:
            columns = [pa.array([number], pa.int32()), pa.array([data])]
            yield pa.RecordBatch.from_arrays(columns, ["accumulator", "sums"])


def _final(pieces: Iterable[Partial]) -> Iterator[Sums]:
    """One shard's totals, a range of keys at a time."""
    held: list[Sums] = []
    size = carried = 0
    for _, _, first_key, data in pieces:
        if size > max(HELD_BYTES, carried):
            total = Sums.total(held)
            final = total.key < first_key
            yield from [total[final]] if final.any() else []
            held, size = [total[~final]], 0
            carried = held[0].nbytes
        held.append(pickle.loads(data))
        size += len(data)
    yield Sums.total(held)


def totals(merged: Iterable[tuple[int, bytes]], accumulators: int) -> list[Sums]:
    """Each accumulator's sums over all users, from the rows of `MERGED_SCHEMA`."""
    parts: dict[int, list[Any]] = {number: [] for number in (ERROR, *range(accumulators))}
    for number, data in merged:
        parts[number].append(pickle.loads(data))
    if errors := parts.pop(ERROR):
        raise min(errors, key=str)
    return [Sums.total(found) for found in parts.values()]
