import pytest

from recspark.spark import paths


@pytest.mark.parametrize(
    ("home", "given", "expected"),
    [
        (None, "out/./a", "{here}/out/a"),
        ("hdfs://host/user/ann", "out/./a", "hdfs://host/user/ann/out/a"),
        ("hdfs://host/user/ann", "/data/a", "/data/a"),
        ("hdfs://host/user/ann", "s3a://bucket/a/", "s3a://bucket/a"),
    ],
)
def test_a_relative_path_starts_where_spark_starts_it(monkeypatch, tmp_path, home, given, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paths, "remote_home", lambda spark: home)
    assert paths.absolute(None, given) == expected.format(here=tmp_path)
