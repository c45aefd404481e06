"""Two reads of an input agree unless its rows differ."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recspark as rs
from recspark.core.batch import Batch, Rows
from recspark.core.ragged import Ragged
from recspark.core.sums import Sums
from recspark.engine.digests import Digests, require_same_rows

ROWS = pd.DataFrame(np.ndindex(500, 6), columns=["user", "item"]).assign(
    value=np.random.default_rng(0).normal(size=3000), request="r"
)
ROWS.loc[[7, 8, 9], "value"] = np.nan, np.inf, -1e308


def digest(rows, batches=1):
    parts = []
    for _, some in rows.sort_values("user", kind="stable").groupby(rows.user % batches):
        lengths = some.groupby("user").size()
        columns = {name: some[name].to_numpy() for name in ("item", "value")}
        columns["request"] = pa.array(some.request.tolist())
        none = np.zeros(len(lengths), int)
        own = Rows(Ragged(lengths.to_numpy()), columns, none, none)
        parts += Digests(["lists"]).of(Batch(pa.array(lengths.index), {"lists": own}))
    return Sums.total(parts)


def read_twice(again):
    first_read = {}
    for found in (digest(ROWS), again):
        require_same_rows(first_read, found, {"lists": "model 'a'"})
    return first_read


def test_order_batches_and_last_digits_do_not_count():
    again = ROWS.sample(frac=1, random_state=0).assign(value=ROWS.value * (1 + 1e-15))
    assert list(read_twice(digest(again, batches=7))) == ["lists"]


@pytest.mark.parametrize(
    ("column", "rows", "values"),
    [
        ("value", [20], [0.5]),
        ("value", [20, 21], ROWS.value[[21, 20]].tolist()),
        ("value", [20], [np.nan]),
        ("item", [20], [99]),
        ("user", [20, 26], [4, 3]),
        ("request", [20], ["s"]),
    ],
)
def test_any_other_row_stops_the_run(column, rows, values):
    changed = ROWS.copy()
    changed.loc[rows, column] = values
    with pytest.raises(rs.InputError, match="model 'a' gave other rows"):
        read_twice(digest(changed))


def test_merging_tasks_must_have_seen_the_same_rows():
    first, second = digest(ROWS), digest(ROWS[1:])
    mixed = Sums.total([first[first.key < 5], second[second.key >= 5]])
    with pytest.raises(rs.InputError, match="gave other rows"):
        require_same_rows({}, mixed, {"lists": "lists"})


@pytest.mark.everywhere
def test_a_view_that_changes_between_passes_stops_the_run(spark):
    pairs = spark.range(0, 200, 1, 1).selectExpr("id div 5 AS user_id", "id % 5 AS item_id")
    noise = "double(java_method('java.lang.Math', 'random')) AS score"
    pairs.selectExpr("*", noise).createOrReplaceTempView("noisy")
    with pytest.raises(rs.InputError, match="gave other rows"):
        rs.evaluate(rs.Input(table="noisy"), pairs.where("item_id = 0"), "auc", items=pairs)
