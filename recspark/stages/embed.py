"""The per-user rows of a factor model, which ranks every item that it has."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.kernels.batches import blocks, to_frame, weights
from recspark.kernels.embeddings import TALLY_ARRAYS, TALLY_COUNTS, Users, measure_factors, tally
from recspark.kernels.request import Request
from recspark.kernels.vectors import ItemBlock
from recspark.stages.assemble import join_packed, or_nothing, pack_lists
from recspark.stages.item_blocks import ItemBlocks
from recspark.stages.measure import item_columns, measure

USER_INPUTS = ("served", "vector", "bias")

_SCORES_A_TASK = 300_000_000
_MOST_TASKS = 20_000


@dataclass(frozen=True)
class Embedded:
    """A factor model beside the users' truth and history."""

    items: ItemBlocks
    context: DataFrame
    truth: DataFrame
    request: Request

    @cached_property
    def packed(self) -> DataFrame:
        """One row a user. A served user's list is all of the model's items."""
        tables = self.items.tables
        counts = (f"{tables.item_count}L AS {name}" for name in _AS_LIST)
        users = tables.users.selectExpr("*", "1 AS served", "0L AS list_arrays", *counts)
        packed = join_packed(users, self.context)
        # By its bytes this stage looks small, and Spark would give it too few tasks.
        tasks = min(tables.user_count * tables.item_count // _SCORES_A_TASK, _MOST_TASKS)
        return (
            packed.repartition(tasks, "user")
            if tasks > 1 and self.items.whole is not None
            else packed
        )

    def rows(self, item_type: str, shared_pool: int) -> DataFrame:
        """The measured users."""
        tables, whole = self.items.tables, self.items.whole
        packed, tallies = (self.packed, []) if whole is not None else self._tallied(item_type)
        kernel = partial(
            measure_factors,
            request=self.request,
            layout=tables.layout,
            block=whole,
            shared_pool=shared_pool,
        )
        rows = measure(packed, kernel, self.request, item_type, [*USER_INPUTS, *tallies])
        # The kernel never sees the items that are barred for everyone.
        return rows.withColumn("barred_in_list", F.expr("int(usable_rows - seen_in_list - ranked)"))

    def _tallied(self, item_type: str) -> tuple[DataFrame, list[str]]:
        """The packed users with the tallies of all blocks, and the names of those columns."""
        request, layout = self.request, self.items.tables.layout
        own = pack_lists(self.items.score(self.truth), with_scores=False)
        own = own.selectExpr("user", "list_items", "list_values", "size(list_items) AS list_size")
        packed = _filled(self.packed, own)

        def kernel(frame: pd.DataFrame, block: ItemBlock) -> Iterator[pd.DataFrame]:
            cells = {str(name): frame[name].to_numpy() for name in frame}
            parts = blocks(cells, weights(cells) + request.top_k)
            found = to_frame(
                [tally(Users.of(part, request, layout, None), block) for part in parts]
            )
            yield found.assign(user=cells["user"])

        kinds = dict.fromkeys(TALLY_COUNTS, "long") | dict.fromkeys(TALLY_ARRAYS, "array<long>")
        if request.top_k:
            kinds |= {"best_ids": f"array<{item_type}>", "best": "array<float>"}
        schema = ", ".join(f"{name} {kind}" for name, kind in [*kinds.items(), packed.dtypes[0]])
        served = packed.where("served = 1").select("user", *item_columns(packed), *USER_INPUTS)
        added = (
            (F.sum(name) if kind == "long" else F.flatten(F.collect_list(name))).alias(name)
            for name, kind in kinds.items()
        )
        tallies = self.items.meet(served, kernel, schema).groupBy("user").agg(*added)
        return _filled(packed, tallies), list(kinds)


_AS_LIST = ("list_rows", "list_rows_with_ids", "usable_rows")


def _filled(packed: DataFrame, more: DataFrame) -> DataFrame:
    """`packed` with the columns of `more`, empty or 0 for the users that it lacks."""
    filled = (or_nothing(name, kind) + f" AS {name}" for name, kind in more.dtypes[1:])
    return packed.join(more, "user", "left").selectExpr(*packed.columns, *filled)
