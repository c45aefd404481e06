from collections import Counter
from itertools import permutations

import pytest

import recspark as rs
from recspark.splits.info import split_info
from tests.splits.streams import AT, CUTOFF, EVENTS, LENGTHS, SCHEMA, WINDOWS, sessions_of


@pytest.mark.parametrize(
    ("how", "min_count"), [({}, 3), ({"session": "visit"}, 1), ({"gap": "20min"}, 2)]
)
def test_counts_match_a_plain_loop(table, how, min_count):
    events = table(SCHEMA, EVENTS)
    split = rs.related_items_split(events, CUTOFF, min_count=min_count, **how, **LENGTHS)
    assert split.test.columns == ["anchor_id", "item_id", "relevance"]
    for part, (start, end) in WINDOWS.items():
        counts = Counter()
        for session in sessions_of(EVENTS, **how):
            counts.update(
                permutations({e.item_id for e in session if start <= e.timestamp < end}, 2)
            )
        expected = sorted((*pair, count) for pair, count in counts.items() if count >= min_count)
        assert sorted(getattr(split, part).collect()) == expected != []


def test_training_and_notes_are_those_of_the_temporal_split(table):
    events = table(SCHEMA, EVENTS)
    split, plain = (
        f(events, CUTOFF, **LENGTHS) for f in (rs.related_items_split, rs.temporal_split)
    )
    assert split.train.collect() == plain.train.collect()
    added = {"request": "anchor_id", "anchored": True}
    of_window = split_info(plain.test)
    assert of_window.pop("has_events")  # That does not show that the window has cases.
    assert split_info(split.test) == of_window | added


@pytest.mark.everywhere
def test_a_large_basket_counts_as_the_same_sample_under_any_partitioning(table):
    rows = [("2024-01-01", item, AT) for item in range(30)] * 2
    columns = rs.Columns(item="the.item", request="the.anchor", relevance="count")

    def pairs(rows, partitions):
        events = table("day date, `the.item` int, timestamp long", rows).repartition(partitions)
        split = rs.related_items_split(events, CUTOFF, session="day", max_items=4, columns=columns)
        assert split.test.columns == ["the.anchor", "the.item", "count"]
        return sorted(split.test.collect())

    found = pairs(rows, 1)
    sample = sorted({row[0] for row in found})
    assert len(sample) == 4
    assert sample != [0, 1, 2, 3]
    assert found == [(*pair, 1) for pair in permutations(sample, 2)] == pairs(rows[::-1], 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_count": 0}, "min_count must be a whole number from 1"),
        ({"max_items": 1}, "max_items must be a whole number from 2"),
        ({"columns": rs.Columns(request="item_id")}, "four different names"),
        ({"columns": rs.Columns(request="visit")}, "already has a column 'visit'"),
        ({"session": "visti"}, "Did you mean 'visit'"),
        ({}, "'user_id' holds a missing value"),
    ],
)
def test_wrong_arguments_and_missing_ids_are_refused(table, options, message):
    with pytest.raises(rs.RecsparkError, match=message):
        rs.related_items_split(table(SCHEMA, [(0, None, "a", 1, AT)]), CUTOFF, **options)
