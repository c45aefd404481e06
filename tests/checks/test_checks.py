import math

import pytest

import recspark as rs
from tests.helpers import FINDINGS, GRADED, PAIRS, REPAIRING, SCORED, counts, overall, pairs, ranked


def test_every_user_and_row_is_accounted_for(table):
    lists = [
        *ranked(full="abcs", short="a", idle="abc"),
        ("full", "a", -9.0),
        *[("tied", item, 1.0) for item in "abc"],
        ("broken", "a", math.nan),
        ("broken", "b", None),
        (None, "a", 1.0),
        ("full", None, 1.0),
    ]
    truth = [
        *[(user, "a", 1.0) for user in ("full", "full", "short", "tied", "broken", "unserved")],
        ("full", "s", 1.0),
        ("bored", "a", 0.0),
        ("full", "b", None),
        ("full", "c", math.inf),
        (None, "a", 1.0),
    ]
    train = [("full", "s"), (None, "s"), ("gone", None), ("gone", "a")]
    result = rs.evaluate(
        table(SCORED, lists),
        table(GRADED, truth),
        ["recall@2"],
        train=table(PAIRS, train),
        conventions=REPAIRING,
    )
    assert {name: n for name, n in counts(result).items() if name not in FINDINGS} == {
        "users": 7,
        "users_evaluated": 5,
        "users_with_truth": 5,
        "users_with_list_and_truth": 3,
        "users_without_list": 2,
        "users_without_truth": 1,
        "users_without_either": 1,
        "cold_users": 4,
        "short_lists": 1,
        "ties_across_k": 1,
        "list_rows": 16,
        "null_ids": 2,
        "invalid_scores": 2,
        "duplicates": 1,
        "seen_items_removed": 1,
        "rows_ranked": 10,
        "repeated_lists": 0,
        "truth_rows": 11,
        "truth_null_ids": 1,
        "truth_invalid_relevance": 2,
        "truth_duplicates": 1,
        "truth_not_relevant": 1,
        "truth_seen_removed": 1,
        "truth_relevant": 5,
        "other_null_ids": 2,
        "no_user_overlap": 0,
        "no_item_overlap": 0,
        "only_relevant_items": 0,
        "no_train_overlap": 0,
        "padded_lists": 0,
        "stray_values": 0,
        "suspect_ids": 0,
        "small_samples": 2,
    }
    rows = {row.check: row for row in result.checks.collect()}
    assert (rows["duplicates"].share, rows["duplicates"].severity) == (1 / 16, "warning")
    assert rows["no_item_overlap"].severity == "ok"
    assert overall(result) == {"recall@2": pytest.approx((1 + 1 + 2 / 3) / 5)}


def test_foreign_ids_are_told_apart_from_a_bad_model(table, caplog):
    models = {
        "bad": table(SCORED, ranked(u="b", v="a")),
        "other users": table(SCORED, ranked(x="ab")),
        "other items": table(SCORED, ranked(u="yz")),
    }
    result = rs.evaluate(models, table(PAIRS, pairs(u="a", v="b")), ["recall@1"])
    errors = {(row.model, row.check) for row in result.checks.collect() if row.severity == "error"}
    assert errors == {("other users", "no_user_overlap"), ("other items", "no_item_overlap")}
    assert "same item ids" in caplog.text


@pytest.mark.parametrize(("train", "foreign"), [({"x": "a"}, 1), ({"u": "z"}, 1), ({"u": "b"}, 0)])
def test_foreign_ids_in_train_are_reported(table, train, foreign):
    lists, truth = table(SCORED, ranked(u="a", v="b")), table(PAIRS, pairs(u="a", v="b"))
    result = rs.evaluate(lists, truth, ["recall@1"], train=table(PAIRS, pairs(**train)))
    assert counts(result)["no_train_overlap"] == foreign


def test_items_outside_the_catalogue_are_reported(table):
    items = table("item_id string", [("a",), ("a",), ("b",)])
    lists, truth = table(SCORED, ranked(u="xyab")), table(PAIRS, pairs(u="a"))
    result = rs.evaluate(lists, truth, ["coverage@2", "coverage@3"], items=items)
    assert overall(result) == {"coverage@2": 0, "coverage@3": 1 / 2}
    assert counts(result)["items_outside_catalogue"] == 2


def test_a_model_that_serves_nobody_has_no_value_among_the_served(table):
    result = rs.evaluate(
        table(SCORED, ranked(x="a")),
        table(PAIRS, pairs(u="a")),
        ["recall@1", "list_auc"],
        conventions=rs.Conventions(population="served"),
    )
    assert {(row.value, row.users) for row in result.metrics.collect()} == {(None, 0)}


@pytest.mark.parametrize(
    ("lists", "truth", "conventions", "message"),
    [
        (ranked(u="a", v="aa"), 1, {"duplicates": "error"}, "duplicate .* 1 user.* 'v'"),
        ([("u", "a", math.nan)], 1, {"invalid_scores": "error"}, "null or NaN .* 'u'"),
        (ranked(u="a"), 3, {"min_relevance": 4}, "no relevant item: 1 have a grade"),
        (ranked(u="a"), 3600, {"gain": "exponential"}, "too large"),
        (ranked(u="a"), None, {}, "truth is empty"),
        ([], 1, {}, "model 'model' has no recommendations"),
    ],
)
def test_what_cannot_be_evaluated_stops_the_run(table, lists, truth, conventions, message):
    truth = table(GRADED, [("u", "a", truth)] if truth else [])
    rules = rs.Conventions(**conventions)
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(table(SCORED, lists), truth, ["ndcg@2"], conventions=rules)
