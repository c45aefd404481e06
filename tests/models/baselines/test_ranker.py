from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from recspark.models.baselines.orders import ShuffledOrder
from recspark.models.baselines.ranker import OrderRanker
from recspark.rankers.catalogue import ItemSources
from tests import local, reference
from tests.rankers.test_lists import LABELS, conventions, inputs_of, top_of

POOL = np.arange(5)
ITEM = st.integers(0, 5)
SCORE = st.sampled_from([-1.0, 0.0, 0.5])
USER = st.tuples(
    st.dictionaries(ITEM, SCORE, max_size=3).map(lambda own: list(own.items())),
    st.lists(st.tuples(ITEM, st.sampled_from([0.0, 1.0, 3.0])), max_size=5),
    st.lists(ITEM, max_size=3),
)


@given(st.lists(USER, min_size=1, max_size=4), st.tuples(*[SCORE] * len(POOL)), conventions())
def test_an_order_with_own_scores_equals_the_whole_list(users, shared, rules):
    (measured,) = local.measure(
        inputs_of(users),
        [*LABELS, "coverage@3"],
        rules,
        {"model": partial(OrderRanker, table="pool", input_name="lists")},
        {"pool": {"item": POOL, "score": np.array(shared)}},
        ItemSources(baselines=["pool"]),
    )
    values = measured.models["model"]
    for number, (own, truth, seen) in enumerate(users):
        whole = [(item, dict(own).get(item, shared[item])) for item in POOL]
        scores, gains = reference.clean(whole, truth, seen, rules)
        assert values.evaluated[number] == bool(gains)
        if not gains:
            continue
        assert top_of(values, number) == reference.by_id(scores, rules.ties)[:3]
        for i, label in enumerate(LABELS):
            expected = reference.fraction(label, scores, gains, rules)
            found = tuple(values.fractions[:, i, number])
            assert found == pytest.approx(expected, abs=1e-12, nan_ok=True), label


@given(st.integers(1, 70), st.integers(-(2**63), 2**63 - 1))
def test_a_shuffle_is_a_permutation_that_runs_backwards(size, seed):
    items, seeds = np.arange(size), np.full(size, seed)
    slots = ShuffledOrder(size).slot(seeds, items)
    assert sorted(slots) == list(items)
    assert list(ShuffledOrder(size).item(seeds, slots)) == list(items)


def test_a_shuffle_draws_all_orders_evenly():
    items, seeds = np.tile(np.arange(4), 24_000), np.repeat(np.arange(24_000), 4)
    drawn = ShuffledOrder(4).slot(seeds, items).reshape(-1, 4)
    _, times = np.unique(drawn, axis=0, return_counts=True)
    assert len(times) == 24
    assert chisquare(times).pvalue > 0.001
