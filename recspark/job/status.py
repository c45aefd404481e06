"""`recspark status`: how a day's last attempt ended, for a scheduler that cannot see the driver."""

from datetime import date

from pyspark.sql import SparkSession

from recspark.job.sections import Output
from recspark.spec import errors
from recspark.spec.errors import InputError, RecsparkError, SetupError
from recspark.spec.tables import Outcome
from recspark.store.location import Location
from recspark.store.logs import failures
from recspark.store.reader import RunReader
from recspark.store.snapshots import HELD_BACK, outcomes_of


def last_attempt(
    spark: SparkSession, output: Output, name: str, day: date
) -> tuple[list[Outcome], str | None]:
    """The stored run's gates and verdict. It raises if a later attempt failed, or has no result."""
    location = Location.of(spark, output.path, output.schema_name)
    run = RunReader(location, name).of_day(day)
    for failure in failures(location, name, f"run_date = DATE '{day}'").collect()[-1:]:
        if run is None or failure.failed_at > run.finished_at:
            if failure.error == HELD_BACK:
                rule = "The run is no worse than the one that it would replace"
                return [Outcome(rule, "fail", failure.message, kind="held_back")], "fail"
            kind = getattr(errors, failure.error, SetupError)
            is_users = issubclass(kind, RecsparkError) and kind is not SetupError
            raise (InputError if is_users else SetupError)(
                f"The last attempt at {name!r} of {day} stored no run: {failure.message}"
            )
    if run is None:
        raise SetupError(f"{location.root} holds no run {name!r} of {day}, and no failed attempt.")
    return outcomes_of(run), run.verdict
