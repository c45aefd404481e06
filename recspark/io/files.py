"""The files of one input, and the options with which Spark reads them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.sql import DataFrameReader, SparkSession

from recspark.spark.sql import literal_path
from recspark.spec.errors import InputError, private

UNDECODED = "[\ufffd\\x00]"
"""A regex for the characters that show that text was read in the wrong encoding."""

_FILTERS = ("pathglobfilter", "modifiedbefore", "modifiedafter")
_MAX_LISTED = 3


@dataclass(frozen=True)
class Files:
    """The files of one input.

    Attributes:
        paths: Paths or patterns, as Spark takes them.
        options: The user's options for Spark's reader, with their keys in lower case.
        label: What errors call the input.
        found: The single files that the paths stand for, as Spark lists them.
    """

    spark: SparkSession
    paths: Sequence[str]
    options: Mapping[str, str]
    label: str
    found: Sequence[str] = ()

    def reader(self, **defaults: str) -> DataFrameReader:
        """A reader with the user's options on top of the defaults."""
        return self.spark.read.options(**self.with_defaults(**defaults).options)

    def with_defaults(self, **defaults: str) -> "Files":
        """The same files with more options, where the user has not set them."""
        lower_case = {key.casefold(): value for key, value in defaults.items()}
        return replace(self, options={**lower_case, **self.options})

    def plain_reader(self, *more: str) -> DataFrameReader:
        """A reader of the same files, with only those options that choose them and any `more`."""
        keys = (*_FILTERS, "recursivefilelookup", "basepath", *more)
        return self.spark.read.options(**{k: v for k, v in self.options.items() if k in keys})

    def only(self, found: Sequence[str]) -> "Files":
        """The same input with only some of its files, given by the addresses that Spark lists."""
        return replace(self, paths=[literal_path(unquote(file)) for file in found], found=found)

    def is_set(self, option: str) -> bool:
        """Whether an option is true."""
        return self.options.get(option, "").casefold() == "true"

    @property
    def encoding(self) -> str:
        """The text encoding that the options name. It is never guessed."""
        return self.options.get("encoding", self.options.get("charset", "UTF-8"))

    @property
    def has_wide_encoding(self) -> bool:
        """Whether a line break takes several bytes, so that Spark cannot cut a file at one."""
        return bool(re.match(r"(?i)utf-?(16|32)", self.encoding))

    def decoding_error(self, line: str) -> InputError:
        """The error for a line that does not fit the encoding."""
        return InputError(
            f"{self.label} has text that does not decode as {self.encoding}, in "
            f"{private(line[:200])}. Save it as UTF-8, or set options.encoding."
        )


def list_for_message(files: Iterable[str]) -> str:
    """The paths of the first few files, and how many more there are."""
    names = sorted(unquote(re.sub("^file:/+", "/", file)) for file in files)
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
