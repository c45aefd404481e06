"""Test whether a log's positions were random, as an estimate of position bias needs.

If they were, two rows of one item are no more alike in position than any two rows. So the test adds
up, over the pairs of rows of each item, how alike they are. An item with one row has no pair, so
sparse items raise no false alarm, as they do in Pearson's test.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.ids import id_column
from recspark.io.normalize import id_columns
from recspark.io.sources import Source, folded
from recspark.spark.frames import small_frame
from recspark.spec.errors import InputError

_LEVEL = 0.001
_LEAST_EFFECT = 0.003
"""The share of the positions' variation that items may explain, however large the log."""
_LOGGED_TWICE = 0.01
"""The share of rows that may be copies, which of course have their original's position."""
_LEAST_CORRELATION = 0.1


def refuse_ranked_log(log: Source, row_counts: Mapping[int, int]) -> None:
    """Stop if the items or the scores predict the positions. `row_counts` is by position."""
    if len(row_counts) < 2:
        return
    if evidence := _by_items(log, row_counts) or _by_scores(log):
        raise InputError(
            f"{log.label}: the positions are not random, since {evidence}. Where a ranker puts "
            "better items higher, click rates measure relevance as well as examination. Give only "
            "the requests whose items were shuffled, as in estimate_examination(log.where("
            "'shuffled'), columns), or pass known chances to evaluate, as in "
            "examination={1: 1.0, 2: 0.6}."
        )


@dataclass(frozen=True)
class _Likeness:
    """A measure of how alike two rows' positions are, whose mean is 0 for independent rows."""

    name: str
    of_itself: float
    """Its mean for a row and itself."""
    variance: float
    """Its variance for independent rows."""

    def effect(self, total: float, rows: float, groups: float, weight: float) -> float | None:
        """The share of variation that the groups explain, if that is significant and matters."""
        from scipy.special import chdtrc

        if total / self.of_itself <= _LEAST_EFFECT * rows + 2 * _LOGGED_TWICE * groups:
            return None
        # A scaled chi-square with these moments. The items of one list cannot share a position,
        # which at most doubles the variance.
        mean, variance = self.of_itself * weight, 4 * self.variance * weight
        p_value = chdtrc(2 * mean**2 / variance, (total + mean) * 2 * mean / variance)
        return total / self.of_itself / (rows - groups) if p_value < _LEVEL else None


def _by_items(log: Source, row_counts: Mapping[int, int]) -> str | None:
    if not log.find(log.columns.item) and not _may_have_items(log):
        return None
    slots = sorted(row_counts)
    shares = np.array([row_counts[slot] for slot in slots]) / sum(row_counts.values())
    heights = np.cumsum(shares) - shares / 2 - 0.5
    heights /= np.sqrt(shares @ heights**2)
    same = float(shares @ shares)
    measures = [
        _Likeness("height", of_itself=1, variance=1),
        _Likeness("slot", 1 - same, variance=same - 2 * float(np.sum(shares**3)) + same**2),
    ]
    by_slot = zip(slots, shares.tolist(), heights.tolist(), strict=True)
    positions = small_frame(log.frame.sparkSession, by_slot, "slot int, share double, z double")
    rows = _impressions(log).join(F.broadcast(positions), "slot")
    for keys, subject in ((["item"], "the item"), (["user", "item"], "the user with the item")):
        found = _pair_sums(rows, keys, same).collect()[0]
        for measure in measures if found.weight else []:
            if effect := measure.effect(found[measure.name], found.n, found.groups, found.weight):
                share = min(effect, 1)
                return f"{subject} explains {share:.1%} of their variation (p < {_LEVEL})"
    return None


def _may_have_items(log: Source) -> bool:
    """Whether a column without a role could hold the items under another name."""
    named = {folded(name) for name in vars(log.columns).values() if name}
    others = [field for field in log.frame.schema if folded(field.name) not in named]
    return any(isinstance(field.dataType, T.IntegralType | T.StringType) for field in others)


def _impressions(log: Source) -> DataFrame:
    """`user`, `item` and `slot`. Within a request, a repeated row counts once."""
    slot = log.number(log.required("position")).cast("int").alias("slot")
    columns = [*id_columns(log, "user", "item"), slot]
    if request := log.find(log.columns.request):
        rows = log.frame.select(*columns, id_column(log, request).alias("request")).distinct()
    else:
        rows = log.frame.select(*columns)
    return rows.dropna(subset="item")


def _pair_sums(rows: DataFrame, keys: list[str], same: float) -> DataFrame:
    """One row: each likeness, summed over a group's pairs of rows and divided by its size."""
    cells = rows.groupBy(*keys, "slot", "share", "z").agg(F.expr("double(count(*)) AS m"))
    groups = cells.groupBy(*keys).agg(
        F.expr("sum(m) AS n"),
        F.expr("pow(sum(m * z), 2) - sum(m * z * z) AS height"),
        F.expr("sum(m * (m - 1)) - 2 * (sum(m) - 1) * sum(m * share) AS slot"),
    )
    return groups.selectExpr(
        "sum(n) AS n",
        "count(*) AS groups",
        "sum((n - 1) / n) AS weight",
        "sum(height / n) AS height",
        f"sum(slot / n + (n - 1) * {same}D) AS slot",
    )


def _by_scores(log: Source) -> str | None:
    """A personalised ranker that served each user once shows only in the scores that it logged."""
    from scipy.special import chdtrc

    if (field := log.find(log.columns.score)) is None:
        return None
    slot = log.number(log.required("position"))
    rows = log.frame.select(log.number(field).alias("x"), slot.alias("y"))
    moments = rows.where("abs(x) < double('inf')").selectExpr(
        "count(*)", "try_divide(covar_pop(x, y), stddev_pop(x) * stddev_pop(y))"
    )
    count, correlation = moments.collect()[0]
    if abs(correlation or 0) < _LEAST_CORRELATION or chdtrc(1, count * correlation**2 / 2) > _LEVEL:
        return None
    return (
        f"they have a correlation of {correlation:.2f} with the column {field.name!r} (if that was "
        "computed from the position, set columns.score to None)"
    )
