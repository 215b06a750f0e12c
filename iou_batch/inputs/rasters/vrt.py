"""A .vrt mosaic as one image, painted from the files that a window touches."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import groupby
from typing import NamedTuple

import numpy as np

from iou_batch.errors import InputError
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.rasters.image import Image, Pixels, Window
from iou_batch.inputs.rasters.resampling import MAX_READ
from iou_batch.inputs.rasters.vrt_layout import MASK, Band, Source, read_layout
from iou_batch.inputs.rasters.warp import NUDGE
from iou_batch.kernels.compiler import Array

Opener = Callable[[InputFile], AbstractContextManager[Image]]

MAX_OPEN = 8
SLIVER = 1e-3  # of a pixel: GDAL paints every pixel that a source covers more of
NEARLY_WHOLE = 1e-8  # GDAL compares in float32, where such a nodata value is an integer
OPAQUE = np.uint8(255)


@contextmanager
def open_vrt(file: InputFile, open_source: Opener) -> Iterator[Image]:
    """The file's companions are its sources, as listing found them."""
    image = _Mosaic(file, open_source)
    with ExitStack() as closing:
        try:
            yield image
        finally:
            # A source must see an error as it closes, since it may know a better explanation.
            for _, stack in image.opened.values():
                closing.push(stack)


class _Axis(NamedTuple):
    """What a source gives to a window, across or down."""

    part: slice  # of the window
    pixels: Array  # of the source, one for each of those


def _axis(source: Source, axis: int, window: Window, length: int) -> _Axis:
    """`length` is that of the source's file."""
    (taken, taken_size), (placed, placed_size) = source.taken[axis::2], source.placed[axis::2]
    start, size = window[axis::2]
    scale = taken_size / placed_size
    low, high = max(taken, 0), min(taken + taken_size, length)
    first = max(math.floor(placed + (low - taken) / scale + SLIVER), start)
    stop = min(math.ceil(placed + (high - taken) / scale - SLIVER), start + size)
    centres = np.arange(first, stop if high > low else first) + 0.5
    pixels = np.floor(taken + (centres - placed) * scale + NUDGE).clip(0, length - 1)
    return _Axis(slice(first - start, stop - start), pixels.astype(np.int64))


def _touching(band: Band, window: Window) -> list[Source]:
    x, y, width, height = band.boxes.T
    across = (x + SLIVER < window.x + window.width) & (x + width - SLIVER > window.x)
    down = (y + SLIVER < window.y + window.height) & (y + height - SLIVER > window.y)
    return [band.sources[each] for each in np.flatnonzero(across & down)]


def _around(columns: Array, rows: Array) -> Window:
    x, y = int(columns[0]), int(rows[0])
    return Window(x, y, int(columns[-1]) + 1 - x, int(rows[-1]) + 1 - y)


def _sample(image: Image, columns: Array, rows: Array, bands: list[int]) -> Pixels:
    """The pixels where these rising columns and rows cross."""
    window = _around(columns, rows)
    if window.width * window.height > max(MAX_READ, len(columns) * len(rows)):
        if window.width > window.height:
            axis, parts = -1, [_sample(image, c, rows, bands) for c in np.array_split(columns, 2)]
        else:
            axis, parts = -2, [_sample(image, columns, r, bands) for r in np.array_split(rows, 2)]
        gaps = [np.zeros(v.shape[1:], np.bool_) if gap is None else gap for v, gap in parts]
        values = np.concatenate([part.values for part in parts], axis)
        return Pixels(values, np.concatenate(gaps, axis))
    values, missing = image.read(window, bands)
    for axis, chosen in (-2, rows - window.y), (-1, columns - window.x):
        if not np.array_equal(chosen, np.arange(values.shape[axis])):
            values = values.take(chosen, axis)
            missing = None if missing is None else missing.take(chosen, axis)
    return Pixels(values, missing)


def _equal(values: Array, number: float) -> Array:
    if values.dtype.kind != "f":  # a whole number spares a comparison in float64
        is_whole = min(number % 1, -number % 1) < NEARLY_WHOLE
        return np.asarray(values == (round(number) if is_whole else number))
    with np.errstate(over="ignore"):
        return np.isnan(values) if math.isnan(number) else values == values.dtype.type(number)


def _converted(values: Array, dtype: str) -> Array:
    """As GDAL converts: to the nearest value that the type has."""
    if not np.can_cast(values.dtype, dtype) and np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values = np.nan_to_num(np.trunc(values + np.copysign(0.5, values, dtype=np.float64)))
        values = values.clip(limits.min, limits.max)
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _paint(
    band: Band, source: Source, values: Array, missing: Array | None, into: Array, covered: Array
) -> None:
    shown: Array | bool = ~missing if source.masked and missing is not None else True
    covers = shown
    if source.nodata is not None:
        is_fill = source.nodata == band.fill and source.scaling == (1, 0)
        if not is_fill or covered.any():  # else painting its nodata changes nothing
            shown = shown & ~_equal(values, source.nodata)
        # Nodata that the values still show is not marked: if it is 0, it may mean background.
        if not (is_fill or band.has_nodata):
            covers = shown
    if source.scaling != (1, 0):
        values = values * np.float64(source.scaling[0]) + source.scaling[1]
    np.copyto(into, _converted(values, band.dtype), where=shown)
    np.copyto(covered, True, where=covers)


class _Mosaic(Image):
    def __init__(self, file: InputFile, open_source: Opener) -> None:
        self._file, self._open_source, self._layout = file, open_source, read_layout(file)
        if len(file.companions) != len(self._layout.paths):
            raise ValueError(f"{file.path} was not listed with its sources.")
        self.header = self._layout.header
        self.opened: dict[int, tuple[Image, ExitStack]] = {}  # the last used comes last

    def read(self, window: Window, bands: Sequence[int] | None = None) -> Pixels:
        layout = self._layout
        chosen = layout.bands if bands is None else [layout.bands[band] for band in bands]
        values, covered = self._compose(chosen, window, are_masks=False)
        for mask in layout.masks:
            covered &= self._compose([mask], window, are_masks=True)[0][0] != 0
        return Pixels(values, None if covered.all() else ~covered)

    def prefetch(self, window: Window) -> None:
        sources = {source.file: source for source in _touching(self._layout.bands[0], window)}
        if len(sources) <= MAX_OPEN:  # or else they would be closed before they are read
            for source in sources.values():
                image, across, down = self._place(source, window)
                if len(across.pixels) and len(down.pixels):
                    image.prefetch(_around(across.pixels, down.pixels))

    def _compose(self, bands: list[Band], window: Window, are_masks: bool) -> tuple[Array, Array]:
        """The bands' values, and where any of them has a source."""
        shape, dtype = (window.height, window.width), bands[0].dtype
        values, covered = np.empty((len(bands), *shape), dtype), np.zeros(shape, np.bool_)
        values[:] = _converted(np.array([band.fill for band in bands]), dtype)[:, None, None]
        # Each band's first source, then each one's second: a file's bands are then read together.
        steps = sorted(
            (depth, number, source)
            for number, band in enumerate(bands)
            for depth, source in enumerate(_touching(band, window))
        )
        for _, group in groupby(steps, lambda step: (step[2].file, step[2].taken, step[2].placed)):
            _, numbers, sources = zip(*group, strict=True)
            image, across, down = self._place(sources[0], window)
            if not (len(across.pixels) and len(down.pixels)):
                continue
            wanted = [self._band_of(source, image, are_masks) for source in sources]
            read = sorted({max(band, 0) for band in wanted})
            planes, missing = _sample(image, across.pixels, down.pixels, read)
            part = down.part, across.part
            for number, source, band in zip(numbers, sources, wanted, strict=True):
                plane = planes[read.index(max(band, 0))]
                if band == MASK:
                    plane = _mask_of(plane, missing, image.header.nodata)
                _paint(bands[number], source, plane, missing, values[number][part], covered[part])
        return values, covered

    def _band_of(self, source: Source, image: Image, is_mask: bool) -> int:
        if source.band < image.header.bands:
            return source.band
        if is_mask:  # the source's alpha band, which an Image gives as its missing pixels
            return MASK
        raise InputError(
            f"{self._file.path} takes band {source.band + 1} of {self._layout.paths[source.file]}, "
            f"which has {image.header.bands}, besides any alpha. Build the VRT again."
        )

    def _place(self, source: Source, window: Window) -> tuple[Image, _Axis, _Axis]:
        image = self._open(source.file)
        width, height = image.header.width, image.header.height
        if source.size and source.size != (width, height):
            raise InputError(
                f"{self._layout.paths[source.file]} has {width} x {height} pixels, but "
                f"{self._file.path} expects {source.size[0]} x {source.size[1]}. "
                "Build the VRT again."
            )
        return image, _axis(source, 0, window, width), _axis(source, 1, window, height)

    def _open(self, file: int) -> Image:
        if file in self.opened:
            self.opened[file] = self.opened.pop(file)
        else:
            if len(self.opened) >= MAX_OPEN:
                self.opened.pop(next(iter(self.opened)))[1].close()
            stack = ExitStack()
            image = stack.enter_context(self._open_source(self._file.companions[file]))
            self.opened[file] = image, stack
        return self.opened[file][0]


def _mask_of(values: Array, missing: Array | None, nodata: float | None) -> Array:
    if missing is None:
        missing = np.zeros(values.shape, np.bool_) if nodata is None else _equal(values, nodata)
    return ~missing * OPAQUE
