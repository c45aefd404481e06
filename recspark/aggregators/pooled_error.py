"""Each user's part in the error of a pooled AUC. That takes the curve, and so a second pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from recspark.aggregators.pooled import OnCurve, Ranks, flip_negatives, joined
from recspark.core.groups import Group, Groups
from recspark.core.ragged import Array, stable_order
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.stats.auc import Influence, summands

_STEPS, _STEPS_A_MODEL = 256, 100_000


@dataclass(frozen=True)
class Steps:
    """A group's curve: the lowest score of each step, and its relevant and other scores."""

    scores: Array
    counts: Array

    def find(self, scores: Array) -> Array:
        """Each score's step, from 1. Step 0 is for the candidates without a score."""
        return np.searchsorted(self.scores[1:], scores, "right") + 1


def steps_of(stretches: Sums) -> dict[Group, Steps]:
    """From the total of `Curves`."""
    models = [label[0] for label in stretches.labels]
    most = {m: np.clip(_STEPS_A_MODEL // models.count(m), 8, _STEPS) for m in set(models)}
    return {
        group: Steps(flip_negatives(keys).view(np.float64), values[:, :2].copy())
        for group, keys, values in joined(stretches, np.array([most[m] for m in models])).by_group()
    }


@dataclass(eq=False)
class Influences(OnCurve):
    """The sums of `auc_interval` for each group, keyed by the metric's number."""

    steps: Mapping[Group, Steps]
    ranks: Mapping[Group, Ranks]
    unscored: Sequence[bool]
    """For each metric, whether candidates without a score tie for last."""

    precision: Sequence[bool] = ()
    """For each metric, whether it is the area under the curve of precision."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for model, values in batch.models.items():
            pooled, parts = values.curve(of_predictions=self.of_predictions)
            context, found = values.context, [part[:4] for part in parts]
            rows = [np.concatenate(column) for column in zip(*found, strict=True)]
            for number, names, codes in context.groups.levels():
                own = codes[rows[0]]
                order = stable_order(own, len(names))
                ends = np.cumsum(np.bincount(own, minlength=len(names)))
                terms = np.zeros((3, len(self.unscored), len(codes)))
                for code, some in enumerate(np.split(order, ends[:-1])):
                    lists = np.flatnonzero(pooled & (codes == code))
                    if len(lists) and (group := (model, number, names[code])) in self.steps:
                        scores = [column[some] for column in rows] if len(names) > 1 else rows
                        terms[..., lists] = self._terms(group, values, lists, *scores)
                members = Groups.of_level(number, names, codes).members(pooled)
                weighted = list(terms * context.weights)
                for users, sums, _ in context.user_sums(("influence", model), members, weighted):
                    yield from users.sums(model, summands(*sums))

    def _terms(self, group: Group, values: ModelValues, lists: Array, *scores: Array) -> Array:
        """The arguments of `summands` by metric and list, from the group's `ScoreCounts`."""
        steps, ranks, placed = self.steps[group], self.ranks[group], values.relevant_ranks
        (owner, score, relevant, other), size = scores, len(values.evaluated)
        step, pool = steps.find(score), np.zeros(len(steps.scores) + 1)
        if (shared := values.ranked.pool_scores) is not None:
            pool[1:] = np.diff([0, *np.searchsorted(shared, steps.scores[1:]), len(shared)])
        hits = np.bincount(owner, relevant, size)
        others = np.bincount(owner, other, size) + pool.sum()
        found = []
        for unscored, precision in zip_longest(self.unscored, self.precision):
            last = (ranks.unscored_relevant, ranks.unscored_other) if unscored else (0, 0)
            counts = np.vstack([last, steps.counts])
            each = (Influence.of_precision if precision else Influence.of)(
                counts[:, 0], counts[:, 1] + ranks.pools * pool
            )
            parts = relevant * each.relevant[step] + other * each.other[step]
            influence = np.bincount(owner, parts, size) + pool @ each.other
            more = unscored * placed.unscored_relevant, unscored * placed.unscored_other
            influence += more[0] * each.relevant[0] + more[1] * each.other[0]
            found.append([term[lists] for term in (influence, hits + more[0], others + more[1])])
        return np.array(found).swapaxes(0, 1)
