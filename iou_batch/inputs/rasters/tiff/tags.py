"""A TIFF's directories of tags. No count or place in them is trusted."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from iou_batch.errors import InputError
from iou_batch.inputs.rasters.refusals import damaged
from iou_batch.inputs.rasters.source import Source

SUBFILE_TYPE, WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC = 254, 256, 257, 258, 259, 262
FILL_ORDER, STRIP_OFFSETS, ORIENTATION, SAMPLES, STRIP_ROWS = 266, 273, 274, 277, 278
STRIP_LENGTHS, PLANAR, PREDICTOR, COLOUR_MAP = 279, 284, 317, 320
TILE_WIDTH, TILE_HEIGHT, TILE_OFFSETS, TILE_LENGTHS = 322, 323, 324, 325
EXTRA_SAMPLES, SAMPLE_FORMAT, DEPTH = 338, 339, 32997
PIXEL_SCALE, TIE_POINTS, MATRIX = 33550, 33922, 34264
GEO_KEYS, GEO_DOUBLES, GEO_TEXT = 34735, 34736, 34737
GDAL_METADATA, GDAL_NODATA, LERC_PARAMETERS = 42112, 42113, 50674

# For each of TIFF's types, its letter in `struct` and its size.
INTEGERS = {1: ("B", 1), 3: ("H", 2), 4: ("I", 4), 16: ("Q", 8)}
INTEGERS |= {6: ("B", 1), 8: ("H", 2), 9: ("I", 4), 17: ("Q", 8)}  # signed, though none may be < 0
REALS = {11: ("f", 4), 12: ("d", 8)}
TYPES = INTEGERS | REALS | {2: ("B", 1), 7: ("B", 1)}
PER_SAMPLE = (BITS, COMPRESSION, SAMPLE_FORMAT)  # these may repeat their value for each sample

MOST_TAGS = 4096
MOST_DIRECTORIES = 256
MOST_TAG_BYTES = 2**24


class _Dialect(NamedTuple):
    order: str
    first_directory_at: int
    entry_count: struct.Struct
    entry: struct.Struct  # a tag, its type, its count, and its values or else their place
    place: struct.Struct


def _dialect(order: str, at: int, *formats: str) -> _Dialect:
    return _Dialect(order, at, *(struct.Struct(order + each) for each in formats))


DIALECTS = {
    b"II*\0": _dialect("<", 4, "H", "HHI4s", "I"),
    b"MM\0*": _dialect(">", 4, "H", "HHI4s", "I"),
    b"II+\0": _dialect("<", 8, "Q", "HHQ8s", "Q"),
    b"MM\0+": _dialect(">", 8, "Q", "HHQ8s", "Q"),
}


class Tags:
    """One directory: by default the first, which describes the image."""

    def __init__(self, source: Source, at: int | None = None) -> None:
        self.source = source
        self._dialect = DIALECTS[source.start[:4]]
        self.order, first_at, count, entry, place = self._dialect
        if at is None:
            (at,) = place.unpack(self._read(first_at, place.size))
        (entries,) = count.unpack(self._read(at, count.size))
        if not at or not 0 < entries <= MOST_TAGS:
            raise self.damaged("its list of tags is garbled or absent")
        content = self._read(at + count.size, entries * entry.size + place.size)
        # Of a tag that is given twice, libtiff takes the first.
        listed = reversed([*entry.iter_unpack(content[: -place.size])])
        self.entries: dict[int, tuple[int, int, int, bytes]] = {each[0]: each for each in listed}
        (self._next,) = place.unpack(content[-place.size :])

    def damaged(self, reason: str) -> InputError:
        return damaged(self.source.path, "GTiff", reason)

    def later_directories(self) -> Iterator["Tags"]:
        tags = self
        for _ in range(MOST_DIRECTORIES):
            if not tags._next:
                return
            yield (tags := Tags(self.source, tags._next))
        raise self.damaged("its list of images has no end")

    def count(self, tag: int) -> int:
        return self.entries[tag][2] if tag in self.entries else 0

    def integer(self, tag: int, default: int = 0) -> int:
        """A tag's first value."""
        if (entry := self.entries.get(tag)) is None:
            return default
        if entry[1] == 3 and entry[2] == 1 and self.order == "<":  # nearly always: 4 times as fast
            return entry[3][0] | entry[3][1] << 8
        if entry[2] != 1 and tag not in PER_SAMPLE:  # libtiff would go on without the tag
            raise self.damaged(f"its tag {tag} is garbled")
        return self.integers(tag, 0, 1)[0]

    def integers(self, tag: int, first: int = 0, count: int | None = None) -> tuple[int, ...]:
        return self._numbers(tag, INTEGERS, first, count)

    def reals(self, tag: int) -> tuple[float, ...]:
        return self._numbers(tag, REALS, 0, None)

    def value_size(self, tag: int) -> int:
        """In bytes; 0 if the tag is absent or of no known type."""
        return TYPES.get(self.entries[tag][1], ("", 0))[1] if tag in self.entries else 0

    def text(self, tag: int) -> bytes:
        if self.value_size(tag) > 1:
            raise self.damaged(f"its tag {tag} is garbled")
        return self.content(tag)

    def content(self, tag: int, first: int = 0, count: int | None = None) -> bytes:
        """The bytes of a tag's values, or of some of them. An absent tag has none."""
        if (entry := self.entries.get(tag)) is None:
            return b""
        _, kind, total, held = entry
        size = TYPES[kind][1] if kind in TYPES else 0
        count = total if count is None else count
        if not size or first + count > total or count * size > MOST_TAG_BYTES:
            raise self.damaged(f"its tag {tag} is garbled")
        if total * size <= len(held):
            return held[first * size : (first + count) * size]
        (at,) = self._dialect.place.unpack(held)
        if at + total * size > self.source.size:
            raise self.damaged(f"its tag {tag} lies past its end")
        return self.source.read(at + first * size, count * size)

    def _numbers(
        self, tag: int, types: dict[int, tuple[str, int]], first: int, count: int | None
    ) -> tuple[Any, ...]:
        if (entry := self.entries.get(tag)) is None:
            return ()
        if entry[1] not in types:
            raise self.damaged(f"its tag {tag} is garbled")
        letter, size = types[entry[1]]
        content = self.content(tag, first, count)
        return struct.unpack(f"{self.order}{len(content) // size}{letter}", content)

    def _read(self, at: int, length: int) -> bytes:
        if at + length > self.source.size:
            raise self.damaged("its tags lie past its end")
        return self.source.read(at, length)
