"""Which items the inputs and the models share, for the checks on ids and on leaks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recspark.aggregators.base import Aggregator, Totals, holds_shared_tables, once
from recspark.aggregators.by_item import ByItem
from recspark.aggregators.facts import RunFacts
from recspark.core.ragged import Array, distinct
from recspark.core.sums import Sums
from recspark.rankers.context import model_input
from recspark.rankers.evaluated import EvaluatedBatch

_INPUTS = ("truth", "train", "blocked", "candidates", "items", "seen")
_NEW = "new"
"""The items that are in the truth and not in train."""


def catalogue_name(tables: Sequence[str]) -> str:
    """The name of the set that those shared tables make up."""
    return f"catalogue {list(tables)}"


@dataclass(frozen=True)
class Overlap:
    """For each two sets of items, the number that both have. Unknown sets are empty."""

    names: Sequence[str]
    counts: Array

    def size(self, name: str) -> int:
        """The distinct items of a set."""
        return self.shared(name, name)

    def shared(self, name: str, other: str) -> int:
        """The number of a set's items that another set has too."""
        if not (len(self.counts) and name in self.names and other in self.names):
            return 0
        return int(self.counts[self.names.index(name), self.names.index(other)])

    def new(self, name: str) -> int:
        """The number of a set's items that are in the truth and not in train."""
        return self.shared(name, _NEW)


@dataclass(eq=False)
class Overlaps(ByItem, Aggregator):
    """For each item, a flag for each set: inputs, catalogues and models, by their inputs' names.

    One hit proves that a model and the truth share an item. So where nothing else is asked, a
    batch in which every model has a hit adds nothing, and only sizes of 0 are then in doubt.
    """

    by_user: Sequence[str]
    """The shuffled inputs that have items."""
    tables: Mapping[str, Sequence[str]]
    """The sets that shared tables make up."""
    models: Sequence[str]
    """The models whose rankers know their items."""

    @classmethod
    def plan(cls, run: RunFacts) -> Iterator[Aggregator]:
        models = run.models
        sets = [name for name in _INPUTS if name in run.inputs]
        by_user = [name for name in sets if name in run.by_user]
        tables: dict[str, Sequence[str]] = {name: [name] for name in sets if name not in by_user}
        for model in models.values() if run.needs_catalogue else ():
            tables[catalogue_name(model.sources.catalogue)] = model.sources.catalogue
        by_user += [model_input(name) for name, model in models.items() if model.lists]
        yield cls(by_user, tables, [name for name, model in models.items() if not model.lists])

    @cached_property
    def _names(self) -> list[str]:
        names = ["truth", "train", *self.by_user, *self.tables, *map(model_input, self.models)]
        return list(dict.fromkeys(names))

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        context, sets = batch.context, {}
        all_hit = all(values.ranked.relevant_ranks.tied.any() for values in batch.models.values())
        only_lists = set(self.by_user) <= {"truth", *map(model_input, batch.models)}
        for name in () if only_lists and all_hit and not self.tables else self.by_user:
            stray = context.batch.items_without_user.get(name, np.empty(0, np.int64))
            sets[name] = np.append(distinct(context.rows(name).columns["item"]), stray)
        yield self._flags(sets)
        if holds_shared_tables(context):
            sets = {model_input(name): batch.models[name].ranker.items for name in self.models}
            sets |= {name: context.catalogue.index(of).ids for name, of in self.tables.items()}
            yield self._flags(sets)

    def _flags(self, sets: dict[str, Array]) -> Sums:
        rows, keys = pd.factorize(np.concatenate([np.empty(0, np.int64), *sets.values()]))
        columns = np.array(list(map(self._names.index, sets)), int)
        flags = np.zeros((len(keys), len(self._names)), bool)
        flags[rows, np.repeat(columns, list(map(len, sets.values())))] = True
        return Sums.of(None, keys, flags)

    def shrink(self, total: Sums) -> Sums:
        """From items to the counts of `Overlap`."""
        truth, train = total.values.T[:2]
        flags = np.column_stack([total.values, truth & ~train]).astype(np.float32)
        return Sums.of(None, np.arange(flags.shape[1]), (flags.T @ flags).astype(np.int64))

    def result(self, total: Sums) -> Overlap:
        """The counts over all items."""
        return Overlap([*self._names, _NEW], total.values)


@once
def overlap_of(totals: Totals) -> Overlap:
    """The overlaps of a finished pass."""
    overlaps, total = totals.of(Overlaps)
    return overlaps.result(total)


def catalogue_sizes(totals: Totals) -> dict[str, int]:
    """The number of items in each model's catalogue."""
    size, models = overlap_of(totals).size, totals.run.models
    return {name: size(catalogue_name(model.sources.catalogue)) for name, model in models.items()}
