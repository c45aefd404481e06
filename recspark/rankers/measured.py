"""A batch under all of a run's models: what accumulators read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recspark.core.batch import Batch, SharedTables
from recspark.core.groups import Members
from recspark.core.placements import Placements
from recspark.core.ragged import Array
from recspark.metrics.request import Request
from recspark.rankers.catalogue import Catalogue, ItemSources
from recspark.rankers.ranker import MakeRanker, Ranked, Ranker
from recspark.rankers.scope import Scope
from recspark.rankers.segmenting import Segmenting

ROWS_AT_ONCE = 250_000
"""Of one input. More would leave the processor's cache."""


@dataclass(frozen=True)
class Values:
    """One model's values for each list of a batch."""

    scope: Scope
    ranker: Ranker

    @cached_property
    def ranked(self) -> Ranked:
        """The ranker's answer."""
        return self.ranker.rank(self.scope)

    @cached_property
    def evaluated(self) -> Array:
        """A mask of the lists in the population."""
        return self.scope.evaluated(self.ranked.served)

    @cached_property
    def members(self) -> Members:
        """Those lists, by stratum."""
        return self.scope.groups.members(self.evaluated)

    @cached_property
    def placements(self) -> Placements:
        """With all that the metrics read. A list's candidates are its pool and what it scored."""
        scope, placements = self.scope, self.ranked.placements
        if scope.request.needs_pool:
            unscored = scope.pool_size + self.ranked.outside_pool - placements.scored
            relevant = placements.shape.count(scope.relevant_in_pool & (placements.tied == 0))
            placements = replace(
                placements, unscored_relevant=relevant, unscored_other=unscored - relevant
            )
        if facts := scope.catalogue.facts:
            placements = replace(placements, relevant_ids=scope.relevant.ids, item_facts=facts)
        return placements

    @cached_property
    def fractions(self) -> Array:
        """The numerators and the denominators, each with a row for each per-user metric."""
        metrics = self.scope.request.per_user
        x, y = fractions = np.empty((2, len(metrics), len(self.scope.batch)))
        for i, metric in enumerate(metrics):
            x[i], y[i] = metric.measure(self.placements)
            if metric.definition.normalised:
                # Rounding can put a perfect list a hair above 1.
                np.minimum(x[i], y[i], out=x[i])
        return fractions

    @cached_property
    def ratios(self) -> Array:
        """Each metric's value: 0 for 0 / 0, and NaN where it is undefined or not evaluated."""
        x, y = self.fractions
        with np.errstate(invalid="ignore"):
            ratios = np.divide(x, y, out=np.zeros(x.shape), where=y != 0)
        roots = [metric.definition.root for metric in self.scope.request.per_user]
        ratios[roots] = np.sqrt(ratios[roots])
        ratios[np.isnan(x) | ~self.evaluated] = np.nan
        return np.asarray(ratios)


@dataclass(frozen=True)
class Measured:
    """Each model's values by its name. They are computed when they are first read."""

    scope: Scope
    models: Mapping[str, Values]


@dataclass(frozen=True)
class Measuring:
    """What the engine runs in each task."""

    request: Request
    segmenting: Segmenting
    sources: ItemSources
    rankers: Mapping[str, MakeRanker]
    served_by: Sequence[str] = ()

    def __call__(self, tables: SharedTables) -> Callable[[Batch], Iterator[Measured]]:
        catalogue = Catalogue(tables, self.sources)
        rankers = {name: make(catalogue) for name, make in self.rankers.items()}
        rows_a_list = self.request.top_k + len(self.request.metrics) * len(rankers) // 4 + 4

        def measure(whole: Batch) -> Iterator[Measured]:
            for batch in whole.parts(ROWS_AT_ONCE, rows_a_list):
                scope = Scope(batch, self.request, catalogue, self.segmenting, self.served_by)
                yield Measured(scope, {name: Values(scope, r) for name, r in rankers.items()})

        return measure
