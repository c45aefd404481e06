"""The rankers that read a request's past, against whole lists that a plain loop has scored."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recspark import Conventions
from recspark.core.past import one_history
from recspark.models.baselines.past_rankers import NextItemRanker, RecentRanker, RepeatRanker
from recspark.rankers.catalogue import ItemSources
from tests import local, reference, sequences
from tests.rankers.test_lists import conventions, top_of

POOL = range(5)
ITEM = st.integers(0, 5)
LABELS = ["recall@2", "ndcg@3", "mrr", "list_auc"]
USER = st.tuples(
    st.lists(st.tuples(st.integers(-2, 1), ITEM), max_size=4).map(sorted),
    st.lists(ITEM, max_size=3),
    st.lists(ITEM, min_size=1, max_size=3),
)
RANKERS = {
    "recent": partial(RecentRanker, table="popularity", input_name="timed"),
    "repeat": partial(RepeatRanker, table="popularity"),
    "plain_repeat": RepeatRanker,
    "next_item": partial(NextItemRanker, table="popularity", input_name="last", transitions="next"),
}


def history_rows(histories, copies=1):
    positions = [place for items in histories for place in [*range(len(items))] * copies]
    return local.rows_of([items * copies for items in histories], position=np.array(positions, int))


@settings(max_examples=80)
@given(
    st.lists(USER, min_size=1, max_size=4),
    st.tuples(*[st.integers(0, 2)] * 6),
    st.dictionaries(st.tuples(ITEM, ITEM), st.sampled_from([1, 2, 7]), max_size=20),
    conventions(),
    st.sampled_from(["keep", "exclude", "exclude_history"]),
)
def test_each_baseline_equals_its_whole_list(users, popularity, transitions, rules, seen):
    rules = type(rules)(**vars(rules) | {"seen": seen, "min_relevance": None})
    events, histories, truths = zip(*users, strict=True)
    pairs = np.array([(*pair, times) for pair, times in transitions.items()], int).reshape(-1, 3)
    inputs = {
        "truth": truths,
        "train": [[item for _, item in own] for own in events],
        "timed": [[(item, time) for time, item in own] for own in events],
        "last": [[item for _, item in own[-1:]] for own in events],
        "histories": history_rows(histories, copies=2),
    }
    tables = {
        "pool": {"item": np.array(POOL)},
        "popularity": {"item": np.arange(6), "score": np.array(popularity, float)},
        "next": dict(zip(["previous", "item", "times"], pairs.T, strict=True)),
    }
    labels = [*LABELS, "repeat_share@3"]
    (measured,) = local.measure(
        inputs, labels, rules, RANKERS, tables, ItemSources(baselines=["pool"])
    )

    for number, (own, history, truth) in enumerate(users):
        past = [*own, *enumerate(history, 10)]
        gone = {"keep": [], "exclude": own, "exclude_history": past}[seen]
        shown = [item for item in POOL if item not in {item for _, item in gone}]
        gains = dict.fromkeys(set(truth) - {item for _, item in gone}, 1)
        for name, values in measured.models.items() if gains else ():
            scores = sequences.scores_of(name, shown, past, popularity, Counter(transitions))
            scores = sequences.as_numbers(scores)
            top = reference.by_id(scores, rules.ties)[:3]
            assert top_of(values, number) == top, name
            expected = [reference.fraction(label, scores, gains, rules) for label in LABELS]
            repeats = sum(item in {item for _, item in past} for item in top)
            expected.append((repeats if top else np.nan, len(top)))
            found = values.fractions[:, :, number].T
            assert found == pytest.approx(np.array(expected), abs=1e-12, nan_ok=True), name


@pytest.mark.parametrize(
    ("items", "positions", "differs"),
    [
        ([7, 8, 7, 8], [0, 1, 0, 1], False),
        ([7, 8, 7, 9], [0, 1, 0, 1], True),
        ([7, 7, 8], [0, 0, 1], True),
        ([8, 7], [1, 0], False),
    ],
)
def test_copies_of_a_history_count_once_and_must_agree(items, positions, differs):
    rows = local.rows_of([[5], items], position=np.array([0, *positions]))
    once, found = one_history(rows)
    assert found.tolist() == [False, differs]
    assert differs or once.columns["item"].tolist() == [5, 7, 8]


@pytest.mark.parametrize(
    ("moments", "history", "expected"),
    [
        (["a", "b", "b"], "bbc", "abbc"),
        (["a", "b", "c"], "abca", "aabc"),
        (["a", "b"], "ac", "aabc"),
        (["c", "ab"], "baa", "aabc"),
        (["ab", "cd"], "bcdc", "abccd"),
        (["b", "c"], "abcb", "abbc"),
        (["abc"], "cac", "abcc"),
        (["c", "abe"], "eaeg", "abceeg"),
        ([], "aa", "aa"),
    ],
    ids=[
        "it starts in train",
        "it holds all of train",
        "it starts after train",
        "equal times in another order",
        "it starts within a basket",
        "it starts before train",
        "no times",
        "an event matches only one row",
        "no events",
    ],
)
def test_repeat_counts_an_event_of_both_train_and_the_history_once(moments, history, expected):
    events = [(ord(item), time) for time, items in enumerate(moments) for item in items]
    inputs = {
        "truth": [[0], [0]],
        "train": [[1], [item for item, _ in events]],
        "timed": [[(1, 0)], events[::-1]],
        "histories": history_rows([[2], list(map(ord, history))]),
    }
    rankers = {"m": partial(RepeatRanker, input_name="timed")}
    (measured,) = local.measure(inputs, ["mrr"], Conventions(seen="keep"), rankers)
    found = measured.models["m"].ranker.own_scores(measured.context)
    assert dict(zip(found.ids, found.values, strict=True)) == Counter([1, 2, *map(ord, expected)])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("recall@2", [0, 0, 0, 1, 0]), ("recall@3", [0, 1, 0, 1, 0]), ("mrr", [0, 1, 0, 1, 0])],
)
def test_pairs_that_were_left_out_weaken_only_the_lists_that_they_could_change(metric, expected):
    """Item 0 has kept the followers 1 and 2, and lost others. Item 1 has lost none."""
    pairs = np.array([(0, 1, 5), (0, 2, 5), (0, 3, 0), (1, 2, 5)])
    inputs = {
        "truth": [[2], [4], [4], [4], [4]],
        "last": [[0], [0], [1], [0], []],
        "train": [[], [], [], [1], []],
    }
    tables = {
        "pool": {"item": np.array(POOL)},
        "popularity": {"item": np.arange(6), "score": np.zeros(6)},
        "next": dict(zip(["previous", "item", "times"], pairs.T, strict=True)),
    }
    rankers, sources = {"m": RANKERS["next_item"]}, ItemSources(baselines=["pool"])
    (measured,) = local.measure(inputs, [metric], None, rankers, tables, sources)
    values = measured.models["m"]
    assert values.ranker.weakened(values.context).tolist() == expected
