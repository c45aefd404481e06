"""Find the files that a path stands for, and refuse a path whose data Spark would partly skip."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrameReader, SparkSession

from recspark.spark.paths import exists
from recspark.spark.sql import literal_path
from recspark.spec.errors import InputError, private

UNDECODED = "[\ufffd\\x00]"
"""A regex for the characters that show that text was read in the wrong encoding."""

_ENDINGS = {"csv": "csv|tsv", "json": "json|jsonl|ndjson", "parquet": "parquet|parq|pq"}
_FILTERS = ("pathglobfilter", "modifiedbefore", "modifiedafter")
_BOOKKEEPING = re.compile(r"(?i)_+(success|(common_)?meta|manifest|schema|committed|started)")
_MAX_LISTED = 3


@dataclass(frozen=True)
class Files:
    """The files of one input.

    Attributes:
        paths: Paths or patterns, as Spark takes them.
        options: The user's options for Spark's reader, with their keys in lower case.
        label: What errors call the input.
    """

    spark: SparkSession
    paths: Sequence[str]
    options: Mapping[str, str]
    label: str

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

    def only(self, files: Iterable[str]) -> "Files":
        """Some of the files, named as Spark lists them."""
        return replace(self, paths=[literal_path(unquote(file)) for file in files])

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


def as_pattern(spark: SparkSession, path: str) -> str:
    """Escape `*` and the like in a path that exists. In any other path, they are wildcards."""
    literal = literal_path(path)
    return literal if literal != path and exists(spark, path) else path


def list_for_message(files: Iterable[str]) -> str:
    """The paths of the first few files, and how many more there are."""
    names = sorted(unquote(re.sub("^file:/+", "/", file)) for file in files)
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more


def refuse_bad_names(root: str, kind: str, label: str) -> None:
    """Refuse data files whose names Spark skips or fails on. Only a local path can be checked."""
    path = Path(re.sub("^file:/+", "/", root))
    found = [path] if path.is_file() else _local_data_files(path, kind)
    skipped = [str(file) for file in found if file.name.startswith(("_", "."))]
    if skipped:
        raise InputError(
            f"{label}: Spark skips a file whose name starts with _ or a dot, and so "
            f"{list_for_message(skipped)}. Rename it, or move it away."
        )
    if colons := [str(file) for file in found if ":" in file.name]:
        raise InputError(
            f"{label}: Spark cannot read a local file with a colon in its name, such as "
            f"{list_for_message(colons)}. Rename it."
        )


def _local_data_files(folder: Path, kind: str) -> list[Path]:
    return [
        file
        for file in folder.rglob("[!.]*")
        if _has_ending(file.name, _ENDINGS[kind]) and not _BOOKKEEPING.match(file.name)
        if _is_visible(file.parent.relative_to(folder)) and file.is_file()
    ]


def list_files(files: Files, kind: str) -> list[str]:
    """The files that Spark will read. It is an error if that leaves out data in a subfolder."""
    paths = list(files.paths)
    listed = files.plain_reader().format("binaryFile").load(paths).inputFiles()
    if "recursivefilelookup" in files.options:
        return listed
    read = set(listed)
    if len(paths) == 1 and "*" not in paths[0]:
        # Beside partition folders, Spark lists a file and does not read it.
        depths = {file: len(re.findall("=[^/]*/", file)) for file in listed}
        deepest = max(depths.values(), default=0)
        read = {file for file in listed if depths[file] == deepest}
    recursive = files.plain_reader().format("binaryFile").load(paths, recursiveFileLookup=True)
    left_out = set(recursive.inputFiles()) - read
    if listed:
        endings = {_ENDINGS[kind], *(re.escape(Path(file).suffix[1:]) for file in listed)}
        left_out = {file for file in left_out if _has_ending(file, "|".join(endings))}
    if left_out:
        raise InputError(
            f"{files.label} has files that Spark would leave out, since they are not all in one "
            f"folder or in folders named like key=value: {list_for_message(left_out)}. To read "
            "them all, set options: {recursiveFileLookup: true}. To leave them out, set it to "
            "false."
        )
    return listed


def _has_ending(file: str, endings: str) -> bool:
    """Whether a name has one of the `endings`, such as `csv|tsv`, perhaps before `.gz`."""
    name = file.rpartition("/")[2]
    if "." not in name:
        name += "."
    return bool(re.search(rf"(?i)\.({endings})(\.(gz|bz2|zst|lz4|snappy|deflate))?$", name))


def _is_visible(folder: Path) -> bool:
    return not any(part.startswith(("_", ".")) and "=" not in part for part in folder.parts)
