"""Each baseline's scores by the obvious loop. An event is (user, item, rating, day)."""

import math
from statistics import StatisticsError, correlation, fmean


def ratings_of(events):
    found = {}
    for user, item, rating, _ in events:
        own = found.setdefault(user, {})
        own[item] = max(rating, own.get(item, rating))
    return found


def popular(events, weight=lambda day: 1):
    return lambda user, item: sum(weight(day) for _, i, _, day in events if i == item)


def bayesian(events, count, mean):
    def score(user, item):
        ratings = [rating for _, i, rating, _ in events if i == item]
        return (sum(ratings) + count * mean) / (len(ratings) + count)

    return score


def category_mean(events, categories, share=False):
    def score(user, item):
        own = [(i, rating) for u, i, rating, _ in events if u == user]
        if not own:
            return 0
        each = [[r for i, r in own if name in categories[i]] for name in categories[item]] or [[]]
        if share:
            return fmean(len(ratings) / len(own) for ratings in each)
        return fmean(fmean(ratings or [r for _, r in own]) for ratings in each)

    return score


def centred(own):
    return {item: rating - fmean(own.values()) for item, rating in own.items()}


def nearest(similarities, most):
    ranked = sorted((-round(value, 12), key) for key, value in similarities.items())
    return {key: -value for value, key in [pair for pair in ranked if pair[0]][:most]}


def item_knn(events, neighbours, centre=0, adjusted=False):
    ratings = ratings_of(events)
    rows = [centred(own) if adjusted else own for own in ratings.values()]
    columns = {item: [row.get(item, 0) for row in rows] for _, item, _, _ in events}

    def cosine(a, b):
        norms = math.hypot(*a) * math.hypot(*b)
        return sum(x * y for x, y in zip(a, b, strict=True)) / norms if norms else 0

    near = {
        item: nearest({j: cosine(a, b) for j, b in columns.items() if j != item}, neighbours)
        for item, a in columns.items()
    }
    return lambda user, item: sum(
        near[i].get(item, 0) * (rating - centre) for i, rating in ratings.get(user, {}).items()
    )


def user_knn(events, neighbours, mean=False):
    ratings = ratings_of(events)

    def pearson(a, b):
        shared = sorted(a.keys() & b.keys())
        try:
            return max(correlation([a[i] for i in shared], [b[i] for i in shared]), 0)
        except StatisticsError:
            return 0

    def score(user, item):
        own = ratings.get(user, {})
        near = nearest({v: pearson(own, r) for v, r in ratings.items() if v != user}, neighbours)
        votes = [(w, centred(ratings[v])[item]) for v, w in near.items() if item in ratings[v]]
        total = sum(weight * deviation for weight, deviation in votes)
        return total / sum(weight for weight, _ in votes) if mean and votes else total

    return score
