"""Reduce any cell to a 32-bit code, so that columns of all types can be judged in one way.

The top bits of a code say what kind of thing the cell holds, and the others tell values apart.
Whole numbers and times keep their order.
"""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recspark.core.hashing import mix
from recspark.core.ragged import Array
from recspark.core.text import hash_text

VALUE_BITS = 28
DAY_PATTERN = r"^(19|20)[0-9]{2}[-/]?(0[1-9]|1[0-2])[-/]?[0-3][0-9]($|[ T])"
"""Text that starts with a date. It reads alike in Arrow and in Spark."""

_NUMBER = r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_LONGEST_TEXT = 80
_EPOCH = 1e9, 2.2e9
"""Seconds from 2001 to 2039."""


class Kind(IntEnum):
    """What a cell holds, whether it is stored as a number or as text."""

    NULL = 0
    NO = 1
    """0, -1 or false."""
    WORD_FOR_NO = 2
    WHOLE = 3
    """A whole number from 1 up, or true."""
    OTHER_NUMBER = 4
    TIME = 5
    ID = 6
    """Text with a digit or an @ and without a space, or a number too large to count anything."""
    WORD = 7


_WORDS = {
    **dict.fromkeys(("", "null", "nan"), (Kind.NULL, 0)),
    **dict.fromkeys(("false", "f", "no"), (Kind.NO, 0)),
    **dict.fromkeys(("true", "t", "yes"), (Kind.WHOLE, 1)),
    **dict.fromkeys(("n", "impression", "shown"), (Kind.WORD_FOR_NO, 0)),
}
"""The kind and the value of the words that stand for something else."""


def kinds_of(codes: Array) -> Array:
    """The `Kind` of each code."""
    return np.asarray(codes >> VALUE_BITS)


def as_codes(values: pa.Array) -> pa.Array:
    """The code of each number, time or text. Text is looked at once for each distinct value."""
    if _is_text(values):
        encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        distinct = pa.array(_codes_of_text(encoded.dictionary.fill_null("")))
        return distinct.take(encoded.indices).fill_null(0)
    if pa.types.is_temporal(values.type):
        times = values.cast(pa.timestamp("s", getattr(values.type, "tz", None)), safe=False)
        seconds = as_floats(times.cast(pa.int64()))
        return pa.array(np.where(np.isnan(seconds), 0, _codes_of_seconds(seconds)))
    return pa.array(codes_of_numbers(as_floats(values)))


def as_floats(values: pa.Array) -> Array:
    """Numbers, or text that spells them, as doubles. Anything else is NaN."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _is_text(values):
        values = pc.if_else(pc.match_substring_regex(values, _NUMBER), values, None)
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def codes_of_numbers(numbers: Array) -> Array:
    """The code of each double. Dates such as 20240301, and seconds since 1970, are times."""
    is_whole = numbers == np.floor(numbers)
    is_small = is_whole & (numbers >= -1) & (numbers < 2**VALUE_BITS)
    small = np.abs(np.where(is_small, numbers, 0)).astype(np.int32)
    kinds = np.where(numbers > 0, Kind.WHOLE, Kind.NO)
    if small.max(initial=0) > 19_000_000:
        year, month, day = small // 10_000, small // 100 % 100, small % 100
        is_date = (year >= 1990) & (year < 2100) & (month >= 1) & (month <= 12) & (day <= 31)
        kinds[is_date] = Kind.TIME
    codes = _coded(kinds, small)

    rest = np.flatnonzero(~is_small)
    others = numbers[rest]
    kinds = np.where(is_whole[rest] & (np.abs(others) > 1e6), Kind.ID, Kind.OTHER_NUMBER)
    codes[rest] = _coded(kinds, mix(others.view(np.uint64)))
    for unit in (1, 1e3, 1e6):  # Nanoseconds look just like 64-bit ids.
        times = rest[(others >= _EPOCH[0] * unit) & (others < _EPOCH[1] * unit)]
        codes[times] = _codes_of_seconds(numbers[times] / unit)
    codes[rest[np.isnan(others)]] = 0
    return codes


def _codes_of_text(text: pa.Array) -> Array:
    text = pc.if_else(pc.greater(pc.binary_length(text), _LONGEST_TEXT), "long text", text)
    text = pc.ascii_trim_whitespace(text)
    is_id = _matches(text, "[0-9@]") & ~_matches(text, " ")
    codes = _coded(np.where(is_id, Kind.ID, Kind.WORD), hash_text(text))

    days = np.flatnonzero(_matches(text, DAY_PATTERN))
    numbers = as_floats(text)
    readable = np.flatnonzero(~np.isnan(numbers))
    codes[readable] = codes_of_numbers(numbers[readable])
    digits = pc.replace_substring_regex(text.take(days), "[-/]|[ T].*", "")
    codes[days] = _coded(Kind.TIME, np.nan_to_num(as_floats(digits)))

    words = np.flatnonzero(~is_id)
    places = pc.index_in(pc.ascii_lower(text.take(words)), pa.array(list(_WORDS))).fill_null(-1)
    known = places.to_numpy()
    kinds, values = np.array(list(_WORDS.values())).T
    codes[words[known >= 0]] = _coded(kinds, values)[known[known >= 0]]
    return codes


def _matches(text: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False))


def _codes_of_seconds(seconds: Array) -> Array:
    return _coded(Kind.TIME, np.nan_to_num(seconds) // 16)


def _coded(kinds: Array | Kind, values: Array) -> Array:
    low_bits = values.astype(np.int64) & (2**VALUE_BITS - 1)
    return np.asarray(low_bits + np.left_shift(kinds, VALUE_BITS)).astype(np.int32)


def _is_text(values: pa.Array) -> bool:
    kind = values.type
    return pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string())
