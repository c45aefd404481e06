"""Whether two models serve the same users at all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from recspark.aggregators.base import Aggregator
from recspark.aggregators.by_item import one_row
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence
from recspark.core.sums import Sums
from recspark.ground.base import GroundTest
from recspark.ground.comparisons import unserved
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.spec.tables import Doubt
from recspark.stats.intervals import ENOUGH_USERS


@dataclass(eq=False)
class SharedUsers(GroundTest):
    """For each of the two models, the lists that it serves, and those that only it serves."""

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        for contest in run.contests:
            if run.have_orders(contest.pair):
                yield cls(contest)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        sides, counts = self.sides(batch), []
        for own, other in (sides, sides[::-1]):
            served = own.ranked.served & own.has_value
            counts += [served.sum(), (served & unserved(other)).sum()]
        yield one_row(*counts)

    def doubts(self, total: Sums, evidence: Mapping[str, Evidence]) -> Iterator[Doubt]:
        model, rival = self.contest.pair
        served, alone, served_by_rival, rival_alone = map(int, total.values[0])
        if 2 * alone <= served:
            return
        noun = "requests" if evidence[model].run.has_requests else "users"
        found = (
            f"But {model} serves {served:,} {noun} and {rival} {served_by_rival:,}, with only "
            f"{served - alone:,} in common."
        )
        if 2 * rival_alone > served_by_rival:
            yield Doubt(
                f"{found} Each scores 0 on the other's, as with the arms of an A/B test, so the "
                f"one with more {noun} wins. Let both models make lists for the same {noun}."
            )
        elif served - alone < ENOUGH_USERS:
            yield Doubt(f"{found} That is too few to tell which is better.", favours=model)
