"""The batch job: read what a config names, evaluate it, and store the result."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from recspark.baselines import Chance, Popular
from recspark.config.models import BaselineSettings, FactorInputs
from recspark.config.run import Config
from recspark.evaluation import evaluation
from recspark.inputs.reader import open_input
from recspark.repeats import Repeats
from recspark.result import Result
from recspark.sources import Source
from recspark.split_job import open_splits
from recspark.stages.factor_tables import FactorSources
from recspark.stages.models import Model, as_truth
from recspark.stages.prepare import Inputs
from recspark.stages.repeated import in_repeat
from recspark.store.location import Location
from recspark.store.writer import check_output

_DEFAULT_BASELINES = {"chance": Chance(), "popular": Popular()}


def run_job(
    spark: SparkSession, config: Config, announce: Callable[[str], None]
) -> Result | Repeats:
    """Run a config, announcing each stage. Nothing is written unless all inputs are sound."""
    announce("Reading the inputs")
    output = config.output
    check_output(Location.of(spark, output.path, output.schema_name))
    versions: dict[str, Any] = {}
    each = _read(spark, config, versions)

    with ExitStack() as held:
        results = {}
        for label, inputs in each.items():
            repeat = f" (repeat {label})" if config.repeated else ""
            announce(f"Evaluating {', '.join(inputs.models)}{repeat}")
            run = evaluation(inputs, config.request, config.groups, hold_rows=True)
            result = held.enter_context(run)
            stored = replace(result._run, config=config.for_storage(), inputs=versions)
            results[label] = replace(result, _run=stored)

        announce(f"Writing Delta tables to {output.path or output.schema_name}")
        outcome = Repeats.of(results) if config.repeated else next(iter(results.values()))
        outcome.write(
            output.path, schema=output.schema_name, name=config.name, run_date=config.run_date
        )
    return outcome


def _read(spark: SparkSession, config: Config, versions: dict[str, Any]) -> dict[str, Inputs]:
    """The inputs of each repeat. `versions` gains what each input was."""
    shared: dict[str, Source] = {}
    parts: dict[str, dict[str, Source]] = {"": {}}
    for key, spec in config.inputs.items():
        columns, place = spec.columns_over(config.columns), spec.table or spec.path
        if key == "interactions" and (how := config.split):
            opened, splits = open_splits(spark, how, spec, columns)
            place = (how.store.table or how.store.path) if how.store else place
            parts = {
                label: {
                    "truth": opened.source.having(getattr(split, how.evaluate_on)),
                    "train": opened.source.having(split.train),
                }
                for label, split in splits.items()
            }
        else:
            opened = open_input(spark, spec, key, columns, may_be_empty=key == "blocked")
            shared[key] = opened.source
        versions[key] = {"source": place, "version": opened.version}
    if config.repeats:
        parts = dict.fromkeys(config.repeats, *parts.values())

    given, each = _models(config, shared), {}
    for number, (label, part) in enumerate(parts.items()):
        models, tables = dict(given), shared | part
        if config.repeated:
            one_split = bool(config.repeats)
            for name, model in given.items():
                models[name] = in_repeat(model, list(parts), number, one_split=one_split)
        if config.baselines and "train" in tables and not tables["train"].frame.isEmpty():
            models |= _default_baselines(models)
        if "truth" not in tables:
            tables["truth"] = as_truth(models)
        each[label] = Inputs(models, **tables)
    return each


def _models(config: Config, opened: dict[str, Source]) -> dict[str, Model]:
    """The config's models. Their tables leave `opened`."""
    models: dict[str, Model] = {}
    for name, model in config.models.items():
        key = f"models.{name}"
        if isinstance(model, BaselineSettings):
            models[name] = model.built
        elif isinstance(model, FactorInputs):
            users, items = (opened.pop(f"{key}.{side}_factors") for side in ("user", "item"))
            models[name] = FactorSources(key, users, items, cosine=model.scoring == "cosine")
        else:
            models[name] = opened.pop(key)
    return models


def _default_baselines(models: Mapping[str, Model]) -> dict[str, Model]:
    """Those of a kind that the run lacks, each under a name that is free."""
    added: dict[str, Model] = {}
    for name, baseline in _DEFAULT_BASELINES.items():
        if not any(isinstance(model, type(baseline)) for model in models.values()):
            names = (name + "_baseline" * times for times in range(len(models) + 1))
            added[next(free for free in names if free not in models)] = baseline
    return added
