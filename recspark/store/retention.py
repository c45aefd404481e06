"""Delete the rows of `per_user` that have been kept for long enough."""

from datetime import timedelta

from recspark.spark.sql import text
from recspark.store.location import Location, among, commit
from recspark.store.reader import RunReader
from recspark.store.tables import RunKey, repeat_ids


def expire_per_user(location: Location, key: RunKey, days: int) -> None:
    """Delete the `per_user` rows of a name and its repeats from over `days` before a key's date."""
    if (rows := location.read("per_user")) is None:
        return
    is_old = f"run_date < DATE '{key.run_date - timedelta(days)}'"
    # Another job may have a name like a repeat's, so only the markers tell which are repeats.
    like_repeats = rows.where(f"startswith(name, {text(key.name + '[')}) AND {is_old}")
    dates = [str(day) for (day,) in like_repeats.select("run_date").distinct().collect()]
    stored = RunReader(location, key.name)
    runs = stored.runs_where(among("string(run_date)", dates)) if dates else []
    own = f"name = {text(key.name)} OR {among('run_id', repeat_ids(runs))}"
    commit(location, location.delete, "per_user", f"({own}) AND {is_old}")
