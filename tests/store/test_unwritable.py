"""A full or read-only output, on a small file system of the test's own."""

import json
import shutil
import subprocess
from contextlib import suppress

import pandas as pd
import pytest

import recspark as rs
from tests.helpers import command, inside

pytestmark = [pytest.mark.platforms, pytest.mark.slow]

LISTS = pd.DataFrame({"user_id": range(20), "item_id": 1, "rank": 1})
CAUSES = {"full": "No space left on device", "read-only": "Read-only file system"}


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("This user cannot mount a tmpfs.")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def spoil(disk, how):
    if how == "read-only":
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    else:
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(2**21))


@pytest.mark.parametrize("how", CAUSES)
def test_the_cause_is_named_and_the_earlier_pass_does_not_answer(spark, disk, how, capsys):
    config = {
        "name": "home",
        "truth": {"path": "lists.parquet", "format": "parquet"},
        "models": {"m": {"path": "lists.parquet", "format": "parquet"}},
        "metrics": ["mrr"],
        "output": {"path": "disk/out"},
    }

    def attempt(name):
        flags = "job.yaml", "--date", "2024-01-01", "--attempt", name
        return command("evaluate", *flags)[0], command("status", *flags)[0]

    schema = f"on_{how.replace('-', '_')}_disk"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION '{disk}/schema'")
    with inside(disk.parent):
        LISTS.to_parquet("lists.parquet")
        (disk.parent / "job.yaml").write_text(json.dumps(config))
        assert attempt("first") == (0, 0)
        spoil(disk, how)
        assert attempt("second") == (1, 1)
    assert f"cannot be written to: {CAUSES[how]}." in " ".join(capsys.readouterr().err.split())

    result = rs.evaluate(LISTS, LISTS[["user_id", "item_id"]], ["mrr"])
    for place in ({"path": disk / "out"}, {"path": disk / "new"}, {"schema": schema}):
        with pytest.raises(rs.SetupError, match=CAUSES[how]):
            result.write(**place, name="other")
