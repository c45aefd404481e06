"""The one spelling that ids share if they differ only in case, spaces or the form of a number."""

import pyarrow as pa
import pyarrow.compute as pc

_BLANKS = r"^[\s\p{Z}\x{200B}\x{FEFF}]+|[\s\p{Z}\x{200B}\x{FEFF}]+$"
_NUMBER = r"^\+?0*(\d+)(?:[.,]0+)?$"


def normalized(ids: pa.Array) -> pa.Array:
    """Trimmed, in lower case and in one Unicode form, with `007` and `7.0` as `7`."""
    text = pc.utf8_lower(pc.utf8_normalize(ids, "NFKD"))
    text = pc.replace_substring_regex(text, _BLANKS, "")
    return pc.replace_substring_regex(text, _NUMBER, r"\1")
