"""The baselines and metrics of a request's past as plain loops, from docs/sequences.md."""

import math
from collections import Counter
from statistics import fmean


def scores_of(baseline, pool, past, popularity, transitions):
    """Each item's score, as a tuple. `past` has (when, item) pairs, in order."""
    times = Counter(item for _, item in past)
    latest = {item: when for when, item in past}
    last = past[-1][1] if past else None
    score = {
        "recent": lambda item: (1, latest[item]) if item in latest else (0, popularity[item]),
        "repeat": lambda item: (times[item], popularity[item]),
        "plain_repeat": lambda item: (times[item],),
        "next_item": lambda item: (transitions[last, item], popularity[item]),
    }[baseline]
    return {item: score(item) for item in pool}


def as_numbers(scores):
    levels = sorted(set(scores.values()))
    return {item: levels.index(score) for item, score in scores.items()}


def recall(scores, relevant, k):
    """The mean over all orders of the ties, or None without a relevant item."""

    def chance(item):
        if item not in scores:
            return 0
        above = sum(score > scores[item] for score in scores.values())
        tied = sum(score == scores[item] for score in scores.values())
        return min(max(k - above, 0), tied) / tied

    return fmean(map(chance, relevant)) if relevant else None


def exposure(top, group):
    attention = [1 / math.log2(rank + 1) for rank in range(1, len(top) + 1)]
    of_group = sum(share for share, item in zip(attention, top, strict=True) if item in group)
    return of_group / sum(attention) if top else None
