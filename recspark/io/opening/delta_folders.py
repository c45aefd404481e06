"""Refuse Parquet files that belong to a Delta table, whose log alone knows which rows count."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from pyspark.sql import SparkSession

from recspark.spark.paths import exists, matches_any
from recspark.spark.settings import is_one_machine
from recspark.spec.errors import InputError

_DELTAS_OWN_FOLDER = re.compile(r".*=.*|[A-Za-z0-9]{2}|_change_data")
"""A partition, a random prefix as under column mapping, or the change feed."""
_WILDCARD = re.compile(r"(?<!\\)[*?\[{]")
_SPECIAL = re.compile(r"[\\*?\[\]{},]")
_MAX_FOLDERS = 200
"""How many folders are searched for a log, from the top down. Each costs a request to storage."""


def refuse_part_of_delta(spark: SparkSession, pattern: str, found: list[str], label: str) -> None:
    """Refuse the files that a path or pattern has `found`, if a Delta table holds some of them."""
    scheme, host, *_ = urlsplit(found[0])
    storage = f"{scheme}://{host}" if host else f"{scheme}:"
    folders = set(_possible_tables(pattern, found))
    highest = sorted(folders, key=lambda folder: (len(folder.parts), folder))[:_MAX_FOLDERS]
    logs = [str(folder / "_delta_log") for folder in highest]
    if storage == "file:" and is_one_machine(spark) and not any(map(os.path.exists, logs)):
        return  # Spark takes much longer to say that a path is missing.
    # One query for all. Hadoop drops escapes within braces, so ? stands for a special character.
    any_log = ",".join(_SPECIAL.sub("?", log[1:]) for log in logs)
    if not matches_any(spark, f"{storage}/{{{any_log}}}"):
        return
    for folder, log in zip(highest, logs, strict=True):
        if exists(spark, storage + log):
            raise InputError(
                f"{label} has files within a Delta table, which also hold its deleted and replaced "
                f"rows. Give the table's own path, {storage}{folder}, with the format delta, and "
                "choose its rows with partition."
            )


def _possible_tables(pattern: str, files: Iterable[str]) -> Iterator[PurePosixPath]:
    """The folders above the files that may be a Delta table, up to the path that the user gave.

    The user may have no right to list any higher folder. So the search goes on beyond that path
    only from a folder whose name Delta may have chosen, such as a partition's.
    """
    start, *wildcards = _WILDCARD.split(re.sub(r"^[\w+.-]+:(//[^/]*)?", "", pattern))
    given = PurePosixPath(start.rpartition("/")[0] or "/" if wildcards else start)
    for lowest in {PurePosixPath(unquote(urlsplit(file).path)).parent for file in files}:
        for folder in (lowest, *lowest.parents):
            yield folder
            is_below = len(folder.parts) > len(given.parts)
            if not (is_below or _DELTAS_OWN_FOLDER.fullmatch(folder.name)):
                break
