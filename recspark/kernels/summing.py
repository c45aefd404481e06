"""Sum per-user values and counts for every group of users, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recspark.kernels.batches import flatten
from recspark.kernels.ragged import Array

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
            everyone = batch[["model"]].assign(segment=-1, segment_value=self.overall)
            groupings = [_Grouping(everyone, slice(None))]
            for i in range(self.segments if evaluated.any() else 0):
                keys = everyone.assign(segment=i, segment_value=batch[f"segment_{i}"])
                groupings.append(_Grouping(keys[evaluated], evaluated))
            for term in self._terms(batch, evaluated):
                for grouping in groupings:
                    grouping.add(term)
            yield from (grouping.result() for grouping in groupings)

    def _terms(self, batch: pd.DataFrame, evaluated: Array) -> Iterator[Array]:
        """For each sum in turn, what each user adds."""
        numbers = flatten(batch["numbers"].to_numpy()).reshape(len(batch), -1).T
        for i, root in enumerate(self.roots):
            defined = evaluated & ~np.isnan(numbers[2 * i])
            x, y = np.where(defined, numbers[2 * i : 2 * i + 2], 0)
            r = np.divide(x, y, out=np.zeros(len(x)), where=y != 0)
            r = np.sqrt(r) if root else r
            yield from (defined, r, r * r, x, y, x * x, y * y, x * y)
        yield from numbers[2 * len(self.roots) :]


class _Grouping:
    """The sums for one segment, over the users whom `taken` selects."""

    def __init__(self, keys: pd.DataFrame, taken: Array | slice) -> None:
        self._group = keys.groupby(["model", "segment_value"], sort=False).ngroup().to_numpy()
        self._keys = keys.iloc[np.unique(self._group, return_index=True)[1]]
        self._taken = taken
        self._sums: list[Array] = []

    def add(self, term: Array) -> None:
        self._sums.append(np.bincount(self._group, term[self._taken]))

    def result(self) -> pd.DataFrame:
        return self._keys.assign(sums=np.transpose(self._sums).tolist())
