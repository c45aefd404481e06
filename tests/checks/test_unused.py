"""Unused columns and odd ids are judged by what they hold. No test here needs Spark."""

import datetime as dt
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recspark.aggregators.facts import Look, TableFacts
from recspark.aggregators.unused import UnusedColumns
from recspark.checks import unused
from recspark.checks.padding import CommonIds
from recspark.core.batch import Rows
from recspark.core.codes import Kind, as_codes, kinds_of
from recspark.core.ragged import Ragged
from recspark.io.shapes.unused import Suspected, with_parallel_arrays
from recspark.models.lists.ranker import ListRanker
from recspark.models.passes import ONCE
from recspark.rankers import evaluated
from recspark.spec.columns import Columns
from tests import local

LISTS, LENGTH = 300, 6
rng = np.random.default_rng(0)
ITEM = np.concatenate([rng.permutation(200)[:LENGTH] for _ in range(LISTS)])
OWNER, PLACE = np.divmod(np.arange(len(ITEM)), LENGTH)
DAYS = pd.date_range("2024-03-01", periods=200)


@pytest.fixture(autouse=True, params=[200, 100_000], ids=["in many batches", "in one"])
def batches(request, monkeypatch):
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", request.param)


def drawn(*values, p=None, by=None):
    """A random value for each row, or the same one for all rows with one value of `by`."""
    by = np.arange(len(ITEM)) if by is None else by
    draws = np.random.default_rng(1).choice(len(values), by.max() + 1, p=p)
    return [values[draw] for draw in draws[by]]


def profile(values, suspected, item=ITEM, owner=OWNER, **columns):
    is_array = suspected == Suspected.ORDER
    codes = np.array(values, np.float32) if is_array else as_codes(pa.array(values)).to_numpy()
    shape = Ragged(np.bincount(owner))
    zeros = 0 * shape.lengths
    rows = Rows(shape, {"item": item, "unused_0": codes, **columns}, zeros, zeros)
    table = TableFacts("truth", Columns(), roles=["rank"] * ("value" in columns))
    aggregator = UnusedColumns({"truth": Look(table, ["x"], suspected)})
    measured = local.measure({"truth": rows}, ["mrr"])
    return aggregator.result(local.total(aggregator, measured))["truth"][0]


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (Kind.NULL, [[None, np.nan], [None, "", "NULL"], pa.array([None], pa.date32())]),
        (Kind.NULL, [pa.array([None], pa.string())]),
        (Kind.NO, [[0, -1], [False], ["0", "0.0", " False"]]),
        (Kind.WHOLE, [[1, 7], [2.0], [True], ["yes", "12"]]),
        (Kind.OTHER_NUMBER, [[0.5, -100], ["1.5", "1e-3"]]),
        (Kind.TIME, [[20240301, 1_709_251_200, 1_709_251_200_000], [dt.date(2024, 3, 1)], DAYS]),
        (Kind.TIME, [["2024-03-01", "20240301", "2024/03/01 12:00", "2024-03-01T12:00:00Z"]]),
        (Kind.ID, [[2**60, -(2**60)], ["m17", "a3f0-77"]]),
        (Kind.WORD, [["E", "ios", "iPhone 12", "9" * 200]]),
    ],
)
def test_a_cell_is_of_one_kind_however_it_is_stored(kind, cells):
    for values in cells:
        assert set(kinds_of(as_codes(pa.array(values)).to_numpy())) == {kind}, values


# Whether each could be the label: of judgements, and of events with times.
IN_THE_TRUTH = {
    "0 or 1": (drawn(0, 1), True, True),
    "-1 or 1": (drawn(-1.0, 1.0), True, True),
    "booleans": (drawn(False, True, p=[0.95, 0.05]), True, True),
    "grades as text": (drawn("0", "1", "2", "3"), True, True),
    "1 or null": (drawn(1, None), True, True),
    "counts of clicks": (drawn(*range(20), p=[0.81] + [0.01] * 19), True, True),
    "impression or click": (drawn("impression", "click"), True, True),
    "letters": (drawn(*"ESCI"), True, False),
    "grades from 0 to 1": (rng.random(len(ITEM)) * drawn(0, 1), True, False),
    "a price that is mostly 0": (ITEM * 7 * (ITEM % 3 == 0), False, False),
    "a day": (drawn(*DAYS[:3].date), False, False),
    "a day as text": (drawn("2024-03-01", "2024-03-02"), False, False),
    "a day as a number": (drawn(20240301, 20240302), False, False),
    "a weekday": (drawn(*range(7)), False, False),
    "a quantity": (drawn(1, 2, 3), False, False),
    "a price": (rng.random(len(ITEM)), False, False),
    "in stock": (drawn(0, 1, by=ITEM), False, False),
    "a category": (drawn("shoes", "hats", "bags", by=ITEM), False, False),
    "is_mobile": (drawn(0, 1, by=OWNER), False, False),
    "is_mobile, with one stray row": ([1, *[0] * 5, *drawn(0, 1, by=OWNER)[6:]], False, False),
    "is_mobile, with a few others": (
        np.array(drawn(0, 1, by=OWNER)) ^ (rng.random(len(ITEM)) < 0.03),
        False,
        False,
    ),
    "a country": (drawn("NO", "SE", None, by=OWNER), False, False),
}


@pytest.mark.parametrize("column", IN_THE_TRUTH)
def test_a_label_varies_within_lists_and_describes_no_item(column):
    values, *expected = IN_THE_TRUTH[column]
    judge = partial(unused.could_be_label, profile(values, Suspected.LABEL), of_shown_pairs=False)
    assert [bool(judge(of_events=has_times)) for has_times in (False, True)] == expected


@pytest.mark.parametrize("length", [1, LENGTH])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (range(40), True),
        ([f"m{number}" for number in range(40)], True),
        ([2**60 + 2**40 * number for number in range(40)], True),
        ([a + b for a in "ABCDEFGH" for b in "ABCDEFGH"], False),
        (["ios", "android", "web"], False),
        (range(24), False),
        (DAYS[:40].strftime("%Y-%m-%d"), False),
        (range(100_000), False),
    ],
    ids=["numbers", "text", "hashes", "countries", "devices", "hours", "days", "one a request"],
)
def test_a_user_is_an_id_that_whole_requests_share(values, expected, length):
    owner = np.arange(len(ITEM)) // length
    column = profile(drawn(*values, by=owner), Suspected.USER, owner=owner)
    assert unused.could_be_user(column) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.concatenate([rng.permutation(LENGTH) + 1 for _ in range(LISTS)]), True),
        (np.array([1, 0, 2, 3, 4, 5])[PLACE], True),
        (rng.random(len(ITEM)), True),
        (rng.integers(100, size=len(ITEM)), True),
        (PLACE, False),
        (1 / (PLACE + 1), False),
        (rng.random(200)[ITEM], False),
        (drawn(0, 1), False),
        (np.full(len(ITEM), np.nan), False),
    ],
    ids=[
        "ranks",
        "a swap",
        "scores",
        "counts",
        "in order",
        "sorted",
        "prices",
        "flags",
        "other lengths",
    ],
)
def test_an_order_is_an_unsorted_array_that_describes_no_item(values, expected):
    assert unused.could_be_order(profile(values, Suspected.ORDER, position=PLACE)) == expected


def test_an_array_of_another_length_is_all_nan():
    columns = {"item": pa.array([[1, 2], [3], None]), "unused_0": pa.array([["7", "x"], [], ["1"]])}
    numbers = with_parallel_arrays(columns)["unused_0"].flatten().to_numpy()
    np.testing.assert_array_equal(numbers, [7, np.nan, np.nan])


@pytest.mark.parametrize(
    ("values", "ranks", "expected"),
    [
        (DAYS[PLACE // 3], PLACE, LISTS),
        (np.where(PLACE < 3, "a", "b"), PLACE % 3, LISTS),
        (drawn("als", "bert", "popular"), PLACE, 0),
        (DAYS[ITEM % 30], PLACE, 0),
        (DAYS[OWNER % 2], PLACE, 0),
    ],
    ids=["two days", "two rankings", "a blend", "dates of release", "a day for each user"],
)
def test_several_runs_have_their_own_days_or_ranks(values, ranks, expected):
    column = profile(values, Suspected.RUN, value=-1.0 * ranks)
    assert unused.lists_of_several_runs(column) == expected


@pytest.mark.parametrize(
    ("item", "days", "times", "expected"),
    [
        (PLACE % 2, DAYS[PLACE // 2], None, True),
        (PLACE % 2, PLACE // 2, PLACE % 2, True),
        (np.array([0, 0, 1, 0, 1, 2])[PLACE], DAYS[[0, 1, 1, 2, 2, 2]][PLACE], None, True),
        (PLACE % 2, DAYS[PLACE // 2], PLACE, False),
        (ITEM % 5, DAYS[PLACE // 2], None, False),
        (ITEM, DAYS[PLACE], None, False),
    ],
    ids=["copies", "numbered", "growing", "habits with times", "repeat purchases", "events"],
)
def test_daily_copies_repeat_the_earlier_days(item, days, times, expected):
    more = {} if times is None else {"unused_time": times.astype(np.int32)}
    assert unused.tells_copies_apart(profile(days, Suspected.COPY, item, **more)) == expected


def common_ids(lists, truth, items=None, shared_as="items"):
    aggregator, zeros = CommonIds(["model m"], {0: "0", -1: "-1"}), np.zeros(len(truth), np.int64)
    lists = [[(item, -place) for place, item in enumerate(own)] for own in lists]
    once = Rows(Ragged(zeros), {}, np.arange(len(truth)) == 0, zeros)
    measured = local.measure(
        {"model m": lists, "truth": truth, ONCE: once},
        ["mrr"],
        rankers={"m": partial(ListRanker, input_name="model m")},
        tables={shared_as: local.item_columns(items)} if items else {},
    )
    return aggregator, local.total(aggregator, measured)


@pytest.mark.parametrize(
    ("common", "listed", "items", "is_padding"),
    [
        (0, [1, 2], None, True),
        (0, [1, 0, 0], None, True),
        (0, [1, 0], range(1, 101), True),
        (101, [1, 2], range(1, 101), True),
        (0, [1, 0], None, False),
        (0, [1, 2], range(101), False),
        (101, [1, 2], None, False),
    ],
)
def test_a_common_target_is_padding_unless_another_input_knows_it(
    common, listed, items, is_padding
):
    truth = [[common if user < 40 else user] for user in range(100)]
    aggregator, total = common_ids([listed] * 100, truth, items and list(items))
    found = aggregator.in_truth(total, has_items=bool(items))
    assert (found and found[:2]) == ((common, 40) if is_padding else None)


def test_padding_in_lists_is_counted_by_where_it_stands():
    lists = [[-1, -1], [-1], [5, -1], [-1, 5], [5, 6]] * 20
    aggregator, total = common_ids(lists, [[5]] * 100)
    assert aggregator.in_lists(total, "m", 100, catalogue=False) == (-1, 80, 20, 60, 40)


@pytest.mark.parametrize("table", ["items", "train"])
def test_an_id_that_a_shared_table_has_pads_no_list(table):
    for known, ends in (([7, 8], None), ([7], 100)):
        aggregator, total = common_ids([[5, 8]] * 100, [[5]] * 100, known, table)
        found = aggregator.in_lists(total, "m", 100, catalogue=True)
        assert (found and found.ends) == ends
