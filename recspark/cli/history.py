"""`recspark history`: list the stored runs, and show how a metric moves and why."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from recspark.cli.console import Screen
from recspark.history.cautions import comparability_warnings, listing_warnings
from recspark.history.reports import with_metrics
from recspark.history.series import causes_of, latest, trend_of, two_runs
from recspark.monitoring.changes import split_change
from recspark.monitoring.snapshots import RunSnapshot
from recspark.spec.errors import InputError
from recspark.store.logs import accepted_ids, failures
from recspark.store.reader import RunReader


def show_history(stored: RunReader, options: argparse.Namespace, screen: Screen) -> None:
    """Show the runs and, with `--metric`, its trend and one change."""
    location, runs = stored.location, latest(stored, options.last)
    among = f"run_date >= DATE '{runs[0].date}'" if len(runs) == options.last else "true"
    failed = failures(location, stored.name, runs, among)
    screen.runs(stored.name, runs, failed, accepted_ids(location, stored.name))
    cautions = list(listing_warnings(stored.runs, options.last))
    if options.metric:
        if options.last and (options.since or options.date):
            stored = RunReader(location, stored.name)  # Those dates may be older than the list.
        runs, pair = stored.consistently(partial(_read, options))
        rows, of_trend = trend_of(runs, options.metric, options.model)
        screen.trend(options.metric, rows)
        cautions += [*of_trend, *comparability_warnings(pair, [options.metric])]
        try:
            pair = pair or two_runs(stored, options.since, options.date)  # This says why not.
            _show_change([with_metrics(stored, run) for run in pair], options, screen)
        except InputError as error:
            if options.since or options.date:
                raise
            screen.line(f"\nThe latest change is not split. {error}")
    for caution in dict.fromkeys(cautions):
        screen.line(f"\nWarning: {caution}")


def _read(
    options: argparse.Namespace, stored: RunReader
) -> tuple[list[RunSnapshot], list[RunSnapshot]]:
    """The runs of the trend, and the two whose change is asked for, if there are two."""
    runs, pair = latest(stored, options.last), []
    with suppress(InputError):
        pair = two_runs(stored, options.since, options.date)
    filled = stored.filled([*runs, *pair], whole=pair)
    return filled[: len(runs)], filled[len(runs) :]


def _show_change(pair: Sequence[RunSnapshot], options: argparse.Namespace, screen: Screen) -> None:
    first, last = pair
    causes = causes_of(options.metric, first, last)
    with suppress(InputError):  # The causes say why a change has no parts.
        rows = split_change(options.metric, first.metrics, last.metrics)
        title = f"The change since {options.since or 'the run before'}"
        screen.change(title, [row for row in rows if options.model in (None, row.model)])
    screen.causes([row for row in causes if not row.model or options.model in (None, row.model)])
