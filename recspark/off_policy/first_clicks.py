"""Whether users stop at their first click, which `pbm` assumes that they do not.

Under the position-based model, a list's rows are clicked independently, each with a chance x. A
list then holds ((sum of x)^2 - sum of x^2) / 2 pairs of clicks on average. Users and queries that
differ only raise the mean of the first term, so the square of the mean clicks is a lower bound for
it. The second term is large where one item takes most clicks, so it is estimated for each item.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recspark.aggregators.base import Aggregator
from recspark.aggregators.facts import RunFacts
from recspark.checks.base import Evidence, Found, Reach, check, found_if
from recspark.core.hashing import shard_of
from recspark.core.ragged import Array
from recspark.core.sums import Sums
from recspark.off_policy.position_based_log import position_based_log
from recspark.off_policy.position_checks import is_checked
from recspark.rankers.evaluated import EvaluatedBatch
from recspark.rankers.observed import slots_of

LEAST_SHARE = 0.5
"""Of the expected pairs of clicks, the share that a log must have."""
LEAST_SHARE_IF_FILTERED = 0.01
"""The same for a log with a click in every list. Without the others, it seems to click more."""
LEVEL = 0.001

_LISTS, _ITEMS = "lists", "items"


class Clicks(NamedTuple):
    """A log's sums, from which the pairs of clicks that it should have follow."""

    lists_without_click: float
    pairs: float
    weight: float
    weighted_clicks: float
    weighted_pairs: float
    clicks: float
    looks: float
    """The examination of all rows."""
    squared_chances: float
    """The sum of x^2 over the rows of the items that were shown several times."""
    lone_looks: float
    """The examination of the clicked rows of the items that were shown once."""

    @property
    def expected_pairs(self) -> float:
        """The fewest pairs of clicks within a list that the position-based model would give."""
        if not self.weighted_clicks:
            return 0
        # An item that was shown once is taken to be as attractive as the average one.
        squares = self.squared_chances + self.lone_looks * self.clicks / self.looks
        return max(self.clicks * self.weighted_clicks / self.weight - squares, 0) / 2

    @property
    def are_too_few_pairs(self) -> bool:
        """Whether the pairs fall far short of the expected ones, and beyond chance."""
        from scipy.special import pdtr

        if not self.expected_pairs:
            return False
        share = LEAST_SHARE if self.lists_without_click else LEAST_SHARE_IF_FILTERED
        pairs = self.weighted_pairs / self.weighted_clicks * self.clicks
        return bool(pdtr(pairs, share * self.expected_pairs) < LEVEL)


@dataclass(eq=False)
class ClickPairs(Aggregator):
    """Adds up `Clicks`. A click is a reward above 0 under any objective."""

    model: str
    """Any model with estimates, through which the log is read."""

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        if models := [name for name in run.models if is_checked(run, name)]:
            yield cls(models[0])

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        log, *others = (position_based_log(each.models[self.model]) for each in batch.objectives)
        rows, weights = log.rows, log.sizes
        is_click = np.any([each.rows.columns["value"] > 0 for each in (log, *others)], axis=0)
        clicks = rows.shape.count(is_click)
        pairs = clicks * (clicks - 1) / 2
        without_click = np.count_nonzero((clicks == 0) & (rows.shape.lengths > 0))
        of_lists = [without_click, pairs.sum(), weights.sum(), weights @ clicks, weights @ pairs]
        yield Sums.of(_LISTS, np.zeros(1, np.int64), np.array([of_lists]))

        looks = log.curve.at_logged(slots_of(rows.columns, "The log"))
        codes, items = pd.factorize(rows.columns["item"])
        of_items = np.zeros((len(items), len(of_lists)))
        for column, part in enumerate((is_click, looks, looks**2, None)):
            of_items[:, column] = np.bincount(codes, part, len(items))
        yield Sums.of(_ITEMS, items, of_items)

    def shard(self, keys: Array) -> Array:
        return shard_of(keys) % 8

    def shrink(self, total: Sums) -> Sums:
        """Turn each item's clicks, looks, squared looks and rows into the last four of `Clicks`."""
        parts = []
        for label, _, values in total.by_group():
            sums = values.sum(axis=0) if label == _LISTS else _over_items(values)
            parts.append(Sums.of(label, np.zeros(1, np.int64), sums[None]))
        return Sums.total(parts)

    def result(self, total: Sums) -> Clicks:
        """The sums of the whole log."""
        sums = {label: values[0].tolist() for label, _, values in total.by_group()}
        return Clicks(*sums.get(_LISTS, [0] * 5), *sums.get(_ITEMS, [0] * 4)[:4])


def _over_items(values: Array) -> Array:
    clicks, looks, squared_looks, rows, _ = values.T
    is_lone = rows == 1
    # Two different rows of an item are both clicked at the square of its attraction.
    both_looked_at = np.where(is_lone, 1, looks**2 - squared_looks)
    squares = clicks * (clicks - 1) / both_looked_at @ squared_looks
    return np.array([clicks.sum(), looks.sum(), squares, clicks[is_lone] @ looks[is_lone], 0])


@check("warning", "Users stop at their first click", Reach.EVENTS)
def stops_at_first_click(evidence: Evidence) -> Found | None:
    """Lists hold far fewer pairs of clicks than the position-based model would give them."""
    if not is_checked(evidence.run, evidence.name):
        return None
    aggregator, total = evidence.totals.of(ClickPairs)
    log = aggregator.result(total)
    return found_if(
        log.are_too_few_pairs,
        f"The log has {log.pairs:,.0f} pairs of clicks within a list. If a look depended only on "
        f"the position, it would have about {log.expected_pairs:,.0f} or more.",
        "So users stop at a click, and an item that moves up takes clicks from those below it. pbm "
        "counts those as a gain, and gates on it are inconclusive. Decide by an A/B test.",
    )
