import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recspark.aggregators.overlap import Overlaps
from recspark.core.batch import Rows
from recspark.core.ragged import Ragged
from recspark.models.lists.ranker import ListRanker
from recspark.models.passes import ONCE
from recspark.rankers import evaluated
from tests import local

ITEMS = st.lists(st.integers(0, 12), max_size=4)
RANKERS = {"m": lambda catalogue: ListRanker(catalogue, "model m")}


def overlaps(inputs, sets=None, **options):
    accumulator = Overlaps([name for name in inputs if name != ONCE], sets or {}, [])
    batches = local.measure(inputs, ["mrr"], rankers=RANKERS, **options)
    return accumulator.result(local.total(accumulator, batches))


@pytest.mark.parametrize("rows_at_once", [1, 1000])
@given(st.lists(st.tuples(ITEMS, ITEMS, ITEMS), min_size=1, max_size=5), ITEMS)
def test_overlaps_are_those_of_the_sets(rows_at_once, users, catalogue):
    inputs = dict(zip(("model m", "truth", "train"), zip(*users, strict=True), strict=True))
    listed, truth, train = ({item for row in rows for item in row} for rows in inputs.values())
    zeros = np.zeros(len(users), np.int64)
    inputs[ONCE] = Rows(Ragged(zeros), {}, np.arange(len(users)) == 0, zeros)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluated, "ROWS_AT_ONCE", rows_at_once)
        tables = {"items": local.item_columns(catalogue)}
        found = overlaps(inputs, {"catalogue": ["items"]}, tables=tables)
    sets = {"model m": listed, "truth": truth, "train": train, "catalogue": set(catalogue)}
    for name, own in sets.items():
        assert [found.shared(name, other) for other in sets] == [
            len(own & s) for s in sets.values()
        ]
        assert found.new(name) == len(own & truth - train)


@pytest.mark.parametrize(("truth", "shared"), [([[2], [1]], 2), ([[3], [4]], 0)])
def test_without_a_hit_the_items_of_all_users_are_compared(monkeypatch, truth, shared):
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", 1)
    assert overlaps({"model m": [[1], [2]], "truth": truth}).shared("model m", "truth") == shared
