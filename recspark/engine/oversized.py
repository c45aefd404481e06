"""Buckets and users that are too large for one batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recspark.core.batch import take
from recspark.core.ragged import Array, Ragged
from recspark.engine.blocks import Blocks, Kind, Layout, Runs, hash_ids
from recspark.engine.spool import Spool
from recspark.spec.errors import InputError, private

MAX_USER_ROWS = 2_000_000
"""A list's rows must fit in a worker, in all inputs at once."""
PIECE_ROWS = 1_000_000
"""A user whose requests have more is measured a piece at a time."""

Decoded = Mapping[int, Runs]


def split_bucket(
    bucket: Spool[Blocks], layouts: Sequence[Layout], part_bytes: int
) -> Iterator[tuple[Decoded, bool]]:
    """Parts of a large bucket, each with whether its user continues. Users are counted first."""

    def read() -> Iterator[tuple[int, Runs]]:
        return (part for blocks in bucket for part in blocks.decode(layouts))

    sizes = _joined((source, _counted(part)) for source, part in read())
    refuse_oversized_users(sizes, layouts)
    keyed = [part for source, part in sizes.items() if _has_requests(source, layouts)]
    large, share = None, 1.0
    if keyed:
        users = _counted(Runs.join(keyed))
        large = users.take(np.flatnonzero(users.lengths > PIECE_ROWS))
        share -= large.lengths.sum() / sum(part.lengths.sum() for part in sizes.values())
        for user, rows in zip(large.users, large.lengths.tolist(), strict=True):
            count = rows // PIECE_ROWS + 1
            for number in range(count):
                yield _joined(_piece(read(), layouts, user, number, count)), number < count - 1
    count = int(bucket.nbytes * share) // part_bytes + 1

    def chosen(source: int, part: Runs, number: int) -> Array:
        own = part.hashes() % np.uint64(count) == number
        if large is not None and source % len(Kind) < Kind.NO_USER:
            own &= ~pc.is_in(part.users, large.users).to_numpy(zero_copy_only=False)
        return np.flatnonzero(own)

    for number in range(count):
        yield _joined((s, part.take(chosen(s, part, number))) for s, part in read()), False


def _piece(
    parts: Iterable[tuple[int, Runs]],
    layouts: Sequence[Layout],
    user: pa.Scalar,
    number: int,
    count: int,
) -> Iterator[tuple[int, Runs]]:
    """Some of a user's requests, and their rows without one. The counts go with the last piece."""
    held: dict[int, int] = defaultdict(int)
    for source, part in parts:
        kind = source % len(Kind)
        if kind >= Kind.NO_USER or (kind != Kind.ROWS and number < count - 1):
            continue
        own = part.take(np.flatnonzero(pc.equal(part.users, user).to_numpy(zero_copy_only=False)))
        if _has_requests(source, layouts):
            kept = np.flatnonzero(hash_ids(own.columns["request"]) % np.uint64(count) == number)
            columns = {name: take(column, kept) for name, column in own.columns.items()}
            own = Runs(own.users, Ragged(own.lengths).count(kept), columns)
            held[source] += len(kept)
            if held[source] > MAX_USER_ROWS + PIECE_ROWS:
                raise InputError(
                    f"{layouts[source // len(Kind)].label} has millions of rows in one request of "
                    f"the user {private(user.as_py())}, and a request may have {MAX_USER_ROWS:,}. "
                    "If that request id stands for a missing one, filter it."
                )
        yield source, own


def _has_requests(source: int, layouts: Sequence[Layout]) -> bool:
    return source % len(Kind) == Kind.ROWS and "request" in layouts[source // len(Kind)].columns


def _joined(parts: Iterable[tuple[int, Runs]]) -> Decoded:
    by_source = defaultdict(list)
    for source, part in parts:
        by_source[source].append(part)
    return {source: Runs.join(found) for source, found in by_source.items()}


def _counted(part: Runs) -> Runs:
    users = part.users.dictionary_encode()
    return Runs(users.dictionary, np.bincount(users.indices, part.lengths).astype(np.int64), {})


def refuse_oversized_users(decoded: Decoded, layouts: Sequence[Layout]) -> None:
    """Hold each user to `MAX_USER_ROWS` in the labelled inputs that have no requests."""
    for number, layout in enumerate(layouts):
        sources = (number * len(Kind) + kind for kind in (Kind.ROWS, Kind.NO_ITEM))
        parts = [replace(decoded[source], columns={}) for source in sources if source in decoded]
        limited = layout.label and "request" not in layout.columns
        if limited and sum(part.lengths.sum() for part in parts) > MAX_USER_ROWS:
            sizes = _counted(Runs.join(parts))
            if (rows := sizes.lengths.max()) > MAX_USER_ROWS:
                user = sizes.users[sizes.lengths.argmax()].as_py()
                raise InputError(
                    f"{layout.label} has {rows:,} rows for the user {private(user)}, and one user "
                    f"may have {MAX_USER_ROWS:,}. If that id stands for bots or for everyone who "
                    "is logged out, filter it."
                )
