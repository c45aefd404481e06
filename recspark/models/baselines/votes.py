"""Add up the votes of a neighbour baseline in the tasks, where a list's rows are together."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recspark.core.ragged import Ragged, run_starts
from recspark.models.baselines.ranker import OrderRanker
from recspark.rankers.context import BatchContext
from recspark.rankers.ranker import Ranked


@dataclass
class VoteRanker(OrderRanker):
    """An item's own score is the sum of its rows' `value`, each times its `vote` if it has one."""

    bound: float = 1
    """The most that the sizes of an item's terms add up to."""

    def rank(self, context: BatchContext) -> Ranked:
        rows = context.rows(self.input_name)
        terms = rows.columns["value"] * rows.columns.get("vote", 1)
        order = rows.shape.argsort(rows.columns["code"])
        is_first = run_starts(context.keys(rows).take(order))
        starts = np.flatnonzero(is_first)
        # As in `fixed_point_sum`, whole numbers give the same sum in any order.
        scale = 2.0 ** (61 - math.frexp(self.bound)[1])
        sums = np.add.reduceat(np.rint(terms.take(order) * scale).astype(np.int64), starts)
        columns = {name: rows.columns[name].take(order[starts]) for name in ("item", "code")}
        summed = replace(
            rows, shape=Ragged(rows.shape.count(starts)), columns=columns | {"value": sums / scale}
        )
        return super().rank(context.derive({self.input_name: summed}))
