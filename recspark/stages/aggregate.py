"""Sum the per-user rows for every model and group of users, in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.errors import InputError
from recspark.estimates import Sums
from recspark.segments import ALL, Segments
from recspark.stages.labels import by_group

MAX_GROUPS = 20_000

_SUMMED = ("r", "r * r", "x", "y", "x * x", "y * y", "x * y")


@dataclass(frozen=True)
class Group:
    """One model on the users of one segment value."""

    model: str
    segment: int
    segment_value: str
    sums: list[Sums]
    """One for each per-user metric."""
    counts: dict[str, int]


def user_value(index: int) -> str:
    """SQL for a user's value of the metric at `index`: null if undefined, and 0 for 0 / 0."""
    x, y = f"numerator_{index}", f"denominator_{index}"
    return f"CASE WHEN {x} IS NULL OR isnan({x}) THEN NULL WHEN {y} = 0 THEN 0D ELSE {x} / {y} END"


def sum_groups(
    rows: DataFrame, segments: Segments, metrics: int, counters: Mapping[str, str]
) -> list[Group]:
    """The sums for each group. What reaches the driver is bounded by `MAX_GROUPS`."""
    terms, totals = [], []
    for i in range(metrics):
        defined = f"evaluated AND numerator_{i} IS NOT NULL AND NOT isnan(numerator_{i})"
        terms += [
            f"if({defined}, {user_value(i)}, NULL) AS r{i}",
            f"if({defined}, numerator_{i}, NULL) AS x{i}",
            f"if({defined}, denominator_{i}, NULL) AS y{i}",
        ]
        products = (term.translate({ord(v): f"{v}{i}" for v in "rxy"}) for term in _SUMMED)
        totals += [f"count(r{i})", *(f"coalesce(sum({product}), 0)" for product in products)]
    counts = [f"coalesce(sum(CAST({sql} AS long)), 0)" for sql in counters.values()]

    grouped = by_group(rows.selectExpr("*", *terms), segments)
    summed = grouped.groupBy("model", "segment", "segment_value").agg(
        F.expr(f"CAST(array({', '.join(totals)}) AS array<double>) AS sums"),
        F.expr(f"array({', '.join(counts)}) AS counts"),
    )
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
            dict(zip(counters, row.counts, strict=True)),
        )
        for row in found
    ]


def segment_name(group: Group, segments: Segments) -> str:
    """The name of a group's segment in the result tables."""
    return ALL if group.segment < 0 else segments.names[group.segment]


def number_groups(rows: DataFrame, segments: Segments, groups: list[Group]) -> DataFrame:
    """The evaluated users, once for each of their groups, with `group`: an index into `groups`."""
    numbers = rows.sparkSession.createDataFrame(
        [(g.model, g.segment, g.segment_value, i) for i, g in enumerate(groups)],
        "model string, segment int, segment_value string, group int",
    )
    evaluated = by_group(rows, segments).where("evaluated")
    return evaluated.join(F.broadcast(numbers), ["model", "segment", "segment_value"])
