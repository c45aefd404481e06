"""Ranking that stops early, against a full matrix of scores that is sorted whole."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recspark import Conventions
from recspark.checks.findings import DEPTH_PARTS, REVERSED_DEPTH, count_depths
from recspark.checks.lists import count_rows
from recspark.core.batch import Rows
from recspark.core.ragged import Ragged
from recspark.engine import spool
from recspark.metrics import parse_metrics, registry
from recspark.metrics.custom import register_metric
from recspark.metrics.spec import MetricSpec
from recspark.models.factors import leaders, others, vectors
from recspark.models.factors.ranker import FactorRanker
from recspark.models.lists.ranker import ListRanker
from tests import local, reference
from tests.rankers.test_lists import AT_K, SPELLINGS, conventions, top_of


def draw_vectors(rng, count, kind):
    """Vectors with a bias as their last entry."""
    if kind == "few scores":
        return rng.integers(-1, 2, (count, 4)).astype("f4")
    matrix = rng.normal(size=(count, 4)).astype("f4")
    if kind == "last bits":
        matrix = matrix[rng.integers(0, min(count, 6), count)]
        matrix = np.where(rng.random(matrix.shape) < 0.2, np.nextafter(matrix, 9), matrix)
    matrix[rng.random(count) < 0.1, :-1] = 0
    return matrix


def full_matrix(users, items, cosine):
    def factors(matrix):
        length = np.linalg.norm(matrix[:, :-1].astype(float), axis=1, keepdims=True)
        scaled = matrix[:, :-1] / np.where(cosine & (length > 0), length, 1)
        return scaled.astype("f4").astype(float)

    products = (factors(users)[:, None] * factors(items)).sum(axis=2)
    return (products + items[:, -1] + users[:, -1:]).astype("f4")


def evaluate(users, items, inputs, metrics, rules=None, ids=None, tables=None, cosine=False):
    ones = np.ones(len(users), np.int64)
    own = Rows(Ragged(ones), {"vector": users[:, :-1], "bias": users[:, -1]}, 0 * ones, 0 * ones)
    table = local.item_columns(ids or range(len(items)))
    table |= {"vector": items[:, :-1], "bias": items[:, -1]}
    layout = vectors.VectorLayout(users.shape[1] - 1, cosine, item_bias=True)
    rankers = {
        "factors": partial(FactorRanker, name="vectors", layout=layout),
        "lists": partial(ListRanker, input_name="lists"),
    }
    tables = {"vectors": table, **(tables or {})}
    sources = local.ItemSources(pool=["candidates"] if "candidates" in tables else ())
    (batch,) = local.measure(inputs | {"vectors": own}, metrics, rules, rankers, tables, sources)
    return batch.models


@settings(max_examples=250)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(["distinct", "few scores", "last bits"]),
    rules=conventions(),
    by_text=st.booleans(),
    cuts=st.sets(st.integers(1, 12), min_size=1, max_size=2),
    top_k=st.sampled_from([0, 0, 2, 15]),
    cosine=st.booleans(),
    shared=st.sampled_from([None, "candidates", "blocked"]),
    spelling=st.sampled_from(["small", "whole range", "text"]),
    sizes=st.sampled_from([(1, 4, 2, 5), (3, 16, 16, 10**6), (256, 1024, 1024, 10**6)]),
)
def test_values_top_items_and_counts_equal_those_of_whole_ranks(
    seed, kind, rules, by_text, cuts, top_k, cosine, shared, spelling, sizes
):
    rng = np.random.default_rng(seed)
    users, items = draw_vectors(rng, 7, kind), draw_vectors(rng, rng.integers(2, 90), kind)
    scores = full_matrix(users, items, cosine)
    spell = SPELLINGS[spelling] if spelling != "whole range" else lambda n: (n - 45) * 10**17
    ids = [spell(number) for number in rng.permutation(len(items) + 1).tolist()]
    if by_text and rules.ties == "item_id_descending":
        rules = replace(rules, ties="item_text_descending")

    def some(row, most):
        """A few items, mostly from near the top. The last id has no vector."""
        order = np.argsort(-np.append(row, np.median(row)) + rng.gumbel(size=len(ids)) * 2)
        return [ids[item] for item in order[: rng.integers(0, most)]]

    truth = [[(item, rng.integers(1, 4)) for item in some(row, 9)] for row in scores]
    seen, blocked = ([some(row, 5) for row in scores] for _ in range(2))
    lists = [list(zip(ids, row.tolist(), strict=False)) for row in scores]
    chosen = [item for item in ids if rng.random() < (0.7 if shared == "candidates" else 0.2)]
    labels = [f"{name}@{k}" for name in (*AT_K, "err") for k in cuts]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"FEW_ITEMS": -1, "ITEMS_A_RANK": -1, "DEEP": 2}.items():
            patch.setattr(others, name, value)
        patch.delattr(others.OtherItems, "_whole_ranks")
        patch.setattr(vectors, "TILE_USERS", sizes[0])
        patch.setattr(vectors, "TILE_ITEMS", sizes[1])
        patch.setattr(leaders, "FIRST_STAGE", sizes[2])
        patch.setattr(leaders, "_CELLS_HELD", sizes[3])
        patch.setattr(others, "_LEADERS_HELD", sizes[3])
        patch.setattr(spool, "MEMORY_BYTES", sizes[3])
        patch.setattr(others, "_SAMPLE_SIZES", (sizes[2], sizes[2]))
        found, whole = evaluate(
            users,
            items,
            {"truth": truth, "train": seen, "blocked": blocked, "lists": lists},
            labels + [f"coverage@{top_k}"] * bool(top_k),
            rules,
            ids[:-1],
            {shared: local.item_columns(chosen)} if shared and chosen else {},
            cosine,
        ).values()
        np.testing.assert_allclose(found.fractions, whole.fractions, atol=1e-12)

    ours, theirs = count_rows(found), count_rows(whole)
    for name in ("rows_ranked", "short_lists"):
        assert ours[name].tolist() == theirs[name].tolist()
    across = whole.relevant_ranks.tied_across(found.context.spec.cuts)
    assert found.ranked.tied_across_k.tolist() == across.tolist()
    assert (found.relevant_ranks.tied > 0).tolist() == (whole.relevant_ranks.tied > 0).tolist()

    for user in np.flatnonzero(found.evaluated):
        allowed = set(ids) - set(blocked[user])
        if shared and chosen:
            allowed = allowed & set(chosen) if shared == "candidates" else allowed - set(chosen)
        scored = [pair for pair in lists[user] if pair[0] in allowed]
        own, gains = reference.clean(scored, truth[user], seen[user], rules)
        if top_k:
            top = reference.by_id(own, rules.ties)[:top_k]
            assert top_of(found, user) == local.item_columns(top)["item"].tolist()
        for i, label in enumerate(labels[: -len(cuts)] if rules.ties != "average" else ()):
            expected = reference.fraction(label, own, gains, rules)
            assert tuple(found.fractions[:, i, user]) == pytest.approx(expected), label


def depth_of(*labels, **more):
    return others.depth_read(MetricSpec(parse_metrics(labels), Conventions(), **more))


def test_only_metrics_that_end_at_a_k_let_the_ranking_stop(monkeypatch):
    assert depth_of("ndcg@10", "mrr@30", "coverage@20", "rmse") == 30
    assert depth_of("recall@10", depth=200) == 200
    monkeypatch.setattr(registry, "_DEFINITIONS", dict(registry._DEFINITIONS))
    register_metric("twice_as_deep")(lambda ranks, k: ranks.first_hit(np.ones_like, 2 * k))
    whole = ["mrr", "auc", "list_auc", "gauc", "r_precision", "bpref", "mean_percentile_rank"]
    for label in (*whole, "twice_as_deep@5"):
        assert depth_of("recall@10", label) is None, label
    assert others.depth_read(MetricSpec((), Conventions())) is None


@pytest.mark.parametrize("sign", [1, -1], ids=["in order", "reversed"])
def test_users_are_left_early_and_a_reversed_order_keeps_its_depths(monkeypatch, sign):
    rng = np.random.default_rng(0)
    users, items = draw_vectors(rng, 60, "distinct"), draw_vectors(rng, 20_000, "distinct")
    scores = full_matrix(users, items, cosine=False)
    places = rng.integers(1000, 5000, 60)
    order = np.argsort(-sign * scores, axis=1, kind="stable")
    truth = [[int(row[place])] for row, place in zip(order, places, strict=True)]
    products, tiles = [], vectors.ItemBlock.tiles

    def counting(*arguments):
        for found in tiles(*arguments):
            products.append(found[-1].size)
            yield found

    monkeypatch.setattr(vectors.ItemBlock, "tiles", counting)
    values = evaluate(users, items, {"truth": truth}, ["recall@10"])["factors"]
    depths = count_depths(values)["depth_beyond_middle"]
    (hit,) = np.take_along_axis(scores, np.array(truth), axis=1).T
    exact = ((scores > hit[:, None]).sum(1) + (scores >= hit[:, None]).sum(1)) / 2 / 20_000
    assert not values.ratios.any()
    if sign == 1:
        assert sum(products) < scores.size / 5
        assert 0.5 + depths.mean() / DEPTH_PARTS == pytest.approx(exact.mean(), abs=0.02)
    else:
        assert exact.mean() > REVERSED_DEPTH > others.DEEP
        assert depths.tolist() == np.rint((exact - 0.5) * DEPTH_PARTS).tolist()
