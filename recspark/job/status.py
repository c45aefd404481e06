"""`recspark status`: how a day's last attempt ended, for a scheduler that cannot see the driver."""

from datetime import date
from typing import NamedTuple

from pyspark.sql import SparkSession

from recspark.job.sections import Output
from recspark.spec import errors
from recspark.spec.errors import InputError, RecsparkError, SetupError
from recspark.spec.tables import Outcome
from recspark.store.location import Location
from recspark.store.logs import ATTEMPTS, HELD_BACK, INCOMPLETE, failures
from recspark.store.reader import RunReader


class Status(NamedTuple):
    """How an attempt ended that stored its run."""

    gates: list[Outcome]
    verdict: str | None
    problem: str | None
    """What it failed at after storing the run, such as writing the report."""


def last_attempt(
    spark: SparkSession, output: Output, name: str, day: date, attempt: str | None = None
) -> Status:
    """The status of a day's stored run. It raises if a later attempt failed, or has no result.

    An attempt that never reached the tables leaves no trace in them. Only its id, as `attempt`,
    keeps the attempt before it from answering in its place.
    """
    location = Location.of(spark, output.path, output.schema_name)
    of_day = f"run_date = DATE '{day}'"
    if attempt is not None:
        ids = [row.get("attempt") for row in ATTEMPTS.read(location, name, of_day)]
        named = f"The attempt {attempt!r} at {name!r} of {day}"
        if attempt not in ids:
            raise SetupError(
                f"{named} has left no trace in {location.root}. Its driver did not start, its "
                "config was refused, or it could not write there. Its own log has the cause."
            )
        if attempt != ids[-1]:
            raise SetupError(
                f"{named} is not the last one. Leave out --attempt to ask about that one."
            )
    run, problem = RunReader(location, name).of_day(day), None
    for failure in failures(location, name, [run] if run else [], of_day)[-1:]:
        if run is not None and failure.failed_at <= run.finished_at:
            continue
        if failure.error == HELD_BACK:
            rule = "The run is no worse than the one that it would replace"
            return Status([Outcome(rule, "fail", failure.message, kind="held_back")], "fail", None)
        if failure.error != INCOMPLETE:
            kind = getattr(errors, failure.error, SetupError)
            is_users = issubclass(kind, RecsparkError) and kind is not SetupError
            raise (InputError if is_users else SetupError)(
                f"The last attempt at {name!r} of {day} stored no run: {failure.message}"
            )
        problem = failure.message
    if run is None:
        raise SetupError(f"{location.root} holds no run {name!r} of {day}, and no failed attempt.")
    return Status(list(run.gates), run.verdict, problem)
