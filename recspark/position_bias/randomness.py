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
from recspark.io.shapes.normalize import id_columns
from recspark.io.sources import Source, column_key
from recspark.spark.frames import small_frame
from recspark.spec.errors import InputError

_LEVEL = 0.001
"""The significance level of each test."""
_LEAST_EFFECT = 0.003
"""The share of the positions' variation that items may explain, however large the log."""
_DUPLICATE_SHARE = 0.01
"""The share of rows that may be copies, which of course have their original's position."""
_LEAST_CORRELATION = 0.1
"""A weaker correlation of score and position is allowed, however large the log."""


def refuse_ranked_log(log: Source, row_counts: Mapping[int, int]) -> None:
    """Stop if the items or the scores predict the positions. `row_counts` is by position."""
    if len(row_counts) < 2:
        return
    if evidence := _item_evidence(log, row_counts) or _score_evidence(log):
        raise InputError(
            f"{log.label}: the positions are not random, since {evidence}. Where a ranker puts "
            "better items higher, click rates measure relevance as well as examination. If "
            "several rankers or versions served the log, name the columns that fix an item's "
            "relevance, as in estimate_examination(log, columns, context=['query']). Otherwise "
            "give only the requests whose items were shuffled, as in estimate_examination("
            "log.where('shuffled'), columns), or pass known chances to evaluate, as in "
            "examination={1: 1.0, 2: 0.6}."
        )


@dataclass(frozen=True)
class _Similarity:
    """A measure of how alike two rows' positions are, whose mean is 0 for independent rows."""

    name: str
    self_similarity: float
    """Its mean for a row and itself."""
    variance: float
    """Its variance for independent rows."""

    def effect(self, total: float, rows: float, groups: float, weight: float) -> float | None:
        """The share of the positions' variation that groups explain, if significant and large.

        The arguments are the sums of `_pair_sums`, with this measure's as `total`.
        """
        from scipy.special import chdtrc

        if total / self.self_similarity <= _LEAST_EFFECT * rows + 2 * _DUPLICATE_SHARE * groups:
            return None
        # A scaled chi-square with these moments. The items of one list cannot share a position,
        # which at most doubles the variance.
        mean = self.self_similarity * weight
        variance = 4 * self.variance * weight
        p_value = chdtrc(2 * mean**2 / variance, (total + mean) * 2 * mean / variance)
        return total / self.self_similarity / (rows - groups) if p_value < _LEVEL else None


def _item_evidence(log: Source, row_counts: Mapping[int, int]) -> str | None:
    """Words for how the items, alone or with their users, predict the positions, if they do."""
    if not log.find(log.columns.item) and not _may_have_items(log):
        return None
    slots = sorted(row_counts)
    shares = np.array([row_counts[slot] for slot in slots]) / sum(row_counts.values())
    # A position's height is its mid-rank among all rows, with mean 0 and variance 1.
    heights = np.cumsum(shares) - shares / 2 - 0.5
    heights /= np.sqrt(shares @ heights**2)
    same_slot_chance = float(shares @ shares)
    slot_variance = same_slot_chance - 2 * float(np.sum(shares**3)) + same_slot_chance**2
    # Two rows are alike if their heights are, or if they have the very same position.
    measures = [
        _Similarity("height", self_similarity=1, variance=1),
        _Similarity("slot", self_similarity=1 - same_slot_chance, variance=slot_variance),
    ]
    by_slot = zip(slots, shares.tolist(), heights.tolist(), strict=True)
    positions = small_frame(log.frame.sparkSession, by_slot, "slot int, share double, z double")
    rows = _impressions(log).join(F.broadcast(positions), "slot")
    for keys, subject in ((["item"], "the item"), (["user", "item"], "the user with the item")):
        sums = _pair_sums(rows, keys, same_slot_chance).collect()[0]
        if not sums.weight:
            continue  # No group has two rows.
        for measure in measures:
            effect = measure.effect(
                total=sums[measure.name], rows=sums.n, groups=sums.groups, weight=sums.weight
            )
            if effect:
                share = min(effect, 1)
                return f"{subject} explains {share:.1%} of their variation (p < {_LEVEL})"
    return None


def _may_have_items(log: Source) -> bool:
    """Whether a column without a role could hold the items under another name."""
    named = {column_key(name) for name in vars(log.columns).values() if name}
    others = [field for field in log.frame.schema if column_key(field.name) not in named]
    return any(isinstance(field.dataType, T.IntegralType | T.StringType) for field in others)


def _impressions(log: Source) -> DataFrame:
    """The log's `user`, `item` and `slot`. Within a request, a repeated row counts once."""
    slot = log.number(log.required("position")).cast("int").alias("slot")
    columns = [*id_columns(log, "user", "item"), slot]
    if request := log.find(log.columns.request):
        rows = log.frame.select(*columns, id_column(log, request).alias("request")).distinct()
    else:
        rows = log.frame.select(*columns)
    return rows.dropna(subset="item")


def _pair_sums(rows: DataFrame, keys: list[str], same_slot_chance: float) -> DataFrame:
    """One row of sums over the groups of rows that share `keys`.

    `height` and `slot` add up each similarity over a group's pairs of rows, divided by its size.
    `n` counts the rows, `groups` the groups, and `weight` the pairs, divided in the same way.
    """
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
        f"sum(slot / n + (n - 1) * {same_slot_chance}D) AS slot",
    )


def _score_evidence(log: Source) -> str | None:
    """Words for how the logged scores predict the positions, if they do.

    A personalised ranker that served each user once shows only in this way.
    """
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
