import math
import tracemalloc
from fractions import Fraction

import pandas as pd
import pytest
from pydantic import TypeAdapter

import recspark as rs
from recspark.io.opening.frames import open_frame
from recspark.splits.configured import _make
from recspark.splits.settings import SplitSettings


def events_of(counts):
    pairs = [(user, item) for user in counts for item in range(user)]
    events = pd.DataFrame(pairs, columns=["user_id", "item_id"])
    return events.assign(timestamp=pd.to_datetime(events.item_id, unit="D"))


def held(count, share):
    return math.floor(count * Fraction(share) + Fraction(1, 2))


def test_the_latest_share_is_rounded_half_up(spark):
    counts = range(1, 16)
    split = rs.share_split(events_of(counts), 0.35, validation=0.35)
    for part, start, end in ((split.test, "0.35", "0"), (split.validation, "0.7", "0.35")):
        assert sorted(row[:2] for row in part.collect()) == [
            (n, item) for n in counts for item in range(n - held(n, start), n - held(n, end))
        ]


def test_a_config_filters_and_then_splits(spark):
    settings = {"kind": "share", "test": 0.9, "by": "random", "keep_one": True}
    how = TypeAdapter(SplitSettings).validate_python(settings | {"min_user_events": 3})
    (split,) = _make(how, open_frame(events_of([2, 3, 20]), "events", rs.Columns())).values()
    assert sorted(row.user_id for row in split.train.collect()) == [3, 20, 20]


@pytest.mark.everywhere
@pytest.mark.parametrize("most_ids", [100, 1])
def test_filtering_goes_on_until_both_limits_hold(table, monkeypatch, most_ids):
    monkeypatch.setattr("recspark.splits.filtering._MAX_DROPPED", most_ids)
    # Each drop in the chain leaves the next user or item short.
    core = [(user, item) for user in (1, 2) for item in "ab"]
    chain = [(2, "c"), (3, "c"), (3, "d"), (4, "d"), (4, "e"), (None, "e"), (4, None)]
    events = table("user_id int, item_id string", core + chain)
    kept = rs.filter_events(events, min_user_events=2, min_item_events=2)
    assert kept.dtypes == events.dtypes
    assert sorted(map(tuple, kept.collect())) == core


def test_filtering_keeps_the_items_that_grow_with_the_users_off_the_driver(spark, monkeypatch):
    monkeypatch.setattr("recspark.splits.filtering._MAX_DROPPED", 10)
    events = spark.range(40_000).selectExpr("id AS user_id", "explode(array(-1, id)) AS item_id")
    tracemalloc.start()
    kept = rs.filter_events(events, min_item_events=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**21
    assert kept.groupBy("item_id").count().collect() == [(-1, 40_000)]


def test_wrong_limits_and_shares_are_named():
    with pytest.raises(rs.ConfigError, match="min_item_events must be a whole number"):
        rs.filter_events(None, min_item_events=0)
    with pytest.raises(rs.ConfigError, match="shares that leave some events"):
        rs.share_split(None, 0.8, validation=0.2)
