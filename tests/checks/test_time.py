"""The checks that time runs one way, on batches and counts without Spark."""

from collections import Counter
from datetime import datetime, timezone
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from recspark.checks.late_lists import count_events_before_lists
from recspark.checks.leaks import EventOrder, count_events_in_train
from recspark.checks.new_items import HitsByItem, foresight, vectors_from_test_events
from recspark.io.shapes.time_columns import _of_clock, _of_numbers, is_midnight
from recspark.models.lists.ranker import ListRanker
from tests.checks.test_declared import row
from tests.local import item_columns, measure, rows_of, total

MODEL, DAY = "model model", 86_400 * 10**6


def batches(inputs, metric="ndcg@10"):
    return measure(inputs, [metric], rankers={"model": partial(ListRanker, input_name=MODEL)})


def on_days(*days):
    return np.array(days, float) * DAY


def sums(counts):
    return {name: int(each.sum()) for name, each in counts.items()}


def test_times_of_every_plain_type_are_the_same_instant():
    clock = datetime(2024, 7, 1, tzinfo=timezone.utc).replace(tzinfo=None)
    seconds = datetime(2024, 6, 30, 22, tzinfo=timezone.utc).timestamp()
    clocks = [pa.array([clock.date(), None])]
    clocks += [pa.array([clock, None], pa.timestamp(unit)) for unit in ("ms", "us", "ns")]
    numbers = [int(seconds) * 1000**power for power in range(4)]
    numbers += [20240701, 2024070100, 20240701000000]
    found = [_of_clock("Europe/Berlin", each) for each in clocks]
    found += [_of_numbers("Europe/Berlin", None, pa.array([each, None])) for each in numbers]
    np.testing.assert_array_equal(found, [[seconds * 1e6, np.nan]] * len(found))
    assert is_midnight(found[0], "Europe/Berlin").tolist() == [True, False]
    assert not is_midnight(found[0], "UTC").any()


def test_an_event_is_compared_with_its_items_row_or_else_with_the_first_of_its_list():
    truth = [[(1, 1), (2, 1), (3, 1), (4, 0)], [(1, 1), (2, 1)], [(1, 1), (2, 1)]]
    deadline = on_days(1, 6, 4, 1, 3, 3, 1, np.nan)
    lists = [[(1, 2), (9, 1)], [(1, 2), (9, 1)], [(1, 1)]]
    created = np.array([5, 5, 4, 2, 0]) * 86_400
    inputs = {"truth": rows_of(truth, deadline=deadline), MODEL: rows_of(lists, created=created)}
    (batch,) = batches(inputs)
    found = sums(count_events_before_lists(batch.models["model"]))
    assert found == {"timed_events": 6, "events_before_list": 3}


@pytest.mark.parametrize(("late", "severity"), [(0, "ok"), (1, "info"), (2, "error")])
def test_over_one_event_in_100_before_its_list_is_an_error(late, severity):
    counts = {"events_before_list": late, "timed_events": 100}
    assert row("lists_after_cutoff", counts) == (late, late / 100, severity)


def test_a_repeat_at_another_time_is_no_shared_event():
    truth = rows_of([[(1, 1), (2, 1), (3, 1)], [(1, 1)]], time=on_days(5, 5, np.nan, 5))
    train = rows_of([[1, 1, 2, 3], [2]], time=on_days(1, 5, 4, np.nan, 5))
    (batch,) = batches({"truth": truth, "train": train})
    assert sums(count_events_in_train(batch.context)) == {"timed_pairs": 4, "events_in_train": 1}


@pytest.mark.parametrize(("shared", "severity"), [(1, "ok"), (2, "error")])
def test_over_one_test_event_in_100_in_train_is_an_error(shared, severity):
    counts = {"timed_pairs": 100, "events_in_train": shared, "truth_relevant": 100}
    assert row("train_test_overlap", counts, by_user=("truth", "train"))[2] == severity


@pytest.mark.parametrize(
    ("cutoff", "train_days", "late"),
    [(5 * DAY, (1, 5, 9), 2), (None, (1, 4, 7), 2), (None, (1, 3.7, 2), 1), (None, (1, 2, 3), 0)],
)
def test_training_events_after_the_cutoff_or_the_first_test_event(cutoff, train_days, late):
    truth = rows_of([[(1, 1)], [(1, 1)]], time=on_days(3.5, 8))
    train = rows_of([[2, 3], [2]], time=on_days(*train_days))
    order = EventOrder(cutoff)
    found = order.result(total(order, batches({"truth": truth, "train": train})))
    assert dict(found) == {"train_after_test": late, "train_events": 3}


USERS, OLD, KINDS = 600, 400, 20


def is_refused(lists_of, new_items):
    """Each user takes an old and a new item of their kind, which is the item's id modulo 20."""
    rng = np.random.default_rng(0)
    kind = np.arange(USERS) % KINDS
    old = kind + KINDS * rng.integers(OLD // KINDS, size=USERS)
    new = OLD + kind + KINDS * rng.integers(new_items // KINDS, size=USERS)
    lists = [list(dict.fromkeys(lists_of(rng, *each))) for each in zip(old, new, strict=True)]
    inputs = {
        "truth": [[(a, 1), (b, 1)] for a, b in zip(old, new, strict=True)] + [[]],
        "train": [[]] * USERS + [list(range(OLD))],
        MODEL: [[(item, -rank) for rank, item in enumerate(own)] for own in lists] + [[]],
    }
    hits = HitsByItem(["model"])
    counts = hits.result(total(hits, batches(inputs)))["model"]
    listed = {item for own in lists for item in own if item >= OLD}
    return foresight(counts, len(listed), len(listed - set(new))) is not None


@pytest.mark.parametrize("new_items", [20, 100, 2000])
def test_a_model_that_knows_who_takes_each_new_item_is_refused(new_items):
    assert is_refused(lambda rng, old, new: [new, old, *rng.integers(OLD, size=8)], new_items)


def test_so_is_one_that_has_them_further_down_for_just_those_users():
    assert is_refused(lambda rng, old, new: [*rng.integers(OLD, size=6), new, old], 2000)


@pytest.mark.parametrize("new_items", [20, 100, 200, 2000])
def test_a_content_model_that_lists_all_new_items_of_the_users_kind_passes(new_items):
    def lists(rng, old, new):
        kind = old % KINDS
        return [*range(OLD + kind, OLD + new_items, KINDS), *range(kind, OLD, KINDS)][:10]

    assert not is_refused(lists, new_items)


@pytest.mark.parametrize("new_items", [20, 100, 2000])
def test_a_model_that_hits_a_third_of_old_and_new_items_alike_passes(new_items):
    def lists(rng, old, new):
        return [*(item for item in (new, old) if rng.random() < 0.35), *rng.integers(OLD, size=8)]

    assert not is_refused(lists, new_items)


def test_a_few_hits_prove_nothing():
    terms = ("pairs", "first", "first_room", "near", "near_room", "items")
    counts = Counter({f"{kind}_{term}": 19 for kind in ("known", "new", "lone") for term in terms})
    assert foresight(counts, 19, 0) is None


@pytest.mark.parametrize(
    ("hits", "idle", "is_leak"), [(60, 0, True), (60, 5, False), (25, 0, False)]
)
def test_vectors_for_just_the_new_items_with_test_events_come_from_those(hits, idle, is_leak):
    counts = Counter(known_pairs=1000, known_near=300, new_pairs=200, new_near=hits)
    assert (vectors_from_test_events(counts, 40, idle) is not None) == is_leak


@pytest.mark.parametrize("is_shared", [False, True])
def test_hits_are_of_known_items_wherever_the_training_events_are(is_shared):
    inputs = {
        "truth": [[(0, 1), (9, 1)], [(1, 1), (9, 1), (8, 1)]],
        "train": [[1], [0]],
        MODEL: [[(9, 2), (0, 1)], [(8, 1)]],
    }
    tables = {"train": item_columns([0, 1])} if is_shared else {}
    rankers = {"model": partial(ListRanker, input_name=MODEL)}
    hits = HitsByItem(["model"])
    counts = hits.result(total(hits, measure(inputs, ["recall@10"], None, rankers, tables)))[
        "model"
    ]
    assert [counts[f"{kind}_pairs"] for kind in ("known", "new", "lone")] == [2, 3, 1]
    assert [counts[f"{kind}_first"] for kind in ("known", "new", "lone")] == [1, 2, 1]
    assert counts["new_items"] == 2
