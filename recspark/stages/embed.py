"""The per-user rows of a factor model, which ranks every item that it has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recspark.kernels.binning import BIN_COLUMNS, LeadingBits
from recspark.kernels.embeddings import TALLY_ARRAYS, TALLY_COUNTS, FactorKernels
from recspark.metrics.request import Request
from recspark.stages.assemble import join_packed, or_nothing, pack_lists
from recspark.stages.item_blocks import ItemBlocks
from recspark.stages.measure import Kernel, item_columns, measure

FEW_SCORES = 10_000_000
"""Up to this many, the slower bins of pooled AUC cost nothing to speak of."""

_CROWD = 0.005
_SCORES_A_TASK = 600_000_000
_MOST_TASKS = 20_000


@dataclass(frozen=True)
class Embedded:
    """A factor model beside the users' truth and history."""

    items: ItemBlocks
    context: DataFrame
    truth: DataFrame
    request: Request
    labels: Sequence[Column]
    """How a packed user gets its segment values."""
    shared_pool: int

    @cached_property
    def kernels(self) -> FactorKernels:
        """What runs on the executors."""
        layout = self.items.tables.layout
        return FactorKernels(self.request, layout, self._fast_bins(), self.shared_pool)

    def _fast_bins(self) -> LeadingBits | None:
        """The bins to fill while ranking, if pooled AUC is asked for and they suit the scores."""
        tables = self.items.tables
        if not self.request.pooled or tables.user_count * tables.item_count <= FEW_SCORES:
            return None
        sample = self.items.some_scores()
        # Rounding can put equal scores in different fast bins, where no doubt would show.
        repeats = np.unique(sample[sample != 0], return_counts=True)[1]
        if not len(sample) or repeats.max(initial=0) > _CROWD * len(sample):
            return None
        low, middle, high = np.quantile(sample, [0.4, 0.5, 0.6])
        # A centre of 0 spares a subtraction for every score.
        centre = 0.0 if low <= 0 <= high else float(middle)
        return LeadingBits(centre, float(np.quantile(np.abs(sample - centre), 0.1)))

    @cached_property
    def packed(self) -> DataFrame:
        """One row a user. A served user's list is all of the model's items."""
        tables = self.items.tables
        counts = (f"{tables.item_count}L AS {name}" for name in _AS_LIST)
        users = tables.users.selectExpr("*", "1 AS served", "0L AS list_arrays", *counts)
        packed = join_packed(users, self.context)
        if self.request.pooled:
            values = F.array(*self.labels).cast("array<string>")
            packed = packed.withColumn("stratum", F.to_json(values))
        # By its bytes this stage looks small, and Spark would give it too few tasks.
        tasks = min(tables.user_count * tables.item_count // _SCORES_A_TASK, _MOST_TASKS)
        return (
            packed.repartition(tasks, "user")
            if tasks > 1 and self.items.whole is not None
            else packed
        )

    @property
    def _user_inputs(self) -> list[str]:
        return ["served", "vector", "bias", *(["stratum"] if self.request.pooled else [])]

    @cached_property
    def served(self) -> DataFrame:
        """The served users as they meet blocks, with the scores of their truth as their list."""
        packed = self.packed if self.items.whole is not None else self._with_truth_scores
        return packed.where("served = 1").select("user", *item_columns(packed), *self._user_inputs)

    def rows(self, item_type: str) -> DataFrame:
        """The measured users and, with fast bins, their `BIN_COLUMNS`."""
        whole, inputs = self.items.whole, self._user_inputs
        bins = BIN_COLUMNS if self.kernels.bins else {}
        kernel: Kernel = self.kernels.from_tallies
        if whole is not None:
            packed, kernel = self.packed, partial(self.kernels.whole, block=whole)
        else:
            tallies = self._tallies(item_type, bins)
            packed = _filled(self._with_truth_scores, tallies)
            inputs = [*inputs, *tallies.columns[1:]]
        rows = measure(packed, kernel, self.request, item_type, inputs, bins)
        # The kernel never sees the items that are barred for everyone.
        return rows.withColumn("barred_in_list", F.expr("int(usable_rows - seen_in_list - ranked)"))

    @cached_property
    def _with_truth_scores(self) -> DataFrame:
        own = pack_lists(self.items.score(self.truth), with_scores=False)
        own = own.selectExpr("user", "list_items", "list_values", "size(list_items) AS list_size")
        return _filled(self.packed, own)

    def _tallies(self, item_type: str, bins: Mapping[str, str]) -> DataFrame:
        """Each served user's tallies, over all blocks."""
        kinds = dict.fromkeys(TALLY_COUNTS, "long") | dict.fromkeys(TALLY_ARRAYS, "array<long>")
        if self.request.top_k:
            kinds |= {"best_ids": f"array<{item_type}>", "best": "array<float>"}
        kinds |= bins
        fields = [*kinds.items(), self.served.dtypes[0]]
        schema = ", ".join(f"{name} {kind}" for name, kind in fields)
        added = (
            (F.sum(name) if kind == "long" else F.flatten(F.collect_list(name))).alias(name)
            for name, kind in kinds.items()
        )
        tallies = self.items.meet(self.served, self.kernels.tallies, schema)
        return tallies.groupBy("user").agg(*added)


_AS_LIST = ("list_rows", "list_rows_with_ids", "usable_rows")


def _filled(packed: DataFrame, more: DataFrame) -> DataFrame:
    """`packed` with the columns of `more`, empty or 0 for the users that it lacks."""
    filled = (or_nothing(name, kind) + f" AS {name}" for name, kind in more.dtypes[1:])
    return packed.join(more, "user", "left").selectExpr(*packed.columns, *filled)
