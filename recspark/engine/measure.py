"""The second Python stage, a pandas UDF: from blocks to partial sums and per-user rows."""

import itertools
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple

import pandas as pd

from recspark.core.batch import Batch, SharedTables
from recspark.core.sums import Accumulator, Evaluated
from recspark.engine.blocks import Layout
from recspark.engine.gather import Tables, batches, buckets
from recspark.engine.merge import ERROR, PARTIAL_COLUMNS, Partials
from recspark.engine.spool import Spool
from recspark.spec.errors import RecsparkError

ROWS = -2
"""In place of an accumulator's number, this marks a per-user row."""

Start = Callable[[SharedTables], Callable[[Batch], Iterable[Evaluated]]]
"""Called once in each task. Its answer is called with each batch."""


@dataclass(frozen=True)
class Listing(Generic[Evaluated]):
    """Rows to return for each batch: their columns' Spark types by name, and how they are made."""

    columns: dict[str, str]
    rows: Callable[[Evaluated], Iterable[pd.DataFrame]]


class _Output(NamedTuple):
    frame: pd.DataFrame
    nbytes: int


@dataclass(frozen=True)
class Measure(Generic[Evaluated]):
    """The body of `mapInPandas`. Blocks of shared tables come first, in negative buckets."""

    layouts: Sequence[Layout]
    tables: Tables
    start: Start[Evaluated]
    accumulators: Sequence[Accumulator[Evaluated]]
    listing: Listing[Evaluated] | None = None

    @property
    def columns(self) -> dict[str, str]:
        """The Spark type of each column of the output."""
        return PARTIAL_COLUMNS | (self.listing.columns if self.listing else {})

    def __call__(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        frames = iter(frames)
        try:
            output: Iterable[_Output] = Spool(self._output(frames))
        except RecsparkError as error:
            if not self.accumulators:
                raise
            # A task that raises makes Spark cancel the others, which can crash the JVM.
            deque(frames, maxlen=0)
            output = self._of_partials([(ERROR, 0, 0, pickle.dumps(error))])
        for frame, _ in output:
            absent = {name: None for name in self.columns if name not in frame}
            yield frame.assign(**absent)[list(self.columns)]

    def _output(self, frames: Iterator[pd.DataFrame]) -> Iterator[_Output]:
        tables, rest = self.tables, buckets(frames)
        for bucket, blocks in rest:
            if bucket >= 0:
                break
            tables = replace(tables, blocks=blocks)
        else:
            return
        measure, partials = self.start(tables), Partials(self.accumulators)
        whole = itertools.chain([blocks], (blocks for _, blocks in rest))
        for measured in itertools.chain.from_iterable(map(measure, batches(whole, self.layouts))):
            yield from self._of_partials(partials.add(measured))
            for rows in self.listing.rows(measured) if self.listing else ():
                if len(rows):
                    yield _Output(rows.assign(accumulator=ROWS), 16 * rows.size)
        yield from self._of_partials(partials.flush())

    def _of_partials(self, rows: Iterable[tuple[int, int, int, bytes]]) -> Iterator[_Output]:
        rows = iter(rows)
        while some := list(itertools.islice(rows, 1000)):
            frame = pd.DataFrame(some, columns=list(PARTIAL_COLUMNS))
            yield _Output(frame, sum(len(row[-1]) for row in some))
