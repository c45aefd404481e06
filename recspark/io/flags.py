"""Pack the columns that may be an unnamed label into one integer for each row, in the tasks."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recspark.core.ragged import Array
from recspark.io.steps import for_distinct
from recspark.spark.arrow_rows import ArrowColumns

_NO = ("0", "0.0", "-1", "false", "f", "no", "n", "impression", "shown")
_YES = ("1", "1.0", "true", "t", "yes", "y")


class Flag(IntEnum):
    """The value of one flag in one row."""

    NULL = 0
    NO = 1
    YES = 2
    OTHER = 3


def with_packed_flags(count: int, columns: ArrowColumns) -> ArrowColumns:
    """With the column `flags`, whose bits 2n and 2n + 1 hold the `Flag` of `flag_n`."""
    columns = dict(columns)
    packed = np.zeros(len(columns["item"]), np.int64)
    for number in range(count):
        packed |= _flags(columns.pop(f"flag_{number}")) << 2 * number
    return columns | {"flags": pa.array(packed)}


def _flags(values: pa.Array) -> Array:
    if not pa.types.is_floating(values.type):
        values = for_distinct(_as_numbers, values)
    numbers = values.to_numpy(zero_copy_only=False)
    cases = [np.isnan(numbers), (numbers == 0) | (numbers == -1), numbers == 1]
    return np.select(cases, [Flag.NULL, Flag.NO, Flag.YES], Flag.OTHER).astype(np.int64)


def _as_numbers(text: pa.Array) -> pa.Array:
    """0 for a word that means no, 1 for one that means yes, and 2 for any other."""
    words = pc.utf8_lower(pc.utf8_trim(text.cast(pa.string()), " "))
    is_no, is_yes = (pc.is_in(words, pa.array(each)) for each in (_NO, _YES))
    return pc.if_else(is_no, 0.0, pc.if_else(is_yes, 1.0, 2.0))
