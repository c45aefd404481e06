"""Seeded simulations with a known true value."""

from functools import partial

import numpy as np
import pytest

from recspark.core.batch import Rows
from recspark.core.ragged import Ragged
from recspark.metrics import parse_metrics
from recspark.models.lists.ranker import ListRanker
from recspark.off_policy.policy_ranker import PolicyRanker
from recspark.off_policy.rewards import Rewards
from recspark.spec.segments import Segments
from tests import local


def rows(lengths, **columns):
    return Rows(Ragged(lengths), columns, 0 * lengths, 0 * lengths)


def test_estimates_have_no_bias_and_their_intervals_cover():
    """Each value of a segment is a trial. A user's rows share the user's own rate."""
    rng, trials, users = np.random.default_rng(0), 500, 400
    logging, target = np.array([0.5, 0.3, 0.15, 0.05]), np.array([0.1, 0.2, 0.3, 0.4])
    rates, size = np.array([0.05, 0.1, 0.2, 0.3]), trials * users
    lengths = rng.integers(1, 8, size)
    item = rng.choice(4, lengths.sum(), p=logging)
    click = rng.random(len(item)) < rates[item] * np.repeat(rng.choice([0.3, 1.7], size), lengths)
    wrong = np.tile([0.2, 0.1, 0.1, 0.2], size)
    names, segments = ["ips", "snips", "dr"], Segments.parse("team", (5, 20))
    batches = local.measure(
        {
            "truth": rows(lengths, item=item, value=click * 1.0, propensity=logging[item]),
            "predicted_rewards": rows(np.full(size, 4), item=np.arange(4 * size) % 4, value=wrong),
        },
        names,
        rankers={"m": partial(PolicyRanker, name="p", label="p")},
        tables={"p": {"item": np.arange(4), "value": target}},
        teams=np.arange(size) // users,
    )
    rewards = Rewards(parse_metrics(names), segments, ["m"])
    found = rewards.estimates(
        local.total(rewards, batches), [("m", 0, str(n)) for n in range(trials)]
    )
    for metric in rewards.metrics:
        own = [row for key, row in found.items() if key[1:] == (metric, "micro")]
        values, truth = np.array([row.value for row in own]), target @ rates
        assert abs(values.mean() - truth) < 3 * values.std() / np.sqrt(trials)
        assert 0.93 <= np.mean([row.ci_low <= truth <= row.ci_high for row in own]) <= 0.98


def test_plain_recall_picks_the_worse_model_and_debiased_recall_the_better():
    """The log shows items 0 to 9 often and 10 to 19 seldom. Users like the latter more."""
    rng, users = np.random.default_rng(0), 5000
    shown = np.repeat([0.9, 0.3], 10)
    liked = rng.random((users, 20)) < np.repeat([0.4, 0.7], 10)
    user, item = np.nonzero(liked & (rng.random(liked.shape) < shown))
    lists = {"old": range(10), "new": range(10, 20)}
    inputs = {name: [[(i, -i) for i in items]] * users for name, items in lists.items()}
    inputs["truth"] = rows(np.bincount(user, minlength=users), item=item, propensity=shown[item])
    rankers = {name: partial(ListRanker, input_name=name) for name in lists}
    (measured,) = local.measure(inputs, ["recall@10", "debiased_recall@10"], rankers=rankers)
    old, new = (np.nanmean(measured.models[name].ratios, axis=1) for name in lists)
    assert old[0] > new[0] + 0.1
    assert new[1] > old[1] + 0.1
    x, y = measured.models["new"].fractions[:, 1].sum(axis=1)
    assert x / y == pytest.approx(liked[:, 10:].sum() / liked.sum(), abs=0.01)
