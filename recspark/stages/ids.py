"""Make ids of different types comparable, exactly."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.sources import Source, column

# Text that sorts as ids should: integers first and by value, then the rest by code point.
_SORTABLE = """
    CASE WHEN CAST(try_cast(item AS long) AS string) = CAST(item AS string)
    THEN concat('0', lpad(hex(try_cast(item AS long) ^ shiftleft(1L, 63)), 16, '0'))
    ELSE concat('1', CAST(item AS string)) END"""


def id_type(kind: T.DataType) -> str | None:
    """Ids are 64-bit integers or text. Floats are none: they round large ids."""
    if isinstance(kind, T.DecimalType) and kind.scale == 0:
        return "long" if kind.precision <= 18 else "string"
    if isinstance(kind, T.IntegralType):
        return "long"
    return "string" if isinstance(kind, T.StringType) else None


def id_column(source: Source, field: T.StructField) -> Column:
    """A column of ids in their `id_type`."""
    if (kind := id_type(field.dataType)) is None:
        raise source.wrong_type(field, "ids, which are integers or text")
    return column(field) if isinstance(field.dataType, T.StringType) else column(field).cast(kind)


@dataclass(frozen=True)
class Ids:
    """The common form of the `user` and `item` columns of all inputs.

    Where integers meet text, the integers become text: `7` then equals 7, and `007` does not.
    """

    text_users: bool
    text_items: bool
    ordered: bool
    """Whether item keys must sort as their ids do."""

    @classmethod
    def of(cls, frames: Iterable[DataFrame], *, ordered: bool) -> "Ids":
        """The form that fits all the frames."""
        text = {name for frame in frames for name, kind in frame.dtypes if kind != "bigint"}
        return cls("user" in text, "item" in text, ordered)

    @property
    def item_type(self) -> str:
        """The Spark type of an item's key."""
        return "string" if self.text_items and self.ordered else "long"

    @property
    def item_key(self) -> str:
        """SQL for the key of `item`, where there are text items."""
        # Text costs a Python object a row in pandas, so it travels as a hash where it can.
        hashed = "if(item IS NULL, NULL, xxhash64(CAST(item AS string)))"
        return _SORTABLE if self.ordered else hashed

    def apply(self, frame: DataFrame) -> DataFrame:
        """The frame with comparable users, and keys in place of its items."""
        keys = {}
        if self.text_users and "user" in frame.columns:
            keys["user"] = F.col("user").cast("string")
        if self.text_items and "item" in frame.columns:
            keys["item"] = F.expr(self.item_key)
        return frame.withColumns(keys) if keys else frame


def share_an_item(left: DataFrame, right: DataFrame) -> bool:
    """Whether any item is in both frames. A small sample nearly always settles it."""
    items = left.select("item")
    return any(
        not right.select("item").join(some, "item", "semi").isEmpty()
        for some in (F.broadcast(items.limit(1000)), items.distinct())
    )
