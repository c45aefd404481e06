"""Build the per-user rows of all models, lazily, from the inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.errors import InputError
from recspark.kernels.request import Request
from recspark.segments import ACTIVITY, Segments
from recspark.sources import Source
from recspark.stages.assemble import join_packed, pack_context, pack_lists
from recspark.stages.ids import Ids
from recspark.stages.labels import segment_values
from recspark.stages.measure import measure
from recspark.stages.models import check_models
from recspark.stages.tidy import tidy_ids, tidy_lists, tidy_truth, tidy_users


@dataclass(frozen=True)
class Inputs:
    """Everything that a run reads."""

    models: Mapping[str, Source]
    truth: Source
    train: Source | None = None
    users: Source | None = None
    items: Source | None = None


@dataclass(frozen=True)
class Plan:
    """The per-user `rows`, and the tidy inputs behind them, with comparable ids."""

    inputs: Inputs
    request: Request
    segments: Segments
    rows: DataFrame
    lists: Mapping[str, DataFrame]
    truth: DataFrame
    train: DataFrame | None
    catalogue: DataFrame | None
    """The column `item`, with repeats. None unless a metric needs it."""


def build_plan(inputs: Inputs, request: Request, segments: Segments) -> Plan:
    """Check the inputs' columns and put the stages together."""
    attributes = _attributes(inputs, segments)
    lists = {name: tidy_lists(source) for name, source in inputs.models.items()}
    shared = {"truth": tidy_truth(inputs.truth)}
    if inputs.train:
        shared["train"] = inputs.train.frame.select(*tidy_ids(inputs.train, "user", "item"))
    if inputs.users and attributes:
        shared["users"] = tidy_users(inputs.users, attributes)
    source = inputs.items or inputs.train
    request.require_catalogue(available=bool(source))
    if request.catalogue and source:
        shared["catalogue"] = source.frame.select(*tidy_ids(source, "item"))
    check_models(inputs.models)

    ids = Ids.of([*lists.values(), *shared.values()], ordered=request.needs_id_order)
    lists = {name: ids.apply(frame) for name, frame in lists.items()}
    shared = {name: ids.apply(frame) for name, frame in shared.items()}
    truth, train = shared["truth"], shared.get("train")
    exclude_seen = request.conventions.seen == "exclude"
    context = pack_context(truth, train, shared.get("users"), with_seen=exclude_seen)

    def model_rows(name: str) -> DataFrame:
        packed = join_packed(pack_lists(lists[name], with_scores=bool(request.pooled)), context)
        return measure(packed, request, ids.item_type).withColumn("model", F.lit(name))

    rows = reduce(lambda a, b: a.unionByName(b), map(model_rows, lists))
    rows = rows.select("*", *segment_values(segments, attributes))
    return Plan(inputs, request, segments, rows, lists, truth, train, shared.get("catalogue"))


def _attributes(inputs: Inputs, segments: Segments) -> list[str]:
    users = inputs.users
    if users and inputs.train and ACTIVITY in segments.parts and users.find(ACTIVITY):
        raise InputError(
            f"{users.label} has a column {ACTIVITY!r}, which is also a built-in segment. "
            "Rename or drop the column."
        )
    return segments.attributes(has_train=bool(inputs.train), has_users=bool(users))
