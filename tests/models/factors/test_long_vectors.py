"""Long vectors fit the 1 GB that a Python worker has on serverless compute."""

import tracemalloc
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import recspark as rs
from recspark.core.batch import Batch, Rows
from recspark.core.ragged import Ragged
from recspark.metrics import parse_metrics
from recspark.metrics.spec import MetricSpec
from recspark.models.factors.ranker import FactorRanker
from recspark.models.factors.vectors import VectorLayout
from recspark.rankers.catalogue import ItemSources
from recspark.rankers.evaluated import BatchEvaluator
from recspark.rankers.segmenting import Segmenter
from recspark.spark.settings import setting
from recspark.spec.segments import Segments
from recspark.store.location import Location
from tests.local import SharedTables

LENGTH = 4096


def test_a_users_vector_is_copied_for_a_few_requests_at_a_time():
    requests, zero = 20_000, np.zeros(1, np.int64)
    asked = {"item": np.zeros(requests, np.int64), "request": np.arange(requests)}
    vector = {"vector": np.ones((1, LENGTH), "f4"), "bias": np.zeros(1, "f4")}
    rows = {"truth": Rows(Ragged(zero + requests), asked, zero, zero)}
    rows["model m"] = Rows(Ragged(zero + 1), vector, zero, zero)
    items = {"item": np.arange(2), "vector": np.tri(2, LENGTH, dtype="f4"), "bias": np.zeros(2)}
    layout = VectorLayout(LENGTH, cosine=False, item_bias=False)
    start = BatchEvaluator(
        MetricSpec(parse_metrics("mrr"), rs.Conventions()),
        Segmenter(Segments.parse([], (5, 20)), []),
        ItemSources(),
        {"m": partial(FactorRanker, name="model m", layout=layout)},
    )
    tracemalloc.start()
    parts = start(SharedTables({"model m": items}))(Batch(pa.array([1]), rows))
    total = sum(np.nansum(part.models["m"].ratios) for part in parts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == requests / 2
    assert peak < 200 * 2**20


@pytest.mark.slow
@pytest.mark.everywhere
def test_per_user_is_written_in_batches_of_few_vectors(spark, tmp_path, monkeypatch):
    def write(*arguments, **options):
        batch_rows.append(int(setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch")))
        return original(*arguments, **options)

    batch_rows, original = [], Location.write
    monkeypatch.setattr(Location, "write", write)
    vectors = spark.range(2).selectExpr("id", f"array_repeat(float(id), {LENGTH}) AS factors")
    truth = spark.range(2).selectExpr("id AS user_id", "id AS item_id")
    rs.evaluate(rs.Factors(vectors, vectors), truth, "mrr").write(tmp_path)
    assert max(batch_rows) * 4 * LENGTH <= 32 * 2**20
