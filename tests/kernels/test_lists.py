import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recspark import Conventions
from recspark.kernels.lists import measure_lists
from recspark.metrics import parse_metrics
from recspark.metrics.request import Request
from tests import reference

AT_K = ["precision", "recall", "f1", "hit_rate", "mrr", "map", "dcg", "ndcg"]
LABELS = [f"{name}@{k}" for name in AT_K for k in (1, 3, 10)]
LABELS += ["mrr", "r_precision", "list_auc", "gauc"]

ITEM = st.integers(0, 6)
SCORE = st.sampled_from([-math.inf, -1.0, -0.0, 0.0, 0.5, math.inf])
USER = st.tuples(
    st.lists(st.tuples(ITEM, SCORE), max_size=6),
    st.lists(st.tuples(ITEM, st.sampled_from([-1.0, 0.0, 0.5, 1.0, 2.0, 3.0])), max_size=6),
    st.lists(ITEM, max_size=2),
)
USERS = st.lists(USER, min_size=1, max_size=5)
SPELLINGS = {
    "small": (lambda item: item, np.int64),
    "whole range": (lambda item: (item - 3) * 3 * 10**18 + 1, np.int64),
    "text": (lambda item: f"item {item}", object),
}


@st.composite
def conventions(draw):
    ties = draw(st.sampled_from(["average", "average", "pessimistic", "optimistic", "item_id"]))
    over = ["min_k_relevant", "relevant"] + ([] if ties == "average" else ["hits"])
    return Conventions(
        ties=ties,
        min_relevance=draw(st.sampled_from([None, -1, 2])),
        gain=draw(st.sampled_from(["linear", "binary", "exponential"])),
        precision_denominator=draw(st.sampled_from(["k", "list_length"])),
        recall_denominator=draw(st.sampled_from(["relevant", "min_k_relevant"])),
        ap_denominator=draw(st.sampled_from(over)),
    )


def cells_of(users, spelling="small"):
    spell, dtype = SPELLINGS[spelling]

    def column(rows, kind):
        cells = np.empty(len(rows), object)
        for i, row in enumerate(rows):
            cells[i] = np.array(row, kind)
        return cells

    lists, truths, seen = zip(*users, strict=True)
    seen = [[(item, 0) for item in row] for row in seen]
    cells = {}
    for name, rows in {"list": lists, "truth": truths, "seen": seen}.items():
        cells[f"{name}_size"] = np.array([len(row) for row in rows], np.int32)
        cells[f"{name}_items"] = column([[spell(item) for item, _ in row] for row in rows], dtype)
        cells[f"{name}_values"] = column([[value for _, value in row] for row in rows], float)
    return cells


def run(users, labels, rules=None, spelling="small"):
    request = Request(parse_metrics(labels), rules or Conventions())
    return measure_lists(cells_of(users, spelling), request)


@given(USERS, conventions(), st.sampled_from(list(SPELLINGS)))
def test_every_metric_equals_the_loop_over_all_orders(users, rules, spelling):
    result = run(users, LABELS, rules, spelling)
    for row, user in zip(result.to_dict("records"), users, strict=True):
        scores, gains = reference.clean(*user, rules)
        for i, label in enumerate(LABELS):
            expected = reference.fraction(label, scores, gains, rules)
            found = row[f"numerator_{i}"], row[f"denominator_{i}"]
            assert found == pytest.approx(expected, abs=1e-12, nan_ok=True), label


@given(USERS, conventions())
def test_normalised_metrics_stay_within_0_and_1(users, rules):
    labels = [label for label in LABELS if not label.startswith("dcg")]
    result = run(users, labels, rules).fillna(0)
    for i in range(len(labels)):
        assert result[f"numerator_{i}"].between(0, result[f"denominator_{i}"]).all()


@given(USERS, st.sampled_from(list(SPELLINGS)))
def test_top_items_break_ties_by_id(users, spelling):
    result = run(users, ["coverage@3"], spelling=spelling)
    for top, tied, user in zip(result.top_items, result.tied_across_k, users, strict=True):
        scores, _ = reference.clean(*user, Conventions())
        (order,) = reference.orders(scores, {}, "item_id")
        assert list(top) == [SPELLINGS[spelling][0](item) for item in order[:3]]
        assert tied == (len(order) > 3 and scores[order[2]] == scores[order[3]])


@given(USERS, conventions())
def test_counts_account_for_every_row(users, rules):
    result = run(users, ["recall@3"], rules)
    listed = result.duplicates + result.seen_in_list + result.ranked
    truth = result.truth_duplicates + result.truth_irrelevant + result.seen_in_truth
    assert listed.tolist() == [len(scored) for scored, _, _ in users]
    assert (truth + result.relevant).tolist() == [len(rows) for _, rows, _ in users]
    assert result.ranked.tolist() == [len(reference.clean(*user, rules)[0]) for user in users]


def test_one_huge_tie_has_the_closed_forms_of_chance():
    n = 300_000
    user = [(item, 1.0) for item in range(n)], [(5, 1.0)], []
    short = [(1, 2.0), (2, 1.0)], [(2, 1.0)], []
    result = run([short, user, short], ["hit_rate@100", "mrr", "list_auc"])
    harmonic = math.fsum(1 / rank for rank in range(1, n + 1))
    assert result.numerator_0.tolist() == pytest.approx([1, 100 / n, 1], rel=1e-10)
    assert result.numerator_1.tolist() == pytest.approx([1 / 2, harmonic / n, 1 / 2], rel=1e-10)
    assert (result.numerator_2 / result.denominator_2).tolist() == [0, 1 / 2, 0]


def test_kernels_import_nothing_that_executors_lack():
    script = "import sys, recspark.kernels.lists, recspark.kernels.pooling; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyspark", "pydantic", "omegaconf", "rich", "scipy", "tenacity"} & set(loaded)
