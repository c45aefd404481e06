"""A batch under all of a run's models: what accumulators read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recspark.core.batch import Batch, SharedTables
from recspark.core.clusters import ByUser
from recspark.core.groups import Members
from recspark.core.predictions import Labels
from recspark.core.ragged import Array
from recspark.core.relevant_ranks import RelevantRanks
from recspark.core.requests import request_parts
from recspark.core.sums import Accumulator, Sums
from recspark.metrics.spec import MetricSpec
from recspark.rankers.catalogue import Catalogue, ItemSources
from recspark.rankers.context import BatchContext, model_input
from recspark.rankers.off_policy import ReweightedLog, observed_chances
from recspark.rankers.ranker import MakeRanker, Ranked, Ranker, ScoreCounts, scores_of_rows
from recspark.rankers.segmenting import Segmenting

ROWS_AT_ONCE = 250_000
"""Of one input. More would leave the processor's cache."""


@dataclass(frozen=True)
class ModelValues:
    """One model's values for each list of a batch."""

    given: BatchContext
    """The model's scope with all of its rows."""
    ranker: Ranker
    reference: "ModelValues | None" = None
    """The reference model's, if a metric reads them."""
    labelled_only: bool = False
    """Whether rows without a grade leave the lists."""

    @cached_property
    def context(self) -> BatchContext:
        """What the model is measured on."""
        return self.given.without_unlabelled() if self.labelled_only else self.given

    @cached_property
    def ranked(self) -> Ranked:
        """The ranker's answer."""
        return self.ranker.rank(self.context)

    @cached_property
    def evaluated(self) -> Array:
        """A mask of the lists in the population."""
        return self.context.evaluated(self.ranked.served)

    @cached_property
    def members(self) -> Members:
        """Those lists, by stratum."""
        return self.context.groups.members(self.evaluated)

    @cached_property
    def predicted(self) -> Array:
        """A mask of the lists with a row that `logloss`, `rmse` or the like is over."""
        found, rows = np.zeros(len(self.evaluated), bool), self.ranked.relevant_ranks.predictions
        for metric in self.context.spec.pointwise if rows else ():
            assert rows is not None
            known = rows.grade if metric.definition.reads_grades else rows.label
            found |= rows.shape.count(~np.isnan(known)) > 0
        return np.asarray(found & self.context.own)

    @cached_property
    def has_value(self) -> Array:
        """A mask of the lists that any metric is over. Metrics of rows take no population."""
        return np.asarray(self.evaluated | self.predicted)

    def curve(self, *, of_predictions: bool) -> tuple[Array, Iterable[ScoreCounts]]:
        """A mask of the lists on a pooled curve, and their scores: for `pr_auc`, or for AUC."""
        rows = self.ranked.relevant_ranks.predictions
        if of_predictions and rows is not None:
            lists = (rows.labelled.shape.lengths > 0) & self.context.own
            return lists, [scores_of_rows(rows.labelled, lists)]
        return self.context.pooled(self.ranked.served), self.ranked.scores()

    @cached_property
    def relevant_ranks(self) -> RelevantRanks:
        """With all that the metrics read. A list's candidates are its pool and what it scored."""
        context, relevant_ranks = self.context, self.ranked.relevant_ranks
        if context.spec.needs_pool:
            unscored = context.pool_size + self.ranked.outside_pool - relevant_ranks.scored
            relevant = relevant_ranks.shape.count(
                context.relevant_in_pool & (relevant_ranks.tied == 0)
            )
            relevant_ranks = replace(
                relevant_ranks, unscored_relevant=relevant, unscored_other=unscored - relevant
            )
        if facts := context.catalogue.facts:
            relevant_ranks = replace(
                relevant_ranks, relevant_ids=context.relevant.ids, item_facts=facts
            )
        if any(metric.definition.needs == "judged" for metric in context.spec.metrics):
            relevant_ranks = replace(relevant_ranks, judged=self._judged())
        if self.reference:
            relevant_ranks = replace(
                relevant_ranks, reference=self.reference.ranked.relevant_ranks.top
            )
        ways = context.spec.observed_by.keys() - {"popularity"}
        return replace(relevant_ranks, observed={by: observed_chances(context, by) for by in ways})

    def _judged(self) -> RelevantRanks | None:
        """Rank again, with the truth's items that are not relevant as barely relevant ones.

        So the ceiling, which orders by grade, still has them last. A negative grade is no judgment.
        """
        truth, graded, *_ = self.context.truth_steps
        judged = truth.where(truth.values >= 0)
        if len(judged.keys) == len(graded.keys):
            return None
        grades = np.where(judged.within(graded), judged.values.astype(float), np.finfo(float).tiny)
        columns = {"item": judged.ids, "code": judged.column("code"), "value": grades}
        rows = replace(self.context.rows("truth"), shape=judged.shape, columns=columns)
        rules = replace(self.context.spec.conventions, min_relevance=None, gain="linear")
        context = self.context.having({"truth": rows}, spec=MetricSpec((), rules))
        is_relevant = context.relevant.within(graded)
        return replace(self.ranker.rank(context).relevant_ranks, grade=is_relevant.astype(float))

    @cached_property
    def replay(self) -> ReweightedLog:
        """The logged rows under this model."""
        context = self.given
        if self.context is not context:
            # The model still orders all of its items, but a row without a reward does not count.
            context = context.having({"truth": context.usable("truth")})
        return ReweightedLog(context, self.ranker)

    @cached_property
    def fractions(self) -> Array:
        """The numerators and the denominators, each with a row for each per-user metric."""
        return self._fractions(self.relevant_ranks)

    @cached_property
    def ratios(self) -> Array:
        """Each metric's value: 0 for 0 / 0, and NaN where it is undefined or not evaluated."""
        return self._ratios(self.fractions)

    def ratios_beside(self, other: "ModelValues") -> Array:
        """As `ratios`, with the metrics of single scores over the pairs that both models have."""
        own, theirs = self.relevant_ranks.predictions, other.relevant_ranks.predictions
        if own is None or theirs is None or np.array_equal(own.keys, theirs.keys):
            return self.ratios
        relevant_ranks = replace(self.relevant_ranks, predictions=own.shared_with(theirs))
        return self._ratios(self._fractions(relevant_ranks))

    def _fractions(self, relevant_ranks: RelevantRanks) -> Array:
        metrics = self.context.spec.per_user
        x, y = fractions = np.empty((2, len(metrics), len(self.context.batch)))
        for i, metric in enumerate(metrics):
            x[i], y[i] = metric.measure(relevant_ranks) if self.ranker.has_order else (np.nan, 1)
            if metric.definition.normalised:
                # Rounding can put a perfect list a hair above 1.
                np.minimum(x[i], y[i], out=x[i])
        return fractions

    def _ratios(self, fractions: Array) -> Array:
        x, y = fractions
        with np.errstate(invalid="ignore"):
            ratios = np.divide(x, y, out=np.zeros(x.shape), where=y != 0)
        roots = [metric.definition.root for metric in self.context.spec.per_user]
        ratios[roots] = np.sqrt(ratios[roots])
        spec = self.context.spec
        of_rows = np.array([metric in spec.pointwise for metric in spec.per_user], bool)
        counted = np.where(of_rows[:, None], self.predicted, self.evaluated)
        ratios[np.isnan(x) | ~counted] = np.nan
        return np.asarray(ratios)


@dataclass(frozen=True)
class EvaluatedBatch:
    """Each model's values by its name. They are computed when they are first read."""

    context: BatchContext
    models: Mapping[str, ModelValues]
    others: Sequence["EvaluatedBatch"] = ()
    """This is under the first objective, and those are under the others."""

    @property
    def objectives(self) -> list["EvaluatedBatch"]:
        """The batch under each objective."""
        return [self, *self.others]


@dataclass(eq=False)
class ForObjective(Accumulator[EvaluatedBatch]):
    """An accumulator that sees the objective of that number."""

    accumulator: Accumulator[EvaluatedBatch]
    number: int

    def add(self, measured: EvaluatedBatch) -> Iterable[Sums]:
        return self.accumulator.add(measured.objectives[self.number])

    def shard(self, keys: Array) -> Array:
        return self.accumulator.shard(keys)

    def shrink(self, total: Sums) -> Sums:
        return self.accumulator.shrink(total)


@dataclass(frozen=True)
class BatchEvaluator:
    """What the engine runs in each task."""

    spec: MetricSpec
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

    def __call__(self, tables: SharedTables) -> Callable[[Batch], Iterator[EvaluatedBatch]]:
        shared = Catalogue(tables, self.sources)
        own = {name: Catalogue(tables, sources) for name, sources in self.own_sources.items()}
        rankers = {name: make(own.get(name, shared)) for name, make in self.rankers.items()}
        rows_a_list = self.spec.top_k + len(self.spec.metrics) * len(rankers) // 4 + 4

        by_user = [ByUser() for _ in self.labels]

        reference = self.spec.reference if self.spec.needing("reference") else None

        def values(
            name: str, context: BatchContext, beside: ModelValues | None = None
        ) -> ModelValues:
            feed, peers = model_input(name), self.stages if name in self.stages else [name]
            if name in self.logs:
                context = context.of_log(self.logs[name], feed)
            if reference and beside and not self.has_truth:
                context, peers = context.having(asked=beside.ranked.served), [*peers, reference]
            context = context.of_requests(feed, list(map(model_input, peers)))
            context = context.having(feed=feed, catalogue=own.get(name, shared))
            return ModelValues(context, rankers[name], beside, self.labelled_only)

        def under(context: BatchContext) -> EvaluatedBatch:
            beside = values(reference, context) if reference else None
            return EvaluatedBatch(
                context, {name: values(name, context, beside) for name in rankers}
            )

        def measure(whole: Batch) -> Iterator[EvaluatedBatch]:
            keyed = any("request" in rows.columns for rows in whole.rows.values())
            for batch in (request_parts if keyed else Batch.parts)(
                whole, ROWS_AT_ONCE, rows_a_list
            ):
                base = BatchContext(self._with_views(batch), self.spec, shared, self.segmenting)
                contexts = map(base.of_objective, range(len(by_user)), by_user, self.labels)
                first, *others = map(under, contexts)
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
