"""Both views of every group against the obvious loop, without Spark."""

import random
from statistics import fmean

import pytest
from scipy import stats

from recspark import Conventions, InputError
from recspark.aggregators import means
from recspark.metrics import parse_metrics
from recspark.metrics.spec import MetricSpec
from recspark.rankers import evaluated
from recspark.spec.segments import Segments
from tests import local, reference

rng = random.Random(2)
LISTS, TRUTH = (
    [[(rng.randrange(9), rng.choice(values)) for _ in range(rng.randrange(6))] for _ in range(45)]
    for values in ([0, 0.5, 1, 2], [0, 1, 2, 3])
)
TEAMS = [user % 3 for user in range(45)]


@pytest.mark.parametrize("population", ["with_truth", "served", "all"])
@pytest.mark.parametrize(
    "label", ["precision@2", "recall@2", "f1@2", "map@3", "dcg@3", "ndcg@3", "mrr", "list_auc"]
)
def test_macro_micro_and_users_by_group(monkeypatch, label, population):
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", 60)
    rules, (metric,) = Conventions(population=population), parse_metrics(label)
    accumulator = means.Means(MetricSpec((metric,), rules))
    batches = local.measure({"lists": LISTS, "truth": TRUTH}, label, rules, teams=TEAMS)
    groups = {("model", -1, "all"): range(45), ("model", 0, "1"): range(1, 45, 3)}
    found = accumulator.result(local.total(accumulator, batches), list(groups))

    counts = {
        "with_truth": lambda s, g: g,
        "served": lambda s, g: s and g,
        "all": lambda s, g: s or g,
    }
    for group, users in groups.items():
        clean = (reference.clean(LISTS[user], TRUTH[user], [], rules) for user in users)
        each = (reference.fraction(label, *u, rules) for u in clean if counts[population](*u))
        parts = [part for part in each if reference.ratio(*part) is not None]
        ratios, macro = [reference.ratio(*part) for part in parts], found[group, metric, "macro"]
        low = max(stats.ttest_1samp(ratios, 0).confidence_interval().low, 0)
        assert (macro.value, macro.users, macro.ci_low) == pytest.approx(
            (fmean(ratios), len(parts), low)
        )
        if label != "list_auc":
            micro = sum(x for x, _ in parts) / sum(y for _, y in parts)
            assert found[group, metric, "micro"].value == pytest.approx(micro)


@pytest.mark.parametrize("rows_at_once", [10, 1000], ids=["over all batches", "in one batch"])
def test_too_many_groups_are_refused(monkeypatch, rows_at_once):
    monkeypatch.setattr(means, "MAX_GROUPS", 20)
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", rows_at_once)
    batches = local.measure({"lists": LISTS, "truth": TRUTH}, "mrr", teams=range(45))
    with pytest.raises(InputError, match="'team' has too many values"):
        local.total(means.GroupSizes(Segments.parse("team", (5, 20))), batches)
