"""The rows of `per_user`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recspark.core.ragged import Array
from recspark.rankers.evaluated import EvaluatedBatch


def listed(measured: EvaluatedBatch) -> Iterator[tuple[str, Array, Array]]:
    """Each model, its lists that have a value under any objective, and (metrics, lists) values."""
    for model, values in measured.models.items():
        if values.ranker.has_order:
            each = [objective.models[model] for objective in measured.objectives]
            lists = np.flatnonzero(np.any([own.has_value for own in each], axis=0))
            yield model, lists, np.vstack([own.ratios[:, lists] for own in each])


def per_user_rows(measured: EvaluatedBatch) -> Iterator[pd.DataFrame]:
    """`model`, `user`, any `request`, `segment_0`, ... and `value_0`, ... NaN becomes null."""
    batch = measured.context.batch
    for model, lists, ratios in listed(measured):
        groups = measured.models[model].context.groups
        columns = {"model": model, "user": batch.users.take(lists).to_numpy(zero_copy_only=False)}
        if batch.requests:
            columns["request"] = batch.requests.ids.take(lists).to_pandas(integer_object_nulls=True)
        for i, (names, codes) in enumerate(groups.segments):
            columns[f"segment_{i}"] = np.array(names, object)[codes[groups.stratum[lists]]]
        columns |= {f"value_{i}": row for i, row in enumerate(ratios)}
        yield pd.DataFrame(columns)
