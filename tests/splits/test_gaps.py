"""Gaps in a test window, from hourly counts and without Spark."""

import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recspark.splits.gaps import gap_in
from recspark.splits.windows import Window

START = datetime(2024, 3, 4, tzinfo=timezone.utc)  # A Monday.
FIRST_HOUR = int(START.timestamp()) // 3600
EVERY_HOUR, SHOP, DATES = range(24), range(9, 19), [0]


def gap(arrived, days=14, history=56, hours=EVERY_HOUR, a_day=2400, strays=0):
    """The gap where `arrived(day)` says which days have their events. Day 0 starts the window."""
    rng, hourly = np.random.default_rng(0), {}
    for day in range(-history, days or 14):
        for hour in hours:
            if count := rng.poisson(a_day / len(hours) if arrived(day) else strays):
                hourly[FIRST_HOUR + 24 * day + hour] = count
    return gap_in(hourly, Window(START, days and START + timedelta(days)))


@pytest.mark.parametrize("hours", [EVERY_HOUR, SHOP, DATES])
@pytest.mark.parametrize("history", [3, 10, 56])
@pytest.mark.parametrize("missing", [range(1, 14), [6], [0], [13], [2, 3, 4]])
def test_missing_days_are_found_with_their_share(hours, history, missing):
    found = gap(lambda day: day not in missing, history=history, hours=hours)
    assert found.share == pytest.approx(len(missing) / 14, rel=0.2)


def test_a_gap_is_named_and_strays_do_not_hide_it():
    found = gap(lambda day: day != 2, strays=1)
    assert (found.start, found.end) == ("2024-03-06 00:00", "2024-03-07 00:00")
    assert gap(lambda day: day < 1, strays=1).share == pytest.approx(13 / 14, rel=0.1)


def test_small_data_and_windows_without_an_end_have_gaps_too():
    assert gap(lambda day: day != 5, a_day=50)
    assert gap(lambda day: day < 1, a_day=10)
    assert gap(lambda day: day != 5, days=None)
    assert not gap(lambda day: day < 5, days=None)


def test_half_of_a_window_of_one_day():
    hourly = dict.fromkeys(range(FIRST_HOUR - 72, FIRST_HOUR + 12), 100)
    assert gap_in(hourly, Window(START, START + timedelta(1))).share == 0.5


@pytest.mark.parametrize("hours", [EVERY_HOUR, SHOP, DATES])
@pytest.mark.parametrize(("days", "history"), [(7, 56), (14, 56), (7, 7), (14, 2), (21, 0)])
@pytest.mark.parametrize("closed", [[], [6], [5, 6], [0], [2]])
def test_days_that_are_closed_every_week_are_no_gap(hours, days, history, closed):
    assert not gap(lambda day: day % 7 not in closed, days, history, hours)


def test_sparse_days_a_short_outage_and_one_day_in_a_year_are_no_gap():
    assert not gap(lambda day: day != 5, a_day=3)
    assert not gap(lambda day: day != 5, days=365)
    hourly = dict.fromkeys(range(FIRST_HOUR - 1000, FIRST_HOUR + 168), 100)
    hourly |= dict.fromkeys(range(FIRST_HOUR + 30, FIRST_HOUR + 36), 0)
    assert not gap_in(hourly, Window(START, START + timedelta(7)))


@pytest.mark.skipif("RECSPARK_MOVIELENS" not in os.environ, reason="needs MovieLens")
@pytest.mark.parametrize("days", [7, 30, 365])
def test_movielens_has_no_gap(days):
    ratings = pd.read_csv(Path(os.environ["RECSPARK_MOVIELENS"]) / "ratings.csv")
    hourly = (ratings.timestamp // 3600).value_counts().sort_index()
    for start in pd.date_range("1997-01-01", "2017-09-01", freq="180D", tz="UTC"):
        hour = int(start.timestamp()) // 3600
        near = hourly.loc[hour - 8 * 168 : hour + 24 * days - 1].to_dict()
        assert not gap_in(near, Window(start, start + timedelta(days))), start
