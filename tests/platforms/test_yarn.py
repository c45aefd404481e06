"""Cluster mode on YARN, with HDFS as the default file system and only relative paths."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from tests import hadoop, servers

pytestmark = [pytest.mark.platforms, pytest.mark.slow]


def test_a_gate_that_fails_in_cluster_mode_is_read_from_the_tables(job):
    def run(*command):
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    folder, precision = job
    lists = pd.read_parquet(folder / "a.parquet")
    lists.assign(score=lists.item_id).to_parquet(folder / "worse.parquet")
    config = json.loads((folder / "job.yaml").read_text()) | {"baselines": False}
    config["gates"] = [{"kind": "no_drop", "model": "a", "metric": "precision@3", "margin": 0.05}]
    (folder / "job.yaml").write_text(json.dumps(config))
    settings = {
        "spark.master": "yarn",
        "spark.submit.deployMode": "cluster",
        "spark.yarn.maxAppAttempts": 1,
        "spark.yarn.jars": f"local:{servers.BIN.parent}/jars/*",
        "spark.pyspark.python": sys.executable,
        "spark.executor.instances": 1,
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
    }
    submit = [*servers.submit(**settings), "--files", "job.yaml", servers.ROOT / "jobs/evaluate.py"]
    recspark = [sys.executable, "-m", "recspark"]

    with hadoop.cluster(folder / "hadoop") as env:
        shell = ["java", "-cp", f"{env['HADOOP_CONF_DIR']}:{servers.BIN.parent}/jars/*"]
        shell.append("org.apache.hadoop.fs.FsShell")
        for command in (["-mkdir", "-p", "."], ["-put", *folder.glob("*.parquet"), "."]):
            status, shown = run(*shell, *command)
            assert status == 0, shown
        # spark-submit has one status for every failure.
        for day, more, wanted in (
            ("2024-01-01", [], (0, 0)),
            ("2024-01-02", ["--set", "models.a.path=worse.parquet"], (1, 3)),
        ):
            submitted = run(*submit, "job.yaml", "--date", day, *more)
            stored = run(*recspark, "status", "job.yaml", "--date", day)
            assert (submitted[0], stored[0]) == wanted, submitted[1] + stored[1]
        _, shown = run(*recspark, "history", "job.yaml", "--metric", "precision@3")
    value = re.search(r"2024-01-01 +a +0\.(\d+)", shown)[1]
    assert f"0.{value}" == f"{precision['a']:.{len(value)}f}"
    assert not (folder / "out").exists()
