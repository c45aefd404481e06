"""Sum, over the users with truth, where a funnel's stages leave their relevant items."""

from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.funnel.stages import Funnel
from recspark.inputs.sources import Source, column
from recspark.kernels.tracing import Tracing
from recspark.spec.errors import InputError
from recspark.stages.assemble import join_packed, pack_lists
from recspark.stages.labels import NULL
from recspark.stages.measure import call_kernel, item_columns
from recspark.stages.plan import Plan
from recspark.stages.tidy import tidy_lists

MAX_CHANNELS = 50


@dataclass(frozen=True)
class Trace:
    """The sums of `Tracing.columns` and the number of `users`, and the channels' names."""

    sums: dict[str, float]
    channels: list[str]


def trace(plan: Plan, funnel: Funnel) -> Trace:
    """Read the stages' lists side by side."""
    sources = [plan.inputs.models[name] for name in funnel.stages]
    stages = [source for source in sources if isinstance(source, Source)]
    channels, bits = _channels(stages[0])
    packs = []
    for number, source in enumerate(stages):
        lists = plan.ids.apply(tidy_lists(source, *([] if number else bits)))
        packed = pack_lists(plan.statuses.mark(lists), with_scores=False)
        arrays = [name for name, kind in packed.dtypes if kind.startswith("array")]
        renamed = (F.col(name).alias(name.replace("list", f"stage{number}")) for name in arrays)
        packs.append(packed.select("user", *renamed))
    joined = reduce(lambda a, b: a.join(b, "user", "full"), packs)
    users = join_packed(joined.withColumn("list_rows", F.lit(None).cast("long")), plan.context)

    kernel = Tracing(plan.request, len(stages), funnel.n, len(channels))
    inputs = item_columns(users) + ["stage0_channels"] * len(bits)
    schema = ", ".join(f"{name} double" for name in kernel.columns)
    traced = call_kernel(users, inputs, [], kernel, schema).where("relevant > 0")
    sums = traced.agg(F.count("*").alias("users"), *(F.sum(c).alias(c) for c in kernel.columns))
    return Trace(sums.collect()[0].asDict(), channels)


def _channels(source: Source) -> tuple[list[str], list[Column]]:
    """The channels' names, and a column with one bit for each channel of a row, if it has any."""
    field = source.optional("channel")
    if field is None:
        return [], []
    given = column(field) if isinstance(field.dataType, T.ArrayType) else F.array(column(field))
    given = F.when(F.size(given) > 0, given.cast("array<string>")).otherwise(F.array(F.lit(NULL)))
    values = F.array_distinct(F.transform(given, lambda value: F.coalesce(value, F.lit(NULL))))
    found = source.frame.select(F.explode(values)).distinct().take(MAX_CHANNELS + 1)
    if len(found) > MAX_CHANNELS:
        raise InputError(
            f"{source.label}: the column {field.name!r} names more than {MAX_CHANNELS} channels. "
            "Group them into fewer, or set columns.channel to null."
        )
    names = sorted(row[0] for row in found)
    bits = (F.array_contains(values, n).cast("long") * 2**i for i, n in enumerate(names))
    return names, [reduce(lambda a, b: a + b, bits).alias("channels")]
