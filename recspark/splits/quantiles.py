"""The time before which a share of the events lies."""

import math
from fractions import Fraction

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

_BINS = 20_000


def quantile(events: DataFrame, micros: Column, share: float) -> int | None:
    """NumPy's `quantile` with `method="higher"`, or None without events.

    Each pass counts the times in bins and keeps the one bin that holds the answer. That is exact,
    needs no sort, and takes about three passes.
    """
    times = events.select(micros.alias("at"))
    count, low, high = times.selectExpr("count(*)", "min(at)", "max(at)").collect()[0]
    if not count:
        return None
    earlier = math.ceil(Fraction(str(share)) * (count - 1))
    while low < high:
        width = (high - low) // _BINS + 1
        bins = (
            times.where(F.col("at").between(low, high))
            .groupBy(F.expr(f"(at - {low}L) div {width}L"))
            .agg(F.min("at"), F.max("at"), F.count("*"))
        )
        for _, first, last, size in sorted(bins.collect()):
            low, high = first, last
            if earlier < size:
                break
            earlier -= size
    return int(low)
