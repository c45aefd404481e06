"""`python -m benchmarks.beyond_accuracy`: compare with RecTools and Microsoft Recommenders.

The first run installs the peers into .venv-peers. A difference above 1e-9 fails the run.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from pyspark.sql import functions as F

import recspark as rs
from benchmarks.peers.environment import peers_values
from recspark.session import SMALL_DATA, get_session

KS = (3, 10)
ITEMS, CATEGORIES, DIMENSIONS = 300, 6, 4
TOLERANCE = 1e-9


def make_tables() -> dict[str, pd.DataFrame]:
    """Full lists of unseen items, repeated training events, and items that have none."""
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, ITEMS + 1)
    lists, truth, train = [], [], []
    for user in range(100):
        seen = random.choice(ITEMS, random.integers(1, 15), p=weights / weights.sum())
        rest = np.setdiff1d(np.arange(ITEMS), seen)
        unseen = random.choice(rest, 30, replace=False, p=weights[rest] / weights[rest].sum())
        train += [(user, item) for item in seen]
        lists += [(user, item, rank) for rank, item in enumerate(unseen[:12], 1)]
        truth += [(user, item) for item in random.choice(unseen, 8, replace=False)]
    member = random.random((ITEMS, CATEGORIES)) < 0.3
    member[np.arange(ITEMS), random.integers(CATEGORIES, size=ITEMS)] = True
    categories = pd.DataFrame(member.astype(int)).add_prefix("category_")
    vectors = pd.DataFrame(random.normal(size=(ITEMS, DIMENSIONS))).add_prefix("vector_")
    pair = ["user_id", "item_id"]
    return {
        "lists": pd.DataFrame(lists, columns=[*pair, "rank"]),
        "truth": pd.DataFrame(truth, columns=pair),
        "train": pd.DataFrame(train, columns=pair),
        "items": categories.join(vectors).reset_index(names="item_id"),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    tables = make_tables()
    peers = peers_values("beyond", tables, KS)
    lists, truth, train, items = map(get_session(SMALL_DATA).createDataFrame, tables.values())
    codes = (F.expr(f"if(category_{i} = 1, {i}, NULL)") for i in range(CATEGORIES))
    items = items.select(
        "item_id",
        F.array_compact(F.array(*codes)).alias("category"),
        F.array(*(f"vector_{i}" for i in range(DIMENSIONS))).alias("vector"),
    )
    metrics = [label for values in peers.values() for label in values]
    result = rs.evaluate(lists, truth, metrics, train=train, items=items)
    rows = result.metrics.where("view = 'macro'").collect()
    ours = {f"{row.metric}@{row.k}": row.value for row in rows}

    print(f"{'peer':14}{'metric':22}{'theirs':>11}{'ours':>11}{'gap':>9}")
    gaps = []
    for peer, values in peers.items():
        for label, theirs in values.items():
            gaps.append(abs(ours[label] - theirs))
            print(f"{peer:14}{label:22}{theirs:11.6f}{ours[label]:11.6f}{gaps[-1]:9.1e}")
    if not all(gap <= TOLERANCE for gap in gaps):
        sys.exit(f"Some values differ by more than {TOLERANCE:g}.")
    print(f"All values agree to {TOLERANCE:g}.")


if __name__ == "__main__":
    main()
