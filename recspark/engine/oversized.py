"""Buckets and users that are too large for one batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recspark.core.batch import take
from recspark.core.ragged import Ragged
from recspark.engine.blocks import (
    BlockKind,
    Blocks,
    Layout,
    Runs,
    hash_ids,
    input_of,
    kind_of,
    source_of,
)
from recspark.engine.spool import Spool
from recspark.spec.errors import InputError, private

MAX_USER_ROWS = 2_000_000
"""A list's rows must fit in a worker, in all inputs at once."""
PIECE_ROWS = 1_000_000
"""A user whose requests have more rows than this is measured a piece at a time."""
_ROW_BYTES = 128
"""Towards `PIECE_ROWS`, a row with more bytes, such as one with a vector, counts as several."""

Decoded = Mapping[int, Runs]
"""The runs of some blocks, by their `source`."""


class OversizedUserError(InputError):
    """One user has more rows in an input than a worker holds."""


def split_bucket(
    bucket: Spool[Blocks], layouts: Sequence[Layout], part_bytes: int
) -> Iterator[tuple[Decoded, bool]]:
    """Cut a large bucket into parts of about `part_bytes`, reading it again for each part.

    Yields each part with whether its user continues in the next. Users with over `PIECE_ROWS` rows
    of requests come first, each in several pieces. The others are split by their hash.
    """

    def read() -> Iterator[tuple[int, Runs]]:
        return (part for blocks in bucket for part in blocks.decode(layouts))

    sizes = _join_by_source((source, _rows_by_user(part)) for source, part in read())
    refuse_oversized_users(sizes, layouts)
    sizes = {
        source: replace(part, lengths=part.lengths * _counts_as(source, layouts))
        for source, part in sizes.items()
    }
    with_requests = [part for source, part in sizes.items() if _has_requests(source, layouts)]
    large = None
    share_left = 1.0
    if with_requests:
        users = _rows_by_user(Runs.join(with_requests))
        large = users.take(np.flatnonzero(users.lengths > PIECE_ROWS))
        share_left -= large.lengths.sum() / sum(part.lengths.sum() for part in sizes.values())
        for user, rows in zip(large.users, large.lengths.tolist(), strict=True):
            pieces = rows // PIECE_ROWS + 1
            for number in range(pieces):
                piece = _piece(read(), layouts, user, number=number, count=pieces)
                continues = number < pieces - 1
                yield _join_by_source(piece), continues
    parts = int(bucket.nbytes * share_left) // part_bytes + 1

    def other_users(number: int) -> Iterator[tuple[int, Runs]]:
        for source, part in read():
            chosen = part.hashes() % np.uint64(parts) == number
            if large is not None and kind_of(source).has_user:
                chosen &= ~pc.is_in(part.users, large.users).to_numpy(zero_copy_only=False)
            yield source, part.take(np.flatnonzero(chosen))

    for number in range(parts):
        yield _join_by_source(other_users(number)), False


def _piece(
    parts: Iterable[tuple[int, Runs]],
    layouts: Sequence[Layout],
    user: pa.Scalar,
    number: int,
    count: int,
) -> Iterator[tuple[int, Runs]]:
    """Piece `number` of `count` of one user: some requests, and all rows that have no request.

    The counts of rows without an item, and of arrays, go with the last piece.
    """
    held: dict[int, int] = defaultdict(int)
    for source, part in parts:
        kind = kind_of(source)
        if not kind.has_user or (kind != BlockKind.ROWS and number < count - 1):
            continue
        own = part.take(np.flatnonzero(pc.equal(part.users, user).to_numpy(zero_copy_only=False)))
        if _has_requests(source, layouts):
            kept = np.flatnonzero(hash_ids(own.columns["request"]) % np.uint64(count) == number)
            columns = {name: take(column, kept) for name, column in own.columns.items()}
            own = Runs(own.users, Ragged(own.lengths).count(kept), columns)
            held[source] += len(kept)
            if held[source] > MAX_USER_ROWS + PIECE_ROWS:
                raise InputError(
                    f"{layouts[input_of(source)].label} has millions of rows in one request of "
                    f"the user {private(user.as_py())}, and a request may have {MAX_USER_ROWS:,}. "
                    "If that request id stands for a missing one, filter it."
                )
        yield source, own


def _counts_as(source: int, layouts: Sequence[Layout]) -> int:
    """How many rows each row of a source stands for, when a user is cut into pieces."""
    row_bytes = sum(dtype.itemsize for dtype in layouts[input_of(source)].types(kind_of(source)))
    return max(row_bytes // _ROW_BYTES, 1)


def _has_requests(source: int, layouts: Sequence[Layout]) -> bool:
    return kind_of(source) == BlockKind.ROWS and "request" in layouts[input_of(source)].columns


def _join_by_source(parts: Iterable[tuple[int, Runs]]) -> Decoded:
    by_source = defaultdict(list)
    for source, part in parts:
        by_source[source].append(part)
    return {source: Runs.join(found) for source, found in by_source.items()}


def _rows_by_user(part: Runs) -> Runs:
    """One run for each distinct user, whose length is their number of rows."""
    users = part.users.dictionary_encode()
    return Runs(users.dictionary, np.bincount(users.indices, part.lengths).astype(np.int64), {})


def refuse_oversized_users(decoded: Decoded, layouts: Sequence[Layout]) -> None:
    """Hold each user to `MAX_USER_ROWS` in the labelled inputs that have no requests."""
    for number, layout in enumerate(layouts):
        sources = (source_of(number, kind) for kind in (BlockKind.ROWS, BlockKind.NO_ITEM))
        parts = [replace(decoded[source], columns={}) for source in sources if source in decoded]
        limited = layout.label and "request" not in layout.columns
        if limited and sum(part.lengths.sum() for part in parts) > MAX_USER_ROWS:
            sizes = _rows_by_user(Runs.join(parts))
            if (rows := sizes.lengths.max()) > MAX_USER_ROWS:
                user = sizes.users[sizes.lengths.argmax()].as_py()
                raise OversizedUserError(
                    f"{layout.label} has {rows:,} rows for the user {private(user)}, and one user "
                    f"may have {MAX_USER_ROWS:,}. If that id stands for bots or for everyone who "
                    "is logged out, filter it."
                )
