"""`recspark validate`: whether a config's inputs exist and have the columns that it needs."""

from collections.abc import Callable, Iterator

from pyspark.sql import SparkSession

from recspark.cli.config.models import BaselineSettings
from recspark.cli.config.run import Config
from recspark.cli.split_job import open_splits
from recspark.core.facts import POPULARITY
from recspark.inputs.reader import open_input
from recspark.inputs.sources import Source
from recspark.inputs.tidy import tidy_ids, tidy_lists, tidy_restriction, tidy_truth, tidy_users
from recspark.rankers.factors.tables import tidy_side
from recspark.spec.errors import ConfigError, InputError
from recspark.store.location import Location
from recspark.store.writer import check_output

_SAMPLE = 1000


def validate(spark: SparkSession, config: Config) -> Iterator[tuple[str, str | None]]:
    """Each input's key, and the output's, with what is wrong there or None."""

    def problem(check: Callable[..., object], *arguments: object) -> str | None:
        try:
            check(*arguments)
        except (ConfigError, InputError) as error:
            return str(error)
        return None

    for key in config.inputs:
        yield key, problem(_check_input, spark, config, key)
    location = Location.of(spark, config.output.path, config.output.schema_name)
    yield "output", problem(check_output, location)


def _check_input(spark: SparkSession, config: Config, key: str) -> None:
    spec = config.inputs[key]
    columns = spec.columns_over(config.columns)
    if key == "interactions" and config.split and config.split.store:
        whole = open_splits(spark, config.split, spec, columns)[0].source
    else:
        whole = open_input(spark, spec, key, columns, may_be_empty=key == "blocked").source
    source = whole.having(whole.frame.limit(_SAMPLE))
    if key.removeprefix("models.") in config.models:
        tidy_lists(source)
        if not (config.truth or config.interactions):
            source.required("relevance")
    elif key.startswith("models."):
        tidy_side(source, key.rpartition(".")[2].removesuffix("_factors"))
    elif key in ("candidates", "blocked"):
        tidy_restriction(source)
    elif key == "users":
        has_train = bool(config.train or config.split)
        tidy_users(source, config.groups.attributes(has_train=has_train, has_users=True))
    elif key == "items":
        _check_items(source, config)
    else:
        _check_events(source, config, key)


def _check_events(source: Source, config: Config, key: str) -> None:
    if key == "train":
        tidy_ids(source, "user", "item")
    else:
        tidy_truth(source)
    how = config.split.settings if config.split else {}
    if "timezone" in how or how.get("by") == "latest":
        source.required("time")


def _check_items(source: Source, config: Config) -> None:
    tidy_ids(source, "item")
    kinds = [m.baseline for m in config.models.values() if isinstance(m, BaselineSettings)]
    if config.request.needing("category") or "category_mean" in kinds:
        source.required("category")
    if config.request.needing("vector"):
        source.required("vector")
    for name in set(config.item_groups) - {POPULARITY}:
        source.named(name, "named in item_groups")
