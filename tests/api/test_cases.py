"""Small inputs with their right values, each a kind of mistake that evaluators make."""

import math

import pytest

import recspark as rs
from tests.helpers import GRADED, PAIRS, SCORED, overall, pairs, ranked

pytestmark = pytest.mark.everywhere

D2, D5 = 1 / math.log2(3), 1 / math.log2(6)
CONSTANT = [("u", item, 0.5) for item in "abcd"]


@pytest.fixture
def check(table):
    def run(rows, truth, macro, micro=None, users=None, train=None, items=None, **conventions):
        result = rs.evaluate(
            table(SCORED, rows),
            table(PAIRS if len(truth[0]) == 2 else GRADED, truth),
            metrics=list(macro),
            train=train and table(PAIRS, train),
            items=items and table("item_id string", [(item,) for item in items]),
            conventions=rs.Conventions(**conventions),
        )
        assert overall(result) == pytest.approx(macro, abs=1e-12)
        if micro:
            assert {name: overall(result, "micro")[name] for name in micro} == pytest.approx(micro)
        if users:
            assert set(overall(result, field="users").values()) == {users}

    return run


def test_a_constant_model_scores_what_chance_does(check):
    expected = {"precision@2": 1 / 4, "recall@2": 1 / 2, "mrr@2": 3 / 8, "ndcg@2": (1 + D2) / 4}
    check(CONSTANT, pairs(u="a"), {**expected, "list_auc": 1 / 2})


def test_pessimistic_ties_put_relevant_items_last(check):
    check(CONSTANT, pairs(u="a"), {"recall@2": 0, "mrr@4": 1 / 4}, ties="pessimistic")


def test_two_relevant_items_in_one_tie(check):
    check(CONSTANT, pairs(u="ab"), {"hit_rate@2": 5 / 6, "map@2": 5 / 12, "mrr@2": 2 / 3})


def test_the_score_decides_and_not_the_order_of_rows(check):
    rows = [("u", "c", 0.1), ("u", "a", 0.9), ("u", "b", 0.5)]
    check(rows, pairs(u="a"), {"mrr@3": 1, "ndcg@3": 1})


def test_a_repeated_truth_row_is_one_item(check):
    check(ranked(u="abcd"), pairs(u="aaae"), {"precision@4": 1 / 4, "recall@4": 1 / 2})


def test_a_repeated_recommendation_counts_once_and_the_list_closes_up(check):
    check(ranked(u="aaab"), pairs(u="ab"), {"recall@3": 1, "precision@3": 2 / 3, "ndcg@3": 1})


@pytest.mark.parametrize(
    ("population", "value", "users"), [("with_truth", 1 / 3, 3), ("served", 1, 1)]
)
def test_serving_fewer_users_looks_better_only_when_asked(table, population, value, users):
    rows = [("A", "u", "a", 1.0), ("B", "u", "a", 1.0), ("B", "v", "b", 1.0), ("B", "w", "x", 1.0)]
    result = rs.evaluate(
        table(f"model string, {SCORED}", rows),
        table(PAIRS, pairs(u="a", v="b", w="c")),
        metrics=["recall@1"],
        conventions=rs.Conventions(population=population),
    )
    found = {r.model: (r.value, r.users) for r in result.metrics.collect() if r.view == "macro"}
    assert found == {"A": (pytest.approx(value), users), "B": (pytest.approx(2 / 3), 3)}


@pytest.mark.parametrize(("population", "users"), [("with_truth", 2), ("all", 3)])
def test_a_user_with_nothing_relevant_is_left_out_or_counts_as_zero(check, population, users):
    truth = [("u", "a", 1.0), ("v", "b", 0.0), ("w", "d", 1.0)]
    rows = ranked(u="a", v="b", w="c")
    check(rows, truth, {"ndcg@1": 1 / users}, users=users, population=population)


def test_text_ids_meet_integer_ids(table):
    lists = table(SCORED, [("7", "101", 0.9), ("7", "102", 0.8)])
    truth = table("user_id long, item_id long", [(7, 101)])
    result = rs.evaluate(lists, truth, metrics=["precision@2", "recall@2"])
    assert overall(result) == {"precision@2": 1 / 2, "recall@2": 1}


def test_a_nan_or_null_score_does_not_rank_first(check):
    rows = [("u", "a", math.nan), ("u", "z", None), ("u", "b", 0.9), ("u", "c", 0.2)]
    check(rows, pairs(u="b"), {"mrr@2": 1}, invalid_scores="drop")


@pytest.mark.parametrize(
    ("conventions", "denominator"),
    [
        ({}, 3),
        ({"ap_denominator": "relevant"}, 5),
        ({"ap_denominator": "hits", "ties": "item_id"}, 2),
    ],
)
def test_what_average_precision_divides_by(check, conventions, denominator):
    check(ranked(u="axb"), pairs(u="abcde"), {"map@3": (1 + 2 / 3) / denominator}, **conventions)


@pytest.mark.parametrize(
    ("gain", "value"),
    [("linear", (1 + 3 * D2) / (3 + 2 * D2)), ("exponential", (1 + 7 * D2) / (7 + 3 * D2))],
)
def test_grades_count_and_the_ideal_order_is_sorted(check, gain, value):
    truth = [("u", "a", 1.0), ("u", "b", 3.0), ("u", "c", 2.0)]
    check(ranked(u="ab"), truth, {"ndcg@2": value}, gain=gain)


def test_only_ndcg_and_mrr_see_a_hit_in_fifth_place(check):
    expected = {"hit_rate@5": 1, "recall@5": 1, "ndcg@5": D5, "mrr@5": 1 / 5}
    check(ranked(u="wxyza"), pairs(u="a"), expected)


def test_macro_and_micro_differ(check):
    macro, micro = {"recall@2": 2 / 3, "f1@2": 8 / 15}, {"recall@2": 1 / 2, "f1@2": 1 / 2}
    check(ranked(u="abc", v="a"), pairs(u="bcd", v="a"), macro, micro)


@pytest.mark.parametrize(("seen", "recall", "mrr"), [("exclude", 1, 1 / 2), ("keep", 1 / 2, 1)])
def test_seen_items_leave_both_sides_before_the_cut_or_stay(check, seen, recall, mrr):
    expected = {"recall@2": recall, "mrr@2": mrr}
    check(ranked(u="axc"), pairs(u="ac"), expected, train=pairs(u="a"), seen=seen)


def test_coverage_ignores_items_outside_the_catalogue(check):
    rows = ranked(u="ap", v="qr", w="b")
    check(rows, pairs(u="a", v="a", w="a"), {"coverage@2": 1 / 2}, items="abcd")


def test_the_auc_of_a_short_list_is_not_the_auc_over_the_catalogue(check):
    check(ranked(u="xa"), pairs(u="ab"), {"list_auc": 0, "auc": 9 / 16}, items="xaybzw")


def test_a_one_class_user_has_no_auc(check):
    scores = {"u": [0.9, 0.8], "v": [0.4, 0.3, 0.2, 0.1], "w": [0.6, 0.5]}
    rows = [(user, "abcd"[i], s) for user, values in scores.items() for i, s in enumerate(values)]
    macro = {"list_auc": (1 + 2 / 3) / 2, "gauc": (2 * 1 + 4 * 2 / 3) / 6}
    check(rows, pairs(u="a", v="b"), macro, {"list_auc": 8 / 12}, users=2, population="all")
