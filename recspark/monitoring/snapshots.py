"""Whether two runs of a name measured the same thing. See docs/monitoring.md."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recspark.spec.keys import MetricKey, split_objective
from recspark.spec.tables import CheckRow, MetricRow, Outcome, counted
from recspark.splits.windows import length_of
from recspark.stats.intervals import ENOUGH_USERS

SETUP_CHECKS = ("users_with_truth", "truth_relevant", "cold_users", "outside_candidates", "lists")
"""All that `differences` reads of `checks`."""
LOSS_CHECKS = ("segments_lost", "users_lost", "truth_lost", "lists_lost")

_DAYS_FACTOR = 1.25
_TRUTH_FACTOR = 1.5
_DAY, _HOUR = dt.timedelta(days=1), dt.timedelta(hours=1)
_MOVING = ("cutoff", "cutoffs", "store", "seed", "seeds", "time_unit", "time_format", "timezone")
"""A split's keys that leave the meaning of a value as it is."""

_FIRST_VERSION = "0.1.0"
_REDEFINED = {
    *("logloss", "brier", "calibration", "normalized_entropy", "ece", "pr_auc", "rmse", "mae"),
    *("list_auc", "gauc", "debiased_recall", "debiased_dcg"),
}
_REDEFINED_MICRO = {"auc"}
"""With `_REDEFINED`, the metrics that mean something else since that version."""


@dataclass(frozen=True)
class RunSnapshot:
    """A run, with the rows that were read of it. The mappings are those of its row in `runs`."""

    date: dt.date
    config: Mapping[str, Any]
    conventions: Mapping[str, Any]
    metrics: Sequence[MetricRow] = ()
    checks: Sequence[CheckRow] = ()
    inputs: Mapping[str, Mapping[str, Any]] | None = None
    run_id: str | None = None
    gates: Sequence[Outcome] = ()
    accepted: bool = False
    version: str | None = None
    """That of the release that stored it."""

    @property
    def is_of_job(self) -> bool:
        """Whether the command stored it, and not `Result.write`."""
        return "output" in self.config

    @cached_property
    def own_models(self) -> list[str]:
        """The models that are no baselines, unless all are."""
        models = list(dict.fromkeys(row.model for row in self.metrics))
        baselines = self.config.get("baseline_models", ())
        return [name for name in models if name not in baselines] or models

    @cached_property
    def validation_seen(self) -> bool:
        """Whether validation items counted as seen. Jobs of 0.1.0 stored only their settings."""
        asked = self.split_settings.get("validation_seen") or self.config.get("validation")
        is_seen = self.config.get("validation_seen", asked)
        return bool(is_seen) and self.conventions.get("seen") != "keep"

    @cached_property
    def split_settings(self) -> Mapping[str, Any]:
        """Those of a config. A run from Python has its truth's note in their place."""
        split = self.config.get("split") or {}
        return split if "evaluate_on" in split else {}

    @cached_property
    def note(self) -> Mapping[str, Any]:
        """What the truth knew of its split."""
        from_python = {} if self.split_settings else self.config.get("split")
        return self.config.get("split_used") or from_python or {}

    @cached_property
    def window(self) -> dt.timedelta | None:
        """The length of the window that was the truth, if it had an end."""
        if "start" in self.note and "end" in self.note:
            return self._time("end") - self._time("start")
        on_test = self.split_settings.get("evaluate_on") == "test"
        length = self.split_settings.get("horizon" if on_test else "validation_window")
        return length_of(length, "horizon") if length else None

    @cached_property
    def days(self) -> int | None:
        """On how many days of that window events can have fallen."""
        if not {"start", "last_event"} <= self.note.keys():
            return None
        days = (self._time("last_event") - self._time("start")) // _DAY + 1
        return min(days, max(round(self.window / _DAY), 1)) if self.window else days

    @cached_property
    def truth_a_user(self) -> dict[str, float]:
        """The relevant items of a user who has any, for each objective with enough users."""
        counts = {row.check: row.total for row in self.checks}
        return {
            check: counts.get(check.replace("users_with_truth", "truth_relevant", 1), 0) / users
            for check, users in counts.items()
            if split_objective(check)[0] == "users_with_truth" and users >= ENOUGH_USERS
        }

    def _time(self, key: str) -> dt.datetime:
        return dt.datetime.fromisoformat(self.note[key])


def differences(then: RunSnapshot, now: RunSnapshot, metrics: Iterable[str] = ()) -> list[str]:
    """Why the values of two runs do not compare, in general or in some metrics, if they do not."""
    return [*redefined(then, now, metrics), *other_settings(then, now), *other_truth(then, now)]


def redefined(
    then: RunSnapshot, now: RunSnapshot, metrics: Iterable[str], view: str = "macro"
) -> list[str]:
    """The differences that an upgrade has made: to all values, or to those of some metrics."""
    if not _spans_upgrade(then, now):
        return []
    changed = _REDEFINED | _REDEFINED_MICRO if view == "micro" else _REDEFINED
    names = dict.fromkeys(MetricKey.parse(label).name for label in metrics)
    found = []
    if own := [name for name in names if name in changed]:
        found.append(f"the meaning of {', '.join(own)} changed")
    if then.validation_seen != now.validation_seen:
        found.append("whether validation items count as seen changed")
    if then.note.get("session_is_user") != now.note.get("session_is_user"):
        found.append("the session became the user")
    return [f"{change} after recspark {_FIRST_VERSION}" for change in found]


def _spans_upgrade(then: RunSnapshot, now: RunSnapshot) -> bool:
    return (then.version == _FIRST_VERSION) != (now.version == _FIRST_VERSION)


def other_settings(then: RunSnapshot, now: RunSnapshot) -> list[str]:
    """The differences that someone has chosen."""
    found = []
    if changed := list(_changed(then.conventions, now.conventions)):
        found.append(f"conventions changed: {', '.join(changed)}")
    old, new = _setup(then), _setup(now)
    if not _spans_upgrade(then, now):
        old["validation_seen"], new["validation_seen"] = then.validation_seen, now.validation_seen
    if then.split_settings and now.split_settings:
        for key in sorted({*then.split_settings, *now.split_settings} - {*_MOVING, "kind"}):
            values = [_setting(key, night.split_settings.get(key)) for night in (then, now)]
            # These two are compared as they took effect.
            if key not in ("horizon", "validation_seen"):
                old[f"split.{key}"], new[f"split.{key}"] = values
    found += (f"it changed {change}" for change in _changed(old, new))
    if then.window != now.window and old["the split"] == new["the split"]:
        # A day of the calendar has an hour more or less at a clock change.
        lengths = sorted(filter(None, (then.window, now.window)))
        if len(lengths) < 2 or lengths[0] < _DAY - _HOUR or lengths[1] - lengths[0] > _HOUR:
            found.append(f"the window changed from {_length(then.window)} to {_length(now.window)}")
    return found


def other_truth(then: RunSnapshot, now: RunSnapshot) -> list[str]:
    """The differences that show in the data alone."""
    found = []
    if then.days and now.days and _factor(then.days, now.days) > _DAYS_FACTOR:
        found.append(f"the truth went from {counted(then.days, 'day')} of events to {now.days:,}")
    for key in sorted(then.truth_a_user.keys() & now.truth_a_user.keys()):
        old, new = then.truth_a_user[key], now.truth_a_user[key]
        if old and new and _factor(old, new) >= _TRUTH_FACTOR:
            found.append(
                f"the truth went from {old:.3g} relevant items a user to {new:.3g}, as with "
                "another window or lost events"
            )
    return found[:1]


def regrouped(then: RunSnapshot, now: RunSnapshot) -> list[str]:
    """Why the values of `activity` do not compare, if they do not."""
    old, new = (list(night.config.get("activity_bounds") or ()) for night in (then, now))
    return [f"it changed activity_bounds from {old} to {new}"] * bool(old and new and old != new)


def _setup(night: RunSnapshot) -> dict[str, Any]:
    config = night.config
    found = {"the split": night.split_settings.get("kind") or night.note.get("kind") or "none"}
    found["objectives"] = dict(config.get("objectives") or {}) or "none"
    found["columns.weight"] = (config.get("columns") or {}).get("weight") or "none"
    if truth := config.get("truth") or config.get("interactions"):
        found["the truth's partitions"] = _shape(truth.get("partition") or {})
    if checks := {row.name for row in night.checks}:
        inputs = {"train": "cold_users", "candidates or blocked": "outside_candidates"}
        for name, check in (inputs | {"columns.request": "lists"}).items():
            found[name] = "given" if check in checks else "none"
    return found


def _shape(partition: Mapping[str, str | Sequence[str]]) -> str:
    """Without digits, which move with the date."""
    parts = []
    for column, values in sorted(partition.items()):
        each = [values] if isinstance(values, str) else values
        words = sorted({value for value in each if not re.search(r"\d", value)})
        numbers = len(set(each)) - len(words)
        parts.append(f"{column}: {', '.join(words + [counted(numbers, 'value')] * bool(numbers))}")
    return f"({'; '.join(parts)})" if parts else "all"


def _setting(key: str, value: Any) -> Any:
    """A key that an earlier release did not have equals one that is not set."""
    is_length = value and (key.endswith("_window") or key == "gap")
    return _length(length_of(value, key)) if is_length else value or "none"


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    return (
        f"{key} from {old[key]} to {new[key]}" for key in old if old[key] != new.get(key, old[key])
    )


def _length(length: dt.timedelta | None) -> str:
    if length is None:
        return "no end"
    return counted(length.days, "day") if not length % _DAY else f"{length / _HOUR:g} hours"


def _factor(one: float, other: float) -> float:
    return max(one / other, other / one)
