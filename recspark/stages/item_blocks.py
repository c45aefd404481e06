"""Bring a factor model's items to the users: in the closure if they fit, else block by block."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.core.ragged import Array
from recspark.kernels.batches import Cells, cells_of
from recspark.kernels.scope import IN_POOL
from recspark.kernels.vectors import ItemBlock, Layout, exact_scores
from recspark.stages.factor_tables import FactorTables
from recspark.stages.measure import call_kernel

BLOCK_BYTES = 48 * 2**20
"""Spark Connect carries a closure in the plan, which may not pass 128 MiB."""

_USERS_A_BUCKET = 20_000
_BYTES_A_TEXT_ID = 100
_SAMPLE = 200

BlockKernel = Callable[[Cells, ItemBlock], Iterator[pd.DataFrame]]


@dataclass(frozen=True)
class ItemBlocks:
    """A model's items, with their `status` if they differ in it."""

    tables: FactorTables
    models: int = 1
    """How many models' closures share the plan."""

    @property
    def count(self) -> int:
        """The number of blocks, where the items are not `whole`."""
        return math.ceil(self._bytes / BLOCK_BYTES)

    @property
    def _bytes(self) -> int:
        text = dict(self.tables.items.dtypes)["item"] == "string"
        each = 4 * (self.tables.layout.dimensions + 2) + (_BYTES_A_TEXT_ID if text else 9)
        return self.tables.item_count * each

    @cached_property
    def whole(self) -> ItemBlock | None:
        """All the items, on the driver, if they fit in a closure."""
        if self._bytes * self.models > BLOCK_BYTES:
            return None
        items, layout = self.tables.items, self.tables.layout
        kind = dict(items.dtypes)["item"]

        def pack(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for batch in batches:
                block = _block(batch, layout)
                row = block.ids, block.vectors.tobytes(), block.status.tobytes()
                yield pd.DataFrame([row], columns=["ids", "vectors", "status"])

        parts = items.mapInPandas(
            pack, f"ids array<{kind}>, vectors binary, status binary"
        ).collect()
        ids = np.array([i for part in parts for i in part.ids], object if kind == "string" else int)
        vectors = np.frombuffer(b"".join(part.vectors for part in parts), np.float32)
        status = np.frombuffer(b"".join(part.status for part in parts), np.int8)
        return ItemBlock.of(ids, vectors.reshape(-1, layout.width), status)

    def meet(self, users: DataFrame, kernel: BlockKernel, schema: str) -> DataFrame:
        """What the kernel yields for each batch of users with each block. No `user` is null."""
        whole, layout = self.whole, self.tables.layout
        if whole is not None:

            def in_closure(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
                for batch in batches:
                    yield from kernel(cells_of(batch), whole)

            return users.drop("user").mapInPandas(in_closure, schema)

        def paired(some_users: pd.DataFrame, some_items: pd.DataFrame) -> pd.DataFrame:
            if some_users.empty or some_items.empty:
                return pd.DataFrame()
            found = kernel(cells_of(some_users), _block(some_items, layout))
            return pd.concat(found, ignore_index=True)

        buckets = math.ceil(self.tables.user_count / _USERS_A_BUCKET)
        left = users.selectExpr(
            f"int(pmod(xxhash64(user), {buckets})) AS bucket",
            f"explode(sequence(0, {self.count - 1})) AS block",
            "*",
        )
        # New names, since both sides may descend from one table.
        right = self.tables.items.selectExpr(
            f"explode(sequence(0, {buckets - 1})) AS item_bucket",
            f"int(pmod(xxhash64(item), {self.count})) AS item_block",
            *(f"{name} AS {name}" for name in self.tables.items.columns),
        )
        # A stated number of partitions, or Spark would merge these small but slow ones.
        tasks = buckets * self.count
        left = left.repartition(tasks, "bucket", "block")
        right = right.repartition(tasks, "item_bucket", "item_block")
        pairs = left.groupBy("bucket", "block").cogroup(right.groupBy("item_bucket", "item_block"))
        return pairs.applyInPandas(paired, schema)

    def some_scores(self) -> Array:
        """The scores of a few users and items, the same under any partitioning."""

        def sample(table: DataFrame, role: str) -> tuple[Array, Array]:
            rows = table.orderBy(F.xxhash64(role)).limit(_SAMPLE).collect()
            return np.array([row.vector for row in rows]), np.array([row.bias for row in rows])

        layout, whole = self.tables.layout, self.whole
        users = layout.users(*sample(self.tables.users, "user"))
        if whole is None:
            items = layout.items(*sample(self.tables.items, "item"))
        else:
            items = whole.vectors[:: len(whole.ids) // _SAMPLE + 1]
        return (users.astype(np.float64) @ items.T).astype(np.float32).ravel()

    def score(self, pairs: DataFrame) -> DataFrame:
        """`user`, `item` and `value` for each pair whose user and item both have factors."""
        layout = self.tables.layout
        items = self.tables.items.selectExpr("item", "vector AS theirs", "bias AS their_bias")
        rows = pairs.select("user", "item").distinct().join(self.tables.users, "user")
        rows = rows.join(items, "item")

        def kernel(cells: Cells) -> pd.DataFrame:
            users = layout.users(cells["vector"], cells["bias"])
            each = np.arange(len(users))
            theirs = layout.items(cells["theirs"], cells["their_bias"])
            return pd.DataFrame({"value": exact_scores(users, each, theirs, each)})

        inputs = ["vector", "bias", "theirs", "their_bias"]
        return call_kernel(rows, inputs, ["user", "item"], kernel, "value float")


def _block(items: pd.DataFrame, layout: Layout) -> ItemBlock:
    status = items["status"] if "status" in items else np.full(len(items), IN_POOL)
    vectors = layout.items(items["vector"].to_numpy(), items["bias"].to_numpy())
    return ItemBlock.of(items["item"].to_numpy(), vectors, np.asarray(status, np.int8))
