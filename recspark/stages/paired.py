"""Compare models user by user. Only each group's sums reach the driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.baselines import Baseline, Ceiling
from recspark.kernels.pairing import PAIRED_SCHEMA, Pairing
from recspark.metrics import Metric
from recspark.spark.sql import in_wide_select
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.segments import ALL, Segments, value_order
from recspark.spec.tables import ComparisonRow
from recspark.stages.aggregate import add_up, user_value
from recspark.stats.differences import Difference, Method, holm, paired_difference

Pair = tuple[str, str]

MAX_RESAMPLED_VALUES = 5_000_000


def default_pairs(models: Mapping[str, object]) -> list[Pair]:
    """Each model against the first, and against each baseline that it could beat."""
    own = [name for name, model in models.items() if not isinstance(model, Baseline)]
    others = [n for n, model in models.items() if n not in own and not isinstance(model, Ceiling)]
    return [(name, other) for name in own for other in [own[0], *others] if other != name]


@dataclass(frozen=True)
class Comparer:
    """The per-user rows of a run, and what is needed to read them."""

    rows: DataFrame
    models: Sequence[str]
    metrics: Sequence[Metric]
    segments: Segments
    groups: int
    """The number of segment values, with the overall one."""

    def compare(self, pairs: Sequence[Pair], method: Method) -> list[ComparisonRow]:
        """The rows of `comparisons`. Each pair's p-values are one family for Holm's method."""
        for pair in pairs:
            for name in pair:
                if name not in self.models:
                    raise ConfigError(f"There is no model {name!r}. {suggest(name, self.models)}")
        if not (pairs and self.metrics):
            return []
        sums = sorted(
            self._sums(pairs, method), key=lambda row: (row[0], row[1], *value_order(row[2]))
        )
        found: list[ComparisonRow] = []
        for number, pair in enumerate(pairs):
            rows = [
                self._row(pair, segment, value, metric, paired_difference(part), method)
                for of_pair, segment, value, numbers in sums
                if of_pair == number
                for metric, part in zip(
                    self.metrics, np.reshape(numbers, (len(self.metrics), -1)), strict=True
                )
            ]
            adjusted = holm([row.p_value for row in rows])
            found += [row._replace(p_adjusted=p) for row, p in zip(rows, adjusted, strict=True)]
        return found

    def _sums(
        self, pairs: Sequence[Pair], method: Method
    ) -> list[tuple[int, int, str, list[float]]]:
        resamples = method.resamples if method.name == "bootstrap" else 0
        values = len(pairs) * self.groups * len(self.metrics) * resamples
        if values > MAX_RESAMPLED_VALUES:
            raise ConfigError(
                f"Pairs x segment values x metrics x resamples is {values:,}, and the bootstrap "
                f"takes {MAX_RESAMPLED_VALUES:,}. Ask for fewer of them, or use the method t."
            )
        names = list(dict.fromkeys(name for pair in pairs for name in pair))
        segments = [f"segment_{i}" for i in range(len(self.segments.names))]
        numbers = ", ".join(
            f"coalesce({user_value(i, metric)}, double('nan')), "
            + (f"denominator_{i}" if metric.definition.views == "weighted" else "1D")
            for i, metric in enumerate(self.metrics)
        )
        rows = self.rows.where(F.col("evaluated") & F.col("model").isin(names))
        model = f"{in_wide_select('model')} AS model"
        rows = rows.selectExpr("user", model, *segments, f"array({numbers}) AS numbers")
        absent = F.array_repeat(F.lit(float("nan")), 2 * len(self.metrics))
        each = (
            F.coalesce(F.first(F.when(F.col("model") == name, F.col("numbers")), True), absent)
            for name in names
        )
        users = rows.groupBy("user", *segments).agg(F.concat(*each).alias("numbers"))
        seed = F.xxhash64(F.lit(method.seed).cast("long"), F.col("user").cast("string"))
        indices = tuple((names.index(first), names.index(second)) for first, second in pairs)
        kernel = Pairing(indices, len(self.metrics), len(segments), ALL, resamples)
        parts = users.select("numbers", seed.alias("seed"), *segments)
        return [tuple(row) for row in add_up(parts.mapInPandas(kernel, PAIRED_SCHEMA)).collect()]

    def _row(
        self, pair: Pair, segment: int, value: str, metric: Metric, d: Difference, method: Method
    ) -> ComparisonRow:
        wins, losses = (d.higher, d.lower)[:: metric.definition.direction]
        name = ALL if segment < 0 else self.segments.names[segment]
        return ComparisonRow(
            *(*pair, name, value, metric.definition.name, metric.k, d.users),
            *(d.difference, d.ci_low, d.ci_high, d.lift, d.lift_low, d.lift_high, d.p_value, None),
            *(wins, d.users - wins - losses, losses, method.name),
        )
