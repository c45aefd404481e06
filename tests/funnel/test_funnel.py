import runpy
from pathlib import Path
from statistics import fmean

import pytest
from pyspark.sql import functions as F

import recspark as rs
from tests.helpers import PAIRS, SCORED, counts, pairs, ranked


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
    assert ("find", "work_on", 2) in found
    assert [counts(result, stage)["never_candidates"] for stage in ("cut", "rank")] == [0, 1]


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
        columns=notebook["COLUMNS"],
        conventions=rs.Conventions(min_relevance=4),
    )
    return result.funnel.where("measure = 'work_on'").first().model


def test_the_notebooks_ranker_gains_over_its_control(notebook):
    assert measures(notebook["result"])["ranker", "gain", 10].ci_low > 0


def test_a_sabotaged_ranker_is_blamed(notebook):
    shuffled = notebook["ranked"].withColumn("score", F.xxhash64("userId", "movieId"))
    assert stage_to_work_on(notebook, notebook["retrieval"], shuffled) == "ranker"


def test_sabotaged_retrieval_is_blamed(notebook):
    """On this truth, the intact retrieval would lose nothing."""
    truth = notebook["split"].test.join(notebook["retrieval"], ["userId", "movieId"], "semi")
    kept = F.pmod(F.xxhash64("userId", "movieId"), F.lit(10)) == 0
    stages = (notebook[name].where(kept) for name in ("retrieval", "ranked"))
    assert stage_to_work_on(notebook, *stages, truth) == "retrieval"
