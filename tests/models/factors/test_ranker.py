"""A factor model against the obvious loop over its scores, without Spark."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recspark.core.batch import Rows
from recspark.core.ragged import Ragged
from recspark.engine import spool
from recspark.models.factors import ranker
from recspark.models.factors.vectors import VectorLayout
from recspark.rankers.catalogue import ItemSources
from tests import local, reference
from tests.rankers.test_lists import LABELS, SPELLINGS, conventions, top_of

ITEM = st.integers(0, 5)
VECTOR = st.tuples(*[st.integers(-1, 2)] * 2)
USER = st.tuples(
    st.none() | VECTOR,
    st.lists(st.tuples(ITEM, st.sampled_from([0.0, 1.0, 3.0])), max_size=5),
    st.lists(ITEM, max_size=2),
    st.sets(ITEM, max_size=4),
)


@pytest.mark.parametrize("held_bytes", [0, 2**20], ids=["from disk", "held"])
@pytest.mark.parametrize("restriction", ["none", "blocked", "candidates"])
@pytest.mark.parametrize("spelling", ["small", "text"])
@settings(max_examples=25)
@given(
    st.lists(USER, min_size=1, max_size=4), st.dictionaries(ITEM, VECTOR, min_size=2), conventions()
)
def test_every_metric_equals_the_loop(held_bytes, restriction, spelling, users, items, rules):
    spell, (vectors, truth, seen, sets) = SPELLINGS[spelling], zip(*users, strict=True)
    known = np.array([v for v in vectors if v], "f4").reshape(-1, 2)
    shape = Ragged(np.array([int(v is not None) for v in vectors]))
    inputs = {
        "vectors": Rows(shape, {"vector": known, "bias": known[:, 0]}, *[0 * shape.lengths] * 2),
        "truth": [[(spell(item), grade) for item, grade in row] for row in truth],
        "train": [list(map(spell, row)) for row in seen],
        restriction: [list(map(spell, row)) for row in sets],
    }
    table = {"vector": np.array(list(items.values()), "f4"), "bias": np.zeros(len(items))}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "MEMORY_BYTES", held_bytes)
        (measured,) = local.measure(
            inputs,
            [*LABELS, "coverage@3"],
            rules,
            {
                "m": partial(
                    ranker.FactorRanker, name="vectors", layout=VectorLayout(2, False, False)
                )
            },
            {"vectors": local.item_columns(list(map(spell, items))) | table},
            ItemSources(),
        )
        values = measured.models["m"]
        fractions = values.fractions

    for number, (vector, *given_rows, own) in enumerate(users):
        allowed = {"none": items, "blocked": items.keys() - own, "candidates": items.keys() & own}
        scored = [(i, np.dot(vector, items[i])) for i in allowed[restriction]] if vector else []
        scores, gains = reference.clean(scored, *given_rows, rules)
        if gains:
            top = list(map(spell, reference.by_id(scores, rules.ties)[:3]))
            assert top_of(values, number) == local.item_columns(top)["item"].tolist()
        for i, label in enumerate(LABELS if gains else ()):
            expected = reference.fraction(label, scores, gains, rules)
            assert tuple(fractions[:, i, number]) == pytest.approx(expected, nan_ok=True), label
