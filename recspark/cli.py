"""The `recspark` command."""

import argparse
import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import recspark
from recspark.config.file import load_config
from recspark.config.run import Config, SplitConfig
from recspark.console import Screen
from recspark.errors import RecsparkError, SetupError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FAILED, BAD_INPUT = 1, 2


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. It returns on success, since a Databricks task takes any exit as failure."""
    options = _parser().parse_args(arguments)
    screen = Screen()
    # The closing table shows what the library would log.
    logging.getLogger("recspark").addHandler(logging.NullHandler())
    try:
        options.run(options, screen)
    except RecsparkError as error:
        screen.error(str(error))
        raise SystemExit(FAILED if isinstance(error, SetupError) else BAD_INPUT) from None
    except Exception as error:
        if options.debug or type(error).__module__.partition(".")[0] not in ("py4j", "pyspark"):
            raise
        from recspark.spark_errors import without_trace

        screen.error(f"Spark failed: {without_trace(error)}\nRun with --debug for the full trace.")
        raise SystemExit(FAILED) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recspark",
        description="Evaluate recommender systems on Apache Spark.",
        epilog="Exit status: 0 done, 2 bad config or input, 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=recspark.__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    evaluate = commands.add_parser("evaluate", help="evaluate the models of a config")
    split = commands.add_parser("split", help="write a config's split to Delta, to train on")
    for command in (evaluate, split):
        command.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
        command.add_argument("--date", metavar="YYYY-MM-DD", help="the run's date and ${date}")
        command.add_argument(
            "--set",
            dest="overrides",
            action="extend",
            nargs="+",
            default=[],
            metavar="KEY=VALUE",
            help="override a config key, such as split.horizon=7d",
        )
    evaluate.set_defaults(run=_evaluate)
    split.set_defaults(run=_split)

    demo = commands.add_parser("demo", help="train and evaluate ALS on generated data")
    demo.add_argument("--output", default="out/demo", metavar="PATH", help="default: %(default)s")
    demo.set_defaults(run=_demo)

    for command in (evaluate, split, demo):
        command.add_argument("--debug", action="store_true", help="show Spark's full stack traces")
    return parser


def _evaluate(options: argparse.Namespace, screen: Screen) -> None:
    config = load_config(Config, options.config, options.date, options.overrides)
    _run(_session(config.spark, options, screen), config, screen)


def _split(options: argparse.Namespace, screen: Screen) -> None:
    config = load_config(SplitConfig, options.config, options.date, options.overrides)
    spark = _session(config.spark, options, screen)
    from recspark.split_job import run_split

    counts = run_split(spark, config, screen.stage)
    screen.stage("Done")
    screen.splits(counts)


def _demo(options: argparse.Namespace, screen: Screen) -> None:
    _require_pyspark()
    from recspark.demo import prepare_demo
    from recspark.session import SMALL_DATA

    spark = _session(SMALL_DATA, options, screen)
    _run(spark, prepare_demo(spark, options.output, screen.stage), screen)


def _require_pyspark() -> None:
    if find_spec("pyspark") is None:
        raise SetupError(
            "pyspark is not installed. Install recspark with its 'local' extra, "
            "or run it with spark-submit."
        )


def _session(
    settings: dict[str, str], options: argparse.Namespace, screen: Screen
) -> "SparkSession":
    _require_pyspark()
    from recspark.session import get_session
    from recspark.spark_errors import mute_query_logs

    if not options.debug:
        mute_query_logs()
    screen.stage("Starting Spark")
    return get_session(settings)


def _run(spark: "SparkSession", config: Config, screen: Screen) -> None:
    from recspark.job import run_job
    from recspark.repeats import Repeats

    result = run_job(spark, config, screen.stage)
    screen.stage("Done")
    title = f"{config.name}, {config.run_date}"
    if isinstance(result, Repeats):
        checks = [row for each in result.results.values() for row in each.checks.collect()]
        screen.repeats(title, result.summary.collect(), checks)
    else:
        screen.result(title, result.metrics.collect(), result.checks.collect())
