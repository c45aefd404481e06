import math
import random
from statistics import fmean, stdev

import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark import baselines as b
from tests import reference
from tests.helpers import GRADED, PAIRS, SCORED, counts, overall, pairs, ranked
from tests.models.baselines import slow

EVENTS = "user_id string, item_id string, relevance double, timestamp string"
ITEMS = "abcdefghijklmn"
CUTOFF = 20
METRICS = ["precision@3", "dcg@20", "auc"]

rng = random.Random(1)
CATEGORIES = {item: rng.sample("xyz", number % 3) for number, item in enumerate(ITEMS)}
USERS = [f"u{number}" for number in range(16)]
# The last user and the last two items have no training events.
TRAIN = [
    (user, item, float(rng.randint(1, 5)), rng.randint(1, CUTOFF - 1))
    for user in USERS[:-1]
    for item in rng.choices(ITEMS[:-2], range(12, 0, -1), k=rng.randint(2, 11))
]
SEEN = {user: {i for u, i, _, _ in TRAIN if u == user} for user in USERS}
TEST = [
    (user, item, 1.0, CUTOFF + 1)
    for user in USERS
    for item in rng.sample(sorted(set(ITEMS) - SEEN[user]), 3)
]

SCORES = {
    b.Popular(): slow.popular(TRAIN),
    b.Popular(window="5d"): slow.popular(TRAIN, lambda day: day >= CUTOFF - 5),
    b.Popular(half_life="3d"): slow.popular(TRAIN, lambda day: 0.5 ** ((CUTOFF - day) / 3)),
    b.Popular(by="rating", prior_count=4, prior_mean=2): slow.bayesian(TRAIN, 4, 2),
    b.Popular(by="rating"): slow.bayesian(TRAIN, 10, fmean(e[2] for e in TRAIN)),
    b.CategoryMean(): slow.category_mean(TRAIN, CATEGORIES),
    b.CategoryMean(by="share"): slow.category_mean(TRAIN, CATEGORIES, share=True),
    b.ItemKNN(neighbours=4, centre=2.5): slow.item_knn(TRAIN, 4, 2.5),
    b.ItemKNN(similarity="adjusted"): slow.item_knn(TRAIN, 50, adjusted=True),
    b.UserKNN(neighbours=3): slow.user_knn(TRAIN, 3),
    b.UserKNN(combine="mean"): slow.user_knn(TRAIN, 50, mean=True),
    b.Chance(): lambda user, item: 0,
    b.Ceiling(): lambda user, item: (user, item, 1.0, CUTOFF + 1) in TEST,
}


def split_of(table, events):
    rows = [(*event[:3], f"2024-01-{event[3]:02}") for event in events]
    return rs.temporal_split(table(EVENTS, rows), f"2024-01-{CUTOFF}", "3d")


@pytest.fixture(scope="module")
def items(table):
    return table("item_id string, category array<string>", CATEGORIES.items())


def expected(score, user, pool):
    """The values of METRICS, with each relevant item spread evenly over the places it ties for."""
    scores = {item: round(score(user, item), 6) for item in pool}
    relevant = {item: 1 for u, item, _, _ in TEST if u == user}
    places = [
        range(
            1 + sum(s > scores[item] for s in scores.values()),
            1 + sum(s >= scores[item] for s in scores.values()),
        )
        for item in relevant.keys() & scores.keys()
    ]
    return [
        sum(fmean(place <= 3 for place in tied) for tied in places) / 3,
        sum(fmean(1 / math.log2(place + 1) for place in tied) for tied in places),
        reference.ratio(*reference.auc(scores, relevant)),
    ]


def assert_as_the_loop(result, scores, pool_of):
    found = {(row.model, row.user_id): row for row in result.per_user.collect()}
    for baseline, score in scores.items():
        for user in USERS:
            values = [found[repr(baseline), user][m] for m in METRICS]
            assert values == pytest.approx(expected(score, user, pool_of(user))), (baseline, user)


@pytest.mark.parametrize(
    "kind", [b.Popular, b.CategoryMean, b.ItemKNN, b.UserKNN, b.Chance | b.Ceiling], ids=str
)
def test_each_baseline_scores_as_the_obvious_loop_whatever_follows_the_cutoff(table, items, kind):
    scores = {baseline: score for baseline, score in SCORES.items() if isinstance(baseline, kind)}
    later = [(user, "m", 5.0, 28) for user in USERS]
    split = split_of(table, [*later, *TRAIN, *TEST])
    models = {repr(baseline): baseline for baseline in scores}
    result = rs.evaluate(models, split.test, METRICS, train=split.train.repartition(3), items=items)
    assert_as_the_loop(result, scores, lambda user: set(ITEMS) - SEEN[user])


def test_baselines_obey_each_users_candidates_and_the_block_list(table, items):
    offered = {user: set(random.Random(user).sample(ITEMS, 10)) for user in USERS}
    chosen = [b.Popular(), b.CategoryMean(), b.ItemKNN(neighbours=4, centre=2.5), b.Chance()]
    scores = {baseline: SCORES[baseline] for baseline in [*chosen, b.Ceiling()]}
    split = split_of(table, TRAIN + TEST)
    result = rs.evaluate(
        {repr(baseline): baseline for baseline in scores},
        split.test,
        METRICS,
        train=split.train,
        items=items,
        candidates=table(PAIRS, pairs(**offered)),
        blocked=table("item_id string", ["b"]),
    )
    assert_as_the_loop(result, scores, lambda user: offered[user] - SEEN[user] - {"b"})


@pytest.mark.parametrize(("population", "users"), [("served", "uv"), ("all", "uvx")])
def test_baselines_serve_users_with_truth_and_under_all_those_with_events(table, population, users):
    """u has a list and truth, v only truth, w only a list, and x only training events."""
    models = {"lists": table(SCORED, ranked(u="ab", w="ab")), "popular": b.Popular()}
    models |= {"chance": b.Chance(), "ceiling": b.Ceiling(), "knn": b.ItemKNN()}
    result = rs.evaluate(
        models,
        table(PAIRS, pairs(u="a", v="b")),
        ["mrr"],
        train=table(PAIRS, pairs(x="aaabbc")),
        conventions=rs.Conventions(population=population),
    )
    by_chance = fmean([1, 1 / 2, 1 / 3])
    values = {"popular": [1, 1 / 2, 0], "ceiling": [1, 1, 0]}
    values |= dict.fromkeys(["chance", "knn"], (by_chance, by_chance, 0))
    found = {(row.model, row.user_id): row.mrr for row in result.per_user.collect()}
    assert {key: value for key, value in found.items() if key[0] != "lists"} == pytest.approx(
        {(name, u): v for name, each in values.items() for u, v in zip(users, each, strict=False)}
    )
    assert counts(result, "popular")["rows_ranked"] == 3 * 2  # x has seen every item.


def test_repeat_orders_the_users_own_items_by_frequency(table, items):
    train, truth = pairs(u="aaabbc", v="cd"), pairs(u="b", v="a")
    given = {"train": table(PAIRS, train), "conventions": rs.Conventions(seen="keep")}
    result = rs.evaluate(b.Repeat(), table(PAIRS, truth), ["mrr"], **given)
    # v's own two items come first, and a ties with b for the third and fourth place.
    assert overall(result)["mrr"] == pytest.approx(fmean([1 / 2, fmean([1 / 3, 1 / 4])]))
    with pytest.raises(rs.ConfigError, match="seen"):
        rs.evaluate(b.Repeat(), table(PAIRS, truth), ["mrr"], train=given["train"])


def test_chance_is_the_mean_over_all_orders_and_the_ceiling_their_best(table):
    gains = {"b": 3.0, "c": 1.0, "e": 2.0}
    names = ["precision@2", "recall@2", "f1@2", "hit_rate@2", "mrr@3", "map@3", "ndcg@3", "mrr"]
    result = rs.evaluate(
        {"chance": b.Chance(), "ceiling": b.Ceiling()},
        table(GRADED, [("u", *pair) for pair in gains.items()]),
        [*names, "r_precision"],
        train=table(PAIRS, pairs(u="a", v="bcdefg")),
    )
    for model, scores in {"chance": dict.fromkeys("bcdefg", 0), "ceiling": gains}.items():
        assert overall(result, model=model) == pytest.approx(
            {
                name: reference.ratio(*reference.fraction(name, scores, gains, rs.Conventions()))
                for name in [*names, "r_precision"]
            }
        )


def test_random_averages_to_chance_and_ignores_the_partitioning(spark):
    users = spark.range(2000).withColumnRenamed("id", "user_id")
    train = users.select("*", F.expr("explode(sequence(0, user_id % 20)) AS item_id"))
    truth = users.selectExpr("*", "explode(array(20 + user_id % 3, 29)) AS item_id")
    items = spark.range(30).withColumnRenamed("id", "item_id")
    metrics, seeds = ["hit_rate@5", "ndcg@5", "mrr", "auc"], range(4)
    models = {str(seed): b.Random(seed) for seed in seeds} | {"chance": b.Chance()}
    result = rs.evaluate(models, truth, metrics, train=train, items=items)
    draws = [overall(result, model=str(seed)) for seed in seeds]
    for name, value in overall(result, model="chance").items():
        # A value from 0 to 1 has a deviation of at most 0.5. This allows three standard errors.
        assert fmean(d[name] for d in draws) == pytest.approx(value, abs=1.5 / math.sqrt(8000))
        assert stdev(d[name] for d in draws) > 0
    again = rs.evaluate(
        b.Random(0), truth.repartition(5), metrics, train=train.repartition(3), items=items
    )
    assert overall(again) == pytest.approx(draws[0], abs=1e-12)


def test_a_heavy_user_still_gets_k_items(spark, table):
    train = spark.range(5000).selectExpr("explode(if(id < 4990, array(1, 2), array(2))) u", "id")
    truth = spark.range(4990, 5000).selectExpr("1 AS user_id", "id AS item_id")
    models = {"popular": b.Popular(), "random": b.Random(), "knn": b.ItemKNN(max_history=20)}
    result = rs.evaluate(models, truth, ["precision@10"], train=train.toDF("user_id", "item_id"))
    assert [overall(result, model=name)["precision@10"] for name in models] == [1, 1, 1]
    assert counts(result, "knn")["history_capped"] == 2


def test_pooled_auc_of_a_baseline_counts_every_candidate(table, items):
    from sklearn.metrics import roc_auc_score

    split, chosen = split_of(table, TRAIN + TEST), [b.Popular(), b.UserKNN(neighbours=3)]
    models = {repr(baseline): baseline for baseline in chosen}
    result = rs.evaluate(models, split.test, ["auc"], train=split.train, items=items)
    cells = [(user, item) for user in USERS for item in ITEMS if item not in SEEN[user]]
    labels = [SCORES[b.Ceiling()](*cell) for cell in cells]
    for baseline in chosen:
        scores = [round(SCORES[baseline](*cell), 9) for cell in cells]
        pooled = overall(result, "micro", repr(baseline))["auc"]
        assert pooled == pytest.approx(roc_auc_score(labels, scores))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b.Popular(by="ratings"), "Did you mean 'rating'"),
        (lambda: b.Popular(window="soon"), "window"),
        (lambda: b.ItemKNN(neighbours=0), "from 1 up"),
        (lambda: b.Random(1.5), "whole number"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(rs.ConfigError, match=message):
        make()


def test_a_baseline_names_the_input_that_it_lacks(table):
    rows = table(PAIRS, pairs(u="a"))
    for baseline, given, message in [
        (b.Popular(), {}, "train"),
        (b.CategoryMean(), {"train": rows}, "items"),
        (b.UserKNN(), {"train": rows}, "needs ratings"),
        (b.Popular(window="1d"), {"train": rows}, "timestamp"),
    ]:
        with pytest.raises(rs.RecsparkError, match=message):
            rs.evaluate(baseline, rows, ["mrr"], **given)


@pytest.mark.everywhere
def test_one_baseline_of_each_way_to_score(table, items):
    scores = {baseline: SCORES[baseline] for baseline in (b.Popular(), b.CategoryMean())}
    scores[b.ItemKNN(neighbours=4, centre=2.5)] = slow.item_knn(TRAIN, 4, 2.5)
    train, truth = (table(GRADED, [event[:3] for event in part]) for part in (TRAIN, TEST))
    for baseline, score in scores.items():
        result = rs.evaluate({repr(baseline): baseline}, truth, METRICS, train=train, items=items)
        assert_as_the_loop(result, {baseline: score}, lambda user: set(ITEMS) - SEEN[user])
