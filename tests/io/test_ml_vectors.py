"""Spark ML's vectors as factors and as scores."""

import pytest
from pyspark.ml.linalg import Vectors
from sklearn.metrics import log_loss

import recspark as rs
from recspark.io.input import Input
from recspark.io.opening.frames import open_frame
from recspark.io.opening.reader import open_input
from tests.helpers import overall

pytestmark = pytest.mark.everywhere

LABELS, CHANCES = [1, 0, 0], [0.7, 0.4, 0.0]


@pytest.fixture(scope="module")
def log_path(spark, tmp_path_factory):
    """Read from a file, the log needs no Python worker for each action."""
    vectors = [Vectors.dense(0.3, 0.7), Vectors.dense(0.6, 0.4), Vectors.sparse(2, {0: 1.0})]
    rows = [(1, item, LABELS[item], vector) for item, vector in enumerate(vectors)]
    path = str(tmp_path_factory.mktemp("vectors") / "log")
    log = spark.createDataFrame(rows, ["user_id", "item_id", "relevance", "probability"])
    log.write.parquet(path)
    return path


def test_a_probability_is_its_second_class(spark, log_path):
    log = spark.read.parquet(log_path)
    evaluator = rs.Evaluator("logloss", prediction="probability", impressions=True)
    assert evaluator.evaluate(log) == pytest.approx(log_loss(LABELS, CHANCES))
    stored = open_input(spark, Input(path=log_path, format="parquet"), "m", rs.Columns())
    for source in (stored.source, open_frame(log.toPandas(), "m", rs.Columns())):
        scores = source.number(source.find("probability"))
        assert sorted(source.frame.select("item_id", scores).collect()) == list(enumerate(CHANCES))


def test_three_classes_are_refused(spark):
    rows = spark.createDataFrame([(1, 1, 1, Vectors.dense(0.2, 0.3, 0.5))], list("uirp"))
    columns = rs.Columns(user="u", item="i", relevance="r")
    with pytest.raises(rs.InputError, match=r"length 3.*vector_to_array"):
        rs.evaluate(rs.Scores(rows, "p"), metrics="mrr", columns=columns)


def test_vectors_are_factors_and_a_repeated_one_counts_once(spark, table):
    def frame(*rows):
        return spark.createDataFrame(rows, ["id", "features"])

    users = frame(*[(1, Vectors.sparse(3, {0: 1.0, 2: 2.0}))] * 2)
    best = [(1, Vectors.dense(0, 0, 2)), (1, Vectors.sparse(3, {2: 2.0}))]
    items = frame(*best, (2, Vectors.dense(3, 0, 0)), (3, Vectors.sparse(3, {1: 9.0})))
    result = rs.evaluate(
        rs.Factors(users, items),
        table("user_id int, item_id int", [(1, 2)]),
        ["mrr", "auc", "vector_diversity@2"],
        items=items.toDF("item_id", "vector"),
    )
    assert list(overall(result).values()) == pytest.approx([1 / 2, 1 / 2, 1])
