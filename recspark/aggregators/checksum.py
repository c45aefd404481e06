"""A checksum of `per_user`, which shows whether a later pass has read the same rows as the first.

Each user has a random weight from a hash of the id, so a value that moves to another user shows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from recspark.aggregators.per_user import listed
from recspark.core.batch import Batch
from recspark.core.ragged import Array, runs
from recspark.core.sums import Accumulator, Sums
from recspark.core.text import user_seeds
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.errors import InputError

_IN_SQL = "shiftrightunsigned(xxhash64(0L, {}), 11) / pow(2, 53)"
"""The same as `_weights`."""


def _weights(texts: pa.Array) -> Array:
    """A number from 0 to 1 for each text, from its hash."""
    return np.asarray((user_seeds(texts, 0) >> np.uint64(11)) / 2.0**53)


@lru_cache(maxsize=100)
def _name_weights(*names: str) -> Array:
    """`_weights` for the few names that come again in every batch."""
    return _weights(pa.array(names, pa.string()))


def _user_weights(batch: Batch) -> Array:
    """`(lists,)`: the weight of each list's user."""
    if batch.requests is None:
        return _weights(batch.users.cast(pa.large_string()).fill_null(""))
    users = batch.users.take(runs(batch.requests.owner).starts)
    return np.asarray(_weights(users.cast(pa.large_string()).fill_null(""))[batch.requests.owner])


@dataclass(eq=False)
class Checksum(Accumulator[EvaluatedBatch]):
    """The number of rows of `per_user`, and a weighted sum of their values and segment values."""

    labels: Sequence[str]
    """The metrics' names, in the order of their columns in `per_user`."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        of_users = _user_weights(batch.context.batch)
        of_labels = _name_weights(*self.labels)
        for model, lists, ratios in listed(batch):
            rows = 1 + of_labels @ np.nan_to_num(ratios, posinf=0, neginf=0)
            groups = batch.models[model].context.groups
            for names, codes in groups.segments:
                rows += _name_weights(*names)[codes[groups.stratum[lists]]]
            rows *= of_users[lists] * _name_weights(model)
            sums = np.array([[len(lists), rows.sum(), np.abs(rows).sum()]])
            yield Sums.of(None, np.zeros(1, np.int64), sums)


def _sum_in_sql(terms: Sequence[str]) -> str:
    """Added up as a balanced tree, since Spark limits an expression's depth."""
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    return f"({_sum_in_sql(terms[:middle])} + {_sum_in_sql(terms[middle:])})"


def checksum_query(labels: Sequence[str], stored: DataFrame) -> DataFrame:
    """One row with the number of the `stored` rows of `per_user`, and their `Checksum`."""
    # Each metric is taken by its place, which is many times faster than a loop over the map.
    stored = stored.selectExpr("user_id", "model", "segments", "map_values(metrics) AS metrics")
    terms = (
        f"{weight!r}D * if(abs(metrics[{place}]) < double('inf'), metrics[{place}], 0)"
        for place, weight in enumerate(_name_weights(*labels).tolist())
    )
    values = _sum_in_sql(["1D", *terms])
    segment = _IN_SQL.format("one")
    segments = f"aggregate(map_values(segments), 0D, (total, one) -> total + {segment})"
    weight = f"({_IN_SQL.format('user_id')}) * ({_IN_SQL.format('model')})"
    return stored.selectExpr("count(*)", f"sum({weight} * ({values} + {segments}))")


def require_checksum(total: Sums, stored_rows: int, stored_checksum: float | None) -> None:
    """Raise if the answer to `checksum_query` is not the `Checksum` that the pass gave."""
    rows, checksum, size = total.values[0] if len(total) else (0, 0, 0)
    same_sum = math.isclose(stored_checksum or 0, checksum, abs_tol=1e-11 * size)
    if stored_rows != rows or not same_sum:
        raise InputError(
            "An input has changed since it was evaluated, so per_user would not agree with "
            "metrics. Nothing is stored. Evaluate again on inputs that stay as they are, such as a "
            "Delta table read with the option versionAsOf."
        )
