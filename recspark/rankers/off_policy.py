"""The logged rows of a batch under one model: what every off-policy estimate is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recspark.core.batch import Rows
from recspark.core.ragged import Array, find
from recspark.metrics import Metric
from recspark.rankers.context import BatchContext
from recspark.rankers.probabilities import (
    TOLERANCE,
    ActionProbabilities,
    OrderProbabilities,
    StochasticRanker,
    slots_of,
)
from recspark.rankers.ranker import Ranker
from recspark.spec.errors import InputError

PREDICTED = "predicted_rewards"


def propensities(values: Array) -> Array:
    """The values, unless one is no chance."""
    if len(odd := values[~((values > 0) & (values <= 1))]):
        what = "is missing" if np.isnan(odd[0]) else f"is {odd[0]:g}"
        raise InputError(
            f"A propensity {what} (in the column that columns.propensity names). It is the chance "
            "of a row that did occur, and so above 0 and at most 1. Fix or filter such rows."
        )
    return values


def observed_chances(context: BatchContext, by: str) -> Array:
    """Each relevant item's chance of being observed. Of several rows, the highest counts."""
    rows = context.usable("truth")
    rows = rows.where(find(context.relevant.keys, context.keys(rows)) >= 0)
    rows = rows.where(rows.columns["value"] > 0) if "value" in rows.columns else rows
    if by == "propensity":
        return context.set_of(rows, propensities(rows.columns["propensity"])).values
    slots, known = slots_of(rows.columns, "The truth"), context.spec.examination
    used, index = np.unique(slots, return_inverse=True)
    if lacking := set(used.tolist()) - set(known):
        raise InputError(f"The truth has the position {min(lacking)}, which examination lacks.")
    return context.set_of(rows, np.array([known[slot] for slot in used.tolist()])[index]).values


@dataclass(frozen=True)
class ReweightedLog:
    """Every logged row counts, also a repeated one."""

    context: BatchContext
    ranker: Ranker

    @property
    def rows(self) -> Rows:
        """The log."""
        return self.context.rows("truth")

    @cached_property
    def slots(self) -> Array:
        """Each row's position."""
        return slots_of(self.rows.columns, "The log")

    @cached_property
    def chances(self) -> ActionProbabilities | None:
        """The model as a policy. None is the logging policy."""
        if isinstance(self.ranker, StochasticRanker):
            return self.ranker.probabilities(self.context)
        depth = int(self.slots.max(initial=1))
        return (
            OrderProbabilities(self.ranker, self.context, depth) if self.ranker.has_order else None
        )

    @cached_property
    def weights(self) -> Array:
        """For each row, the model's chance of showing it over the logging policy's."""
        logged = propensities(self.rows.columns["propensity"])
        chance = self.chances.of(self.rows)(self.slots) if self.chances else logged
        return np.asarray(chance / logged)

    @cached_property
    def rewards(self) -> Array:
        """Each logged row's reward."""
        if np.isnan(rewards := self.rows.columns["value"]).any():
            raise InputError("The log has a row whose reward is missing or infinite. Fill it in.")
        return np.asarray(rewards)

    @cached_property
    def row_weights(self) -> Array:
        """Each row's sampling weight, from `columns.weight`, over that of its list."""
        return self.context.relative_weights(self.rows.shape.owner, self.rows.columns.get("weight"))

    def fractions(self, metrics: Sequence[Metric]) -> Array:
        """The numerators and the denominators, each by metric and list, with the lists' weights."""
        owner, size, found = self.rows.shape.owner, len(self.context.batch), []
        for metric in metrics:
            name = metric.name if self.chances else "ips"
            clip = float(metric.options.get("clip", np.inf))
            weights = np.minimum(self.weights, clip) if self.chances else self.weights
            x = weights * self.rewards
            if name in ("dm", "dr"):
                expected, predicted = self._predictions
                x = expected if name == "dm" else expected + self._corrections(weights, predicted)
            x = x * self.row_weights
            y = self.row_weights * weights if name == "snips" else self.row_weights
            found.append([np.bincount(owner, x, size), np.bincount(owner, y, size)])
        return np.asarray(np.swapaxes(found, 0, 1) * np.nan_to_num(self.context.weights))

    def _corrections(self, weights: Array, predicted: Array) -> Array:
        return np.where(weights > 0, weights * (self.rewards - predicted), 0)

    @cached_property
    def _predictions(self) -> tuple[Array, Array]:
        """For each row, the predicted reward of what the model shows, and that of its own item."""
        assert self.chances is not None
        table, lists = self.context.rows(PREDICTED), self.rows.shape.owner
        keys, logged = self.context.keys(table), self.context.keys(self.rows)
        order, chance = np.argsort(keys), self.chances.of(table)
        at = slots_of(table.columns, PREDICTED) if "slot" in table.columns else None
        if not np.isfinite(values := table.columns["value"]).all():
            raise InputError(f"{PREDICTED} has a reward that is missing or infinite.")
        expected, predicted, mass = np.zeros((3, len(lists)))
        for slot in np.unique(self.slots).tolist():
            own, here = order if at is None else order[at[order] == slot], self.slots == slot
            if (keys[own][1:] == keys[own][:-1]).any():
                raise InputError(f"{PREDICTED} has an item twice for one list and position.")
            shown, owner = chance(np.full(len(keys), slot))[own], table.shape.owner[own]
            for result, part in ((mass, shown), (expected, shown * values[own])):
                result[here] = np.bincount(owner, part, len(self.context.batch))[lists[here]]
            predicted[here] = np.append(values[own], 0)[find(keys[own], logged[here])]
        if (self.chances.fills(lists, self.slots) - mass > 2 * TOLERANCE).any():
            raise InputError(
                f"{PREDICTED} lacks items that a model would show. dm and dr need a reward for "
                "each of them, for every logged user or request."
            )
        return expected, predicted
