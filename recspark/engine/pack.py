"""The first Python stage: from Arrow batches of one input to blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recspark.core.batch import Column
from recspark.core.ragged import Array, Ragged
from recspark.engine.blocks import TEXT, Kind, Layout, Runs, encode
from recspark.engine.spool import Spool

CHUNK_BYTES = 24 * 2**20


@dataclass(frozen=True)
class Pack:
    """The body of `mapInArrow` for the input with that number."""

    number: int
    layout: Layout
    buffers: int

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield from Spool(
            encode(runs, self.number * len(Kind) + kind, self.buffers)
            for chunk in _chunks(batches)
            for kind, runs in self._sorted_out(chunk)
            if runs.lengths.any()
        )

    def _sorted_out(self, columns: dict[str, pa.Array]) -> Iterator[tuple[Kind, Runs]]:
        """The rows with both ids, and the counts of the others."""
        rows = len(next(iter(columns.values())))
        users = columns.pop("user") if "user" in columns else pa.array(np.zeros(rows, np.int64))
        items, shape = columns.get("item"), None
        if items is not None and pa.types.is_list(items.type):
            lengths = items.value_lengths().fill_null(0).to_numpy().astype(np.int64)
            opens = (lengths > 0) & (columns["position"].to_numpy() == 0) & _valid(users)
            yield Kind.ARRAYS, _runs(_where(users, opens))
            users, shape = _where(users, lengths > 0), Ragged(lengths[lengths > 0])
            columns = _flattened(columns, Ragged(lengths))
            items = columns["item"]

        if users.null_count or (items is not None and items.null_count):
            users, shape = users.take(shape.owner) if shape else users, None
            has_user, has_item = _valid(users), _valid(users if items is None else items)
            yield Kind.NO_ITEM, _runs(_where(users, has_user & ~has_item))
            if items is not None:
                stray, counts = _where(items, ~has_user & has_item).value_counts().flatten()
                yield Kind.NO_USER, Runs(stray, counts.to_numpy(), {})
            yield Kind.NO_IDS, Runs(pa.array([0]), np.array([(~has_user & ~has_item).sum()]), {})
            users = _where(users, has_user & has_item)
            columns = {name: _where(part, has_user & has_item) for name, part in columns.items()}

        runs = Runs(users, shape.lengths, {}) if shape else _runs(users)
        plain = {name: _plain(columns[name], kind) for name, kind in self.layout.columns.items()}
        yield Kind.ROWS, Runs(runs.users, runs.lengths, plain)


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, pa.Array]]:
    def joined() -> dict[str, pa.Array]:
        return {name: pa.concat_arrays([b[name] for b in held]) for name in held[0].schema.names}

    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) > CHUNK_BYTES:
            chunk, held, size = joined(), [], 0
            yield chunk
    if held:
        yield joined()


def _flattened(columns: dict[str, pa.Array], shape: Ragged) -> dict[str, pa.Array]:
    """A row for each entry of the parallel arrays. `position` counts on from each array's own."""
    first = np.repeat(columns.pop("position").to_numpy(), shape.lengths)
    return {"position": pa.array(first + shape.position.astype(np.int32))} | {
        name: column.flatten() if pa.types.is_list(column.type) else column.take(shape.owner)
        for name, column in columns.items()
    }


def _runs(users: pa.Array) -> Runs:
    new = np.ones(len(users), bool)
    new[1:] = pc.not_equal(users[1:], users[:-1]).to_numpy(zero_copy_only=False)
    if 2 * np.count_nonzero(new) > len(users):
        return Runs(users, np.ones(len(users), np.int32), {})
    starts = np.flatnonzero(new)
    return Runs(users.take(starts), np.diff(starts, append=len(users)), {})


def _where(column: pa.Array, keep: Array) -> pa.Array:
    return column.filter(pa.array(keep))


def _valid(column: pa.Array) -> Array:
    return np.asarray(column.is_valid().to_numpy(zero_copy_only=False))


def _plain(column: pa.Array, kind: np.dtype[Any]) -> Column:
    """Text stays in Arrow. A null number becomes NaN, and vectors become a matrix."""
    if kind == TEXT:
        return column
    values = (column.flatten() if kind.shape else column).to_numpy(zero_copy_only=False)
    return values.astype(kind.base, copy=False).reshape(len(column), *kind.shape)
