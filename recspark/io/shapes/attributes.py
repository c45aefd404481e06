"""What holds for a whole list: its segment values and its weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.io.selection import Value, number_value
from recspark.io.sources import Source, as_text, column
from recspark.io.steps import as_segment_values
from recspark.spec.errors import ConfigError, InputError, suggest
from recspark.spec.segments import ACTIVITY, NULL

USERS, TRUTH, MODELS = "users", "truth", "models"


@dataclass(frozen=True)
class Attributes:
    """Where segments and weights are read: in `users`, else the truth, else the models' tables."""

    names: Sequence[str]
    """The segments' columns, which travel as `attribute_0`, `attribute_1`, ..."""
    places: Mapping[str, str]
    """The kind of input that has each segment's column, and the one that has `weight`."""

    @classmethod
    def find(cls, names: Sequence[str], sources: Mapping[str, Sequence[Source]]) -> "Attributes":
        """Look for the named columns and the weight in `sources`, the inputs of each kind."""
        every = [(place, one) for place in (USERS, TRUTH, MODELS) for one in sources[place]]
        choices = [name for _, one in every for name in one.frame.columns]
        places = {}
        for i, name in enumerate(names):
            found = next((place for place, one in every if one.find(name)), None)
            if found is None and sources[USERS]:
                sources[USERS][0].named(name, "named in segments")
            if found is None:
                needs = "train" if name == ACTIVITY else "users, with a column of that name"
                raise ConfigError(
                    f"The segment {name!r} needs the input {needs}, or such a column in the truth "
                    f"or the lists. {suggest(name, choices)}"
                )
            places[f"attribute_{i}"] = found
        if weights := [one.columns.weight for _, one in every if one.columns.weight]:
            found = next((place for place, one in every if one.find(one.columns.weight)), None)
            if found is None:
                raise InputError(
                    f"Neither users, the truth nor a model has the column {weights[0]!r} (set by "
                    f"columns.weight). {suggest(weights[0], choices)}"
                )
            places["weight"] = found
        return cls(names, places)

    def values(self, source: Source, place: str) -> dict[str, Value]:
        """The segment values and the weight that are read from a source of the kind `place`."""
        found = {}
        for i, name in enumerate(self.names):
            if self.places[f"attribute_{i}"] == place and (field := source.find(name)):
                is_plain = isinstance(field.dataType, T.StringType | T.IntegralType | T.BooleanType)
                stored = (field.name,) if is_plain else None
                text = attribute_text(source, field)
                found[f"attribute_{i}"] = Value(text, stored, as_segment_values)
        if self.places.get("weight") == place and (field := source.find(source.columns.weight)):
            found["weight"] = number_value(source, field, double=True)
        return found


def attribute_text(source: Source, field: T.StructField) -> Column:
    """A column as segment values."""
    if isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
        raise source.wrong_type(field, "one plain value a user to be a segment")
    return F.coalesce(as_text(column(field), field.dataType), F.lit(NULL))
