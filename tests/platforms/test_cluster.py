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

    def daemon(kind, host, *arguments):
        main = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        where = ["--host", host, "--webui-port", "0"]
        return [servers.BIN / "spark-class", main, *where, *arguments]

    with ExitStack() as stack:
        properties = ["--properties-file", tmp_path / "master.conf"]
        command = daemon("Master", "127.0.0.1", "--port", str(port), *properties)
        stack.enter_context(servers.running(command, tmp_path / "master", env, "ALIVE"))
        # Spark starts a speculative task only on another host.
        for name, host in (("one", "127.0.0.1"), ("two", "127.0.0.2")):
            size = ["--cores", "1", "--memory", "2g", "--work-dir", tmp_path / name]
            command, own = daemon("Worker", host, *size, master), env | {"SPARK_LOCAL_IP": host}
            stack.enter_context(
                servers.running(command, tmp_path / name, own, "Successfully regis")
            )
        yield master, env


def test_a_submitted_job_loses_an_executor_and_no_value(full_job, cluster, stored):
    """The same inputs on two days, of which the second loses an executor."""
    (folder, precision), (master, env) = full_job, cluster
    (folder / "plugin.py").write_text(PLUGIN.format(flag=str(folder / "killed")))
    settings = {"spark.master": master, "spark.driver.host": "127.0.0.1"}
    settings["spark.recspark.sharedPaths"] = folder
    settings["spark.executor.extraJavaOptions"] = "-XX:TieredStopAtLevel=1"
    more = ["plugins=[plugin.py]", "metrics=[precision@3, own_precision@3, ece]"]
    more += ["frozen=[a, b, truth]"]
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


def test_nights_with_losses_speculation_and_random_inputs(job, cluster, stored):
    """See rough_nights.py. A night is stored whole and agrees with itself, or not at all."""
    (folder, precision), (master, env) = job, cluster
    (folder / "events").mkdir()
    settings = {
        "spark.master": master,
        "spark.driver.host": "127.0.0.1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": 4,
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.locality.wait": 0,
        "spark.speculation": "true",
        "spark.speculation.quantile": 0.5,
        "spark.speculation.multiplier": 1,
        "spark.speculation.efficiency.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": folder / "events",
    }
    script = servers.ROOT / "tests/platforms/rough_nights.py"
    command = [*servers.submit(**settings), "--py-files", servers.package_zip(folder), script]
    with (folder / "driver.log").open("w") as log:
        done = subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log, timeout=1500)
    assert done.returncode == 0, (folder / "driver.log").read_text()[-5000:]
    nights = json.loads((folder / "nights.json").read_text())
    events = "".join(file.read_text() for file in folder.glob("events/*/events_*"))
    assert '"Speculative":true' in events

    unshared = nights.pop("unshared")
    assert "is a local path" in unshared["error"]
    assert not unshared["wrote"]
    assert sum(night["killed"] for name, night in nights.items() if "steady" in name) >= 5
    tables = {table: stored(folder / "out", table, raw=True) for table in ("runs", *TABLES)}
    for name, night in nights.items():
        own = {table: [row for row in rows if row.name == name] for table, rows in tables.items()}
        if night["error"]:
            assert "steady" not in name, night
            assert "gave other rows" in night["error"] or "has changed" in night["error"], night
            assert not any(own.values()), name
            continue
        assert len(own["runs"]) == 1
        (mean,) = [r for r in own["metrics"] if (r.metric, r.view) == ("precision", "macro")]
        values = [row.metrics["precision@3"] for row in own["per_user"]]
        assert len({row.user_id for row in own["per_user"]}) == len(values) == mean.users, name
        assert mean.value == pytest.approx(sum(values) / len(values)), name
        if "steady" in name:
            assert mean.value == pytest.approx(precision["a"]), name


def rounded(cells):
    """As text, without the last digits, which depend on the order of a sum."""
    return str([round(cell, 9) + 0 if isinstance(cell, float) else cell for cell in cells])
