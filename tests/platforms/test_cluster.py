"""A standalone master and two workers. Executors get recspark only from --py-files."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from recspark.store.writer import TABLES
from tests import servers

pytestmark = [pytest.mark.platforms, pytest.mark.slow]

PLUGIN = """
import os, signal
from pathlib import Path
import recspark as rs

@rs.register_metric("own_precision")
def own_precision(ranks, k):
    try:
        Path({flag!r}).with_name("out").joinpath("runs").stat()
        Path({flag!r}).touch(exist_ok=False)
    except (FileExistsError, FileNotFoundError):
        return ranks.sum_over_hits(lambda rank: 1, k), k
    # The first call after a stored run kills its executor: the parent of the Python daemon.
    executor = int(Path(f"/proc/{{os.getppid()}}/stat").read_text().split()[3])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{{executor}}/cmdline").read_bytes()
    os.kill(executor, signal.SIGKILL)
    os._exit(1)
"""


@pytest.fixture
def cluster(tmp_path):
    env = servers.environment(servers.bare_python(tmp_path / "python"))
    # A pyspark from pip has no sources from which the launcher could tell its Scala version.
    env |= {"SPARK_SCALA_VERSION": "2.13", "SPARK_DAEMON_MEMORY": "512m"}
    port = servers.free_port()
    master = f"spark://127.0.0.1:{port}"
    (tmp_path / "master.conf").write_text("spark.master.rest.enabled false\n")

    def daemon(kind, *arguments):
        main = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        where = ["--host", "127.0.0.1", "--webui-port", "0"]
        return [servers.BIN / "spark-class", main, *where, *arguments]

    with ExitStack() as stack:
        command = daemon(
            "Master", "--port", str(port), "--properties-file", tmp_path / "master.conf"
        )
        stack.enter_context(servers.running(command, tmp_path / "master", env, "ALIVE"))
        for name in ("one", "two"):
            size = ["--cores", "1", "--memory", "2g", "--work-dir", tmp_path / name]
            command = daemon("Worker", *size, master)
            stack.enter_context(
                servers.running(command, tmp_path / name, env, "Successfully regis")
            )
        yield master, env


def test_a_submitted_job_loses_an_executor_and_no_value(full_job, cluster, stored):
    """The same inputs on two days, of which the second loses an executor."""
    (folder, precision), (master, env) = full_job, cluster
    (folder / "plugin.py").write_text(PLUGIN.format(flag=str(folder / "killed")))
    settings = {"spark.master": master, "spark.driver.host": "127.0.0.1"}
    settings["spark.executor.extraJavaOptions"] = "-XX:TieredStopAtLevel=1"
    more = "plugins=[plugin.py]", "metrics=[precision@3, own_precision@3, ece]"
    days = "--from", "2024-01-01", "--to", "2024-01-02"
    shipped = ["--py-files", servers.package_zip(folder), servers.ROOT / "jobs/evaluate.py"]
    command = [*servers.submit(**settings), *shipped, "job.yaml", *days, "--set", *more]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Lost executor" in done.stdout + done.stderr
    assert all(list((folder / worker).glob("app-*/*/recspark.zip")) for worker in ("one", "two"))

    rows = [row for row in stored(folder / "out", "metrics") if row.metric.endswith("precision")]
    assert len(rows) == 2 * 2 * 2 * 2
    assert [row.value for row in rows] == pytest.approx([precision[row.model] for row in rows])
    assert len(stored(folder / "out", "per_user")) == 2 * 2 * 400
    assert stored(folder / "out", "causes")
    for run in stored(folder / "out", "runs", raw=True):
        assert {each["read_by"] for each in json.loads(run.inputs).values()} == {"pyarrow"}
    for table in set(TABLES) - {"causes", "repeats"}:
        rows = stored(folder / "out", table)
        if table == "checks":  # Only the second day has one before it to lose anything from.
            rows = [row for row in rows if not row.check.endswith("_lost")]
        calm, lossy = (sorted(rounded(r[3:]) for r in rows if r.run_date.day == d) for d in (1, 2))
        assert calm == lossy != [], table


def rounded(cells):
    """As text, without the last digits, which depend on the order of a sum."""
    return str([round(cell, 9) + 0 if isinstance(cell, float) else cell for cell in cells])
