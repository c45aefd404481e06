"""Write one file beside Spark's tables. Spark itself writes only folders, so pyarrow does it."""

from urllib.parse import urlsplit

from pyarrow import fs

from recspark.spark.session import current_session
from recspark.spark.settings import setting

_S3A_SETTINGS = {
    "endpoint_override": "endpoint",
    "region": "endpoint.region",
    "access_key": "access.key",
    "secret_key": "secret.key",
    "session_token": "session.token",
}


def write_file(address: str, content: bytes) -> None:
    """Write a file to remote storage, replacing any that is at that address."""
    parts = urlsplit(address)
    if parts.scheme in ("s3", "s3a", "s3n"):
        system = _s3_file_system(parts.netloc)
        path = address.partition("://")[2]
    else:
        system, path = fs.FileSystem.from_uri(address)
    with system.open_output_stream(path) as stream:
        stream.write(content)


def _s3_file_system(bucket: str) -> fs.FileSystem:
    """Connect to S3 with the session's `s3a` settings, or else with what the AWS SDK finds."""
    given = {
        name: _hadoop_setting(f"fs.s3a.bucket.{bucket}.{key}") or _hadoop_setting(f"fs.s3a.{key}")
        for name, key in _S3A_SETTINGS.items()
    }
    if _hadoop_setting("fs.s3a.connection.ssl.enabled") == "false":
        given["scheme"] = "http"
    if not (given["region"] or given["endpoint_override"]):
        given["region"] = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(**{name: value for name, value in given.items() if value})


def _hadoop_setting(key: str) -> str | None:
    spark = current_session()
    return setting(spark, key) or setting(spark, f"spark.hadoop.{key}")
