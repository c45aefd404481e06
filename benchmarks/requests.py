"""A log of 20 million impressions in 2 million requests, with three objectives."""

from functools import partial

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

import recspark as rs
from benchmarks import data
from benchmarks.data import Tables
from benchmarks.processes import with_worker_peak
from benchmarks.profile import show_stages
from benchmarks.timing import largest_gap, race, timed

REQUESTS, SHOWN, K = 2_000_000, 10, 5
RATES = {"click": 10, "cart": 3, "order": 1}
"""Each label's share of the impressions, in percent."""


def write_log(tables: Tables, requests: int, requests_a_user: int) -> None:
    """Each request's rows stand together. No scores tie."""
    rows = tables.spark.range(requests * SHOWN, numPartitions=8).selectExpr(
        f"id div {SHOWN * requests_a_user} AS user_id",
        f"id div {SHOWN} AS request_id",
        f"pmod(xxhash64(id div {SHOWN}), {data.ITEMS}) + id % {SHOWN} * 37 AS item_id",
        "pmod(xxhash64(id, 1), 1000000000000000) / 1e15 AS score",
        *(f"int(pmod(xxhash64(id, 2), 100) < {rate}) AS {name}" for name, rate in RATES.items()),
    )
    tables["log"] = rows


def with_recspark(tables: Tables) -> dict[str, float]:
    """With both views, intervals clustered by user, and all checks."""
    result = rs.evaluate(
        tables.input("log"),
        metrics=[f"ndcg@{K}"],
        objectives={name: name for name in RATES},
        columns=rs.Columns(request="request_id"),
    )
    result.checks.collect()
    return {row.metric: row.value for row in result.metrics.collect() if row.view == "macro"}


def with_windows(tables: Tables) -> dict[str, float]:
    """The means alone, from one window. With labels of 0 and 1, the ideal DCG needs no other."""
    log: DataFrame = tables["log"]
    rank = F.row_number().over(Window.partitionBy("user_id", "request_id").orderBy(F.desc("score")))
    sums = [f"sum(if(rank <= {K}, {name} / log2(rank + 1), 0)) AS dcg_{name}" for name in RATES]
    sums += [f"sum({name}) AS hits_{name}" for name in RATES]
    each = log.withColumn("rank", rank).groupBy("user_id", "request_id").agg(*map(F.expr, sums))

    def mean(name: str) -> str:
        ideal = " + ".join(f"if(hits_{name} >= {r}, 1 / log2({r + 1}), 0)" for r in range(1, K + 1))
        return f"avg(if(hits_{name} > 0, dcg_{name} / ({ideal}), NULL))"

    (row,) = each.selectExpr(*map(mean, RATES)).collect()
    return {f"ndcg[objective={name}]": value for name, value in zip(RATES, row, strict=True)}


def beside_windows(tables: Tables, rounds: int) -> None:
    """Beside the same NDCG in Spark SQL."""
    write_log(tables, REQUESTS, 10)
    ways = {
        "recspark": partial(with_recspark, tables),
        "window functions": partial(with_windows, tables),
    }
    title = f"{REQUESTS:,} requests x {SHOWN} impressions, {len(RATES)} objectives"
    race(title, ways, rounds)
    show_stages(tables.spark, ways["recspark"])


def one_user(tables: Tables, rounds: int) -> None:
    """A worker's memory when one user has a million requests."""
    write_log(tables, 1_000_000, 1_000_000)
    run, peak = with_worker_peak(lambda: timed(partial(with_recspark, tables)))
    largest_gap("recspark", run.values, with_windows(tables), 1e-9)
    print(f"  1,000,000 requests of one user: {run.seconds:.0f} s, {peak:.0f} MiB in a worker")
