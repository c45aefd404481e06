"""The batch job: read what a config names, evaluate it, and store the result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from recspark.config import Config, Input
from recspark.evaluation import evaluation
from recspark.inputs.reader import open_input
from recspark.result import Result
from recspark.sources import Source
from recspark.splits import split_source
from recspark.stages.audit import empty_truth
from recspark.stages.factor_tables import FactorSources
from recspark.stages.models import as_truth
from recspark.stages.plan import Inputs
from recspark.store.location import Location
from recspark.store.writer import check_output


def run_job(spark: SparkSession, config: Config, announce: Callable[[str], None]) -> Result:
    """Run a config, announcing each stage. Nothing is written unless all inputs are sound."""
    announce("Reading the inputs")
    output = config.output
    check_output(Location.of(spark, output.path, output.schema_name))
    versions: dict[str, Any] = {}
    inputs = _read(spark, config, versions)

    announce(f"Evaluating {', '.join(inputs.models)}")
    with evaluation(inputs, config.request, config.groups, hold_rows=True) as result:
        announce(f"Writing Delta tables to {output.path or output.schema_name}")
        run = replace(result._run, config=config.for_storage(), inputs=versions)
        result = replace(result, _run=run)
        result.write(
            output.path, schema=output.schema_name, name=config.name, run_date=config.run_date
        )
    return result


def _read(spark: SparkSession, config: Config, versions: dict[str, Any]) -> Inputs:
    """Open every input, and note in `versions` what each one was."""

    shared = {}
    for key, spec in config.inputs.items():
        opened = open_input(
            spark, spec, key, config.columns_of(spec), may_be_empty=key == "blocked"
        )
        versions[key] = {"source": spec.table or spec.path, "version": opened.version}
        shared[key] = opened.source

    models: dict[str, Source | FactorSources] = {}
    for name, model in config.models.items():
        key = f"models.{name}"
        if isinstance(model, Input):
            models[name] = shared.pop(key)
        else:
            users, items = (shared.pop(f"{key}.{side}_factors") for side in ("user", "item"))
            models[name] = FactorSources(key, users, items, cosine=model.scoring == "cosine")
    if config.split:
        events, how = shared.pop("interactions"), config.split
        split = split_source(events, how.windows, how.time_unit, how.time_format)
        truth = events.having(getattr(split, how.evaluate_on))
        if truth.frame.isEmpty():
            raise empty_truth(truth)
        shared |= {"truth": truth, "train": events.having(split.train)}
    if "truth" not in shared:
        shared["truth"] = as_truth(models)
    return Inputs(models, **shared)
