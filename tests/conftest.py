import fcntl
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One real session with Delta, in a time zone that shows any reliance on it."""
    from recspark.session import SMALL_DATA, get_session

    # Two workers that fetched Delta's JARs at once could spoil each other's download.
    turn = (tmp_path_factory.getbasetemp().parent / "spark.lock").open("w")
    fcntl.flock(turn, fcntl.LOCK_EX)
    session = get_session(
        {
            **SMALL_DATA,
            "spark.master": "local[2]",
            "spark.sql.session.timeZone": "Pacific/Chatham",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            "spark.sql.codegen.wholeStage": "false",
        }
    )
    turn.close()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def table(spark):
    """Make a DataFrame from a DDL schema and rows, without the cost of Python workers."""
    import json

    from pyspark.sql import functions as F
    from pyspark.sql.types import _parse_datatype_string

    def make(schema, rows):
        names = _parse_datatype_string(schema).names
        text = json.dumps([dict(zip(names, row, strict=True)) for row in rows])
        parsed = F.from_json(F.lit(text), f"array<struct<{schema}>>", {"mode": "FAILFAST"})
        return spark.range(0, 1, 1, 1).select(F.inline(parsed))

    return make


@pytest.fixture(scope="session")
def movielens():
    folder = os.environ.get("RECSPARK_MOVIELENS")
    if folder and (Path(folder) / "ratings.csv").exists():
        return Path(folder).resolve()
    reason = "RECSPARK_MOVIELENS does not name a folder with MovieLens's ratings.csv"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
