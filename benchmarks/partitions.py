"""The same last days of a Parquet table, after 100 days of history and after 1,000."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import recspark as rs
from benchmarks.data import Tables
from benchmarks.timing import Values, race

LAST_DAY = date(2024, 12, 31)
USERS, ITEMS, ROWS_A_DAY = 500, 200, 2000
Keys = dict[str, str]


def _write_days(folder: Path, days: int) -> None:
    """One file in a folder for each day. A day's rows are the same in a table of any length."""
    for back in range(days):
        rng, day = np.random.default_rng(back), folder / f"dt={LAST_DAY - timedelta(back)}"
        users, items = np.divmod(rng.choice(USERS * ITEMS, ROWS_A_DAY, replace=False), ITEMS)
        rows = {"user_id": users, "item_id": items, "score": rng.random(ROWS_A_DAY)}
        day.mkdir(parents=True)
        pq.write_table(pa.table(rows), day / "part-0.parquet")


def one_partition(keys: Keys) -> Values:
    """The last day's rows as a model's lists."""
    lists = rs.Input.model_validate({**keys, "partition": {"dt": LAST_DAY}})
    truth = pd.DataFrame({"user_id": range(USERS), "item_id": np.arange(USERS) % ITEMS})
    return {"ndcg@10": rs.evaluate(lists, truth, "ndcg@10").table()["ndcg@10"].item()}


def last_days(keys: Keys) -> Values:
    """`Popular`, on 14 days of training events and 7 of test events."""
    events, columns = rs.Input.model_validate(keys), rs.Columns(time="dt")
    cutoff = LAST_DAY - timedelta(6)
    split = rs.temporal_split(events, cutoff, "7d", train_window="14d", columns=columns)
    result = rs.evaluate(rs.baselines.Popular(), split, "ndcg@10", columns=columns)
    return {"ndcg@10": result.table()["ndcg@10"].item()}


def ten_times_the_days(tables: Tables, rounds: int) -> None:
    """Each task reads the same rows from both tables, by path and from the catalog."""
    places: dict[str, dict[int, Keys]] = {"by path": {}, "in the catalog": {}}
    for days in (100, 1000):
        folder, name = tables.folder / f"days_{days}", f"days_{days}"
        _write_days(folder, days)
        tables.spark.sql(f"CREATE TABLE {name} USING parquet LOCATION '{folder}'")
        tables.spark.catalog.recoverPartitions(name)
        places["by path"][days] = {"path": str(folder), "format": "parquet"}
        places["in the catalog"][days] = {"table": name}
    tasks: dict[str, Callable[[Keys], Values]] = {
        "One partition": one_partition,
        "The last 21 days": last_days,
    }
    for title, task in tasks.items():
        for how, inputs in places.items():
            ways = {f"{days:,} partitions": partial(task, keys) for days, keys in inputs.items()}
            race(f"{title} of a Parquet table {how}", ways, rounds, warm_ups=1)
