"""Splits that hash each event's user and item with a seed.

`rand(seed)` follows the partitioning, and can differ between two actions on one DataFrame. A hash
does neither, and keeps all of a user's events with one item in one part.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from recspark.io.sources import Source, column
from recspark.io.tables import Events, as_source
from recspark.io.times import TimeUnit, read_times
from recspark.spec.columns import Columns
from recspark.spec.errors import ConfigError, suggest
from recspark.splits.info import split_info
from recspark.splits.parts import Cold, Split, finish

By = Literal["latest", "random"]

_HOLDOUT_ORDER, _PART = "_recspark_turn", "_recspark_part"


def random_split(
    events: Events,
    test: float = 0.2,
    *,
    validation: float = 0,
    seed: int = 0,
    keep_one: bool = False,
    cold_users: Cold = "keep",
    cold_items: Cold = "keep",
    columns: Columns | None = None,
) -> Split:
    """Hold out each pair of a user and an item with the chance `test`.

    Args:
        events: Rows with a user and an item.
        test: The share for the test part.
        validation: The share for a validation part.
        seed: Another seed gives another split.
        keep_one: Leave every user at least one item in training.
        cold_users: `drop` takes users without training events out of the other parts.
        cold_items: The same for items.
        columns: The column names.
    """
    source = as_source(events, "events", columns)
    ordered = _by_share(source, test, validation, seed)
    note = {"kind": "random", "seed": seed}
    return ordered.split(note, keep_one=keep_one, cold_users=cold_users, cold_items=cold_items)


def leave_out_split(
    events: Events,
    n: int = 1,
    *,
    by: By = "latest",
    min_relevance: float | None = None,
    validation: int = 0,
    seed: int = 0,
    keep_one: bool = False,
    time_unit: TimeUnit | None = None,
    time_format: str | None = None,
    cold_users: Cold = "keep",
    cold_items: Cold = "keep",
    columns: Columns | None = None,
) -> Split:
    """Hold out each user's `latest` n events, or n `random` items.

    Only events whose relevance is at least `min_relevance` are taken. `validation` takes that many
    more. The seed also settles equal times. The other arguments are as in `random_split` and
    `temporal_split`.
    """
    source = as_source(events, "events", columns)
    ordered = _by_count(
        source,
        test=n,
        validation=validation,
        seed=seed,
        by=by,
        time_unit=time_unit,
        time_format=time_format,
        min_relevance=min_relevance,
    )
    note = {"kind": "leave_out", "seed": seed, "time_unit": time_unit, "time_format": time_format}
    return ordered.split(note, keep_one=keep_one, cold_users=cold_users, cold_items=cold_items)


def share_split(
    events: Events,
    test: float = 0.2,
    *,
    by: By = "latest",
    validation: float = 0,
    seed: int = 0,
    keep_one: bool = False,
    time_unit: TimeUnit | None = None,
    time_format: str | None = None,
    cold_users: Cold = "keep",
    cold_items: Cold = "keep",
    columns: Columns | None = None,
) -> Split:
    """Hold out the share `test` of each user's events: the `latest` ones, or `random` items.

    Of n events, n * test are for the test part, and n * (test + validation) are held out in all.
    Both are rounded to the nearest whole number, and a half up. The other arguments are as in
    `leave_out_split`.
    """
    _check_shares(test, validation)
    source = as_source(events, "events", columns)
    ranks = _by_count(
        source, test=1, validation=0, seed=seed, by=by, time_unit=time_unit, time_format=time_format
    )
    count = F.max(_HOLDOUT_ORDER).over(Window.partitionBy(column(source.required("user"))))
    # A little less, so that a half is rounded up although 0.7 + 0.1 is below 0.8.
    rows = ranks.rows.withColumn(_HOLDOUT_ORDER, (F.col(_HOLDOUT_ORDER) - 0.5) / count - 1e-12)
    ordered = replace(ranks, rows=rows, test=test, validation=validation)
    note = {"kind": "share", "seed": seed, "time_unit": time_unit, "time_format": time_format}
    return ordered.split(note, keep_one=keep_one, cold_users=cold_users, cold_items=cold_items)


def user_folds(
    events: Events,
    folds: int = 5,
    *,
    test: float = 0.2,
    by: By = "random",
    validation: float = 0,
    seed: int = 0,
    keep_one: bool = False,
    time_unit: TimeUnit | None = None,
    time_format: str | None = None,
    cold_users: Cold = "keep",
    cold_items: Cold = "keep",
    columns: Columns | None = None,
) -> dict[str, Split]:
    """Deal the users into folds. The splits `0`, `1`, ... each hold out events of one fold's users.

    `test` and `validation` are shares, as in `random_split`, or whole numbers of events, as in
    `leave_out_split`. All other events are training data.
    """
    if not isinstance(folds, int) or folds < 2:
        raise ConfigError(f"folds must be a whole number from 2 up, not {folds!r}.")
    source = as_source(events, "events", columns)
    if isinstance(test, int) or by != "random":
        ordered = _by_count(
            source,
            test=test,
            validation=validation,
            seed=seed,
            by=by,
            time_unit=time_unit,
            time_format=time_format,
        )
    else:
        ordered = _by_share(source, test, validation, seed)
    fold = F.pmod(_hash(source, seed, "user"), F.lit(folds))
    note = {"kind": "user_folds", "seed": seed, "time_unit": time_unit, "time_format": time_format}
    return {
        str(number): ordered.split(
            note,
            keep_one=keep_one,
            cold_users=cold_users,
            cold_items=cold_items,
            among=fold == number,
        )
        for number in range(folds)
    }


@dataclass(frozen=True)
class _OrderedEvents:
    """Events with the column `_HOLDOUT_ORDER`, a rank or a random draw: low values are held out.

    Values up to `test` go to the test part, the next `validation` to the validation part, and the
    rest to training.
    """

    source: Source
    rows: DataFrame
    test: float
    validation: float
    time_format: str | None = None
    span: Mapping[str, object] = field(default_factory=dict)
    """The `Times.span` of the events, if their times were read."""

    def split(
        self,
        note: Mapping[str, object],
        *,
        keep_one: bool,
        cold_users: Cold,
        cold_items: Cold,
        among: Column | None = None,
    ) -> Split:
        """Cut the events into parts. With `among`, only rows that meet it can be held out."""
        user = self.source.required("user")
        order = F.col(_HOLDOUT_ORDER)
        in_train = order > self.test + self.validation
        if among is not None:
            in_train |= ~among
        if keep_one:
            in_train |= order == F.max(order).over(Window.partitionBy(column(user)))
        part = F.when(in_train, "train").when(order <= self.test, "test").otherwise("validation")
        rows = self.rows.withColumn(_PART, part)
        names = ["train", "test", "validation"] if self.validation else ["train", "test"]
        parts = {
            name: rows.where(F.col(_PART) == name).drop(_HOLDOUT_ORDER, _PART) for name in names
        }

        note = {**note, "time_format": note.get("time_format") or self.time_format, **self.span}
        given = {key: value for key, value in note.items() if value is not None}
        notes = dict.fromkeys(names, _time_reading(self.source) | given)
        return finish(
            self.source,
            parts,
            notes,
            carrier=user.name,
            cold_users=cold_users,
            cold_items=cold_items,
        )


def _time_reading(source: Source) -> dict[str, object]:
    """How an earlier split read these events' times."""
    note: Mapping[str, object] = split_info(source.frame)
    return {key: note[key] for key in ("timezone", "time_unit", "time_format") if key in note}


def _hash(source: Source, seed: int, *roles: str) -> Column:
    """A seeded hash of the columns with these roles, such as the user and the item."""
    if not isinstance(seed, int) or not 0 <= seed < 2**63:
        raise ConfigError(f"seed must be a whole number from 0 up, not {seed!r}.")
    ids = (column(source.required(role)).cast("string") for role in roles)
    return F.xxhash64(F.lit(seed).cast("long"), *ids)


def _check_shares(test: float, validation: float) -> None:
    numbers = isinstance(test, int | float) and isinstance(validation, int | float)
    if not (numbers and test > 0 and validation >= 0 and test + validation < 1):
        raise ConfigError(
            "test and validation must be shares that leave some events for training, such as 0.2 "
            f"and 0.1. Got {test!r} and {validation!r}."
        )


def _by_share(source: Source, test: float, validation: float, seed: int) -> _OrderedEvents:
    """Order the events by a uniform draw from 0 to 1 for each pair of a user and an item."""
    _check_shares(test, validation)
    draw = F.shiftrightunsigned(_hash(source, seed, "user", "item"), 11) / 2.0**53
    return _OrderedEvents(source, source.frame.withColumn(_HOLDOUT_ORDER, draw), test, validation)


def _by_count(
    source: Source,
    *,
    test: float,
    validation: float,
    seed: int,
    by: By,
    time_unit: TimeUnit | None,
    time_format: str | None,
    min_relevance: float | None = None,
) -> _OrderedEvents:
    """Rank each user's events from 1: latest first, or at random by item.

    Events below `min_relevance` get an infinite rank, and so stay in training.
    """
    if by not in get_args(By):
        raise ConfigError(f"by cannot be {by!r}. {suggest(by, get_args(By))}")
    if not (isinstance(test, int) and test >= 1 and validation >= 0 and validation % 1 == 0):
        raise ConfigError(
            "The numbers of test and validation events must be whole, and at least 1 and 0. "
            f"Got {test!r} and {validation!r}."
        )
    user = column(source.required("user"))
    sort_keys = [_hash(source, seed, "user", "item")]
    span = {}
    if by == "latest":
        earlier = split_info(source.frame)
        zone = ZoneInfo(earlier.get("timezone", "UTC"))
        time_unit = time_unit or earlier.get("time_unit")
        time_format = time_format or earlier.get("time_format")
        times = read_times(source, zone, time_unit, time_format)
        time_format = time_format or times.time_format
        sort_keys = [-times.micros, *sort_keys]
        span = times.span(source.frame, zone)
    rows = source.frame
    eligible = F.lit(True)
    if min_relevance is not None:
        source.required("relevance")
        grade = F.nanvl(source.grade(), F.lit(None))
        best = F.max(grade).over(Window.partitionBy(user, *sort_keys))
        rows = rows.withColumn(_PART, F.coalesce(best >= min_relevance, F.lit(False)))
        eligible = F.col(_PART)
    rank = F.dense_rank().over(Window.partitionBy(user, eligible).orderBy(*sort_keys))
    rows = rows.withColumn(_HOLDOUT_ORDER, F.when(eligible, rank).otherwise(float("inf")))
    return _OrderedEvents(
        source, rows, test=test, validation=validation, time_format=time_format, span=span
    )
