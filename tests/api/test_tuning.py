import numpy as np
import pytest
from pyspark.ml.recommendation import ALS
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import recspark as rs


def test_the_metric_says_which_way_is_better():
    assert rs.Evaluator("ndcg@10").isLargerBetter()
    assert not rs.Evaluator("mean_percentile_rank").isLargerBetter()
    with pytest.raises(rs.ConfigError, match="Neither a higher nor a lower calibration"):
        rs.Evaluator("calibration")


@pytest.mark.platforms
def test_cross_validation_ranks_all_unseen_items(spark):
    rows = spark.range(0, 480, 1, 1).selectExpr(
        "int(id div 16) user_id", "int(id % 16) item_id", "1.0 rating"
    )
    events = rows.where("user_id % 2 = item_id % 2")
    events = events.selectExpr("user_id", "item_id", "rating", "int(pmod(hash(*), 2)) fold")
    als = ALS(userCol="user_id", itemCol="item_id", implicitPrefs=True, maxIter=2, seed=0)
    tuned = CrossValidator(
        estimator=rs.FullRanking(als.setNumBlocks(1)),
        estimatorParamMaps=ParamGridBuilder().addGrid(als.rank, [1, 2]).build(),
        evaluator=rs.Evaluator("precision@2"),
        numFolds=2,
        foldCol="fold",
        collectSubModels=True,
    ).fit(events)
    every = events.collect()

    def precision(model, fold):
        users, items = (dict(side.collect()) for side in (model.userFactors, model.itemFactors))
        seen = {row[:2] for row in every if row.fold != fold}
        truth = {row[:2] for row in every if row.fold == fold}

        def of(user):
            unseen = [item for item in items if user in users and (user, item) not in seen]
            top = sorted(unseen, key=lambda item: -np.dot(users[user], items[item]))[:2]
            return sum((user, item) in truth for item in top) / 2

        return np.mean([of(user) for user in {user for user, _ in truth}])

    values = [[precision(m.model, fold) for m in ms] for fold, ms in enumerate(tuned.subModels)]
    assert tuned.avgMetrics == pytest.approx(np.mean(values, axis=0))
    assert [fitted.model.rank for fitted in tuned.subModels[0]] == [1, 2]
    assert tuned.bestModel.model.rank == 1 + np.argmax(tuned.avgMetrics)


@pytest.mark.platforms
def test_scored_pairs_are_ranked_only_as_impressions(table):
    schema = "user_id int, item_id int, relevance int, prediction double"
    rows = table(schema, [(1, 1, 1, 0.5), (1, 2, 0, 1.0)])
    with pytest.raises(rs.ConfigError, match="FullRanking"):
        rs.Evaluator("mrr").evaluate(rows)
    assert rs.Evaluator("mrr", impressions=True).evaluate(rows) == 1 / 2
    assert rs.Evaluator("mae").evaluate(rows) == 3 / 4
    with pytest.raises(rs.InputError, match="max_grade"):
        rs.Evaluator("err[max_grade=0.5]@2", impressions=True).evaluate(rows)
