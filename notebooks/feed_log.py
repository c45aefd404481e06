# Databricks notebook source
# MAGIC %md
# MAGIC # From a feed's log to a verdict
# MAGIC
# MAGIC Each row is an impression, with its labels and two models' click probabilities. Put your own
# MAGIC table in place of `log`. On Databricks, first `%pip install` the wheel.

# COMMAND ----------

import json
import tempfile
from pathlib import Path

import recspark as rs
from recspark.cli import main
from recspark.session import SMALL_DATA, get_session
from recspark.synthetic import feed_log

spark = get_session(SMALL_DATA)
log = spark.createDataFrame(feed_log(seed=1))

# COMMAND ----------

# Does the new model order each request better? Intervals are over users, not requests.
result = rs.evaluate(
    {"old": rs.Scores(log, "p_old"), "new": rs.Scores(log, "p_new")},
    metrics=["ndcg@5"],
    objectives={"click": "clicked", "revenue": "revenue"},
    segments=["surface"],
    columns=rs.Columns(request="request_id"),
)
result.comparisons.select("metric", "segment_value", "difference", "ci_low", "ci_high").show(
    truncate=False
)

# COMMAND ----------

# Can its scores be used as probabilities? That takes every request, also those without a click.
# As a config, the same run ends in a verdict. On a cluster, choose a folder that all nodes reach.
folder = Path(tempfile.mkdtemp())
log.write.parquet(str(folder / "log"))
table = {"path": str(folder / "log"), "format": "parquet"}
band = {"kind": "band", "low": 0.9, "high": 1.1, "segments": ["surface"]}
config = {
    "name": "feed",
    "columns": {"request": "request_id", "relevance": "clicked"},
    "models": {"old": {**table, "scores": "p_old"}, "new": {**table, "scores": "p_new"}},
    "metrics": ["ndcg@5", "calibration", "normalized_entropy"],
    "segments": ["surface"],
    "gates": [
        {"kind": "beats", "model": "new", "against": "old", "metric": "ndcg@5"},
        {**band, "model": "new", "metric": "calibration"},
    ],
    "output": {"path": str(folder / "results")},
    "report": [str(folder / "report.html"), str(folder / "report.json")],
}
(folder / "feed.yaml").write_text(json.dumps(config))
try:
    main(["evaluate", str(folder / "feed.yaml")])
except SystemExit as stopped:
    print("Exit status:", stopped.code)

# COMMAND ----------

# The new model ranks better, but predicts too many clicks in search. So the verdict is `fail`.
summary = json.loads((folder / "report.json").read_text())
[(gate["gate"], gate["verdict"]) for gate in summary["gates"]]
