"""Between pandas, with one array a cell, and the flat arrays that the kernels work on."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from recspark.core.itemsets import ItemRows
from recspark.core.ragged import Array, Ragged, runs

Cells = Mapping[str, Array]
"""A batch of users: for each column, one cell a user."""

BLOCK_VALUES = 200_000


def cells_of(frame: pd.DataFrame) -> Cells:
    """A batch that came as a frame."""
    return {str(name): frame[name].to_numpy() for name in frame}


def blocks(cells: Cells, sizes: Array, limit: int = BLOCK_VALUES) -> Iterator[Cells]:
    """Cut a batch into blocks of users whose sizes add up to about `limit`.

    Spark sizes batches in rows, however long their arrays are. Blocks bound the temporary arrays
    and keep them in the processor's cache.
    """
    cut = runs((np.cumsum(sizes) - sizes) // limit)
    for start, length in zip(cut.starts, cut.lengths, strict=True):
        yield {name: column[start : start + length] for name, column in cells.items()}


def weights(cells: Cells) -> Array:
    """How many items each user brings, in all sets."""
    sizes = [column.astype(np.int64) for name, column in cells.items() if name.endswith("_size")]
    return np.asarray(sum(sizes) + 1)


def flatten(column: Array) -> Array:
    """The arrays of a column, end to end."""
    flat: Array = np.concatenate(column.tolist())
    return flat


def item_rows(cells: Cells, name: str) -> ItemRows:
    """Read `<name>_size`, `<name>_items` and `<name>_values`. Absent columns are empty or 1."""
    if f"{name}_items" not in cells:
        users = len(next(iter(cells.values())))
        return ItemRows(Ragged(np.zeros(users, np.int64)), np.empty(0, np.int64), np.empty(0))
    items = flatten(cells[f"{name}_items"])
    values = cells.get(f"{name}_values")
    return ItemRows(
        Ragged(cells[f"{name}_size"].astype(np.int64)),
        items,
        np.ones(len(items)) if values is None else flatten(values),
    )


def nest(shape: Ragged, values: Array) -> Array:
    """A column with one array a user."""
    offsets = np.append(shape.starts, len(values))
    column: Array = pa.LargeListArray.from_arrays(offsets, values).to_numpy(zero_copy_only=False)
    return column


def to_frame(results: list[dict[str, Array]]) -> pd.DataFrame:
    """The blocks' results as one frame."""
    return pd.DataFrame(
        {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    )
