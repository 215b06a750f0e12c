"""A picture's colours, and their encoding as PNG or JPEG."""

import struct
import zlib

import cv2
import numpy as np

from iou_batch.kernels.compiler import Array
from iou_batch.pages.palette import BACKDROP, BRIGHTNESS, INKS, LEFT_OUT, NOTHING, SATURATION
from iou_batch.pages.pictures import Picture

PNG_WITH_PALETTE = 3
JPEG_QUALITIES = (82, 65, 45)
_FILLS = [(0, 0, 0, 0), *((*ink.rgb, round(255 * ink.opacity)) for ink in INKS.values())]
_LINES = [(0, 0, 0, 0), *((*ink.rgb, 255) for ink in INKS.values())]
_RGBA = np.array([*_FILLS, *_LINES], np.uint8)


def markings_png(picture: Picture) -> bytes:
    """The fills and outlines, to lay over the image.

    With a palette, which OpenCV cannot write, a crowded tile takes under half the bytes.
    """
    codes = _codes(picture)
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", *codes.shape[::-1], 8, PNG_WITH_PALETTE),
        b"PLTE": _RGBA[:, :3].tobytes(),
        b"tRNS": _RGBA[:, 3].tobytes(),
        b"IDAT": zlib.compress(
            np.pad(codes, ((0, 0), (1, 0))).tobytes()
        ),  # rows start with filter 0
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)
        for name, data in chunks.items()
    )


def marked_image(picture: Picture) -> Array:
    over = _RGBA.take(_codes(picture), axis=0)
    opacity = over[..., 3:] / np.float32(255)
    under = _background(picture, BACKDROP)
    if picture.image is not None:
        grey = cv2.cvtColor(under, cv2.COLOR_RGB2GRAY)[..., None]
        under = (under * SATURATION + grey * (1 - SATURATION)) * BRIGHTNESS
    mixed = over[..., :3] * opacity + under * (1 - opacity)
    rounded: Array = np.rint(mixed).astype(np.uint8)
    return rounded


def cutouts(picture: Picture) -> list[Array]:
    """The image through the truth's stencil, and through the predictions'."""
    image, scored = _background(picture, (255, 255, 255)), picture.fills != LEFT_OUT
    return [image * (side.filled(picture.canvas) & scored)[..., None] for side in picture.stencils]


def inks_used(picture: Picture) -> set[int]:
    return {ink for ink in INKS if (picture.fills == ink).any() or (picture.lines == ink).any()}


def as_png(pixels: Array) -> bytes:
    options = [cv2.IMWRITE_PNG_COMPRESSION, 4]
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def as_jpeg(pixels: Array, most_bytes: float = np.inf) -> bytes:
    """As good as fits: first coarser, and then smaller."""
    blue_first = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    for quality in JPEG_QUALITIES:
        content = cv2.imencode(".jpg", blue_first, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        if len(content) <= most_bytes:
            return content.tobytes()
    smaller = cv2.resize(pixels, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    return as_jpeg(smaller, most_bytes)


def _codes(picture: Picture) -> Array:
    return np.where(picture.lines == NOTHING, picture.fills, picture.lines + len(_FILLS))


def _background(picture: Picture, blank: tuple[int, int, int]) -> Array:
    width, height = picture.canvas.width, picture.canvas.height
    if picture.image is None:
        return np.full((height, width, 3), blank, np.uint8)
    return cv2.resize(picture.image, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
