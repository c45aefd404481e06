"""Comparisons and gates without Spark: the accumulator's sums go straight to the statistics."""

import itertools
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from recspark.aggregators.comparisons import Comparisons
from recspark.core.batch import Batch
from recspark.core.clusters import ByUser
from recspark.core.groups import Groups
from recspark.core.sums import Sums
from recspark.gates.base import FinishedRun
from recspark.gates.beats import Beats
from recspark.gates.verdict import judge
from recspark.metrics import parse_metrics
from recspark.spec.tables import ComparisonRow, Tables
from recspark.stats.differences import Method, holm, paired_difference


def compare(a, b, weights=(1, 1), resamples=0, seed=0):
    """Each column of `a` and `b`, which are users by experiments, as a metric of its own."""
    method = Method("bootstrap", seed, resamples) if resamples else Method()
    comparisons = Comparisons([("a", "b")], parse_metrics("gauc") * a.shape[1], method)
    weights = [np.broadcast_to(weight, a.shape) for weight in weights]

    def batch(users):
        context = SimpleNamespace(groups=Groups.of(len(users), []), weights=1)
        context.batch = Batch(pa.array(users), {})
        context.user_sums = lambda key, *rest: ByUser().sums(key, context.batch, *rest)
        models = {
            name: SimpleNamespace(
                context=context,
                ranks_beside=lambda _: None,
                measured=lambda *_, v=v, w=w: (v[users].T, w[users].T),
                has_value=users >= 0,
            )
            for name, v, w in zip("ab", (a, b), weights, strict=True)
        }
        return SimpleNamespace(context=context, models=models)

    batches = list(map(batch, np.array_split(np.arange(len(a)), 2)))
    sums, *resampled = (
        Sums.total([part for measured in batches for part in kind.add(measured)]).values
        for kind in comparisons.accumulators
    )
    resampled = [part.reshape(len(sums), resamples, -1) for part in resampled]
    return list(map(paired_difference, sums, itertools.repeat((0, 1)), *resampled))


def hits(rng, users, experiments, lift=1.0):
    """Two models' skewed, correlated values, mostly 0. Their means are 0.1 x lift and 0.1."""
    ease = rng.beta(1, 1.5, (users, experiments))
    return [
        (rng.random(ease.shape) < ease * 0.75 * f) * rng.beta(1, 2, ease.shape) for f in (lift, 1)
    ]


def test_the_interval_and_the_test_are_scipys():
    a, b = np.random.default_rng(0).random((2, 40, 20))
    a[3], b[5] = np.nan, np.nan
    theirs = stats.ttest_rel(a, b, nan_policy="omit")
    for i, found in enumerate(compare(a, b)):
        wanted = [*(end[i] for end in theirs.confidence_interval()), theirs.pvalue[i]]
        assert [found.ci_low, found.ci_high, found.p_value] == pytest.approx(wanted, abs=1e-12)
        assert (found.users, found.higher) == (38, (a[:, i] > b[:, i]).sum())


@pytest.mark.parametrize(("users", "resamples"), [(400, 0), (400, 1000)])
def test_intervals_cover_the_truth_93_to_97_times_in_100(users, resamples):
    rng = np.random.default_rng(1)
    found = [
        one
        for seed in range(20)
        for one in compare(*hits(rng, users, 100, 1.3), resamples=resamples, seed=seed)
    ]
    assert 0.93 <= np.mean([d.ci_low <= 0.03 <= d.ci_high for d in found]) <= 0.97
    assert 0.93 <= np.mean([d.lift_low <= 0.3 <= d.lift_high for d in found]) <= 0.97


def test_a_weighted_mean_has_its_own_difference_and_interval():
    rng = np.random.default_rng(2)
    weights = rng.integers(1, 4, (2, 300, 2000))
    a, b = rng.random((2, 300, 2000)) * weights / 3
    found = compare(a, b, weights)
    first = [np.average(v[:, 0], weights=w[:, 0]) for v, w in zip((a, b), weights, strict=True)]
    assert found[0].difference == pytest.approx(first[0] - first[1])
    assert 0.93 <= np.mean([d.ci_low <= 0 <= d.ci_high for d in found]) <= 0.97


def test_uneven_weights_do_not_hide_a_clear_difference():
    """51 wins, 5 losses and 6 ties. The test is Student's, for the users that the weights leave."""
    gaps = np.repeat([0.2, 0.7, -0.6, 0], [26, 25, 5, 6])[:, None]
    weights = np.resize([0.5, 1, 3], (62, 1))
    (found,) = compare(np.maximum(gaps, 0), np.maximum(-gaps, 0), (weights, weights))
    mean = np.average(gaps, weights=weights)
    size = 1 / (6 * (weights**2).sum() / weights.sum() ** 2 - 5 / 62)
    error = np.linalg.norm(weights * (gaps - mean)) / weights.sum() * np.sqrt(62 / 61)
    error *= np.sqrt(size / (size - 1))
    assert found.p_value == pytest.approx(2 * stats.t.sf(mean / error, size - 1))
    assert found.ci_low == pytest.approx(stats.t.interval(0.95, size - 1, mean, error)[0])
    assert holm([found.p_value] * 70)[0] < 0.05


def test_equally_good_models_pass_a_superiority_gate_within_its_level():
    gate = Beats(kind="beats", model="a", against="b", metric="mrr")
    passed = []
    for d in compare(*hits(np.random.default_rng(3), 200, 4000)):
        numbers = d.users, d.difference, d.ci_low, d.ci_high
        row = ComparisonRow("a", "b", "all", "all", "mrr", None, *numbers, *[None] * 9)
        passed.append(judge(gate, FinishedRun(Tables([], [], [row]))).verdict == "pass")
    assert sum(passed) > 0
    assert stats.binomtest(sum(passed), len(passed), 0.025, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("resamples", [0, 200])
def test_rounding_is_no_difference(resamples):
    a = np.random.default_rng(4).random((50, 1))
    (found,) = compare(a, a * 3 / 3 + 1e-16, resamples=resamples)
    assert (found.difference, found.p_value, found.higher, found.lower) == (0, 1, 0, 0)
    unseen = stats.binomtest(0, 50).proportion_ci().high
    assert (found.ci_low, found.ci_high) == pytest.approx((-unseen, unseen))


@pytest.mark.parametrize("resamples", [0, 200])
def test_wins_without_a_loss_are_only_as_sure_as_their_number(resamples):
    wins = np.array([3, 5, 40, 400])
    found = compare(
        (np.arange(1000)[:, None] < wins) * 1.0, np.zeros((1000, 4)), resamples=resamples
    )
    assert [(d.ci_low > 0, d.p_value < 0.05) for d in found[::2]] == [(False, False), (True, True)]
    assert holm([found[-1].p_value] * 10_000)[0] < 0.001


def test_equal_differences_have_the_sign_tests_p_value():
    (found,) = compare(np.ones((8, 1)), np.zeros((8, 1)))
    assert found.p_value == pytest.approx(stats.binomtest(8, 8).pvalue)
    assert found.ci_low == pytest.approx(2 * stats.binomtest(8, 8).proportion_ci().low - 1)


def test_wins_and_losses_that_cancel_give_0_in_any_order():
    a, b = np.array([[0.1, 0.2, 0, 1 / 3, 0, 0]]).T, np.array([[0, 0, 0.3, 0, 1 / 6, 1 / 6]]).T
    orders = map(list, itertools.islice(itertools.permutations(range(6)), 0, 720, 7))
    assert {compare(a[order], b[order])[0].difference for order in orders} == {0}


def test_what_cannot_be_known_is_null():
    a = np.array([[1, 1, np.nan], [np.nan, 0.5, np.nan]])
    one_user, zero_base, nobody = compare(a, np.zeros((2, 3)))
    assert (one_user.difference, one_user.ci_low, one_user.p_value) == (1, None, None)
    assert (zero_base.difference, zero_base.lift) == (3 / 4, None)
    assert (nobody.users, nobody.difference) == (0, None)


def test_holm_steps_down_and_never_falls():
    adjusted = holm([0.04, None, 0.01, 0.03, 0.9])
    assert adjusted == pytest.approx([3 * 0.03, None, 4 * 0.01, 3 * 0.03, 0.9])
