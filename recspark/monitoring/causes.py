"""Answer why a metric moved: its parts, and the checks, inputs and settings that changed."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from recspark.metrics.registry import direction_of
from recspark.monitoring import volume_checks
from recspark.monitoring.changes import FEW_LISTS, ChangeRow, split_change
from recspark.monitoring.snapshots import RunSnapshot, differences
from recspark.spec.errors import InputError
from recspark.spec.segments import ALL
from recspark.spec.tables import CauseRow, CheckRow, MetricRow, label_of, with_interval

_CAUSES = {
    "mix": "the mix of users",
    "unserved": "users left without a list",
    "quality": "the quality of the lists that were served",
    "within": "the values within segments",
}
_MOVED_SHARE = 0.05
_MOVED_TOTAL = 0.1
_TOTALS = ("users", "list_rows", "truth_rows")
_NO_SETTINGS = ("date", "split_used", "baseline_models", "repeat_runs", "fingerprint")
_NO_CAUSES = ("gates", "validation_seen", "split.validation_seen", "output.per_user")
"""Keys that change no value, or that `differences` compares as they took effect."""
_DATE = re.compile(r"(?<!\d)(\d{4})([-/]?)(\d\d)\2(\d\d)(?!\d)")


class _Cause(NamedTuple):
    kind: str
    subject: str
    message: str
    model: str | None = None
    ends: Sequence[float | None] = (None, None, None)


def cause_rows(metrics: Sequence[str], then: RunSnapshot, now: RunSnapshot) -> list[CauseRow]:
    """For each model that is no baseline, the change of each metric. Then all else that changed."""
    found = [
        _Cause("not_comparable", "run", f"The two runs do not compare: {why}.")
        for why in differences(then, now, metrics)
    ]
    for model in now.own_models:
        sides = [[row for row in night.metrics if row.model == model] for night in (then, now)]
        for metric in metrics:
            found += (cause._replace(model=model) for cause in _of_metric(metric, *sides))
        found += _of_checks(model, then.checks, now.checks)
    found += [*_of_inputs(then, now), *_of_settings(then, now)]
    since = str(then.date), then.run_id
    return [CauseRow._make([*since, c.model, c.kind, c.subject, *c.ends, c.message]) for c in found]


def _of_metric(
    metric: str, before: Sequence[MetricRow], after: Sequence[MetricRow]
) -> Iterator[_Cause]:
    key = ALL, "macro", metric
    ends = [row for row in (*before, *after) if (row.segment, row.view, label_of(row)) == key]
    if len(ends) < 2 or ends[0].value is None or ends[1].value is None:
        return
    change = ends[1].value - ends[0].value
    went = f"{metric} went from {ends[0].value:.4g} to {ends[1].value:.4g}"
    try:
        total, *values = _clearest(split_change(metric, before, after))
    except InputError as error:
        yield _Cause("change", metric, f"{went}. {error}", ends=(change, None, None))
        return
    parts = ["mix"] * bool(values)
    parts += ["within"] if total.quality is None else ["unserved", "quality"]
    clear = [part for part in parts if _is_clear(*total.part(part)[1:])]
    verdict = "That is within the noise."
    if _is_clear(total.change_low, total.change_high):
        main = max(clear or parts, key=lambda part: (total.part(part)[0] or 0) * change)
        word = {1: "gain", -1: "loss"}.get(direction_of(ends[1]) * (1 if change > 0 else -1))
        verdict = f"The main cause of this {word or 'change'} is {_CAUSES[main]}."
    message = f"{went}, by {with_interval(*total.part('change'))}. {verdict}"
    yield _Cause("change", metric, message, ends=total.part("change"))
    for part in parts:
        text = f"From {_CAUSES[part]}: {with_interval(*total.part(part))}."
        text += _detail(part, total, values if part in clear else ())
        yield _Cause(part, metric, text, ends=total.part(part))


def _is_clear(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and (low > 1e-12 or high < -1e-12)


def _clearest(rows: Sequence[ChangeRow]) -> list[ChangeRow]:
    """The segment that leaves least to the model, among those whose values are not tiny."""
    by_segment = defaultdict(list)
    for row in rows:
        by_segment[row.segment].append(row)

    def rank(own: Sequence[ChangeRow]) -> tuple[bool, float]:
        tiny = sum(row.share_after for row in own[1:] if row.lists_after < FEW_LISTS)
        return tiny > 0.1, abs(own[0].within if own[0].quality is None else own[0].quality)

    return min(by_segment.values(), key=rank)


def _detail(part: str, total: ChangeRow, values: Sequence[ChangeRow]) -> str:
    """The counts behind a part, and the segment value that adds most to it."""
    text, whole = "", total.part(part)[0] or 0
    if part == "unserved":
        text = (
            f" Those were {total.unserved_before:,} of {total.lists_before:,} before, and are "
            f"{total.unserved_after:,} of {total.lists_after:,} now."
        )
    if (top := max(values, key=lambda row: (row.part(part)[0] or 0) * whole, default=None)) is None:
        return text
    name = f"{top.segment} = {top.segment_value}"
    if part == "mix":
        return (
            f" {name} went from {top.share_before:.0%} of the lists ({top.lists_before:,}) to "
            f"{top.share_after:.0%} ({top.lists_after:,})."
        )
    share = (top.part(part)[0] or 0) / whole
    stands_out = share > min(2 * top.share_after, (1 + top.share_after) / 2)
    return text + f" {name} accounts for {min(share, 1):.0%} of it." * stands_out


def _of_checks(
    model: str, before: Sequence[CheckRow], after: Sequence[CheckRow]
) -> Iterator[_Cause]:
    """The warnings that came, went or grew, and the totals that moved."""
    old = {row.check: row for row in before if row.model == model}
    for row in (row for row in after if row.model == model):
        was, warns = old.get(row.check), row.severity in ("warning", "error")
        if row.check in volume_checks.NAMES or was is None:
            if warns and old:
                yield _Cause("check", row.check, f"{row.check}: {row.message}", model)
            continue
        if row.check in _TOTALS:
            least = max(_MOVED_TOTAL * was.total, 3 * math.sqrt(was.total + row.total))
            moved = abs(row.total - was.total) > least
        else:
            moved = abs((row.share or 0) - (was.share or 0)) >= _MOVED_SHARE
            moved &= abs(row.total - was.total) > 3 * math.sqrt(was.total + row.total)
        if moved or warns != (was.severity in ("warning", "error")):
            text = f"{row.check} went from {_count(was)} to {_count(row)}. {row.message}"
            yield _Cause("check", row.check, text, model, (row.total - was.total, None, None))


def _count(row: CheckRow) -> str:
    return f"{row.total:,}" + ("" if row.share is None else f" ({row.share:.1%})")


def _of_inputs(then: RunSnapshot, now: RunSnapshot) -> Iterator[_Cause]:
    """Other sources are among the settings."""
    old, new = then.inputs or {}, now.inputs or {}
    for key in (key for key in new if key in old):
        versions = old[key].get("version"), new[key].get("version")
        if versions[0] != versions[1] and old[key].get("source") == new[key].get("source"):
            yield _Cause("input", key, "{} went from version {} to {}.".format(key, *versions))


def _of_settings(then: RunSnapshot, now: RunSnapshot) -> Iterator[_Cause]:
    old, new = _settings(then, now), _settings(now, then)
    inputs = tuple(f"{key}." for night in (then, now) for key in night.inputs or ())
    for key in dict.fromkeys([*new, *old]):
        values = old.get(key) or "none", new.get(key) or "none"
        if key in _NO_CAUSES or not _moved(then, now, key, *map(str, values)):
            continue
        kind = "input" if key.startswith(inputs) else "setting"
        yield _Cause(kind, key, "{} went from {} to {}.".format(key, *values))


def _settings(night: RunSnapshot, other: RunSnapshot) -> dict[str, Any]:
    """A run's config, with the conventions as they took effect, as far as both runs know them."""
    config = {key: value for key, value in night.config.items() if key not in _NO_SETTINGS}
    conventions = {key: v for key, v in night.conventions.items() if key in other.conventions}
    return dict(_flat({**config, "conventions": conventions}))


def _moved(then: RunSnapshot, now: RunSnapshot, key: str, old: str, new: str) -> bool:
    """A date that keeps its distance to the run's is no change, nor is a new release's key."""
    if old == new or (old == "none" and key.startswith("compare.")):
        return False
    return _undated(old, then.date) != _undated(new, now.date)


def _undated(text: str, day: dt.date) -> str:
    def distance(found: re.Match[str]) -> str:
        with suppress(ValueError):
            return f"<{(dt.date(*map(int, found.group(1, 3, 4))) - day).days}>"
        return found[0]

    return _DATE.sub(distance, text)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
