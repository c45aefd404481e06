"""Ranking metrics for graded or partly judged truth: ERR, bpref and the mean percentile rank."""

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


@metric("bpref", cut="none", needs="judged")
def bpref(ranks: RelevantRanks) -> Fraction:
    """How seldom an item that was judged not relevant stands above a relevant one.

    As in trec_eval, a hit below n of the N such items counts 1 - min(n, R) / min(N, R). In a tie
    with t of them, each number from 0 to t is equally likely to come first.
    """
    judged = ranks.judged or ranks
    hits = judged.hits
    owner = hits.shape.owner
    is_other = hits.gain == 0
    others_before = np.append(0, np.cumsum(is_other))
    list_start = hits.shape.starts[owner]
    tie_start = list_start + hits.relevant_above
    above = others_before[tie_start] - others_before[list_start]
    orders = others_before[tie_start + hits.relevant_tied] - others_before[tie_start] + 1

    # The mean of min(n, R) over the t + 1 `orders`, in which n counts up from `above`.
    relevant = ranks.relevant[owner]
    uncapped = np.clip(relevant - above, 0, orders)
    lost = (uncapped * (above + (uncapped - 1) / 2) + (orders - uncapped) * relevant) / orders
    most = np.minimum(judged.shape.lengths[owner] - relevant, relevant)
    return hits.total(np.where(is_other, 0, 1 - lost / np.maximum(most, 1))), ranks.relevant


@metric("mean_percentile_rank", cut="none", needs="candidates", lower_is_better=True)
def mean_percentile_rank(ranks: RelevantRanks) -> Fraction:
    """Where the relevant items stand among the candidates, from 0 (first) to 1 (last), by gain.

    MPR = sum(gain * (rank - 1) / (candidates - 1)) / sum(gain) (Hu, Koren and Volinsky, 2008). An
    item that the model did not rank counts 1. It is undefined without a relevant item.
    """
    hits = ranks.hits
    last = np.maximum(ranks.scored + ranks.unscored_relevant + ranks.unscored_other - 1, 1)
    ranked = hits.total(hits.gain * (hits.above + (hits.tied - 1) / 2)) / last
    unranked = np.bincount(ranks.shape.owner, ranks.gain * (ranks.tied == 0), len(ranks.relevant))
    return np.where(ranks.relevant > 0, ranked + unranked, np.nan), ranks.total_gain
