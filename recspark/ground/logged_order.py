"""Whether a model wins on a log by repeating the order in which the items were shown.

Users click what stands high, so a ranking metric on such a log rewards the logging ranker's order.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from recspark.aggregators.base import Aggregator
from recspark.aggregators.by_item import one_row
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.ground.base import CLEAR, GroundTest
from recspark.metrics import Metric, parse_metrics
from recspark.metrics.ranking import discounts
from recspark.metrics.registry import MAX_K
from recspark.metrics.spec import MetricSpec
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.spec.tables import Doubt

_NEARER = 0.01
"""On a scale from a random order (0) to the logged one (1), a smaller gap explains no lead."""


def _is_biased(metric: Metric, spec: MetricSpec) -> bool:
    """Whether a metric rewards an order, and does not itself correct for the positions."""
    corrects = "by" in metric.definition.takes and metric.options.get("by") != "popularity"
    return (metric in spec.of_order or metric in spec.pooled) and not corrects


@dataclass(eq=False)
class LoggedOrder(GroundTest):
    """How near each model's order is to the logged one, and how near an exact copy would be.

    The last sum is of the squared differences between the two models, for the standard error.
    """

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        for contest in run.contests if "slot" in run.truth.read_as else ():
            if run.have_orders(contest.pair) and _is_biased(contest.metric, run.spec):
                yield cls(contest)

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        first, second = self.sides(batch)
        both = first.ranked.served & second.ranked.served
        (near, of_copy), (rival_near, _) = _nearness(first), _nearness(second)
        sums = (part[both].sum() for part in (near, rival_near, of_copy, (near - rival_near) ** 2))
        yield one_row(*sums)

    def doubts(self, total: Sums, evidence: Mapping[str, Evidence]) -> Iterator[Doubt]:
        *nearness, of_copy, squares = total.values[0]
        (far, loser), (near, winner) = sorted(zip(nearness, self.contest.pair, strict=True))
        if near - far > max(_NEARER * of_copy, CLEAR * math.sqrt(squares)) > 0:
            yield Doubt(
                f"But {winner} is nearer to the order that users were shown: {near / of_copy:.2f}, "
                f"where a random order has 0, a copy 1 and {loser} {far / of_copy:.2f}. Users "
                f"click what stands high, so {self.contest.metric.label} favours it. Put the gate "
                "on pbm@k, which corrects for the positions.",
                favours=winner,
            )


def _nearness(values: ModelValues) -> tuple[Array, Array]:
    """`(lists,)` each: the covariance of the model's and the log's discounts, and a copy's."""
    context = values.context
    rows = context.usable("truth")
    logged = 1 / np.log2(np.maximum(np.nan_to_num(rows.columns["slot"], nan=np.inf), 1) + 1)
    columns = {"item": rows.columns["item"], "code": rows.columns["code"], "value": logged}
    # Every logged item is ranked as if it were relevant, with its position's discount as its grade.
    rules = replace(context.spec.conventions, min_relevance=None, gain="linear")
    spec = MetricSpec(parse_metrics("mrr"), rules)
    as_truth = context.derive({"truth": replace(rows, columns=columns)}, spec=spec)
    ranks = values.ranker.rank(as_truth).relevant_ranks

    owner, hits = ranks.shape.owner, ranks.hits
    centred = ranks.grade - (ranks.total_gain / np.maximum(ranks.relevant, 1))[owner]
    own = hits.total(centred[hits.source] * discounts(ranks, MAX_K) / hits.tied)
    return own, np.bincount(owner, centred * ranks.grade, len(own))
