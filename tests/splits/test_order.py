"""Next-item cases from events with equal times."""

import pytest

import recspark as rs

SCHEMA = "visit int, item_id string, timestamp string, step string"


def histories(events, **options):
    test = rs.next_item_split(events, "2024-01-01", session="visit", **options).test
    return sorted("".join([*row.history, row.item_id]) for row in test.collect())


@pytest.mark.everywhere
@pytest.mark.parametrize("steps", [("9", "10", "2"), ("9:59", "10:00:01", "8:00")])
def test_a_column_orders_the_events_of_a_day(table, steps):
    days = ["2024-01-02", "2024-01-02", "2024-01-03"]
    events = table(SCHEMA, list(zip([1] * 3, "cba", days, steps, strict=True)))
    assert histories(events, order="step") == ["cb", "cba"]


def test_dates_alone_are_refused_unless_the_events_happened_at_once(table):
    days = ["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-02"]
    events = table(SCHEMA, list(zip([1] * 4, "abcd", days, "1111", strict=True)))
    with pytest.raises(
        rs.InputError, match=r"2 of the 3 .* equal times, such as 2024-01-02.*order="
    ):
        histories(events, timezone="Asia/Tokyo")
    assert histories(events, order="timestamp") == ["ab", "ac", "ad"]


def test_an_order_that_tells_nothing_is_refused(table):
    events = table(SCHEMA, [(1, item, "2024-01-02 10:00", "1") for item in "ab"])
    with pytest.raises(rs.InputError, match="equal values of 'step'"):
        histories(events, order="step")
