"""What a run asks of its pass for off-policy estimates, and for the checks on their weights."""

from collections.abc import Iterator

import numpy as np

from recspark.aggregators.off_policy import Rewards
from recspark.checks.weights import LargestWeight, Support, WeightSums, weight_rows
from recspark.core.sums import Accumulator
from recspark.models.passes import Passes, Totals
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.tables import CheckRow


class Replaying:
    """The accumulators of one objective. Weights are the same for all, so the first checks them."""

    def __init__(self, run: Passes, objective: int) -> None:
        metrics, models = run.spec.off_policy, run.data.inputs.models
        self.rewards = Rewards(metrics, run.segments, run.replayed)
        self.checked = [name for name in run.replayed if models[name].control != "logged"]
        self.checked *= bool(metrics) and not objective
        self.checks = WeightSums(self.checked), LargestWeight(self.checked), Support(self.checked)
        self.accumulators: list[Accumulator[EvaluatedBatch]] = [self.rewards] if metrics else []
        self.accumulators += self.checks if self.checked else ()

    def rows(self, totals: Totals) -> Iterator[CheckRow]:
        """The rows of `checks`."""
        for number, name in enumerate(self.checked):
            sums, weights, support = (totals[accumulator] for accumulator in self.checks)
            bits = next(keys for model, keys, _ in weights.by_group() if model == name)
            largest = float(bits.view(np.float64).max())
            yield from weight_rows(name, sums, largest, float(support.values[0, number]))
