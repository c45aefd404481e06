"""The interval of pooled AUC, against Obuchowski's formula on all pairs."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from recspark.aggregators.pooled import Curves, ListSums, pooled_auc
from recspark.aggregators.pooled_error import Influences, steps_of
from recspark.core.batch import Rows
from recspark.core.ragged import Ragged
from recspark.models.baselines.ranker import OrderRanker
from recspark.models.factors.binning import LeadingBits
from recspark.models.factors.ranker import FactorRanker
from recspark.models.factors.vectors import VectorLayout
from recspark.models.lists.ranker import ListRanker
from recspark.rankers.catalogue import ItemSources
from recspark.stats.auc import auc_interval
from tests import local

USERS = 200


def clustered_margin(scores, relevant):
    """Each row of the two matrices is a user."""
    good, other = scores[relevant], scores[~relevant]
    won = (np.sign(good[:, None] - other) + 1) / 2
    parts = np.zeros(scores.shape)
    parts[relevant] = (won.mean(axis=1) - won.mean()) / len(good)
    parts[~relevant] = (won.mean(axis=0) - won.mean()) / len(other)
    users = len(scores)
    return stats.t.ppf(0.975, users - 1) * np.sqrt(users * parts.sum(axis=1).var(ddof=1))


@pytest.mark.parametrize(
    ("kind", "size", "within"),
    [("lists", 20, 0.01), ("short", 20, 0.01), ("factors", 400, 0.05), ("popular", 30, 0.01)],
)
def test_the_interval_is_clustered_by_user(kind, size, within):
    rng = np.random.default_rng(0)
    users, items = (rng.normal(size=(n, 3)).astype("f4") for n in (USERS, size))
    users[:, 0], items[:, 1] = 1, 1
    scores = users.astype(float) @ items.T
    noisy = scores + rng.normal(0, 2, scores.shape)
    relevant = noisy.argsort(axis=1).argsort(axis=1) >= size - rng.integers(1, 4, (USERS, 1))
    ones, listed = np.ones(USERS, np.int64), size // 2 if kind == "short" else size
    inputs = {
        "lists": [list(enumerate(row[:listed])) for row in scores],
        "truth": [np.flatnonzero(row).tolist() for row in relevant],
        "vectors": Rows(Ragged(ones), {"vector": users, "bias": 0 * ones}, 0 * ones, 0 * ones),
    }
    table = {"item": np.arange(size), "vector": items, "bias": np.zeros(size), "score": items[:, 0]}
    first = second = partial(ListRanker, input_name="lists")
    if kind == "factors":
        ranker = partial(FactorRanker, name="vectors", layout=VectorLayout(3, False, False))
        first, second = partial(ranker, bins=LeadingBits(0.25)), partial(ranker, bins="sample")
    elif kind == "popular":
        first = second = partial(OrderRanker, table="vectors")
        scores = np.tile(items[:, 0], (USERS, 1))
    scores[:, listed:] = -100
    sources, teams = ItemSources(*[["vectors"]] * 3), np.arange(USERS) % 2

    def batches(ranker):
        return local.measure(
            inputs, ["auc"], None, {"m": ranker}, {"vectors": table}, sources, teams
        )

    stretches = local.total(Curves(), batches(first))
    ranks = ListSums().result(local.total(ListSums(), batches(first)))
    errors = local.total(Influences(steps_of(stretches), ranks, [True]), batches(second))
    errors = {group: sums[0] for group, _, sums in errors.by_group()}
    for group, who in ((("m", -1, "all"), teams >= 0), (("m", 0, "1"), teams == 1)):
        auc, _ = pooled_auc(Curves().result(stretches)[group], ranks[group], unscored=True)
        low, high = auc_interval(auc, who.sum(), errors[group])
        margin = clustered_margin(scores[who], relevant[who])
        assert (auc - low, high - auc) == pytest.approx((margin, margin), rel=within)
