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
from recspark.rankers.evaluated import EvaluatedBatch

_SHARD_SHIFT = 47
"""A shard has the scores that share their sign, exponent and next five bits."""
_PARTS, _PARTS_A_MODEL = 32, 2048
"""The stretches that a range of keys shrinks to: for one group, and for all of a model's."""


class Curve(NamedTuple):
    """A group's scored rows: how many of each kind, and how their pairs came out."""

    relevant: float = 0
    other: float = 0
    won: float = 0
    error: float = 0
    """The most by which binning can have changed `won`."""


class Ranks(NamedTuple):
    """Sums over a group's pooled lists, which complete its curve."""

    ranked: float = 0
    lists_with_scores: float = 0
    unscored_relevant: float = 0
    unscored_other: float = 0
    pools: float = 0
    """The lists that also have a whole pool's scores, and the number of those scores."""
    pool_scores: float = 0
    beaten_in_pool: float = 0
    """How many scores of one pool the relevant scores beat, with half for a tie."""
    lists: float = 0
    users_with_scores: float = 0
    users: float = 0


def pooled_auc(curve: Curve, ranks: Ranks, *, unscored: bool) -> tuple[float | None, float | None]:
    """The AUC, perhaps with the `unscored` candidates tied for last, and its error bound."""
    last = (ranks.unscored_relevant, ranks.unscored_other) if unscored else (0, 0)
    pairs = (curve.relevant + last[0]) * (curve.other + ranks.pool_scores + last[1])
    won = curve.won + ranks.pools * ranks.beaten_in_pool + (curve.relevant + last[0] / 2) * last[1]
    return (won / pairs, curve.error / pairs) if pairs else (None, None)


def score_keys(scores: Array) -> Array:
    """Integers that sort as the scores do."""
    return flip_negatives((scores.astype(np.float64) + 0.0).view(np.int64))


def flip_negatives(bits: Array) -> Array:
    """From a float's bits to its key, and back."""
    return np.asarray(bits ^ (bits >> 63) & (2**63 - 1))


@dataclass(eq=False)
class OnCurve(Accumulator[EvaluatedBatch]):
    """An accumulator of one of the two pooled curves. See `ModelValues.curve`."""

    of_predictions: bool = field(default=False, kw_only=True)


class Curves(OnCurve):
    """For each score, the relevant items, the others, and the others if the score is a bin."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            _, scores = values.curve(of_predictions=self.of_predictions)
            for lists, score, relevant, other, binned in scores:
                groups, weights = values.context.groups, values.context.weights[lists, None]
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
    """At most so many `parts` for each group, of about equal shares of both kinds of score.

    Within a part, relevant scores also beat the others of all lower stretches.
    """
    if not len(stretches):
        return stretches
    groups, values = runs(stretches.group), stretches.values.copy()
    sizes = np.abs(values[:, :2])
    totals = np.maximum(np.add.reduceat(sizes, groups.starts), 1e-300)
    shares = (sizes / totals[groups.owner]).sum(axis=1)
    middle = _before(shares, groups) + shares / 2
    most = parts[stretches.group]
    part = np.floor(middle / np.add.reduceat(shares, groups.starts).clip(1)[groups.owner] * most)
    few = groups.lengths[groups.owner] <= most
    pieces = runs(stretches.group, np.where(few, groups.position, np.minimum(part, most - 1)))
    values[:, 2] += values[:, 0] * _before(values[:, 1], pieces)
    first = pieces.starts
    sums = np.add.reduceat(values, first)
    return Sums(stretches.labels, stretches.group[first], stretches.key[first], sums)


def _before(values: Array, shape: Ragged) -> Array:
    """The sum of the earlier values of each one's row."""
    before = np.cumsum(values) - values
    return np.asarray(before - before[shape.starts][shape.owner])


class RankSums(OnCurve):
    """The `Ranks` of each group."""

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        for name, values in batch.models.items():
            placed, pool = values.relevant_ranks, values.ranked.pool_scores
            context, size = values.context, 0 if pool is None else len(pool)
            members = context.groups.members(values.curve(of_predictions=self.of_predictions)[0])
            each = [placed.unscored_relevant, placed.unscored_other, pool is not None, size, 0]
            each = [placed.scored, placed.scored > 0, *(term * context.weights for term in each)]
            terms = [np.asarray(term)[None] for term in (*each, np.ones(len(placed.scored)))]
            for users, own, _ in context.user_sums(("ranks", name), members, terms):
                yield from users.sums(name, [*own, own[1] > 0, own[-1] > 0])
            for lists, score, relevant, *_ in values.ranked.scores() if pool is not None else ():
                assert pool is not None
                hit = relevant > 0
                sums = np.zeros((hit.sum(), len(Ranks._fields)))
                beaten = sum(np.searchsorted(pool, score[hit], s) for s in ("left", "right")) / 2
                sums[:, Ranks._fields.index("beaten_in_pool")] = (
                    beaten * context.weights[lists[hit]]
                )
                key, groups = np.zeros(len(sums), np.int64), context.groups
                yield from groups.sums(name, groups.stratum[lists[hit]], key, sums)

    def result(self, total: Sums) -> dict[Group, Ranks]:
        """Those of each group that has a user."""
        return {group: Ranks(*values[0].tolist()) for group, _, values in total.by_group()}
