"""The colours of the pictures and the map. They differ in lightness as well as in hue, so that
they stay apart under each kind of colour blindness."""

from typing import NamedTuple

import numpy as np

from iou_batch.kernels.compiler import Array


class Ink(NamedTuple):
    label: str
    rgb: tuple[int, int, int]
    opacity: float

    @property
    def css(self) -> str:
        return _css(self.rgb)


NOTHING, AGREED, MISSED, FALSE_ALARM, WRONG_CLASS, LEFT_OUT = range(6)
INKS = {
    AGREED: Ink("Agreement", (86, 180, 233), 0.55),
    MISSED: Ink("Missed", (255, 190, 20), 0.75),
    FALSE_ALARM: Ink("False alarm", (228, 34, 120), 0.75),
    WRONG_CLASS: Ink("Wrong class", (255, 255, 255), 0.8),
    LEFT_OUT: Ink("Not scored", (128, 132, 140), 0.65),
}
BACKDROP = (24, 29, 38)
# An image is muted under markings, so that a red roof does not pass for a false alarm.
SATURATION, BRIGHTNESS = 0.4, 0.8
# Viridis, at five even steps.
RAMP = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))


def legend(used: set[int]) -> list[Ink]:
    """The three usual inks, and any other that was used."""
    return [ink for code, ink in INKS.items() if code in {AGREED, MISSED, FALSE_ALARM} | used]


def ramp_colours(shares: Array) -> list[str]:
    steps = np.linspace(0, 1, len(RAMP))
    channels = [np.interp(shares, steps, channel) for channel in zip(*RAMP, strict=True)]
    return [_css(rgb) for rgb in np.rint(channels).astype(int).T.tolist()]


def _css(rgb: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*rgb)
