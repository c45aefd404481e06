"""Each user's part in the error of a pooled AUC. That takes the curve, and so a second pass."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from recspark.aggregators.pooled import ListTotals, OnCurve, flip_negatives, joined
from recspark.core.groups import Group, Groups
from recspark.core.ragged import Array, stable_order
from recspark.core.sums import Sums
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues
from recspark.rankers.ranker import ScoreCounts
from recspark.stats.auc import Influence, summands

_STEPS, _STEPS_A_MODEL = 256, 100_000


@dataclass(frozen=True)
class Steps:
    """A group's curve, coarsened to a bounded number of steps."""

    scores: Array
    """`(steps,)`: the step's lowest score, ascending."""
    counts: Array
    """`(steps, 2)`: its numbers of relevant and of other scores."""

    def find(self, scores: Array) -> Array:
        """Each score's step, from 1. Step 0 is for the candidates without a score."""
        return np.searchsorted(self.scores[1:], scores, "right") + 1


def steps_of(stretches: Sums) -> dict[Group, Steps]:
    """Coarsen the total of `Curves` into the `Steps` of each group."""
    models = [label[0] for label in stretches.labels]
    groups = Counter(models)
    parts = [np.clip(_STEPS_A_MODEL // groups[model], 8, _STEPS) for model in models]
    return {
        group: Steps(scores=flip_negatives(keys).view(np.float64), counts=values[:, :2].copy())
        for group, keys, values in joined(stretches, np.array(parts)).by_group()
    }


@dataclass(eq=False)
class Influences(OnCurve):
    """Adds up the sums that `auc_interval` takes, for each group and by the metric's number."""

    steps: Mapping[Group, Steps]
    ranks: Mapping[Group, ListTotals]
    unscored: Sequence[bool]
    """For each metric, whether candidates without a score tie for last."""

    precision: Sequence[bool] = ()
    """For each metric, whether it is the area under the curve of precision."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for model, values in batch.models.items():
            context = values.context
            pooled, parts = values.curve(of_predictions=self.of_predictions)
            columns = [(part.lists, part.score, part.relevant, part.other) for part in parts]
            scores = ScoreCounts(*map(np.concatenate, zip(*columns, strict=True)))
            for number, names, codes in context.groups.levels():
                terms = np.zeros((3, len(self.unscored), len(codes)))
                for code, entries in enumerate(_indices_by_code(codes[scores.lists], len(names))):
                    group = (model, number, names[code])
                    lists = np.flatnonzero(pooled & (codes == code))
                    if len(lists) and group in self.steps:
                        own = _take(scores, entries) if len(names) > 1 else scores
                        terms[..., lists] = self._terms(group, values, lists, own)
                members = Groups.of_level(number, names, codes).members(pooled)
                weighted = list(terms * context.weights)
                for users, sums, _ in context.user_sums(("influence", model), members, weighted):
                    yield from users.sums(model, summands(*sums))

    def _terms(self, group: Group, values: ModelValues, lists: Array, scores: ScoreCounts) -> Array:
        """`(3, metrics, lists)`: the arguments of `summands` for one group's lists."""
        steps, totals = self.steps[group], self.ranks[group]
        ranks = values.relevant_ranks
        size = len(values.evaluated)
        step = steps.find(scores.score)
        pool_by_step = np.zeros(len(steps.scores) + 1)
        pool = values.ranked.pool_scores
        if pool is not None:
            pool_by_step[1:] = np.diff([0, *np.searchsorted(pool, steps.scores[1:]), len(pool)])
        hits = np.bincount(scores.lists, scores.relevant, size)
        others = np.bincount(scores.lists, scores.other, size) + pool_by_step.sum()

        by_metric = []
        for unscored, precision in zip_longest(self.unscored, self.precision):
            lowest_step = (totals.unscored_relevant, totals.unscored_other) if unscored else (0, 0)
            counts = np.vstack([lowest_step, steps.counts])
            influence_of = Influence.of_precision if precision else Influence.of
            by_step = influence_of(counts[:, 0], counts[:, 1] + totals.pools * pool_by_step)
            by_score = scores.relevant * by_step.relevant[step] + scores.other * by_step.other[step]
            influence = np.bincount(scores.lists, by_score, size) + pool_by_step @ by_step.other
            last_relevant = ranks.unscored_relevant if unscored else 0
            last_other = ranks.unscored_other if unscored else 0
            influence += last_relevant * by_step.relevant[0] + last_other * by_step.other[0]
            terms = influence, hits + last_relevant, others + last_other
            by_metric.append([term[lists] for term in terms])
        return np.array(by_metric).swapaxes(0, 1)


def _indices_by_code(codes: Array, count: int) -> list[Array]:
    """For each code below `count`, the indices at which it occurs."""
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(stable_order(codes, count), ends[:-1])


def _take(scores: ScoreCounts, entries: Array) -> ScoreCounts:
    return ScoreCounts(
        lists=scores.lists[entries],
        score=scores.score[entries],
        relevant=scores.relevant[entries],
        other=scores.other[entries],
    )
