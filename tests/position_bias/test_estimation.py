"""Examination is estimated from random positions, or from the swaps in a ranker's log."""

import json

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from recspark.io.opening.tables import TableOpener
from recspark.position_bias.curves import read_examination
from recspark.synthetic import click_log
from tests.click_study import curve_of, curve_of_shuffled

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
    with pytest.raises(rs.InputError, match=r"not random.*context="):
        rs.estimate_examination(logs["bts"], columns)


SEARCH = rs.Columns(request="request_id", relevance="click", position="position")
CLICKS = click_log(0, users=300, queries=8, shown=4).log


@pytest.mark.everywhere
def test_swaps_give_the_curve_of_the_same_sums_in_numpy(spark):
    """All queries share their item ids here, so only the context tells the cells apart."""
    log = CLICKS.assign(item_id=CLICKS.item_id % 4, query=CLICKS["query"].astype(str))
    found = rs.estimate_examination(log, SEARCH, context=["query"]).toPandas()
    expected = curve_of(CLICKS)
    assert found.examination.tolist() == pytest.approx(expected.by_rank)
    assert np.array([*map(json.loads, found.log_covariance)]) == pytest.approx(expected.covariance)
    assert found.rows.tolist() == [len(log) / 4] * 4
    # Student's t, for the users who clicked on a position's swaps.
    quantiles = (
        np.log(found.ci_high / found.examination)[1:] / np.diag(expected.covariance)[1:] ** 0.5
    )
    assert quantiles.between(1.96, 2.6).all()


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (CLICKS[CLICKS.version == 0], "has no swaps: .* for the same query"),
        (CLICKS.assign(item_id=CLICKS.item_id.where(CLICKS.position < 4, -1)), "position 4 to"),
        (CLICKS.assign(position=CLICKS.position - 1), "positions count from 1"),
        (CLICKS[CLICKS.click == 1], "a click in every row"),
        (CLICKS.assign(click=CLICKS.click.where(CLICKS.index > 2)), "missing in 3 rows"),
        (CLICKS.drop(columns="query"), "no column 'query' .named in context"),
    ],
)
def test_a_log_whose_swaps_give_no_curve_is_refused_with_the_cause(spark, log, message):
    with pytest.raises(rs.InputError, match=message):
        rs.estimate_examination(log, SEARCH, context="query")


def test_a_curve_from_shuffled_requests_keeps_its_error_in_any_table(spark, tmp_path):
    log = log_of(shuffled, users=300)
    curve = rs.estimate_examination(log, COLUMNS)
    expected = curve_of_shuffled(log.relevance.to_numpy(float).reshape(-1, 4))
    frame = curve.toPandas()
    frame.to_csv(tmp_path / "curve.csv", index=False)
    frame.drop(columns="log_covariance").to_csv(tmp_path / "ends.csv", index=False)

    def read(given):
        return read_examination(given, TableOpener(COLUMNS, spark))

    for given in (curve, frame, rs.Input(path=str(tmp_path / "curve.csv"), format="csv")):
        assert read(given).covariance == pytest.approx(expected.covariance)
    slopes = np.array([1, 0, 0, -1])
    ends = read(rs.Input(path=str(tmp_path / "ends.csv"), format="csv"))
    assert ends.error_of(slopes) == pytest.approx(expected.covariance[3, 3] ** 0.5, rel=0.05)
    assert not read(frame[["at", "examination"]]).is_estimated


def test_pbm_decides_nothing_where_users_stop_at_their_first_click(spark):
    log = click_log(0, users=500, shown=4, position_bias=0, stop_at_first_click=True).log
    floor = {"kind": "floor", "model": "model", "value": 0.1}
    result = rs.evaluate(
        rs.Scores(log, "p_new"),
        log,
        ["pbm@4", "ndcg@4"],
        examination={1: 1, 2: 0.7, 3: 0.5, 4: 0.4},
        columns=SEARCH,
        gates=[floor | {"metric": "pbm@4"}, floor | {"metric": "ndcg@4"}],
    )
    assert [gate.verdict for gate in result.gates] == ["inconclusive", "pass"]
    assert "has 0 pairs of clicks" in result.gates[0].evidence
