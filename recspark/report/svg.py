"""Draw a small line chart as SVG. No label is a user's text, so nothing needs escaping."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

_WIDTH, _HEIGHT, _TOP, _RIGHT = 302, 209, 9, 288
_LETTER, _ROW = 8, 18
"""The room for one letter of a label, and for one row of labels."""

Ticks = Mapping[float, str]


class Point(NamedTuple):
    """A point of a line, with any confidence interval."""

    x: float
    y: float
    low: float | None = None
    high: float | None = None


class Line(NamedTuple):
    """Points in the order of x. `sign` is the character that marks them."""

    points: Sequence[Point]
    colour: str
    sign: str = ""
    is_dashed: bool = False


class Axis(NamedTuple):
    """An axis from `low` to `high`, with a label at each tick."""

    low: float
    high: float
    ticks: Ticks
    title: str = ""

    @classmethod
    def linear(cls, low: float, high: float, title: str = "", least_step: float = 0) -> "Axis":
        """An axis with up to six ticks at round numbers."""
        rough = max((high - low) / 5, least_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= rough)
        places = range(math.ceil(low / step), math.floor(high / step) + 1)
        return cls(low, high, {n * step: f"{n * step:,.6g}" for n in places}, title)

    def place(self, value: float, start: float, end: float) -> float:
        """Where a value is drawn, if the axis runs from `start` to `end`."""
        share = (value - self.low) / (self.high - self.low or 1)
        return round(start + min(max(share, 0), 1) * (end - start), 1)


def chart(lines: Sequence[Line], x: Axis, y: Axis) -> Markup:
    """The lines, each with a band for its intervals, on a grid."""
    left = _LETTER * (max(map(len, y.ticks.values())) + 1) + _ROW * bool(y.title)
    bottom = _HEIGHT - _ROW * (1 + bool(x.title)) - 4

    def at(across: float, up: float) -> str:
        return f"{x.place(across, left, _RIGHT)},{y.place(up, bottom, _TOP)}"

    parts = [_text(f"{(left + _RIGHT) / 2},{_HEIGHT - 9}", x.title)]
    parts.append(_text(f"9,{bottom / 2}", y.title, turn="rotate(-90)"))
    for value, label in y.ticks.items():
        parts.append(f'<path d="M{at(x.low, value)}H{_RIGHT}" stroke="#e6e9ed"/>')
        parts.append(_text(f"{left - 6},{y.place(value, bottom, _TOP)}", label, "end"))
    for value, label in x.ticks.items():
        place, half = x.place(value, left, _RIGHT), _LETTER * len(label) / 2
        parts.append(f'<path d="M{place},{bottom}v4" stroke="#b8bec6"/>')
        parts.append(_text(f"{min(max(place, half), _WIDTH - half)},{bottom + 13}", label))
    parts.append(f'<path d="M{left},{_TOP}V{bottom}H{_RIGHT}" fill="none" stroke="#b8bec6"/>')
    for points, colour, sign, is_dashed in lines:
        band = [at(p.x, p.low) for p in points if p.low is not None]
        band += [at(p.x, p.high) for p in points[::-1] if p.high is not None]
        path = [at(p.x, p.y) for p in points]
        stroke = f'stroke="{colour}" stroke-dasharray="{"5 3" if is_dashed else "none"}"'
        parts.append(f'<polygon points="{" ".join(band)}" fill="{colour}" opacity="0.15"/>')
        parts.append(f'<polyline points="{" ".join(path)}" fill="none" {stroke}/>')
        parts += (_text(place, sign, colour=colour) for place in path[:: len(path) // 15 + 1])
    box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-size="12.5" stroke-width="1.3"'
    return Markup(f"<svg {box}>{''.join(parts)}</svg>")


def _text(
    at: str, text: str, anchor: str = "middle", colour: str = "#4d5560", turn: str = ""
) -> str:
    style = f'text-anchor="{anchor}" dy="0.33em" fill="{colour}"'
    return f'<text transform="translate({at}){turn}" {style}>{text}</text>' if text else ""
