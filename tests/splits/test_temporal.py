import time
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.spark.settings import temporary_setting
from recspark.splits.info import split_info

pytestmark = pytest.mark.everywhere

ZONE = ZoneInfo("America/New_York")
CUTOFF = datetime(2024, 3, 10, tzinfo=ZONE)  # The clocks change on this day.
SECOND = timedelta(seconds=1)
EDGES = [CUTOFF + timedelta(days=days) for days in (-9, -2, 0, 1)]
TIMES = [time for edge in EDGES for time in (edge - SECOND, edge)]
EXPECTED = {"train": [1, 2], "validation": [3, 4], "test": [5, 6]}

FORMS = {
    "timestamp": ("timestamp", datetime.isoformat, {}),
    "wall clock": ("timestamp_ntz", lambda t: f"{t:%Y-%m-%dT%H:%M:%S}", {}),
    "date": ("date", lambda t: f"{t:%Y-%m-%d}", {}),
    "seconds": ("int", lambda t: int(t.timestamp()), {}),
    "fractional seconds": ("double", lambda t: t.timestamp() + 0.5, {}),
    "milliseconds": ("long", lambda t: int(t.timestamp()) * 1000, {}),
    "nanoseconds": ("long", lambda t: int(t.timestamp()) * 10**9, {"time_unit": "ns"}),
    "text seconds": ("string", lambda t: str(int(t.timestamp())), {}),
    "ISO with offset": ("string", datetime.isoformat, {}),
    "ISO in UTC": ("string", lambda t: f"{t.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%S}.250Z", {}),
    "ISO local": ("string", lambda t: f"{t:%Y-%m-%d %H:%M}", {}),
    "ISO date": ("string", lambda t: f"{t:%Y-%m-%d}", {}),
    "day first": ("string", lambda t: f"{t:%d/%m/%Y %H:%M}", {"time_format": "dd/MM/yyyy HH:mm"}),
    "quoted letter": ("string", lambda t: f"{t:%F %R}x", {"time_format": "yyyy-MM-dd HH:mm'x'"}),
    "date as a number": ("int", lambda t: int(f"{t:%Y%m%d}"), {"time_format": "yyyyMMdd"}),
}


def parts(table, form, cutoff="2024-03-10"):
    kind, spell, options = FORMS[form]
    events = table(f"n int, timestamp {kind}", list(enumerate(map(spell, TIMES))))
    windows = {"train_window": "1w", "validation_window": "2d"}
    split = rs.temporal_split(events, cutoff, "1d", timezone=ZONE.key, **windows, **options)
    assert split.test.dtypes == events.dtypes
    return {name: sorted(row.n for row in getattr(split, name).collect()) for name in EXPECTED}


@pytest.mark.parametrize("form", FORMS)
def test_windows_include_their_start_and_exclude_their_end(table, form):
    assert parts(table, form) == EXPECTED


@pytest.mark.parametrize("form", ["timestamp", "ISO local", "seconds"])
def test_the_machines_time_zone_changes_nothing(spark, table, monkeypatch, form):
    zone = spark.conf.get("spark.sql.session.timeZone")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        assert parts(table, form, datetime(2024, 3, 10)) == EXPECTED
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
        monkeypatch.undo()
        time.tzset()


def test_a_date_stands_for_its_midnight(table):
    events = table("timestamp date", [("2024-01-01",), ("2024-01-02",)])
    split = rs.temporal_split(events, "2024-01-01T12:00")
    assert [str(row.timestamp) for row in split.test.collect()] == ["2024-01-02"]
    assert split.validation is None


@pytest.mark.parametrize(
    ("kind", "times", "message"),
    [
        ("string", ["01/02/2024"], "'01/02/2024'.*time_format"),
        ("string", ["2024-01-01", "2024-02-30"], "'2024-02-30'"),
        ("string", ["1700000000", "2024-01-01"], "'2024-01-01'"),
        ("timestamp", ["2024-01-01T00:00:00Z", None], "a missing value"),
        ("long", [1_700_000_000, 1_700_000_000_000], "time_unit"),
        ("long", [1_700_000_000_000_000], "time_unit"),
        ("int", [20240101], "yyyyMMdd"),
        ("string", ["45353"], "spreadsheet"),
        ("float", [1.7e9], "is float"),
    ],
)
def test_times_that_fit_no_window_or_are_ambiguous_are_refused(table, kind, times, message):
    with pytest.raises(rs.InputError, match=message):
        rs.temporal_split(table(f"timestamp {kind}", [(t,) for t in times]), "2024-01-01")


def test_an_empty_test_window_is_named(table):
    events = table("user_id int, item_id int, timestamp date", [(1, 1, "2023-01-01")])
    split = rs.temporal_split(events, "2024-01-01", "14d")
    with pytest.raises(rs.InputError, match=r"test window from 2024-01-01.* to 2024-01-15.* empty"):
        rs.evaluate(events.withColumn("score", F.lit(1)), split.test, ["mrr"])


def test_common_spellings_give_the_same_instant(table):
    spellings = [
        *("2024-03-01 13:05", "2024/3/1 1:05:00 PM", "01.03.2024 13:05", "1/3/2024, 1:05pm"),
        *(
            "1 Mar 2024 13:05",
            "01-MAR-2024 13:05",
            "March 1st, 2024 13:05",
            "1 March 2024 14:05 +01",
        ),
    ]
    others = ["25/02/2024", "2024-03-01 12:05 AM", "Sept. 1, 2024"]
    events = table("timestamp string", [(text,) for text in spellings + others])
    split = rs.temporal_split(events, "2024-03-01T13:05", "1min")
    assert [row[0] for row in split.test.collect()] == spellings
    assert [row[0] for row in split.train.collect()] == others[:2]


def test_the_order_of_day_and_month_is_proven_or_given(table):
    def tested(*texts, **options):
        events = table("timestamp string", [(text,) for text in texts])
        return [r[0] for r in rs.temporal_split(events, "2024-02-01", **options).test.collect()]

    assert tested("01/02/2024", "02/01/2024", "01/13/2024") == ["02/01/2024"]
    assert tested("01/02/2024", "02/01/2024", time_format="day_first") == ["01/02/2024"]
    with pytest.raises(rs.InputError, match="both orders"):
        tested("13/01/2024", "01/13/2024")


@pytest.mark.parametrize(
    ("times", "pattern", "first", "last"),
    [
        (["10/06/99", "10/06/24"], "dd/MM/yy", "1999-06-10T00:00:00-04:00", "2024-06-10T00:00"),
        (["10/06/69", "10/06/68"], "dd/MM/yy", "1969-06-10T00:00:00-04:00", "2068-06-10T00:00"),
        (["2024022923", "2024030101"], None, "2024-02-29T23:00:00-05:00", "2024-03-01T01:00"),
        (["2024-03-01T05:00Z"], "yyyy-MM-dd'T'HH:mm'Z'", "2024-03-01T00:00:00-05:00", "2024"),
        (["1.3.2024 12:30"], "d.M.yyyy hh:mm", "2024-03-01T12:30:00-05:00", "2024"),
    ],
)
@pytest.mark.parametrize("parser", ["CORRECTED", "LEGACY"])
def test_times_are_read_as_they_were_meant(spark, table, parser, times, pattern, first, last):
    events = table("timestamp string", [(time,) for time in times])
    with temporary_setting(spark, "spark.sql.legacy.timeParserPolicy", parser):
        note = split_info(
            rs.temporal_split(events, "2024-01-01", timezone=ZONE.key, time_format=pattern).test
        )
    assert (note["first_event"], note["future_events"]) == (first, last > "2060")
    assert note["last_event"].startswith(last)


def test_the_span_of_the_times_is_shown_and_the_future_is_a_warning(table):
    rows = [(1, 1, 1, "2024-01-02"), (1, 2, 1, "2999-01-01")]
    events = table("user_id int, item_id int, score int, timestamp date", rows)
    checks = rs.evaluate(events, rs.temporal_split(events, "2024-01-01").test, ["mrr"]).checks
    found = {row.check: row for row in checks.collect()}
    assert "2024-01-02T00:00:00+00:00 to 2999-01-01" in found["event_times"].message
    assert (found["events_in_future"]["count"], found["events_in_future"].severity) == (
        1,
        "warning",
    )
