"""A small run, whose time is that of planning and of starting tasks."""

from functools import partial

import recspark as rs
from benchmarks import data
from benchmarks.data import Tables
from benchmarks.timing import timed

USERS = 500
METRICS = ["ndcg@10", "recall@10", "coverage@10"]


def spark_jobs(tables: Tables, rounds: int) -> None:
    """The Spark jobs and the seconds of one `evaluate`, with 2 list models and with 30."""
    data.generate(tables, USERS)
    tables["train"] = data.history(tables.spark, USERS)
    lists, truth, train = (tables[name] for name in ("lists", "truth", "train"))
    context = tables.spark.sparkContext

    def evaluate(count: int) -> dict[str, float]:
        models = {f"model {n}": lists.where(f"item_id % 31 != {n}") for n in range(count)}
        controls = {"chance": rs.baselines.Chance(), "popular": rs.baselines.Popular()}
        rs.evaluate({**models, **controls}, truth, METRICS, train=train, segments=["activity"])
        return {}

    print(f"{USERS} users, Chance, Popular, activity, {', '.join(METRICS)}")
    for count in (2, 30):
        evaluate(count)
        context.setJobGroup(str(count), "")
        seconds = min(timed(partial(evaluate, count)).seconds for _ in range(rounds))
        jobs = len(context.statusTracker().getJobIdsForGroup(str(count))) // rounds
        context.setJobGroup("warm-up", "")
        print(f"  {count} list models: {jobs} Spark jobs, {seconds:.1f} s at best", flush=True)
