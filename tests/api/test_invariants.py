"""One messy run against the obvious loop, and the changes that must not move any of its values."""

import random
from statistics import fmean

import pytest
from pyspark.sql import functions as F
from scipy import stats
from sklearn.metrics import roc_auc_score

import recspark as rs
from tests import reference
from tests.helpers import REPAIRING, metric_rows

TOP_K = ["precision@3", "recall@3", "f1@3", "hit_rate@3", "mrr@3", "map@3", "dcg@3", "ndcg@3"]
LABELS = [*TOP_K, "r_precision", "list_auc", "gauc"]
RULES = rs.Conventions()

rng = random.Random(0)
USERS = range(60)


def some(most, values):
    return {
        user: [(rng.randrange(15), rng.choice(values)) for _ in range(rng.randrange(most))]
        for user in USERS
    }


LISTS, TRUTH, TRAIN = some(9, [0, 0.25, 0.5, 1, 2, 3]), some(6, [0, 1, 2, 3]), some(4, [1])
TRUTH = {user: list(dict(rows).items()) for user, rows in TRUTH.items()}
CLEAN = {u: reference.clean(LISTS[u], TRUTH[u], dict(TRAIN[u]), RULES) for u in USERS}
EVALUATED = [user for user in USERS if CLEAN[user][1]]
GROUPS = {("all", "all"): EVALUATED} | {
    ("team", str(team)): [user for user in EVALUATED if user % 3 == team] for team in range(3)
}


@pytest.fixture(scope="module")
def inputs(table):
    def rows(by_user, name):
        flat = [(user, *row) for user, entries in by_user.items() for row in entries]
        return table(f"user_id long, item_id long, {name} double", flat)

    return {
        "models": rows(LISTS, "score"),
        "truth": rows(TRUTH, "relevance"),
        "train": rows(TRAIN, "weight"),
        "users": table("user_id long, team int", [(user, user % 3) for user in USERS]),
    }


def run(inputs, labels=LABELS, **changes):
    return rs.evaluate(
        **{**inputs, **changes}, metrics=labels, segments=["team"], conventions=REPAIRING
    )


def values(result):
    return {key[1:]: row.value for key, row in metric_rows(result).items()}


def fractions(label, users):
    each = (reference.fraction(label, *CLEAN[user], RULES) for user in users)
    return [(x, y) for x, y in each if reference.ratio(x, y) is not None]


@pytest.fixture(scope="module")
def expected():
    found = {}
    for group, users in GROUPS.items():
        for label in LABELS:
            parts = fractions(label, users)
            micro = sum(x for x, _ in parts) / sum(y for _, y in parts)
            if label == "gauc":
                found[(*group, label, "macro")] = micro
                continue
            if label == "list_auc":
                labelled = [u for u in USERS if dict(TRUTH[u]).keys() - dict(TRAIN[u]).keys()]
                everyone = [u for u in labelled if group[1] in ("all", str(u % 3))]
                rows = [(i in CLEAN[u][1], s) for u in everyone for i, s in CLEAN[u][0].items()]
                micro = roc_auc_score(*zip(*rows, strict=True))
            found[(*group, label, "macro")] = fmean(reference.ratio(*part) for part in parts)
            found[(*group, label, "micro")] = micro
    return pytest.approx(found, abs=1e-12)


def test_every_view_segment_and_user_equals_the_loop(inputs, expected):
    result = run(inputs)
    assert values(result) == expected
    per_user = {row.user_id: row for row in result.per_user.collect()}
    assert sorted(per_user) == EVALUATED
    for user, row in per_user.items():
        each = [reference.ratio(*reference.fraction(m, *CLEAN[user], RULES)) for m in LABELS]
        assert row.team == str(user % 3)
        assert [row[label] for label in LABELS] == pytest.approx(each, abs=1e-12)

    rows = metric_rows(result)
    for group, users in GROUPS.items():
        row = rows[("model", *group, "dcg@3", "macro")]
        gains = [x for x, _ in fractions("dcg@3", users)]
        low, high = stats.ttest_1samp(gains, 0).confidence_interval()
        assert row.users == len(users)
        if len(users) >= 30 and len(users) < 16 * stats.skew(gains) ** 2:
            assert row.ci_low <= max(low, 0) + 1e-12 < high < row.ci_high
        else:
            assert (row.ci_low, row.ci_high) == pytest.approx((max(low, 0), high))


def test_shuffling_and_repartitioning_change_nothing(inputs, expected):
    shuffled = {
        name: frame.repartition(5).sortWithinPartitions(F.hash(*frame.columns))
        for name, frame in inputs.items()
    }
    assert values(run(shuffled)) == expected


def test_small_arrow_batches_change_nothing(spark, inputs, expected):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "3")
    try:
        assert values(run(inputs)) == expected
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def test_a_constant_added_to_all_scores_changes_nothing(inputs, expected):
    shifted = inputs["models"].withColumn("score", F.col("score") - 1e9)
    assert values(run(inputs, models=shifted)) == expected


def test_repeating_the_truth_at_lower_grades_changes_no_ranking_metric(inputs, expected):
    lower = inputs["truth"].withColumn("relevance", F.col("relevance") / 2)
    found = values(run(inputs, TOP_K, truth=lower.union(inputs["truth"])))
    assert found == pytest.approx({key: expected.expected[key] for key in found}, abs=1e-12)


def test_renaming_ids_changes_nothing(inputs, expected):
    def renamed(frame):
        ids = {"user_id", "item_id"} & set(frame.columns)
        return frame.withColumns({name: F.md5(F.col(name).cast("string")) for name in ids})

    assert values(run({name: renamed(frame) for name, frame in inputs.items()})) == expected


def test_removing_lists_never_raises_a_top_k_mean(inputs):
    lists = inputs["models"]
    result = run(inputs, TOP_K, models={"all": lists, "some": lists.where("user_id % 4 > 0")})
    rows = metric_rows(result)
    pairs = [(row, rows[("all", *key[1:])]) for key, row in rows.items() if key[0] == "some"]
    assert all(some.value <= whole.value and some.users == whole.users for some, whole in pairs)
    assert any(some.value < whole.value for some, whole in pairs)


def test_coverage_by_segment_equals_the_loop(inputs):
    catalogue = {item for rows in TRAIN.values() for item, _ in rows}

    def coverage(users, k):
        tops = (reference.orders(*CLEAN[user], "item_id")[0][:k] for user in users)
        return len(catalogue & {item for top in tops for item in top}) / len(catalogue)

    assert values(run(inputs, ["coverage@1", "coverage@2"])) == {
        (*group, f"coverage@{k}", "macro"): coverage(users, k)
        for group, users in GROUPS.items()
        for k in (1, 2)
    }
