import json

import pytest

from recspark.job.config import Config
from recspark.job.config_file import load_config
from recspark.job.failures import public_message_of
from recspark.spark.redaction import hide_secrets
from recspark.spec.errors import ConfigError, InputError, private

CONFIG = """\
name: home
truth: {path: truth, format: csv, options: {header: "true", sep: ";"}}
models: {spark: {table: recs}}
metrics: [mrr]
spark: {spark.driver.memory: 2g}
output: {path: out}
"""
ADDRESSES = [
    "abfss://box@shop.example/lists?sv=2024-01-01&sig=hunter2%2Fhunter2%3D&sp=r",
    "https://shop.example/lists?password=hunter2",
    "https://shop.example/lists?unheardOf=hunter2&more=hunter2",
    "jdbc:spark://shop.example;token=hunter2;pwd={hunter2 hunter2}",
    "s3a://me:hunter2/hunter2@bucket/lists",
    "postgresql://me:hunter2@hunter2@shop.example:5432/db",
    "https://hunter2@shop.example/lists",
    "jdbc:oracle:thin:me/hunter2@shop.example",
    "data/me:hunter2@10.0.0.1/lists",
    "data/apiKey=hunter2/lists",
    "file:/data/lists%3Fsig=hunter2",
]


def load(folder, *overrides, text=CONFIG):
    (folder / "job.yaml").write_text(text)
    return load_config(Config, folder / "job.yaml", None, overrides)


@pytest.mark.parametrize("address", ADDRESSES)
def test_an_address_loses_its_secrets_and_keeps_its_sentence(address):
    shown = hide_secrets(f"truth ({address}) does not exist.")
    assert "hunter2" not in shown
    assert shown.endswith(") does not exist.")
    assert hide_secrets(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "abfss://box@shop.example/lists/dt=2024-01-01/model=als",
        "hdfs://host:8020/lists@2024",
        "als:ndcg@10 and recall[brand=acme]@5, for country = DE; ips[clip=10]",
    ],
)
def test_harmless_text_stays(text):
    assert hide_secrets(text) == text


def test_a_stored_config_keeps_only_the_values_of_harmless_settings(tmp_path):
    overrides = ["truth.options.unheardOf=hunter2", "models.spark.options.apiKey=hunter2"]
    overrides += ["spark={spark.driver.memory: 2g, spark.executorEnv.X: hunter2}"]
    overrides += [f"{key}={ADDRESSES[1]}" for key in ("truth.path", "output.path")]
    overrides += [f"mlflow={{experiment: e, tracking_uri: '{ADDRESSES[5]}'}}"]
    overrides += ["report=['s3a://me:hunter2@bucket/report.md']"]
    stored = load(tmp_path, *overrides).for_storage()
    assert "hunter2" not in json.dumps(stored)
    assert (stored["truth"]["options"]["sep"], stored["spark"]["spark.driver.memory"]) == (
        ";",
        "2g",
    )
    assert stored["models"]["spark"]["table"] == "recs"


@pytest.mark.parametrize(
    "line",
    [
        "users: {table: u, options: {apiKey: hunter2}",
        "users: {table: u, options: {apiKey: 'a${hunter2 b'}}",
        "users: {table: u, options: {apiKey: 'a${hunter2}'}}",
        "users: {table: u, options: [apiKey: hunter2]}",
        "users: [{table: u, options: {apiKey: hunter2}}]",
        f"report: '{ADDRESSES[1]}'",
    ],
)
def test_an_error_in_a_config_quotes_no_secret(tmp_path, line):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, text=CONFIG + line)
    assert "hunter2" not in str(caught.value)


def test_a_failure_report_has_no_id_and_no_foreign_text():
    assert public_message_of(InputError(f"Fix {private('ann')}.")) == "Fix (hidden)."
    assert "ann" not in public_message_of(KeyError("ann"))
