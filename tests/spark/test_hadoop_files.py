from recspark.spark.hadoop_files import core_site
from tests.hadoop import write_site


def test_the_first_core_site_counts_with_its_variables_filled_in(tmp_path, monkeypatch):
    write_site(
        tmp_path / "hadoop/core-site.xml", {"a": " ${b}-${env.PART} ", "b": "x", "c": "${unset}"}
    )
    write_site(tmp_path / "yarn/core-site.xml", {"a": "later", "d": "later"})
    monkeypatch.setenv("PART", "y")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "hadoop"))
    monkeypatch.setenv("YARN_CONF_DIR", str(tmp_path / "yarn"))
    assert core_site() == {"a": "x-y", "b": "x", "c": "${unset}"}
