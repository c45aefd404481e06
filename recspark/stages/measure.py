"""Run a kernel over packed users."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from recspark.kernels.batches import Cells
from recspark.metrics.request import Request

Kernel = Callable[[Cells], pd.DataFrame]

POPULATIONS = {
    "with_truth": "relevant > 0",
    "served": "relevant > 0 AND has_list",
    "all": "relevant > 0 OR has_list",
}
_KEPT = (
    *("user", "list_rows", "list_rows_with_ids", "usable_rows", "list_arrays", "has_list"),
    *("truth_rows", "truth_rows_with_ids", "truth_size", "train_events", "context_null_ids"),
    *("attributes", "attributes_differ"),
)


def item_columns(packed: DataFrame) -> list[str]:
    """The columns that hold users' item sets."""
    parts = ("_items", "_values", "_scores", "_status", "_size")
    return [name for name in packed.columns if name.endswith(parts)]


def measure(
    packed: DataFrame,
    kernel: Kernel,
    request: Request,
    item_type: str,
    more_inputs: Sequence[str] = (),
    more_outputs: Mapping[str, str] | None = None,
) -> DataFrame:
    """Replace each user's arrays with the kernel's results, and say who is `evaluated`."""
    served = "served = 1" if "served" in packed.columns else "usable_rows > 0"
    packed = packed.withColumn("has_list", F.expr(served))
    kept = [name for name in _KEPT if name in packed.columns]
    inputs = [*item_columns(packed), *more_inputs]
    more = "".join(f", {name} {kind}" for name, kind in (more_outputs or {}).items())
    measured = call_kernel(packed, inputs, kept, kernel, request.output_schema(item_type) + more)
    return measured.withColumn("evaluated", F.expr(POPULATIONS[request.conventions.population]))


def call_kernel(
    rows: DataFrame, inputs: Sequence[str], kept: Sequence[str], kernel: Kernel, schema: str
) -> DataFrame:
    """The `kept` columns, and what the kernel makes of `inputs` in a pandas UDF.

    Kept columns stay in the JVM, where no null can turn an id into a float.
    """

    def body(*columns: pd.Series) -> pd.DataFrame:
        return kernel({name: part.to_numpy() for name, part in zip(inputs, columns, strict=True)})

    as_udf: Callable[..., Any] = pandas_udf
    # Marked non-deterministic only so that Spark never copies the call into a filter.
    udf = as_udf(body, schema).asNondeterministic()
    return rows.select(*kept, udf(*inputs).alias("result")).select(*kept, "result.*")
