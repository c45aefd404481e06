"""Where the time goes: a warm run's stages, as Spark's monitoring API reports them."""

import json
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.request import urlopen

from pyspark.sql import SparkSession

from benchmarks.processes import busy_seconds

_SHOWN_SECONDS = 0.3


def show_stages(spark: SparkSession, way: Callable[[], object]) -> None:
    """Under `--profile`, run a way and print its costly stages.

    Task time beyond the JVM's is mostly Python's.
    """
    if not spark.sparkContext.uiWebUrl:
        return
    known = {stage["stageId"] for stage in _stages(spark)}
    started, busy = time.perf_counter(), busy_seconds()
    way()
    seconds, busy = time.perf_counter() - started, busy_seconds() - busy
    stages = [stage for stage in _stages(spark) if stage["stageId"] not in known]
    in_tasks = sum(stage["executorRunTime"] for stage in stages) / 1e3
    print(f"  one run: {seconds:.1f} s, {busy:.1f} s of CPU, {in_tasks:.1f} s in tasks")
    for stage in sorted(stages, key=lambda stage: stage["stageId"]):
        if stage["executorRunTime"] / 1e3 >= _SHOWN_SECONDS:
            print(
                f"    {re.sub(r'/.*/', '', stage['name'])[:32]:32}"
                f"{stage['executorRunTime'] / 1e3:6.1f} s in tasks,"
                f"{stage['executorCpuTime'] / 1e9:6.1f} s in the JVM,"
                f"{stage['inputRecords']:12,} rows read,"
                f"{stage['shuffleWriteBytes'] / 1e6:6.0f} MB shuffled"
            )


def _stages(spark: SparkSession) -> list[dict[str, Any]]:
    time.sleep(1)  # The API trails the scheduler.
    context = spark.sparkContext
    address = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}"
    with urlopen(f"{address}/stages?status=complete") as answer:
        return list(json.load(answer))
