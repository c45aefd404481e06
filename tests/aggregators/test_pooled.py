"""Pooled AUC, exact and binned, against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from recspark.aggregators import binned
from recspark.aggregators.pooled import Curves, ListSums, pooled_auc
from recspark.core.batch import Rows
from recspark.core.ragged import Ragged
from recspark.engine import merge
from recspark.models.factors.binning import Edges, LeadingBits
from recspark.models.factors.ranker import FactorRanker
from recspark.models.factors.vectors import VectorLayout
from recspark.rankers import evaluated
from tests import local


def aucs(curves, ranks):
    return {group[2]: pooled_auc(curves[group], ranks[group], unscored=False) for group in ranks}


def sums_of(batches):
    return (kind.result(local.total(kind, batches)) for kind in (Curves(), ListSums()))


@pytest.mark.parametrize("rows_at_once", [10, 70, 10_000])
@pytest.mark.parametrize("offset", [-15, 1e9], ids=["many shards", "one shard"])
def test_stretches_add_up_to_the_auc_however_they_are_cut(monkeypatch, rows_at_once, offset):
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(merge, "HELD_BYTES", rows_at_once * 20)
    monkeypatch.setattr(merge, "BLOCK_BYTES", rows_at_once)
    rng = np.random.default_rng(0)
    scores, teams = rng.integers(0, 30, (50, 10)), np.arange(50) % 3
    relevant = rng.random(scores.shape) * 60 < scores
    relevant[:, 0] = True
    inputs = {
        "lists": [list(enumerate(row + offset)) for row in scores],
        "truth": [np.flatnonzero(row).tolist() for row in relevant],
    }
    found = aucs(*sums_of(local.measure(inputs, ["list_auc"], teams=teams)))
    for name, who in [("all", teams >= 0), *((str(team), teams == team) for team in range(3))]:
        expected = roc_auc_score(relevant[who].ravel(), scores[who].ravel())
        assert found[name] == pytest.approx((expected, 0), abs=1e-12)


@pytest.mark.parametrize(
    ("bins", "distinct", "bias", "passes"),
    [
        ("exact", 400, 0, 0),
        (LeadingBits(0), 400, 0, 0),
        (LeadingBits(0), 400, 4000, 2),
        (None, 3, 0, 2),
    ],
    ids=["few scores", "smooth", "bins too wide", "mostly ties"],
)
def test_a_factor_models_auc_is_within_its_bound(monkeypatch, bins, distinct, bias, passes):
    monkeypatch.setattr(binned, "_QUANTILES", 5001)
    rng = np.random.default_rng(0)
    users = rng.normal(size=(120, 8)).astype("f4")
    items = rng.normal(size=(distinct, 8)).astype("f4")[np.arange(400) % distinct]
    scores = (users.astype(float) @ items.astype(float).T + bias).astype("f4")
    relevant, teams = (
        rng.random(scores.shape) < 0.5 / (1 + np.exp(bias - scores)),
        np.arange(120) % 2,
    )
    assert relevant.sum() > 2 * 5001, "so that the edges are quantiles, and not every score"
    ones = np.ones(120, np.int64)
    inputs = {
        "vectors": Rows(Ragged(ones), {"vector": users, "bias": ones * bias}, 0 * ones, 0 * ones),
        "truth": [np.flatnonzero(row).tolist() for row in relevant],
    }
    tables = {"vectors": {"item": np.arange(400), "vector": items, "bias": np.zeros(400)}}
    made = []

    def batches(bins):
        ranker = partial(
            FactorRanker, name="vectors", layout=VectorLayout(8, False, False), bins=bins
        )
        return local.measure(inputs, ["list_auc"], None, {"model": ranker}, tables, teams=teams)

    curves, ranks = sums_of(batches(bins))
    refining, sums = binned.refined("model", curves, ranks), None
    try:
        while True:
            (accumulator,), _, edges = refining.send(sums)
            made.append(edges)
            sums = [local.total(accumulator, batches(None if edges is None else Edges(edges)))]
    except StopIteration as done:
        for better in done.value:
            curves |= Curves().result(better)
    found = aucs(curves, ranks)
    assert len(made) == passes
    for name, who in (("all", teams >= 0), ("1", teams == 1)):
        value, bound = found[name]
        expected = roc_auc_score(relevant[who].ravel(), scores[who].ravel())
        assert bound <= 1e-4
        assert value == pytest.approx(expected, abs=bound + 1e-7)
