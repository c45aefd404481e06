"""A vector for each request, read in the tasks and ranked as far as k, against a full sort."""

import io
import re
from contextlib import redirect_stdout

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recspark as rs
from recspark.engine import passes
from recspark.models.factors import screening
from recspark.spark.settings import temporary_setting
from tests.helpers import counts, overall

COLUMNS = rs.Columns(request="request_id")


@pytest.fixture
def adaptive(spark):
    with temporary_setting(spark, "spark.sql.adaptive.enabled", "true"):
        yield


@pytest.mark.everywhere
def test_each_request_is_ranked_by_its_own_vector(spark, adaptive, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "CLOSURE_BYTES", 0)
    monkeypatch.setattr("recspark.models.factors.model._PRODUCTS_A_TASK", 1000)
    rng = np.random.default_rng(0)
    items, states = (rng.integers(-3, 4, (rows, 6)).astype("f4") for rows in (3000, 120))
    users, requests = np.arange(120) // 4, np.array([f"r{case % 4}" for case in range(120)])
    scores = states @ items.T
    seen = scores[::4].argmax(axis=1)
    scores[np.arange(120), seen[users]] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")
    places = rng.integers(0, 40, 120)
    wanted = order[np.arange(120), places]

    def stored(name, **columns):
        pq.write_table(pa.table(columns), tmp_path / name)
        return rs.Input(path=tmp_path / name, format="parquet")

    # The last request has no vector.
    own = stored("states", user_id=users[:-1], request_id=requests[:-1], factors=list(states[:-1]))
    result = rs.evaluate(
        rs.Factors(own, stored("items", item_id=np.arange(3000), factors=list(items))),
        stored("truth", user_id=users, request_id=requests, item_id=wanted),
        ["mrr@20", "coverage@5"],
        train=stored("train", user_id=np.arange(30), item_id=seen),
        columns=COLUMNS,
        conventions=rs.Conventions(ties="item_id"),
    )
    expected = np.append(((places < 20) / (places + 1))[:-1], 0)
    covered = len(np.unique(order[:-1, :5])) / 3000
    assert overall(result) == pytest.approx({"mrr@20": expected.mean(), "coverage@5": covered})
    assert counts(result)["requests_without_list"] == 1
    assert {row.users for row in result.metrics.collect()} == {30}
    rows = result.per_user.orderBy("user_id", "request_id")
    assert [row["mrr@20"] for row in rows.collect()] == pytest.approx(expected)
    with redirect_stdout(io.StringIO()) as plan:
        rows.explain()
    assert re.search(r"BroadcastHashJoin.*LeftOuter", plan.getvalue())


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([(1, "a", [1.0]), (1, "a", [2.0])], "two different .* the request 'a' of the user 1"),
        ([(1, "x", [1.0]), (1, "y", [2.0])], "vectors for 2 requests, and the truth has none"),
    ],
)
def test_vectors_that_do_not_fit_the_requests_are_refused(table, states, message):
    model = rs.Factors(
        table("user_id int, request_id string, factors array<float>", states),
        table("item_id int, factors array<float>", [(1, [1.0])]),
    )
    truth = table("user_id int, request_id string, item_id int", [(1, "a", 1)])
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(model, truth, ["recall@1"], columns=COLUMNS)


@pytest.mark.parametrize(
    ("fault", "lengths"),
    [
        ({}, [2, 2]),
        ({"vector": [[1, 2], [1]]}, [2, 1]),
        *(({"vector": [[1, 2], [1, x]]}, [2, -1]) for x in (None, np.nan, np.inf, -2e15)),
        ({"vector": [[1, 2], None]}, [2, -1]),
        ({"bias": [0, np.nan]}, [2, -1]),
        ({"bias": [0, None]}, [2, -1]),
    ],
)
def test_the_tasks_screen_stored_vectors(fault, lengths):
    given = {"user": [1, 1], "request": ["a", "b"], "vector": [[1, 2], [3, 4]], "bias": [0, 1]}
    types = {"vector": pa.list_(pa.float32()), "bias": pa.float32()}
    columns = {name: pa.array(rows, types.get(name)) for name, rows in (given | fault).items()}
    assert screening._screen(columns)["length"].to_pylist() == lengths
