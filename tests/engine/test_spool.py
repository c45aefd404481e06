import contextvars
import os
import sys

import numpy as np
import pytest

import recspark as rs
from recspark.engine import spool
from recspark.spark.workers import Task

SECRET = b"the user 4711"
PARTS = [np.frombuffer(SECRET * size, np.uint8) for size in (1, 2, 3)]


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", len(SECRET))


def in_task(encrypts_disk):
    task = Task(lambda parts: [spool.Spool(parts)], encrypts_disk)
    (held,) = contextvars.copy_context().run(lambda: list(task(iter(PARTS))))
    return held


@pytest.mark.parametrize("encrypts_disk", [False, True])
def test_the_disk_has_plain_rows_only_without_encryption(encrypts_disk):
    if encrypts_disk:
        pytest.importorskip("cryptography")
    held = in_task(encrypts_disk)
    assert [part.tobytes() for part in held] == [part.tobytes() for part in PARTS]
    on_disk = os.pread(held._file._file.fileno(), 10_000, 0)
    assert len(on_disk) > 5 * len(SECRET)
    assert (SECRET in on_disk) != encrypts_disk


def test_without_a_cipher_nothing_is_written(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.aead", None)
    with pytest.raises(rs.SetupError, match="Install the package cryptography"):
        in_task(encrypts_disk=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_files_go_to_all_of_sparks_local_directories(monkeypatch, tmp_path):
    folders = {str(tmp_path / name) for name in "ab"}
    for folder in folders:
        os.mkdir(folder)
    monkeypatch.setenv("SPARK_LOCAL_DIRS", ",".join(folders))
    held = [spool.Spool(PARTS) for _ in range(60)]
    files = [os.readlink(f"/proc/self/fd/{each._file._file.fileno()}") for each in held]
    assert set(map(os.path.dirname, files)) == folders
