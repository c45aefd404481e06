"""Pooled AUC for a factor model, whose scores are too many to keep: count them in bins."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.kernels.binning import BINS_SCHEMA, Bins, Edges, LeadingBits, bin_scores
from recspark.kernels.ragged import Array
from recspark.segments import Segments
from recspark.stages.aggregate import Group, number_groups
from recspark.stages.embed import USER_INPUTS, Embedded
from recspark.stages.measure import item_columns
from recspark.stages.pooled import Curve, curves

MAX_ERROR = 1e-4
FEW_SCORES = 10_000_000
"""Up to this many, the slower bins cost nothing to speak of."""

# Two neighbouring quantiles have at most 1/8192 + 2/40000 of the relevant scores between them.
# Half of that is the most by which AUC can be off, and is below MAX_ERROR.
_QUANTILES, _ACCURACY = 8192, 40_000
_GROUPS_AT_ONCE = 400
_SAMPLE, _CROWD = 200, 0.005


def binned_curves(
    name: str,
    model: Embedded,
    rows: DataFrame,
    labels: Sequence[Column],
    segments: Segments,
    groups: list[Group],
) -> dict[int, Curve]:
    """The curves of the model's groups, each within `MAX_ERROR`. `rows` are the measured users.

    Fast bins come first. Where they leave too much doubt, as with many equal scores, the group's
    relevant scores give the edges of a second pass.
    """
    tables = model.items.tables
    keys = ["model", *(f"segment_{i}" for i in range(len(labels)))]
    schema = ", ".join([BINS_SCHEMA, *(f"{key} string" for key in keys)])
    users = model.packed.where("served = 1").withColumn("model", F.lit(name))
    users = users.select("user", "model", *labels, *item_columns(users), *USER_INPUTS)

    def count(bins: Bins) -> dict[int, Curve]:
        layout = tables.layout
        kernel = partial(bin_scores, keys=keys, request=model.request, layout=layout, bins=bins)
        counts = model.items.meet(users, kernel, schema).withColumn("evaluated", F.lit(True))
        return curves(number_groups(counts, segments, groups))

    found: dict[int, Curve] = {}
    if tables.user_count * tables.item_count > FEW_SCORES:
        sample = _some_scores(model)
        # Rounding can put equal scores in different fast bins, where no doubt would show.
        repeats = np.unique(sample[sample != 0], return_counts=True)[1]
        if len(sample) and repeats.max(initial=0) <= _CROWD * len(sample):
            found = count(LeadingBits(float(np.median(sample))))
    own = [i for i, group in enumerate(groups) if group.model == name]
    vague = [i for i in own if groups[i].counts["users_with_scores"] and _vague(found.get(i))]
    numbered = (
        number_groups(rows.where(F.col("model") == name), segments, groups) if vague else rows
    )
    for start in range(0, len(vague), _GROUPS_AT_ONCE):
        some = vague[start : start + _GROUPS_AT_ONCE]
        refined = count(Edges(_edges(numbered.where(F.col("group").isin(some)))))
        found |= {i: refined[i] for i in some}
    return found


def _vague(curve: Curve | None) -> bool:
    return curve is None or curve.doubt > MAX_ERROR * curve.relevant * curve.other


def _some_scores(model: Embedded) -> Array:
    """The scores of a few users and items. They choose the bins, and enter no value."""
    tables = model.items.tables

    def sample(table: DataFrame, role: str) -> tuple[Array, Array]:
        rows = table.orderBy(F.xxhash64(role)).limit(_SAMPLE).collect()
        return np.array([row.vector for row in rows]), np.array([row.bias for row in rows])

    users = tables.layout.users(*sample(tables.users, "user"))
    items = tables.layout.items(*sample(tables.items, "item"))
    return (users.astype(np.float64) @ items.T).astype(np.float32).ravel()


def _edges(users: DataFrame) -> Array:
    """The quantiles of each group's relevant scores, together."""
    scores = users.selectExpr("group", "explode(relevant_scores) AS score")
    shares = "array(" + ", ".join(f"{i / _QUANTILES}D" for i in range(_QUANTILES + 1)) + ")"
    quantiles = scores.groupBy("group").agg(
        F.expr(f"array_distinct(percentile_approx(score, {shares}, {_ACCURACY}))")
    )
    # With one edge always there, a group without relevant scores needs no case of its own.
    return np.unique(np.concatenate([[0], *(row[1] for row in quantiles.collect())])).astype("f4")
