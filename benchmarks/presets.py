"""`python -m benchmarks.presets`: compare two presets with RePlay and Microsoft Recommenders.

The first run installs the peers into .venv-peers. A difference above 1e-9 fails the run.
"""

import argparse
import sys
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

import recspark as rs
from benchmarks.peers.environment import peers_values
from recspark.session import SMALL_DATA, get_session

KS = (3, 10)
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Case:
    """A peer's metric, and the metric and changes to its preset that should give the same value."""

    preset: str
    theirs: str
    ours: str
    changes: dict[str, str] = field(default_factory=dict)


CASES = (
    Case("replay", "Precision", "precision"),
    Case("replay", "Recall", "recall"),
    Case("replay", "NDCG", "ndcg"),
    Case("replay", "MAP", "map"),
    Case("replay", "HitRate", "hit_rate"),
    Case("replay", "MRR", "mrr"),
    Case("recommenders", "precision_at_k", "precision"),
    Case("recommenders", "recall_at_k", "recall"),
    Case("recommenders", "map_at_k", "map"),
    Case("recommenders", "map", "map", {"ap_denominator": "relevant"}),
    # Unlike the functions above, ndcg_at_k counts a user with truth and no list, as 0.
    Case("recommenders", "ndcg_at_k, served users' truth", "ndcg"),
    Case("recommenders", "ndcg_at_k", "ndcg", {"population": "with_truth"}),
    Case("recommenders", "ndcg_at_k, raw", "ndcg", {"population": "with_truth", "gain": "linear"}),
    Case(
        "recommenders",
        "ndcg_at_k, exp",
        "ndcg",
        {"population": "with_truth", "gain": "exponential"},
    ),
)


def make_tables() -> dict[str, pd.DataFrame]:
    """Lists, graded truth and training events on which conventions matter. No ties or repeats."""
    random = np.random.default_rng(0)

    def items(low: int, high: int) -> list[int]:
        return [int(item) for item in random.permutation(50)[: random.integers(low, high + 1)]]

    lists, truth, train = [], [], []
    for user in range(200):
        if user % 10 != 0:
            lists += [(user, item, 1 / rank) for rank, item in enumerate(items(1, 25), 1)]
        if user % 8 != 1:
            truth += [(user, item, int(random.integers(1, 6))) for item in items(1, 18)]
        train += [(user, item) for item in items(0, 12)]
    pair = ["user_id", "item_id"]
    tables = {
        "lists": pd.DataFrame(lists, columns=[*pair, "score"]),
        "truth": pd.DataFrame(truth, columns=[*pair, "relevance"]),
        "train": pd.DataFrame(train, columns=pair),
    }
    return {name: table.sample(frac=1, random_state=random) for name, table in tables.items()}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    tables = make_tables()
    peers = peers_values("accuracy", tables, KS)
    spark = get_session(SMALL_DATA)
    lists, truth, train = (spark.createDataFrame(tables[n]) for n in ("lists", "truth", "train"))
    metrics = sorted({f"{case.ours}@{k}" for case in CASES for k in KS})

    @cache
    def values(conventions: rs.Conventions | str | None) -> dict[tuple[str, int], float]:
        result = rs.evaluate(lists, truth, metrics, train=train, conventions=conventions)
        rows = result.metrics.where("segment = 'all' AND view = 'macro'").collect()
        return {(row.metric, row.k): row.value for row in rows}

    print(f"{'peer':32}{'k':>3}{'theirs':>10}{'ours':>10}{'default':>10}{'gap':>9}  conventions")
    failures = []
    for case in CASES:
        rules = rs.Conventions.preset(case.preset, **case.changes) if case.changes else case.preset
        label = ", ".join([case.preset, *(f"{key}={to}" for key, to in case.changes.items())])
        for k in KS:
            theirs = peers[case.preset][f"{case.theirs}@{k}"]
            ours, default = values(rules)[case.ours, k], values(None)[case.ours, k]
            gap = abs(ours - theirs)
            numbers = f"{theirs:10.6f}{ours:10.6f}{default:10.6f}{gap:9.1e}"
            print(f"{case.theirs:32}{k:3}{numbers}  {label}")
            if not gap <= TOLERANCE:
                failures.append(f"{label}: {case.ours}@{k} is {gap:.1e} from {case.theirs}.")
            elif abs(default - theirs) <= TOLERANCE:
                failures.append(f"{label}: {case.ours}@{k} proves nothing, as the default matches.")
    if failures:
        sys.exit("\n".join(failures))
    print(f"All values agree to {TOLERANCE:g}, and none does under the default conventions.")


if __name__ == "__main__":
    main()
