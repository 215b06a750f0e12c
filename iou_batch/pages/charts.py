"""The geometry of line and bar charts. templates/parts.html turns it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from iou_batch.kernels.compiler import Array
from iou_batch.pages.wording import MINUS

WIDTH, HEIGHT = 420, 280
LEFT, RIGHT, TOP, BOTTOM = 58, 404, 12, 236
MOST_POINTS = 250


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def shares(self, values: Array | float) -> Array:
        return np.asarray((values - self.low) / (self.high - self.low))


def axis_over(title: str, low: float, high: float, *, whole: bool = False) -> Axis:
    """From a round number to a round number, in about five steps. `whole` is for counts."""
    rough = max((high - low) / 5 or abs(high) / 5 or 0.2, float(whole))
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    ticks = [(n * step, _tick(n * step)) for n in range(first, last + 1)]
    return Axis(title, first * step, last * step, ticks)


def _tick(value: float) -> str:
    text = f"{value / 1000:g}k" if abs(value) >= 1000 else f"{value:g}"
    return text.replace("-", MINUS)


class Dot(NamedTuple):
    x: float
    y: float
    tip: str
    style: str


class Line(NamedTuple):
    name: str
    style: str
    points: str


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    tip: str
    style: str


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    note: str = ""
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    size = WIDTH, HEIGHT
    frame = LEFT, TOP, RIGHT, BOTTOM

    def across(self, values: Array | float) -> Array:
        return np.asarray(LEFT + self.x.shares(values) * (RIGHT - LEFT)).round(1)

    def down(self, values: Array | float) -> Array:
        return np.asarray(BOTTOM - self.y.shares(values) * (BOTTOM - TOP)).round(1)

    def add_line(self, name: str, x: Array, y: Array, style: str = "") -> None:
        known = np.flatnonzero(~np.isnan(x + y))
        if len(known) > MOST_POINTS:
            known = known[np.linspace(0, len(known) - 1, MOST_POINTS).astype(np.int64)]
        known = np.append(known, known[-1:])  # so that a lone point is drawn, by its round ends
        positions = zip(self.across(x[known]), self.down(y[known]), strict=True)
        points = " ".join(f"{across:g},{down:g}" for across, down in positions)
        self.lines.append(Line(name, style or f"s{len(self.lines)}", points))

    def add_dot(self, x: float, y: float, tip: str, style: str = "") -> None:
        """In the colour of the last line."""
        position = float(self.across(x)), float(self.down(y))
        self.dots.append(Dot(*position, tip, f"{self.lines[-1].style} {style}".strip()))

    def add_band(self, x: float, tip: str, style: str) -> None:
        """A narrow stripe of the chart's whole height."""
        self.bars.append(Bar(float(self.across(x)) - 3, TOP, 6, BOTTOM - TOP, tip, style))

    def add_bars(self, edges: Array, heights: Array, tips: Sequence[str], styles: Array) -> None:
        sides, tops = self.across(edges), np.minimum(self.down(heights), BOTTOM - 1.5)
        for n in np.flatnonzero(heights).tolist():
            extent = round(sides[n + 1] - sides[n] - 1.5, 1), round(BOTTOM - tops[n], 1)
            self.bars.append(Bar(sides[n] + 0.75, tops[n], *extent, tips[n], styles[n]))
