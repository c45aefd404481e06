"""A loss is a mean over rows, in the headline, the comparisons, the gates and the tuner."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_squared_error

import recspark as rs


def test_losses_are_over_rows_where_users_scroll_until_they_click(spark):
    lengths = np.random.default_rng(0).geometric(0.1, 500)
    user = np.repeat(np.arange(len(lengths)), lengths)
    clicked = np.append(user[1:] != user[:-1], True).astype(int)
    log = pd.DataFrame({"user_id": user, "item_id": range(len(user)), "relevance": clicked})
    log = spark.createDataFrame(log.assign(right=0.1, high=0.25))
    models = {name: rs.Scores(log, name) for name in ("right", "high")}
    gates = [
        {"kind": "beats", "model": "high", "against": "right", "metric": "logloss"},
        {"kind": "beats", "model": "right", "against": "high", "metric": "rmse"},
        {"kind": "floor", "model": "right", "metric": "logloss", "value": 0.36},
    ]
    result = rs.evaluate(models, None, ["logloss", "rmse"], gates=gates)

    scores = [np.full(len(user), score) for score in (0.1, 0.25)]
    losses = [log_loss(clicked, each) for each in scores]
    roots = [mean_squared_error(clicked, each) ** 0.5 for each in scores]
    assert result.table().logloss.tolist() == pytest.approx(losses)
    assert result.table().rmse.tolist() == pytest.approx(roots)
    assert [gate.verdict for gate in result.gates] == ["fail", "pass", "pass"]
    assert result.gates[0].value == pytest.approx(losses[1] - losses[0])
    assert result.gates[1].value == pytest.approx(roots[0] - roots[1])
    assert rs.Evaluator("logloss", prediction="right").evaluate(log) == pytest.approx(losses[0])

    # The jackknife over users gives the error of the difference of two roots.
    squares = [np.bincount(user, (clicked - each) ** 2) for each in scores]
    left_out = [np.sqrt((own.sum() - own) / (len(user) - lengths)) for own in squares]
    error = (left_out[0] - left_out[1]).std() * np.sqrt(len(lengths) - 1)
    width = result.gates[1].ci_high - result.gates[1].ci_low
    assert width == pytest.approx(2 * 1.965 * error, rel=0.02)
