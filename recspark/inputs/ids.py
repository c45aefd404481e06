"""Make ids of different types comparable, exactly."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.inputs.sources import Source, column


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
    """Whether anything depends on the order of the item ids."""

    @classmethod
    def of(cls, frames: Iterable[DataFrame], *, ordered: bool) -> "Ids":
        """The form that fits all the frames."""
        text = {name for frame in frames for name, kind in frame.dtypes if "bigint" not in kind}
        return cls("user" in text, "item" in text, ordered)

    def comparable(self, frame: DataFrame) -> DataFrame:
        """The frame with its ids in the common types."""
        text = {"user": self.text_users, "item": self.text_items}
        casts = {
            name: F.col(name).cast("array<string>" if "array" in kind else "string")
            for name, kind in frame.dtypes
            if text.get(name) and "bigint" in kind
        }
        return frame.withColumns(casts) if casts else frame

    def keyed(self, frame: DataFrame, *, ranked: bool = False) -> DataFrame:
        """As `comparable`, with a 64-bit key in place of each item: text travels as its hash.

        If the items are `ranked` and their order matters, the text comes too, as `name`.
        """
        frame = self.comparable(frame)
        kind = dict(frame.dtypes).get("item")
        if not (self.text_items and kind):
            return frame
        key = "if(item IS NULL, NULL, xxhash64(CAST(item AS string)))"
        columns = {"item": F.expr(f"transform(item, item -> {key})" if "array" in kind else key)}
        return frame.withColumns(
            columns | ({"name": F.col("item")} if ranked and self.ordered else {})
        )

    def item_order(self, name: str) -> list[Column]:
        """How to sort a column of comparable items: as `core.text.id_order` does."""
        if not self.text_items:
            return [F.col(name)]
        # The pattern spares Spark an exception for each text that is no number.
        number = f"if({name} RLIKE '^(0|-?[1-9][0-9]*)$', try_cast({name} AS long), NULL)"
        return [F.expr(number).asc_nulls_last(), F.col(name)]
