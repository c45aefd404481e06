"""A model's values never depend on which other models are in the run."""

import numpy as np
import pytest

import recspark as rs
from recspark import baselines
from tests.helpers import GRADED, SCORED, counts, metric_rows, overall, ranked

METRICS = ["ndcg@3", "auc", "accuracy@3", "coverage@3", "serendipity@3", "recall@3"]


def world(table, seed, kind):
    """Ids that sort differently as numbers and as text, and scores that tie."""
    rng = np.random.default_rng(seed)

    def rows(users, items, each, name):
        flat = [
            (str(u) if kind == "string" else u, str(i) if kind == "string" else i, int(value))
            for u in users
            for i, value in zip(
                rng.permutation(items)[:each].tolist(), rng.integers(1, 4, each), strict=True
            )
        ]
        return table(f"user_id {kind}, item_id {kind}, {name} double", flat)

    def factors(users, items):
        return rs.Factors.from_numpy(
            users, rng.integers(0, 3, (len(users), 2)), items, rng.integers(0, 3, (len(items), 2))
        )

    models = {
        "lists": rows(range(3, 20), range(15), 5, "score"),
        "factors": factors(range(15), range(4, 18)),
        "chance": baselines.Chance(),
        "random": baselines.Random(3),
        "ceiling": baselines.Ceiling(),
        "popular": baselines.Popular(),
        "item_knn": baselines.ItemKNN(neighbours=2),
        "user_knn": baselines.UserKNN(neighbours=1),
    }
    strangers = {
        "text": table(SCORED, [("x", "y", 1.0), ("5", "3", 1.0), ("30", "3", 1.0)]),
        "wide": factors(range(40), range(30)),
    }
    truth, train = (
        rows(users, range(12), n, "relevance") for users, n in ((range(5, 16), 3), (range(18), 6))
    )
    return models, strangers, {"truth": truth, "train": train}


@pytest.mark.parametrize(
    ("seed", "kind", "rules"),
    [
        (0, "long", {"population": "all", "ties": "item_text_descending"}),
        pytest.param(1, "string", {"population": "served"}, marks=pytest.mark.platforms),
        pytest.param(2, "long", {"ties": "item_id", "seen": "keep"}, marks=pytest.mark.platforms),
    ],
)
def test_every_kind_of_model_has_its_values_beside_any_other(table, seed, kind, rules):
    models, strangers, inputs = world(table, seed, kind)

    def run(models):
        options = {"segments": ["activity"], "conventions": rs.Conventions(**rules)}
        rows = metric_rows(rs.evaluate(models, metrics=METRICS, **inputs, **options))
        return {key: (r.value, r.users, r.ci_low, r.ci_high) for key, r in rows.items()}

    together = run(models | strangers)
    for some in (
        ["lists", "factors"],
        [name for name in models if name not in ("lists", "factors")],
    ):
        apart = run({name: models[name] for name in some})
        assert apart.keys() == {key for key in together if key[0] in some}
        for key, values in apart.items():
            assert together[key] == pytest.approx(values, abs=1e-9), key


def test_each_factor_model_has_its_own_catalogue_and_baselines_borrow_only_at_need(table):
    models = {str(n): rs.Factors.from_numpy([1], [[1]], range(n), [[1]] * n) for n in (2, 5)}
    models["chance"] = rs.baselines.Random()
    result = rs.evaluate(models, table("user_id int, item_id int", [(1, 0)]), ["coverage@1"])
    assert [overall(result, model=m)["coverage@1"] for m in models] == [1 / 2, 1 / 5, 1 / 5]
    assert [counts(result, m)["catalogue_from_other_models"] for m in models] == [0, 0, 5]
    assert [counts(result, m)["catalogues_differ"] for m in models] == [3, 3, 3]


def test_a_log_is_measured_by_its_own_labels(table):
    schema = f"{SCORED}, relevance int"
    logs = {
        "a": table(schema, [("u", "x", 2, 1), ("u", "y", 1, 0)]),
        "b": table(schema, [("u", "x", 2, 0), ("u", "z", 1, 1), ("v", "z", 1, 1)]),
    }
    result = rs.evaluate(logs, metrics=["recall@1"])
    assert [overall(result, model=name)["recall@1"] for name in logs] == [1, 1 / 2]
    assert [counts(result, name)["truth_rows"] for name in logs] == [2, 3]
    assert counts(result, "a")["truths_differ"] == 2


def test_errors_are_compared_on_the_pairs_that_both_models_predict(table):
    grades = {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}
    truth = table(GRADED, [(user, *pair) for user in "uv" for pair in grades.items()])
    full = [(user, item, grade + grade / 10) for user in "uv" for item, grade in grades.items()]
    easy = [(user, item, grades[item] + 0.2) for user in "uv" for item in "ab"]
    result = rs.evaluate({"full": table(SCORED, full), "easy": table(SCORED, easy)}, truth, ["mae"])
    assert [overall(result, model=m)["mae"] for m in ("full", "easy")] == pytest.approx([0.3, 0.2])
    (row,) = result.comparisons.collect()
    assert (row.difference, row.losses, row.lower_is_better) == (pytest.approx(0.05), 2, True)
    left = [r for r in result.checks.collect() if r.check == "pairs_without_prediction"]
    assert [(r.share, r.severity) for r in left] == [(0, "ok"), (3 / 5, "error")]


@pytest.mark.parametrize("unknown", ["", "b"], ids=["in the catalogue", "outside it"])
def test_text_ids_break_a_tie_for_the_top_wherever_their_text_comes_from(table, unknown):
    lists = [*ranked(u="z"), *(("u", item, -1.0) for item in "edcb")]
    items = [(item, [item, "z"] if item == "b" else [item]) for item in "bcdez" if item != unknown]
    result = rs.evaluate(
        table(SCORED, lists),
        table(GRADED, [("u", "z", 1)]),
        ["coverage@2", "diversity@2"],
        items=table("item_id string, category array<string>", items),
    )
    expected = (1 / 4, None) if unknown else (2 / 5, pytest.approx(1 - 0.5**0.5))
    assert tuple(overall(result).values()) == expected
