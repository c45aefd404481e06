"""Sum per-user values and counts for every group of users, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.kernels.batches import flatten
from recspark.kernels.ragged import Array, runs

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
        for batch in batches:
            evaluated = batch["evaluated"].to_numpy(bool)
            terms = self._terms(batch, evaluated)
            everyone = batch[["model"]].assign(segment=-1, segment_value=self.overall)
            yield _by_group(everyone, terms)
            for i in range(self.segments if evaluated.any() else 0):
                keys = everyone.assign(segment=i, segment_value=batch[f"segment_{i}"])
                yield _by_group(keys[evaluated], terms[:, evaluated])

    def _terms(self, batch: pd.DataFrame, evaluated: Array) -> Array:
        """One row for each sum, and one column for each user."""
        numbers = flatten(batch["numbers"].to_numpy()).reshape(len(batch), -1).T.astype(float, "C")
        terms, metrics = [], len(self.roots)
        fractions = numbers[: 2 * metrics].reshape(metrics, 2, len(batch))
        for (x, y), root in zip(fractions, self.roots, strict=True):
            defined = evaluated & ~np.isnan(x)
            x, y = np.where(defined, x, 0), np.where(defined, y, 0)
            r = np.divide(x, y, out=np.zeros(len(x)), where=y != 0)
            r = np.sqrt(r) if root else r
            terms += [defined, r, r * r, x, y, x * x, y * y, x * y]
        return np.array([*terms, *numbers[2 * metrics :]], float)


def _by_group(keys: pd.DataFrame, terms: Array) -> pd.DataFrame:
    group = keys.groupby(["model", "segment_value"], sort=False).ngroup().to_numpy()
    order = np.argsort(group, kind="stable")
    starts = runs(group[order]).starts
    sums = np.add.reduceat(terms[:, order] if len(starts) > 1 else terms, starts, axis=1)
    return keys.iloc[order[starts]].assign(sums=sums.T.tolist())
