"""A model's table of recommendations, and how it enters the shuffle."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame
from typing_extensions import Self

from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.selection import Selection, Value, number_value
from recspark.io.shapes.attributes import MODELS
from recspark.io.shapes.channels import merge_channels
from recspark.io.shapes.normalize import is_unordered, normalize_lists, objective_column
from recspark.io.shapes.unused import Suspected, with_parallel_arrays
from recspark.io.sources import Source
from recspark.io.steps import with_value_from_rank
from recspark.metrics import Metric
from recspark.models.base import Model, ModelPlan
from recspark.models.inputs import NormalizedInputs
from recspark.models.lists.ranker import ListRanker
from recspark.rankers.context import model_input
from recspark.spec.errors import ConfigError, InputError


@dataclass(frozen=True)
class ListModel(Model):
    """Recommendations, and any `more` columns that an accumulator reads beside them."""

    source: Source
    more: Mapping[str, Value] = field(default_factory=dict)
    scores: Mapping[str, str] = field(default_factory=dict)
    """The score column for each objective, if they differ."""
    channels: Mapping[str, Source] = field(default_factory=dict)
    """The tables that `source` was merged from, if any."""
    form = "lists"

    @classmethod
    def of_channels(cls, label: str, channels: Mapping[str, Source]) -> Self:
        """A funnel's retrieval, from a table for each channel."""
        return cls(merge_channels(label, channels), channels=channels)

    @classmethod
    def scored_by(cls, source: Source, scores: str | Mapping[str, str]) -> Self:
        """The model that one column orders, or one for each objective."""
        names = [scores] if isinstance(scores, str) else list(scores.values())
        if not names or not all(isinstance(name, str) for name in names):
            raise ConfigError(f"{source.label}: scores must name a column, or one by objective.")
        for name in names:
            source.named(name, "named as its scores")
        own = source.with_roles(score=names[0], rank=None)
        return cls(own, scores={} if isinstance(scores, str) else dict(scores))

    def score_columns(self, objectives: Collection[str]) -> list[Value]:
        """The scores of rows: one column, or one for each objective in turn."""
        if self.scores and set(self.scores) != set(objectives):
            raise ConfigError(
                f"{self.source.label} has scores for {', '.join(self.scores)}, and the objectives "
                f"are: {', '.join(objectives) or 'none'}. Give one column for each."
            )
        source = self.source
        fields = [
            source.named(self.scores[name], "its scores") for name in objectives if self.scores
        ]
        return [number_value(source, field) for field in fields or [source.required("score")]]

    @property
    def sources(self) -> Sequence[Source]:
        return [self.source]

    @property
    def lists(self) -> Source:
        return self.source

    @cached_property
    def _selection(self) -> Selection:
        return normalize_lists(self.source).plus(self.more)

    def _shuffled(self, name: str, data: NormalizedInputs) -> Selection:
        """The columns that the tasks read. If the scores order the lists, they become `value`."""
        more = data.attributes.values(self.source, MODELS) | data.own_labels(self.source)
        more |= data.unused_values(model_input(name))
        rows = self._selection.plus(more)
        if self.scores:
            each = enumerate(self.score_columns(data.inputs.objectives))
            scores = {objective_column("value", number): value for number, value in each}
            return rows.renamed({"score": None}).plus(scores)
        return rows if "rank" in rows.values else rows.renamed({"score": "value"})

    def normalized_tables(self) -> Sequence[DataFrame]:
        return [self._selection.frame]

    def check_pointwise(self, metric: Metric, *, own_candidates: bool) -> None:
        if "score" not in self._selection.values or is_unordered(self.source):
            raise InputError(f"{metric.label} needs scores, and {self.source.label} has none.")

    def with_sources(self, change: Callable[[Source], Source]) -> Self:
        if self.channels:
            changed = {name: change(source) for name, source in self.channels.items()}
            return self.of_channels(self.source.label, changed)
        return replace(self, source=change(self.source))

    def plan(self, name: str, data: NormalizedInputs) -> ModelPlan:
        with_text = data.spec.conventions.ties_by_id or data.lists_with_text
        ranker = partial(ListRanker, input_name=model_input(name), hashed=data.ids.text_items)
        shuffled = self._shuffled(name, data)
        keyed = data.timing.keyed(model_input(name), shuffled, data.ids, ranked=with_text)
        if "rank" in keyed.types:
            keyed = keyed.then(with_value_from_rank)
        unused = data.unused.get(model_input(name))
        if unused and Suspected.ORDER in unused.suspected:
            keyed = keyed.then(with_parallel_arrays)
        keyed = data.with_labels(keyed, (own for own in keyed.types if own.startswith("label")))
        rows = ShuffleInput(keyed, self.source.label)
        has_only_hashes = "name" not in keyed.types
        if self._is_the_log(data) and has_only_hashes and not data.spec.conventions.padding:
            return ModelPlan(ranker, rows, log_scores=self.score_columns(data.inputs.objectives))
        return ModelPlan(ranker, rows)

    def _is_the_log(self, data: NormalizedInputs) -> bool:
        """Whether the model is plain scores in the table that the truth is made of."""
        log = data.inputs.log
        is_plain = set(self._selection.values) <= {"user", "request", "item", "score"}
        is_same_table = log is not None and log.frame is self.source.frame
        return is_same_table and is_plain and not self.source.is_retrieval
