"""An output that holds every table and column of format 1."""

import json
import shutil
from pathlib import Path

import pytest

import recspark as rs
from recspark.store.writer import TABLES
from tests.helpers import command, inside

pytestmark = pytest.mark.platforms

# Two nights of `full_job`, and as `seeds` one of `job` with two equal repeats. Never replace it.
ARCHIVE = Path(__file__).parents[1] / "stored/format-1-all-tables.tar.gz"


def test_every_stored_table_opens_and_takes_a_new_run(spark, full_job, stored):
    folder, precision = full_job
    shutil.unpack_archive(ARCHIVE, folder)
    out = folder / "out"
    before = {table: stored(out, table) for table in TABLES}
    assert all(before.values())
    assert len(before["per_user"]) == (2 + 2) * 2 * 400
    repeats = before["repeats"]
    assert [row.mean for row in repeats] == pytest.approx([precision[r.model] for r in repeats])
    history = rs.History(out, name="shop")
    assert json.loads(Path(history.report(folder / "old.json")).read_text())["funnel"]

    with inside(folder):
        assert command("evaluate", "job.yaml", "--date", "2024-01-03")[0] == 0
    trend = history.trend("precision@3", "a").collect()
    assert [row.value for row in trend] == pytest.approx([precision["a"]] * 3)
    assert history.accept("2024-01-02").day == 2
    assert not history.failures().where("error = 'Unfinished'").count()
    report = json.loads(Path(history.report(folder / "new.json")).read_text())
    assert report["cautions"] == [
        "The runs of 2024-01-02 and 2024-01-03 do not compare, since the meaning of ece changed "
        "after recspark 0.1.0."
    ]
    assert not {"setting", "input"} & {cause["kind"] for cause in report["causes"]}
    for table, rows in before.items():
        assert sum(row.run_date.day < 3 for row in stored(out, table)) == len(rows), table
