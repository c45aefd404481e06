"""The `encoding` of a text file. It is never guessed."""

import re

from recspark.io.files import Files
from recspark.spec.errors import InputError, private

UNDECODED = "[\ufffd\\x00]"


def encoding_of(files: Files) -> str:
    """The encoding that the options name."""
    return files.options.get("encoding", files.options.get("charset", "UTF-8"))


def is_wide(files: Files) -> bool:
    """Whether a line break takes several bytes, so that Spark cannot cut a file at one."""
    return bool(re.match(r"(?i)utf-?(16|32)", encoding_of(files)))


def not_decoded(files: Files, line: str) -> InputError:
    """The error for text that does not fit the encoding."""
    return InputError(
        f"{files.label} has text that does not decode as {encoding_of(files)}, in "
        f"{private(line[:200])}. Save it as UTF-8, or set options.encoding."
    )


def not_supported(files: Files) -> InputError:
    """The error for an encoding that Spark refuses."""
    return InputError(
        f"{files.label}: Spark does not take the encoding {encoding_of(files)!r} for this file. "
        "Save the file as UTF-8, or name ISO-8859-1 or UTF-16 if it is that. For a code page such "
        "as windows-1252, Spark 4 needs the setting spark.sql.legacy.javaCharsets: true."
    )
