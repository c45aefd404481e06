"""The first Python stage: from Arrow batches of one input to blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recspark.core.batch import Column
from recspark.core.ragged import Array, Ragged
from recspark.engine.blocks import TEXT, BlockKind, Layout, Runs, encode, source_of
from recspark.engine.spool import Spool


@dataclass(frozen=True)
class Pack:
    """Turns a task's chunks of one input into blocks. Text may come as a dictionary."""

    number: int
    """The input's index among the layouts of the pass."""
    layout: Layout
    buffers: int

    def __call__(self, chunks: Iterable[dict[str, pa.Array]]) -> Iterator[pa.RecordBatch]:
        yield from Spool(
            encode(runs, source_of(self.number, kind), self.buffers)
            for chunk in chunks
            for kind, runs in self._by_kind(chunk)
            if runs.lengths.any()
        )

    def _by_kind(self, columns: dict[str, pa.Array]) -> Iterator[tuple[BlockKind, Runs]]:
        """Split a chunk into the rows that have both ids, and counts of the other kinds."""
        rows = len(next(iter(columns.values())))
        users = columns.pop("user") if "user" in columns else pa.array(np.zeros(rows, np.int64))
        items = columns.get("item")
        # While this is set, `users` has an entry for each array of items, and not for each row.
        arrays = None
        if items is not None and pa.types.is_list(items.type):
            lengths = items.value_lengths().fill_null(0).to_numpy().astype(np.int64)
            starts_array = (lengths > 0) & (columns["position"].to_numpy() == 0) & _valid(users)
            yield BlockKind.ARRAYS, _user_runs(_where(users, starts_array))
            users = _where(users, lengths > 0)
            arrays = Ragged(lengths[lengths > 0])
            columns = _flattened(columns, Ragged(lengths))
            items = columns["item"]

        if users.null_count or (items is not None and items.null_count):
            if arrays:
                users = users.take(arrays.owner)
                arrays = None
            has_user = _valid(users)
            has_item = has_user if items is None else _valid(items)
            yield BlockKind.NO_ITEM, _user_runs(_where(users, has_user & ~has_item))
            if items is not None:
                item_keys, counts = _where(items, ~has_user & has_item).value_counts().flatten()
                yield BlockKind.NO_USER, Runs(item_keys, counts.to_numpy(), {})
            yield (
                BlockKind.NO_IDS,
                Runs(pa.array([0]), np.array([(~has_user & ~has_item).sum()]), {}),
            )
            has_both = has_user & has_item
            users = _where(users, has_both)
            columns = {name: _where(column, has_both) for name, column in columns.items()}

        runs = Runs(_decoded(users), arrays.lengths, {}) if arrays else _user_runs(users)
        types = self.layout.columns
        converted = {name: _to_column(columns[name], dtype) for name, dtype in types.items()}
        yield BlockKind.ROWS, Runs(runs.users, runs.lengths, converted)


def _flattened(columns: dict[str, pa.Array], shape: Ragged) -> dict[str, pa.Array]:
    """A row for each entry of the parallel arrays. `position` counts on from each array's own."""
    first = np.repeat(columns.pop("position").to_numpy(), shape.lengths)
    return {"position": pa.array(first + shape.position.astype(np.int32))} | {
        name: column.flatten() if pa.types.is_list(column.type) else column.take(shape.owner)
        for name, column in columns.items()
    }


def _user_runs(users: pa.Array) -> Runs:
    """Run-length encode the users. If runs would be very short, each row is its own run."""
    new = np.ones(len(users), bool)
    codes = users.indices if pa.types.is_dictionary(users.type) else users
    new[1:] = pc.not_equal(codes[1:], codes[:-1]).to_numpy(zero_copy_only=False)
    if 2 * np.count_nonzero(new) > len(users):
        return Runs(_decoded(users), np.ones(len(users), np.int32), {})
    starts = np.flatnonzero(new)
    return Runs(_decoded(users.take(starts)), np.diff(starts, append=len(users)), {})


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _where(column: pa.Array, keep: Array) -> pa.Array:
    return column.filter(pa.array(keep))


def _valid(column: pa.Array) -> Array:
    return np.asarray(column.is_valid().to_numpy(zero_copy_only=False))


def _to_column(column: pa.Array, dtype: np.dtype[Any]) -> Column:
    """Text stays in Arrow. A null number becomes NaN, and vectors become a matrix."""
    if dtype == TEXT:
        return _decoded(column)
    values = (column.flatten() if dtype.shape else column).to_numpy(zero_copy_only=False)
    return values.astype(dtype.base, copy=False).reshape(len(column), *dtype.shape)
