"""Time runs one way: whole runs, in which the times must reach the tasks in each of their forms."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from recspark.io.input import Input
from recspark.splits.info import split_info
from tests.helpers import command, inside

USERS, ITEMS, CUTOFF = 40, 100, "2024-03-01"
# Each user has one event a day, at 10:00, for 28 days before the cutoff and 14 from it on.
EVENTS = pd.DataFrame(np.ndindex(USERS, 42), columns=["user_id", "day"])
EVENTS["item_id"] = (EVENTS.user_id * 2 + EVENTS.day) % ITEMS
EVENTS["timestamp"] = pd.Timestamp("2024-02-02 10:00") + pd.to_timedelta(EVENTS.pop("day"), "D")
TRAIN, TRUTH = EVENTS[EVENTS.timestamp < CUTOFF], EVENTS[EVENTS.timestamp >= CUTOFF]
LISTS = pd.DataFrame(np.ndindex(USERS, ITEMS), columns=["user_id", "item_id"])
LISTS["score"] = np.random.default_rng(0).random(len(LISTS))
THIRTEENTH = pd.Timestamp("2024-03-13")
BEFORE_13TH = 12 * USERS


def checks(result, name):
    rows = result.checks.where(f"check = '{name}'").collect()
    return {row.model: (row["count"], row.severity) for row in rows}


def factors(users=None, items=None):
    def table(size, created):
        rows = pd.DataFrame({"id": range(size), "factors": [[1.0, i / 7] for i in range(size)]})
        return rows if created is None else rows.assign(created_at=created)

    return rs.Factors(table(USERS, users), table(ITEMS, items))


def test_late_lists_and_shared_events_in_ready_made_tables(spark):
    one_late_row = LISTS.assign(created_at=pd.Timestamp(CUTOFF))
    one_late_row.loc[0, "created_at"] = THIRTEENTH
    models = {"late": LISTS.assign(created_at=THIRTEENTH.date()), "stray": one_late_row}
    result = rs.evaluate(models, TRUTH, ["ndcg@5"], train=pd.concat([TRAIN, TRUTH[-14:]]))
    found = checks(result, "lists_after_cutoff")
    assert found == {"late": (BEFORE_13TH - 12, "error"), "stray": (0, "ok")}
    assert checks(result, "train_test_overlap")["stray"] == (14, "error")
    assert result.verdict == "inconclusive"


@pytest.mark.slow
def test_every_form_of_a_creation_time(spark, tmp_path):
    arrays = LISTS.groupby("user_id").item_id.agg(list).reset_index()
    spark.createDataFrame(LISTS).selectExpr(
        "*", "timestamp'2024-03-13 00:00:00Z' AS created_at"
    ).write.parquet(str(tmp_path / "lists"))
    models = {
        "text": LISTS.assign(created_at="13 Mar 2024"),
        "digits": LISTS.assign(created_at=20240313),
        "arrays": arrays.assign(created_at=int(THIRTEENTH.timestamp() * 1000)),
        "files": Input(path=str(tmp_path / "lists"), format="parquet"),
        "user vectors": factors(users=THIRTEENTH),
        "item vectors": factors(users=pd.Timestamp("2020-01-01"), items="2024-03-13"),
    }
    expected = dict.fromkeys(models, (BEFORE_13TH, "error"))
    models["clock"] = spark.createDataFrame(LISTS).selectExpr("*", "now() AS created_at")
    models["releases"] = factors(items=pd.date_range("2023-12-15", periods=ITEMS))
    expected |= {"clock": (len(TRUTH), "error"), "releases": (0, "ok")}
    split = rs.temporal_split(EVENTS, CUTOFF, "14d")
    result = rs.evaluate(models, split.test, ["ndcg@5"], train=split.train)
    assert checks(result, "lists_after_cutoff") == expected
    assert result.per_user.count() == USERS * len(models)


@pytest.mark.slow
@pytest.mark.parametrize("seen", ["exclude", "keep"])
def test_a_morning_list_for_events_by_day_and_a_stray_training_event_pass(spark, seen):
    split = rs.temporal_split(EVENTS.assign(timestamp=EVENTS.timestamp.dt.date), CUTOFF, "14d")
    train = split.train.union(split.test.where("user_id = 0 AND item_id = 30"))
    lists = LISTS.assign(created_at=pd.Timestamp("2024-03-01 03:00"))
    options = {"train": train, "conventions": rs.Conventions(seen=seen)}
    result = rs.evaluate(lists, split.test, ["ndcg@5"], **options)
    assert checks(result, "train_after_test") == {"model": (1, "warning")}
    assert result.checks.where("severity = 'error'").isEmpty()


@pytest.mark.slow
def test_shared_events_under_kept_items_with_text_and_requests(spark):
    events = EVENTS.astype(str)
    truth = events.loc[TRUTH.index].assign(request=TRUTH.item_id % 2)
    options = {"conventions": rs.Conventions(seen="keep"), "columns": rs.Columns(request="request")}
    train = pd.concat([events.loc[TRAIN.index], events[-14:]])
    result = rs.evaluate(LISTS, truth, ["ndcg@5"], train=train, **options)
    assert checks(result, "train_test_overlap") == {"model": (14, "error")}
    assert checks(result, "train_after_test") == {"model": (13, "warning")}


def test_a_log_whose_time_column_is_created_at_and_has_a_null(spark):
    log = EVENTS.rename(columns={"timestamp": "created_at"})
    log = log.assign(relevance=log.item_id % 2, score=log.item_id % 7)
    log.loc[0, "created_at"] = pd.NaT
    split = rs.temporal_split(log, CUTOFF, "14d", columns=rs.Columns(time="created_at"))
    scored = split.test.drop("relevance")
    result = rs.evaluate(scored, split.test, ["ndcg@5"], train=split.train)
    assert checks(result, "events_without_time") == {"model": (1, "warning")}
    assert result.checks.where("severity = 'error'").isEmpty()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spell", "stray", "pattern"),
    [
        (lambda at: str(at), "unknown", None),
        (lambda at: f"{at:%d.%m.%y %H}", "unknown", "dd.MM.yy HH"),
        (lambda at: str(int(at.timestamp())), "unknown", None),
        (lambda at: int(at.timestamp() * 1000), 0, None),
        (lambda at: int(f"{at:%Y%m%d%H}"), -1, None),
        (lambda at: at.timestamp(), np.inf, None),
    ],
)
def test_a_stray_time_is_left_out_of_every_part(spark, spell, stray, pattern):
    events = EVENTS.assign(timestamp=[stray, *map(spell, EVENTS.timestamp[1:])])
    for split, held_out in (
        (rs.temporal_split(events, CUTOFF, time_format=pattern), len(TRUTH)),
        (rs.leave_out_split(events, time_format=pattern), USERS),
    ):
        assert (split.train.count(), split.test.count()) == (len(events) - held_out - 1, held_out)
        assert split_info(split.test)["untimed_events"] == 1


def test_a_missing_day_is_found_in_the_splits_time_zone(spark):
    events = EVENTS[EVENTS.timestamp != "2024-03-12 10:00"]
    gap = split_info(rs.temporal_split(events, CUTOFF, "14d", timezone="US/Eastern").test)[
        "missing_events"
    ]
    assert (gap["start"], gap["end"]) == ("2024-03-11 11:00", "2024-03-13 10:00")
    assert gap["share"] == pytest.approx(1 / 14)


@pytest.mark.slow
def test_a_backfill_redoes_a_night_whose_events_had_not_arrived(spark, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "name: n\ninteractions: {path: events.csv, format: csv}\n"
        'split: {cutoff: "${date}", horizon: 14d}\nmodels: {m: {path: lists.csv, format: csv}}\n'
        "frozen: [m]\nmetrics: [ndcg@5]\nbaselines: false\noutput: {path: out}\n".replace(
            "path: ", f"path: {tmp_path}/"
        )
    )
    LISTS.to_csv(tmp_path / "lists.csv", index=False)
    backfill = ("evaluate", "job.yaml", "--from", CUTOFF, "--to", CUTOFF)
    with inside(tmp_path):
        EVENTS[EVENTS.timestamp < "2024-03-02"].to_csv("events.csv", index=False)
        status, printed = command(*backfill)
        assert (status, "lacks about 93% of its events" in " ".join(printed.split())) == (3, True)
        EVENTS.to_csv("events.csv", index=False)
        assert command(*backfill)[0] == 0


@pytest.mark.parametrize("form", ["lists", pytest.param("factors", marks=pytest.mark.slow)])
def test_a_model_that_was_fitted_on_the_test_events(spark, form):
    users = np.arange(USERS)
    train = pd.DataFrame({"user_id": users, "item_id": (users + 1) % USERS})
    truth = pd.DataFrame({"user_id": np.tile(users, 2), "item_id": np.arange(2 * USERS)})
    taken = np.tile(np.eye(USERS), 2)
    model = rs.Factors.from_numpy(users, np.eye(USERS), truth.item_id, taken.T)
    if form == "lists":
        model = pd.DataFrame(np.ndindex(taken.shape), columns=["user_id", "item_id"])
        model["score"] = taken.ravel()
    with pytest.raises(rs.InputError, match=r'(?s)40 items that train lacks.*new_items="known"'):
        rs.evaluate(model, truth, ["ndcg@5"], train=train)
    known = rs.Conventions(new_items="known")
    result = rs.evaluate(model, truth, ["ndcg@5"], train=train, conventions=known)
    assert result.metrics.first().value == pytest.approx(1)
