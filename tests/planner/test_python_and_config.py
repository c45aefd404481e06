"""Python can say what a config can."""

from datetime import date

import pandas as pd
import pytest

import recspark as rs
from tests.helpers import overall

USERS = range(40)


@pytest.fixture
def files(spark, tmp_path):
    """Half of the users get their item on the first day, and none of them on the second."""
    rows = [
        (day, user, item, rank)
        for day in ("2024-01-01", "2024-01-02")
        for user in USERS
        for rank, item in enumerate("ab" if user % 2 and day.endswith("1") else "ba")
    ]
    pd.DataFrame(rows, columns=["dt", "user_id", "sku", "rank"]).to_parquet(tmp_path / "lists")
    (tmp_path / "truth.csv").write_text("user_id;item_id\n" + "".join(f"{u};a\n" for u in USERS))

    def lists(day):
        keys = {"partition": {"dt": day}, "columns": {"item": "sku"}}
        return rs.Input(path=tmp_path / "lists", format="parquet", **keys)

    return lists, rs.Input(path=tmp_path / "truth.csv", format="csv")


@pytest.mark.everywhere
def test_inputs_baselines_and_the_method_of_comparing(files):
    lists, truth = files
    result = rs.evaluate(
        lists(date(2024, 1, 1)),
        truth,
        ["hit_rate@1"],
        train=pd.DataFrame({"user_id": 99, "item_id": ["a", "a", "b"]}),
        baselines=True,
        compare={"pairs": [["popular", "chance"]], "method": "bootstrap", "resamples": 200},
    )
    assert overall(result) == {"hit_rate@1": 1 / 2}
    found = {(r.model, r.against, r.method): r.difference for r in result.comparisons.collect()}
    assert found["popular", "chance", "bootstrap"] == 1 / 2


def test_one_stop_lists_the_problems_of_all_inputs(files):
    lists, truth = files
    models = {"gone": rs.Input(table="no_such_table"), "no items": pd.DataFrame({"user_id": [1]})}
    with pytest.raises(rs.InputError, match=r"(?s)2 problems.*does not exist.*'no items'"):
        rs.evaluate(models | {"sound": lists("2024-01-01")}, truth, ["mrr"])


def test_a_wrong_key_of_an_input_is_a_config_error():
    with pytest.raises(rs.ConfigError, match="Did you mean 'partition'"):
        rs.Input(table="t", partitions={})


@pytest.mark.platforms
def test_the_job_runs_from_python_with_gates_on_earlier_runs(files, tmp_path):
    lists, truth = files
    config = {"name": "n", "truth": truth, "metrics": ["hit_rate@1"]}
    config["gates"] = [{"kind": "no_drop", "model": "m", "metric": "hit_rate@1", "margin": 0.1}]
    config["output"] = {"path": str(tmp_path / "out"), "per_user": False}
    days = "2024-01-01", "2024-01-02"
    results = [rs.run(config | {"models": {"m": lists(day)}}, day) for day in days]
    assert [result.verdict for result in results] == [None, "fail"]
