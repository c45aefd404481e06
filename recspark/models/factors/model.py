"""A factor model's two tables, of which the users' are shuffled and the items' are shared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from typing_extensions import Self

from recspark.core.ragged import Array
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.sources import Source
from recspark.metrics import Metric
from recspark.models.base import Model, ModelPlan
from recspark.models.factors.binning import Edges, LeadingBits
from recspark.models.factors.ranker import FactorRanker
from recspark.models.factors.tables import FactorTables, normalize_factors
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input
from recspark.rankers.ranker import MakeRanker
from recspark.spec.errors import ConfigError, InputError, private

FEW_SCORES = 2_000_000
"""Up to this many, pooled AUC takes the scores one by one."""
SOME_SCORES = 10_000_000
"""Up to this many, the slower bins, which have ties exact, cost nothing to speak of."""

_CROWD = 0.005
_SAMPLE = 200
_SCORES_A_TASK = 600_000_000
_USERS_A_TASK = 50_000


@dataclass(frozen=True)
class FactorModel(Model):
    """Vectors for users and for items."""

    label: str
    users: Source
    items: Source
    cosine: bool
    form = "vectors"

    @property
    def sources(self) -> Sequence[Source]:
        return [self.users, self.items]

    @cached_property
    def _tables(self) -> FactorTables:
        return normalize_factors(self.label, self.users, self.items, cosine=self.cosine)

    @property
    def own_items(self) -> DataFrame:
        return self._tables.items

    def label_as(self, name: str) -> str:
        return self.label

    def normalized_tables(self) -> Sequence[DataFrame]:
        return [self._tables.users, self._tables.items]

    def check_pointwise(self, metric: Metric, *, own_candidates: bool) -> None:
        if not metric.definition.reads_grades and not own_candidates:
            raise InputError(
                f"{metric.label} needs the rows that were shown. For {self.label}, give them "
                "as candidates for each user."
            )

    def with_sources(self, change: Callable[[Source], Source]) -> Self:
        return replace(self, users=change(self.users), items=change(self.items))

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        tables = self._tables
        if data.ids.normalized:
            _refuse_merged_ids(self.users.label, data.ids.comparable(tables.users), "user")
            _refuse_merged_ids(self.items.label, data.ids.comparable(tables.items), "item")
        return plan_factors(name, replace(tables, items=data.without_padding(tables.items)), data)


def _refuse_merged_ids(label: str, rows: DataFrame, role: str) -> None:
    if merged := rows.groupBy(role).count().where("count > 1").first():
        raise InputError(
            f"{label} has several vectors for the id {private(merged[0])} once ids are normalized. "
            "Keep one, or set conventions.ids to exact."
        )


def plan_factors(
    model: str, tables: FactorTables, data: NormalizedInputs, *, is_baseline: bool = False
) -> ModelPlan:
    """The plan of any model that has such tables."""
    name, dimensions = model_input(model), tables.layout.dimensions
    ranker = partial(FactorRanker, name=name, layout=tables.layout, is_baseline=is_baseline)
    scores = 0 if data.by_user("candidates") else tables.user_count * tables.item_count
    plan = ModelPlan(
        ranker,
        ShuffleInput(data.ids.keyed(tables.users), dimensions=dimensions),
        {name: ShuffleInput(data.ids.keyed(tables.items, ranked=True), dimensions=dimensions)},
        max(scores // _SCORES_A_TASK, tables.user_count // _USERS_A_TASK, 1),
    )
    if not data.spec.pooled:
        return plan
    plan = replace(plan, sampled=partial(ranker, bins="sample"))
    if scores <= FEW_SCORES:
        return replace(plan, ranker=partial(ranker, bins="exact"))

    if "weight" in data.attributes.places:
        raise ConfigError(
            f"{data.spec.pooled[0].label} takes no weights for {model!r}, which has over "
            f"{FEW_SCORES:,} scores. Give candidates for each user, or set columns.weight to null."
        )

    def with_edges(edges: Array | None) -> MakeRanker:
        return partial(ranker, bins=None if edges is None else Edges(edges))

    bins = _fast_bins(tables) if scores > SOME_SCORES else None
    return replace(plan, ranker=partial(ranker, bins=bins), with_edges=with_edges)


def _fast_bins(tables: FactorTables) -> LeadingBits | None:
    """The bins to fill while ranking, if they suit a sample that no partitioning changes."""
    sides = (("user", tables.users), ("item", tables.items))
    users, items = (
        rows.orderBy(F.xxhash64(F.col(role).cast("string")))
        .limit(_SAMPLE)
        .select(F.lit(role), "vector", "bias")
        for role, rows in sides
    )
    found = users.union(items).collect()

    def side(role: str) -> list[Array]:
        return [np.array([row[i] for row in found if row[0] == role]) for i in (1, 2)]

    if len({row[0] for row in found}) < len(sides):
        return None
    vectors = tables.layout.users(*side("user")).astype(np.float64)
    sample = (vectors @ tables.layout.items(*side("item")).T).astype(np.float32).ravel()
    # Rounding can put equal scores in different fast bins, where no error would show.
    if np.unique(sample[sample != 0], return_counts=True)[1].max(initial=0) > _CROWD * len(sample):
        return None
    low, middle, high = np.quantile(sample, [0.4, 0.5, 0.6])
    # A centre of 0 spares a subtraction for every score.
    centre = 0.0 if low <= 0 <= high else float(middle)
    return LeadingBits(centre, float(np.quantile(np.abs(sample - centre), 0.1)))
