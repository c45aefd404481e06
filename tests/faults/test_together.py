"""Features that each work alone must also work together."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from tests.helpers import overall

USERS = 400
EVERYONE = pd.DataFrame({"user_id": range(USERS)})
TRUTH = EVERYONE.assign(item_id=1)
RIGHT, WRONG = (EVERYONE.assign(item_id=item, score=1.0) for item in (1, 2))
MODELS = {"right": RIGHT, "wrong": WRONG.assign(item_id=2 - (WRONG.user_id == 0))}


def stored(rows, file):
    rows.to_parquet(file)
    return rs.Input(path=file, format="parquet")


def test_slices_keep_the_sample_and_the_weights(spark):
    users = EVERYONE.assign(land=np.where(EVERYONE.user_id % 2, "DE", "FR"), w=EVERYONE.user_id + 1)
    options = {"users": users, "sample": 0.5, "columns": rs.Columns(weight="w")}
    result = rs.evaluate(MODELS, TRUTH, ["mrr"], segments=["land"], **options)
    compared = result.compare("wrong", "right").where("segment = 'land'").collect()
    found = result.slices("wrong", "right", attributes=["land", "w"]).collect()
    expected = {row.segment_value: (row.users, pytest.approx(row.difference)) for row in compared}
    assert {
        r.segment_value: (r.users, r.difference) for r in found if r.segment == "land"
    } == expected
    assert sum(row.users for row in compared) < 0.6 * USERS


def test_a_file_that_is_overwritten_with_as_many_rows_is_noticed(spark, tmp_path):
    models = {"right": stored(RIGHT, tmp_path / "lists.parquet"), "wrong": MODELS["wrong"]}
    result = rs.evaluate(models, TRUTH, ["mrr"])
    stored(WRONG, tmp_path / "lists.parquet")
    with pytest.raises(rs.InputError, match="overwritten since the run opened it"):
        result.compare("right", "wrong")


def test_slices_notice_a_view_that_has_changed(spark, tmp_path):
    RIGHT.to_csv(tmp_path / "lists.csv", index=False, header=False)
    view = spark.read.csv(str(tmp_path / "lists.csv"), "user_id long, item_id long, score double")
    users = EVERYONE.assign(land="DE")
    result = rs.evaluate(MODELS | {"right": view}, TRUTH, ["mrr"], users=users)
    WRONG.to_csv(tmp_path / "lists.csv", index=False, header=False)
    with pytest.raises(rs.InputError, match="gave other rows"):
        result.slices("wrong", "right")


@pytest.mark.parametrize(("name", "items"), [("blocked", [1, 2]), ("candidates", [2, 1])])
def test_items_by_request_need_no_user_column(spark, name, items):
    log = pd.DataFrame({"user_id": 7, "request": ["a", "a", "b", "b"], "item_id": [1, 2, 1, 2]})
    by_request = {name: pd.DataFrame({"request": ["a", "b"], "item_id": items})}
    options = {"columns": rs.Columns(request="request"), **by_request}
    result = rs.evaluate(log.assign(score=1.0), log[log.item_id == 1], ["hit_rate@1"], **options)
    assert overall(result) == {"hit_rate@1": 0.5}


@pytest.fixture(scope="module")
def split(spark):
    """Each user has the items 0, 1 and 2 in training, validation and the test."""
    days = [EVERYONE.assign(item_id=day, timestamp=f"2024-01-0{day + 1}") for day in range(3)]
    return rs.temporal_split(pd.concat(days), "2024-01-03", "1d", validation_window="1d")


LISTS = EVERYONE.assign(item_id=[[0, 1, 2]] * USERS)


def test_a_whole_split_stands_in_the_truths_place(split):
    assert overall(rs.evaluate(LISTS, split, ["hit_rate@1"])) == {"hit_rate@1": 1}
    with pytest.raises(rs.ConfigError, match="its own train"):
        rs.evaluate(LISTS, split, ["hit_rate@1"], train=split.train)


def test_a_stored_test_part_asks_for_its_validation_part(split, tmp_path):
    split.test.write.parquet(str(tmp_path / "test"))
    truth = rs.Input(path=tmp_path / "test", format="parquet")
    with pytest.raises(rs.InputError, match="validation_seen: false"):
        rs.evaluate(LISTS, truth, ["hit_rate@1"], train=split.train)


@pytest.mark.platforms
def test_a_config_takes_frames_and_models_and_its_stored_report_opens(spark, split, tmp_path):
    vectors = rs.Factors.from_numpy(range(USERS), np.ones((USERS, 1)), range(3), [[3], [2], [1]])
    config = {
        "name": "held",
        "truth": split.test,
        "train": split.train,
        "models": {"lists": LISTS, "vectors": vectors, "recent": rs.baselines.Chance()},
        "metrics": ["hit_rate@1"],
        "output": {"path": str(tmp_path)},
    }
    with pytest.raises(rs.InputError, match="validation_seen: false"):
        rs.run(config)
    for more, expected in (({"validation": split.validation}, 1), ({"validation_seen": False}, 0)):
        assert rs.run(config | more).table()["hit_rate@1"][:2].tolist() == [expected] * 2

    events = split.train.union(split.validation).union(split.test)
    cut = {"interactions": events, "split": {"cutoff": "2024-01-03"}, "truth": None, "train": None}
    assert rs.run(config | cut).table()["hit_rate@1"][:2].tolist() == [1, 1]


@pytest.mark.platforms
def test_a_run_from_an_input_has_a_stored_report_and_its_users_own_ids(spark, tmp_path):
    def spelled(rows, prefix):
        return rows.assign(user_id=prefix + rows.user_id.astype(str))

    users, lists = spelled(EVERYONE, "Ab"), stored(spelled(RIGHT, "ab"), tmp_path / "lists.parquet")
    rules = rs.Conventions(ids="normalized")
    result = rs.evaluate(lists, spelled(TRUTH, "AB"), ["mrr"], users=users, conventions=rules)
    assert {row.user_id for row in result.per_user.collect()} == set(users.user_id)

    result.write(tmp_path / "out", name="run")
    rs.History(tmp_path / "out", name="run").report(tmp_path / "report.html")
    assert "lists.parquet" in (tmp_path / "report.html").read_text()
