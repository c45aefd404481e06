"""A factor model's two tables, of which the users' are shuffled and the items' are shared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from pyspark.sql import DataFrame
from typing_extensions import Self

from recspark.core.ragged import Array
from recspark.engine.passes import SizedInput
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.sources import Source
from recspark.metrics import Metric
from recspark.models.base import Model, ModelPlan
from recspark.models.factors.binning import Edges, LeadingBits
from recspark.models.factors.ranker import FactorRanker
from recspark.models.factors.screening import count_cores, draw_vectors, refuse_merged_ids
from recspark.models.factors.tables import FactorTables, normalize_factors
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input
from recspark.rankers.ranker import MakeRanker
from recspark.spec.errors import ConfigError, InputError

FEW_SCORES = 2_000_000
"""Up to this many scores, pooled AUC takes the scores one by one."""
SOME_SCORES = 10_000_000
"""Up to this many scores, pooled AUC uses only the slow bins, which keep ties exact."""

_PRODUCTS_A_TASK = 20_000_000_000
_USERS_A_TASK = 25_000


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
            refuse_merged_ids(self.users.label, data.ids.comparable(tables.users))
            refuse_merged_ids(self.items.label, data.ids.comparable(tables.items))
        if data.spec.conventions.padding is not None:
            as_given = {role: rows for role, rows in tables.as_given.items() if role == "user"}
            tables = replace(tables, items=data.without_padding(tables.items), as_given=as_given)
        return plan_factors(name, tables, data)


def plan_factors(
    model: str, tables: FactorTables, data: NormalizedInputs, *, is_baseline: bool = False
) -> ModelPlan:
    """The plan of a factor model, or of a baseline whose scores are products of vectors."""
    name, dimensions = model_input(model), tables.layout.dimensions
    ranker = partial(FactorRanker, name=name, layout=tables.layout, is_baseline=is_baseline)
    scores = 0 if data.by_user("candidates") else tables.user_count * tables.item_count
    items = SizedInput(
        tables.rows("item", data.ids), dimensions=dimensions, count=tables.item_count
    )
    plan = ModelPlan(
        ranker,
        ShuffleInput(tables.rows("user", data.ids), dimensions=dimensions),
        {name: items},
        _tasks(tables, scores, share=data.ids.sample or 1),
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
    """The bins to fill while ranking, if they suit a sample of the scores."""
    drawn = draw_vectors({role: tables.rows(role) for role in ("user", "item")})
    if len(drawn) < 2:
        return None
    users = tables.layout.users(*drawn["user"]).astype(np.float64)
    scores = users @ tables.layout.items(*drawn["item"]).T
    return LeadingBits.suiting(scores.astype(np.float32).ravel())


def _tasks(tables: FactorTables, scores: int, share: float) -> int:
    """How many tasks measure a `share` of the users.

    Each task prepares all the items, so it takes many users, unless that would leave cores idle.
    """
    by_users = int(tables.user_count * share / _USERS_A_TASK)
    by_work = int(scores * share * max(tables.layout.width, 64) / _PRODUCTS_A_TASK)
    if by_work <= 1:
        return max(by_users, 1)
    cores = count_cores(tables.users.sparkSession)
    return max(by_users // cores * cores, min(max(by_work, by_users), cores))
