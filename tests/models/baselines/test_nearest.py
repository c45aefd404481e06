"""The search for neighbours against the full matrix, however the rows are cut into parts."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from recspark.models.baselines import nearest
from tests.models.baselines import slow

rng = np.random.default_rng(0)
RATINGS = rng.integers(1, 6, (12, 30)) * (rng.random((12, 30)) < 0.4)
"""A row for each id and a column for each link, with 0 for no rating."""
UNITS = RATINGS / np.linalg.norm(RATINGS, axis=1, keepdims=True)


def found_in(matrix, similarity, kind):
    rows = [
        {
            "id": kind(own),
            "x": float(matrix[own, link]),
            "other": [kind(other) for other in np.flatnonzero(matrix[:, link])],
            "y": [float(y) for y in matrix[:, link] if y],
        }
        for own, link in np.argwhere(matrix)
    ]
    parts = nearest._search(similarity, 3, pa.Table.from_pylist(rows).to_batches(25))
    return {
        int(row["id"]): dict(zip(map(int, row["other"]), row["similarity"], strict=True))
        for part in parts
        for row in part.to_pylist()
    }


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("at_once", [1, 40, 10**6])
def test_the_nearest_are_those_of_the_full_matrix(monkeypatch, at_once, kind):
    def correlation(a, b):
        a, b = RATINGS[[a, b]][:, RATINGS[a] * RATINGS[b] > 0]
        return max(np.corrcoef(a, b)[0, 1], 0) if len(set(a)) > 1 and len(set(b)) > 1 else 0

    monkeypatch.setattr(nearest, "_PAIRS_AT_ONCE", at_once)
    for matrix, similarity, formula in [
        (UNITS, nearest.cosine, lambda a, b: UNITS[a] @ UNITS[b]),
        (RATINGS, partial(nearest.pearson, min_shared=2, bound=750), correlation),
    ]:
        found = found_in(matrix, similarity, kind)
        for own in range(12):
            expected = slow.nearest({b: formula(own, b) for b in range(12) if b != own}, 3)
            assert found[own] == pytest.approx(expected)


def test_long_arrays_and_a_shuffle_give_the_same_neighbours(table, monkeypatch):
    monkeypatch.setattr(nearest, "_LONGEST_ARRAY", 2)
    rows = [(*map(int, cell), float(UNITS[tuple(cell)])) for cell in np.argwhere(UNITS)]
    units = table("id long, link long, rating double", rows)
    expected = found_in(UNITS, nearest.cosine, int)
    for limit in (0, 2**30):
        monkeypatch.setattr(nearest, "broadcast_limit", lambda _, limit=limit: limit)
        found = nearest.nearest(units, units, nearest.cosine, 3, ratings=len(rows)).collect()
        assert {
            row.id: dict(zip(row.other, row.similarity, strict=True)) for row in found
        } == expected
