"""Run a query again when Spark gives it up after a lost executor."""

import logging
import re
from collections.abc import Callable
from typing import TypeVar

from recspark.spark.errors import SPARK_ERRORS

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_ATTEMPTS = 5
_NO_ROLLBACK = re.compile(r"indeterminate (output|results)|cannot rollback")


def surviving_losses(query: Callable[[], Answer]) -> Answer:
    """Call `query`, which must build its DataFrames anew, until Spark finishes it.

    Spark 4.2 compares a repeated task's shuffle output with that of its first attempt. Blocks
    depend on the order of their rows, and so may differ. Spark then aborts a last stage that has
    begun. Turning that comparison off would also unguard the shuffles of the user's own inputs.
    """
    for _ in range(_ATTEMPTS - 1):  # Tasks import this module, and executors lack tenacity.
        try:
            return query()
        except SPARK_ERRORS as error:
            if not _NO_ROLLBACK.search(str(error)):
                raise
            log.info("Spark gave up a query after losing an executor's files. Running it again.")
    return query()
