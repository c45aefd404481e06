"""A run's inputs with fixed columns and comparable ids, and how each enters a pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.core.facts import POPULARITY
from recspark.core.past import HISTORIES
from recspark.engine.shuffle_inputs import ShuffleInput
from recspark.io.actions import normalize_actions, with_users
from recspark.io.attributes import MODELS, USERS, Attributes
from recspark.io.flags import with_packed_flags
from recspark.io.histories import histories_of, normalize_histories
from recspark.io.ids import Ids
from recspark.io.label_candidates import flag_fields, flag_values
from recspark.io.normalize import (
    grades_of,
    id_columns,
    id_values,
    normalize_item_set,
    normalize_truth,
    objective_column,
    refuse_missing_items,
)
from recspark.io.selection import Selection, Value, number_value
from recspark.io.shapes import EVENTS, LISTS, SETS, TRUTH, as_rows, entries_of
from recspark.io.sources import Source
from recspark.io.steps import with_finite
from recspark.io.versions import version_columns
from recspark.metrics.spec import MetricSpec
from recspark.models.grades import Grades, count_grades
from recspark.models.tables import ModelTables
from recspark.models.timing import Timing
from recspark.rankers.catalogue import ItemSources
from recspark.rankers.context import model_input
from recspark.rankers.off_policy import PREDICTED
from recspark.spark.arrow_rows import ArrowRows
from recspark.spark.frames import union
from recspark.spec.errors import ConfigError, InputError
from recspark.spec.segments import ACTIVITY, Segments
from recspark.splits.info import split_info


@dataclass(frozen=True)
class Inputs:
    """Everything that a run reads."""

    models: Mapping[str, ModelTables]
    truth: Source
    train: Source | None = None
    users: Source | None = None
    items: Source | None = None
    candidates: Source | None = None
    blocked: Source | None = None
    validation: Source | None = None
    predicted_rewards: Source | None = None
    validation_seen: bool = False
    """Whether the validation events count as seen, or as past. If not, they serve a finding."""
    logs: Mapping[str, int] = field(default_factory=dict)
    """For each model whose truth is its own labels, their number in the truth's column `log`."""
    objectives: Mapping[str, str] = field(default_factory=dict)
    """Each one's column of grades, in the truth and in any log."""
    labelled: Sequence[Source] = ()
    """The logs that the truth was made of."""
    log: Source | None = None
    """The one of those, if there is one and it has a row for each item."""
    has_truth: bool = True
    """If not, `truth` has no rows."""
    train_apart: bool = False
    """Whether requests stand in for users, so that those of `train` are none of them."""
    history: Source | None = None
    """The truth with each request's earlier items in its item column, if its split gave those."""
    histories: Source | None = None
    """The same for any truth with a history column, in a run that reads each request's past."""

    @cached_property
    def split(self) -> Mapping[str, Any]:
        """What is known of the split that made the truth. It is empty for any other truth."""
        return split_info(self.truth.frame)


@dataclass(frozen=True)
class NormalizedInputs:
    """The inputs as a pass reads them, and the small facts that planning has found out."""

    inputs: Inputs
    spec: MetricSpec
    attributes: Attributes
    frames: Mapping[str, DataFrame]
    """`truth` and the other inputs that are in use, with fixed columns and comparable ids."""
    selections: Mapping[str, Selection]
    """The same as they are read, with the ids in their own types."""
    ids: Ids
    needs_catalogue: bool
    lists_with_text: bool = False
    """Whether lists carry the text of their ids even though the tie rule does not read it."""

    def source(self, name: str) -> Source:
        """An input that the run is known to have."""
        source: Source | None = getattr(self.inputs, name)
        if source is None:
            raise ConfigError(f"This run needs the input {name}.")
        return source

    @property
    def given(self) -> dict[str, DataFrame]:
        """`frames`, with the ids in their own types."""
        return {name: selection.frame for name, selection in self.selections.items()}

    def by_user(self, name: str) -> bool:
        """Whether the run has that input, with a user column."""
        apart = name == "train" and self.inputs.train_apart
        return name in self.frames and "user" in self.frames[name].columns and not apart

    @cached_property
    def has_requests(self) -> bool:
        """Whether any input tells a user's lists apart."""
        of_models = (
            rows for model in self.inputs.models.values() for rows in model.normalized_tables()
        )
        return any("request" in rows.columns for rows in (*self.frames.values(), *of_models))

    @cached_property
    def timing(self) -> Timing:
        """The times that travel with the inputs' rows."""
        inputs = self.inputs
        return Timing.of(inputs.truth, inputs.train, inputs.models, apart=inputs.train_apart)

    @cached_property
    def grades(self) -> list[Grades]:
        """The truth's grades under each objective. They are counted only for metrics of rows."""
        inputs, spec = self.inputs, self.spec
        objectives = max(len(inputs.objectives), 1)
        has_grades = inputs.objectives or inputs.truth.optional("relevance")
        if has_grades and (spec.probabilities or (spec.reads_rows and not inputs.labelled)):
            return count_grades(self.frames["truth"], objectives, spec.conventions)
        return [Grades()] * objectives

    @cached_property
    def versions(self) -> dict[str, list[T.StructField]]:
        """For each model given as lists, the columns that may tell several of its runs apart."""
        if self.spec.conventions.duplicates is not None or self.inputs.labelled:
            return {}
        models = self.inputs.models.items()
        return {name: version_columns(model.lists) for name, model in models if model.lists}

    def has_own_labels(self, lists: Source) -> bool:
        """Whether each row of a model's table has its label beside its score."""
        truth = self.inputs.truth
        if not (self.inputs.objectives or truth.optional("relevance")) or entries_of(lists, LISTS):
            return False
        if self.inputs.labelled or lists.frame is truth.frame:
            return True
        return lists.frame.schema == truth.frame.schema and lists.frame.sameSemantics(truth.frame)

    def own_labels(self, lists: Source) -> dict[str, Value]:
        """`label`, `label_1`, ... and any `weight`, where it matters which row has which."""
        is_by_row = self.spec.reads_rows or self.inputs.objectives or self.inputs.labelled
        if not (is_by_row and self.has_own_labels(lists)):
            return {}
        if not self.inputs.labelled:
            lists = lists.with_roles(relevance=self.inputs.truth.columns.relevance)
        found = grades_of(lists, list(self.inputs.objectives.values()), name="label")
        if self.attributes.places.get("weight") == "truth":
            weights = self.inputs.truth.required("weight")
            found["weight"] = number_value(lists, weights, double=True)
        return found

    def labels_in_truth(self) -> dict[str, str]:
        """For a model that travels in `log_input`: its labels' names, and their names there."""
        numbers = range(max(len(self.inputs.objectives), 1))
        names = {
            objective_column("label", number): objective_column("value", number)
            for number in numbers
        }
        if self.spec.reads_rows and self.attributes.places.get("weight") == MODELS:
            names["weight"] = "weight"
        return names

    @cached_property
    def flags(self) -> list[T.StructField]:
        """The truth's columns that could be a label that nobody named. They travel as `flags`."""
        inputs = self.inputs
        return [] if inputs.labelled or inputs.objectives else flag_fields(inputs.truth)

    def log_input(self, scores: Mapping[str, Value]) -> ShuffleInput:
        """The truth's shuffle input, with the models' score columns of the one log."""
        log, labels = self.source("log"), list(self.inputs.objectives.values())
        rows = normalize_truth(log, labels).plus(self.attributes.values(log, MODELS)).plus(scores)
        return ShuffleInput(self._truth_rows(rows), log.label)

    def _truth_rows(self, truth: Selection) -> ArrowRows:
        """With a finite `value` in place of each grade, unless all are 1, and with any `flags`."""
        has_grades = self.inputs.objectives or self.inputs.truth.optional("relevance")
        grades = [name for name in truth.values if name.startswith("grade")]
        names = {name: name.replace("grade", "value") if has_grades else None for name in grades}
        truth = truth.renamed(names).plus(flag_values(self.flags))
        rows = self.timing.keyed("truth", truth, self.ids)
        rows = rows.then(partial(with_finite, list(filter(None, names.values()))))
        return rows.then(partial(with_packed_flags, len(self.flags))) if self.flags else rows

    @cached_property
    def has_events(self) -> bool:
        """Whether `train` has a row with both ids."""
        return "train" in self.frames and not self.frames["train"].dropna().isEmpty()

    def shuffle_inputs(self) -> dict[str, ShuffleInput]:
        """The inputs that have users, and so are shuffled by user."""
        shuffle_inputs = {
            name: self._shuffle_input(name) for name in self.frames if self.by_user(name)
        }
        if self.inputs.validation_seen:
            shuffle_inputs["seen"] = shuffle_inputs.pop("validation")
        return shuffle_inputs | self.timing.shuffle_inputs(self.ids)

    def _shuffle_input(self, name: str) -> ShuffleInput:
        label = None if name == "users" else self.source(name).label
        if name == "truth":
            return ShuffleInput(self._truth_rows(self.selections[name]), label)
        if name == "train" and self.spec.conventions.seen == "keep":
            # Repeats are counted first, so that no user has too many. Rows without ids stay apart.
            apart = "if(`user` IS NULL OR item IS NULL, monotonically_increasing_id(), 0) AS apart"
            times = self.timing.values(name)
            events = self.ids.comparable(self.selections[name].plus(times).frame)
            pairs = events.selectExpr("*", apart).groupBy("user", "item", "apart")
            latest = (F.max(time).alias(time) for time in times)
            counts = pairs.agg(F.expr("double(count(*)) AS value"), *latest).drop("apart")
            return ShuffleInput(self.ids.keyed(counts).then(self.timing.step(name)))
        if name == PREDICTED:
            return ShuffleInput(self.ids.keyed(self.frames[name]), label)
        return ShuffleInput(self.timing.keyed(name, self.selections[name], self.ids), label)

    def item_sources(self, model: str | None = None) -> ItemSources:
        """The one definition of the catalogue, of the pool, and of what baselines order.

        They differ only for a model that brings its own items.
        """
        given, conventions = self.frames, self.spec.conventions
        own = [model_input(model)] if model and model_input(model) in self._of_models else []
        items, train = (["items"] * ("items" in given), ["train"] * ("train" in given))
        has_baselines = any(map(_orders_items, self.inputs.models.values()))
        if train and self._of_models and not items and not own and not self._has_train_items:
            train = []
        ordered = items or own + train or self._of_models
        catalogue = ordered if self.needs_catalogue else []
        pool = catalogue if self.spec.needs_pool else []
        if self.by_user("candidates"):
            pool, ordered = [], ["own candidates"]
        elif "candidates" in given:
            pool = ordered = ["candidates"]
        baselines = (ordered or ["truth"]) if has_baselines and not own else []
        padding = None if conventions.padding is None else self.ids.key(str(conventions.padding))
        sources = ItemSources(catalogue, pool, baselines, ties=conventions.ties, padding=padding)
        anchored = bool(self.inputs.split.get("anchored"))
        return replace(sources, anchored=anchored, text_items=self.ids.text_items)

    @property
    def _of_models(self) -> list[str]:
        return [model_input(n) for n, m in self.inputs.models.items() if m.own_items is not None]

    @cached_property
    def _has_train_items(self) -> bool:
        return self.has_events or not self.items_of("train").isEmpty()

    def without_padding(self, rows: DataFrame) -> DataFrame:
        """Rows with one `item` each, less those of the padding."""
        return rows.where(_is_no_padding(F.col("item"), self.spec))

    def items_of(self, table: str) -> DataFrame:
        """Rows with the `item`s of a table that `item_sources` names."""
        own = {model_input(name): model.own_items for name, model in self.inputs.models.items()}
        rows = own.get(table) or self.frames[table.removeprefix("own ")]
        return self.without_padding(self.ids.comparable(rows.select("item")).dropna())

    def table(self, name: str) -> ShuffleInput:
        """The distinct items of an input, as a shared table. Those of `train` have their counts."""
        rows = self.items_of(name).distinct()
        if name == "train" and self.spec.needing(POPULARITY):
            counts = F.count("user").alias("events"), F.count_distinct("user").alias("users")
            rows = self.frames["train"].dropna(subset="item").groupBy("item").agg(*counts)
        return ShuffleInput(self.ids.keyed(rows, ranked=True))

    def tables(self) -> dict[str, ShuffleInput]:
        """The shared tables that come from the inputs, and not from a model."""
        names = []
        for sources in map(self.item_sources, self.inputs.models):
            names += [*sources.catalogue, *sources.pool, *sources.baselines]
            if sources.catalogue == ["train"] and not self._has_train_items:
                raise InputError("train is empty: there is no catalogue.")
        if self.needs_catalogue and "items" in self.frames and self.frames["items"].isEmpty():
            raise InputError("items is empty: there is no catalogue.")
        shared = self.item_sources()
        names += [*shared.catalogue, *shared.pool]
        names += [name for name in self.frames if not self.by_user(name)]
        names += ["train"] if self.spec.needing(POPULARITY) else []
        inputs = [name for name in names if name.removeprefix("own ") in self.frames]
        return {name: self.table(name) for name in dict.fromkeys(inputs)} | self.timing.tables()

    @cached_property
    def wanted_users(self) -> DataFrame:
        """Each `user` whom baselines serve: with truth or, under `population: all`, any event."""
        tables = [self.frames["truth"]]
        if self.spec.conventions.population == "all" and self.by_user("train"):
            tables.append(self.frames["train"])
        users = union(rows.select("user") for rows in tables).dropna()
        return self.ids.sampled(users).distinct()


def _orders_items(model: ModelTables) -> bool:
    return model.is_baseline and not model.is_policy


def _require_logged(inputs: Inputs, spec: MetricSpec) -> None:
    """Refuse a truth that lacks what off-policy and debiased metrics read."""
    if spec.position_based and len(inputs.labelled) > 1:
        raise ConfigError(
            f"{spec.position_based[0].label} is estimated from one log, and the models are "
            f"{len(inputs.labelled)} tables with labels of their own. Give the log as the truth."
        )
    roles = {by: label for by, label in spec.observed_by.items() if by != POPULARITY}
    for truth in inputs.labelled or [inputs.truth]:
        if spec.reweighted:
            label = roles["propensity"] = spec.reweighted[0].label
            roles |= {"position": label} if truth.columns.position else {}
        if spec.position_based:
            roles["position"] = spec.position_based[0].label
        if spec.off_policy and not inputs.objectives:
            roles["relevance"] = spec.off_policy[0].label
        for role, label in roles.items():
            if getattr(truth.columns, role) is None:
                message = f"{label} needs the log's {role}. Name it with columns.{role}."
                if role == "propensity":
                    message += " If the log has none, use pbm@k, which needs only the positions."
                raise ConfigError(message)
            truth.required(role)


def _is_no_padding(items: Column, spec: MetricSpec) -> Column:
    padding = spec.conventions.padding
    return F.lit(True) if padding is None else ~items.cast("string").eqNullSafe(padding)


def _with_one_item_a_row(inputs: Inputs, spec: MetricSpec) -> Inputs:
    """The inputs that hold events or sets of items, as rows and without padding."""
    kinds = {"truth": TRUTH, "train": EVENTS, "validation": EVENTS}
    changes: dict[str, Any] = {}
    for name, kind in (kinds | {"candidates": SETS, "blocked": SETS}).items():
        if source := getattr(inputs, name):
            rows = source if name == "truth" and inputs.labelled else as_rows(source, kind)
            if spec.conventions.padding is not None:
                (items,) = id_columns(rows, "item")
                rows = rows.with_frame(rows.frame.where(_is_no_padding(items, spec)))
            changes[name] = rows
    return replace(inputs, **changes)


def _with_past(inputs: Inputs, spec: MetricSpec) -> Inputs:
    """The inputs with the truth's histories, if anything reads a request's past."""
    if not (spec.reads_past or any(model.reads_past for model in inputs.models.values())):
        is_seen = inputs.validation_seen and spec.conventions.seen != "keep"
        return replace(inputs, histories=None, validation_seen=is_seen)
    histories = histories_of(inputs.labelled or [inputs.truth])
    lacking = f"{inputs.truth.label} has no history. Name its column with columns.history"
    if histories is None and spec.conventions.seen == "exclude_history":
        raise InputError(
            f"seen: exclude_history needs each request's earlier items, and {lacking}."
        )
    has_events = inputs.train is not None and not inputs.train_apart
    if (labels := spec.needing("past")) and not (histories or has_events):
        raise InputError(
            f"{labels[0]} needs what each user had before, and {lacking}, or give the input train "
            "with the same users."
        )
    return replace(inputs, histories=histories)


def normalize_inputs(
    inputs: Inputs, spec: MetricSpec, segments: Segments, sample: float | None = None
) -> NormalizedInputs:
    """Refuse inputs that do not fit the metrics, and normalize the rest."""
    inputs = _with_past(_with_one_item_a_row(inputs, spec), spec)
    attributes, models = _attributes(inputs, segments), inputs.models.values()
    _require_logged(inputs, spec)
    of_models = [rows for model in models for rows in model.normalized_tables()]
    if inputs.labelled:
        chosen = {"truth": Selection.of_all(inputs.truth)}
    else:
        more = attributes.values(inputs.truth, "truth")
        labels = list(inputs.objectives.values())
        chosen = {"truth": normalize_truth(inputs.truth, labels).plus(more)}
    if inputs.histories:
        are_events = "history" in inputs.split and "basket" not in inputs.split
        chosen[HISTORIES] = normalize_histories(inputs.histories, one_row_each=are_events)
    for name, events in (("train", inputs.train), ("validation", inputs.validation)):
        if events and (
            name == "train" or spec.conventions.seen != "keep" or inputs.validation_seen
        ):
            chosen[name] = Selection(events, id_values(events, "user", "item"))
    if inputs.users and (more := attributes.values(inputs.users, USERS)):
        chosen["users"] = Selection(inputs.users, id_values(inputs.users, "user") | more)
    for name, source in (("candidates", inputs.candidates), ("blocked", inputs.blocked)):
        if source:
            chosen[name] = normalize_item_set(source)
    if inputs.candidates and inputs.candidates.frame.isEmpty():
        raise InputError(f"{inputs.candidates.label} is empty.")

    needs_catalogue = spec.needs_catalogue(has_candidates=inputs.candidates is not None)
    has_baselines = any(map(_orders_items, models))
    if inputs.items and (needs_catalogue or has_baselines or spec.reads_items):
        chosen["items"] = Selection(inputs.items, id_values(inputs.items, "item"))
        refuse_missing_items(inputs.items)

    if inputs.predicted_rewards and spec.reads_rewards:
        rewards = inputs.predicted_rewards
        actions = normalize_actions(rewards, "reward", needs_position=False)
        chosen[PREDICTED] = Selection.of_all(rewards.with_frame(actions))
    frames = {name: selection.frame for name, selection in chosen.items()}
    ordered = spec.needs_id_order or any(model.needs_id_order for model in models)
    normalized = spec.conventions.ids == "normalized"
    ids = Ids.of([*of_models, *frames.values()], ordered=ordered, normalized=normalized)
    ids = replace(
        ids, checks_spelling=spec.conventions.ids is None, sample=None if sample == 1 else sample
    )
    comparable = {name: ids.comparable(rows) for name, rows in frames.items()}
    if inputs.predicted_rewards and PREDICTED in frames:
        label = inputs.predicted_rewards.label
        comparable[PREDICTED] = with_users(comparable[PREDICTED], label, comparable["truth"])
    data = NormalizedInputs(inputs, spec, attributes, comparable, chosen, ids, needs_catalogue)
    for metric in spec.pointwise:
        needs_grades = metric.definition.reads_grades and not inputs.objectives
        if needs_grades and not inputs.truth.optional("relevance"):
            raise InputError(f"{metric.label} needs a relevance column in {inputs.truth.label}.")
        for model in models:
            model.check_pointwise(metric, own_candidates=data.by_user("candidates"))
    return data


def _attributes(inputs: Inputs, segments: Segments) -> Attributes:
    users = inputs.users
    if users and inputs.train and ACTIVITY in segments.parts and users.find(ACTIVITY):
        raise InputError(
            f"{users.label} has a column {ACTIVITY!r}, which is also a built-in segment. "
            "Rename or drop the column."
        )
    sources = {USERS: [users] if users else [], "truth": [] if inputs.labelled else [inputs.truth]}
    sources[MODELS] = [model.lists for model in inputs.models.values() if model.lists]
    has_train = bool(inputs.train) and not inputs.train_apart
    return Attributes.find(segments.attributes(has_train=has_train), sources)
