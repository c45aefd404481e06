from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from recspark.aggregators import coverage
from recspark.aggregators.coverage import Exposure, Spread
from recspark.rankers.catalogue import ItemSources
from tests import local

LISTS = st.lists(st.lists(st.integers(0, 9), unique=True, max_size=5), min_size=1, max_size=9)
CATALOGUE = range(8)


@pytest.mark.parametrize("few_strata", [1, 100])
@given(LISTS)
def test_coverage_gini_and_entropy_follow_their_formulas(few_strata, lists):
    scored = [[(item, -place) for place, item in enumerate(items)] for items in lists]
    batches = local.measure(
        {"lists": scored, "truth": [[0]] * len(lists)},
        ["gini@1", "gini@3"],
        tables={"items": {"item": np.array(CATALOGUE)}},
        sources=ItemSources(catalogue=["items"]),
        teams=[user % 2 for user in range(len(lists))],
    )
    exposure = Exposure([1, 3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coverage, "_FEW_STRATA", few_strata)
        found = exposure.result(local.total(exposure, batches), {"model": len(CATALOGUE)})
    for group, own in ((("model", -1, "all"), lists), (("model", 0, "1"), lists[1::2])):
        for k in (1, 3):
            shown = Counter(item for items in own for item in items[:k])
            times = np.array([shown[item] for item in CATALOGUE])
            expected = [(times > 0).sum(), len(shown.keys() - CATALOGUE), None, None]
            if times.any():
                gaps = np.abs(times[:, None] - times).mean()
                expected[2:] = gaps / (2 * times.mean()), entropy(times, base=2)
            assert list(found.get((group, k), Spread())) == pytest.approx(expected, abs=1e-12)
