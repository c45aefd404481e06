"""The table `accepted_runs`: runs that a person has made the reference for later ones.

A row names a run by its id, so it says nothing of a rerun, whose values nobody has seen.
"""

from datetime import datetime, timezone

from pyspark.sql import Row
from pyspark.sql import functions as F

import recspark
from recspark.store.location import Location
from recspark.store.logs import Log

_ACCEPTED = Log(
    "accepted_runs",
    "name string, run_date date, run_id string, accepted_at timestamp, recspark_version string",
)


def record_acceptance(location: Location, run: Row) -> None:
    """Accept the run of a row of `runs`."""
    now = datetime.now(timezone.utc).isoformat()
    _ACCEPTED.add(location, [(run.name, str(run.run_date), run.run_id, now, recspark.__version__)])


def accepted_ids(location: Location, name: str) -> set[str]:
    """The ids of a name's accepted runs."""
    if (rows := _ACCEPTED.read(location)) is None:
        return set()
    return {row.run_id for row in rows.where(F.col("name") == F.lit(name)).collect()}
