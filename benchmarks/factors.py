"""Embeddings of 64 dimensions, with 40 seen and 10 relevant items a user."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lightfm import LightFM
from lightfm.evaluation import auc_score
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import recspark as rs
from benchmarks.data import Tables
from benchmarks.profile import show_stages
from benchmarks.timing import Way, race
from recspark.core.ragged import Array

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
            write_vectors(folder / name, {"id": ids}, matrix)
        else:
            columns = {"user_id": ids.repeat(matrix.shape[1]), "item_id": matrix.ravel()}
            pq.write_table(pa.table(columns), folder / name, row_group_size=100_000)
    return data


def write_vectors(path: Path, ids: dict[str, Array], matrix: Array) -> None:
    """Write a Parquet file of `factors` and the id columns, in row groups of about 25 MB."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    table = pa.table(ids | {"factors": pa.ListArray.from_arrays(offsets, matrix.ravel())})
    pq.write_table(table, path, row_group_size=6_400_000 // matrix.shape[1])


def with_recspark(tables: Tables) -> dict[str, float]:
    """From the files to the means, with pooled AUC and all checks."""
    user, item, truth, train = map(tables.input, ("user", "item", "truth", "train"))
    result = rs.evaluate(rs.Factors(user, item), truth, METRICS, train=train, conventions="lightfm")
    result.checks.collect()
    return {row.metric: row.value for row in result.metrics.collect() if row.view == "macro"}


def bare_product(users: Array, items: Array) -> dict[str, float]:
    """Every score and nothing else, on all cores, in the tiles with which BLAS is fastest."""
    height, width = (500, 500) if users.shape[1] < 512 else (1000, 2000)

    def multiply(some: Array) -> None:
        tile = np.empty((len(some), width), np.float32)
        for part in columns:
            np.matmul(some, part, out=tile)

    columns = [part.T for part in np.split(items, len(items) // width)]
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(multiply, np.split(users, len(users) // height)))
    return {}


def beside_lightfm(tables: Tables, rounds: int) -> None:
    """Four metrics from files, beside LightFM's AUC alone from memory, on all cores."""
    size = 50_000
    data = generate(tables.folder, size, size)

    def matrix(items: Array) -> csr_matrix:
        cells = np.arange(size).repeat(items.shape[1]), items.ravel()
        return csr_matrix((np.ones(items.size, np.float32), cells), (size, size))

    train, truth = matrix(data["train"]), matrix(data["truth"])
    model = LightFM(no_components=DIMENSIONS).fit(train, epochs=0)
    model.user_embeddings, model.item_embeddings = data["user"], data["item"]

    def with_lightfm() -> dict[str, float]:
        aucs = auc_score(model, truth, train, num_threads=os.cpu_count(), check_intersections=False)
        return {"auc": float(aucs.mean(dtype=np.float64))}

    ways: dict[str, Way] = {
        "recspark": partial(with_recspark, tables),
        "the bare product": partial(bare_product, data["user"], data["item"]),
        "LightFM": with_lightfm,
    }
    title = f"{size:,} users x {size:,} items x {DIMENSIONS}: {', '.join(METRICS)}"
    race(title, ways, rounds, tolerance=1e-5, once={"LightFM"})
    show_stages(tables.spark, ways["recspark"])
