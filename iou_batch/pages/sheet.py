"""The layout of `view`'s file: a title, the panels with their coordinates, a legend and notes."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from iou_batch.kernels.compiler import Array
from iou_batch.pages.bearings import Bearings, bearings_of, ticks_along
from iou_batch.pages.palette import BACKDROP, INKS, LEFT_OUT, Ink
from iou_batch.pages.plane import Plane

NARROWEST, GAP, LINE, TICK = 760, 16, 34, 6
FONT, LARGE, SMALL = cv2.FONT_HERSHEY_SIMPLEX, 0.7, 0.55
BRIGHT, DIM, FRAME = (240, 243, 248), (170, 178, 190), INKS[LEFT_OUT].rgb
PAPER = tuple(channel + 24 for channel in BACKDROP)  # so that it does not pass for empty ground

Colour = tuple[int, ...]


class Sheet:
    """Strips of one width, each added below the last."""

    def __init__(self, panels: Sequence[Array], plane: Plane | None) -> None:
        self.panels, self.plane = panels, plane
        self.ticks = [ticks_along(plane, axis) if plane else [] for axis in (0, 1)]
        gutter = max((2 * TICK + _length(label, SMALL) for _, label in self.ticks[1]), default=0)
        self.step = max(panels[0].shape[1], NARROWEST // len(panels)) + GAP
        self.width = GAP + self.step * len(panels) + gutter
        self.strips: list[Array] = []
        self._add(GAP // 2)

    def pixels(self) -> Array:
        return np.concatenate([*self.strips, self.strips[0]])

    def add_text(self, text: str, colour: Colour = DIM) -> None:
        for line in wrapped(text, self.width - 2 * GAP):
            _write(self._add(LINE), line, GAP, colour)

    def add_panels(self) -> None:
        height, width, _ = self.panels[0].shape
        strip, top = self._add(height + GAP + (LINE - 11) * bool(self.ticks[0])), GAP // 2
        for index, panel in enumerate(self.panels):
            left, bottom = GAP + index * self.step, top + height
            strip[top - 1 : bottom + 1, left - 1 : left + width + 1] = FRAME
            strip[top:bottom, left : left + width] = panel
            taken = left - GAP
            for x, label in self.ticks[0]:
                at, length = left + min(int(x), width - 1), _length(label, SMALL)
                start = min(max(at - length // 2, left), self.width - length)
                if start >= taken + GAP:
                    strip[bottom : bottom + TICK, at] = DIM
                    _write(strip, label, start, DIM, SMALL, bottom + TICK + 17)
                    taken = start + length
        right, last = left + width, -LINE
        for y, label in sorted(self.ticks[1]):
            if (at := top + min(int(y), height - 1)) >= last + LINE // 2:
                strip[at, right : right + TICK] = DIM
                _write(strip, label, right + 2 * TICK, DIM, SMALL, at + 6)
                last = at
        if self.plane:
            self._add_bearings(bearings_of(self.plane), max(width, height))

    def add_names(self, *names: str) -> None:
        """One a panel."""
        strip = self._add(LINE)
        for index, name in enumerate(names):
            _write(strip, name, GAP + index * self.step, BRIGHT)

    def add_legend(self, inks: Sequence[Ink]) -> None:
        left = self.width
        for ink in inks:
            if left + 26 + _length(ink.label) > self.width - GAP:
                strip, left = self._add(LINE), GAP
            strip[8:26, left : left + 18] = ink.rgb
            left = _write(strip, ink.label, left + 26, BRIGHT) + GAP + 4

    def _add_bearings(self, bearings: Bearings, side: int) -> None:
        strip, end = self._add(LINE), GAP + round(bearings.ruler * side)
        strip[21:23, GAP:end] = strip[13:23, GAP : GAP + 2] = strip[13:23, end - 2 : end] = BRIGHT
        left = _write(strip, bearings.length, end + 8, BRIGHT) + 2 * GAP
        if bearings.north is not None:
            middle = _write(strip, "N", left, BRIGHT) + 18, LINE // 2
            sine, cosine = (f(math.radians(bearings.north)) for f in (math.sin, math.cos))
            arrow = np.array([[0, -13], [8, 11], [0, 6], [-8, 11]]) @ [
                [cosine, sine],
                [-sine, cosine],
            ]
            corners = np.rint(16 * (arrow + middle)).astype(np.int32)
            cv2.fillPoly(strip, [corners], BRIGHT, cv2.LINE_AA, shift=4)
        code = f" ({bearings.code})" if bearings.code else ""
        self.add_text(f"{bearings.window}, in {bearings.crs_name}{code}")

    def _add(self, height: int) -> Array:
        self.strips.append(np.full((height, self.width, 3), PAPER, np.uint8))
        return self.strips[-1]


def wrapped(text: str, width: int) -> Iterator[str]:
    """Lines that fit, broken at a space if there is one. OpenCV 4 has glyphs for ASCII alone, so
    the rest is escaped."""
    line = ""
    for letter in text.encode("unicode_escape").decode():
        if line and _length(line + letter) > width:
            cut = line.rfind(" ") + 1 or len(line)
            yield line[:cut]
            line = line[cut:]
        line += letter
    if line:
        yield line


def _length(text: str, scale: float = LARGE) -> int:
    return int(cv2.getTextSize(text, FONT, scale, 1)[0][0])


def _write(
    strip: Array, text: str, left: int, colour: Colour, scale: float = LARGE, base: int = LINE - 11
) -> int:
    """Gives where the text ends."""
    cv2.putText(strip, text, (left, base), FONT, scale, colour, 1, cv2.LINE_AA)
    return left + _length(text, scale)
