"""A list of related items never holds its own anchor, whatever the model and the types of ids."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from recspark import Conventions
from recspark.core.batch import Batch
from recspark.models.baselines.ranker import OrderRanker
from recspark.models.lists.ranker import ListRanker
from recspark.rankers.anchors import anchors_of
from recspark.rankers.catalogue import ItemSources
from tests import local


@pytest.mark.parametrize("seen", ["exclude", "keep"])
@pytest.mark.parametrize("kind", [int, str])
def test_the_anchor_leaves_the_list_and_the_candidates(kind, seen):
    lists = [[(kind(n), 2), (kind((n + 1) % 4), 1)] for n in range(4)]
    (measured,) = local.measure(
        {"truth": [[kind((n + 1) % 4)] for n in range(4)], "lists": lists},
        ["mrr", "auc"],
        Conventions(seen=seen),
        {"m": partial(ListRanker, input_name="lists"), "chance": partial(OrderRanker, chance=True)},
        {"items": local.item_columns(list(map(kind, range(4))))},
        ItemSources(["items"], ["items"], ["items"], anchored=True, text_items=kind is str),
    )
    assert measured.models["m"].ratios.tolist() == [[1] * 4] * 2
    assert measured.models["chance"].ratios[0] == pytest.approx(np.mean([1, 1 / 2, 1 / 3]))


def test_text_that_spells_no_integer_is_no_integer_item():
    users = pa.array(["7", "007", None, "x", str(2**63), str(2**63 - 1)], pa.large_string())
    rows = anchors_of(Batch(users, {}), text_items=False)
    assert rows.shape.lengths.tolist() == [1, 0, 0, 0, 0, 1]
    assert rows.columns["item"].tolist() == [7, 2**63 - 1]
