"""What a scheduler sees of a job, from its exit status and from `recspark status`."""

import json

import pandas as pd
import pytest

from recspark.io.opening.parquet import NANOS_AS_LONG
from recspark.report.files import form_of, local_file
from recspark.spark.settings import temporary_setting
from recspark.spec.errors import ConfigError
from tests.helpers import command, inside

CONFIG = """\
name: home
truth: {path: lists.parquet, format: parquet}
models: {m: {path: lists.parquet, format: parquet}}
metrics: [mrr]
gates: [{kind: check, model: m, check: duplicates, max_share: 0}]
output: {path: out, per_user_days: 1}
"""


@pytest.mark.platforms
def test_the_verdict_outranks_a_broken_report_and_is_read_back(spark, tmp_path):
    def night(day, items, *overrides):
        at = pd.Timestamp("2024-01-01 00:00:00.000000001")
        lists = pd.DataFrame({"user_id": 1, "item_id": items, "rank": [1, 2], "at": at})
        lists.to_parquet("lists.parquet", version="2.6")
        reports = f"report=[job.yaml/a.json, 'file:{tmp_path}/b.json']"
        return command("evaluate", "job.yaml", "--date", day, "--set", reports, *overrides)[0]

    def status(day, *more):
        return command("status", "job.yaml", "--date", day, *more)[0]

    (tmp_path / "job.yaml").write_text(CONFIG)
    reserved = temporary_setting(spark, "spark.sql.ansi.enforceReservedKeywords", "true")
    with inside(tmp_path), temporary_setting(spark, NANOS_AS_LONG, "false"), reserved:
        assert (night("2024-01-01", [1, 1]), night("2024-01-03", [1, 2])) == (3, 1)
        assert json.loads((tmp_path / "b.json").read_text())["verdict"] == "pass"
        assert spark.conf.get(NANOS_AS_LONG) == "false"
        assert [status(f"2024-01-0{day}") for day in (1, 2, 3)] == [3, 1, 1]
        assert status("2024-01-08", "--lag", "7") == 3
        assert command("status", "--path", "out", "--name", "home", "--date", "2024-01-01")[0] == 3

        assert night("2024-01-03", [1, 2], "truth.path=absent") == 2
        assert status("2024-01-03") == 2
        assert json.loads((tmp_path / "b.json").read_text())["verdict"] == "error"
        assert night("2024-01-03", [1, 2], "report=[]", "--attempt", "a") == 0
        assert status("2024-01-03") == status("2024-01-03", "--attempt", "a") == 0
        assert night("2024-01-03", [1, 2], "metrics=[nonsense]", "--attempt", "b") == 2
        assert status("2024-01-03", "--attempt", "b") == 1

    def days(table):
        rows = spark.read.format("delta").load(str(tmp_path / "out" / table)).collect()
        return {row.run_date.day for row in rows}

    assert (days("per_user"), days("metrics")) == ({3}, {1, 3})


@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("file:/a/r.md", "/a/r.md"),
        ("file:///a/r.md", "/a/r.md"),
        ("dbfs:/Volumes/a/r.md", "/Volumes/a/r.md"),
        ("dbfs:/a/r.md", "/dbfs/a/r.md"),
        ("s3a://a/r.md", "None"),
    ],
)
def test_a_reports_scheme_says_where_it_goes(path, file):
    assert (form_of(path), str(local_file(path))) == (".md", file)


def test_a_scheme_that_takes_no_report_is_refused_before_the_run():
    with pytest.raises(ConfigError, match="cannot be written to ftp:"):
        form_of("ftp://a/r.md")
