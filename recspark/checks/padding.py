"""Find an id that only fills short lists up, such as -1."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import functions as F

from recspark.aggregators.base import Aggregator, ObjectiveRun
from recspark.checks.base import (
    Evidence,
    Found,
    check,
    explained,
)
from recspark.core.hashing import shard_of
from recspark.core.ragged import Array, distinct, runs
from recspark.core.sums import Sums
from recspark.models.inputs import NormalizedInputs
from recspark.rankers.context import model_input
from recspark.rankers.evaluated import EvaluatedBatch, ModelValues

_LEAST_SHARE = 0.01
"""The share of a model's lists that an id must end to be taken for padding."""
_PLAIN_SHARE, _PLAIN_LISTS = 0.1, 20
"""The share and the number that it takes for an ordinary-looking id that no list repeats."""
_SENTINEL = re.compile(r"(?i)-\d+|0+|9{4,}|\W*(pad(ding)?|none|null|nan|unk(nown)?|empty)?\W*")
_KEPT = 3


@dataclass(eq=False)
class ListEnds(Aggregator):
    """By model and item: the lists that it opens or ends, and those of them that repeat it.

    A third column is above 0 where a batch showed the item to be a real one.
    """

    models: Sequence[str]

    @classmethod
    def plan(cls, run: ObjectiveRun) -> Iterator[Aggregator]:
        models = run.passes.data.inputs.models.items()
        # The lists are the same under every objective.
        yield cls([name for name, model in models if model.lists and run.number == 0])

    def add(self, batch: EvaluatedBatch) -> Iterator[Sums]:
        context = batch.context
        for model in self.models:
            if (
                context.rows(model_input(model)).columns["item"]
                is context.rows("truth").columns["item"]
            ):
                continue  # The truth has every item of a log.
            ends, repeated = _ends(batch.models[model], model_input(model))
            codes, keys = pd.factorize(ends)
            known, index = np.zeros(len(keys) + 1), pd.Index(keys)
            for name in ("truth", "train"):
                known[index.get_indexer(pd.Index(distinct(context.rows(name).columns["item"])))] = 1
            counts = [np.bincount(codes, weights, len(keys)) for weights in (None, repeated)]
            yield Sums.of(model, keys, np.column_stack([*counts, known[:-1]]).astype(np.int32))

    def shard(self, keys: Array) -> Array:
        return shard_of(keys) % 4

    def shrink(self, total: Sums) -> Sums:
        """Each model's few most frequent unknown items."""
        unknown = np.flatnonzero((total.values[:, 2] == 0) & (total.values[:, 0] > 1))
        order = unknown[np.lexsort((-total.values[unknown, 0], total.group[unknown]))]
        return total[order[runs(total.group[order]).position < _KEPT]]

    def padding(
        self, total: Sums, model: str, lists: int, data: NormalizedInputs
    ) -> tuple[str, int] | None:
        """The id that pads most of a model's `lists` lists, and the number that it pads."""
        own = np.array([label == model for label in total.labels], bool)[total.group]
        rows = sorted(
            zip(total.key[own].tolist(), total.values[own].tolist(), strict=True),
            key=lambda row: (-row[1][1], -row[1][0], row[0]),
        )
        has_catalogue = bool({"train", "items"} & data.frames.keys())
        for key, (ends, repeats, _) in rows[:_KEPT]:
            if ends < _LEAST_SHARE * lists:
                continue
            item = _text_of(key, model, data) if data.ids.text_items else str(key)
            many = has_catalogue and ends >= max(_PLAIN_SHARE * lists, _PLAIN_LISTS)
            if (repeats or many or _SENTINEL.fullmatch(item)) and not _is_known(item, data):
                return item, ends
        return None


@check("warning", without_truth=True, across_objectives=True)
def padded_lists(evidence: Evidence) -> Found | None:
    """Lists that are filled up with one unknown id."""
    if evidence.lists is None:
        return None
    ends, total = evidence.totals.of(ListEnds)
    found = ends.padding(total, evidence.name, evidence.counts["lists_served"], evidence.data)
    item, padded = found or ("", 0)
    lists = evidence.counts["lists"]
    return explained(
        Found(padded, padded / lists if lists else None),
        f"Lists with the id {item!r} at an end, which neither the truth nor a catalogue has. It "
        f"counts as a recommendation. If it is padding, set conventions.padding to {item!r}.",
    )


def _ends(values: ModelValues, input_name: str) -> tuple[Array, Array]:
    """The item of each list's lowest and highest value, and whether its list repeats it."""
    context, found = values.context, []
    items, rows = context.items(input_name), context.usable(input_name)
    shape, lists = items.shape, np.flatnonzero(items.shape.lengths)
    for extreme in (np.minimum, np.maximum) if len(lists) else ():
        end = extreme.reduceat(items.values, shape.starts[lists])
        at_end = np.flatnonzero(items.values == np.repeat(end, shape.lengths[lists]))
        ids = items.columns["item"][items.origin[at_end]]
        found.append(np.minimum.reduceat(ids, np.searchsorted(at_end, shape.starts[lists])))
    if not found:
        return np.empty(0, np.int64), np.empty(0)
    repeated = np.zeros((2, len(lists)))
    if len(rows.columns["item"]) > len(items.keys):
        same = [rows.columns["item"] == np.repeat(ids, rows.shape.lengths[lists]) for ids in found]
        times = np.array([rows.shape.count(mask)[lists] for mask in same])
        # In a table that was loaded twice, every item is repeated.
        repeated = (times > 1) & (times > times[::-1]) | (times > 1) & (found[0] == found[1])
    kept = np.append(np.ones(len(lists), bool), found[0] != found[1])
    return np.concatenate(found)[kept], repeated.ravel()[kept]


def _text_of(key: int, model: str, data: NormalizedInputs) -> str:
    (rows,) = map(data.ids.comparable, data.inputs.models[model].normalized_tables())
    items = F.explode("item") if "array" in dict(rows.dtypes)["item"] else F.col("item")
    ids = rows.select(items.alias("item")).select(F.col("item").cast("string"))
    found = ids.where(F.xxhash64("item") == key).first()
    return str(found[0]) if found else ""


def _is_known(item: str, data: NormalizedInputs) -> bool:
    frames = (data.frames.get(name) for name in ("items", "train", "truth"))
    is_item = F.col("item").cast("string") == F.lit(item)
    return any(not rows.where(is_item).isEmpty() for rows in frames if rows is not None)
