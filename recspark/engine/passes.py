"""A pass over the inputs, as a Spark query: pack, shuffle, measure and merge."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recspark.core.sums import Accumulator, Evaluated, Sums
from recspark.engine.blocks import BLOCK_BYTES, BUCKETS, TEXT, Blocks, Layout
from recspark.engine.delivery import broadcast_limit, with_broadcast, with_copies
from recspark.engine.gather import BlockTables
from recspark.engine.measure import ROWS, Listing, Measure, Start
from recspark.engine.merge import MERGED_SCHEMA, PARTIAL_COLUMNS, Merge, totals
from recspark.engine.shuffle_inputs import ShuffleInput, layouts_of, packed
from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.settings import ARROW_SETTINGS, cached, quick_arrow, temporary_setting
from recspark.spark.workers import Task

CLOSURE_BYTES = 48 * 2**20
"""Spark Connect carries a closure in the plan, which may not pass 128 MiB."""

_ARROW_BATCH_BYTES = 32 * 2**20
_ARROW_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


@dataclass(frozen=True)
class SizedInput(ShuffleInput):
    """A shared table whose number of rows is known, so that no query has to find its size."""

    count: int = 0


@dataclass(frozen=True)
class SharedInputs:
    """Tables about items. Small ones travel in the closure, and large ones as `delivery` says."""

    shuffle_inputs: Mapping[str, ShuffleInput]

    @cached_property
    def collected(self) -> list[Blocks] | None:
        """The tables' blocks, collected by one query. None if they are too large for a closure."""
        if not self.shuffle_inputs:
            return []
        if self._known_bytes > CLOSURE_BYTES:
            return None
        blocks = _packed_alone(self.shuffle_inputs)
        max_blocks = CLOSURE_BYTES // BLOCK_BYTES
        with _arrow_batches(blocks.sparkSession, layouts_of(self.shuffle_inputs)):
            # One partition, so that the limit takes a single job.
            rows = blocks.repartition(1).limit(max_blocks + 1).collect()
        found = Blocks.of(pd.DataFrame(rows, columns=blocks.columns))
        return [found] if len(rows) <= max_blocks and found.sizes.sum() <= CLOSURE_BYTES else None

    @cached_property
    def nbytes(self) -> int:
        """About the size of the tables' blocks."""
        inputs = self.shuffle_inputs.items()
        unknown = {name: each for name, each in inputs if not isinstance(each, SizedInput)}
        if not unknown:
            return self._known_bytes
        blocks = _packed_alone(unknown)
        with _arrow_batches(blocks.sparkSession, layouts_of(unknown)):
            return self._known_bytes + int(blocks.agg(F.sum("bytes")).collect()[0][0] or 0)

    @property
    def _known_bytes(self) -> int:
        return sum(
            each.count * _row_bytes(each.layout(name))
            for name, each in self.shuffle_inputs.items()
            if isinstance(each, SizedInput)
        )


def _packed_alone(shuffle_inputs: Mapping[str, ShuffleInput]) -> DataFrame:
    return packed(shuffle_inputs, max(layout.buffers for layout in layouts_of(shuffle_inputs)))


def _row_bytes(layout: Layout) -> int:
    """About the size of one row, with text as long as a UUID."""
    return sum(40 if dtype == TEXT else dtype.itemsize for dtype in layout.columns.values())


@contextmanager
def _arrow_batches(
    spark: SparkSession, layouts: Sequence[Layout], row_bytes: int = 1
) -> Iterator[None]:
    """`quick_arrow`, with shorter batches for long rows: the layouts', or any of `row_bytes`."""
    rows = max(_ARROW_BATCH_BYTES // max(row_bytes, *map(_row_bytes, layouts)), 1)
    with quick_arrow(spark), ExitStack() as changed:
        if rows < int(ARROW_SETTINGS.get(_ARROW_BATCH_ROWS, 0)):
            with suppress(*SPARK_ERRORS):
                changed.enter_context(temporary_setting(spark, _ARROW_BATCH_ROWS, str(rows)))
        yield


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
        measured = self._measured(accumulators, None)
        with self.arrow_batches(measured.sparkSession):
            return _merged(measured, accumulators)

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
        with self.arrow_batches(measured.sparkSession), cached(measured) as is_cached:
            if not is_cached:
                yield self.totals(accumulators), self.rows(listing)
                return
            is_row = F.col("accumulator") == ROWS
            sums = _merged(measured.where(~is_row), accumulators)
            yield sums, measured.where(is_row).select(*listing.columns)

    def arrow_batches(self, spark: SparkSession) -> AbstractContextManager[None]:
        """The settings under which the pass's Arrow batches stay small."""
        # All blocks of a large shared table are full, and they come in a row.
        full_blocks = BLOCK_BYTES if self.shared.collected is None else 1
        return _arrow_batches(spark, self._layouts, full_blocks)

    @property
    def _layouts(self) -> list[Layout]:
        """Of all that the query reads, which includes the shared tables that no closure holds."""
        shared = {} if self.shared.collected is not None else self.shared.shuffle_inputs
        return layouts_of(self.shuffle_inputs) + layouts_of(shared)

    @cached_property
    def _shuffled(self) -> DataFrame:
        """The blocks of all inputs, partitioned and sorted by bucket."""
        buffers = max(layout.buffers for layout in self._layouts)
        blocks = packed(self.shuffle_inputs, buffers)
        if self.tasks > 1:
            shuffled = blocks.repartition(min(self.tasks, BUCKETS), "bucket")
        else:
            shuffled = blocks.repartition("bucket")
        if self.shared.collected is None:
            shared = packed(self.shared.shuffle_inputs, buffers)
            if self.shared.nbytes <= broadcast_limit(blocks.sparkSession):
                shuffled = with_broadcast(shuffled, shared)
            else:
                shuffled = with_copies(blocks, shared, self.tasks)
        return shuffled.sortWithinPartitions("bucket")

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


def _merged(measured: DataFrame, accumulators: Sequence[Accumulator[Evaluated]]) -> list[Sums]:
    """Shuffle the partial sums by shard, merge them, and collect each accumulator's total."""
    partials = measured.select(*PARTIAL_COLUMNS).repartition("accumulator", "shard")
    partials = partials.sortWithinPartitions("accumulator", "shard", "first_key")
    rows = partials.mapInArrow(Task(Merge(accumulators)), MERGED_SCHEMA).collect()
    return totals(((row.accumulator, row.sums) for row in rows), len(accumulators))
