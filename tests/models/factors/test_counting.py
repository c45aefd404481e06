import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recspark.core.ragged import Ragged
from recspark.models.factors import loops, vectors
from recspark.models.factors.binning import Edges, Histogram, LeadingBits
from recspark.models.factors.counting import TileEntries, count_around
from recspark.models.factors.leaders import Leaders
from recspark.models.factors.vectors import ItemBlock


def entries(rows, dtype=np.int64):
    return TileEntries(
        Ragged(np.array([len(row) for row in rows])), np.concatenate(rows).astype(dtype)
    )


def world(seed, users, items, distinct, dimensions):
    """Item vectors that repeat, or differ in their last bit, and one user who likes nothing."""
    rng = np.random.default_rng(seed)
    theirs = rng.normal(size=(distinct, dimensions)).astype("f4")[rng.integers(0, distinct, items)]
    nudged = rng.random(theirs.shape) < 0.01
    theirs = np.where(nudged, np.nextafter(theirs, np.float32(9)), theirs)
    ours = rng.normal(size=(users, dimensions + 1)).astype("f4")
    ours[0, :-1] = 0
    block = ItemBlock.of(np.arange(items), np.c_[theirs, np.ones(items, "f4")])
    scores = np.array([(block.vectors.astype(float) * user).sum(axis=1) for user in ours], "f4")
    hidden = [np.flatnonzero(rng.random(items) < 0.2) for _ in ours]
    return rng, block, ours, scores, hidden


def assert_counts(rng, block, users, scores, hidden, most):
    visible = [np.setdiff1d(block.ids, row) for row in hidden]
    targets = [rng.permutation(row)[: rng.integers(0, most)] for row in visible]
    expected = [
        [(s[v] > s[t]).sum(), (s[v] == s[t]).sum(), ((s[v] == s[t]) & (v < t)).sum()]
        for s, v, row in zip(scores, visible, targets, strict=True)
        for t in row
    ]
    goals = entries([s[row] for s, row in zip(scores, targets, strict=True)], "f4")
    found = count_around(block, users, entries(hidden), goals, np.concatenate(targets))
    assert found.T.tolist() == expected


WORLDS = st.tuples(
    st.integers(0, 99),
    st.integers(1, 9),
    st.integers(1, 90),
    st.integers(1, 30),
    st.integers(1, 70),
)


@given(WORLDS, st.sampled_from([(1, 8), (3, 16), (64, 4096)]))
def test_counts_equal_the_full_matrix_however_the_tiles_fall(arguments, tile):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vectors, "TILE_USERS", tile[0])
        patch.setattr(vectors, "TILE_ITEMS", tile[1])
        assert_counts(*world(*arguments), most=50)


@pytest.fixture(params=["NumPy", "Numba"])
def either_loops(request, monkeypatch):
    if request.param == "Numba":
        pytest.importorskip("numba")
    monkeypatch.setattr(loops, "WORTH_COMPILING", 0 if request.param == "Numba" else np.inf)
    assert hasattr(loops.loops_for(1).count_above, "py_func") == (request.param == "Numba")


@pytest.mark.parametrize("distinct", [5, 9000])
def test_counts_hold_with_thousands_of_items(either_loops, distinct):
    assert_counts(*world(0, 70, 9000, distinct, 8), most=40)


def test_without_numba_the_loops_are_numpys(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(loops, "_compiled_loops", loops._compiled_loops.__wrapped__)
    assert loops.loops_for(10**12).count_above is loops.count_above


@pytest.mark.parametrize(("items", "distinct", "k"), [(40, 9, 50), (5000, 5, 7), (5000, 4000, 600)])
def test_the_best_items_equal_a_full_sort(either_loops, items, distinct, k):
    _, block, users, scores, hidden = world(0, 5, items, distinct, 8)
    nothing = entries([[]] * len(users), "f4")
    leaders = Leaders.among(
        [block], users, entries(hidden), nothing, k=k, names_items=True, loops=loops.loops_for(1)
    )
    rows, columns = leaders.best(nothing.shape.owner, nothing.values, nothing.shape.owner, k)
    for user, score in enumerate(scores):
        order = np.argsort(-score, kind="stable")
        order = order[~np.isin(order, hidden[user])].tolist()
        assert columns[rows == user].tolist() == order[:k]


def test_many_pairs_with_equal_vectors_have_the_scores_of_the_full_matrix():
    _, block, users, scores, _ = world(0, 9, 3000, 5, 8)
    rows, columns = np.indices(scores.shape).reshape(2, -1)
    assert block.scores(users, rows, columns).tolist() == scores.ravel().tolist()


@pytest.mark.parametrize(
    "bins", [LeadingBits(0), LeadingBits(0.25, 1), Edges(np.array([-1, 0, 2.5], "f4"))]
)
def test_bins_keep_the_order_of_scores_and_leave_masked_cells_out(either_loops, bins):
    histogram = Histogram(bins, 100)
    scores = np.array([-1e9, -1, -0.5, 0, 0.01, 2.5, 7, np.nan], "f4")
    histogram.add_other(scores.repeat(range(1, 9))[None])
    histogram.add_relevant(scores[[1, 5]])
    counts = histogram.counts(0)
    order = np.argsort(counts.score)
    assert len(set(counts.score)) == 7
    assert counts.other[order].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert counts.relevant[order].tolist() == [0, 1, 0, 0, 0, 1, 0]
