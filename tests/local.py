"""The engine and the rankers without Spark."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recspark import Conventions
from recspark.checks.counts import CountAggregator
from recspark.checks.lists import count_rows
from recspark.checks.truth import count_truth
from recspark.checks.users import count_lists, count_users
from recspark.core.batch import Batch, Rows
from recspark.core.predictions import Labels
from recspark.core.ragged import Ragged
from recspark.core.text import hash_text
from recspark.engine.blocks import TEXT, Layout
from recspark.engine.gather import BlockTables
from recspark.engine.measure import Measure
from recspark.engine.merge import PARTIAL_COLUMNS, Merge, Partials, totals
from recspark.engine.pack import Pack
from recspark.metrics import parse_metrics
from recspark.metrics.spec import MetricSpec
from recspark.models.lists.ranker import ListRanker
from recspark.rankers.catalogue import ItemSources
from recspark.rankers.evaluated import BatchEvaluator
from recspark.rankers.segmenting import Segmenter
from recspark.spark.arrow_rows import chunks
from recspark.spec.segments import Segments


def layout_of(name, table, label=None):
    kinds = {field.name: getattr(field.type, "value_type", field.type) for field in table.schema}
    types = {
        n: TEXT if k == pa.string() else np.dtype(k.to_pandas_dtype()) for n, k in kinds.items()
    }
    return Layout(name, types.pop("user"), types, label)


def run_engine(shuffle_inputs, start, accumulators, tasks=2, batch_rows=10_000):
    """A pass over Arrow tables, with pandas in the place of Spark's two shuffles."""
    layouts = [layout_of(name, table, name) for name, table in shuffle_inputs.items()]
    buffers = max(layout.buffers for layout in layouts)
    blocks = [
        packed.to_pandas()
        for number, table in enumerate(shuffle_inputs.values())
        for half in (table[: len(table) // 2], table[len(table) // 2 :])
        for packed in Pack(number, layouts[number], buffers)(chunks(half.to_batches(batch_rows)))
    ]
    measure, partials = Measure(layouts, BlockTables([], []), start, accumulators), []
    if blocks:
        blocks = pd.concat(blocks).sample(frac=1, random_state=0).sort_values("bucket")
        for _, task in blocks.groupby(blocks.bucket % tasks):
            partials += measure(
                task[at : at + batch_rows] for at in range(0, len(task), batch_rows)
            )
    return merged(
        [row for frame in partials for row in frame.itertuples(index=False)], accumulators
    )


def merged(partials, accumulators):
    rows = pd.DataFrame(sorted(partials), columns=list(PARTIAL_COLUMNS))
    found = Merge(accumulators)([pa.RecordBatch.from_pandas(rows, preserve_index=False)])
    return totals((tuple(b.to_pylist()[0].values()) for b in found), len(accumulators))


@dataclass
class SharedTables:
    tables: dict

    def __contains__(self, name):
        return name in self.tables

    def chunks(self, name):
        """In two, so that every reader meets several."""
        table = self.tables[name]
        half = len(table["item"]) // 2
        return ({c: v[rows] for c, v in table.items()} for rows in (slice(half), slice(half, None)))

    def table(self, name, *columns):
        return {
            column: self.tables[name][column] for column in columns if column in self.tables[name]
        }


def item_columns(ids):
    """The `item` keys of ids and, for text, their `name`."""
    if len(ids) and isinstance(ids[0], str):
        return {"item": hash_text(pa.array(ids)).view(np.int64), "name": pa.array(ids)}
    return {"item": np.array(ids, np.int64)}


def rows_of(lists, **columns):
    """From each list's items, or (item, value) pairs."""
    flat = [entry for entries in lists for entry in entries]
    if flat and isinstance(flat[0], tuple):
        flat, values = zip(*flat, strict=True)
        columns["value"] = np.array(values, float)
    zeros = np.zeros(len(lists), np.int64)
    shape = Ragged(np.array([len(entries) for entries in lists]))
    return Rows(shape, item_columns(flat) | columns, zeros, zeros)


def measure(
    inputs, metrics, rules=None, rankers=None, tables=None, sources=None, teams=None, labels=None
):
    """The `EvaluatedBatch` batches of the users 0, 1, ... By default, `lists` is the one model."""
    rows = {name: r if isinstance(r, Rows) else rows_of(r) for name, r in inputs.items()}
    users = len(rows["truth"].shape.lengths)
    if teams is not None:
        ones, attribute = np.ones(users, np.int64), pa.array(list(map(str, teams)))
        rows["users"] = Rows(Ragged(ones), {"attribute_0": attribute}, 0 * ones, 0 * ones)
    segments = Segments.parse([] if teams is None else ["team"], (5, 20))
    start = BatchEvaluator(
        MetricSpec(parse_metrics(metrics), rules or Conventions()),
        Segmenter(segments, segments.parts),
        replace(sources or ItemSources(), ties=(rules or Conventions()).ties),
        rankers or {"model": partial(ListRanker, input_name="lists")},
        labels=[labels or Labels()],
    )
    return list(start(SharedTables(tables or {}))(Batch(pa.array(range(users)), rows)))


def total(accumulator, batches):
    """An accumulator's sums, through the engine's merge."""
    partials = Partials([accumulator])
    rows = [row for measured in batches for row in partials.add(measured)]
    return merged([*rows, *partials.flush()], [accumulator])[0]


def counts_of(model):
    """The aggregator of the counts that account for a model's users and rows."""
    return CountAggregator({model: [count_users, count_lists, count_rows]}, [count_truth])
