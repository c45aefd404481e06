"""One evaluation's passes: every model's plan, put together for the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.aggregators.comparisons import Comparisons, Pair, RewardComparisons, adjusted
from recspark.aggregators.per_user import per_user_rows
from recspark.checks.overlap import ONCE
from recspark.core.sums import Accumulator, Sums
from recspark.engine.measure import Listing
from recspark.engine.passes import Pass, Shared
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.attributes import MODELS
from recspark.io.normalize import numbered
from recspark.metrics.spec import MetricSpec
from recspark.models.base import ModelPlan
from recspark.models.inputs import NormalizedInputs
from recspark.models.item_facts import with_facts
from recspark.rankers.catalogue import ItemSources
from recspark.rankers.context import model_input
from recspark.rankers.evaluated import BatchEvaluator, EvaluatedBatch, ForObjective
from recspark.rankers.ranker import MakeRanker
from recspark.rankers.segmenting import Segmenting
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.keys import with_objective
from recspark.spec.segments import Segments
from recspark.spec.tables import ComparisonRow, is_empty_unknown
from recspark.stats.differences import Method

Totals = Mapping[Accumulator[EvaluatedBatch], Sums]


@dataclass(frozen=True)
class Passes:
    """What any pass over a run's inputs needs."""

    data: NormalizedInputs
    spec: MetricSpec
    """With the metrics of the item groups."""
    segments: Segments
    plans: Mapping[str, ModelPlan]
    sources: ItemSources
    shared: Shared
    stages: Sequence[str] = ()
    """Those of any funnel."""

    @classmethod
    def of(cls, data: NormalizedInputs, segments: Segments, stages: Sequence[str] = ()) -> "Passes":
        """Plan every model."""
        spec, sources, tables = with_facts(data)
        plans = {name: model.plan(name, data) for name, model in data.inputs.models.items()}
        for more in (data.tables(), *(plan.tables for plan in plans.values())):
            tables |= more
        return cls(data, spec, segments, plans, sources, Shared(tables), stages)

    @property
    def objectives(self) -> list[str | None]:
        """Their names, or one None."""
        return [*self.data.inputs.objectives] or [None]

    def sources_of(self, model: str) -> ItemSources:
        """With the model's own catalogue, if it brings one."""
        own = self.data.item_sources(model)
        return replace(self.sources, catalogue=own.catalogue, pool=own.pool)

    @cached_property
    def whole(self) -> Pass[EvaluatedBatch]:
        """The pass of all models."""
        return self.pass_of({name: plan.ranker for name, plan in self.plans.items()})

    def pass_of(self, rankers: Mapping[str, MakeRanker]) -> Pass[EvaluatedBatch]:
        """A pass that ranks by some of the models, and reads only what those need."""
        if (reference := self.spec.reference) and self.spec.needing("reference"):
            rankers = {**rankers, reference: rankers.get(reference, self.plans[reference].ranker)}
        shuffle_inputs, attributes = self.data.shuffle_inputs(), self.data.attributes
        # Any model's table may have the segment values, or the requests of a funnel.
        everyone = MODELS in attributes.places.values() or self.stages
        plans = {
            model_input(name): self.plans[name] for name in (self.plans if everyone else rankers)
        }
        views: dict[str, dict[str, str]] = {}
        scores: list[Column] = []
        for name, plan in plans.items():
            if plan.log_scores:
                views[name] = {"item": "item"} | self.data.labels_in_truth()
                for number, values in enumerate(plan.log_scores):
                    views[name][numbered("value", number)] = f"score_{len(scores)}"
                    scores.append(values.alias(f"score_{len(scores)}"))
            elif plan.feed:
                shuffle_inputs[name] = plan.feed
        if views:
            shuffle_inputs["truth"] = self.data.log_input(scores)
        if self.shared.shuffle_inputs:
            nobody = F.lit(None).cast("string" if self.data.ids.text_users else "long")
            one_row = shuffle_inputs["truth"].rows.sparkSession.range(0, 1, 1, 1)
            shuffle_inputs[ONCE] = ShuffleInput(one_row.select(nobody.alias("user")))
        segmenting = Segmenting(self.segments, attributes.names, "weight" in attributes.places)
        own = {name: self.sources_of(name) for name in rankers}
        own = {name: s for name, s in own.items() if s.catalogue != self.sources.catalogue}
        inputs = self.data.inputs
        start = BatchEvaluator(
            spec=self.spec,
            segmenting=segmenting,
            sources=self.sources,
            rankers=rankers,
            own_sources=own,
            logs=inputs.logs,
            stages=self.stages,
            views=views,
            has_truth=inputs.has_truth,
            labels=[grades.labels for grades in self.data.grades],
            labelled_only=bool(inputs.objectives or inputs.labelled),
        )
        return Pass(
            shuffle_inputs, self.shared, start, max(self.plans[name].tasks for name in rankers)
        )

    def comparisons(self, pairs: Sequence[Pair], method: Method) -> list[Comparisons]:
        """The accumulators for those pairs: of the metrics of lists, and of off-policy ones."""
        for name in (name for pair in pairs for name in pair):
            if name not in self.plans:
                raise ConfigError(f"There is no model {name!r}. {suggest(name, self.plans)}")
        models = self.data.inputs.models
        ordered = [pair for pair in pairs if not any(models[name].is_policy for name in pair)]
        replayed = [pair for pair in pairs if set(pair) <= set(self.replayed)]
        found = [Comparisons(ordered, self.spec.per_user, method)]
        found.append(RewardComparisons(replayed, self.spec.off_policy, method))
        return [each for each in found if each.pairs and each.metrics]

    @property
    def replayed(self) -> list[str]:
        """The models that are policies. `Ceiling` is none, since it knows the rewards."""
        return [name for name, m in self.data.inputs.models.items() if m.control != "ceiling"]

    def compare(self, pair: Pair, method: Method) -> list[ComparisonRow]:
        """One more comparison, in a pass of its own."""
        wanted = {
            (name, each): [ForObjective(part, number) for part in each.accumulators]
            for number, name in enumerate(self.objectives)
            for each in self.comparisons([pair], method)
        }
        if not (parts := [part for own in wanted.values() for part in own]):
            return []
        own = self.pass_of({name: self.plans[name].ranker for name in pair})
        totals = dict(zip(parts, own.totals(parts), strict=True))
        return adjusted(
            [
                row._replace(metric=with_objective(row.metric, name))
                for (name, each), mine in wanted.items()
                for row in each.result([totals[part] for part in mine], self.segments)
                if not is_empty_unknown(row)
            ]
        )

    @property
    def listing(self) -> Listing[EvaluatedBatch]:
        """The rows of `per_user`, with numbered columns."""
        columns = {"model": "string", "user": "string" if self.data.ids.text_users else "long"}
        if self.data.has_requests:
            columns["request"] = "string" if self.data.ids.text_requests else "long"
        columns |= {f"segment_{i}": "string" for i in range(len(self.segments.crosses))}
        columns |= {f"value_{i}": "double" for i in range(len(self.labels))}
        return Listing(columns, per_user_rows)

    def per_user(self, listed: DataFrame) -> DataFrame:
        """The rows of `listing` with the names that users know."""
        keys = ["model", "user_id", *["request_id"] * self.data.has_requests]
        taken = {*keys, *self.labels}
        names = (n + "_segment" * (n.casefold() in taken) for n in self.segments.names)
        return listed.toDF(*keys, *names, *self.labels)

    @property
    def labels(self) -> list[str]:
        """The names of the metrics' columns in `per_user`."""
        return [
            str(metric.key.for_objective(name))
            for name in self.objectives
            for metric in self.spec.per_user
        ]
