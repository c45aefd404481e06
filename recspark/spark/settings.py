"""Change Spark settings and cache rows for a while, where the platform allows it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from pyspark.sql import DataFrame, SparkSession

from recspark.spark.errors import SPARK_ERRORS

log = logging.getLogger(__name__)

ARROW_SETTINGS = {
    # The engine sizes its rows for batches of this length, which is Spark's default.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "10000",
    # With any other value, Spark 4 measures the batch after every row, which triples the time.
    "spark.sql.execution.arrow.maxBytesPerBatch": "2147483647",
}

_RESERVED_KEYWORDS = "spark.sql.ansi.enforceReservedKeywords"

_lock = threading.Lock()
_active_blocks: list[SparkSession] = []
_settings_to_restore: list[tuple[SparkSession, str, str | None]] = []


@contextmanager
def quick_arrow(spark: SparkSession) -> Iterator[None]:
    """Apply `ARROW_SETTINGS`. The last block to end, in any thread, puts the user's values back."""
    try:
        with _lock:
            _active_blocks.append(spark)
            for key, wanted in ARROW_SETTINGS.items():
                with suppress(*SPARK_ERRORS):
                    before = spark.conf.get(key, None)
                    if before != wanted:
                        spark.conf.set(key, wanted)
                        _settings_to_restore.append((spark, key, before))
        yield
    finally:
        with _lock:
            _active_blocks.pop()
            while _settings_to_restore and not _active_blocks:
                session, key, before = _settings_to_restore.pop()
                with suppress(*SPARK_ERRORS):  # The session may have stopped.
                    _set_or_unset(session, key, before)


@contextmanager
def temporary_setting(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    """Change a setting until the block ends, unless the platform refuses that."""
    with restoring_setting(spark, key):
        with suppress(*SPARK_ERRORS):
            spark.conf.set(key, value)
        yield


@contextmanager
def restoring_setting(spark: SparkSession, key: str) -> Iterator[None]:
    """Put a setting back if the block changes it."""
    before = setting(spark, key)
    try:
        yield
    finally:
        if setting(spark, key) != before:
            _set_or_unset(spark, key, before)


def _set_or_unset(spark: SparkSession, key: str, value: str | None) -> None:
    if value is None:
        spark.conf.unset(key)
    else:
        spark.conf.set(key, value)


def plain_keywords(spark: SparkSession) -> AbstractContextManager[None]:
    """Stop reserving SQL keywords in a block: Delta could not filter on the column `check`."""
    if setting(spark, _RESERVED_KEYWORDS) == "true":
        return temporary_setting(spark, _RESERVED_KEYWORDS, "false")
    return nullcontext()


def setting(spark: SparkSession, key: str) -> str | None:
    """A setting's value, unless it is unset or the platform hides it."""
    with suppress(*SPARK_ERRORS):
        return spark.conf.get(key, None)
    return None


def is_connect(spark: SparkSession) -> bool:
    """Whether this is a client of Spark Connect."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def is_one_machine(spark: SparkSession) -> bool:
    """Whether Spark runs in local mode beside this process, so that both see the same files."""
    master = setting(spark, "spark.master") or ""
    return master.partition("[")[0] == "local" and not is_connect(spark)


def encrypts_disk(spark: SparkSession) -> bool:
    """Whether Spark encrypts the temporary files on its executors' disks."""
    return (setting(spark, "spark.io.encryption.enabled") or "").strip().lower() == "true"


def compares_repeated_tasks(spark: SparkSession) -> bool:
    """Whether Spark aborts a query if a repeated task shuffles other bytes, as 4.2 does."""
    key = "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch"
    with suppress(*SPARK_ERRORS):  # Without a default, an older Spark refuses the key.
        return str(spark.conf.get(key)).strip().lower() == "true"
    return False


def shuffle_partitions(spark: SparkSession) -> int:
    """`spark.sql.shuffle.partitions`, or Spark's default where it is no number or is hidden."""
    with suppress(*SPARK_ERRORS, ValueError):
        return int(spark.conf.get("spark.sql.shuffle.partitions") or "")
    return 200


@contextmanager
def cached(rows: DataFrame) -> Iterator[bool]:
    """Cache the rows until the block ends, and say whether the platform allowed it."""
    try:
        rows.persist()
    except SPARK_ERRORS:
        log.debug("This Spark session refuses caching.", exc_info=True)
        is_cached = False
    else:
        is_cached = True
    try:
        yield is_cached
    finally:
        if is_cached:
            rows.unpersist()
