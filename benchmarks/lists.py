"""200,000 users with 100 scored rows each: beside the peers, and in other shapes."""

import faulthandler
from functools import partial
from statistics import median

import pandas as pd

import recspark as rs
from benchmarks import data, mllib
from benchmarks.data import Tables
from benchmarks.peers.environment import timed_on_spark
from benchmarks.profile import show_stages
from benchmarks.timing import Timed, Way, largest_gap, race, timed
from recspark.io.opening.tables import Table

CUTS = (10, 50, 100)
METRICS = [f"{name}@{k}" for name in mllib.NAMES for k in CUTS]
SOAK_RUNS, STALL_SECONDS = 25, 300
TITLE = f"{data.USERS:,} users x {data.LISTED} scored rows"


def with_recspark(tables: Tables) -> dict[str, float]:
    """From the files to the means, with both views, intervals and all checks."""
    return means(tables.input("lists"), tables.input("truth"))


def means(lists: Table, truth: Table) -> dict[str, float]:
    """The same from any kind of table."""
    result = rs.evaluate(lists, truth, METRICS)
    result.checks.collect()
    return {f"{r.metric}@{r.k}": r.value for r in result.metrics.collect() if r.view == "macro"}


def beside_ranking_evaluator(tables: Tables, rounds: int, shape: str | None = None) -> None:
    """Precision, recall, NDCG and MAP at three cut-offs."""
    data.generate(tables)
    tables = data.reshaped(tables, shape) if shape else tables
    ways: dict[str, Way] = {
        "recspark from rs.Input": partial(with_recspark, tables),
        "recspark from a DataFrame": lambda: means(tables["lists"], tables["truth"]),
        "RankingEvaluator": partial(mllib.means, tables, CUTS),
    }
    race(f"{TITLE}, 12 metrics", ways, rounds)
    show_stages(tables.spark, ways["recspark from rs.Input"])


def from_pandas(tables: Tables, rounds: int) -> None:
    """5 million rows as pandas frames, beside the same rows in Parquet."""
    data.generate(tables, data.USERS // 4)
    frames = [pd.read_parquet(tables.folder / name) for name in ("lists", "truth")]
    ways = {"from Parquet": partial(with_recspark, tables), "from pandas": partial(means, *frames)}
    race(f"{len(frames[0]):,} scored rows, 12 metrics", ways, rounds)


def beside_slow_peers(tables: Tables, rounds: int) -> None:
    """The same metrics from the Spark evaluators of RePlay and Recommenders."""
    data.generate(tables)
    small = data.generate(tables.part("small"), data.USERS // 100)

    def peer(name: str) -> Timed:
        return Timed(*timed_on_spark(name, tables.folder, small.folder, CUTS))

    peers = {name: partial(peer, name) for name in ("RePlay", "Recommenders")}
    ways: dict[str, Way] = {"recspark": partial(with_recspark, tables), **peers}
    # Recommenders trusts collect_list to keep an order, which fails for a user in each partition.
    race(f"{TITLE}, 12 metrics", ways, rounds, tolerance=1e-4, once=peers)


def soak(tables: Tables, rounds: int) -> None:
    """Many runs in a row, with the same values. A stall ends the process with an error."""
    data.generate(tables)
    runs = []
    for _ in range(SOAK_RUNS):
        faulthandler.dump_traceback_later(STALL_SECONDS, exit=True)
        runs.append(timed(partial(with_recspark, tables)))
        largest_gap("a later run", runs[-1].values, runs[0].values, 1e-9)
    faulthandler.cancel_dump_traceback_later()
    seconds = [run.seconds for run in runs]
    print(f"  {len(runs)} runs: median {median(seconds):.1f} s, longest {max(seconds):.1f} s")
