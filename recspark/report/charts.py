"""The report's line charts, as SVG. They need no script, and can be read on a phone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from markupsafe import Markup

from recspark.report.svg import Axis, Line, Point, chart
from recspark.spec.tables import MetricRow, ReliabilityRow

_SHARED_AXIS_FACTOR = 4
"""Charts share a y axis if their heights are within this factor. Beyond it, a line looks flat."""
_COLOURS = ("#0b63b6", "#d55e00", "#00876c", "#a8428f", "#b08800", "#4a9fd0")
_GREYS = ("#4d5560", "#8a929c")


@dataclass(frozen=True)
class Charts:
    """Draws a report's charts. Each model keeps its colour and marker; baselines are grey."""

    models: Sequence[str]
    baselines: Sequence[str]

    def curve(self, rows: Sequence[MetricRow], top: float) -> Markup:
        """A chart of one metric against k. `top` is the largest value that the y axis must show."""
        ks = sorted({row.k or 1 for row in rows})
        ticks = {math.log(k): f"{k:,}" for k in ks[:: len(ks) // 7 + 1]}
        axis = Axis(math.log(ks[0]), math.log(ks[-1]), ticks, "length of the list (k)")
        return self._values([(math.log(row.k or 1), row) for row in rows], axis, top)

    def trend(self, points: Sequence[tuple[date, MetricRow]], top: float) -> Markup:
        """A chart of one metric against the runs' dates."""
        first, *_, last = sorted(day for day, _ in points)
        ticks: dict[float, str] = {day.toordinal(): str(day) for day in (first, last)}
        axis = Axis(first.toordinal(), last.toordinal(), ticks)
        return self._values([(day.toordinal(), row) for day, row in points], axis, top)

    def reliability(self, rows: Sequence[ReliabilityRow], top: float) -> Markup:
        """A chart of observed against predicted rates. A calibrated model is on the diagonal."""
        end = 1.05 * max(top, 0.01)
        points = [(r.model, Point(r.predicted, r.observed, r.ci_low, r.ci_high)) for r in rows]
        lines = [Line([Point(0, 0), Point(end, end)], _GREYS[1]), *self._lines(points)]
        return chart(lines, Axis.linear(0, end, "predicted"), Axis.linear(0, end, "observed"))

    def examination(self, curve: Sequence[Mapping[str, Any]]) -> Markup:
        """A chart of examination against the position, with any confidence intervals."""
        points = [Point(r["position"], r["examination"], r["ci_low"], r["ci_high"]) for r in curve]
        x = Axis.linear(points[0].x, points[-1].x, "position", least_step=1)
        y = Axis.linear(0, 1.05 * max(1, *(point.y for point in points)), "examination")
        return chart([Line(points, _COLOURS[0], "●")], x, y)

    def key(self, model: str) -> Line:
        """A model's line without points. The legend takes its colour and sign."""
        is_baseline = model in self.baselines
        place = [m for m in self.models if (m in self.baselines) == is_baseline].index(model)
        colours, signs = (_GREYS, "○□◇△▽") if is_baseline else (_COLOURS, "●■◆▲▼")
        return Line((), colours[place % len(colours)], signs[place % len(signs)], is_baseline)

    def _lines(self, points: Sequence[tuple[str, Point]]) -> list[Line]:
        in_order = sorted(points, key=lambda each: each[1].x)
        return [
            self.key(model)._replace(points=[point for name, point in in_order if name == model])
            for model in self.models
        ]

    def _values(self, rows: Sequence[tuple[float, MetricRow]], x: Axis, top: float) -> Markup:
        points = [(r.model, Point(at, r.value or 0, r.ci_low, r.ci_high)) for at, r in rows]
        low = 1.05 * min(0, *(point.y for _, point in points))
        return chart(self._lines(points), x, Axis.linear(low, 1.05 * max(top, 0) or float(not low)))


def axis_tops(charts: Mapping[str, Sequence[MetricRow]]) -> dict[str, float]:
    """Where each chart's y axis ends. Charts about as high as the first one share its axis."""
    tops = {
        name: max(row.ci_high or row.value or 0 for row in rows) for name, rows in charts.items()
    }
    first = next(iter(tops.values()), 1)
    low, high = first / _SHARED_AXIS_FACTOR, first * _SHARED_AXIS_FACTOR
    sharing = [name for name, top in tops.items() if low <= top <= high]
    shared_top = max((tops[name] for name in sharing), default=1)
    return tops | dict.fromkeys(sharing, shared_top)
