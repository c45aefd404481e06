import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from recspark.kernels.ordered import OrderedKernel
from recspark.kernels.orders import SharedOrder, ShuffledOrder
from recspark.metrics import parse_metrics
from recspark.metrics.request import Request
from tests import reference
from tests.kernels.test_lists import LABELS, cells_of, conventions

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
    cells = cells_of(users) | {name: np.ones(len(users), int) for name in ("served", "seed")}
    request = Request(parse_metrics([*LABELS, "coverage@3"]), rules)
    result = OrderedKernel(request, SharedOrder(POOL, np.array(shared)), len(POOL))(cells)
    for row, (own, truth, seen) in zip(result.to_dict("records"), users, strict=True):
        whole = [(item, dict(own).get(item, shared[item])) for item in POOL]
        scores, gains = reference.clean(whole, truth, seen, rules)
        assert list(row["top_items"]) == reference.orders(scores, {}, "item_id")[0][:3]
        for i, label in enumerate(LABELS):
            found = row[f"numerator_{i}"], row[f"denominator_{i}"]
            expected = reference.fraction(label, scores, gains, rules)
            assert found == pytest.approx(expected, abs=1e-12, nan_ok=True), label


@given(st.integers(1, 70), st.integers(-(2**63), 2**63 - 1))
def test_a_shuffle_is_a_permutation_that_runs_backwards(size, seed):
    items, seeds = np.arange(size), np.full(size, seed)
    slots = ShuffledOrder(items).slot(seeds, items)
    assert sorted(slots) == list(items)
    assert list(ShuffledOrder(items).item(seeds, slots)) == list(items)


def test_a_shuffle_draws_all_orders_evenly():
    items, seeds = np.tile(np.arange(4), 24_000), np.repeat(np.arange(24_000), 4)
    drawn = ShuffledOrder(np.arange(4)).slot(seeds, items).reshape(-1, 4)
    _, times = np.unique(drawn, axis=0, return_counts=True)
    assert len(times) == 24
    assert chisquare(times).pvalue > 0.001
