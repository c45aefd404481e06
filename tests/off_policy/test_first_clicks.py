"""Logs of users who stop at a click, and logs that only look like them, without Spark."""

import numpy as np
import pandas as pd
import pytest

from recspark.core.examination import Examination
from recspark.off_policy.first_clicks import ClickPairs
from recspark.synthetic import click_log
from tests import local
from tests.click_study import batches_of

LOOKS = 1 / np.arange(1, 6)


def clicks_of(log, looks=LOOKS):
    aggregator, curve = ClickPairs("p_new"), Examination(dict(enumerate(looks, 1)))
    return aggregator.result(local.total(aggregator, batches_of(log, "pbm@5", curve)))


def shuffled(attraction, requests=5000, *, looks=LOOKS, goes_on=1.0, queries=20):
    """Each query has five items. After a click, a user goes on with the chance `goes_on`."""
    rng = np.random.default_rng(0)
    order = np.argsort(rng.random((requests, 5)), axis=1)
    click = rng.random(order.shape) < np.broadcast_to(attraction, 5)[order] * looks
    leaves = click & (rng.random(order.shape) >= goes_on)
    click &= leaves.cumsum(axis=1) == leaves
    request = np.repeat(np.arange(requests), 5)
    columns = {"item_id": request % queries * 5 + order.ravel(), "click": click.ravel()}
    columns |= {"position": np.tile(np.arange(1, 6), requests), "p_new": 0}
    return pd.DataFrame({"user_id": request // 3, "request_id": request, **columns})


def with_a_click(log):
    return log[log.groupby("request_id").click.transform("any")]


@pytest.mark.parametrize(
    "log",
    [
        click_log(0, 1000, shown=5, position_bias=0, stop_at_first_click=True).log,
        click_log(0, 1000, shown=5, stop_at_first_click=True).log,
        shuffled(0.3, goes_on=0.2),
        shuffled(0.3, goes_on=0, queries=5000),
        with_a_click(shuffled(0.3, goes_on=0)),
    ],
    ids=["no bias", "bias", "some go on", "no item twice", "only lists with a click"],
)
def test_users_who_stop_at_a_click_are_found(log):
    assert clicks_of(log).are_too_few_pairs


@pytest.mark.parametrize(
    "log",
    [
        click_log(0, 1000, shown=5).log,
        shuffled(0.3, queries=5000),
        shuffled([0.95, 0.01, 0.01, 0.01, 0.01]),
        with_a_click(shuffled(0.05)),
        shuffled(0.01, goes_on=0),
        shuffled(0),
        shuffled(0.5).query("position == 1"),
    ],
    ids=[
        "users who differ",
        "no item twice",
        "one right answer",
        "only lists with a click",
        "too few clicks to tell",
        "no click",
        "one position",
    ],
)
def test_a_log_that_may_follow_the_model_passes(log):
    assert not clicks_of(log).are_too_few_pairs


def test_the_expected_pairs_are_those_of_independent_clicks():
    chances = 0.4 * LOOKS
    expected = 20_000 * np.triu(np.outer(chances, chances), 1).sum()
    found = clicks_of(shuffled(0.4, 20_000))
    assert (found.expected_pairs, found.pairs) == pytest.approx((expected, expected), rel=0.04)
