"""Run a query again when Spark gives it up after a lost executor."""

import logging
import re
from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, before_sleep_log, retry_if_exception, stop_after_attempt

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_NO_ROLLBACK = re.compile(r"indeterminate (output|results)|cannot rollback")


def surviving_losses(query: Callable[[], Answer]) -> Answer:
    """Call `query`, which must build its DataFrames anew, until Spark finishes it.

    Spark 4.2 compares a repeated task's shuffle output with that of its first attempt. Blocks
    depend on the order of their rows, and so may differ. Spark then aborts a last stage that has
    begun. Turning that comparison off would also unguard the shuffles of the user's own inputs.
    """
    return Retrying(
        retry=retry_if_exception(lambda error: bool(_NO_ROLLBACK.search(str(error)))),
        stop=stop_after_attempt(5),
        before_sleep=before_sleep_log(log, logging.DEBUG),
        reraise=True,
    )(query)
