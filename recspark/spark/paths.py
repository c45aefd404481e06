"""Resolve paths as Spark does, also where its default file system is not the local one."""

import os
import re
import secrets

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from recspark.spark.errors import SPARK_ERRORS, condition
from recspark.spark.sql import literal_path


def absolute(spark: SparkSession, path: str | os.PathLike[str]) -> str:
    """Make a path absolute, starting where Spark would start it.

    That is the working directory, unless Spark's default file system is a remote one such as HDFS.
    """
    path = os.fspath(path)
    if re.match(r"[A-Za-z][\w+.-]+:/", path):
        return path.rstrip("/")
    path = os.path.expanduser(path)
    home = None if os.path.isabs(path) else remote_home(spark)
    return f"{home}/{os.path.normpath(path)}" if home else os.path.abspath(path)


def remote_home(spark: SparkSession) -> str | None:
    """The folder in which Spark looks for a relative path, unless it is a local one.

    Spark Connect tells it only in the error about a path that is missing.
    """
    missing = f"recspark-{secrets.token_hex(8)}"
    try:
        _ = spark.read.format("binaryFile").load(missing).schema
    except SPARK_ERRORS as error:
        if found := re.search(rf"exist: (?!file:)([a-z][\w+.-]*:/.*?)/{missing}", str(error)):
            return found[1]
    return None


def exists(spark: SparkSession, path: str) -> bool:
    """Whether a file or a folder exists. `*` and the like are not read as wildcards."""
    try:
        files = spark.read.format("binaryFile").load(literal_path(path), recursiveFileLookup=True)
        _ = files.schema  # Spark Connect looks for the path only now.
    except AnalysisException as error:
        if condition(error) != "PATH_NOT_FOUND":
            raise
        return False
    return True
