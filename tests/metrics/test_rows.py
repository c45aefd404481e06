"""The metrics of rows against scikit-learn, on logs with repeats, weights and idle users."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from recspark.aggregators.calibration import Calibration
from recspark.aggregators.means import Means
from recspark.aggregators.pooled import Curves, ListSums, pooled_auc
from recspark.core.groups import OVERALL
from recspark.core.predictions import Labels
from recspark.models.lists.ranker import ListRanker
from tests import local

GROUP = "m", OVERALL, "all"
USERS = 8
THEIRS = {
    "logloss": partial(sk.log_loss, labels=[0, 1]),
    "brier": partial(sk.brier_score_loss, pos_label=1),
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
}


def log_of(seed, *, weighted):
    """Each item has one score for a user, and may be shown to them several times."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(
        {"user": np.sort(rng.integers(0, USERS, 60)), "item": rng.integers(0, 5, 60)}
    )
    log["score"] = (rng.integers(1, 6, (USERS, 5)) / 6)[log.user, log.item]
    log["label"] = ((rng.random(60) < log.score) & (log.user > 1)).astype(float)
    log["weight"] = np.where(log.label, 1.0, 10.0) if weighted else 1.0
    return log


def rows_of(log, value, **more):
    lists = [list(zip(own.item, own[value], strict=True)) for own in by_user(log)]
    return local.rows_of(lists, **{name: log[of].to_numpy() for name, of in more.items()})


def by_user(log):
    return [log[log.user == user] for user in range(USERS)]


def measure(log, metrics, *, own_labels, fractional=False):
    lists = (
        rows_of(log, "score", label="label", weight="weight")
        if own_labels
        else rows_of(log.drop_duplicates(["user", "item"]), "score")
    )
    inputs = {"model m": lists, "truth": rows_of(log, "label", weight="weight")}
    rankers = {"m": partial(ListRanker, input_name="model m")}
    return local.measure(inputs, metrics, rankers=rankers, labels=Labels(True, fractional))


def means(batches):
    kind = Means(batches[0].context.spec)
    found = kind.result(local.total(kind, batches), [GROUP])
    return {(metric.label, view): value.value for (_, metric, view), value in found.items()}


def calibration(batches):
    kind = Calibration(batches[0].context.spec.calibrated)
    found = kind.estimates(local.total(kind, batches), [GROUP])
    return {metric.label: value.value for (_, metric, _), value in found.items()}


@settings(max_examples=30)
@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_each_impression_counts_with_its_weight(seed, own_labels, weighted):
    log = log_of(seed, weighted=weighted)
    metrics = [*THEIRS, "calibration", "list_auc", "pr_auc"]
    batches = measure(log, metrics, own_labels=own_labels)
    found = means(batches)
    for name, theirs in THEIRS.items():
        expected = theirs(log.label, log.score, sample_weight=log.weight)
        assert found[name, "micro"] == pytest.approx(expected), name
    expected = log.weight @ log.score / (log.weight @ log.label)
    assert calibration(batches)["calibration"] == pytest.approx(expected)

    curve, ranks = (
        kind.result(local.total(kind, batches))[GROUP] for kind in (Curves(), ListSums())
    )
    expected = sk.roc_auc_score(log.label, log.score, sample_weight=log.weight)
    assert pooled_auc(curve, ranks, unscored=False)[0] == pytest.approx(expected)

    *_, aucs, areas = batches[0].models["m"].ratios
    for user, own in enumerate(by_user(log)):
        arguments = {"y_true": own.label, "y_score": own.score, "sample_weight": own.weight}
        auc = sk.roc_auc_score(**arguments) if own.label.nunique() == 2 else np.nan
        area = sk.average_precision_score(**arguments) if own.label.any() else np.nan
        assert [aucs[user], areas[user]] == pytest.approx([auc, area], nan_ok=True)


@pytest.mark.parametrize("own_labels", [True, False])
def test_a_label_between_0_and_1_is_taken_as_it_is(own_labels):
    log = log_of(0, weighted=False).assign(label=lambda rows: rows.score)
    metrics = ["brier", "logloss", "calibration", "ece", "normalized_entropy"]
    batches = measure(log, metrics, own_labels=own_labels, fractional=True)

    def entropy(chance):
        return np.mean(-chance * np.log(chance) - (1 - chance) * np.log(1 - chance))

    assert means(batches)["brier", "micro"] == 0
    assert means(batches)["logloss", "micro"] == pytest.approx(entropy(log.score))
    normalized = entropy(log.score) / entropy(log.score.mean())
    expected = {"calibration": 1, "ece": 0, "normalized_entropy": normalized}
    assert calibration(batches) == pytest.approx(expected)
