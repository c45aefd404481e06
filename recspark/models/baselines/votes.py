"""Add up the votes of a neighbour baseline in the tasks, where a list's rows are together."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recspark.core.ragged import Array, Ragged, run_starts
from recspark.models.baselines.ranker import OrderRanker
from recspark.rankers.context import BatchContext
from recspark.rankers.ranker import Ranked


def exact_sums(terms: Array, starts: Array, bound: float) -> Array:
    """The sum of each run of terms, whose sizes add up to `bound` at most.

    As in `fixed_point_sum`, they are added as whole numbers, which give one sum in any order.
    """
    scale = 2.0 ** (61 - math.frexp(bound)[1])
    return np.asarray(np.add.reduceat(np.rint(terms * scale).astype(np.int64), starts) / scale)


def rounded(values: Array) -> Array:
    """Keep 12 decimals, so that equal values tie however they were reached."""
    return np.asarray(np.rint(values * 1e12) / 1e12)


@dataclass
class VoteRanker(OrderRanker):
    """An item's own score is the sum of its rows' `value`, each times its `vote` if it has one."""

    bound: float = 1
    """The most that the sizes of an item's terms add up to."""
    mean_in: float | None = None
    """If set, the score is the mean `value`, weighted by `vote`, in units of this."""

    def rank(self, context: BatchContext) -> Ranked:
        rows = context.rows(self.input_name)
        terms = rows.columns["value"] * rows.columns.get("vote", 1)
        order = rows.shape.argsort(rows.columns["code"])
        starts = np.flatnonzero(run_starts(context.keys(rows).take(order)))
        scores = exact_sums(terms.take(order), starts, self.bound)
        if self.mean_in:
            weights = exact_sums(rows.columns["vote"][order], starts, self.bound / self.mean_in)
            scores = rounded(scores / weights / self.mean_in)
        columns = {name: rows.columns[name].take(order[starts]) for name in ("item", "code")}
        summed = replace(
            rows, shape=Ragged(rows.shape.count(starts)), columns=columns | {"value": scores}
        )
        return super().rank(context.derive({self.input_name: summed}))
