import runpy
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import recspark as rs
from tests.helpers import PAIRS, SCORED, counts, metric_rows, overall, pairs, ranked


def measures(result):
    return {(r.model, r.measure, r.channel or r.k): r for r in result.funnel.collect()}


@pytest.mark.everywhere
def test_every_relevant_item_is_followed_through_three_stages(table):
    channels = {"a": ["knn"], "b": ["knn", "pop"], "c": ["pop"], "d": ["pop"], "s": None}
    candidates = [(*row, channels[row[1]]) for row in ranked(u="sdcba", v="ab")]
    # For u, b and c tie for the second place. v's x was never a candidate, and w has no list.
    last = [("u", "a", 2.0), ("u", "b", 1.0), ("u", "c", 1.0), ("v", "x", 2.0), ("v", "a", 1.0)]
    result = rs.evaluate(
        {
            "find": table(f"{SCORED}, channel array<string>", candidates),
            "cut": table(SCORED, ranked(u="cba", v="a")),
            "rank": table(SCORED, last),
        },
        table(PAIRS, pairs(u="abzs", v="bx", w="a")),
        ["mrr"],
        train=table(PAIRS, pairs(u="s")),
        funnel=rs.Funnel(["find", "cut", "rank"], n=2, depths=[3]),
    )
    found = measures(result)
    best, ceiling, kept = fmean([2 / 3, 1, 1]), fmean([2 / 3, 1 / 2, 0]), fmean([2 / 3, 0, 0])
    control, chain = fmean([0, 1 / 2, 0]), fmean([1.5 / 3, 1 / 2, 0])
    wanted = {
        ("find", "retrieval", 3): fmean([1 / 3, 1 / 2, 0]),
        ("find", "control", 2): control,
        ("find", "ceiling", 2): ceiling,
        ("rank", "top_n", 2): chain,
        ("rank", "gain", 2): chain - control,
        ("find", "loss", 2): best - ceiling,
        ("cut", "loss", 2): ceiling - kept,
        ("rank", "over_random", 2): fmean([1.5 / 3 - 2 / 3 * 2 / 3, 1 / 2, 0]),
        ("find", "dropped", None): 1 / 3,
        ("find", "channel_recall", "knn"): fmean([2 / 3, 1 / 2, 0]),
        ("find", "channel_recall", "pop"): fmean([1 / 3, 1 / 2, 0]),
        ("find", "channel_alone", "knn"): fmean([1 / 3, 0, 0]),
        ("find", "channel_alone", "pop"): 0,
    }
    assert {key: found[key].value for key in wanted} == pytest.approx(wanted)
    fates = [
        found["rank", fate, 2]["items"] for fate in ("never_retrieved", "ranked_below_n", "shown")
    ]
    assert fates == [2, 1.5, 2.5]
    assert found[None, "work_on", 2].message.startswith("No clear bottleneck.")
    assert [counts(result, stage)["never_candidates"] for stage in ("cut", "rank")] == [0, 1]


@pytest.mark.everywhere
@pytest.mark.parametrize("form", ["tables", "rows"])
def test_channels_come_as_tables_or_as_rows_without_a_score(table, form):
    knn, pop = pairs(u="abb", v="ax"), pairs(u="bc", v="c")
    tables = {"knn": table(PAIRS, knn), "pop": table(PAIRS, pop)}
    rows = [(*row, "knn") for row in knn] + [(*row, "pop") for row in pop]
    result = rs.evaluate(
        {
            "find": tables if form == "tables" else table(f"{PAIRS}, channel string", rows),
            "rank": table(SCORED, ranked(u="bca", v="acx")),
        },
        table(f"{PAIRS}, land string", [("u", "b", "de"), ("v", "c", "fr"), ("v", "z", "fr")]),
        ["mrr"],
        segments=["land"],
        funnel=rs.Funnel(["find", "rank"], n=1, depths=[1]),
        gates=[dict(kind="floor", model="find", metric="channel_recall[channel=pop]", value=0)],
    )
    found, rows = counts(result, "find"), metric_rows(result)
    assert (found["duplicates"], found["in_other_channels"], found["rows_ranked"]) == (1, 1, 6)
    assert "ties_across_k" not in found
    assert measures(result)["find", "control", 1].value == pytest.approx(fmean([1 / 3, 1 / 6]))
    assert rows["rank", "land", "fr", "funnel_loss@1", "macro"].value == 1 / 2
    assert rows["find", "land", "de", "channel_alone[channel=pop]", "macro"].value == 0
    assert result.gates[0].value == fmean([1, 1 / 2])


def test_channels_are_merged_by_their_places_and_not_their_scores(table):
    scored = table(SCORED, [("u", "a", 900.0), ("u", "b", 800.0), ("u", "c", 700.0)])
    arrays = table("user_id string, item_id array<string>", [("u", ["d", "e"])])
    models = {"find": {"scored": scored, "arrays": arrays}, "rank": scored}
    truth = table(PAIRS, pairs(u="d"))
    result = rs.evaluate(models, truth, "mrr", funnel=rs.Funnel(["find", "rank"]))
    assert overall(result, model="find")["mrr"] == fmean([1, 1 / 2])
    with pytest.raises(rs.ConfigError, match="only a funnel's retrieval"):
        rs.evaluate(models, truth, "mrr")


def test_factors_retrieve_as_many_as_the_largest_depth(spark, table):
    factors = rs.Factors.from_numpy(["u"], [[1.0]], list("abcde"), [[5.0], [4], [3], [2], [1]])
    result = rs.evaluate(
        {"find": factors, "rank": table(SCORED, ranked(u="dbe"))},
        table(PAIRS, pairs(u="de")),
        "mrr",
        train=table(PAIRS, pairs(u="a")),
        funnel=rs.Funnel(["find", "rank"], n=2, depths=[3]),
    )
    found = measures(result)
    assert found["find", "ceiling", 2].value == found["rank", "never_retrieved", 2].value == 1 / 2
    assert counts(result, "rank")["never_candidates"] == 1


@pytest.fixture(scope="module")
def tastes():
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(800, 4)), rng.normal(size=(200, 4))
    rows = pd.DataFrame(list(np.ndindex(800, 200)), columns=["user_id", "item_id"])
    rows["liking"], rows["luck"] = (users @ items.T).ravel(), rng.normal(size=len(rows))
    truth = best(rows.assign(score=rows.liking + rng.gumbel(size=len(rows))), "score", 4)
    return rows, truth, rs.Factors.from_numpy(range(800), users, range(200), items)


def best(rows, by, k):
    top = rows.sort_values(by, ascending=False).groupby("user_id").head(k)
    return top.assign(score=top[by])


@pytest.mark.parametrize(
    ("fault", "stage", "words"),
    [
        ("healthy", None, "No clear bottleneck"),
        ("random ranker", "ranker", "not shown to be better than a random order"),
        ("dropped users", "ranker", "leaves 30.0% of the users without a list"),
        ("random retrieval", "retrieval", "whole does that much better"),
        ("few candidates", "retrieval", "The later stages already get"),
    ],
)
def test_the_verdict_goes_by_what_can_be_gained(spark, tastes, fault, stage, words):
    rows, truth, whole = tastes
    by = "luck" if fault in ("random retrieval", "few candidates") else "liking"
    found = best(rows, by, 12 if fault == "few candidates" else 60)
    ranker = best(found, "luck" if fault == "random ranker" else "liking", 60)
    ranker = ranker[ranker.user_id % 10 >= 3] if fault == "dropped users" else ranker
    ids = ["user_id", "item_id"]
    models = {"retrieval": found[ids], "ranker": ranker[[*ids, "score"]]}
    models |= {"whole": whole} if fault in ("healthy", "random retrieval") else {}
    result = rs.evaluate(models, truth[ids], "mrr", funnel=rs.Funnel(["retrieval", "ranker"]))
    verdict = result.funnel.first()
    assert (verdict.model, words in verdict.message) == (stage, True), verdict.message


def test_a_stage_must_be_a_model_with_lists(table):
    rows = table(SCORED, ranked(u="a"))
    with pytest.raises(rs.ConfigError, match="Did you mean 'ranker'"):
        rs.evaluate({"a": rows, "ranker": rows}, rows, "mrr", funnel=rs.Funnel(["a", "rankr"]))


@pytest.fixture(scope="module")
def notebook(spark, movielens):
    return runpy.run_path(str(Path(__file__).parents[2] / "notebooks/funnel.py"))


def stage_to_work_on(notebook, retrieval, ranker, truth=None):
    result = rs.evaluate(
        {"retrieval": retrieval, "ranker": ranker},
        truth or notebook["split"].test,
        ["recall@10"],
        funnel=rs.Funnel(["retrieval", "ranker"]),
        validation=notebook["split"].validation,
        columns=notebook["COLUMNS"],
        conventions=rs.Conventions(min_relevance=4),
    )
    return result.funnel.where("measure = 'work_on'").first().model


@pytest.mark.slow
def test_the_notebooks_ranker_gains_over_its_control(notebook):
    assert measures(notebook["result"])["ranker", "gain", 10].ci_low > 0


@pytest.mark.slow
def test_a_sabotaged_ranker_is_blamed(notebook):
    shuffled = notebook["ranked"].withColumn("score", F.xxhash64("userId", "movieId"))
    assert stage_to_work_on(notebook, notebook["retrieval"], shuffled) == "ranker"


@pytest.mark.slow
def test_sabotaged_retrieval_is_blamed(notebook):
    """On this truth, the intact retrieval would lose nothing."""
    truth = notebook["split"].test.join(notebook["retrieval"], ["userId", "movieId"], "semi")
    kept = F.pmod(F.xxhash64("userId", "movieId"), F.lit(10)) == 0
    stages = (notebook[name].where(kept) for name in ("retrieval", "ranked"))
    assert stage_to_work_on(notebook, *stages, truth) == "retrieval"
