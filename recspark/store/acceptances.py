"""The table `accepted_runs`: runs that a person has made the reference for later ones.

A row names a run by its id, so a rerun of that date, which nobody has looked at, is not accepted.
"""

from datetime import datetime, timezone

from pyspark.sql import Row
from pyspark.sql import functions as F

import recspark
from recspark.store.location import Location
from recspark.store.logs import LogTable

_ACCEPTED = LogTable(
    "accepted_runs",
    "name string, run_date date, run_id string, accepted_at timestamp, recspark_version string",
)


def record_acceptance(location: Location, run: Row) -> None:
    """Mark a run, given as its row of `runs`, as accepted."""
    now = datetime.now(timezone.utc).isoformat()
    _ACCEPTED.add(location, [(run.name, str(run.run_date), run.run_id, now, recspark.__version__)])


def accepted_ids(location: Location, name: str) -> set[str]:
    """The ids of the accepted runs of one name."""
    if (rows := _ACCEPTED.read(location)) is None:
        return set()
    return {row.run_id for row in rows.where(F.col("name") == F.lit(name)).collect()}
