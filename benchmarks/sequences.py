"""The baselines of a request's past beside `Popular`, on a long log of events."""

from functools import partial

from pyspark.sql import DataFrame, SparkSession

import recspark as rs
from benchmarks.data import ITEMS, Tables
from benchmarks.processes import with_worker_peak
from benchmarks.timing import timed

USERS, EVENTS_A_USER = 200_000, 100
_START, _CUTOFF = 1_700_000_000, 1_704_067_200

MODELS: dict[str, rs.baselines.Baseline] = {
    "recent": rs.baselines.Recent(),
    "repeat": rs.baselines.Repeat(fill=True),
    "next_item": rs.baselines.NextItem(),
}


def events(spark: SparkSession, users: int) -> DataFrame:
    """Each user's training events, and one more after the cutoff.

    Popularity falls as 1 / rank. Each item is drawn anew, so that few transitions happen twice:
    the hardest case for `NextItem`.
    """
    each = EVENTS_A_USER + 1
    step = f"id % {each}"
    return spark.range(users * each, numPartitions=8).selectExpr(
        f"id div {each} AS user_id",
        f"bigint(pow({ITEMS}, pmod(xxhash64(id), 1000000007) / 1000000007d)) AS item_id",
        f"if({step} = {EVENTS_A_USER}, {_CUTOFF}, {_START} + {step} * 600) AS timestamp",
    )


def write_split(tables: Tables, users: int) -> None:
    """`train`, and as `truth` a next-item case for each user, with a history of 20 items."""
    rows = events(tables.spark, users)
    tables["train"] = rs.temporal_split(rows, "2024-01-01").train
    latest = rows.where(f"timestamp >= {_START + (EVENTS_A_USER - 20) * 600}")
    tables["truth"] = rs.next_item_split(latest, "2024-01-01", gap="90d").test


def recalls(tables: Tables, models: dict[str, rs.baselines.Baseline]) -> dict[str, float]:
    """Each model's recall@20."""
    keep = rs.Conventions(seen="keep")
    result = rs.evaluate(
        models,
        tables["truth"],
        "recall@20",
        train=tables["train"],
        conventions=keep,
        progress=False,
    )
    return {row.model: round(row.value, 4) for row in result.metrics.collect()}


def beside_popular(tables: Tables, rounds: int) -> None:
    """Each run once, after a warm-up on a hundredth of the users."""
    write_split(tables, USERS)
    write_split(tables.part("small"), USERS // 100)
    popular: dict[str, rs.baselines.Baseline] = {"popular": rs.baselines.Popular()}
    recalls(tables.part("small"), popular | MODELS)

    print(f"{USERS * EVENTS_A_USER:,} events on {ITEMS:,} items, and {USERS:,} cases")
    times = []
    for models in (popular, *({name: model} for name, model in MODELS.items()), MODELS):
        (seconds, values), peak = with_worker_peak(partial(timed, partial(recalls, tables, models)))
        times.append(seconds)
        print(
            f"  {seconds:.1f} s, {seconds / times[0]:.2f} times as long as popular, at most "
            f"{peak:.0f} MiB in a worker. recall@20: {values}",
            flush=True,
        )
