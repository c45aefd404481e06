"""Pooled AUC for a factor model, whose scores are too many to keep: count them in bins."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.core.ragged import Array
from recspark.kernels.binning import BIN_COLUMNS, Bins, Edges
from recspark.spec.segments import Segments
from recspark.stages.aggregate import Group, number_groups
from recspark.stages.embed import Embedded
from recspark.stages.pooled import Curve, add_up

MAX_ERROR = 1e-4

# Two neighbouring quantiles have at most 1/8192 + 2/40000 of the relevant scores between them.
# Half of that is the most by which AUC can be off, and is below MAX_ERROR.
_QUANTILES, _ACCURACY = 8192, 40_000
_GROUPS_AT_ONCE = 400


def binned_curves(
    name: str, model: Embedded, rows: DataFrame, segments: Segments, groups: list[Group]
) -> dict[int, Curve]:
    """The curves of the model's groups, each within `MAX_ERROR`. `rows` are the measured users.

    Fast bins come first, as a rule filled while ranking. Where they leave too much doubt, as with
    many equal scores, the group's relevant scores give the edges of another pass.
    """
    rows = rows.where(F.col("model") == name)

    def curves(histograms: DataFrame, bins: Bins) -> dict[int, Curve]:
        # A histogram may stand in the row of any user of its stratum.
        filled = histograms.where("size(bin_order) > 0").withColumn("evaluated", F.lit(True))
        return _curves(number_groups(filled, segments, groups), bins)

    def own_pass(bins: Bins) -> dict[int, Curve]:
        schema = ", ".join(f"{column} {kind}" for column, kind in BIN_COLUMNS.items())
        kernel = partial(model.kernels.histograms, bins=bins)
        found = model.items.meet(model.served, kernel, f"stratum string, {schema}")
        values = F.from_json("stratum", "array<string>")
        labels = (values[i].alias(f"segment_{i}") for i in range(len(segments.crosses)))
        return curves(found.select("*", F.lit(name).alias("model"), *labels), bins)

    scores = {i: g.counts["rows_evaluated"] for i, g in enumerate(groups) if g.model == name}
    found: dict[int, Curve] = {}
    if fast := model.kernels.bins:
        found = curves(rows, fast)
        if sum(curve.relevant + curve.other for curve in found.values()) != sum(scores.values()):
            found = own_pass(fast)
    vague = [i for i in scores if scores[i] and _vague(found.get(i))]
    for start in range(0, len(vague), _GROUPS_AT_ONCE):
        some = vague[start : start + _GROUPS_AT_ONCE]
        users = number_groups(rows, segments, groups).where(F.col("group").isin(some))
        refined = own_pass(Edges(_edges(users)))
        found |= {i: refined[i] for i in some}
    return found


def _curves(histograms: DataFrame, bins: Bins) -> dict[int, Curve]:
    """The curve of each `group`. A pair within one bin counts as a tie."""
    entries = f"inline(arrays_zip({', '.join(BIN_COLUMNS)})) AS (score, relevant, other)"
    half = "sum(relevant) * sum(other) / 2"
    one_score = "score % 2 = 1" if isinstance(bins, Edges) else "false"
    return add_up(
        histograms.selectExpr("group", entries)
        .groupBy("group", "score")
        .agg(
            F.expr("sum(relevant) AS relevant"),
            F.expr("sum(other) AS other"),
            F.expr(f"{half} AS won"),
            F.expr(f"if({one_score}, 0D, {half}) AS doubt"),
        )
    )


def _vague(curve: Curve | None) -> bool:
    return curve is None or curve.doubt > MAX_ERROR * curve.relevant * curve.other


def _edges(users: DataFrame) -> Array:
    """The quantiles of each group's relevant scores, together."""
    scores = users.selectExpr("group", "explode(relevant_scores) AS score")
    shares = "array(" + ", ".join(f"{i / _QUANTILES}D" for i in range(_QUANTILES + 1)) + ")"
    quantiles = scores.groupBy("group").agg(
        F.expr(f"array_distinct(percentile_approx(score, {shares}, {_ACCURACY}))")
    )
    # With one edge always there, a group without relevant scores needs no case of its own.
    return np.unique(np.concatenate([[0], *(row[1] for row in quantiles.collect())])).astype("f4")
