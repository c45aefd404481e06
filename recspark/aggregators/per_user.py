"""The rows of the table `per_user`, with each list's metric values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recspark.core.ragged import Array
from recspark.rankers.evaluated import EvaluatedBatch


def listed(evaluated: EvaluatedBatch) -> Iterator[tuple[str, Array, Array]]:
    """Yield each model's name, the lists that have any value, and their `(metrics, lists)` values.

    The metrics of all objectives are stacked, in the objectives' order.
    """
    for model, values in evaluated.models.items():
        if values.ranker.has_order:
            each = [objective.models[model] for objective in evaluated.objectives]
            lists = np.flatnonzero(np.any([own.has_value for own in each], axis=0))
            yield model, lists, np.vstack([own.ratios[:, lists] for own in each])


def per_user_rows(evaluated: EvaluatedBatch) -> Iterator[pd.DataFrame]:
    """Yield a frame for each model, in which NaN stands for null.

    Its columns are `model`, `user`, any `request`, `segment_0`, ... and `value_0`, ...
    """
    batch = evaluated.context.batch
    for model, lists, ratios in listed(evaluated):
        groups = evaluated.models[model].context.groups
        columns = {"model": model, "user": batch.users.take(lists).to_numpy(zero_copy_only=False)}
        if batch.requests:
            columns["request"] = batch.requests.ids.take(lists).to_pandas(integer_object_nulls=True)
        for i, (names, codes) in enumerate(groups.segments):
            columns[f"segment_{i}"] = np.array(names, object)[codes[groups.stratum[lists]]]
        columns |= {f"value_{i}": row for i, row in enumerate(ratios)}
        yield pd.DataFrame(columns)
