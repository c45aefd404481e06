"""Metrics at k from embeddings: a million items, long vectors, and a vector for each request."""

import os
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_info

import recspark as rs
from benchmarks.data import Tables
from benchmarks.factors import bare_product, write_vectors
from benchmarks.processes import with_worker_peak
from benchmarks.profile import show_stages
from benchmarks.timing import Way, largest_gap, race
from recspark.core.ragged import Array

K, RELEVANT, DIMENSIONS = 100, 10, 64
METRICS = (f"recall@{K}", f"ndcg@{K}")
TOLERANCE = 1e-4
"""faiss orders by float32 products, which may swap two items whose scores nearly tie."""


def generate(tables: Tables, users: int, items: int, dimensions: int) -> dict[str, Array]:
    """Write `user`, `item` and `truth`. Each relevant item leans more or less towards its user."""
    rng = np.random.default_rng(0)
    data: dict[str, Array] = {
        "user": rng.standard_normal((users, dimensions), np.float32),
        "item": rng.standard_normal((items, dimensions), np.float32),
        "truth": np.resize(rng.permutation(items), (users, RELEVANT)),
    }
    for relevant in data["truth"].T:
        lean = rng.uniform(0.5, 4.5, (users, 1)).astype(np.float32) / dimensions**0.5
        data["item"][relevant] += lean * data["user"]
    tables.folder.mkdir(exist_ok=True)
    for side in ("user", "item"):
        write_vectors(tables.folder / side, {"id": np.arange(len(data[side]))}, data[side])
    truth = {"user_id": np.arange(users).repeat(RELEVANT), "item_id": data["truth"].ravel()}
    pq.write_table(pa.table(truth), tables.folder / "truth")
    return data


def with_recspark(
    tables: Tables,
    metrics: tuple[str, ...] = METRICS,
    model: rs.Factors | None = None,
    request: str | None = None,
) -> dict[str, float]:
    """From the files to the means, with intervals and all checks."""
    model = model or rs.Factors(tables.input("user"), tables.input("item"))
    columns = rs.Columns(request=request)
    result = rs.evaluate(model, tables.input("truth"), metrics, columns=columns)
    result.checks.collect()
    return {row.metric: row.value for row in result.metrics.collect() if row.view == "macro"}


def with_faiss(data: dict[str, Array], k: int = K) -> dict[str, float]:
    """An exact search in faiss' flat index, from memory and on all cores, and the metrics."""
    # faiss brings an older OpenBLAS, which would pick a slow kernel on a new processor.
    kernels = (pool["architecture"] for pool in threadpool_info() if "numpy" in pool["filepath"])
    if kernel := next(kernels, None):
        os.environ.setdefault("OPENBLAS_CORETYPE", kernel)
    import faiss

    faiss.omp_set_num_threads(os.cpu_count() or 1)
    index = faiss.IndexFlatIP(data["item"].shape[1])
    index.add(data["item"])
    _, top = index.search(data["user"], k)
    is_hit = (top[:, :, None] == data["truth"][:, None]).any(axis=2)
    relevant, discounts = data["truth"].shape[1], 1 / np.log2(np.arange(k) + 2)
    return {
        "recall": is_hit.sum(axis=1).mean() / relevant,
        "ndcg": (is_hit @ discounts).mean() / discounts[:relevant].sum(),
        "coverage": np.count_nonzero(np.bincount(top.ravel())) / len(data["item"]),
    }


def million_items(tables: Tables, rounds: int, *, coverage: bool = False) -> None:
    """Recall and NDCG, and perhaps coverage, beside the bare product and faiss."""
    users, items = 20_000, 1_000_000
    data = generate(tables, users, items, DIMENSIONS)
    metrics = (*METRICS, f"coverage@{K}") if coverage else METRICS
    ways: dict[str, Way] = {
        "recspark": partial(with_recspark, tables, metrics),
        "the bare product": partial(bare_product, data["user"], data["item"]),
        "faiss": partial(with_faiss, data),
    }
    title = f"{users:,} users x {items:,} items x {DIMENSIONS}: {', '.join(metrics)}"
    _with_memory(partial(race, title, ways, rounds, TOLERANCE, once={"faiss"}, warm_ups=1))
    show_stages(tables.spark, ways["recspark"])


def wide(tables: Tables, rounds: int) -> None:
    """Vectors as long as a language model's, from Parquet and from NumPy."""
    users, items, dimensions = 2000, 10_000, 4096
    data = generate(tables, users, items, dimensions)

    def from_numpy() -> dict[str, float]:
        model = rs.Factors.from_numpy(range(users), data["user"], range(items), data["item"])
        return with_recspark(tables, model=model)

    ways: dict[str, Way] = {
        "recspark from Parquet": partial(with_recspark, tables),
        "recspark from NumPy": from_numpy,
    }
    checks = dict.fromkeys(ways, with_faiss(data))
    product = {"the bare product": partial(bare_product, data["user"], data["item"])}
    title = f"{users:,} users x {items:,} items x {dimensions:,}: {', '.join(METRICS)}"
    _with_memory(partial(race, title, {**product, **ways}, rounds, TOLERANCE, checks=checks))
    for way in ways.values():
        show_stages(tables.spark, way)


def sequences(tables: Tables, rounds: int, cases: int = 1_000_000) -> None:
    """Next-item cases, ten for each user, with the state of a sequence model for each."""
    items, k = 50_000, 20
    metrics = (f"recall@{k}", f"ndcg@{k}")

    def write(part: Tables, count: int) -> dict[str, Array]:
        rng = np.random.default_rng(0)
        data: dict[str, Array] = {
            "item": rng.standard_normal((items, DIMENSIONS), np.float32),
            "user": rng.standard_normal((count, DIMENSIONS), np.float32),
            "truth": rng.integers(0, items, (count, 1)),
        }
        data["user"] += 0.4 * data["item"][data["truth"][:, 0]]
        ids = {"user_id": np.arange(count) // 10, "request_id": np.arange(count)}
        part.folder.mkdir(exist_ok=True)
        write_vectors(part.folder / "user", ids, data["user"])
        write_vectors(part.folder / "item", {"id": np.arange(items)}, data["item"])
        pq.write_table(pa.table(ids | {"item_id": data["truth"][:, 0]}), part.folder / "truth")
        return data

    evaluate = partial(with_recspark, metrics=metrics, request="request_id")
    few = tables.part("few")
    expected = with_faiss(write(few, cases // 50), k)
    largest_gap("recspark", evaluate(few), expected, TOLERANCE)
    data = write(tables, cases)
    ways: dict[str, Way] = {
        "recspark": partial(evaluate, tables),
        "the bare product": partial(bare_product, data["user"], data["item"]),
    }
    title = f"{cases:,} cases x {items:,} items x {DIMENSIONS}: {', '.join(metrics)}"
    _with_memory(partial(race, title, ways, rounds, warm_ups=1))
    show_stages(tables.spark, ways["recspark"])


def item_bytes(tables: Tables, rounds: int) -> None:
    """What a large item table adds to the bytes that a run shuffles, by Spark's own count."""
    context = tables.spark.sparkContext._jsc.sc()

    def written() -> int:
        context.listenerBus().waitUntilEmpty()
        return int(context.statusStore().executorList(True).head().totalShuffleWrite())

    few, many = 2500, 250_000
    print(f"{many:,} items x {DIMENSIONS} are {many * DIMENSIONS * 4 / 1e6:.0f} MB of vectors")
    for users in (10_000, 100_000):
        shuffled = {}
        for items in (few, many):
            part = tables.part(f"{users} x {items}")
            generate(part, users, items, DIMENSIONS)
            before = written()
            with_recspark(part, ("recall@10",))
            shuffled[items] = (written() - before) / 1e6
        print(
            f"  {users:,} users: {shuffled[many]:.1f} MB shuffled, which is "
            f"{shuffled[many] - shuffled[few]:.1f} MB more than with {few:,} items",
            flush=True,
        )


def _with_memory(benchmark: partial[None]) -> None:
    _, peak = with_worker_peak(benchmark)
    print(f"  at most {peak:.0f} MiB in a worker", flush=True)
