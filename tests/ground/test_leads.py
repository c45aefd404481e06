"""A lead must hold where both models had a chance. Each run here has several gates."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs

USERS, ITEMS = 1000, 5000
TRUTH = pd.DataFrame({"user_id": range(USERS), "item_id": np.arange(USERS) % 100})
SIDES = "", "_rival"
EVERYONE = np.ones(USERS, bool)


def lists(ranks, length=10, users=EVERYONE, seed=0, others=(100, ITEMS)):
    """Each user's relevant item at that rank, from 1, among items that are relevant to nobody."""
    start = np.random.default_rng(seed).integers(others[0], others[1] - length, (USERS, 1))
    places = np.arange(1, length + 1)
    items = np.where(places == ranks[:, None], TRUTH.item_id.to_numpy()[:, None], start + places)
    rows = {"user_id": np.repeat(np.arange(USERS), length), "item_id": items.ravel()}
    return pd.DataFrame(rows).assign(score=np.tile(-places, USERS))[np.repeat(users, length)]


def at_rate(rate, seed, rank=1):
    return np.where(np.random.default_rng(seed).random(USERS) < rate, rank, 0)


def judged(models, gates, truth=TRUTH, **options):
    """By model, the outcome of `beats` against the model whose name has `_rival` added."""
    beats = [
        {"kind": "beats", "model": name, "against": f"{name}_rival", "metric": metric}
        for name, metric in gates.items()
    ]
    result = rs.evaluate(models, truth, list(set(gates.values())), gates=beats, **options)
    return {gate.model: gate for gate in result.gates}


@pytest.fixture(scope="module")
def gates(spark):
    user, rng = np.arange(USERS), np.random.default_rng(0)
    arm, warm, same = user < 800, user < 600, at_rate(0.3, 1)
    pairs = {
        "arm": (lists(at_rate(0.2, 2), users=arm), lists(at_rate(0.4, 3), users=~arm)),
        "small_arm": (lists(at_rate(0.4, 3), users=~arm), lists(at_rate(0.1, 2) | same, users=arm)),
        "cold": (lists(same), lists(same, users=warm)),
        "wide": (lists(at_rate(0.25, 4)), lists(at_rate(0.45, 5), users=user < 300)),
        "long": (lists(np.where(at_rate(0.7, 6), 15, at_rate(0.3, 7)), 20), lists(same)),
        "longer": (lists(np.where(same, 1, at_rate(0.4, 8, rank=15)), 20), lists(same)),
        "sampled": (lists(rng.integers(1, 21, USERS), 20), lists(at_rate(0.15, 9), 20, seed=1)),
        "warm": (
            lists(rng.integers(1, 21, USERS) * (user < 800), 20),
            lists(at_rate(0.15, 9), 20, seed=1),
        ),
        "near": (lists(same), lists(at_rate(0.6, 10, rank=20), 20)),
    }
    models = {name + end: pair[i] for name, pair in pairs.items() for i, end in enumerate(SIDES)}
    metrics = dict.fromkeys(pairs, "recall@10") | dict.fromkeys(["long", "longer"], "recall@20")
    return judged(models, metrics)


@pytest.mark.everywhere
@pytest.mark.parametrize(
    ("model", "verdict", "why"),
    [
        ("arm", "inconclusive", "serves 800 users and arm_rival 200, with only 0 in common"),
        ("small_arm", "inconclusive", "with only 0 in common"),
        ("cold", "pass", ""),
        ("wide", "inconclusive", "the 300 users that both models serve"),
        ("long", "inconclusive", "to the depth that both list, it is -0.2"),
        ("longer", "pass", ""),
        ("sampled", "inconclusive", "as with sampled negatives: 1,000 of 1,000 relevant items"),
        ("warm", "inconclusive", "as with sampled negatives: 800 of 1,000 relevant items"),
        ("near", "inconclusive", "The order looks reversed"),
    ],
)
def test_a_lead_counts_only_on_common_ground(gates, model, verdict, why):
    assert (gates[model].verdict, why in gates[model].evidence) == (verdict, True)
    assert (gates[model].ci_low > 0) == (model != "small_arm")


def test_a_lead_from_new_items_counts_if_the_model_is_as_good_on_the_others(spark):
    is_new = TRUTH.item_id.to_numpy() < 40
    train = pd.DataFrame({"user_id": -1, "item_id": range(40, ITEMS)})
    train = pd.concat([train, TRUTH.assign(item_id=ITEMS + 1)])
    on_old, on_new = at_rate(0.4, 1) * ~is_new, at_rate(0.9, 2, rank=2) * is_new
    rival = lists(on_old)
    # Half of the slots of this model go to new items that nobody wants, which costs it old hits.
    split = lists(on_old * (np.arange(USERS) % 2) + on_new)
    split["item_id"] += np.where(split.score < -5, 2 * ITEMS, 0)
    models = {"content": lists(on_old + on_new), "fresh": lists(on_old * at_rate(0.3, 3) + on_new)}
    models["split"] = split
    metrics = dict.fromkeys(models, "recall@10")
    found = judged(models | {f"{name}_rival": rival for name in models}, metrics, train=train)
    verdicts = {name: gate.verdict for name, gate in found.items()}
    assert verdicts == {"content": "pass", "fresh": "inconclusive", "split": "pass"}
    assert f"gains only by {np.count_nonzero(on_new)} hits" in found["fresh"].evidence


def test_a_copy_of_the_logging_ranker_does_not_win_on_its_own_log(spark):
    rng, shape = np.random.default_rng(0), (USERS, 10)
    appeal = rng.random(shape)
    logger = appeal + rng.normal(0, 0.5, shape)
    log = pd.DataFrame({"user_id": np.indices(shape)[0].ravel(), "item_id": [*range(10)] * USERS})
    log = log.assign(copy=logger.ravel(), good=appeal.ravel(), blind=rng.random(len(log)))
    pairs = [("copy", "good"), ("good", "copy"), ("good", "blind")]
    gates = [{"kind": "beats", "model": a, "against": b, "metric": "ndcg@5"} for a, b in pairs]
    position = (-logger).argsort().argsort() + 1
    log["position"] = position.ravel()
    log["clicked"] = (rng.random(shape) < appeal / position).ravel().astype(int)
    models = {name: rs.Scores(log, name) for name in ("copy", "good", "blind")}
    columns = rs.Columns(relevance="clicked", position="position")
    train = pd.DataFrame({"user_id": range(USERS), "item_id": np.arange(USERS) + 9})
    result = rs.evaluate(
        models, None, ["ndcg@5"], gates=gates[:2], columns=columns, train=train, baselines=True
    )
    assert [gate.verdict for gate in result.gates] == ["inconclusive"] * 2
    assert result.gates[0].ci_low > 0
    assert "copy is nearer to the order that users were shown: 1.00" in result.gates[0].evidence
    assert "pbm" in result.gates[0].evidence
    # The added baselines rank the whole catalogue. They stop nothing, and are no rivals.
    assert {row.against for row in result.comparisons.collect()} == {"copy", "good"}

    position = rng.random(shape).argsort() + 1
    log = log.assign(position=position.ravel())
    log["clicked"] = (rng.random(shape) < appeal / position).ravel().astype(int)
    models = {name: rs.Scores(log, name) for name in ("good", "blind")}
    assert rs.evaluate(models, None, ["ndcg@5"], gates=gates[2:], columns=columns).verdict == "pass"


@pytest.mark.parametrize("least", [None, 4])
def test_scores_for_the_test_pairs_of_ratings_are_refused(spark, least):
    stars = np.tile([1, 3, 4, 5], 50)
    rated = pd.DataFrame({"user_id": np.arange(200) // 4, "item_id": range(200), "rating": stars})
    scored = rated.assign(score=1.0)
    options = {"metrics": ["ndcg@4"], "columns": rs.Columns(relevance="rating")}
    truth = rated if least else None
    with pytest.raises(rs.InputError, match='unlisted="not_offered"'):
        rs.evaluate(scored, truth, conventions=rs.Conventions(min_relevance=least), **options)
    if least is None:
        result = rs.evaluate(scored, conventions=rs.Conventions(unlisted="not_offered"), **options)
        discounts = 1 / np.log2(np.arange(2, 6))
        expected = 13 / 4 * discounts.sum() / (discounts @ [5, 4, 3, 1])
        assert result.table()["ndcg@4"].tolist() == pytest.approx([expected])


def test_a_forecast_must_hold_on_the_users_that_both_serve(spark):
    """The log shows the items 0 and 1 in a random order. Item 1 is clicked twice as often."""
    rng, rows = np.random.default_rng(0), np.arange(8000)
    log = pd.DataFrame(
        {"user_id": rows // 2, "item_id": rows % 2, "at": (rows + rows // 2) % 2 + 1}
    )
    log["relevance"] = (rng.random(len(log)) < 0.4 * (1 + log.item_id) / log["at"]).astype(int)
    lists = log[["user_id", "item_id"]]
    models = {"wide": lists.assign(score=-lists.item_id)}
    models["wide_rival"] = lists.assign(score=lists.item_id).head(5000)
    options = {"columns": rs.Columns(position="at"), "examination": {1: 1, 2: 0.5}}
    found = judged(models, {"wide": "pbm@2"}, log, **options)["wide"]
    assert (found.verdict, found.ci_low > 0) == ("inconclusive", True)
    assert "the 2,500 users that both models serve" in found.evidence
