"""Bring shared tables that are too large for a closure to the measuring tasks.

Either way, a task finds their blocks among its own, in a negative bucket.
"""

import re

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.engine.blocks import BUCKETS
from recspark.spark.settings import setting, shuffle_partitions

MAX_BROADCAST_BYTES = 4 * 2**30
"""Spark refuses to broadcast 8 GiB, which it measures after building a hash table."""

_ROWS_A_PARTITION = 2**33
"""`monotonically_increasing_id` starts each partition at a multiple of this."""


def broadcast_limit(spark: SparkSession) -> int:
    """The most bytes that this session can safely broadcast. Hidden settings count as defaults."""
    if setting(spark, "spark.sql.adaptive.enabled") == "false":
        return 0  # The whole query for the tables would have to end within the broadcast timeout.
    # The driver holds the rows, their hash table and its serialized form at once.
    limits = [MAX_BROADCAST_BYTES, _bytes(spark, "spark.driver.memory") // 6]
    if not re.match(r"local(\[|$)", setting(spark, "spark.master") or ""):
        limits.append(_bytes(spark, "spark.executor.memory") // 4)
    if results := _bytes(spark, "spark.driver.maxResultSize", unit="b"):
        limits.append(results * 3 // 4)
    return min(limits)


def _bytes(spark: SparkSession, key: str, unit: str = "m") -> int:
    """A setting such as `4g`, in bytes. Without a letter it is in `unit`, and by default 1 GiB."""
    size = re.fullmatch(r"(\d+)([bkmgtp]?)b?", (setting(spark, key) or "").strip().lower())
    return int(size[1]) * 1024 ** "bkmgtp".index(size[2] or unit) if size else 2**30


def with_broadcast(shuffled: DataFrame, shared: DataFrame) -> DataFrame:
    """Add the shared blocks to each partition that has rows. They reach each executor once.

    Spark Connect has no broadcast variables, so a partition's first row is joined with all shared
    blocks, and with a row of nulls that stands for that row itself.
    """
    names = shuffled.columns
    # With a key that is no number, Spark's hash table grows in pages and not by doubling.
    is_first = f"monotonically_increasing_id() % {_ROWS_A_PARTITION} = 0"
    own = shuffled.withColumn("place", F.expr(f"if({is_first}, 'first', 'later')"))
    itself = shared.sparkSession.range(0, 1, 1, 1).select(F.lit(None).cast("int").alias("bucket"))
    theirs = shared.withColumn("bucket", F.lit(-1)).unionByName(itself, allowMissingColumns=True)
    # A key that is plainly constant would be planned as a nested loop over all pairs of rows.
    key = F.expr("if(source < 0, NULL, 'first') AS place")
    theirs = theirs.select(key, *(F.col(name).alias(f"shared_{name}") for name in names))
    return own.join(F.broadcast(theirs), "place", "left").selectExpr(
        *(f"if(shared_bucket IS NULL, {name}, shared_{name}) AS {name}" for name in names)
    )


def with_copies(blocks: DataFrame, shared: DataFrame, tasks: int) -> DataFrame:
    """Shuffle the blocks into parts, each with a copy of the shared ones as bucket -1 - n.

    There are at most as many parts as shuffle partitions, however many the users are.
    """
    parts = min(tasks or BUCKETS, shuffle_partitions(blocks.sparkSession), BUCKETS)
    copies = shared.withColumn("bucket", F.expr(f"explode(sequence(-{parts}, -1))"))
    part = F.expr(f"if(bucket < 0, -1 - bucket, bucket % {parts})")
    # Twice as many partitions, so that the hash seldom puts two parts in one.
    return blocks.union(copies).repartition(2 * parts, part)
