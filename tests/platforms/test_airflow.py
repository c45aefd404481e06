"""The example DAG under Airflow, which gets an environment of its own."""

import json
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests import servers

pytestmark = [pytest.mark.platforms, pytest.mark.slow]

PACKAGES = ["apache-airflow-core==3.3.*", "apache-airflow-providers-standard"]
# `airflow dags test` would give this run today as its logical date.
WITHOUT_LOGICAL_DATE = """
from datetime import datetime, timezone
from airflow.dag_processing.dagbag import DagBag

run_after = datetime(2025, 3, 9, 23, 30, tzinfo=timezone.utc)
run = DagBag().dags["recspark"].test(run_after=run_after, logical_date=None)
print("Ended:", run.logical_date, run.state)
"""


@pytest.fixture
def airflow(tmp_path):
    """The folder of Airflow's programs."""
    venv.create(tmp_path / "venv", with_pip="UV" not in os.environ, symlinks=True)
    python = tmp_path / "venv/bin/python"
    install = [python, "-m", "pip", "install", "--no-compile"]
    if "UV" in os.environ:
        install = [os.environ["UV"], "pip", "install", "--python", python]
    subprocess.run([*install, "--quiet", *PACKAGES], check=True)
    return python.parent


def test_the_dag_has_a_date_in_every_run_and_fails_with_a_gate(job, airflow):
    def run(program, *arguments):
        command = [airflow / program, *arguments]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def configure(floor):
        gate = {"kind": "floor", "model": "a", "metric": "precision@3", "value": floor}
        more = {"gates": [gate], "report": f"{folder}/${{date}}.json", "spark": servers.QUICK}
        (folder / "job.yaml").write_text(json.dumps(config | more))

    def verdict(day):
        return json.loads((folder / f"{day}.json").read_text())["verdict"]

    folder, _ = job
    config = json.loads((folder / "job.yaml").read_text())
    for place in (config["truth"], *config["models"].values(), config["output"]):
        place["path"] = str(folder / place["path"])

    submit = [*servers.submit(**{"spark.master": "local[1]"}), servers.ROOT / "jobs/evaluate.py"]
    dag = (servers.ROOT / "jobs/airflow_dag.py").read_text()
    in_cluster = "spark-submit --deploy-mode cluster local:///opt/recspark/evaluate.py"
    assert in_cluster in dag
    dag = dag.replace(in_cluster, shlex.join(map(str, submit)))
    dag = dag.replace("/opt/recspark/nightly.yaml", str(folder / "job.yaml"))
    (folder / "airflow/dags").mkdir(parents=True)
    (folder / "airflow/dags/nightly.py").write_text(dag)
    env = servers.environment(sys.executable) | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(servers.ROOT),
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    status, shown = run("airflow", "db", "migrate")
    assert status == 0, shown

    configure(floor=0.1)
    status, shown = run("airflow", "dags", "test", "recspark", "2025-03-08")
    assert status == 0, shown
    assert "shop, 2025-03-01: stored" in shown
    assert verdict("2025-03-01") == "pass"

    configure(floor=0.9)
    _, shown = run("python", "-c", WITHOUT_LOGICAL_DATE)
    assert "Ended: None failed" in shown, shown
    assert "shop, 2025-03-02: stored" in shown
    assert verdict("2025-03-02") == "fail"
