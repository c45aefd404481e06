"""`recspark validate`: whether a config's inputs exist and have the columns that it needs."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from recspark.api.examination import read_examination
from recspark.checks.id_formats import IdColumns, suspect_ids
from recspark.cli.config.models import BaselineSettings, ListInput
from recspark.core.facts import POPULARITY
from recspark.io.actions import normalize_actions
from recspark.io.attributes import MODELS, USERS, Attributes
from recspark.io.normalize import (
    grades_of,
    id_columns,
    normalize_item_set,
    normalize_lists,
    normalize_truth,
)
from recspark.io.parquet import NANOS_AS_LONG
from recspark.io.reader import open_input
from recspark.io.shapes import EVENTS, LOG, TRUTH, as_rows
from recspark.io.sources import Source
from recspark.job.config import Config
from recspark.models.factors.tables import normalize_vectors
from recspark.models.lists.model import ListModel
from recspark.report.files import local_file
from recspark.spark.paths import remote_home
from recspark.spark.settings import restored
from recspark.spec.errors import ConfigError, InputError
from recspark.splits.configured import open_splits
from recspark.store.location import Location
from recspark.store.writer import TABLES, check_output

_SAMPLE = 1000
_NOT_TESTED = "Whether it can be written is only tested for a local path."


class Finding(NamedTuple):
    """What is wrong with a key of the config, if anything, and what else to know."""

    key: str
    problem: str | None = None
    remark: str | None = None


def validate(spark: SparkSession, config: Config) -> Iterator[Finding]:
    """A finding for each input, the output and each report."""

    def finding(key: str, check: Callable[..., str | None], *arguments: object) -> Finding:
        try:
            return Finding(key, None, check(*arguments))
        except (ConfigError, InputError) as error:
            return Finding(key, str(error))

    opened: dict[str, Source] = {}
    with restored(spark, NANOS_AS_LONG):
        for key in config.inputs:
            yield finding(key, _check_input, spark, config, key, opened)
        if len(opened) == len(config.inputs):
            found = finding("columns", _check_attributes, config, opened)
            yield from [found] if found.problem else []
    yield finding("output", _check_output, spark, config)
    for path in config.report:
        yield finding("report", _check_report, path)


def _check_report(path: str) -> str | None:
    if (file := local_file(path)) is None:
        return _NOT_TESTED
    _check_folder(file.parent)
    return None


def _check_output(spark: SparkSession, config: Config) -> str | None:
    location = Location.of(spark, config.output.path, config.output.schema_name)
    location.refuse_long_name(config.name)
    root = re.sub("^file:/+", "/", location.root)
    is_local = root.startswith("/") and (root != location.root or not remote_home(spark))
    if location.in_catalog or not is_local:
        check_output(location)
        return _NOT_TESTED
    for table in ("runs", "attempts", *TABLES):
        _check_folder(Path(root, table))
        _check_folder(Path(root, table, "_delta_log"))
    check_output(location)
    return None


def _check_folder(folder: Path) -> None:
    """Make a file in the folder or, if that is yet to be made, in the nearest one above it."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ConfigError(f"{nearest} cannot be written to: {error.strerror}.") from error


def _check_attributes(config: Config, opened: Mapping[str, Source]) -> None:
    sources = {
        USERS: [opened[key] for key in {"users"} & set(opened)],
        "truth": [opened[key] for key in {"truth", "interactions"} & set(opened)],
        MODELS: [
            own for key, own in opened.items() if key.removeprefix("models.") in config.models
        ],
    }
    names = config.groups.attributes(has_train=bool(config.train or config.split))
    attributes = Attributes.find(names, sources)
    for place, each in sources.items():
        for source in each:
            attributes.columns(source, place)


def _check_input(
    spark: SparkSession, config: Config, key: str, opened: dict[str, Source]
) -> str | None:
    spec = config.inputs[key]
    columns = spec.columns_over(config.columns)
    if key == "interactions" and config.split and config.split.store:
        whole = open_splits(spark, config.split, spec, columns)[0].source
    else:
        whole = open_input(spark, spec, key, columns, may_be_empty=key == "blocked").source
    source = whole.having(whole.frame.limit(_SAMPLE))
    opened[key], how = source, config.split.settings if config.split else {}
    # Without users, requests stand in for them. Some splits name the requests themselves.
    made = {"next_item": "request_id", "related_items": "anchor_id"}.get(how.get("kind", ""))
    for stand_in in (how.get("session"), columns.request, made):
        if not source.find(source.columns.user) and source.find(stand_in):
            source = source.with_roles(user=stand_in)
    retrieval = f"models.{config.funnel.stages[0]}" if config.funnel else "-"
    source = replace(source, is_retrieval=key == retrieval)
    if (
        key.startswith("models.")
        and ".channels." in key
        and key[len("models.") :] not in config.models
    ):
        rows = normalize_lists(replace(source, is_retrieval=True))
    elif key.removeprefix("models.") in config.models:
        if isinstance(spec, ListInput) and spec.scores is not None:
            model = ListModel.scored_by(source, spec.scores)
            source = model.source
            model.score_columns(config.objectives) if model.scores else None
        rows = normalize_lists(source)
        if config.spec.needs_truth and not (config.truth or config.interactions):
            log = as_rows(source, LOG)
            grades_of(log, list(config.objectives.values()) or [log.required("relevance").name])
    elif key.endswith(".policy"):
        rows = normalize_actions(source, "probability", needs_position=True)
    elif key == "predicted_rewards":
        rows = normalize_actions(source, "reward", needs_position=False)
    elif key == "examination":
        read_examination(whole)
        return None
    elif key.startswith("models."):
        rows = normalize_vectors(source, key.rpartition(".")[2].removesuffix("_factors"))
    elif key in ("candidates", "blocked"):
        rows = normalize_item_set(source)
    elif key == "users":
        rows = source.frame.select(*id_columns(source, "user"))
    elif key == "items":
        rows = _check_items(source, config)
    else:
        rows = _check_events(source, config, key)
    suspects = suspect_ids([IdColumns(source, rows)]).get(source.label, ())
    return " ".join(suspect.message for suspect in suspects)


def _check_events(source: Source, config: Config, key: str) -> DataFrame:
    if key in ("train", "validation"):
        source = as_rows(source, EVENTS)
        rows = source.frame.select(*id_columns(source, "user", "item"))
    else:
        rows = normalize_truth(as_rows(source, TRUTH), list(config.objectives.values()))
        for role in ("position", "propensity"):
            source.optional(role) if config.spec.off_policy else None
    how = config.split.settings if config.split else {}
    if "timezone" in how or how.get("by") == "latest":
        source.required("time")
    return rows


def _check_items(source: Source, config: Config) -> DataFrame:
    rows = source.frame.select(*id_columns(source, "item"))
    kinds = [m.baseline for m in config.models.values() if isinstance(m, BaselineSettings)]
    if config.spec.needing("category") or "category_mean" in kinds:
        source.required("category")
    if config.spec.needing("vector"):
        source.required("vector")
    for name in set(config.item_groups) - {POPULARITY}:
        source.named(name, "named in item_groups")
    return rows
