"""The logged rows of a batch under one model: what every off-policy estimate is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.aggregators.base import once
from recspark.core.batch import Rows
from recspark.core.ragged import Array, find
from recspark.io.actions import PREDICTED
from recspark.metrics import Metric
from recspark.off_policy.probabilities import (
    TOLERANCE,
    ActionProbabilities,
    OrderProbabilities,
    StochasticRanker,
)
from recspark.rankers.context import BatchContext
from recspark.rankers.evaluated import ModelValues
from recspark.rankers.observed import propensities, slots_of
from recspark.rankers.ranker import Ranker
from recspark.spec.errors import InputError


@dataclass(frozen=True)
class ReweightedLog:
    """A batch's logged rows, with importance weights from the logging policy to one model.

    Every logged row counts, also a repeated one.
    """

    context: BatchContext
    ranker: Ranker

    @property
    def rows(self) -> Rows:
        """The logged rows."""
        return self.context.rows("truth")

    @property
    def sizes(self) -> Array:
        """`(lists,)`: the number of logged rows, times the list's weight."""
        return np.asarray(self.rows.shape.lengths * np.nan_to_num(self.context.weights))

    @cached_property
    def slots(self) -> Array:
        """`(rows,)`: the position at which the item was shown, from 1."""
        return slots_of(self.rows.columns, "The log")

    @cached_property
    def probabilities(self) -> ActionProbabilities | None:
        """The model's action probabilities. None if the model is the logging policy itself."""
        if isinstance(self.ranker, StochasticRanker):
            return self.ranker.probabilities(self.context)
        depth = int(self.slots.max(initial=1))
        if not self.ranker.has_order:
            return None
        return OrderProbabilities(self.ranker, self.context, depth)

    @cached_property
    def weights(self) -> Array:
        """`(rows,)` importance weights: the model's probability of the row over its propensity."""
        logged = propensities(self.rows.columns["propensity"])
        target = self.probabilities.of(self.rows)(self.slots) if self.probabilities else logged
        return np.asarray(target / logged)

    @cached_property
    def rewards(self) -> Array:
        """`(rows,)`: the logged reward."""
        rewards = self.rows.columns["value"]
        if np.isnan(rewards).any():
            raise InputError("The log has a row whose reward is missing or infinite. Fill it in.")
        return np.asarray(rewards)

    @cached_property
    def row_weights(self) -> Array:
        """`(rows,)`: the sampling weight, from `columns.weight`, over that of the row's list."""
        return self.context.relative_weights(self.rows.shape.owner, self.rows.columns.get("weight"))

    def fractions(self, metrics: Sequence[Metric]) -> Array:
        """`(2, metrics, lists)`: the numerators and denominators, times the lists' weights.

        With the importance weight w, a row adds w * reward to `ips` and `snips`, the policy's
        expected predicted reward to `dm`, and that plus w * (reward - its prediction) to `dr`. The
        denominator counts the rows, or for `snips` adds up w.
        """
        owner = self.rows.shape.owner
        lists = len(self.context.batch)
        fractions = []
        for metric in metrics:
            # For the logging policy, every estimator is the mean logged reward.
            name = metric.name if self.probabilities else "ips"
            clip = float(metric.options.get("clip", np.inf))
            weights = np.minimum(self.weights, clip) if self.probabilities else self.weights
            estimate = weights * self.rewards
            if name == "dm":
                estimate, _ = self._predictions
            elif name == "dr":
                expected, predicted = self._predictions
                estimate = expected + self._corrections(weights, predicted)
            numerator = estimate * self.row_weights
            denominator = self.row_weights * weights if name == "snips" else self.row_weights
            fractions.append(
                [np.bincount(owner, numerator, lists), np.bincount(owner, denominator, lists)]
            )
        return np.asarray(np.swapaxes(fractions, 0, 1) * np.nan_to_num(self.context.weights))

    def _corrections(self, weights: Array, predicted: Array) -> Array:
        return np.where(weights > 0, weights * (self.rewards - predicted), 0)

    @cached_property
    def _predictions(self) -> tuple[Array, Array]:
        """`(rows,)` each: the predicted reward of what the model shows, and of the logged item."""
        assert self.probabilities is not None
        table = self.context.rows(PREDICTED)
        keys = self.context.keys(table)
        by_key = np.argsort(keys)
        probabilities_at = self.probabilities.of(table)
        table_slots = slots_of(table.columns, PREDICTED) if "slot" in table.columns else None
        values = table.columns["value"]
        if not np.isfinite(values).all():
            raise InputError(f"{PREDICTED} has a reward that is missing or infinite.")

        lists = self.rows.shape.owner
        logged_keys = self.context.keys(self.rows)
        size = len(self.context.batch)
        # `covered` is the model's probability of showing an item that has a prediction.
        expected, predicted, covered = np.zeros((3, len(lists)))
        for slot in np.unique(self.slots).tolist():
            logged = self.slots == slot
            entries = by_key if table_slots is None else by_key[table_slots[by_key] == slot]
            slot_keys, slot_values = keys[entries], values[entries]
            if (slot_keys[1:] == slot_keys[:-1]).any():
                raise InputError(f"{PREDICTED} has an item twice for one list and position.")
            probability = probabilities_at(np.full(len(keys), slot))[entries]
            owner = table.shape.owner[entries]
            covered[logged] = np.bincount(owner, probability, size)[lists[logged]]
            expected[logged] = np.bincount(owner, probability * slot_values, size)[lists[logged]]
            predicted[logged] = np.append(slot_values, 0)[find(slot_keys, logged_keys[logged])]
        if (self.probabilities.fills(lists, self.slots) - covered > 2 * TOLERANCE).any():
            raise InputError(
                f"{PREDICTED} lacks items that a model would show. dm and dr need a reward for "
                "each of them, for every logged user or request."
            )
        return expected, predicted


@once
def reweighted_log(values: ModelValues) -> ReweightedLog:
    """A batch's logged rows, reweighted to one model."""
    context = values.given
    if values.context is not context:
        # The model still orders all of its items, but a row without a reward does not count.
        context = context.derive({"truth": context.usable("truth")})
    return ReweightedLog(context, values.ranker)
