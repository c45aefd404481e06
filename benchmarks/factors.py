"""Embeddings of 64 dimensions, with 40 seen and 10 relevant items a user."""

import os
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lightfm import LightFM
from lightfm.evaluation import auc_score
from pyspark.sql import SparkSession
from scipy.sparse import csr_matrix

import recspark as rs
from benchmarks.timing import race
from recspark.kernels.ragged import Array

DIMENSIONS, SEEN, RELEVANT = 64, 40, 10
METRICS = ["auc", "precision@10", "recall@10", "mrr"]


def generate(folder: Path, users: int, items: int) -> dict[str, Array]:
    """Write Parquet files, and return the same data. Users lean towards their relevant items."""
    rng = np.random.default_rng(0)
    steps = rng.integers(1, items // (SEEN + RELEVANT), (users, SEEN + RELEVANT))
    chosen = rng.permuted(
        (rng.integers(0, items, (users, 1)) + steps.cumsum(axis=1)) % items, axis=1
    )
    data = {"train": chosen[:, :SEEN], "truth": chosen[:, SEEN:]}
    data["item"] = rng.standard_normal((items, DIMENSIONS), np.float32) / 8
    data["user"] = rng.standard_normal((users, DIMENSIONS), np.float32) / 8
    data["user"] += data["item"][data["truth"]].sum(axis=1) / 4
    for name, matrix in data.items():
        ids = np.arange(len(matrix))
        if name in ("user", "item"):
            offsets = np.arange(len(matrix) + 1, dtype=np.int32) * DIMENSIONS
            columns = {"id": ids, "factors": pa.ListArray.from_arrays(offsets, matrix.ravel())}
        else:
            columns = {"user_id": ids.repeat(matrix.shape[1]), "item_id": matrix.ravel()}
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", row_group_size=100_000)
    return data


def with_recspark(spark: SparkSession, folder: Path) -> dict[str, float]:
    """From the files to the means, with pooled AUC and all checks."""
    user, item, truth, train = (
        spark.read.parquet(str(folder / f"{name}.parquet"))
        for name in ("user", "item", "truth", "train")
    )
    result = rs.evaluate(rs.Factors(user, item), truth, METRICS, train=train, conventions="lightfm")
    result.checks.collect()
    return {row.metric: row.value for row in result.metrics.collect() if row.view == "macro"}


def beside_lightfm(spark: SparkSession, folder: Path, rounds: int) -> None:
    """Four metrics from files, beside LightFM's AUC alone from memory, on all cores."""
    size = 50_000
    data = generate(folder, size, size)

    def matrix(items: Array) -> csr_matrix:
        cells = np.arange(size).repeat(items.shape[1]), items.ravel()
        return csr_matrix((np.ones(items.size, np.float32), cells), (size, size))

    train, truth = matrix(data["train"]), matrix(data["truth"])
    model = LightFM(no_components=DIMENSIONS).fit(train, epochs=0)
    model.user_embeddings, model.item_embeddings = data["user"], data["item"]

    def with_lightfm() -> dict[str, float]:
        aucs = auc_score(model, truth, train, num_threads=os.cpu_count(), check_intersections=False)
        return {"auc": float(aucs.mean(dtype=np.float64))}

    ways = {"recspark": lambda: with_recspark(spark, folder), "LightFM": with_lightfm}
    title = f"{size:,} users x {size:,} items x {DIMENSIONS}: {', '.join(METRICS)}"
    race(title, ways, rounds, tolerance=1e-5, once={"LightFM"})


def worker_memory(spark: SparkSession, folder: Path, rounds: int) -> None:
    """The highest resident memory of any Python worker, as Linux records it."""
    users, items = 2000, 1_000_000
    generate(folder, users, items)
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.5):
            peak = max([peak, *map(_peak_of_worker, Path("/proc").glob("[0-9]*"))])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        auc = with_recspark(spark, folder)["auc"]
    finally:
        done.set()
        watcher.join()
    print(f"\n{users:,} users x {items:,} items x {DIMENSIONS}, in blocks (auc {auc:.4f})")
    print(f"  peak memory of a Python worker: {peak / 1024:.0f} MiB")


def _peak_of_worker(process: Path) -> int:
    try:
        if b"pyspark.daemon" in (process / "cmdline").read_bytes():
            return int((process / "status").read_text().split("VmHWM:")[1].split()[0])
    except (OSError, IndexError):
        pass  # The process has just ended.
    return 0
