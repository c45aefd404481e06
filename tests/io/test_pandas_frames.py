from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from recspark.io.opening import arrow_tables, pandas_frames
from recspark.io.opening.frames import open_frame
from recspark.io.opening.tables import TableOpener
from tests.helpers import REPAIRING, overall

BIG = 2**53 + 1


def arrow(**columns):
    return pandas_frames.as_arrow(pd.DataFrame(columns), "events", rs.Columns())


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pd.array([BIG, None], "Int64"), [BIG, None]),
        (pd.Series([BIG, np.nan, None, pd.NA], dtype=object), [BIG, None, None, None]),
        ([7.0, np.nan], [7, None]),
        (pd.Categorical([BIG, 3]), [BIG, 3]),
        (pd.Categorical([1.0, None]), [1, None]),
        (pd.Categorical(["007", None]), ["007", None]),
        (pd.array(["007", None], "string[pyarrow]"), ["007", None]),
        ([7, "a", None], ["7", "a", None]),
        (np.array([2**64 - 1], np.uint64), [str(2**64 - 1)]),
        (np.array([BIG], np.uint64), [BIG]),
        ([2**70, 1], [str(2**70), "1"]),
    ],
)
def test_ids_arrive_exactly(ids, expected):
    assert repr(arrow(user_id=ids)[0]["user_id"].to_pylist()) == repr(expected)


@pytest.mark.parametrize(
    "ids", [[BIG, np.nan], [1.5], [np.inf], np.float32([2**24]), [1.5, "a"], [[1], "a"]]
)
def test_ids_that_may_be_wrong_are_refused(ids):
    with pytest.raises(rs.InputError, match="events: the column 'item_id' holds"):
        arrow(item_id=ids)


def test_a_column_without_a_type_is_no_error_until_it_is_read():
    table, unreadable = arrow(user_id=[1, 2], Odd=[1.5, "a"], item_2=[4, None])
    assert list(unreadable) == ["odd"]
    assert table.to_pydict() == {"user_id": [1, 2], "Odd": ["1.5", "a"], "item_2": [4, None]}
    assert table["item_2"].type == "int64"


@pytest.mark.everywhere
@pytest.mark.parametrize("through_arrow", [False, True][: 1 + arrow_tables._TAKES_ARROW])
@pytest.mark.parametrize("few_bytes", [0, 10_000], ids=["in pieces", "as rows"])
def test_values_arrive_whole(spark, monkeypatch, through_arrow, few_bytes):
    monkeypatch.setattr(arrow_tables, "FEW_BYTES", few_bytes)
    monkeypatch.setattr(arrow_tables, "_TAKES_ARROW", through_arrow)
    naive = pd.to_datetime(["2024-03-31 02:30:00.000001999", None])
    frame = pd.DataFrame(
        {
            "item_id": pd.array([BIG, None], "Int64"),
            "naive": naive,
            "aware": naive.tz_localize("Asia/Tokyo"),
            "lists": [[BIG, None], None],
            "arrays": [np.float32([0.5]), np.float32([])],
            "maps": [{BIG: 0.5}, None],
        },
        index=pd.CategoricalIndex(["007", "b"], name="user_id"),
    )
    found = open_frame(frame, "events", rs.Columns()).frame
    instant = int(datetime(2024, 3, 30, 17, 30, tzinfo=timezone.utc).timestamp()) * 10**6 + 1
    chosen = "user_id", "item_id", "string(naive)", "unix_micros(aware)", "lists", "arrays", "maps"
    assert list(map(tuple, found.selectExpr(*chosen).collect())) == [
        ("007", BIG, "2024-03-31 02:30:00.000001", instant, [BIG, None], [0.5], {BIG: 0.5}),
        ("b", None, None, None, None, [], None),
    ]
    assert dict(found.dtypes)["naive"] == "timestamp_ntz"
    assert open_frame(frame[:0], "events", rs.Columns()).frame.columns == found.columns
    opener = TableOpener(rs.Columns())
    first, again = (opener.open(frame, key=name, label=name) for name in ("first", "again"))
    assert (again.frame is first.frame, again.label) == (True, "again")


@pytest.mark.everywhere
def test_a_run_takes_pandas_frames(spark):
    users = pd.DataFrame({"user_id": [1], "factors": [np.ones(1)]})
    items = pd.DataFrame({"id": [BIG - 1, BIG, 3], "factors": [[2.0], [1.0], [3.0]]})
    lists = pd.DataFrame({"user_id": [1, 1, None], "item_id": [3, BIG, 3], "score": [2, 1, 0]})
    truth = pd.DataFrame({"user_id": 1, "item_id": [BIG, BIG - 1], "relevance": [1, 0]})
    result = rs.evaluate(
        {"model": lists, "factors": rs.Factors(users, items)},
        truth,
        ["mrr", "bpref", "err[max_grade=1]@3", "mean_percentile_rank"],
        train=pd.DataFrame({"user_id": [1], "item_id": [3]}),
        items=items.rename(columns={"id": "item_id"}),
        blocked=pd.DataFrame({"user_id": [], "item_id": []}),
        conventions=REPAIRING,
    )
    assert list(overall(result).values()) == [1, 1, 1 / 2, 0]
    assert list(overall(result, model="factors").values()) == [1 / 2, 0, 1 / 4, 1]


def test_examination_is_estimated_from_a_pandas_log(spark):
    log = pd.DataFrame({"user_id": [1, 1, 2, 2], "at": [1, 2, 1, 2], "relevance": [1, 1, 1, 0]})
    found = rs.estimate_examination(log, rs.Columns(position="at"))
    assert [row.examination for row in found.collect()] == [1, 1 / 2]


@pytest.mark.everywhere
@pytest.mark.parametrize("kind", ["float64", "int64", "Int64"])
def test_an_edit_in_place_shows_in_the_next_call_and_not_in_the_last(spark, kind):
    frame = pd.DataFrame({"score": pd.array([1, 2], kind)})
    before = open_frame(frame, "lists", rs.Columns()).frame
    frame.loc[0, "score"] = 7
    after = open_frame(frame, "lists", rs.Columns()).frame
    assert [[row.score for row in rows.collect()] for rows in (before, after)] == [[1, 2], [7, 2]]
