"""The metrics as slow, obvious loops, straight from docs/metrics.md."""

import itertools
import math
from statistics import fmean


def best_values(rows):
    best = {}
    for item, value in rows:
        best[item] = max(value, best.get(item, -math.inf))
    return best


def clean(scored, truth, seen, conventions):
    """One user's scores by item, and gains by relevant item."""
    gone = set(seen) if conventions.seen in (None, "exclude") else set()
    gain = {"linear": lambda g: g, "binary": lambda g: 1, "exponential": lambda g: 2**g - 1}
    floor = conventions.min_relevance
    scores = {item: score for item, score in best_values(scored).items() if item not in gone}
    gains = {
        item: gain[conventions.gain](grade)
        for item, grade in best_values(truth).items()
        if grade > 0 and (floor is None or grade >= floor) and item not in gone
    }
    return scores, gains


def orders(scores, gains, ties):
    """Every order that the tie rule allows."""
    if ties == "average":
        levels = sorted(set(scores.values()), reverse=True)
        groups = [[item for item in scores if scores[item] == level] for level in levels]
        every = itertools.product(*map(itertools.permutations, groups))
        return [list(itertools.chain(*order)) for order in every]
    if ties.endswith("descending"):
        name = str if ties == "item_text_descending" else lambda item: item
        return [sorted(scores, key=lambda item: (scores[item], name(item)), reverse=True)]
    second = {
        "item_id": lambda item: item,
        "optimistic": lambda item: -gains.get(item, 0),
        "pessimistic": lambda item: gains.get(item, 0),
    }[ties]
    return [sorted(scores, key=lambda item: (-scores[item], second(item)))]


def auc(scores, relevant):
    good = [score for item, score in scores.items() if item in relevant]
    other = [score for item, score in scores.items() if item not in relevant]
    won = sum((a > b) + (a == b) / 2 for a in good for b in other)
    return (won if good and other else math.nan), len(good) * len(other)


def in_order(name, k, order, gains, conventions):
    total = len(gains)
    if name == "r_precision":
        k = total
    elif k is None:
        k = len(order)
    ranks = [rank for rank, item in enumerate(order[:k], 1) if item in gains]
    hits = len(ranks)
    shown = k if conventions.precision_denominator == "k" else min(k, len(order))
    wanted = total if conventions.recall_denominator == "relevant" else min(k, total)
    dcg = sum(gains[order[rank - 1]] / math.log2(rank + 1) for rank in ranks)
    best = sorted(gains.values(), reverse=True)[:k]
    over = {"min_k_relevant": min(k, total), "relevant": total, "hits": hits}
    return {
        "precision": (hits, shown),
        "recall": (hits, wanted),
        "f1": (2 * hits, shown + wanted),
        "hit_rate": (int(hits > 0), 1),
        "mrr": (1 / ranks[0] if ranks else 0, 1),
        "map": (sum(n / rank for n, rank in enumerate(ranks, 1)), over[conventions.ap_denominator]),
        "dcg": (dcg, 1),
        "ndcg": (dcg, sum(gain / math.log2(rank + 1) for rank, gain in enumerate(best, 1))),
        "r_precision": (hits, total),
    }[name]


def fraction(label, scores, gains, conventions):
    """One user's numerator and denominator."""
    name, _, k = label.partition("@")
    if name == "list_auc":
        return auc(scores, gains)
    if name == "gauc":
        won, pairs = auc(scores, gains)
        return won / max(pairs, 1) * len(scores), len(scores)
    each = [
        in_order(name, int(k) if k else None, order, gains, conventions)
        for order in orders(scores, gains, conventions.ties)
    ]
    return fmean(x for x, _ in each), fmean(y for _, y in each)


def ratio(x, y):
    if math.isnan(x):
        return None
    return x / y if y else 0.0


def over_candidates(label, scores, gains, pool, conventions):
    """`auc` or `accuracy@k`, over the pool and whatever else was scored."""
    candidates = set(pool) | set(scores)
    if label == "auc":
        return auc({item: (item in scores, scores.get(item, 0)) for item in candidates}, gains)
    k = int(label.partition("@")[2])
    right = [
        sum((item in order[:k]) == (item in gains) for item in candidates)
        for order in orders(scores, gains, conventions.ties)
    ]
    return (fmean(right) if scores else 0), len(candidates)


def by_id(scores, ties):
    """The one order in which the metrics of the top items take a list."""
    return orders(scores, {}, ties if ties.startswith("item_") else "item_id")[0]


def err(order, grades, k, max_grade):
    total, reached = 0, 1
    for rank, item in enumerate(order[:k], 1):
        stops = (2 ** grades.get(item, 0) - 1) / 2**max_grade
        total, reached = total + reached * stops / rank, reached * (1 - stops)
    return total


def bpref(order, relevant, others):
    """The numerator. `others` were judged not relevant."""
    total, above = 0, 0
    for item in order:
        above += item in others
        if item in relevant:
            total += 1 - min(above, len(relevant)) / min(len(others), len(relevant)) if above else 1
    return total


def percentile_ranks(order, gains, candidates):
    """The numerator of `mean_percentile_rank`."""
    places = {item: place / max(candidates - 1, 1) for place, item in enumerate(order)}
    return sum(gain * places.get(item, 1) for item, gain in gains.items()) if gains else math.nan
