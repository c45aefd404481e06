"""Whole jobs, each in a Spark of its own: on object storage, and in catalogs."""

import getpass
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from pyarrow import fs

import recspark as rs
from recspark.spark.session import delta_coordinates
from tests import hadoop, servers
from tests.helpers import SCORED, ranked

pytestmark = [pytest.mark.platforms, pytest.mark.slow]

NO_DROP = "gates=[{kind: no_drop, model: a, metric: precision@3, margin: 0.05}]"


def recspark(folder, settings, *arguments):
    """The status and output of a command, in a new working directory as on a cluster."""
    config = json.loads((folder / "job.yaml").read_text()) | settings
    here = folder / f"driver-{len(list(folder.glob('driver-*')))}"
    here.mkdir()
    (here / "job.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "recspark", arguments[0], "job.yaml", *arguments[1:]]
    done = subprocess.run(command, cwd=here, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def two_nights(folder, settings, worse):
    """The second night's model finds nothing, which only the first night's run can show."""
    for day, status, more in (("2024-01-01", 0, []), ("2024-01-02", 3, [worse])):
        done = recspark(folder, settings, "evaluate", "--date", day, "--set", NO_DROP, *more)
        assert done[0] == status, done[1]
    assert "Verdict: fail" in done[1]


@pytest.fixture
def folder(job):
    lists = pd.read_parquet(job[0] / "a.parquet")
    lists.assign(score=lists.item_id).to_parquet(job[0] / "worse.parquet")
    return job[0]


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A bucket on a server of our own, and Spark's settings for it."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MOTO_ENABLE_RECORDING", "true")
    port = servers.free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with servers.running(command, tmp_path / "moto", None, "Running on"):
        address = f"http://127.0.0.1:{port}"
        keys = dict(access_key="a", secret_key="b", region="us-east-1")
        client = fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True, **keys)
        client.create_dir("bucket")
        given = {"endpoint": address, "access.key": "a", "secret.key": "b"}
        given |= {"endpoint.region": "us-east-1", "path.style.access": "true"}
        given["aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
        (jar,) = servers.BIN.parent.glob("jars/hadoop-client-api-*.jar")
        aws = f"org.apache.hadoop:hadoop-aws:{jar.stem.rpartition('-')[2]}"
        settings = {f"spark.hadoop.fs.s3a.{key}": value for key, value in given.items()}
        yield (
            client,
            servers.QUICK | settings | {"spark.jars.packages": f"{delta_coordinates()},{aws}"},
        )


def test_a_job_runs_on_object_storage_that_is_the_default_file_system(folder, s3):
    client, settings = s3
    home = f"bucket/user/{getpass.getuser()}"
    for name in ("a", "b", "truth", "worse"):
        with client.open_output_stream(f"{home}/{name}.parquet") as stream:
            stream.write((folder / f"{name}.parquet").read_bytes())
    config = {"spark": settings | {"spark.hadoop.fs.defaultFS": "s3a://bucket"}}
    config["report"] = "s3a://bucket/reports/latest.json"
    two_nights(folder, config, f"models.a.path=s3a://{home}/worse.parquet")
    report = json.loads(client.open_input_stream("bucket/reports/latest.json").read())
    assert (report["run_date"], report["verdict"]) == ("2024-01-02", "fail")
    assert {each["read_by"] for each in report["inputs"].values()} == {"pyarrow"}

    config = {"spark": settings, "output": {"path": f"s3a://{home}/out"}}
    status, shown = recspark(folder, config, "history", "--metric", "precision@3")
    assert (status, "2024-01-01" in shown, "2024-01-02" in shown) == (0, True, True), shown


def test_a_report_goes_to_object_storage_with_the_keys_in_core_site(folder, s3, monkeypatch):
    client, settings = s3
    in_file = [key for key in settings if key.startswith("spark.hadoop.")]
    site = {key.removeprefix("spark.hadoop."): settings.pop(key) for key in in_file}
    hadoop.write_site(folder / "conf/core-site.xml", site | {"fs.s3a.access.key": "in-core-site"})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(folder / "conf"))
    config = json.loads((folder / "job.yaml").read_text())
    for place in (config["truth"], *config["models"].values()):
        place["path"] = str(folder / place["path"])
    config |= {"spark": settings, "output": {"path": "s3a://bucket/out", "per_user": False}}
    config["report"] = "s3a://bucket/latest.json"
    status, shown = recspark(folder, config, "evaluate", "--date", "2024-01-01")
    assert status == 0, shown

    requests = map(json.loads, (folder / "moto/moto_recording").read_text().splitlines())
    signatures = [r["headers"].get("Authorization", "") for r in requests if "latest" in r["url"]]
    assert {"Credential=in-core-site/" in each for each in signatures} == {True}
    report = json.loads(client.open_input_stream("bucket/latest.json").read())
    assert report["run_date"] == "2024-01-01"
    assert report["verdict"] != "error"


@pytest.mark.parametrize("catalog", ["hive", "in-memory"])
def test_a_schema_and_its_history_outlive_spark(folder, catalog):
    settings = {"spark.sql.catalogImplementation": catalog}
    settings["spark.sql.warehouse.dir"] = str(folder / "it's a warehouse")
    derby = f"jdbc:derby:;databaseName={folder}/metastore;create=true"
    settings["spark.hadoop.javax.jdo.option.ConnectionURL"] = derby
    lists = pd.read_parquet(folder / "truth.parquet").assign(timestamp=1_700_000_000)
    pd.concat([lists, lists.assign(item_id=99, timestamp=0)]).to_parquet(folder / "events.parquet")

    def files(name):
        return {"path": str(folder / f"{name}.parquet"), "format": "parquet"}

    config = {"spark": servers.QUICK | settings, "output": {"schema": "evaluation"}}
    config |= {"truth": None, "interactions": files("events"), "models": {"a": files("a")}}
    config |= {"split": {"cutoff": "2020-01-01", "store": {"table": "split"}}, "baselines": False}
    done = recspark(folder, config, "split")
    assert done[0] == 0, done[1]
    two_nights(folder, config, f"models.a.path={folder}/worse.parquet")


def test_two_first_writers_to_one_schema_are_both_stored(spark, table):
    lists = table(SCORED, ranked(u="ab"))
    result = rs.evaluate(lists, lists, ["mrr"])
    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(lambda name: result.write(schema="raced", name=name), "ab"))
    for name in ("runs", "metrics", "per_user", "checks"):
        assert {row.run_id for row in spark.table(f"raced.{name}").collect()} == ids
