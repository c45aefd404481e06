"""The driver of test_cluster.py: one job a night, on a cluster that loses executors.

The model is a view with a shuffle, so that a repeated task gets its rows in another order.
"""

import json
import logging
import os
import signal
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import recspark as rs
from recspark.session import get_session

HERE = Path.cwd()
LISTS = f"(SELECT * FROM parquet.`{HERE}/a.parquet` DISTRIBUTE BY item_id)"
NEW_EACH_TIME = "double(java_method('java.lang.Math', 'random'))"
VIEWS = {
    "steady": f"SELECT * FROM {LISTS} DISTRIBUTE BY score",
    "rand": f"SELECT user_id, item_id, {NEW_EACH_TIME} score FROM {LISTS}",
    "seeded": f"SELECT user_id, item_id, rand() score FROM ({LISTS} DISTRIBUTE BY score)",
    "limit": f"SELECT * FROM {LISTS} LIMIT 3900",
    "sample": f"SELECT * FROM ({LISTS} DISTRIBUTE BY score) TABLESAMPLE (90 PERCENT)",
}

spark = get_session()
tracker = spark.sparkContext.statusTracker()
logging.basicConfig()
logging.getLogger("recspark.spark.retries").setLevel(logging.DEBUG)


def kill_an_executor():
    """The oldest of this application's, which has the most shuffle files."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (process / "cmdline").read_text()
            if "ExecutorBackend" in command and spark.sparkContext.applicationId in command:
                found.append(int(process.name))
    os.kill(min(found), signal.SIGKILL)


@contextmanager
def losing_an_executor(number):
    """Kill one in the stage with that number, counting those that are seen half done."""
    stages, is_over = [], threading.Event()

    def watch():
        while len(stages) <= number and not is_over.wait(0.02):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                if 0 < stage.numCompletedTasks < stage.numTasks and stage.stageId not in stages:
                    stages.append(stage.stageId)
        if len(stages) > number:
            kill_an_executor()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield stages
    finally:
        is_over.set()
        watcher.join()


def night(view, stage=1000, metrics=("precision@3", "coverage@3")):
    name, error, started = f"{view} {stage} {metrics[-1]}", None, time.monotonic()
    config = {
        "name": name,
        "truth": {"path": "truth.parquet", "format": "parquet"},
        "items": {"path": "a.parquet", "format": "parquet"},
        "models": {"a": {"table": view}},
        "metrics": list(metrics),
        "output": {"path": "out"},
    }
    with losing_an_executor(stage) as stages:
        try:
            rs.run(config, "2024-01-01")
        except rs.RecsparkError as refusal:
            error = str(refusal)
    nights[name] = {"error": error, "killed": len(stages) > stage, "wrote": Path("out").exists()}
    print("NIGHT", name, stages, nights[name], round(time.monotonic() - started), flush=True)
    return nights[name]


for view, query in VIEWS.items():
    spark.sql(f"CREATE TEMPORARY VIEW `{view}` AS {query}")
nights = {}
nights = {"unshared": night("steady")}
spark.conf.set("spark.recspark.sharedPaths", str(HERE))
night("steady")
stage = 0
while night("steady", stage)["killed"]:
    stage += 1
for view in [*VIEWS][1:]:
    night(view)
    night(view, stage // 2)
night("rand", metrics=("precision@3", "auc"))
Path("nights.json").write_text(json.dumps(nights))
