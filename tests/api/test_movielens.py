"""Real ALS recommendations on MovieLens, against other libraries and through both entry points."""

import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from pyspark.ml.evaluation import RankingEvaluator
from sklearn.metrics import average_precision_score, dcg_score, ndcg_score, roc_auc_score

import recspark as rs
from examples.train_movielens import als_lists, fit_als, write_lists
from recspark.cli import main
from recspark.session import SMALL_DATA
from recspark.spark.errors import DELTA_SETTINGS
from recspark.spark.session import delta_coordinates
from tests.helpers import ORDINARY, overall, warnings_in

ROOT = Path(__file__).parents[2]
COLUMNS = rs.Columns(user="userId", item="movieId", relevance="rating")


@pytest.fixture(scope="module")
def data(spark, movielens):
    """Each user's latest fifth of ratings as truth, and ALS's top 200 from the rest."""
    ratings = pd.read_csv(movielens / "ratings.csv")
    late = ratings.groupby("userId").timestamp.rank(method="first", pct=True) > 0.8
    train, truth = ratings[~late], ratings[late].assign(rating=lambda t: t.rating * 2)
    lists = pd.DataFrame(
        als_lists(spark.createDataFrame(train), 200).collect(),
        columns=["userId", "movieId", "score"],
    )
    lists["rank"] = lists.groupby("userId").score.rank(method="first", ascending=False)
    return lists, truth, train


def evaluate(spark, lists, truth, metrics, train=None, preset=None, **conventions):
    frames = [None if t is None else spark.createDataFrame(t) for t in (lists, truth, train)]
    rules = preset or rs.Conventions(**conventions)
    return rs.evaluate(*frames[:2], metrics, train=frames[2], columns=COLUMNS, conventions=rules)


def nested(frame, values):
    found = {}
    for user, item, value in zip(frame.userId, frame.movieId, values, strict=True):
        found.setdefault(str(user), {})[str(item)] = value
    return found


def unseen(frame, train):
    marked = frame.merge(train[["userId", "movieId"]], how="left", indicator=True)
    return marked[marked._merge == "left_only"]


def test_per_user_values_equal_pytrec_evals(spark, data):
    lists, truth, train = data
    lists = lists[lists.userId % 10 > 0]
    cut = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "map": "map_cut"}
    names = {f"{ours}@{k}": f"{theirs}_{k}" for ours, theirs in cut.items() for k in (5, 10, 100)}
    names |= {"hit_rate@10": "success_10", "mrr": "recip_rank", "r_precision": "Rprec"}
    result = evaluate(spark, lists, truth, list(names), train, preset="trec_eval")

    judge = pytrec_eval.RelevanceEvaluator(nested(truth, map(int, truth.rating)), names.values())
    expected = judge.evaluate(nested(lists, -lists["rank"]))
    rows = result.per_user.collect()
    assert len(rows) == len(expected) < truth.userId.nunique()
    for row in rows:
        theirs = expected[str(row.user_id)]
        assert {n: row[n] for n in names} == pytest.approx(
            {ours: theirs[name] for ours, name in names.items()}, abs=1e-9
        )
    assert overall(result)["ndcg@10"] > 0.03


def test_per_user_values_with_ties_equal_scikit_learns(spark, data):
    lists, truth, _ = data
    lists = lists.drop(columns="rank").assign(score=lists.score.round(2))
    graded = lists.merge(truth, how="left").fillna({"rating": 0})
    judged = graded[graded.rating > 0][["userId", "movieId", "rating"]]
    result = evaluate(spark, lists, judged, ["ndcg@10", "dcg@50", "list_auc", "gauc"])

    found = {row.user_id: row for row in result.per_user.collect()}
    graded = graded[graded.userId.isin(judged.userId)]
    aucs = []
    for user, rows in graded.groupby("userId"):
        arrays = [rows.rating], [rows.score]
        aucs.append(roc_auc_score(rows.rating > 0, rows.score))
        expected = ndcg_score(*arrays, k=10), dcg_score(*arrays, k=50), aucs[-1]
        assert found[user][2:5] == pytest.approx(expected, abs=1e-9)
    assert len(aucs) == len(found) > 500
    weighted = np.average(aucs, weights=graded.groupby("userId").size())
    assert overall(result)["gauc"] == pytest.approx(weighted, abs=1e-9)
    pooled = roc_auc_score(graded.rating > 0, graded.score)
    assert overall(result, "micro")["list_auc"] == pytest.approx(pooled, abs=1e-9)


def test_average_precision_over_hits_equals_scikit_learns(spark, data):
    lists, truth, _ = data
    result = evaluate(spark, lists, truth, ["map@200"], ap_denominator="hits", ties="item_id")
    found = {row.user_id: row["map@200"] for row in result.per_user.collect()}
    for user, rows in lists.merge(truth, how="left").groupby("userId"):
        hit = rows.rating.notna()
        expected = average_precision_score(hit, -rows["rank"]) if hit.any() else 0
        assert found[user] == pytest.approx(expected, abs=1e-9)


def test_means_equal_sparks_ranking_evaluator(spark, data):
    lists, truth, train = data
    theirs = {"precision": "precisionAtK", "recall": "recallAtK", "ndcg": "ndcgAtK"}
    theirs["map"] = "meanAveragePrecisionAtK"

    def arrays(frame):
        return frame.groupby("userId").movieId.agg(lambda ids: [float(i) for i in ids])

    both = list(zip(arrays(lists.sort_values("rank")), arrays(truth), strict=True))
    frame = spark.createDataFrame(both, "prediction array<double>, label array<double>")
    expected = {
        f"{ours}@{k}": RankingEvaluator(metricName=name, k=k).evaluate(frame)
        for ours, name in theirs.items()
        for k in (10, 100)
    }
    result = evaluate(spark, lists, truth, list(expected), train, preset="mllib")
    assert overall(result) == pytest.approx(expected, abs=1e-9)


@pytest.mark.platforms
def test_spark_als_as_factors_and_as_lists_agree(spark, data):
    _, truth, train = data
    train, truth = (spark.createDataFrame(part[part.movieId < 1000]) for part in (train, truth))
    als = fit_als(train)
    models = {"factors": rs.Factors.from_als(als), "lists": als.recommendForAllUsers(1000)}
    metrics = ["ndcg@10", "recall@100", "mrr"]
    result = rs.evaluate(models, truth, metrics, train=train, columns=COLUMNS)
    assert overall(result, model="factors") == pytest.approx(
        overall(result, model="lists"), abs=1e-6
    )
    assert overall(result, model="lists")["ndcg@10"] > 0.05


@pytest.mark.platforms
@pytest.mark.slow
def test_the_example_config_runs_by_command_and_by_spark_submit(
    spark, movielens, tmp_path, monkeypatch, capsys
):
    lists_path = tmp_path / "out/movielens/recommendations"
    write_lists(spark, movielens, date(2015, 1, 1), lists_path)
    tools = Path(sys.executable).parent
    monkeypatch.setenv("RECSPARK_MOVIELENS", str(movielens))
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    arguments = [str(ROOT / "conf/movielens.yaml"), "--date", "2015-01-01"]

    main(["evaluate", *arguments])
    quick = {"spark.databricks.delta.snapshotPartitions": 1, **SMALL_DATA}
    settings = [f"--conf={key}={value}" for key, value in (DELTA_SETTINGS | quick).items()]
    submit = ["spark-submit", "--packages", delta_coordinates(), *settings]
    done = subprocess.run(
        [*submit, ROOT / "jobs/evaluate.py", *arguments],
        env={**os.environ, "TZ": "Asia/Tokyo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(capsys.readouterr().out)
    spark.catalog.refreshByPath(str(tmp_path))

    ratings = pd.read_csv(movielens / "ratings.csv")
    day = pd.to_datetime(ratings.timestamp, unit="s")
    truth = ratings[(day.dt.year == 2015) & (ratings.rating >= 4)]
    als = spark.read.format("delta").load(str(lists_path)).where("model = 'als'").toPandas()
    fresh = unseen(als, ratings[day.dt.year < 2015])
    top = fresh.sort_values("score", ascending=False).groupby("userId").head(10)
    users = truth.userId.nunique()
    stored = spark.read.format("delta").load(str(tmp_path / "out/movielens/metrics"))
    (row,) = stored.where(
        "model = 'als' AND segment = 'all' AND metric = 'precision' AND view = 'macro'"
    ).collect()
    assert (row.value, row.users) == (pytest.approx(len(top.merge(truth)) / 10 / users), users)
    checks = spark.read.format("delta").load(str(tmp_path / "out/movielens/checks"))
    assert warnings_in(checks) <= ORDINARY
