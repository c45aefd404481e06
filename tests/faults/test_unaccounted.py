"""A column or an input that would be ignored stops the run, and each advised argument works."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from tests.helpers import counts, overall

USERS = 200
rng = np.random.default_rng(0)
# Every user has four items of 1 to 60. The last of them is relevant, and is ranked last.
ITEMS = np.array([rng.permutation(60)[:4] + 1 for _ in range(USERS)])
ROWS = pd.DataFrame({"user_id": np.arange(USERS).repeat(4), "item_id": ITEMS.ravel()})
PLACE = np.tile([1, 2, 3, 4], USERS)
LISTS, TRUTH = ROWS.assign(rank=PLACE), ROWS[PLACE == 4]
ARRAYS = pd.DataFrame({"user_id": range(USERS), "item_id": ITEMS.tolist()})
CATALOGUE = pd.DataFrame({"item_id": range(1, 61)})
DAYS = pd.date_range("2024-03-01", periods=3).date

MIND = ARRAYS.assign(prediction=[[3, 4, 1, 2]] * USERS)
EMPTY_HALF = ARRAYS.assign(item_id=[[-1] * 4] * 100 + ITEMS[100:].tolist())
PADDED_TRUTH = TRUTH.assign(item_id=TRUTH.item_id.where(TRUTH.user_id >= 80, 0))
LOG = ROWS.assign(
    request_id=ROWS.user_id, member_id=ROWS.user_id % 40, score=0.5, relevance=1 * (PLACE == 4)
).drop(columns="user_id")
MARKED = LOG.assign(relevance=np.tile([-100, -100, 0, 1], USERS), member_id="NO")
REQUESTS = {"request": "request_id"}


def daily(rows):
    return pd.concat([rows.assign(dt=day) for day in DAYS])


def refusal(*arguments, **options):
    with pytest.raises(rs.InputError) as caught:
        rs.evaluate(*arguments, **options)
    return str(caught.value)


@pytest.mark.everywhere
def test_one_stop_names_every_column_and_input_in_doubt(spark):
    factors = rs.Factors.from_numpy([0], [[1]], [1, 2], [[1], [2]])
    message = refusal(
        {"mind": MIND, "half": EMPTY_HALF, "factors": factors},
        ROWS.assign(score=1 * (PLACE == 4)),
        ["mrr"],
        train=daily(ROWS.assign(user_id=ROWS.user_id + 5000)),
        items=daily(CATALOGUE),
    )
    assert message.startswith("The inputs have 6 problems.")
    for evidence in (
        'rs.Columns(rank="prediction")',
        "the id '-1' as the only one in 100 of 200 lists",
        "'score' says no in 600 of 800 rows",
        "train has 200 users, and next to none",
        "train looks like several copies of one table, which the column 'dt'",
        "items looks like several copies",
    ):
        assert evidence in message


def test_the_advised_arguments_give_the_right_values(spark):
    result = rs.evaluate(
        {"mind": MIND, "half": EMPTY_HALF},
        ROWS.assign(score=1 * (PLACE == 4)),
        ["mrr"],
        train=daily(ROWS.assign(user_id=ROWS.user_id + 5000)),
        columns=rs.Columns(rank="prediction", relevance="score"),
        conventions=rs.Conventions(padding=-1, unmatched="expected", unused_columns="ignore"),
    )
    assert result.table().mrr.tolist() == pytest.approx([1 / 2, 1 / 8])
    assert counts(result, "half")["users_without_list"] == 100


def test_ordinary_columns_a_split_by_user_and_a_stray_row_pass(spark):
    def described(rows):
        return rows.assign(
            dt=rng.choice(DAYS, len(rows)),
            price=rows.item_id * 1.5,
            in_stock=rows.item_id % 2,
            category=np.array(["hats", "bags"])[rows.item_id // 31],
            is_mobile=rows.user_id % 2 == 0,
            country=np.where(rows.user_id % 2, "NO", "SE"),
        )

    truth = described(ROWS[PLACE > 1].assign(user_id=lambda rows: 2 * rows.user_id))
    truth.iloc[0, -1] = "DK"
    lists = LISTS.assign(user_id=2 * LISTS.user_id, algorithm=rng.choice(["als", "knn"], 4 * USERS))
    train = described(ROWS.assign(user_id=2 * ROWS.user_id + 1))
    options = {"train": train, "items": CATALOGUE, "segments": ["country"]}
    assert 'unmatched="expected"' in refusal(lists, truth, ["mrr"], **options)
    rules = rs.Conventions(unmatched="expected")
    result = rs.evaluate(lists, truth, ["mrr"], conventions=rules, **options)
    assert overall(result) == {"mrr": 1 / 2}
    assert {row.segment_value for row in result.metrics.collect()} == {"all", "SE"}
    assert counts(result)["stray_values"] == 1


def test_a_log_is_asked_for_its_user_and_its_marked_labels(spark):
    options = {"metrics": ["calibration"], "columns": rs.Columns(**REQUESTS)}
    message = refusal(MARKED.assign(member_id=LOG.member_id), **options)
    assert "40 values of the column 'member_id'" in message
    assert "negative label in 400 of 800 rows" in message

    result = rs.evaluate(MARKED, conventions=rs.Conventions(negative_labels="skip"), **options)
    assert result.table().calibration.tolist() == [1]


def text(rows):
    return rows.assign(item_id=rows.item_id.astype(str))


FACTORS = rs.Factors.from_numpy([0], [[1]], [1, 2], [[1], [2]])
LETTERS = ROWS.assign(grade=rng.choice(list("ESCI"), len(ROWS)))
MORE = {
    "letters": (LISTS, LETTERS, {}, "'grade' has 4 values"),
    "an array of labels": (LISTS, ARRAYS.assign(y=[[0, 0, 0, 1]] * USERS), {}, 'relevance="y"'),
    "padded targets": (LISTS, PADDED_TRUTH, {"items": CATALOGUE}, "'0' in 80 of 200 rows"),
    "padded text": (
        text(LISTS),
        text(PADDED_TRUTH).replace("0", "[PAD]"),
        {"items": CATALOGUE},
        'padding="[PAD]"',
    ),
    "seen truth": (LISTS, TRUTH, {"train": TRUTH.head(150)}, "150 of 200 relevant items"),
    "seen lists": (LISTS[PLACE < 4], TRUTH, {"train": ROWS[PLACE < 4]}, "600 of 600 recommend"),
    "copies under keep": (
        LISTS,
        TRUTH,
        {"train": daily(ROWS[PLACE < 4]), "conventions": rs.Conventions(seen="keep")},
        "train looks like several copies",
    ),
    "blocked": (LISTS, TRUTH, {"blocked": CATALOGUE + 100}, "so nothing is blocked"),
    "a borrowed catalogue": (
        {"lists": LISTS, "factors": FACTORS},
        TRUTH,
        {"metrics": ["coverage@2"]},
        "Give items",
    ),
    "requests and a truth": (
        LOG,
        LOG,
        {"columns": rs.Columns(**REQUESTS)},
        'rs.Columns(user="member_id")',
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", MORE)
def test_more_inputs_in_doubt_stop_the_run(spark, case):
    models, truth, options, evidence = MORE[case]
    assert evidence in refusal(models, truth, **{"metrics": ["mrr"], **options})


@pytest.mark.slow
@pytest.mark.parametrize(("seen", "users", "mrr"), [("keep", USERS, 1 / 4), ("exclude", 50, 1 / 4)])
def test_either_meaning_of_seen_works(spark, seen, users, mrr):
    rules = rs.Conventions(seen=seen)
    result = rs.evaluate(LISTS, TRUTH, ["mrr"], train=TRUTH.head(150), conventions=rules)
    assert (counts(result)["users_evaluated"], overall(result)) == (users, {"mrr": mrr})


@pytest.mark.slow
def test_a_named_user_counts_once(spark):
    columns = rs.Columns(user="member_id", **REQUESTS)
    assert counts(rs.evaluate(LOG, metrics=["mrr"], columns=columns))["users"] == 40


@pytest.mark.slow
def test_ids_that_normalizing_mends_are_not_suspect(spark):
    truth = TRUTH.assign(item_id=TRUTH.item_id.map("{:03}".format))
    result = rs.evaluate(LISTS, truth, ["mrr"], conventions=rs.Conventions(ids="normalized"))
    assert (overall(result), counts(result)["suspect_ids"]) == ({"mrr": 1 / 4}, 0)


@pytest.mark.slow
def test_the_tasks_still_read_files_with_unused_columns(spark, tmp_path):
    def stored(name, rows, *folders):
        wide = spark.createDataFrame(rows).selectExpr(
            "*", "timestamp'2024-03-01' AS at", "decimal(item_id) AS price", "array('a') AS tags"
        )
        wide.write.partitionBy(*folders).parquet(str(tmp_path / name))
        return rs.Input(path=tmp_path / name, format="parquet")

    truth = stored("truth", TRUTH.assign(dt=DAYS[0], is_mobile=True), "dt")
    result = rs.evaluate(stored("lists", LISTS.assign(dt=DAYS[0]), "dt"), truth, ["mrr"])
    assert overall(result) == {"mrr": 1 / 4}
    assert {read["read_by"] for read in result._run.inputs.values()} == {"pyarrow"}
    two_days = stored("two days", LISTS.assign(dt=DAYS[PLACE % 2]), "dt")
    assert "several values of 'dt'" in refusal(two_days, truth, ["mrr"])


def test_sorted_numbers_beside_the_items_are_in_doubt_only_if_the_hits_stand_last(spark):
    rows = {"user_id": range(50), "item_id": [[1, 2, 3]] * 50, "n": [[0.1, 0.5, 0.7]] * 50}
    arrays = pd.DataFrame(rows)
    first, last = (arrays[["user_id"]].assign(item_id=item) for item in (1, 3))
    assert overall(rs.evaluate(arrays, first, ["mrr"])) == {"mrr": 1}
    assert 'rs.Columns(score="n")' in refusal(arrays, last, ["mrr"])
    assert overall(rs.evaluate(arrays, last, ["mrr"], columns=rs.Columns(score="n"))) == {"mrr": 1}
