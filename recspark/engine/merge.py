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

from recspark.core.ragged import numbered, runs, stable_order
from recspark.core.sums import Accumulator, Evaluated, Sums
from recspark.engine.blocks import BLOCK_BYTES
from recspark.spec.errors import RecsparkError

PARTIAL_COLUMNS = {"accumulator": "int", "shard": "int", "first_key": "long", "sums": "binary"}
MERGED_SCHEMA = "accumulator int, sums binary"
ERROR = -1
"""In place of an accumulator's number, this marks an error for the driver to raise."""

HELD_BYTES = 24 * 2**20

Partial = tuple[int, int, int, bytes]
"""A row of `PARTIAL_COLUMNS`, whose last value is a pickled piece of `Sums`."""


class Partials(Generic[Evaluated]):
    """Collects the accumulators' sums in one measuring task, in bounded memory."""

    def __init__(self, accumulators: Sequence[Accumulator[Evaluated]]) -> None:
        self._accumulators = accumulators
        self._held: list[list[Sums]] = [[] for _ in accumulators]
        self._size = 0

    def add(self, batch: Evaluated) -> Iterator[Partial]:
        """Add each accumulator's sums for a batch."""
        for number, accumulator in enumerate(self._accumulators):
            yield from self.hold(number, accumulator.add(batch))

    def hold(self, number: int, parts: Iterable[Sums]) -> Iterator[Partial]:
        """Add to one accumulator's sums. If too much is held even after adding up, flush it."""
        for sums in filter(len, parts):
            self._held[number].append(sums)
            self._size += sums.nbytes
            if self._size > HELD_BYTES:
                self._add_up()
                if self._size > HELD_BYTES / 2:
                    yield from self.flush()

    def flush(self) -> Iterator[Partial]:
        """Yield all that is held in small pieces, each with a range of one shard's keys."""
        self._add_up()
        self._size = 0
        for number, held in enumerate(self._held):
            if not held:
                continue
            sums = held.pop()
            keys, key = numbered(sums.key)
            shards = self._accumulators[number].shard(keys)
            place_of_key = np.argsort(np.argsort(shards, kind="stable"))
            order = stable_order(place_of_key[key], len(keys))
            sums, shards = sums[order], shards[key[order]]
            rows_a_piece = max(2 * BLOCK_BYTES * len(sums) // sums.nbytes, 1)
            for shard in runs(shards).slices():
                for first in range(shard.start, shard.stop, rows_a_piece):
                    piece = sums[first : min(first + rows_a_piece, shard.stop)]
                    yield number, int(shards[first]), int(piece.key[0]), pickle.dumps(piece)

    def _add_up(self) -> None:
        for held in self._held:
            held[:] = [Sums.total(held)] if held else []
        self._size = sum(sums.nbytes for held in self._held for sums in held)


@dataclass(frozen=True)
class Merge:
    """The body of `mapInArrow` for sorted rows of `PARTIAL_COLUMNS`."""

    accumulators: Sequence[Accumulator[Any]]

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        merged = []
        for number, partials in itertools.groupby(_partials(batches), lambda row: row[0]):
            try:
                merged.append((number, pickle.dumps(self._merge(number, partials))))
            except RecsparkError as error:
                merged.append((ERROR, pickle.dumps(error)))
        for number, data in merged:
            columns = [pa.array([number], pa.int32()), pa.array([data])]
            yield pa.RecordBatch.from_arrays(columns, ["accumulator", "sums"])

    def _merge(self, number: int, partials: Iterable[Partial]) -> Sums:
        """Add up and shrink one accumulator's pieces, or raise an error that a task reported."""
        if number == ERROR:
            raise min((pickle.loads(data) for *_, data in partials), key=str)
        shrunk: list[Sums] = []
        for _, shard in itertools.groupby(partials, lambda row: row[1]):
            shrunk.extend(map(self.accumulators[number].shrink, _final_ranges(shard)))
        return Sums.total(shrunk)


def _partials(batches: Iterable[pa.RecordBatch]) -> Iterator[Partial]:
    for batch in batches:
        yield from zip(*batch.to_pydict().values(), strict=True)


def _final_ranges(pieces: Iterable[Partial]) -> Iterator[Sums]:
    """Add up one shard's pieces, and yield each range of keys that no later piece can add to."""
    held: list[Sums] = []
    size = carried = 0
    for _, _, first_key, data in pieces:
        if size > max(HELD_BYTES, carried):
            total = Sums.total(held)
            final = total.key < first_key
            if final.any():
                yield total[final]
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
