"""Which nights are past, and which inputs other nights share, from stored rows alone."""

from datetime import datetime, timedelta

import pytest
from pyspark.sql import Row

from recspark.job.config import Config
from recspark.job.past_nights import _time_of_past_night, _undated_inputs


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("run 4, run 5, try 5", None),
        ("run 6, try 5", None),
        ("run 4, run 5, try 5, try 5, try 5, try 5, try 5", 1),
        ("run 9, run 4, try 5", None),
        ("run 9, run 4, run 5, try 5", None),
        ("run 4, try 9, run 5, try 5", None),
        ("run 4, run 5, run 6, try 5", 1),
        ("run 4, run 5, try 6, try 5", 1),
        ("run 4, try 5, run 6, try 5", 1),
        ("run 4, run 6, try 5, try 5", 0),
        ("run 4, run 5, run 6, run 4, run 5, try 5", 4),
    ],
)
def test_night_5_is_past_once_the_job_has_gone_on(events, expected):
    """Each event is an attempt at a day, five hours after the last. Only a `run` is stored."""

    def at(place):
        return datetime(2024, 1, 1) + timedelta(hours=5 * place)

    attempts, runs = [], {}
    for time, (kind, day) in enumerate(map(str.split, events.split(", "))):
        attempts.append((int(day), at(time)))
        if kind == "run":
            runs[int(day)] = Row(started_at=at(time))
    later = [run for day, run in runs.items() if day > 5]
    found = _time_of_past_night(5, attempts, runs.get(5), [runs[4]] if 4 in runs else [], later)
    assert found == (None if expected is None else at(expected))


def config(day, **keys):
    models = {
        "v1.2": {"table": "recs", "partition": {"model": "a"}},
        "dated": {"path": f"s3a://me:hunter2@recs/{day}", "format": "delta"},
        "secret": {"path": "s3a://me:hunter2@recs/latest", "format": "delta"},
        "pinned": {"table": "recs", "version": 3},
        "als": {"user_factors": {"table": f"users_{day}"}, "item_factors": {"table": "items"}},
        "both": {"channels": {"a": {"table": "a"}, "b": {"table": "b", "partition": {"d": day}}}},
    }
    values = {"name": "n", "models": models, "metrics": ["mrr"], "output": {"path": "out"}}
    values |= {"interactions": {"table": "events"}, "split": {"cutoff": day}}
    return Config.model_validate(values | keys)


def test_an_input_is_undated_if_another_night_read_it_from_the_same_place():
    def undated(**keys):
        other = Row(config=config("2024-01-02", **keys).for_storage())
        return dict(_undated_inputs(config("2024-01-01", **keys), [other]))

    assert undated() == {
        "models.v1.2": "v1.2",
        "models.secret": "secret",
        "models.als.item_factors": "als",
        "models.both.channels.a": "both",
    }
    fixed = {"split": {"cutoff": "2023-01-01"}, "frozen": ["v1.2", "secret", "als", "both"]}
    assert undated(**fixed) == {"interactions": "truth"}
