from datetime import date

import pytest

from recspark.store.location import Location
from recspark.store.logs import ATTEMPTS
from recspark.store.tables import RunKey


@pytest.mark.platforms
def test_attempts_that_were_stored_without_ids_take_one_with_an_id(spark, tmp_path):
    location, key = Location.of(spark, tmp_path, None), RunKey("home", date(2024, 1, 1))
    old = spark.sql(
        "SELECT 'home' name, DATE '2024-01-01' run_date, TIMESTAMP '2024-01-02' started_at, "
        "'0.2.0' recspark_version"
    )
    location.write("attempts", old, by=())
    assert len(ATTEMPTS.read(location, key.name)) == 1
    ATTEMPTS.add(location, key, "new")
    assert [row["attempt"] for row in ATTEMPTS.read(location, key.name)] == [None, "new"]
