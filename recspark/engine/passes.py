"""A pass over the inputs, as a Spark query: pack, shuffle, measure and merge."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recspark.core.sums import Accumulator, Evaluated, Sums
from recspark.engine.blocks import BLOCK_BYTES, BUCKETS, Blocks
from recspark.engine.gather import BlockTables
from recspark.engine.measure import ROWS, Listing, Measure, Start
from recspark.engine.merge import MERGED_SCHEMA, PARTIAL_COLUMNS, Merge, totals
from recspark.engine.shuffle_inputs import ShuffleInput, layouts_of, packed
from recspark.spark.settings import cached, quick_arrow, shuffle_partitions
from recspark.spark.workers import Task

CLOSURE_BYTES = 48 * 2**20
"""Spark Connect carries a closure in the plan, which may not pass 128 MiB."""


@dataclass(frozen=True)
class SharedInputs:
    """Tables about items. Small ones travel in the closure, and large ones through the shuffle."""

    shuffle_inputs: Mapping[str, ShuffleInput]

    @cached_property
    def collected(self) -> list[Blocks] | None:
        """The tables' blocks, collected by one query. None if they are too large for a closure."""
        if not self.shuffle_inputs:
            return []
        buffers = max(layout.buffers for layout in layouts_of(self.shuffle_inputs))
        blocks = packed(self.shuffle_inputs, buffers)
        max_blocks = CLOSURE_BYTES // BLOCK_BYTES
        with quick_arrow(blocks.sparkSession):
            # One partition, so that the limit takes a single job.
            rows = blocks.repartition(1).limit(max_blocks + 1).collect()
        found = Blocks.of(pd.DataFrame(rows, columns=blocks.columns))
        return [found] if len(rows) <= max_blocks and found.sizes.sum() <= CLOSURE_BYTES else None


@dataclass(frozen=True)
class Pass(Generic[Evaluated]):
    """Inputs by name, and how a task measures them. Each method reads the inputs once."""

    shuffle_inputs: Mapping[str, ShuffleInput]
    shared: SharedInputs
    start: Start[Evaluated]
    tasks: int = 0
    """The number of measuring tasks, where the inputs' bytes say too little about the work."""

    def totals(self, accumulators: Sequence[Accumulator[Evaluated]]) -> list[Sums]:
        """Each accumulator's sums over all users."""
        return _merged(self._measured(accumulators, None), accumulators)

    def rows(self, listing: Listing[Evaluated]) -> DataFrame:
        """The rows of a listing, as a query that has not run yet."""
        return self._measured([], listing).select(*listing.columns)

    @contextmanager
    def totals_and_rows(
        self, accumulators: Sequence[Accumulator[Evaluated]], listing: Listing[Evaluated]
    ) -> Iterator[tuple[list[Sums], DataFrame]]:
        """Give `totals` and `rows` from one pass, which stays cached until the block ends.

        Where the platform refuses caching, it takes two passes.
        """
        measured = self._measured(accumulators, listing)
        # A cached plan keeps the settings under which it was made.
        with quick_arrow(measured.sparkSession), cached(measured) as is_cached:
            if not is_cached:
                yield self.totals(accumulators), self.rows(listing)
                return
            is_row = F.col("accumulator") == ROWS
            sums = _merged(measured.where(~is_row), accumulators)
            yield sums, measured.where(is_row).select(*listing.columns)

    @cached_property
    def _shuffled(self) -> DataFrame:
        """The blocks of all inputs, partitioned and sorted by bucket."""
        layouts = layouts_of(self.shuffle_inputs)
        collected = self.shared.collected
        if collected is None:
            layouts += layouts_of(self.shared.shuffle_inputs)
        buffers = max(layout.buffers for layout in layouts)
        blocks = packed(self.shuffle_inputs, buffers)
        if collected is None:
            blocks = self._with_copies(blocks, packed(self.shared.shuffle_inputs, buffers))
        elif self.tasks > 1:
            blocks = blocks.repartition(min(self.tasks, BUCKETS), "bucket")
        else:
            blocks = blocks.repartition("bucket")
        return blocks.sortWithinPartitions("bucket")

    def _measured(
        self, accumulators: Sequence[Accumulator[Evaluated]], listing: Listing[Evaluated] | None
    ) -> DataFrame:
        tables = BlockTables(self.shared.collected or [], layouts_of(self.shared.shuffle_inputs))
        measure = Measure(
            layouts=layouts_of(self.shuffle_inputs),
            tables=tables,
            start=self.start,
            accumulators=accumulators,
            listing=listing,
        )
        schema = ", ".join(f"`{name}` {kind}" for name, kind in measure.columns.items())
        return self._shuffled.mapInPandas(Task(measure), schema)

    def _with_copies(self, blocks: DataFrame, shared: DataFrame) -> DataFrame:
        """Deal the buckets into parts, each with a copy of the shared blocks as bucket -1 - n."""
        parts = min(self.tasks or shuffle_partitions(blocks.sparkSession), BUCKETS)
        copies = shared.withColumn("bucket", F.expr(f"explode(sequence(-{parts}, -1))"))
        part = F.expr(f"if(bucket < 0, -1 - bucket, bucket % {parts})")
        # Twice as many partitions, so that the hash seldom puts two parts in one.
        return blocks.union(copies).repartition(2 * parts, part)


def _merged(measured: DataFrame, accumulators: Sequence[Accumulator[Evaluated]]) -> list[Sums]:
    """Shuffle the partial sums by shard, merge them, and collect each accumulator's total."""
    partials = measured.select(*PARTIAL_COLUMNS).repartition("accumulator", "shard")
    partials = partials.sortWithinPartitions("accumulator", "shard", "first_key")
    with quick_arrow(measured.sparkSession):
        rows = partials.mapInArrow(Task(Merge(accumulators)), MERGED_SCHEMA).collect()
    return totals(((row.accumulator, row.sums) for row in rows), len(accumulators))
