"""The neighbour baselines on a large history."""

from functools import partial

import recspark as rs
from benchmarks import data
from benchmarks.data import Tables
from benchmarks.processes import with_worker_peak
from benchmarks.timing import timed

USERS = 20_000


def large_run(tables: Tables, rounds: int) -> None:
    """Each baseline once, after a warm-up on a hundredth of the users."""
    ratings = data.history(tables.spark, USERS)
    tables["train"] = ratings.selectExpr("*", "pmod(xxhash64(user_id, item_id), 5) + 1 relevance")
    tables["truth"] = data.truth(tables.spark, USERS)

    def evaluate(model: rs.baselines.Baseline, users: int) -> dict[str, float]:
        train, truth = (tables[name].where(f"user_id < {users}") for name in ("train", "truth"))
        result = rs.evaluate(model, truth, ["recall@100"], train=train)
        return {"recall": result.metrics.collect()[0].value}

    print(f"{USERS:,} users x {data.SEEN} ratings of {data.ITEMS:,} items")
    for model in (rs.baselines.Popular(), rs.baselines.ItemKNN(), rs.baselines.UserKNN()):
        evaluate(model, USERS // 100)
        (seconds, values), peak = with_worker_peak(partial(timed, partial(evaluate, model, USERS)))
        print(
            f"  {type(model).__name__}: {seconds:.1f} s, recall@100 {values['recall']:.4f}, "
            f"at most {peak:.0f} MiB in a worker",
            flush=True,
        )
