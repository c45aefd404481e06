"""`err`, `bpref`, `mean_percentile_rank`, and an NDCG of the user's own."""

from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from sklearn.metrics import ndcg_score

import recspark as rs
from recspark.models.baselines.ranker import OrderRanker
from recspark.rankers.catalogue import ItemSources
from tests import local, reference
from tests.rankers.test_lists import USERS, conventions, inputs_of, run

LABELS = ["err@2", "err[max_grade=3]@10", "bpref", "mean_percentile_rank"]
POOL = range(5)


def fractions(users, rules, ranker=None, scores=None):
    tables = {"items": {"item": np.array(POOL), "score": np.array(scores or [0.0] * 5)}}
    sources = ItemSources(["items"], ["items"], ["items"])
    rankers = ranker and {"model": ranker}
    (batch,) = local.measure(inputs_of(users), LABELS, rules, rankers, tables, sources)
    return batch.models["model"].fractions


def expected(user, rules):
    scores, gains = reference.clean(*user, rules)
    _, grades = reference.clean(*user, replace(rules, gain="linear"))
    grades = gains if rules.gain == "binary" else grades
    judged = {item for item, grade in reference.best_values(user[1]).items() if grade >= 0}
    others, candidates = judged - set(gains) - set(user[2]), {*POOL, *scores} - set(user[2])
    each = [
        (
            reference.err(order, grades, 2, 4),
            reference.err(order, grades, 10, 3),
            reference.bpref(order, gains, others),
            reference.percentile_ranks(order, gains, len(candidates)),
        )
        for order in reference.orders(scores, gains, rules.ties)
    ]
    means = list(map(fmean, zip(*each, strict=True)))
    return pytest.approx(np.array([means, [1, 1, len(gains), sum(gains.values())]]), nan_ok=True)


@given(USERS, conventions())
def test_lists_equal_the_loop_over_all_orders(users, rules):
    found = fractions(users, rules)
    for number, user in enumerate(users):
        assert found[:, :, number] == expected(user, rules)


@given(USERS, conventions())
def test_a_baseline_equals_its_list(users, rules):
    scores = [1.0, 2.0, 1.0, 0.0, 1.0]
    found = fractions(users, rules, partial(OrderRanker, table="items"), scores)
    for number, (_, truth, seen) in enumerate(users):
        assert found[:, :, number] == expected((list(enumerate(scores)), truth, seen), rules)


def test_the_ceiling_has_items_that_are_not_relevant_last():
    users = [([], [(0, 0.0), (1, 1.0), (2, 2.0)], [])]
    x, y = fractions(users, rs.Conventions(min_relevance=2), partial(OrderRanker, ceiling=True))
    assert (x / y)[2:, 0].tolist() == [1, 0]


def test_bpref_is_that_of_trec_eval():
    rng = np.random.default_rng(0)

    def some(count, values):
        return {str(i): int(rng.choice(values)) for i in rng.permutation(20)[:count]}

    lists = {str(user): some(12, range(6)) for user in range(60)}
    truth = {user: some(int(user) % 15 + 1, [0, 0, 1, 2]) for user in lists}
    theirs = pytrec_eval.RelevanceEvaluator(truth, {"bpref"}).evaluate(lists)
    inputs = {"lists": lists, "truth": truth}
    inputs = {name: [list(row.items()) for row in rows.values()] for name, rows in inputs.items()}
    (batch,) = local.measure(inputs, ["bpref"], rs.Conventions.preset("trec_eval"))
    found = np.nan_to_num(batch.models["model"].ratios[0])
    assert found == pytest.approx([theirs[user]["bpref"] for user in lists])


def test_a_grade_above_the_scale_is_refused():
    with pytest.raises(rs.InputError, match=r"grade 5, .* err\[max_grade=5\]@3"):
        run([([(1, 1.0)], [(2, 5.0)], [])], ["err@3"])


def test_a_users_own_ndcg_is_that_of_scikit_learn():
    @rs.register_metric("own_ndcg")
    def own_ndcg(ranks, k):
        def worth(rank):
            return 1 / np.log2(rank + 1)

        return ranks.sum_over_hits(worth, k, graded=True), ranks.ideal_gain(worth, k)

    rs.register_metric("own_total")(lambda ranks, k: ranks.total_gain)
    scores, grades = np.random.default_rng(0).integers(0, 4, (2, 20, 9)).astype(float)
    pairs = list(zip(scores, grades, strict=True))
    users = [(list(enumerate(s)), list(enumerate(g)), []) for s, g in pairs]
    x, y = run(users, ["own_ndcg@4", "own_total@1"])
    assert x[0] / y[0] == pytest.approx([ndcg_score([g], [s], k=4) for s, g in pairs])
    assert x[1] == pytest.approx(grades.sum(axis=1))
