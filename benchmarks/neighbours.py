"""The neighbour baselines on a large history."""

from functools import partial

import recspark as rs
from benchmarks import data
from benchmarks.data import Tables
from benchmarks.processes import with_worker_peak
from benchmarks.timing import timed

USERS = 20_000


def large_run(tables: Tables, rounds: int) -> None:
    """Each baseline once, after two warm-ups, and `ItemKNN` also on ten times the users."""
    sizes = (USERS // 10, USERS, 10 * USERS)
    for users in sizes:
        part, ratings = tables.part(str(users)), data.history(tables.spark, users)
        part["train"] = ratings.selectExpr("*", "pmod(xxhash64(user_id, item_id), 5) + 1 relevance")
        part["truth"] = data.truth(tables.spark, users)

    def evaluate(model: rs.baselines.Baseline, users: int) -> dict[str, float]:
        train, truth = map(tables.part(str(users)).input, ("train", "truth"))
        result = rs.evaluate(model, truth, ["recall@100"], train=train)
        return {"recall": result.metrics.collect()[0].value}

    def measure(model: rs.baselines.Baseline, users: int) -> float:
        (seconds, values), peak = with_worker_peak(partial(timed, partial(evaluate, model, users)))
        print(
            f"  {type(model).__name__}, {users:,} users: {seconds:.1f} s, recall@100 "
            f"{values['recall']:.4f}, at most {peak:.0f} MiB in a worker",
            flush=True,
        )
        return seconds

    print(f"{data.SEEN} ratings a user, of {data.ITEMS:,} items")
    for model in (rs.baselines.Popular(), rs.baselines.UserKNN(), rs.baselines.ItemKNN()):
        for _ in range(2):
            evaluate(model, sizes[0])
        seconds = measure(model, USERS)
    print(f"  ten times the users take {measure(model, sizes[-1]) / seconds:.1f} times as long")
