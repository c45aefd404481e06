"""The rows of `per_user`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recspark.rankers.measured import Measured


def per_user_rows(measured: Measured) -> Iterator[pd.DataFrame]:
    """`model`, `user`, `segment_0`, ... and `value_0`, ... for each evaluated list.

    Spark reads NaN as null.
    """
    batch, groups = measured.scope.batch, measured.scope.groups
    for model, values in measured.models.items():
        lists = np.flatnonzero(values.evaluated)
        columns = {"model": model, "user": batch.users.take(lists).to_numpy(zero_copy_only=False)}
        for i, (names, codes) in enumerate(groups.segments):
            columns[f"segment_{i}"] = np.array(names, object)[codes[groups.stratum[lists]]]
        columns |= {f"value_{i}": ratios[lists] for i, ratios in enumerate(values.ratios)}
        yield pd.DataFrame(columns)
