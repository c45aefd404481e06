"""Factor models, candidates and block lists against the obvious loop over a full score matrix."""

import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import recspark as rs
from recspark.engine import passes
from recspark.models.factors import model as factor_model
from tests import reference
from tests.helpers import counts, metric_rows, overall

rng = np.random.default_rng(3)
USERS, ITEMS = range(14), range(30)
U = rng.normal(size=(12, 5)).astype("f4")  # The last two users have no factors,
V = rng.normal(size=(26, 5)).astype("f4")  # nor have the last four items.
V[20:23] = V[:3]
USER_BIAS, ITEM_BIAS = rng.normal(size=12).astype("f4"), (np.arange(26) % 2).astype("f4")


def draw(most):
    return {u: set(rng.integers(0, 30, rng.integers(0, most)).tolist()) for u in USERS}


TRUTH, SEEN, OWN_BLOCKED, OWN_CANDIDATES = draw(9), draw(6), draw(5), draw(30)
CATALOGUE, BLOCKED, CANDIDATES = set(range(2, 29)), {4, 21, 27}, set(range(0, 30, 3)) | {1, 4, 20}
LABELS = ["recall@5", "ndcg@5", "mrr", "list_auc", "auc", "accuracy@5"]


def score(user, item, scoring):
    u, v = U[user].astype(float), V[item].astype(float)
    lengths = np.linalg.norm(u) * np.linalg.norm(v) if scoring == "cosine" else 1
    return math.fsum(u * v) / lengths + float(USER_BIAS[user]) + float(ITEM_BIAS[item])


def of_user(sets, user):
    return sets[user] if isinstance(sets, dict) else sets


def expectation(candidates, blocked, rules, scoring):
    """For each evaluated user: scores, gains and the pool."""
    found = {}
    for user in USERS:
        allowed = of_user(candidates or set(ITEMS), user) - of_user(blocked or set(), user)
        allowed -= SEEN[user]
        scores = {i: score(user, i, scoring) for i in allowed if user < len(U) and i < len(V)}
        relevant = TRUTH[user] - SEEN[user]
        if rules.outside_candidates == "drop":
            relevant &= allowed
        if relevant:
            found[user] = (
                scores,
                dict.fromkeys(relevant, 1),
                allowed if candidates else allowed & CATALOGUE,
            )
    return found


RUNS = {
    "through the shuffle": (None, OWN_BLOCKED, {"ties": "item_id"}, "cosine", True, str),
    "broadcast": (None, None, {}, "dot", True, int),
    "shared sets": (CANDIDATES, BLOCKED, {"outside_candidates": "drop"}, "dot", False, str),
    "own candidates": (OWN_CANDIDATES, BLOCKED, {}, "dot", False, int),
}


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.everywhere
def test_factors_and_their_lists_equal_the_loop(spark, table, monkeypatch, run):
    candidates, blocked, conventions, scoring, shuffled, kind = RUNS[run]
    if shuffled:
        monkeypatch.setattr(passes, "CLOSURE_BYTES", 0)
        monkeypatch.setattr(passes, "broadcast_limit", lambda _: 2**20 * (run == "broadcast"))
    rules = rs.Conventions(**conventions)

    def rows(sets):
        if isinstance(sets, dict):
            return table("user_id long, item_id long", [(u, i) for u in sets for i in sets[u]])
        return sets and table("item_id long", [(item,) for item in sets])

    def vectors(matrix, biases):
        ids = "string" if kind is str else "long"
        each = zip(map(kind, range(len(matrix))), matrix.tolist(), biases.tolist(), strict=True)
        return table(f"id {ids}, factors array<float>, bias float", each)

    scored = [(u, i, score(u, i, scoring)) for u in range(len(U)) for i in range(len(V))]
    result = rs.evaluate(
        {
            "factors": rs.Factors(vectors(U, USER_BIAS), vectors(V, ITEM_BIAS), scoring),
            "lists": table("user_id long, item_id long, score double", scored),
        },
        rows(TRUTH),
        [*LABELS, "coverage@2"],
        train=rows(SEEN),
        users=table("user_id long, team int", [(user, user % 2) for user in USERS]),
        items=rows(CATALOGUE),
        candidates=rows(candidates),
        blocked=rows(blocked),
        segments=["team"],
        conventions=rules,
    )

    expected = expectation(candidates, blocked, rules, scoring)
    metrics = metric_rows(result)
    for model in ("factors", "lists"):
        for group in (("all", "all"), ("team", "0"), ("team", "1")):
            users = [v for u, v in expected.items() if group[1] in ("all", str(u % 2))]
            for label in LABELS:
                each = [
                    reference.over_candidates(label, scores, gains, pool, rules)
                    if label in ("auc", "accuracy@5")
                    else reference.fraction(label, scores, gains, rules)
                    for scores, gains, pool in users
                ]
                ratios = [r for r in (reference.ratio(*part) for part in each) if r is not None]
                row = metrics[(model, *group, label, "macro")]
                assert (row.value, row.users) == pytest.approx((np.mean(ratios), len(ratios))), row

            pooled = [(i in g, s.get(i, -1e9)) for s, g, pool in users for i in pool | set(s)]
            row = metrics[(model, *group, "auc", "micro")]
            assert row.value == pytest.approx(roc_auc_score(*zip(*pooled, strict=True)), abs=1e-12)
            assert row.error_bound == 0
            tops = {i for s, g, _ in users for i in reference.orders(s, g, "item_id")[0][:2]}
            covered = len(tops & CATALOGUE) / len(CATALOGUE)
            assert metrics[(model, *group, "coverage@2", "macro")].value == covered

    found = counts(result, "factors")
    lacking = sum(
        item >= len(V) and item in of_user(candidates or ITEMS, user)
        for user, (_, gains, _) in expected.items()
        if user < len(U)
        for item in gains.keys() - of_user(blocked or set(), user)
    )
    assert lacking or candidates
    assert found["users_without_factors"] == sum(user >= len(U) for user in expected)
    assert found["relevant_without_factors"] == lacking
    parts = ("seen_items_removed", "outside_candidates", "rows_ranked")
    assert found["list_rows"] == sum(found.get(part, 0) for part in parts)
    assert "users_without_factors" not in counts(result, "lists")


@pytest.mark.parametrize(
    ("distinct", "teams", "closure_bytes", "count"),
    [(1500, 2, 2**20, 1), (1500, 2, 40_000, 1), (1500, 50, 2**20, 1), (3, 2, 2**20, 3)],
    ids=["smooth", "through the shuffle", "many segment values", "mostly ties"],
)
def test_binned_auc_is_within_its_stored_bound(
    spark, table, monkeypatch, distinct, teams, closure_bytes, count
):
    monkeypatch.setattr(factor_model, "FEW_SCORES", 0)
    monkeypatch.setattr(factor_model, "SOME_SCORES", 0)
    monkeypatch.setattr(passes, "CLOSURE_BYTES", closure_bytes)
    made, totals = [], passes.Pass.totals
    monkeypatch.setattr(passes.Pass, "totals", lambda *a: made.append(1) or totals(*a))
    rng = np.random.default_rng(0)
    users = rng.normal(size=(200, 8)).astype("f4")
    users /= np.linalg.norm(users, axis=1, keepdims=True) / 3
    items = rng.normal(size=(distinct, 8)).astype("f4")[np.arange(1500) % distinct]
    scores = users.astype(float) @ items.astype(float).T
    relevant = rng.random(scores.shape) < 0.04 / (1 + np.exp(-scores))
    relevant[:5] = False
    result = rs.evaluate(
        rs.Factors.from_numpy(range(200), users, range(1500), items, user_biases=[40] * 200),
        table("user_id long, item_id long", np.argwhere(relevant).tolist()),
        ["auc"],
        users=spark.range(200).selectExpr("id AS user_id", f"id % {teams} AS team"),
        segments=["team"],
        conventions=rs.Conventions(population="all"),
    )

    rows = metric_rows(result)
    for group, who in ((("all", "all"), slice(None)), (("team", "1"), slice(1, None, teams))):
        row = rows[("model", *group, "auc", "micro")]
        expected = roc_auc_score(relevant[who].ravel(), scores[who].round(9).ravel())
        assert row.error_bound <= 1e-4
        assert row.value == pytest.approx(expected, abs=row.error_bound + 1e-6)
    assert len(made) == count + 1  # The last pass gives the interval.


def test_a_collapsed_model_has_a_pooled_auc_of_a_half(spark, monkeypatch):
    monkeypatch.setattr(factor_model, "FEW_SCORES", 0)
    monkeypatch.setattr(factor_model, "SOME_SCORES", 0)
    user, item = np.random.default_rng(0).normal(size=(2, 16))
    model = rs.Factors.from_numpy(range(50), [user] * 50, range(300), [item] * 300)
    truth = spark.range(50).selectExpr("id AS user_id", "id AS item_id")
    assert overall(rs.evaluate(model, truth, ["auc"]), "micro") == {"auc": 1 / 2}


def test_items_of_train_that_an_export_lost_rank_last(table):
    """The model ranks its 3 items by id. Of the 6, the user wants item 2, and item 4, now lost."""
    model = rs.Factors.from_numpy([1], [[1]], range(3), [[0], [1], [2]])
    result = rs.evaluate(
        model,
        table("user_id int, item_id int", [(1, 2), (1, 4)]),
        ["auc", "coverage@2"],
        train=table("user_id int, item_id int", [(2, item) for item in range(1, 6)]),
    )
    auc = roc_auc_score([0, 0, 1, 0, 1, 0], [0, 1, 2, -1, -1, -1])
    assert overall(result) == pytest.approx({"auc": auc, "coverage@2": 2 / 6})
    assert overall(result, "micro")["auc"] == pytest.approx(auc)
    assert counts(result)["catalogue_from_other_models"] == 0


@pytest.mark.parametrize(
    ("kind", "seen"), [("string", "exclude"), pytest.param("int", "keep", marks=pytest.mark.slow)]
)
def test_item_vectors_on_both_sides_never_rank_the_anchor(table, kind, seen):
    """Items 0 and 1 go together, as do 2 and 3. Each is nearest to itself, then to the other."""
    ids = list(map(str, range(4))) if kind == "string" else range(4)
    days = ("2024-01-01", "2024-02-01")
    rows = [(n // 2, item, day) for n, item in enumerate(ids) for day in days]
    events = table(f"user_id int, item_id {kind}, timestamp string", rows)
    split = rs.related_items_split(events, "2024-01-15")
    vectors = zip(ids, [[2, 0], [2, 1], [0, -2], [-1, -2]], strict=True)
    vectors = table(f"item_id {kind}, factors array<float>", vectors)
    lists = [(n, [n, n ^ 1]) for n in range(4)]
    models = {
        "vectors": rs.Factors(vectors, vectors, "cosine"),
        "lists": table("anchor_id int, item_id array<int>", lists),
        "chance": rs.baselines.Chance(),
    }
    conventions = rs.Conventions(seen=seen)
    result = rs.evaluate(models, split.test, "mrr", train=split.train, conventions=conventions)
    found = [overall(result, model=name)["mrr"] for name in models]
    assert found == pytest.approx([1, 1, (1 + 1 / 2 + 1 / 3) / 3])
    assert counts(result, "lists")["outside_candidates"] == 4


def test_foreign_ids_in_the_catalogue_or_candidates_are_errors(table):
    lists = table("user_id int, item_id int, score int", [(1, 7, 1)])
    truth = table("user_id int, item_id int", [(1, 7), (1, 8)])
    foreign = table("item_id string", [("i7",), ("i8",)])
    found = counts(rs.evaluate(lists, truth, ["accuracy@1"], items=foreign))
    assert (found["no_catalogue_overlap"], found["relevant_outside_catalogue"]) == (1, 1)
    assert (
        counts(rs.evaluate(lists, truth, ["mrr"], candidates=foreign))["no_candidate_overlap"] == 1
    )


def test_what_has_no_factors_is_counted_and_ratings_are_compared(table):
    model = rs.Factors.from_numpy(["u"], [[2, 0]], ["a", "b", "c"], [[2, 9], [1, 9], [0, 9]])
    rows = [("u", "a", 5), ("u", "b", 0), ("u", "z", 4), ("v", "a", 1)]
    truth = table("user_id string, item_id string, relevance double", rows)
    result = rs.evaluate(model, truth, ["recall@1", "rmse", "mae"])
    expected = {"recall@1": 1 / 4, "rmse": math.sqrt((1 + 4) / 2), "mae": (1 + 2) / 2}
    assert overall(result) == pytest.approx(expected)
    found = counts(result)
    assert (found["users_without_factors"], found["relevant_without_factors"]) == (1, 1)
    with pytest.raises(rs.InputError, match="give them as candidates"):
        rs.evaluate(model, truth, ["logloss"])


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([(1, [1, 2]), (2, [1])], "unequal length: 1 for 2, 2 for 1"),
        ([(1, [1, 2, 3])], "user vectors have length 2, item vectors 3"),
        ([(1, [1, 2]), (2, [math.nan, 1])], "vector or bias of 2"),
        ([(1, [1, 2]), (2, [None, 1])], "vector or bias of 2"),
        ([(1, [1, -math.inf])], "vector or bias of 1"),
        ([(1, None)], "vector or bias of 1"),
        ([(1, [1, 2]), (1, [2, 1])], "item_factors of model 'model' repeats the id 1"),
        ([(None, [1, 2])], "without an id"),
        ([], "has no rows"),
    ],
)
def test_broken_factors_are_named(table, items, message):
    schema = "id int, features array<double>"
    model = rs.Factors(table(schema, [(1, [1, 2])]), table(schema, items))
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(model, table("user_id int, item_id int", [(1, 1)]), ["auc"])


@pytest.mark.parametrize(
    ("ids", "matrix", "message"),
    [
        ([1, 2], [[1, 2], [1]], "equal length"),
        ([1], [[1], [2]], "one row"),
        ([0.5], [[1]], "integers"),
    ],
)
def test_broken_arrays_are_named(spark, ids, matrix, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Factors.from_numpy(ids, matrix, [1], [[1]])


def test_a_vector_column_of_another_name_is_to_be_renamed(table):
    vectors = table("id int, embedding array<double>", [(1, [1, 2])])
    truth = table("user_id int, item_id int", [(1, 1)])
    with pytest.raises(rs.InputError, match="Rename the column that holds the vectors"):
        rs.evaluate(rs.Factors(vectors, vectors), truth, ["auc"])


def test_candidates_with_a_misnamed_user_column_are_not_taken_for_one_set(table):
    lists = table("user_id int, item_id int, score int", [(1, 1, 1)])
    candidates = table("uid int, item_id int", [(1, 1), (2, 1)])
    with pytest.raises(rs.InputError, match="no column 'user_id'"):
        rs.evaluate(lists, lists, ["mrr"], candidates=candidates)
    with pytest.raises(rs.ConfigError, match="auc needs a catalogue"):
        rs.evaluate(lists, lists, ["auc"])
