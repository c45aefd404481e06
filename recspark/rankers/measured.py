"""A batch under all of a run's models: what accumulators read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recspark.core.batch import Batch, SharedTables
from recspark.core.clusters import ByUser
from recspark.core.groups import Members
from recspark.core.placements import Placements
from recspark.core.predictions import Labels
from recspark.core.ragged import Array
from recspark.core.requests import request_parts
from recspark.core.sums import Accumulator, Sums
from recspark.metrics.request import Request
from recspark.rankers.catalogue import Catalogue, ItemSources
from recspark.rankers.lists.ranker import row_counts
from recspark.rankers.policies.weights import Replay, observed_chances
from recspark.rankers.ranker import MakeRanker, Ranked, Ranker, ScoreCounts
from recspark.rankers.scope import Scope, feed_name
from recspark.rankers.segmenting import Segmenting

ROWS_AT_ONCE = 250_000
"""Of one input. More would leave the processor's cache."""


@dataclass(frozen=True)
class Values:
    """One model's values for each list of a batch."""

    given: Scope
    """The model's scope with all of its rows."""
    ranker: Ranker
    reference: "Values | None" = None
    """The reference model's, if a metric reads them."""
    labelled_only: bool = False
    """Whether rows without a grade leave the lists."""

    @cached_property
    def scope(self) -> Scope:
        """What the model is measured on."""
        return self.given.without_unlabelled() if self.labelled_only else self.given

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
    def predicted(self) -> Array:
        """A mask of the lists with a row that `logloss`, `rmse` or the like is over."""
        found, rows = np.zeros(len(self.evaluated), bool), self.ranked.placements.predictions
        for metric in self.scope.request.pointwise if rows else ():
            assert rows is not None
            known = rows.grade if metric.definition.reads_grades else rows.label
            found |= rows.shape.count(~np.isnan(known)) > 0
        return np.asarray(found & self.scope.own)

    @cached_property
    def has_value(self) -> Array:
        """A mask of the lists that any metric is over. Metrics of rows take no population."""
        return np.asarray(self.evaluated | self.predicted)

    def curve(self, *, of_predictions: bool) -> tuple[Array, Iterable[ScoreCounts]]:
        """A mask of the lists on a pooled curve, and their scores: for `pr_auc`, or for AUC."""
        rows = self.ranked.placements.predictions
        if of_predictions and rows is not None:
            lists = (rows.labelled.shape.lengths > 0) & self.scope.own
            return lists, [row_counts(rows.labelled, lists)]
        return self.scope.pooled(self.ranked.served), self.ranked.scores()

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
        if any(metric.definition.needs == "judged" for metric in scope.request.metrics):
            placements = replace(placements, judged=self._judged())
        if self.reference:
            placements = replace(placements, reference=self.reference.ranked.placements.top)
        ways = scope.request.observed_by.keys() - {"popularity"}
        return replace(placements, observed={by: observed_chances(scope, by) for by in ways})

    def _judged(self) -> Placements | None:
        """Rank again, with the truth's items that are not relevant as barely relevant ones.

        So the ceiling, which orders by grade, still has them last. A negative grade is no judgment.
        """
        truth, graded, *_ = self.scope.truth_steps
        judged = truth.where(truth.values >= 0)
        if len(judged.keys) == len(graded.keys):
            return None
        grades = np.where(judged.within(graded), judged.values.astype(float), np.finfo(float).tiny)
        columns = {"item": judged.ids, "code": judged.column("code"), "value": grades}
        rows = replace(self.scope.rows("truth"), shape=judged.shape, columns=columns)
        rules = replace(self.scope.request.conventions, min_relevance=None, gain="linear")
        scope = self.scope.having({"truth": rows}, request=Request((), rules))
        is_relevant = scope.relevant.within(graded)
        return replace(self.ranker.rank(scope).placements, grade=is_relevant.astype(float))

    @cached_property
    def replay(self) -> Replay:
        """The logged rows under this model."""
        scope = self.given
        if self.scope is not scope:
            # The model still orders all of its items, but a row without a reward does not count.
            scope = scope.having({"truth": scope.usable("truth")})
        return Replay(scope, self.ranker)

    @cached_property
    def fractions(self) -> Array:
        """The numerators and the denominators, each with a row for each per-user metric."""
        return self._fractions(self.placements)

    @cached_property
    def ratios(self) -> Array:
        """Each metric's value: 0 for 0 / 0, and NaN where it is undefined or not evaluated."""
        return self._ratios(self.fractions)

    def ratios_beside(self, other: "Values") -> Array:
        """As `ratios`, with the metrics of single scores over the pairs that both models have."""
        own, theirs = self.placements.predictions, other.placements.predictions
        if own is None or theirs is None or np.array_equal(own.keys, theirs.keys):
            return self.ratios
        placements = replace(self.placements, predictions=own.shared_with(theirs))
        return self._ratios(self._fractions(placements))

    def _fractions(self, placements: Placements) -> Array:
        metrics = self.scope.request.per_user
        x, y = fractions = np.empty((2, len(metrics), len(self.scope.batch)))
        for i, metric in enumerate(metrics):
            x[i], y[i] = metric.measure(placements) if self.ranker.has_order else (np.nan, 1)
            if metric.definition.normalised:
                # Rounding can put a perfect list a hair above 1.
                np.minimum(x[i], y[i], out=x[i])
        return fractions

    def _ratios(self, fractions: Array) -> Array:
        x, y = fractions
        with np.errstate(invalid="ignore"):
            ratios = np.divide(x, y, out=np.zeros(x.shape), where=y != 0)
        roots = [metric.definition.root for metric in self.scope.request.per_user]
        ratios[roots] = np.sqrt(ratios[roots])
        request = self.scope.request
        of_rows = np.array([metric in request.pointwise for metric in request.per_user], bool)
        counted = np.where(of_rows[:, None], self.predicted, self.evaluated)
        ratios[np.isnan(x) | ~counted] = np.nan
        return np.asarray(ratios)


@dataclass(frozen=True)
class Measured:
    """Each model's values by its name. They are computed when they are first read."""

    scope: Scope
    models: Mapping[str, Values]
    others: Sequence["Measured"] = ()
    """This is under the first objective, and those are under the others."""

    @property
    def objectives(self) -> list["Measured"]:
        """The batch under each objective."""
        return [self, *self.others]


@dataclass(eq=False)
class ForObjective(Accumulator[Measured]):
    """An accumulator that sees the objective of that number."""

    accumulator: Accumulator[Measured]
    number: int

    def add(self, measured: Measured) -> Iterable[Sums]:
        return self.accumulator.add(measured.objectives[self.number])

    def shard(self, keys: Array) -> Array:
        return self.accumulator.shard(keys)

    def shrink(self, total: Sums) -> Sums:
        return self.accumulator.shrink(total)


@dataclass(frozen=True)
class Measuring:
    """What the engine runs in each task."""

    request: Request
    segmenting: Segmenting
    sources: ItemSources
    rankers: Mapping[str, MakeRanker]
    own_sources: Mapping[str, ItemSources] = field(default_factory=dict)
    """For the models whose catalogue is not that of `sources`."""
    logs: Mapping[str, int] = field(default_factory=dict)
    """For the models whose truth is their own labels, the number of those among the truth's."""

    stages: Sequence[str] = ()
    """The models of a funnel, which are measured on the same requests."""
    views: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The feeds that are columns of the truth's, each with the truth's name for its columns."""
    has_truth: bool = True
    """If not, every model is also asked for the lists that the reference model serves."""
    labels: Sequence[Labels] = (Labels(),)
    """What the grades of each objective stand for."""
    labelled_only: bool = False
    """Whether rows without a grade leave the lists, as in a log or under objectives."""

    def __call__(self, tables: SharedTables) -> Callable[[Batch], Iterator[Measured]]:
        shared = Catalogue(tables, self.sources)
        own = {name: Catalogue(tables, sources) for name, sources in self.own_sources.items()}
        rankers = {name: make(own.get(name, shared)) for name, make in self.rankers.items()}
        rows_a_list = self.request.top_k + len(self.request.metrics) * len(rankers) // 4 + 4

        by_user = [ByUser() for _ in self.labels]

        reference = self.request.reference if self.request.needing("reference") else None

        def values(name: str, scope: Scope, beside: Values | None = None) -> Values:
            feed, peers = feed_name(name), self.stages if name in self.stages else [name]
            if name in self.logs:
                scope = scope.of_log(self.logs[name], feed)
            if reference and beside and not self.has_truth:
                scope, peers = scope.having(asked=beside.ranked.served), [*peers, reference]
            scope = scope.of_requests(feed, list(map(feed_name, peers)))
            scope = scope.having(feed=feed, catalogue=own.get(name, shared))
            return Values(scope, rankers[name], beside, self.labelled_only)

        def under(scope: Scope) -> Measured:
            beside = values(reference, scope) if reference else None
            return Measured(scope, {name: values(name, scope, beside) for name in rankers})

        def measure(whole: Batch) -> Iterator[Measured]:
            keyed = any("request" in rows.columns for rows in whole.rows.values())
            for batch in (request_parts if keyed else Batch.parts)(
                whole, ROWS_AT_ONCE, rows_a_list
            ):
                base = Scope(self._with_views(batch), self.request, shared, self.segmenting)
                scopes = map(base.of_objective, range(len(by_user)), by_user, self.labels)
                first, *others = map(under, scopes)
                yield replace(first, others=others)

        return measure

    def _with_views(self, batch: Batch) -> Batch:
        if not self.views:
            return batch
        truth, rows, requests = batch.rows["truth"], dict(batch.rows), batch.requests
        stray = dict(batch.items_without_user)
        for feed, names in self.views.items():
            rows[feed] = replace(truth, columns={n: truth.columns[of] for n, of in names.items()})
            stray |= {feed: stray["truth"]} if "truth" in stray else {}
        if requests and "truth" in requests.inputs:
            requests = replace(requests, inputs={*requests.inputs, *self.views})
        return replace(batch, rows=rows, items_without_user=stray, requests=requests)
