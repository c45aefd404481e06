"""Real Spark servers on the loopback address, whose Python workers do not have recspark."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pyspark

from recspark.session import SMALL_DATA
from recspark.spark.errors import DELTA_SETTINGS
from recspark.spark.session import delta_coordinates

ROOT = Path(__file__).parent.parent
BIN = Path(pyspark.__file__).parent / "bin"
QUICK = {
    **SMALL_DATA,
    "spark.ui.enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def bare_python(folder):
    """An interpreter with NumPy, pandas and pyarrow, and what they import."""
    venv.create(folder, symlinks=True)
    (target,) = folder.glob("lib/*/site-packages")
    for name in (
        "numpy*",
        "pandas",
        "pandas.libs",
        "pyarrow*",
        "dateutil",
        "pytz",
        "tzdata",
        "six.py",
    ):
        for found in Path(sysconfig.get_path("purelib")).glob(name):
            (target / found.name).symlink_to(found)
    python = folder / "bin/python"
    assert subprocess.run([python, "-Ic", "import recspark"], capture_output=True).returncode
    return python


def package_zip(folder):
    with zipfile.ZipFile(folder / "recspark.zip", "w") as archive:
        for file in ROOT.glob("recspark/**/*.py"):
            archive.write(file, file.relative_to(ROOT))
    return folder / "recspark.zip"


def environment(workers):
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pythons = {"PYSPARK_PYTHON": str(workers), "PYSPARK_DRIVER_PYTHON": sys.executable}
    return kept | pythons | {"SPARK_HOME": str(BIN.parent), "SPARK_LOCAL_IP": "127.0.0.1"}


def submit(**settings):
    """The start of a spark-submit command with Delta."""
    given = DELTA_SETTINGS | QUICK | settings
    flags = (f"--conf={key}={value}" for key, value in given.items())
    return [BIN / "spark-submit", "--packages", delta_coordinates(), *flags]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def running(command, folder, env, ready):
    """A process group, from when its log says `ready` until the block ends."""
    folder.mkdir(exist_ok=True)
    with (folder / "log").open("w") as log:
        options = {"cwd": folder, "env": env, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        deadline = time.monotonic() + 300
        while ready not in (text := (folder / "log").read_text()):
            assert process.poll() is None, text
            assert time.monotonic() < deadline, text
            time.sleep(0.3)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def connect_server(folder):
    """Its address."""
    port = free_port()
    settings = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.master": "local[2]"}
    settings |= {"spark.connect.grpc.binding.port": port, "spark.driver.memory": "3g"}
    settings |= {
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.cache.maxEntries": 2000,
    }
    main = "org.apache.spark.sql.connect.service.SparkConnectServer"
    env = environment(bare_python(folder / "python"))
    with running([*submit(**settings), "--class", main], folder, env, "server started"):
        yield f"sc://127.0.0.1:{port}"
