"""The `recspark` command: its arguments and its exit status."""

import argparse
import logging
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import recspark
from recspark.cli import commands
from recspark.cli.commands import BAD_INPUT, FAILED
from recspark.cli.console import Screen
from recspark.job.failures import is_from_spark, message_of
from recspark.spark.redaction import hide_secrets
from recspark.spec.errors import RecsparkError, SetupError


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
        trace = traceback.format_exc()
        if is_from_spark(error) and not options.debug:
            screen.error(f"{message_of(error)}\nRun with --debug for the full trace.")
        elif hide_secrets(trace) != trace:
            screen.error(trace)
        else:
            raise
        raise SystemExit(FAILED) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recspark",
        description="Evaluate recommender systems on Apache Spark.",
        epilog="Exit status: 0 done, 2 bad config or input, 3 gates not passed, 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=recspark.__version__)
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def add(run: Callable[..., None], purpose: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(run.__name__, help=purpose)
        command.set_defaults(run=run)
        command.add_argument("--debug", action="store_true", help="show Spark's full stack traces")
        return command

    evaluate = add(commands.evaluate, "evaluate the models of a config")
    split = add(commands.split, "write a config's split to Delta, to train on")
    history = add(commands.history, "list stored runs, and show how a metric moves")
    report = add(commands.report, "write the report of a stored run")
    status = add(commands.status, "exit with the status of a day's stored run")
    accept = add(commands.accept, "make a stored run the reference for later ones")
    validate = add(commands.validate, "check a config and its inputs' columns")
    agreement = add(commands.agreement, "show which metric predicts your A/B tests")
    demo = add(commands.demo, "train and evaluate ALS on generated data")
    demo.add_argument("--output", default="out/demo", metavar="PATH", help="default: %(default)s")
    for command in (evaluate, split, validate):
        command.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
    for command in (history, report, status, accept, agreement):
        where = command.add_mutually_exclusive_group(required=True)
        where.add_argument("config", type=Path, nargs="?", metavar="CONFIG", help="a YAML file")
        where.add_argument("--path", help="in place of CONFIG, the folder of the result tables")
        where.add_argument("--schema", help="in place of CONFIG, their catalog schema")
        command.add_argument("--name", help="the runs' name, if the tables hold several")
    evaluate.add_argument(
        "--from", dest="first", metavar="YYYY-MM-DD", help="backfill each day that has no run yet"
    )
    evaluate.add_argument("--to", dest="last", metavar="YYYY-MM-DD", help="the last day, included")
    evaluate.add_argument("--force", action="store_true", help="backfill complete days too")
    for command in (evaluate, status):
        command.add_argument(
            "--lag",
            type=int,
            default=0,
            metavar="DAYS",
            help="go back so far from --date, or today",
        )
    evaluate.add_argument("--attempt", metavar="ID", help="an id of this attempt, for status")
    status.add_argument("--attempt", metavar="ID", help="fail unless the last attempt had this id")
    history.add_argument("--last", type=int, metavar="COUNT", help="only so many latest runs")
    history.add_argument("--metric", help="show this metric's trend, and why it changed")
    history.add_argument("--model", help="only this model")
    history.add_argument("--since", metavar="YYYY-MM-DD", help="the run to take the change from")
    agreement.add_argument(
        "--experiments",
        required=True,
        metavar="FILE",
        help="the past tests: a .csv, .json, .jsonl or .parquet file, a Delta folder, or a table",
    )
    report.add_argument(
        "--output",
        nargs="+",
        default=["report.html"],
        metavar="FILE",
        help="ending in .html, .md or .json; default: report.html",
    )
    for command in (evaluate, split, validate, history, report, status, accept, agreement):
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
    return parser
