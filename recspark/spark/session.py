"""Find the Spark session for the command, or start a local one with Delta."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from recspark.spark.errors import DELTA_SETTINGS, without_trace
from recspark.spec.errors import SetupError

REPOSITORY = "RECSPARK_MAVEN_REPOSITORY"
JARS = "RECSPARK_DELTA_JARS"

SMALL_DATA = {
    "spark.driver.extraJavaOptions": (
        "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -Xss16m"
    ),
    "spark.sql.shuffle.partitions": "2",
}
"""Settings for a short run, which the JVM's optimising compiler would only slow down.

Without that compiler, frames are larger, and ALS's long lineage needs the deeper stack.
"""


def get_session(settings: Mapping[str, str] | None = None) -> SparkSession:
    """The active session; else the one of spark-submit or SPARK_REMOTE; else a new local one."""
    active = SparkSession.getActiveSession()
    if active is not None:
        return active
    if "SPARK_REMOTE" in os.environ:
        return _build(settings or {})
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        spark = _build(settings or {})
        if is_remote():
            # SPARK_API_MODE=connect: the server is in spark-submit's JVM, and would keep it alive.
            atexit.register(spark.stop)
        elif spark.conf.get("spark.log.level", None) is None:
            # Spark logs a stack trace as a warning for something as plain as a missing path.
            spark.sparkContext.setLogLevel("ERROR")
        return spark
    return _start_local(settings or {})


def current_session() -> SparkSession:
    """The session that any thread has started, or else a new one from `get_session`."""
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return get_session()


def delta_coordinates() -> str:
    """The Maven coordinates of the Delta build that fits the installed pyspark."""
    try:
        spark = version("pyspark").split(".")
        delta = version("delta-spark")
    except PackageNotFoundError as error:
        raise SetupError(
            f"{error.name} is not installed. Install recspark with its 'local' extra."
        ) from None
    if spark[0] == "3":
        return f"io.delta:delta-spark_2.12:{delta}"
    suffix = "" if delta.startswith("4.0.") else f"_{spark[0]}.{spark[1]}"
    return f"io.delta:delta-spark{suffix}_2.13:{delta}"


def _build(settings: Mapping[str, str]) -> SparkSession:
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def _start_local(settings: Mapping[str, str]) -> SparkSession:
    _require_java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if settings.get("spark.master", "local").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if repository := os.environ.get(REPOSITORY):
        os.environ["DEFAULT_ARTIFACT_REPOSITORY"] = repository
    cores = os.cpu_count() or 1
    local = {
        "spark.master": "local[*]",
        "spark.app.name": "recspark",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(4 * cores),
        "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
        "spark.databricks.delta.snapshotPartitions": "1",
        # A run generates more classes than the default 100, and a next run would compile them anew.
        "spark.sql.codegen.cache.maxEntries": "2000",
    }
    jars = _delta_jars()
    with tempfile.NamedTemporaryFile(prefix="recspark-spark-", suffix=".log", delete=False) as log:
        try:
            with _output_to(log.fileno()):
                return _build({**local, **DELTA_SETTINGS, **jars, **settings})
        except Exception as error:
            raise SetupError(_why_not_started(Path(log.name), error)) from error


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        missing = f"JAVA_HOME is {home}, which has no bin/java" if home else "Java was not found"
        raise SetupError(
            f"{missing}. Spark needs Java 17: install it (apt install openjdk-17-jre-headless, or "
            "brew install openjdk@17), and put java on PATH or point JAVA_HOME at it."
        )


def _delta_jars() -> dict[str, str]:
    folder = os.environ.get(JARS)
    if not folder:
        return {"spark.jars.packages": delta_coordinates()}
    jars = sorted(Path(folder).resolve().glob("*.jar"))
    if not any("delta-spark" in jar.name for jar in jars):
        raise SetupError(
            f"{JARS} is {folder}, which has no delta-spark JAR. Put the JARs of "
            f"{delta_coordinates()} and of its dependencies there."
        )
    return {"spark.jars": ",".join(map(str, jars))}


@contextmanager
def _output_to(descriptor: int) -> Iterator[None]:
    """Point this process's output elsewhere for a moment. A JVM started in it keeps that output."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def _why_not_started(log: Path, error: Exception) -> str:
    output = log.read_text(errors="replace")
    if "unresolved dependency" in output or "download failed" in output:
        cause = (
            f"{delta_coordinates()} could not be fetched. Behind a mirror, set {REPOSITORY} to "
            f"its address, or {JARS} to a folder of JARs."
        )
    elif "UnsupportedClassVersionError" in output:
        cause = "this Java is too old. Install Java 17 and point JAVA_HOME at it."
    else:
        cause = without_trace(error)
    return f"Spark did not start: {cause} Its log is in {log}."
