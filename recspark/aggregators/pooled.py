"""AUC over all of a group's scores, without bringing them to one place.

Each distinct score is a key. A range of keys shrinks to a few stretches, each with its numbers of
relevant and other scores, and the pairs won inside it. Only the stretches meet.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recspark.core.groups import Group
from recspark.core.ragged import Array, Ragged, runs
from recspark.core.sums import Accumulator, Sums
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues

_SHARD_SHIFT = 47
"""A shard has the scores that share their sign, exponent and next five bits."""
_PARTS, _PARTS_A_MODEL = 32, 2048
"""The stretches that a range of keys shrinks to: for one group, and for all of a model's."""


class Curve(NamedTuple):
    """The totals of a group's ROC curve: its relevant and other scores, and the pairs won."""

    relevant: float = 0
    other: float = 0
    won: float = 0
    """The (relevant, other) pairs in the right order, with half for a tie."""
    error: float = 0
    """The most by which binning can have changed `won`."""


class ListTotals(NamedTuple):
    """Sums over a group's pooled lists: what its AUC needs beyond the `Curve`."""

    ranked: float = 0
    lists_with_scores: float = 0
    unscored_relevant: float = 0
    unscored_other: float = 0
    pools: float = 0
    """The number of lists that have a whole pool's scores as well, as under a baseline."""
    pool_scores: float = 0
    """The number of those scores, over all such lists."""
    beaten_in_pool: float = 0
    """How many scores of one pool the relevant scores beat, with half for a tie."""
    lists: float = 0
    users_with_scores: float = 0
    users: float = 0


def pooled_auc(
    curve: Curve, ranks: ListTotals, *, unscored: bool
) -> tuple[float | None, float | None]:
    """The AUC, perhaps with the `unscored` candidates tied for last, and its error bound."""
    last_relevant = ranks.unscored_relevant if unscored else 0
    last_other = ranks.unscored_other if unscored else 0
    pairs = (curve.relevant + last_relevant) * (curve.other + ranks.pool_scores + last_other)
    won_against_last = (curve.relevant + last_relevant / 2) * last_other
    won = curve.won + ranks.pools * ranks.beaten_in_pool + won_against_last
    return (won / pairs, curve.error / pairs) if pairs else (None, None)


def score_keys(scores: Array) -> Array:
    """Integers that sort as the scores do."""
    return flip_negatives((scores.astype(np.float64) + 0.0).view(np.int64))


def flip_negatives(bits: Array) -> Array:
    """Turn the bits of float64 scores into keys that sort alike, or such keys back into bits."""
    return np.asarray(bits ^ (bits >> 63) & (2**63 - 1))


@dataclass(eq=False)
class OnCurve(Accumulator[EvaluatedBatch]):
    """An accumulator of one of the two pooled curves. See `ModelValues.curve`."""

    of_predictions: bool = field(default=False, kw_only=True)


class Curves(OnCurve):
    """Builds each group's pooled curve.

    A batch adds three counts for each score: the relevant items, the others, and the others again
    if the score stands for a bin. `shrink` turns those into stretches with the columns of `Curve`.
    """

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            _, scores = values.curve(of_predictions=self.of_predictions)
            for lists, score, relevant, other, binned in scores:
                groups = values.context.groups
                weights = values.context.weights[lists, None]
                counts = np.column_stack([relevant, other, other * binned]) * weights
                yield from groups.sums(name, groups.stratum[lists], score_keys(score), counts)

    def shard(self, keys: Array) -> Array:
        return keys >> _SHARD_SHIFT

    def shrink(self, total: Sums) -> Sums:
        relevant, other, binned = total.values.T
        ties = np.column_stack([relevant, other, relevant * other / 2, relevant * binned / 2])
        groups = Counter(label[0] for label in total.labels)
        parts = [np.clip(_PARTS_A_MODEL // groups[label[0]], 1, _PARTS) for label in total.labels]
        return joined(Sums(total.labels, total.group, total.key, ties), np.array(parts))

    def result(self, total: Sums) -> dict[Group, Curve]:
        """The curve of each group that has scores."""
        whole = joined(total, np.ones(len(total.labels))).by_group()
        return {group: Curve(*values[0].tolist()) for group, _, values in whole}


def joined(stretches: Sums, parts: Array) -> Sums:
    """Merge each group's adjacent stretches into at most `parts`, which is `(groups,)`.

    The parts have about equal shares of both kinds of score. Within a part, relevant scores also
    beat the others of all lower stretches.
    """
    if not len(stretches):
        return stretches
    groups = runs(stretches.group)
    values = stretches.values.copy()
    sizes = np.abs(values[:, :2])
    totals = np.maximum(np.add.reduceat(sizes, groups.starts), 1e-300)
    shares = (sizes / totals[groups.owner]).sum(axis=1)
    middle = _sum_before(shares, groups) + shares / 2
    most = parts[stretches.group]
    part = np.floor(middle / np.add.reduceat(shares, groups.starts).clip(1)[groups.owner] * most)
    few = groups.lengths[groups.owner] <= most
    pieces = runs(stretches.group, np.where(few, groups.position, np.minimum(part, most - 1)))
    relevant, other, won, _ = values.T
    won += relevant * _sum_before(other, pieces)  # Writes to `values`.
    first = pieces.starts
    sums = np.add.reduceat(values, first)
    return Sums(stretches.labels, stretches.group[first], stretches.key[first], sums)


def _sum_before(values: Array, shape: Ragged) -> Array:
    """The sum of the earlier values of each one's row."""
    before = np.cumsum(values) - values
    return np.asarray(before - before[shape.starts][shape.owner])


class ListSums(OnCurve):
    """Adds up the `ListTotals` of each group."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            yield from self._list_counts(name, values)
            if values.ranked.pool_scores is not None:
                yield from self._beaten_in_pool(name, values, values.ranked.pool_scores)

    def _list_counts(self, model: str, values: ModelValues) -> Iterator[Sums]:
        """All fields but `beaten_in_pool`."""
        context, ranks = values.context, values.relevant_ranks
        pool = values.ranked.pool_scores
        on_curve, _ = values.curve(of_predictions=self.of_predictions)
        members = context.groups.members(on_curve)
        by_list = {
            "ranked": ranks.scored,
            "lists_with_scores": ranks.scored > 0,
            "unscored_relevant": ranks.unscored_relevant * context.weights,
            "unscored_other": ranks.unscored_other * context.weights,
            "pools": (pool is not None) * context.weights,
            "pool_scores": (0 if pool is None else len(pool)) * context.weights,
            "beaten_in_pool": 0 * context.weights,
            "lists": np.ones(len(ranks.scored)),
        }
        terms = [term[None] for term in by_list.values()]
        for users, sums, _ in context.user_sums(("ranks", model), members, terms):
            by_user = dict(zip(by_list, sums, strict=True))
            by_user["users_with_scores"] = by_user["lists_with_scores"] > 0
            by_user["users"] = by_user["lists"] > 0
            yield from users.sums(model, [by_user[name] for name in ListTotals._fields])

    def _beaten_in_pool(self, model: str, values: ModelValues, pool: Array) -> Iterator[Sums]:
        """The field `beaten_in_pool`, given the pool's ascending scores."""
        groups, weights = values.context.groups, values.context.weights
        for counts in values.ranked.scores():
            is_hit = counts.relevant > 0
            lists, scores = counts.lists[is_hit], counts.score[is_hit]
            below = np.searchsorted(pool, scores, "left")
            up_to = np.searchsorted(pool, scores, "right")
            sums = np.zeros((len(lists), len(ListTotals._fields)))
            sums[:, ListTotals._fields.index("beaten_in_pool")] = (
                (below + up_to) / 2 * weights[lists]
            )
            yield from groups.sums(
                model, groups.stratum[lists], np.zeros(len(sums), np.int64), sums
            )

    def result(self, total: Sums) -> dict[Group, ListTotals]:
        """The `ListTotals` of each group that has a user."""
        return {group: ListTotals(*values[0].tolist()) for group, _, values in total.by_group()}
