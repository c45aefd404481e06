"""Run independent queries at once. A small one spends most of its time in planning, on one core."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import pyspark
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType
from pyspark.util import inheritable_thread_target

from recspark.spark.settings import is_connect, plain_keywords

Value = TypeVar("Value")
Answer = TypeVar("Answer")


@contextmanager
def threads(spark: SparkSession, count: int) -> Iterator[Callable[..., Future[Any]]]:
    """Yield a function that starts a call in one of `count` threads. The block waits for them all.

    The calls keep this thread's job group and tags, so they are cancelled with its own queries.
    """

    def activate() -> None:
        # A new thread has no active session in the JVM, and would ignore the session's catalog.
        # This is the one public call that activates a given session.
        if not is_connect(spark):
            spark.createDataFrame([], StructType())

    def start(call: Callable[..., Any], *arguments: object) -> Future[Any]:
        inheriting: Any = inheritable_thread_target
        if is_connect(spark) or not pyspark.__version__.startswith("3."):
            inheriting = inheriting(spark)
        return pool.submit(inheriting(call), *arguments)

    # The setting is changed here for all threads, since they would undo each other's changes.
    with plain_keywords(spark), ThreadPoolExecutor(count, initializer=activate) as pool:
        yield start


def at_once(
    spark: SparkSession, call: Callable[[Value], Answer], values: Iterable[Value]
) -> list[Answer]:
    """Call a function for each value. An error is raised only once all calls have ended."""
    with threads(spark, 4) as start:
        calls = [start(call, value) for value in values]
    return [each.result() for each in calls]
