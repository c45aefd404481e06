"""Blocks: the form in which rows cross the shuffle.

A block is one Spark row with a few hundred rows of one input, whose users share a bucket. Each
column is a raw buffer, or two for text, and users are run-length encoded.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recspark.core.batch import Column, Table, concatenate, take_runs
from recspark.core.hashing import mix
from recspark.core.ragged import Array, Ragged, run_starts, stable_order
from recspark.core.text import hash_text, text_bytes, text_of

BUCKETS = 4096
"""With 5 billion rows, a bucket has about 20 MB."""

BLOCK_BYTES = 8192
"""Spark 3.5 cuts Arrow batches at 10,000 rows whatever their size, so rows must be small."""

HEAD = ("bucket", "source", "bytes", "narrow")
"""`narrow` is 1 if the block holds its 64-bit integers in 32 bits."""

TEXT = np.dtype(object)


class BlockKind(IntEnum):
    """What a block holds: rows, or counts of the rows that lack an id or came as arrays."""

    ROWS = 0
    NO_ITEM = 1
    ARRAYS = 2
    """Counts the input rows that held their items as an array."""
    NO_USER = 3
    """Counted by item, which stands in the user's place."""
    NO_IDS = 4

    @property
    def has_user(self) -> bool:
        """Whether the runs of such a block are by user."""
        return self < BlockKind.NO_USER


def source_of(input_number: int, kind: BlockKind = BlockKind.ROWS) -> int:
    """A block's `source`: one integer for both its input and its kind."""
    return input_number * len(BlockKind) + kind


def input_of(source: int) -> int:
    """The number of the input that a block's `source` names."""
    return source // len(BlockKind)


def kind_of(source: int) -> BlockKind:
    """The kind that a block's `source` names."""
    return BlockKind(source % len(BlockKind))


@dataclass(frozen=True)
class Layout:
    """The declared schema of one input's blocks."""

    name: str
    user: np.dtype[Any]
    columns: Mapping[str, np.dtype[Any]]
    label: str | None = None
    """How errors name the input, if a user's rows in it are limited."""

    def types(self, kind: BlockKind) -> list[np.dtype[Any]]:
        """The types of the users, of the runs' lengths, and of any columns."""
        user = self.user if kind.has_user else np.dtype(np.int64)
        columns = self.columns.values() if kind == BlockKind.ROWS else ()
        return [user, np.dtype(np.int32), *columns]

    @property
    def buffers(self) -> int:
        """The most buffers that a block needs."""
        return sum(2 if dtype == TEXT else 1 for dtype in self.types(BlockKind.ROWS))


@dataclass(frozen=True)
class Runs:
    """Rows with run-length encoded users: `users[i]` has the next `lengths[i]` rows.

    Without columns, the lengths are plain counts.
    """

    users: pa.Array
    lengths: Array
    columns: Table

    @classmethod
    def join(cls, parts: Sequence["Runs"]) -> "Runs":
        """Concatenate the runs of several parts."""
        return cls(
            concatenate([part.users for part in parts]),
            concatenate([part.lengths for part in parts]),
            {name: concatenate([p.columns[name] for p in parts]) for name in parts[0].columns},
        )

    def take(self, runs: Array) -> "Runs":
        """Select runs by index, together with their rows."""
        columns = take_runs(self.columns, Ragged(self.lengths), runs) if self.columns else {}
        return Runs(self.users.take(runs), self.lengths[runs], columns)

    def hashes(self) -> Array:
        """The hash of each run's user. Its first bits are the bucket."""
        return hash_ids(self.users)


def hash_ids(ids: Column) -> Array:
    """A uint64 hash of each integer or text id."""
    if isinstance(ids, np.ndarray) or pa.types.is_integer(ids.type):
        return mix(np.asarray(ids).astype(np.uint64))
    return hash_text(ids)


def block_schema(buffers: int) -> str:
    """The columns of blocks, as Spark DDL."""
    head = [f"{name} int" for name in HEAD]
    return ", ".join(head + [f"buffer_{i} binary" for i in range(buffers)])


def encode(runs: Runs, source: int, buffers: int) -> pa.RecordBatch:
    """Sort runs into buckets, and cut those into blocks of about `BLOCK_BYTES`.

    No run may be empty. Blocks are padded with nulls to `buffers` buffers, so that all inputs have
    one schema.
    """
    rows = int(runs.lengths.sum())
    narrow = _fits_32_bits(runs)
    if narrow:
        runs = _narrowed(runs)
    row_bytes = sum(column.nbytes for column in runs.columns.values()) // rows
    if row_bytes:
        runs = _with_short_runs(runs, longest=max(BLOCK_BYTES // row_bytes, 1))

    bucket_bits = BUCKETS.bit_length() - 1
    bucket = (runs.hashes() >> np.uint64(64 - bucket_bits)).astype(np.uint16)
    order = stable_order(bucket, BUCKETS)
    runs, bucket = runs.take(order), bucket[order]

    # Beside its rows, a run takes its user and a length of 4 bytes.
    run_bytes = runs.lengths * row_bytes + (runs.users.nbytes // len(bucket) + 4)
    bytes_before = np.cumsum(run_bytes) - run_bytes
    starts = np.flatnonzero(run_starts(bucket, bytes_before // BLOCK_BYTES))
    run_bounds = np.append(starts, len(bucket))
    row_bounds = np.append(0, np.cumsum(np.add.reduceat(runs.lengths, starts)))

    data = _cut(_user_column(runs), run_bounds) + _cut(runs.lengths.astype(np.int32), run_bounds)
    for column in runs.columns.values():
        data += _cut(column, row_bounds)
    data += [pa.nulls(len(starts), pa.binary())] * (buffers - len(data))
    head = {
        "bucket": bucket[starts],
        "source": np.full(len(starts), source, np.int32),
        "bytes": np.add.reduceat(run_bytes, starts),
        "narrow": np.full(len(starts), narrow, np.int32),
    }
    arrays = [pa.array(head[name], pa.int32()) for name in HEAD] + data
    names = [*HEAD, *(f"buffer_{i}" for i in range(buffers))]
    return pa.RecordBatch.from_arrays(arrays, names)


def _user_column(runs: Runs) -> Column:
    """The users as a `Column`: integers in NumPy, and text in Arrow."""
    return runs.users.to_numpy() if pa.types.is_integer(runs.users.type) else runs.users


def _fits_32_bits(runs: Runs) -> bool:
    """Whether every 64-bit integer among the users and the columns is from 0 to 2^31 - 1."""
    wide = filter(_is_wide, [_user_column(runs), *runs.columns.values()])
    return all(column.min() >= 0 and column.max() < 2**31 for column in wide)


def _narrowed(runs: Runs) -> Runs:
    """The runs with their 64-bit integers in 32 bits."""
    users = _user_column(runs)
    columns = {
        name: column.astype(np.int32) if _is_wide(column) else column
        for name, column in runs.columns.items()
    }
    narrow_users = pa.array(users.astype(np.int32)) if _is_wide(users) else runs.users
    return Runs(narrow_users, runs.lengths, columns)


def _is_wide(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.int64


def _with_short_runs(runs: Runs, longest: int) -> Runs:
    """Split the runs of more than `longest` rows, so that each fits in a block."""
    if runs.lengths.max() <= longest:
        return runs
    pieces = Ragged(-(-runs.lengths // longest))
    lengths = np.minimum(runs.lengths[pieces.owner] - pieces.position * longest, longest)
    return Runs(runs.users.take(pieces.owner), lengths, runs.columns)


def _cut(column: Column, bounds: Array) -> list[pa.Array]:
    """Cut a column at the row `bounds` into binary arrays with a value for each block.

    Numbers give one array, and text gives two: the lengths and the bytes. The data is not copied.
    """
    if isinstance(column, np.ndarray):
        data = column
        byte_bounds = bounds * (column.nbytes // len(column))
        lengths = []
    else:
        offsets, data = text_bytes(column)
        byte_bounds = offsets[bounds]
        lengths = _cut(np.diff(offsets).astype(np.int32), bounds)
    buffers = [None, pa.py_buffer(byte_bounds.astype(np.int32)), pa.py_buffer(data)]
    return [*lengths, pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)]


@dataclass(frozen=True)
class Blocks:
    """Blocks after the shuffle. The fields of `HEAD` are `(blocks,)`."""

    bucket: Array
    source: Array
    sizes: Array
    narrow: Array
    buffers: Array
    """`(blocks, buffers)` objects, each of them `bytes` or None."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Blocks":
        """Read a frame with the columns of `block_schema`."""
        bucket, source, sizes, narrow = (frame[name].to_numpy(np.int64) for name in HEAD)
        return cls(bucket, source, sizes, narrow, frame.iloc[:, len(HEAD) :].to_numpy(object))

    @classmethod
    def join(cls, parts: Sequence["Blocks"]) -> "Blocks":
        """Concatenate the blocks of several parts."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @classmethod
    def none(cls, buffers: int) -> "Blocks":
        """An empty set of blocks, which decodes to empty columns of the right types."""
        return cls.of(pd.DataFrame(columns=[*HEAD, *range(buffers)]))

    def __getitem__(self, rows: Array | slice) -> "Blocks":
        return Blocks(*(column[rows] for column in vars(self).values()))

    @property
    def nbytes(self) -> int:
        """About how much memory the blocks take."""
        return int(self.sizes.sum()) + 48 * self.buffers.size

    def decode(self, layouts: Sequence[Layout]) -> Iterator[tuple[int, Runs]]:
        """Yield each source among the blocks, with its decoded runs."""
        for source in np.unique(self.source).tolist():
            yield source, self.runs_of(source, layouts)

    def runs_of(self, source: int, layouts: Sequence[Layout]) -> Runs:
        """Decode the blocks of one source. Without any, the runs are empty."""
        layout = layouts[input_of(source)]
        of_source = self.source == source
        parts = []
        for narrow in set(self.narrow[of_source].tolist()) or {0}:
            buffers = self.buffers[of_source & (self.narrow == narrow)]
            parts.append(_decode(buffers, layout, kind_of(source), narrow=bool(narrow)))
        return Runs.join(parts)


def _decode(buffers: Array, layout: Layout, kind: BlockKind, *, narrow: bool) -> Runs:
    """Read the `(blocks, buffers)` bytes of blocks that share a source and an integer width."""
    joined = (b"".join(column) for column in buffers.T)

    def next_column(dtype: np.dtype[Any]) -> Column:
        if dtype == TEXT:
            return text_of(np.frombuffer(next(joined), np.int32), next(joined))
        if narrow and dtype == np.int64:
            return np.frombuffer(next(joined), np.int32).astype(np.int64)
        return np.frombuffer(next(joined), dtype)

    users, lengths, *columns = map(next_column, layout.types(kind))
    users = pa.array(users) if isinstance(users, np.ndarray) else users
    return Runs(users, lengths, dict(zip(layout.columns, columns, strict=False)))
