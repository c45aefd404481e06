"""Check a run's inputs, and bring them to fixed columns with comparable ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from recspark.baselines import Baseline
from recspark.inputs.sources import Source, column
from recspark.metrics.request import Request
from recspark.needs import check_needs
from recspark.spec.errors import ConfigError, InputError
from recspark.spec.segments import ACTIVITY, Segments
from recspark.stages.factor_tables import FactorSources, FactorTables, tidy_factors
from recspark.stages.ids import Ids
from recspark.stages.models import Model, check_models, check_pointwise
from recspark.stages.restrict import tidy_restriction
from recspark.stages.tidy import tidy_ids, tidy_lists, tidy_truth, tidy_users


@dataclass(frozen=True)
class Inputs:
    """Everything that a run reads."""

    models: Mapping[str, Model]
    truth: Source
    train: Source | None = None
    users: Source | None = None
    items: Source | None = None
    candidates: Source | None = None
    blocked: Source | None = None


@dataclass(frozen=True)
class Prepared:
    """The tidy inputs."""

    inputs: Inputs
    attributes: list[str]
    """The columns of `users` that segments name."""
    lists: Mapping[str, DataFrame]
    factors: Mapping[str, FactorTables]
    shared: Mapping[str, DataFrame]
    """`truth`, and the other inputs and the `catalogue` where they are in use."""
    ids: Ids
    packed: Sequence[tuple[str, DataFrame]]
    """The inputs whose rows are packed by user, with labels. The parts of a split share theirs."""

    @property
    def items(self) -> Source:
        """The input `items`, for a run that is known to need it."""
        if self.inputs.items is None:
            raise ConfigError("This run needs the input items.")
        return self.inputs.items

    def items_field(self, role: str) -> T.StructField:
        """The column of `items` that plays a role of `Columns`."""
        return self.items.required(role)


def prepare(inputs: Inputs, request: Request, segments: Segments) -> Prepared:
    """Refuse inputs that do not fit the request, and tidy the rest."""
    attributes = _attributes(inputs, segments)
    given = {name: model for name, model in inputs.models.items() if isinstance(model, Source)}
    lists = {name: tidy_lists(source) for name, source in given.items()}
    shared = {"truth": tidy_truth(inputs.truth)}
    if inputs.train:
        shared["train"] = inputs.train.frame.select(*tidy_ids(inputs.train, "user", "item"))
    if inputs.users and attributes:
        shared["users"] = tidy_users(inputs.users, attributes)
    for name, source in (("candidates", inputs.candidates), ("blocked", inputs.blocked)):
        if source:
            shared[name] = tidy_restriction(source)
    if inputs.candidates and inputs.candidates.frame.isEmpty():
        raise InputError(f"{inputs.candidates.label} is empty.")

    has = {name for name, source in vars(inputs).items() if isinstance(source, Source)}
    if any(isinstance(model, FactorSources) for model in inputs.models.values()):
        has.add("factors")
    baselines = [model for model in inputs.models.values() if isinstance(model, Baseline)]
    needs_catalogue = check_needs(request, baselines, has)
    if inputs.items and (needs_catalogue or baselines or request.reads_items):
        field = inputs.items.required("item")
        shared["items"] = inputs.items.frame.select(*tidy_ids(inputs.items, "item"))
        inputs.items.refuse(field, column(field).isNull(), "which is no item. Filter such rows.")
    check_models(inputs.models)
    own_candidates = "candidates" in shared and "user" in shared["candidates"].columns
    check_pointwise(inputs.models, inputs.truth, lists, request, own_candidates=own_candidates)
    factors = {
        name: tidy_factors(model)
        for name, model in inputs.models.items()
        if isinstance(model, FactorSources)
    }

    sides = [side for tables in factors.values() for side in (tables.users, tables.items)]
    ordered = request.needs_id_order or any(model.needs_id_order for model in baselines)
    ids = Ids.of([*lists.values(), *shared.values(), *sides], ordered=ordered)
    lists = {name: ids.apply(rows) for name, rows in lists.items()}
    shared = {name: ids.apply(rows) for name, rows in shared.items()}
    packed = [(given[name].label, rows) for name, rows in lists.items()]
    for name in (
        "truth",
        "candidates",
        "blocked",
        *["train"] * (request.conventions.seen == "exclude"),
    ):
        if name in shared and "user" in shared[name].columns:
            packed.append((getattr(inputs, name).label, shared[name]))
    factors = {
        name: replace(tables, users=ids.apply(tables.users), items=ids.apply(tables.items))
        for name, tables in factors.items()
    }
    if needs_catalogue and inputs.items:
        shared["catalogue"] = shared["items"]
    elif needs_catalogue:
        holders = [tables.items for tables in factors.values()] or [shared["train"]]
        shared["catalogue"] = reduce(lambda a, b: a.union(b), (t.select("item") for t in holders))
    from_factors = factors and not inputs.items
    if needs_catalogue and not from_factors and shared["catalogue"].dropna().isEmpty():
        raise InputError(f"{'items' if inputs.items else 'train'} is empty: there is no catalogue.")
    return Prepared(inputs, attributes, lists, factors, shared, ids, packed)


def _attributes(inputs: Inputs, segments: Segments) -> list[str]:
    users = inputs.users
    if users and inputs.train and ACTIVITY in segments.parts and users.find(ACTIVITY):
        raise InputError(
            f"{users.label} has a column {ACTIVITY!r}, which is also a built-in segment. "
            "Rename or drop the column."
        )
    return segments.attributes(has_train=bool(inputs.train), has_users=bool(users))
