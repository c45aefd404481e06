"""Inputs that can mean two things stop the run, and each meaning then gives its right value."""

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from tests.helpers import counts, overall, warnings_in

USERS, ITEMS = 60, 10
ALL_PAIRS = pd.DataFrame(np.ndindex(USERS, ITEMS), columns=["user_id", "item_id"])
# Every user is shown the items 0 to 9 in that order, and chooses one of them or the item 10.
LISTS = ALL_PAIRS.assign(score=-1.0 * ALL_PAIRS.item_id)
TRUTH = pd.DataFrame({"user_id": range(USERS), "item_id": np.arange(USERS) % 12})
MRR = (1 / (TRUTH.item_id + 1)).where(TRUTH.item_id < ITEMS, 0).mean()
LOG = LISTS.assign(clicked=(LISTS.item_id == 9).astype(int), is_mobile=LISTS.item_id % 2 == 0)
JUDGED = LOG[LOG.item_id > 5].assign(
    clicked=lambda rows: 1 * (rows.user_id % 4 + 6 == rows.item_id)
)


def refusal(*arguments, **options):
    with pytest.raises(rs.InputError) as caught:
        rs.evaluate(*arguments, **options)
    return caught.value


def as_text(rows):
    return rows.assign(item_id="Café" + rows.item_id.astype(str))


BROKEN = {
    "nan": (LISTS.assign(score=LISTS.score.where(LISTS.item_id > 6)), "420 of 600 rows (70%)"),
    "two days": (
        pd.concat([LISTS.assign(dt="a"), LISTS.assign(dt="b", score=LISTS.score[::-1].values)]),
        "The column 'dt' tells the repeats apart",
    ),
    "other items": (LISTS.assign(dt=20240301 + LISTS.item_id // 5), "several values of 'dt'"),
    "repeats": (pd.concat([LISTS, LISTS.assign(score=LISTS.score - 3)]), 'duplicates="keep_best"'),
    "arrays": (
        pd.DataFrame({"user_id": [*range(USERS)] * 2, "item_id": [[1]] * USERS + [[2]] * USERS}),
        "several arrays of items for 60 of 60 lists",
    ),
    "reversed": (LISTS.assign(rank=LISTS.score), "rs.Columns(rank=None)"),
    "flat": (LISTS.assign(rank=1), "60 of 60 lists (100%) of equal ranks"),
    "unsorted": (
        pd.DataFrame({"user_id": [1], "item_id": [[1, 2, 3]], "scores": [[0.1, 0.9, 0.5]]}),
        'rs.Columns(score="scores")',
    ),
    "no items": (
        LISTS.assign(item_id=LISTS.item_id.astype("Int64").where(LISTS.item_id > 0)),
        "lacks a user, item or request id in 60 of 600 rows",
    ),
}


@pytest.fixture(scope="module")
def problems(spark):
    models = {name: rows for name, (rows, _) in BROKEN.items()}
    truth = TRUTH.assign(relevance=np.where(TRUTH.user_id < 6, np.nan, 1))
    return str(refusal(models | {"sound": LISTS}, truth, ["mrr"]))


@pytest.mark.everywhere
@pytest.mark.parametrize("model", BROKEN)
def test_one_stop_lists_each_models_problem_with_its_evidence(problems, model):
    assert problems.startswith(f"The inputs have {len(BROKEN) + 1} problems.")
    own = problems.partition(f"model {model!r}")[2].partition("model '")[0]
    assert BROKEN[model][1] in own
    assert "truth has no label in 6 of 60 rows" in problems


def test_the_users_word_settles_them(spark):
    rules = rs.Conventions(invalid_scores="drop", duplicates="keep_best", missing_values="drop")
    models = {name: BROKEN[name][0] for name in ("nan", "repeats", "reversed", "no items")}
    result = rs.evaluate(models, TRUTH, ["mrr"], conventions=rules, columns=rs.Columns(rank=None))
    without_first = [(1 / np.arange(1, ITEMS - n + 1)).sum() / 12 for n in (7, 0, 0, 1)]
    assert result.table().mrr.tolist() == pytest.approx(without_first)


def test_a_dirty_but_sound_run_passes(spark):
    spare = LISTS[LISTS.item_id == 9].head(5)
    lists = pd.concat(
        [
            LISTS[LISTS.user_id != 11],
            spare.assign(item_id=50, score=np.nan),
            spare.assign(item_id=0),
        ]
    ).assign(dt="2024-01-01")
    lists["rank"] = (-lists.score).replace({3: 4, 4: 3})
    models = {"dirty": lists, "twice": pd.concat([LISTS, LISTS]), "tied": LISTS.assign(score=1.0)}
    extra = TRUTH.head(30).assign(item_id=70)
    truth = pd.concat([TRUTH.assign(is_mobile=1, rating=5), extra.assign(is_mobile=0, rating=1)])
    gate = {"kind": "beats", "model": "dirty", "against": "tied", "metric": "mrr", "by": -0.1}
    result = rs.evaluate(models, truth, ["mrr"], gates=[gate])
    assert result.verdict == "pass"
    assert result.table().mrr[:2].tolist() == pytest.approx([MRR, MRR])


@pytest.mark.parametrize(
    ("truth", "column"),
    [
        (JUDGED, "clicked"),
        (LOG.drop(columns="is_mobile").rename(columns={"clicked": "z"}), "z"),
        (JUDGED.assign(clicked=JUDGED.clicked.map({1: "yes"})), "clicked"),
    ],
    ids=["some of the pairs", "the whole log", "text and nulls"],
)
def test_a_log_whose_label_is_not_named_is_refused(spark, truth, column):
    message = str(refusal(LISTS, truth, ["hit_rate@1"]))
    assert f'rs.Columns(relevance="{column}")' in message
    assert "columns: {relevance: null}" in message


@pytest.mark.parametrize(("relevance", "expected"), [("clicked", 0), (None, 1)])
def test_a_named_label_or_none_settles_it(spark, relevance, expected):
    result = rs.evaluate(LISTS, LOG, ["hit_rate@1"], columns=rs.Columns(relevance=relevance))
    assert (overall(result), result.verdict) == ({"hit_rate@1": expected}, None)


@pytest.mark.everywhere
def test_ids_that_match_only_in_another_spelling_are_refused(spark):
    lists, truth = as_text(LISTS), as_text(TRUTH)
    truth.loc[::2, "item_id"] = truth.item_id[::2].str.normalize("NFD")
    truth["user_id"] = truth.user_id.map("{:03}".format)
    blocked = pd.DataFrame({"item_id": ["CAFÉ0 "]})
    error = refusal(lists, truth, ["mrr"], blocked=blocked)
    for evidence in (r"'Cafe\u03010'", r"'CAF\xc90 '", "user ids", "'000'"):
        assert evidence in str(error)
    assert "'000'" not in error.public

    arrays = lists.groupby("user_id").item_id.agg(list).reset_index()
    options = {"blocked": blocked, "conventions": rs.Conventions(ids="normalized")}
    result = rs.evaluate({"rows": lists, "arrays": arrays}, truth, ["mrr"], **options)
    without_first = (1 / np.arange(1, ITEMS)).sum() / 12
    assert result.table().mrr.tolist() == pytest.approx([without_first] * 2)


@pytest.mark.parametrize("negatives", [0, 8], ids=["the test pairs", "sampled negatives"])
def test_lists_that_were_made_from_the_truth_do_not_beat_a_baseline(spark, negatives):
    rng = np.random.default_rng(0)
    drawn = np.array([rng.permutation(100)[: 4 + negatives] for _ in range(USERS)])
    lists = pd.DataFrame({"user_id": np.indices(drawn.shape)[0].ravel(), "item_id": drawn.ravel()})
    truth = lists.groupby("user_id").head(4).assign(relevance=[1, 1, 0, 0] * USERS)
    models = {"random": lists.assign(score=rng.random(len(lists))), "chance": rs.baselines.Chance()}
    options = {"metrics": ["recall@2"], "items": pd.DataFrame({"item_id": range(100)})}
    assert "candidates=lists" in str(refusal(models, truth, **options))

    result = rs.evaluate(models, truth, candidates=lists, **options)
    assert overall(result, model="chance")["recall@2"] == pytest.approx(2 / (4 + negatives))


def test_hits_at_the_ends_of_the_lists_are_a_finding(spark):
    models = {"distance": LISTS.assign(score=-LISTS.score), "sound": LISTS}
    result = rs.evaluate(models, TRUTH.assign(item_id=TRUTH.item_id % 3), ["mrr"])
    assert [counts(result, name)["order_looks_reversed"] for name in models] == [1, 0]
    assert "order_looks_reversed" in warnings_in(result.checks)
