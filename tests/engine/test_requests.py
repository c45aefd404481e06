"""A user who is cut across batches counts as one."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from recspark import Conventions
from recspark.aggregators.means import Means
from recspark.engine import oversized, spool
from recspark.engine.blocks import Blocks, Layout, Runs, encode
from recspark.metrics import parse_metrics
from recspark.metrics.spec import MetricSpec
from recspark.models.lists.ranker import ListRanker
from recspark.rankers import evaluated
from recspark.rankers.catalogue import ItemSources
from recspark.rankers.segmenting import Segmenter
from recspark.spec.errors import InputError
from recspark.spec.segments import Segments
from tests import local

REQUESTS = np.array([300, 1, 40, *[2, 5, 3] * 40])
USER = np.repeat(np.arange(len(REQUESTS)), REQUESTS)
RNG = np.random.default_rng(0)
HIT, SURFACE = RNG.random(len(USER)) < 0.5, RNG.choice(["a", "b"], len(USER))


def run(requests):
    """Each request lists one item, and everyone wants the item 1. The user -1 gets no list."""
    request, segments = (
        MetricSpec(parse_metrics("mrr"), Conventions()),
        Segments.parse("s", (5, 20)),
    )
    lists = dict(user=USER, request=requests, item=HIT * 1, value=HIT * 1.0, attribute_0=SURFACE)
    users = np.arange(-1, len(REQUESTS))
    shuffle_inputs = {"truth": pa.table(dict(user=users, item=users * 0 + 1))}
    shuffle_inputs["model m"] = pa.table(lists).take(RNG.permutation(len(USER)))
    rankers = {"m": partial(ListRanker, input_name="model m")}
    start = evaluated.BatchEvaluator(request, Segmenter(segments, ["s"]), ItemSources(), rankers)
    means, counts = Means(request), local.counts_of("m")
    sums, counted = local.run_engine(shuffle_inputs, start, [means, counts])
    found = means.result(sums, [("m", -1, "all"), ("m", 0, "a")])
    return [row for key, row in found.items() if key[2] == "macro"], counts.result(counted, "m")


@pytest.mark.parametrize("spell", [int, str])
@pytest.mark.parametrize(("rows_at_once", "piece_rows"), [(60, 10**6), (10**6, 30), (60, 30)])
def test_parts_and_pieces_change_nothing(monkeypatch, spell, rows_at_once, piece_rows):
    requests = list(map(spell, range(len(USER))))
    whole, _ = run(requests)
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(oversized, "PIECE_ROWS", piece_rows)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 100)
    (overall, part), counts = run(requests)
    assert (overall.users, overall.lists) == (len(REQUESTS) + 1, len(USER) + 1)
    assert overall.value == pytest.approx(HIT.sum() / (len(USER) + 1))
    own = SURFACE == "a"
    assert (part.users, part.value) == pytest.approx((len(set(USER[own])), HIT[own].mean()))
    assert [vars(overall), vars(part)] == [pytest.approx(vars(row)) for row in whole]
    assert (counts["users"], counts["users_without_list"]) == (len(REQUESTS) + 1, 1)


def test_one_huge_request_is_refused(monkeypatch):
    monkeypatch.setattr(oversized, "PIECE_ROWS", 50)
    monkeypatch.setattr(oversized, "MAX_USER_ROWS", 200)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 100)
    with pytest.raises(InputError, match="in one request of the user 0"):
        run(0 * USER)


def test_a_user_with_a_long_vector_for_each_request_is_cut_by_bytes(monkeypatch):
    monkeypatch.setattr(oversized, "PIECE_ROWS", 1000)
    columns = {"request": np.dtype(np.int64), "vector": np.dtype((np.float32, (4096,)))}
    layout = Layout("vectors", np.dtype(np.int64), columns)
    rows = {"request": np.arange(100), "vector": np.ones((100, 4096), np.float32)}
    blocks = Blocks.of(encode(Runs(pa.array([7]), np.array([100]), rows), 0, 4).to_pandas())
    parts = oversized.split_bucket(spool.Spool([blocks]), [layout], part_bytes=2**30)
    pieces = [part[0].columns["request"] for part, _ in parts]
    assert sorted(np.concatenate(pieces)) == list(range(100))
    assert max(map(len, pieces)) < 20
