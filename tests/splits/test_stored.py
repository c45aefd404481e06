import inspect
import json

import pytest

import recspark as rs
from recspark.io.sources import Source
from recspark.job.config import SplitConfig
from recspark.job.config_file import load_config
from recspark.splits.configured import open_splits, run_split
from recspark.splits.info import split_info
from recspark.splits.settings import NextItem, RelatedItems, Store
from recspark.splits.stored import as_table, from_table

EVENTS = """\
visit,item_id,relevance,timestamp
s,a,0.5,2023-12-31
s,b,1.5,2024-01-01
s,a,2.5,2024-01-02
t,b,3.5,2024-01-02
"""


def store(spark, job):
    columns = job.interactions.columns_over(job.columns)
    return run_split(spark, job.split, job.interactions, columns, lambda stage: None)


@pytest.fixture
def config(tmp_path):
    def load(keys):
        (tmp_path / "events.csv").write_text(EVENTS)
        (tmp_path / "job.yaml").write_text(
            f"interactions: {{path: {tmp_path}/events.csv, format: csv}}\n"
            f"split: {{cutoff: 2024-01-01, store: {{path: {tmp_path}/split}}, {keys}}}\n"
        )
        return load_config(SplitConfig, tmp_path / "job.yaml")

    return load


def assert_same(stored, made):
    for read, written in ((stored.train, made.train), (stored.test, made.test)):
        assert read.dtypes == written.dtypes
        assert split_info(read) == split_info(written)
        assert sorted(read.collect()) == sorted(written.collect())


def opened(spark, job, **changes):
    how = job.split.model_copy(update=changes)
    return open_splits(spark, how, job.interactions, rs.Columns())[1]["2024-01-01"]


def test_related_items_read_back_from_delta_with_their_own_columns_and_note(spark, config):
    job = config("kind: related_items, session: visit")
    counts = store(spark, job)["2024-01-01"]
    assert counts == {"train": {"events": 1}, "test": {"events": 2, "cold_items": 1}}
    assert_same(opened(spark, job), opened(spark, job, store=None))


def test_cases_read_back_with_their_own_columns_and_note(spark, config):
    made = opened(spark, config("kind: next_item, session: visit"), store=None)
    rows = Source(as_table({"0": made}, {}, "events"), "split.store", rs.Columns())
    assert_same(from_table(rows, {})["0"], made)


def test_a_table_that_notes_no_columns_gives_each_part_all_of_them(table):
    rows = [(1, 1, "0", "train"), (1, 2, "0", "test")]
    frame = table("user_id int, item_id int, split_repeat string, split_part string", rows)
    noted = {"settings": {}, "notes": {"0": {p: {"kind": "random"} for p in ("train", "test")}}}
    frame = frame.withMetadata("split_part", {"recspark.splits": json.dumps(noted)})
    test = from_table(Source(frame, "split.store", rs.Columns()), {})["0"].test
    assert (test.collect(), split_info(test)) == ([(1, 2)], {"kind": "random"})


def test_a_window_with_events_and_no_truth_is_explained(spark, config):
    with pytest.raises(rs.InputError, match=r"test window .* has no related items.*min_count"):
        store(spark, config("kind: related_items, session: visit, min_count: 2"))


@pytest.mark.parametrize(
    ("section", "function"),
    [(NextItem, rs.next_item_split), (RelatedItems, rs.related_items_split)],
)
def test_the_config_has_the_functions_arguments_and_defaults(section, function):
    arguments = inspect.signature(function).parameters
    keys = section.model_fields.keys() - {"kind", "store", "evaluate_on", "validation_seen"}
    keys -= {"min_user_events", "min_item_events"}
    assert keys == arguments.keys() - {"events", "columns"}
    for key in keys - {"cutoff"}:
        assert section.model_fields[key].default == arguments[key].default


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kind: next_item", "either session, a column's name, or gap"),
        ("kind: next_item, gap: 30", "gap '30' is not a duration"),
        ("kind: related_items, gap: 1h, session: visit", "not both"),
        ("kind: related_items, cold_users: drop", "unknown key 'cold_users'"),
        ("kind: related_items, validation_window: 1d, validation_seen: true", "needs users"),
    ],
)
def test_wrong_keys_are_refused_without_spark(config, keys, message):
    with pytest.raises(rs.ConfigError, match=message):
        config(keys)


@pytest.mark.everywhere
@pytest.mark.platforms
def test_a_split_in_a_catalog_is_written_and_replaced(spark, config):
    job = config("kind: related_items, session: visit")
    how = job.split.model_copy(update={"store": Store(table="default.stored_split")})
    for _ in range(2):
        counts = store(spark, job.model_copy(update={"split": how}))
        assert counts["2024-01-01"]["train"]["events"] == EVENTS.count(",2023-")


def test_a_stored_split_is_refused_if_the_events_would_give_another(spark, config, tmp_path):
    job = config("kind: temporal, horizon: 2d").model_copy(update={"columns": {"user": "visit"}})
    secret = tmp_path / "token=hush.csv"
    secret.write_text(EVENTS)
    events = job.interactions.model_copy(update={"path": str(secret)})
    store(spark, job.model_copy(update={"interactions": events}))
    assert "hush" not in next((tmp_path / "split/_delta_log").glob("*.json")).read_text()

    def read(events, user="visit"):
        return open_splits(spark, job.split, events, rs.Columns(user=user))[1]["2024-01-01"]

    with pytest.raises(rs.InputError, match=r"columns\.user was 'visit' and is 'relevance'"):
        read(events, user="relevance")
    (tmp_path / "events.csv").write_text(EVENTS.replace("t,b", "t,c"))
    with pytest.raises(rs.InputError, match=r"another path.*content differs.*test part"):
        read(job.interactions)
    secret.write_text(EVENTS + "t,a,1,2024-02-01\n")
    assert read(events).test.count() == 3
    secret.unlink()
    assert read(events).test.count() == 3


def test_a_split_without_a_record_is_checked_against_the_events(spark, config, tmp_path):
    job = config("kind: temporal")
    rows = as_table({"2024-01-01": opened(spark, job, store=None)}, job.split.settings, "events")
    rows.write.format("delta").save(job.split.store.path)
    assert opened(spark, job).train.count() == 1
    (tmp_path / "events.csv").write_text(EVENTS + "t,a,1,2023-01-01\n")
    with pytest.raises(rs.InputError, match=r"no record.*train part has 1 rows.*now have 2"):
        opened(spark, job)


@pytest.mark.slow
def test_one_event_that_arrives_late_is_counted_and_two_in_100_are_refused(spark, config, tmp_path):
    job = config("kind: temporal")
    events = EVENTS + "".join(f"u{user},a,1,2024-01-02\n" for user in range(97))
    (tmp_path / "events.csv").write_text(events)
    job = job.model_copy(update={"columns": {"user": "visit"}})
    store(spark, job)

    def read(late):
        (tmp_path / "events.csv").write_text(events + "v,b,1,2024-01-03\n" * late)
        _, splits = open_splits(spark, job.split, job.interactions, rs.Columns(user="visit"))
        return splits["2024-01-01"].test

    test = read(1)
    assert (test.count(), split_info(test)["changed_events"]) == (100, 1)
    with pytest.raises(rs.InputError, match="test part has 100 rows, and would now have 102"):
        read(2)
