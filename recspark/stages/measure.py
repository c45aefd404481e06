"""Run the kernels over packed users."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from recspark.kernels.lists import measure_lists
from recspark.kernels.request import Request

_POPULATIONS = {
    "with_truth": "relevant > 0",
    "served": "relevant > 0 AND list_size > 0",
    "all": "relevant > 0 OR list_size > 0",
}
_KERNEL_ARRAYS = ("_items", "_values", "_scores")


def measure(packed: DataFrame, request: Request, item_type: str) -> DataFrame:
    """Replace each user's arrays with the kernel's results, and say who is `evaluated`.

    The user's id stays in the JVM, where no null can turn it into a float.
    """
    inputs = [name for name in packed.columns if name.endswith((*_KERNEL_ARRAYS, "_size"))]
    kept = [name for name in packed.columns if not name.endswith(_KERNEL_ARRAYS)]

    def kernel(*columns: pd.Series) -> pd.DataFrame:
        cells = {name: series.to_numpy() for name, series in zip(inputs, columns, strict=True)}
        return measure_lists(cells, request)

    as_udf: Callable[..., Any] = pandas_udf
    # Marked non-deterministic only so that Spark never copies the call into a filter.
    udf = as_udf(kernel, request.output_schema(item_type)).asNondeterministic()
    measured = packed.select(*kept, udf(*inputs).alias("result")).select(*kept, "result.*")
    return measured.withColumn("evaluated", F.expr(_POPULATIONS[request.conventions.population]))
