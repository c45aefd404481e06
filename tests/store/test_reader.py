from datetime import date, timedelta

import pytest

from recspark.store.location import Location
from recspark.store.reader import RunReader
from recspark.store.retention import expire_per_user
from recspark.store.tables import RunKey

FIRST = date(2024, 1, 1)
DAYS = {"daily": range(30), "sparse": (0, 1, 2, 100, 200), "latest": (400,)}


def as_markers(rows):
    """Give rows of `runs` the columns that they lack."""
    cells = dict.fromkeys(["config", "conventions", "inputs"], "'{}'") | {"gates": "'[]'"}
    cells |= dict.fromkeys(["run_id", "verdict", "recspark_version"], "''")
    cells["finished_at"] = "current_timestamp()"
    lacking = (f"{sql} AS {name}" for name, sql in cells.items() if name not in rows.columns)
    return rows.selectExpr("*", *lacking)


@pytest.fixture(scope="module")
def location(spark, table, tmp_path_factory):
    rows = [(name, str(FIRST + timedelta(day))) for name, days in DAYS.items() for day in days]
    found = Location.of(spark, tmp_path_factory.mktemp("runs"), None)
    found.write("runs", as_markers(table("name string, run_date date", rows)), ["name"])
    return found


@pytest.mark.parametrize(
    ("name", "day", "earlier", "needed", "unread"),
    [
        ("daily", 25, 3, range(22, 30), range(10)),
        ("daily", 1, 3, range(30), ()),
        ("daily", None, 3, range(26, 30), ()),
        ("sparse", 200, 3, (1, 2, 100, 200), ()),
        ("sparse", 150, 1, (100, 200), ()),
        ("latest", None, 10**12, (400,), ()),
    ],
)
def test_the_runs_near_a_date_reach_over_gaps(location, name, day, earlier, needed, unread):
    stored = RunReader(location, name).near(day and FIRST + timedelta(day), earlier)
    days = [(run.date - FIRST).days for run in stored.runs]
    assert days[-len(needed) :] == list(needed)
    assert not set(days) & set(unread)


def test_retention_takes_a_names_repeats_and_spares_a_name_like_theirs(spark, table, tmp_path):
    location, keys = Location.of(spark, tmp_path, None), "name string, run_date date, run_id string"
    old, new = "2024-01-01", "2024-01-09"
    rows = [("n[0]", old, "1-0"), ("n[own]", old, "2"), ("n[0]", new, "3-0")]
    runs = [
        ("n", day, n, f'{{"repeat_runs": {{"0": "{n}-0"}}}}') for day, n in ((old, 1), (new, 3))
    ]
    location.write("per_user", table(keys, rows), ["name", "run_date"])
    location.write("runs", as_markers(table(f"{keys}, config string", runs)), ["name", "run_date"])
    expire_per_user(location, RunKey.parse("n", new), 7)
    assert {row.run_id for row in location.read("per_user").collect()} == {"2", "3-0"}
