"""What the tests of common ground share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from recspark.aggregators.base import Aggregator
from recspark.aggregators.facts import Contest
from recspark.checks.base import Evidence
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.tables import Doubt

CLEAR = 3
"""The standard errors that make a count clear. It is strict, since users' counts are clustered."""


@dataclass(eq=False)
class GroundTest(Aggregator):
    """Adds up counts about one contest, and says from them whether its lead is in doubt."""

    contest: Contest

    def sides(self, batch: EvaluatedBatch) -> tuple[ModelValues, ModelValues]:
        """The values of the gate's model and of its rival."""
        return batch.models[self.contest.model], batch.models[self.contest.against]

    @abstractmethod
    def doubts(self, total: Sums, evidence: Mapping[str, Evidence]) -> Iterable[Doubt]:
        """The doubts that follow from this test's sums, and from each model's counts."""
