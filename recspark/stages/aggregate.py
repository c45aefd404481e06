"""Sum the per-user rows for every model and group of users, in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.kernels.summing import SUMS_SCHEMA, Summing
from recspark.metrics import Metric
from recspark.spark.frames import small_frame
from recspark.spark.sql import in_wide_select
from recspark.spec.errors import InputError
from recspark.spec.segments import ALL, Segments
from recspark.stages.labels import by_group
from recspark.stats.estimates import Sums

MAX_GROUPS = 20_000


@dataclass(frozen=True)
class Group:
    """One model on the users of one segment value."""

    model: str
    segment: int
    segment_value: str
    sums: list[Sums]
    """One for each per-user metric."""
    counts: dict[str, int]


def user_value(index: int, metric: Metric) -> str:
    """SQL for a user's value of the metric at `index`: null if undefined, and 0 for 0 / 0."""
    x, y = f"numerator_{index}", f"denominator_{index}"
    value = f"sqrt({x} / {y})" if metric.definition.root else f"{x} / {y}"
    return f"CASE WHEN {x} IS NULL OR isnan({x}) THEN NULL WHEN {y} = 0 THEN 0D ELSE {value} END"


def sum_groups(
    rows: DataFrame, segments: Segments, measured: list[Metric], counters: Mapping[str, str]
) -> list[Group]:
    """The sums for each group. What reaches the driver is bounded by `MAX_GROUPS`."""
    metrics = len(measured)
    summing = Summing(len(segments.crosses), tuple(m.definition.root for m in measured), ALL)
    numbers = [f"numerator_{i}, denominator_{i}" for i in range(metrics)]
    numbers += [f"coalesce(double({sql}), 0)" for sql in counters.values()]
    columns = rows.selectExpr(
        "model",
        f"{in_wide_select('evaluated')} AS evaluated",
        f"array({', '.join(numbers)}) AS numbers",
        *(f"segment_{i}" for i in range(summing.segments)),
    )
    # NumPy sums each batch. Hundreds of SQL aggregates make a method too large for the JIT.
    summed = add_up(columns.mapInPandas(summing, SUMS_SCHEMA))
    # One partition, so that the limit takes a single job.
    found = summed.repartition(1).limit(MAX_GROUPS + 1).collect()
    if len(found) > MAX_GROUPS:
        seen = [row.segment for row in found]
        widest = segments.names[max(set(seen), key=seen.count)]
        raise InputError(
            f"The segment {widest!r} has too many values: a run takes {MAX_GROUPS:,} over all "
            "models and segments. Group its values into fewer."
        )
    width = len(Sums._fields)
    return [
        Group(
            row.model,
            row.segment,
            row.segment_value,
            [Sums(*row.sums[i * width : (i + 1) * width]) for i in range(metrics)],
            dict(zip(counters, map(int, row.sums[metrics * width :]), strict=True)),
        )
        for row in found
    ]


def add_up(parts: DataFrame) -> DataFrame:
    """Add the arrays in `sums`, entry by entry, for each value of the other columns."""
    keys = [name for name in parts.columns if name != "sums"]
    return (
        parts.select(*keys, F.posexplode("sums"))
        .repartition(*keys)
        .groupBy(*keys, "pos")
        .agg(F.sum("col").alias("total"))
        .groupBy(*keys)
        .agg(F.expr("array_sort(collect_list(struct(pos, total))).total AS sums"))
    )


def segment_name(group: Group, segments: Segments) -> str:
    """The name of a group's segment in the result tables."""
    return ALL if group.segment < 0 else segments.names[group.segment]


def number_groups(rows: DataFrame, segments: Segments, groups: list[Group]) -> DataFrame:
    """The evaluated users, once for each of their groups, with `group`: an index into `groups`."""
    numbers = small_frame(
        rows.sparkSession,
        [(g.model, g.segment, g.segment_value, i) for i, g in enumerate(groups)],
        "model string, segment int, segment_value string, group int",
    )
    evaluated = by_group(rows, segments).where("evaluated")
    return evaluated.join(F.broadcast(numbers), ["model", "segment", "segment_value"])
