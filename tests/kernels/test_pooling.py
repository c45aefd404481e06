import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from recspark.kernels.pooling import merge_partition


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_stretches_add_up_to_the_auc_however_they_are_cut(batch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"group": rng.integers(0, 3, 500), "score": rng.integers(0, 30, 500)})
    rows["relevant"] = (rng.random(500) * 60 < rows.score).astype(float)
    rows["other"] = 1 - rows.relevant
    distinct = rows.groupby(["group", "score"], as_index=False).sum()
    distinct["doubt"] = 0.0
    distinct["won"] = distinct.relevant * distinct.other / 2

    batches = (distinct[start : start + batch] for start in range(0, len(distinct), batch))
    (merged,) = merge_partition(batches)

    expected = [roc_auc_score(part.relevant, part.score) for _, part in rows.groupby("group")]
    assert (merged.won / merged.relevant / merged.other).tolist() == pytest.approx(expected)
