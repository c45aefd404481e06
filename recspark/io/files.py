"""Which files a path stands for. Each data file under it is read, or named in an error."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrameReader, SparkSession

from recspark.spark.paths import exists
from recspark.spark.sql import literal_path
from recspark.spec.errors import InputError

_ENDINGS = {"csv": "csv|tsv", "json": "json|jsonl|ndjson", "parquet": "parquet|parq|pq"}
_FILTERS = ("pathglobfilter", "modifiedbefore", "modifiedafter")
_BOOKKEEPING = re.compile(r"(?i)_+(success|(common_)?meta|manifest|schema|committed|started)")
_NAMED = 3


@dataclass(frozen=True)
class Files:
    """Paths as Spark takes them, and the reader's options with their keys in lower case."""

    spark: SparkSession
    paths: Sequence[str]
    options: Mapping[str, str]
    label: str

    def reader(self, **defaults: str) -> DataFrameReader:
        """A reader with the user's options on top of the defaults."""
        folded = {key.casefold(): value for key, value in defaults.items()}
        return self.spark.read.options(**{**folded, **self.options})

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


def as_pattern(spark: SparkSession, path: str) -> str:
    """A path that exists is itself. In any other, `*` and the like are wildcards."""
    literal = literal_path(path)
    return literal if literal != path and exists(spark, path) else path


def named(files: Iterable[str]) -> str:
    """A few files, for a message."""
    names = sorted(unquote(re.sub("^file:/+", "/", file)) for file in files)
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def refuse_bad_names(root: str, kind: str, label: str) -> None:
    """Names that Spark passes over or fails on. Only a local path can be listed without Spark."""
    path = Path(re.sub("^file:/+", "/", root))
    found = (
        [path]
        if path.is_file()
        else [
            file
            for file in path.rglob("[!.]*")
            if _is_data(file.name, _ENDINGS[kind]) and not _BOOKKEEPING.match(file.name)
            if _is_visible(file.parent.relative_to(path)) and file.is_file()
        ]
    )
    skipped = [str(file) for file in found if file.name.startswith(("_", "."))]
    if skipped:
        raise InputError(
            f"{label}: Spark skips a file whose name starts with _ or a dot, and so "
            f"{named(skipped)}. Rename it, or move it away."
        )
    if colons := [str(file) for file in found if ":" in file.name]:
        raise InputError(
            f"{label}: Spark cannot read a local file with a colon in its name, such as "
            f"{named(colons)}. Rename it."
        )


def refuse_left_out(files: Files, kind: str) -> list[str]:
    """The files that Spark will read, unless it would leave out data in a subfolder."""
    paths = list(files.paths)
    read = files.plain_reader().format("binaryFile").load(paths).inputFiles()
    if "recursivefilelookup" in files.options:
        return read
    every = files.plain_reader().format("binaryFile").load(paths, recursiveFileLookup=True)
    endings = "|".join({_ENDINGS[kind], *(re.escape(Path(f).suffix[1:]) for f in read)})
    # Beside partition folders, Spark lists a file and does not read it.
    depths = {file: len(re.findall("=[^/]*/", file)) for file in read}
    deepest = max(depths.values(), default=0) if len(paths) == 1 and "*" not in paths[0] else 0
    kept = {file for file in read if depths[file] >= deepest}
    if left := [f for f in set(every.inputFiles()) - kept if not read or _is_data(f, endings)]:
        raise InputError(
            f"{files.label} has files that Spark would leave out, since they are not all in one "
            f"folder or in folders named like key=value: {named(left)}. To read them all, set "
            "options: {recursiveFileLookup: true}. To leave them out, set it to false."
        )
    return read


def _is_data(file: str, endings: str) -> bool:
    name = file.rpartition("/")[2]
    name += "" if "." in name else "."
    return bool(re.search(rf"(?i)\.({endings})(\.(gz|bz2|zst|lz4|snappy|deflate))?$", name))


def _is_visible(folder: Path) -> bool:
    return not any(part.startswith(("_", ".")) and "=" not in part for part in folder.parts)
