import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recspark.core.ragged import Ragged, spans

ROWS = st.lists(st.lists(st.integers(-3, 3), max_size=20), min_size=1, max_size=8)


def flat(rows):
    values = np.array([value for row in rows for value in row], float)
    return Ragged(np.array([len(row) for row in rows])), values


@given(ROWS, st.sampled_from([None, -9, 3, *(2**bits for bits in (26, 27, 31, 58, 59, 62))]))
def test_argsort_sorts_each_row_alone(rows, integers_around):
    shape, values = flat(rows)
    if integers_around:
        values = values.astype(np.int64) + integers_around
    keys = [(number, value) for number, row in enumerate(rows) for value in row]
    order = shape.argsort(values).tolist()
    assert sorted(order) == list(range(len(keys)))
    assert [keys[i] for i in order] == sorted(keys)


@given(ROWS, st.integers(-4, 4))
def test_bisect_counts_a_sorted_rows_lower_values(rows, wanted):
    rows = [[value * np.inf if abs(value) == 3 else value for value in row] for row in rows]
    shape, values = flat(rows)
    ascending, filled = shape.sort(values), np.flatnonzero(shape.lengths)
    assert ascending.tolist() == [value for row in rows for value in sorted(row)]
    for before in (np.less, np.less_equal):
        found = shape.bisect(ascending, filled, np.full(len(filled), wanted), before)
        assert found.tolist() == [sum(before(row, wanted)) for row in rows if row]


@given(ROWS)
def test_cumprod_starts_again_in_each_row(rows):
    shape, values = flat(rows)
    expected = [value for row in rows for value in itertools.accumulate(row, operator.mul)]
    assert shape.cumprod(values).tolist() == pytest.approx(expected)


def test_spans_keep_every_row_in_order_and_a_huge_one_ends_its_span():
    assert spans(np.array([4, 4, 4, 100, 0, 4]), 10) == [slice(0, 3), slice(3, 4), slice(4, 6)]
