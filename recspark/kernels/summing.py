"""Sum per-user values and counts for every group of users, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.core.ragged import Array
from recspark.kernels.batches import flatten
from recspark.kernels.groups import Groups

SUMS_SCHEMA = "model string, segment int, segment_value string, sums array<double>"
"""For each metric, with x / y a user's value r, `sums` has the number of users and the sums of r,
rr, x, y, xx, yy and xy. The counts follow."""


@dataclass(frozen=True)
class Summing:
    """Reads `model`, `evaluated`, the segments, and `numbers`: each x and y, then the counts.

    `segment` in the output is a segment's number, or -1 overall. A user who is not evaluated adds
    only to the overall counts.
    """

    segments: int
    roots: tuple[bool, ...]
    """For each metric, whether a user's value is the root of x / y."""
    overall: str

    def __call__(self, batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        names = [f"segment_{i}" for i in range(self.segments)]
        for batch in batches:
            # Users who share all their labels are summed once, and those sums for each segment.
            strata = Groups.of(batch[["model", "evaluated", *names]])
            sums = np.array([strata.totals(term) for term in self._terms(batch, strata.order)])
            overall = strata.labels[["model"]].assign(segment=-1, segment_value=self.overall)
            yield _summed(overall, sums)
            evaluated = strata.labels["evaluated"].to_numpy(bool)
            for i, name in enumerate(names if evaluated.any() else []):
                keys = overall.assign(segment=i, segment_value=strata.labels[name])
                yield _summed(keys[evaluated], sums[:, evaluated])

    def _terms(self, batch: pd.DataFrame, order: Array) -> Iterator[Array]:
        """For each sum in turn, what each user adds."""
        evaluated = batch["evaluated"].to_numpy(bool)[order]
        numbers = flatten(batch["numbers"].to_numpy()[order]).reshape(len(batch), -1).T.copy()
        for i, root in enumerate(self.roots):
            defined = evaluated & ~np.isnan(numbers[2 * i])
            x, y = np.where(defined, numbers[2 * i : 2 * i + 2], 0)
            r = np.divide(x, y, out=np.zeros(len(x)), where=y != 0)
            r = np.sqrt(r) if root else r
            yield from (defined, r, r * r, x, y, x * x, y * y, x * y)
        yield from numbers[2 * len(self.roots) :]


def _summed(keys: pd.DataFrame, sums: Array) -> pd.DataFrame:
    groups = Groups.of(keys)
    return groups.labels.assign(sums=groups.totals(sums[:, groups.order]).T.tolist())
