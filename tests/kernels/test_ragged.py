import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recspark.kernels.batches import blocks
from recspark.kernels.ragged import Ragged

ROWS = st.lists(st.lists(st.integers(-3, 3), max_size=20), min_size=1, max_size=8)


def flat(rows):
    values = np.array([value for row in rows for value in row], float)
    return Ragged(np.array([len(row) for row in rows])), values


@given(ROWS)
def test_a_stable_argsort_sorts_each_row_alone(rows):
    shape, values = flat(rows)
    keys = [(number, value) for number, row in enumerate(rows) for value in row]
    expected = sorted(range(len(keys)), key=keys.__getitem__)
    assert shape.argsort(values, stable=True).tolist() == expected


@given(ROWS)
def test_cumprod_starts_again_in_each_row(rows):
    shape, values = flat(rows)
    expected = [value for row in rows for value in itertools.accumulate(row, operator.mul)]
    assert shape.cumprod(values).tolist() == pytest.approx(expected)


def test_blocks_keep_every_user_in_order_and_a_huge_one_ends_its_block():
    sizes = np.array([4, 4, 4, 100, 0, 4])
    cut = blocks({"user": np.arange(6)}, sizes, limit=10)
    assert [block["user"].tolist() for block in cut] == [[0, 1, 2], [3], [4, 5]]
