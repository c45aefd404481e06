"""Examination is estimated only from logs whose positions were random."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs

COLUMNS = rs.Columns(position="at")


def log_of(order, *, users=500, requests=1, items=40, k=4, seed=0):
    """Each request shows k of the user's items, in the order of `order(rng, user, items)`."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        own = rng.choice(items, k, replace=False)
        for _ in range(requests):
            shown = order(rng, user, own)
            rows += [(user, item, at, rng.random() < 1 / at) for at, item in enumerate(shown, 1)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "at", "relevance"])


def shuffled(rng, user, items):
    return rng.permutation(items)


def by_taste(rng, user, items):
    return items


def by_quality(rng, user, items):
    return items[np.argsort(items + rng.normal(0, 20, len(items)))]


def test_a_shuffled_log_with_sparse_items_and_a_few_copies_passes(spark):
    log = log_of(shuffled, users=2000, items=5000)
    log = pd.concat([log, log[::100]])
    rates = log.groupby("at").relevance.mean()
    found = rs.estimate_examination(log, COLUMNS).collect()
    assert [row.examination for row in found] == pytest.approx(list(rates / rates.max()))


@pytest.mark.everywhere
@pytest.mark.parametrize(
    ("log", "evidence"),
    [
        (log_of(by_quality), "the item explains"),
        (log_of(by_taste, requests=3, items=100_000), "item explains"),
        (log_of(by_taste).eval("score = 1 / at"), "correlation of -0.9"),
        (log_of(by_quality).rename(columns={"item_id": "movie"}), "no column 'item_id'"),
    ],
)
def test_a_ranked_log_is_refused(spark, log, evidence):
    with pytest.raises(rs.InputError, match=evidence):
        rs.estimate_examination(log, COLUMNS)


def test_open_bandits_random_log_passes_and_its_bandits_does_not(spark, open_bandit):
    columns = rs.Columns(request="request_id", position="position", relevance="click")
    logs = {name: pd.read_csv(open_bandit / f"{name}.csv") for name in ("random", "bts")}
    assert rs.estimate_examination(logs["random"], columns).count() == 3
    with pytest.raises(rs.InputError, match="not random"):
        rs.estimate_examination(logs["bts"], columns)
