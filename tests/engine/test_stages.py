"""Pack, gather and merge without Spark: every row arrives once, with all its user's others."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recspark import ConfigError, InputError
from recspark.core.sums import Accumulator, Sums
from recspark.engine import blocks, gather, merge, oversized, pack, spool
from recspark.spark import arrow_rows
from tests import local

USER = st.none() | st.sampled_from([0, 1, 2, 3, -(2**63), 2**53 + 1])
ITEM = st.none() | st.integers(-2, 5)
ROWS = st.lists(st.tuples(USER, ITEM, st.sampled_from(["", "é", "long " * 9])), max_size=40)
ARRAYS = st.lists(st.tuples(USER, st.none() | st.lists(ITEM, max_size=9)), max_size=8)


class Seen(Accumulator):
    """Notes each batch, and gives no sums."""

    def __init__(self):
        self.batches = []

    def add(self, batch):
        self.batches.append(batch)
        return ()


def gathered(shuffle_inputs, **options):
    seen = Seen()
    local.run_engine(shuffle_inputs, lambda _: lambda batch: batch.parts(7, 1), [seen], **options)
    return seen.batches


def squeeze(patch):
    """Sizes at which a few rows take every path of a large run."""
    patch.setattr(blocks, "BLOCK_BYTES", 40)
    patch.setattr(arrow_rows, "CHUNK_BYTES", 100)
    patch.setattr(gather, "BATCH_BYTES", 600)
    patch.setattr(spool, "MEMORY_BYTES", 700)


@given(ROWS, ARRAYS, st.booleans(), st.booleans())
def test_every_row_arrives_once_and_every_user_whole(rows, arrays, text, tight):
    def spell(user):
        return f"é{user}" * (user != 0) if text and user is not None else user

    rows, arrays = ([(spell(user), *rest) for user, *rest in part] for part in (rows, arrays))
    user = "user", pa.string() if text else pa.int64()
    schemas = {
        "rows": pa.schema([user, ("item", pa.int64()), ("name", pa.string())]),
        "arrays": pa.schema([user, ("item", pa.list_(pa.int64())), ("position", pa.int32())]),
    }
    given_rows = {"rows": rows, "arrays": [(*row, 0) for row in arrays]}
    shuffle_inputs = {
        name: pa.Table.from_pylist(
            [dict(zip(s.names, r, strict=True)) for r in given_rows[name]], s
        )
        for name, s in schemas.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        if tight:
            squeeze(patch)
        batches = gathered(shuffle_inputs, batch_rows=3 if tight else 100)

    users = [user for batch in batches for user in batch.users.to_pylist() if user is not None]
    assert len(users) == len(set(users))
    entries = [(u, item, at) for u, items in arrays for at, item in enumerate(items or ())]
    for name, sent, third in (("rows", rows, "name"), ("arrays", entries, "position")):
        found, lacking, stray = Counter(), Counter(), set()
        for batch in batches:
            own, who = batch.rows[name], batch.users.to_pylist()
            columns = (own.columns[column].tolist() for column in ("item", third))
            found.update(zip((who[i] for i in own.shape.owner), *columns, strict=True))
            lacking += Counter(dict(zip(who, own.without_ids.tolist(), strict=True)))
            stray.update(batch.items_without_user.get(name, ()))
        assert found == Counter(row for row in sent if None not in row)
        assert lacking == Counter(row[0] for row in sent if None in row)
        assert stray == {item for user, item, _ in sent if user is None} - {None}
    opened = sum(batch.rows["arrays"].arrays.sum() for batch in batches)
    assert opened == sum(user is not None and bool(items) for user, items in arrays)


def crowd(rows):
    """User 7 has so many rows, among 300 others with one."""
    users = np.random.default_rng(0).permutation([7] * rows + list(range(100, 400)))
    return {"lists": pa.table({"user": users, "item": np.arange(len(users))})}


@pytest.mark.parametrize("tight", [False, True], ids=["in memory", "on disk"])
def test_the_limit_passes_and_one_row_more_is_named(monkeypatch, tight):
    monkeypatch.setattr(oversized, "MAX_USER_ROWS", 200)
    if tight:
        squeeze(monkeypatch)
    assert max(batch.rows["lists"].shape.lengths.max() for batch in gathered(crowd(200))) == 200
    with pytest.raises(InputError, match="lists has 201 rows for the user 7"):
        gathered(crowd(201))


def test_a_large_bucket_is_split(monkeypatch):
    monkeypatch.setattr(blocks, "BUCKETS", 2)
    squeeze(monkeypatch)
    sizes = []
    local.run_engine(crowd(1), lambda _: lambda batch: sizes.append(len(batch) - 1) or (), [Seen()])
    assert sum(sizes) == 301
    assert max(sizes) < 60


def test_a_task_reads_all_its_input_before_it_writes(monkeypatch):
    squeeze(monkeypatch)
    (table,) = crowd(50).values()
    unread = iter(table.to_batches(10))
    next(pack.Pack(0, local.layout_of("lists", table), 3)(arrow_rows.chunks(unread)))
    assert next(unread, None) is None


def test_blocks_stay_small_however_many_rows_a_user_has():
    (table,) = crowd(100_000).values()
    chunks = arrow_rows.chunks(table.sort_by("user").to_batches())
    (packed,) = pack.Pack(0, local.layout_of("lists", table), 3)(chunks)
    assert max(packed["bytes"].to_pylist()) <= 2 * blocks.BLOCK_BYTES + 24


class Refusing(Accumulator):
    def add(self, batch):
        raise ConfigError("not so")


def test_an_error_in_a_task_is_a_row_that_the_driver_raises():
    with pytest.raises(ConfigError, match="not so") as caught:
        local.run_engine(crowd(1), lambda _: lambda batch: [batch], [Refusing()])
    assert caught.traceback[-1].name == "totals"


class Given(Accumulator):
    def __init__(self):
        self.ranges = []

    def add(self, sums):
        return [sums]

    def shrink(self, total):
        self.ranges.append(set(total.key.tolist()))
        return total


@pytest.mark.parametrize("held", [200, 2**20])
def test_sums_add_up_and_each_key_is_final_when_it_is_shrunk(monkeypatch, held):
    monkeypatch.setattr(merge, "HELD_BYTES", held)
    monkeypatch.setattr(merge, "BLOCK_BYTES", 40)
    rng, expected, parts = np.random.default_rng(0), Counter(), []
    for _ in range(30):
        labels, (group, key, value) = (
            rng.permutation(list("abc")).tolist(),
            rng.integers(0, 90, (3, 40)),
        )
        parts.append(Sums(labels, group % 3, key - 40, value[:, None] + 1))
        for row in zip(group, key - 40, value + 1, strict=True):
            expected[labels[row[0] % 3], row[1]] += row[2]
    given = Given()
    total = local.total(given, parts)
    found = {
        (label, k): v
        for label, keys, sums in total.by_group()
        for k, (v,) in zip(keys, sums, strict=True)
    }
    assert found == expected
    assert sum(map(len, given.ranges)) == len(set.union(*given.ranges))
    assert (len(given.ranges) > 4) == (held == 200)
