import math
import subprocess
import sys

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from recspark import Conventions
from recspark.metrics import parse_metrics
from tests import local, reference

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
    "small": lambda item: item,
    "whole range": lambda item: (item - 3) * 3 * 10**18 + 1,
    "text": lambda item: f"item {item}",
}


@st.composite
def conventions(draw):
    by_id = ["item_id", "item_id_descending"]
    ties = draw(st.sampled_from(["average", "average", "pessimistic", "optimistic", *by_id]))
    over = ["min_k_relevant", "relevant"] + ([] if ties == "average" else ["hits"])
    return Conventions(
        ties=ties,
        min_relevance=draw(st.sampled_from([None, -1, 2])),
        gain=draw(st.sampled_from(["linear", "binary", "exponential"])),
        precision_denominator=draw(st.sampled_from(["k", "list_length"])),
        recall_denominator=draw(st.sampled_from(["relevant", "min_k_relevant"])),
        ap_denominator=draw(st.sampled_from(over)),
    )


def inputs_of(users, spelling="small"):
    spell, (lists, truths, seen) = SPELLINGS[spelling], zip(*users, strict=True)
    return {
        "lists": [[(spell(item), score) for item, score in row] for row in lists],
        "truth": [[(spell(item), grade) for item, grade in row] for row in truths],
        "train": [list(map(spell, row)) for row in seen],
    }


def run(users, labels, rules=None, spelling="small"):
    """The numerators and the denominators, by metric and user."""
    batches = local.measure(inputs_of(users, spelling), labels, rules)
    return np.dstack([measured.models["model"].fractions for measured in batches])


def top_of(values, user):
    top = values.relevant_ranks.top
    return top.ids[top.shape.owner == user].tolist()


@given(USERS, conventions(), st.sampled_from(list(SPELLINGS)))
def test_every_metric_equals_the_loop_over_all_orders(users, rules, spelling):
    result = run(users, LABELS, rules, spelling)
    for number, user in enumerate(users):
        scores, gains = reference.clean(*user, rules)
        for i, label in enumerate(LABELS):
            expected = reference.fraction(label, scores, gains, rules)
            found = tuple(result[:, i, number])
            assert found == pytest.approx(expected, abs=1e-12, nan_ok=True), label


@given(USERS, conventions())
def test_normalised_metrics_stay_within_0_and_1(users, rules):
    labels = [metric.label for metric in parse_metrics(LABELS) if metric.definition.normalised]
    x, y = np.nan_to_num(run(users, labels, rules))
    assert ((x >= 0) & (x <= y)).all()


@given(USERS, st.sampled_from(list(SPELLINGS)))
def test_top_items_break_ties_by_id(users, spelling):
    (measured,) = local.measure(inputs_of(users, spelling), ["coverage@3"])
    values = measured.models["model"]
    for number, user in enumerate(users):
        scores, _ = reference.clean(*user, Conventions())
        (order,) = reference.orders(scores, {}, "item_id")
        keys = local.item_columns(list(map(SPELLINGS[spelling], order[:3])))["item"]
        assert top_of(values, number) == keys.tolist()
        tied = len(order) > 3 and scores[order[2]] == scores[order[3]]
        assert values.ranked.tied_across_k[number] == tied


@given(USERS, conventions())
def test_counts_account_for_every_row(users, rules):
    counts = local.counts_of("model")
    total = local.total(counts, local.measure(inputs_of(users), ["recall@3"], rules))
    found = counts.result(total, "model")
    listed = ("duplicates", "seen_items_removed", "rows_ranked")
    truth = ("truth_duplicates", "truth_not_relevant", "truth_seen_removed", "truth_relevant")
    assert sum(found[name] for name in listed) == sum(len(scored) for scored, _, _ in users)
    assert sum(found[name] for name in truth) == sum(len(rows) for _, rows, _ in users)
    assert found["rows_ranked"] == sum(len(reference.clean(*user, rules)[0]) for user in users)


def test_one_huge_tie_has_the_closed_forms_of_chance():
    n = 300_000
    user = [(item, 1.0) for item in range(n)], [(5, 1.0)], []
    short = [(1, 2.0), (2, 1.0)], [(2, 1.0)], []
    x, y = run([short, user, short], ["hit_rate@100", "mrr", "list_auc"])
    harmonic = math.fsum(1 / rank for rank in range(1, n + 1))
    assert x[0].tolist() == pytest.approx([1, 100 / n, 1], rel=1e-10)
    assert x[1].tolist() == pytest.approx([1 / 2, harmonic / n, 1 / 2], rel=1e-10)
    assert (x[2] / y[2]).tolist() == [0, 1 / 2, 0]


def test_tasks_import_nothing_that_executors_lack():
    script = """
import sys
import recspark.engine.measure, recspark.engine.pack, recspark.funnel.aggregator
from recspark.spec.discovery import import_from_folders, import_modules
import_modules("recspark.aggregators")
import_modules("recspark.checks")
import_from_folders("recspark.models", "ranker")
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "omegaconf", "rich", "scipy", "tenacity"} & set(loaded)


@pytest.mark.parametrize("spell", [int, "d{}".format])
def test_ties_are_broken_as_in_trec_eval_and_in_replay(spell):
    items, rng = [spell(item) for item in (2, 9, 10, 100, 31)], np.random.default_rng(0)
    lists = [list(zip(items, rng.integers(0, 2, 5) * 1.0, strict=True)) for _ in range(20)]
    truth = [[items[user % 5]] for user in range(20)]

    def found(preset):
        (batch,) = local.measure(
            {"lists": lists, "truth": truth}, ["mrr"], Conventions.preset(preset)
        )
        return batch.models["model"].ratios[0].tolist()

    judge = pytrec_eval.RelevanceEvaluator(
        {str(u): {str(t[0]): 1} for u, t in enumerate(truth)}, {"recip_rank"}
    )
    theirs = judge.evaluate({str(u): {str(i): s for i, s in row} for u, row in enumerate(lists)})
    assert found("trec_eval") == [theirs[str(user)]["recip_rank"] for user in range(20)]
    orders = (reference.orders(dict(row), {}, "item_id_descending")[0] for row in lists)
    assert found("replay") == [1 / (o.index(t[0]) + 1) for o, t in zip(orders, truth, strict=True)]
