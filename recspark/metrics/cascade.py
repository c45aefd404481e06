"""Expected reciprocal rank: a user goes down the list, and stops at an item that satisfies them."""

import numpy as np

from recspark.core.ragged import Array, Ragged, run_starts, spans
from recspark.core.relevant_ranks import RelevantRanks
from recspark.metrics.registry import Fraction, metric
from recspark.spec.errors import InputError

_SLOTS_AT_ONCE = 1_000_000


@metric("err", takes=("max_grade",))
def expected_reciprocal_rank(ranks: RelevantRanks, k: int, max_grade: float = 4) -> Fraction:
    """The expected 1 / rank at which the user is satisfied (Chapelle and others, 2009).

    ERR@k = sum(s(r) / r * product(1 - s(i) for i < r)) over the ranks r up to k, where an item
    satisfies with the probability s = (2^grade - 1) / 2^max_grade.
    """
    grade = ranks.gain if ranks.conventions.gain == "binary" else ranks.grade
    if (highest := grade.max(initial=0)) > max_grade:
        raise InputError(
            f"The truth has the grade {highest:g}, above err's max_grade of {max_grade:g}. Name "
            f"the highest grade of your scale, as in err[max_grade={np.ceil(highest):.0f}]@{k}."
        )
    hits = ranks.hits
    values = np.zeros(len(ranks.relevant))
    unsatisfied = 1 - np.exp2(grade[hits.source] - max_grade) + np.exp2(-max_grade)
    reached = hits.shape.cumprod(np.where(hits.shape.position == 0, 1, np.roll(unsatisfied, 1)))
    slots = hits.slots(k)
    ties = np.flatnonzero(run_starts(hits.shape.owner, hits.above) & (slots > 0))
    ties = ties[np.argsort(-hits.relevant_tied[ties], kind="stable")]
    for some in spans(slots[ties], _SLOTS_AT_ONCE):
        first = ties[some]
        shape = Ragged(slots[first])
        stops = _stop_probabilities(
            shape,
            tied=hits.tied[first],
            relevant=hits.relevant_tied[first],
            first=first,
            unsatisfied=unsatisfied,
        )
        hit = first[shape.owner]
        worth = reached[hit] * stops / (hits.above[hit] + shape.position + 1)
        values += np.bincount(hits.shape.owner[hit], worth, len(values))
    return values, 1


def _stop_probabilities(
    slots: Ragged, *, tied: Array, relevant: Array, first: Array, unsatisfied: Array
) -> Array:
    """For each slot of each tie, the probability that a user who reaches the tie stops there.

    `tied`, `relevant` and `first` are `(ties,)`: the numbers of items and of hits, and the index of
    the first hit. `unsatisfied` is `(hits,)`: the probability of going on after the hit.

    The ties come with the most hits first. Each starts as its other items alone, and takes in its
    hits one by one: the n-th item is among the first j slots with the probability j / n.
    """
    passed = np.ones(len(slots.owner))
    starts_tie = slots.position == 0
    ends = slots.starts + slots.lengths
    for step in range(int(relevant[0])):
        end = ends[np.count_nonzero(relevant > step) - 1]
        tie = slots.owner[:end]
        among = np.minimum((slots.position[:end] + 1) / (tied[tie] - relevant[tie] + step + 1), 1)
        before = np.where(starts_tie[:end], 1, np.roll(passed[:end], 1))
        passed[:end] += among * (unsatisfied[first[tie] + step] * before - passed[:end])
    return np.asarray(np.maximum(np.where(starts_tie, 1, np.roll(passed, 1)) - passed, 0))
