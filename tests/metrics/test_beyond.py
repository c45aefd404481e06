from itertools import combinations
from math import log2, sqrt
from statistics import fmean

import numpy as np
import pytest
from scipy.spatial.distance import cosine
from scipy.stats import entropy

import recspark as rs
from tests.helpers import PAIRS, SCORED, metric_rows, overall, pairs, ranked

TRAIN = pairs(p="aabc", q="abd", r="ab", s="ae")
EVENTS, HOLDERS = dict(a=5, b=3, c=1, d=1, e=1, f=0), dict(a=4, b=3, c=1, d=1, e=1, f=1)
LISTS, TRUTH = dict(u="cafb", v="ab", s="adcb"), dict(u="cfb", v="be", s="cg")
SHOWN = dict(u="caf", v="ab", s="dcb")
GENRES = dict(a="x", b="xy", c="yz", d="z", e="xyz", f="y", g="")
VECTORS = dict(a=[1, 0], b=[1, 1], c=[-1, 2], d=[0, 3], e=[2, 1], f=[-1, -1], g=[0, 0])
NAMES = "novelty avg_popularity tail_share serendipity diversity vector_diversity gini entropy"


@pytest.fixture(scope="module")
def result(spark, table):
    """The same order as lists and as factors, with one dimension for each user."""
    scores = np.array([[9 - LISTS[u].find(i) for u in LISTS] for i in GENRES], float)
    candidates = {"candidates": table(PAIRS, pairs(**LISTS))}
    factors = rs.Factors.from_numpy(list(LISTS), np.eye(3), list(GENRES), scores)
    return rs.evaluate(
        {"model": table(SCORED, ranked(**LISTS)), "factors": factors},
        table(PAIRS, pairs(**TRUTH)),
        [f"{name}@3" for name in [*NAMES.split(), "recall"]],
        train=table(PAIRS, TRAIN),
        items=table(
            "item_id string, category array<string>, vector array<double>",
            [(item, list(GENRES[item]), VECTORS[item]) for item in GENRES],
        ),
        segments=["activity"],
        item_groups=["popularity", "category"],
        head_share=0.4,
        **candidates,
    )


def by_formula(users):
    def mean(value):
        return fmean(fmean(map(value, SHOWN[user])) for user in users)

    def distance(between):
        return fmean(fmean(between(*two) for two in combinations(SHOWN[u], 2)) for u in users)

    def genres(a, b):
        return 1 - len({*GENRES[a]} & {*GENRES[b]}) / sqrt(len(GENRES[a]) * len(GENRES[b]))

    times = [sum(item in SHOWN[user] for user in users) for item in GENRES]
    return {
        "novelty@3": mean(lambda item: -log2(HOLDERS[item] / 4)),
        "avg_popularity@3": mean(EVENTS.get),
        "tail_share@3": mean(lambda item: item not in "ab"),
        "diversity@3": distance(genres),
        "vector_diversity@3": distance(lambda a, b: cosine(VECTORS[a], VECTORS[b])),
        "gini@3": sum(abs(x - y) for x in times for y in times) / (2 * len(times) * sum(times)),
        "entropy@3": entropy(times, base=2),
    }


@pytest.mark.parametrize("model", ["model", "factors"])
@pytest.mark.parametrize(
    ("segment", "users"), [(("all", "all"), "uvs"), (("activity", "cold"), "uv")]
)
@pytest.mark.everywhere
def test_each_metric_follows_its_formula(result, model, segment, users):
    rows = metric_rows(result)
    found = {
        key[3]: row.value
        for key, row in rows.items()
        if key[:3] == (model, *segment) and key[4] == "macro"
    }
    wanted = by_formula(users)
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)


def test_serendipity_rewards_hits_above_their_place_by_popularity(result):
    # By popularity a is first, b second, c to e third, and f just below the 7 items.
    leads = {"u": [3 - 1, 8 - 3], "v": [2 - 2], "s": [3 - 2]}
    wanted = fmean(sum(lead) / 7 / 3 for lead in leads.values())
    assert overall(result)["serendipity@3"] == pytest.approx(wanted)


def test_recall_of_a_group_counts_the_users_with_relevant_items_in_it(result):
    macro, micro = overall(result), overall(result, "micro")
    assert [macro[f"recall[popularity={tier}]@3"] for tier in ("head", "tail", "new")] == (
        pytest.approx([fmean([0, 1]), fmean([1, 0, 1]), fmean([1, 0])])
    )
    assert macro["recall[category=y]@3"] == pytest.approx(fmean([2 / 3, 1 / 2, 1]))
    assert micro["recall[category=y]@3"] == pytest.approx(4 / 6)
    assert macro["recall[category=(unknown)]@3"] == 0
