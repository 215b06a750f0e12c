"""Mutations that know PNG and TIFF well enough to get past their checksums."""

import struct
import zlib
from contextlib import suppress

from tests.fuzz.mutations import extreme, of_bytes, of_sequence, of_text

ODD_CHUNKS = [
    (b"tRNS", b"\0"),
    (b"tRNS", b"\0\1"),
    (b"PLTE", b"abc"),
    (b"IDAT", b""),
    (b"IEND", b""),
]
IHDR_FIELDS = ((0, 4), (4, 4), (8, 1), (9, 1), (12, 1))
TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 11: 4, 12: 8, 16: 8}
TEXT = 2
TAGS = (254, 258, 259, 262, 266, 274, 277, 278, 284, 317, 320, 322, 338, 339, 34264, 42112, 42113)
CODES = (1, 2, 3, 5, 8, 16, 32, 64, 1025, 2048, 3072, 3076, 4326, 9002, 32767, 32773, 34887, 50000)
BLOCK_TAGS = ((273, 279), (324, 325))  # offsets and lengths


def of_stream(rng, stream):
    with suppress(zlib.error):
        if rng.random() < 0.7:
            return zlib.compress(of_bytes(rng, zlib.decompress(stream)), rng.choice([0, 1, 9]))
    return of_bytes(rng, stream)


def of_png(rng, content):
    chunks, at = [], 8
    while at + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        chunks.append((kind, content[at + 8 : at + 8 + length]))
        at += 12 + length
    if not chunks or rng.random() < 0.1:
        return of_bytes(rng, content)
    kind, data = chunks[index := rng.randrange(len(chunks))]
    if kind == b"IHDR":
        at, size = rng.choice(IHDR_FIELDS)
        number = rng.choice(
            [rng.randrange(9), extreme(rng, size, int.from_bytes(data[at:][:size]))]
        )
        chunks[index] = kind, data[:at] + number.to_bytes(size) + data[at + size :]
    elif kind == b"IEND":
        chunks = of_sequence(rng, chunks, ODD_CHUNKS)
    else:
        chunks[index] = kind, (of_stream if kind == b"IDAT" else of_bytes)(rng, data)
    return content[:8] + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
        for kind, data in chunks
    )


class _Tiff:
    """The first directory's fields, each as its place and size."""

    def __init__(self, content):
        self.content, self.order = bytearray(content), "little" if content[0] == ord("I") else "big"
        self.word = 8 if b"+" in content[:4] else 4
        start, count_size = self.get(self.word, self.word), 8 if self.word == 8 else 2
        count, step = min(self.get(start, count_size), 40), 4 + 2 * self.word
        places = range(start + count_size, start + count_size + count * step, step)
        self.entries = {self.get(at, 2): at for at in places}
        self.next_directory = places.stop, self.word

    def get(self, at, size):
        return int.from_bytes(self.content[at : at + size], self.order)

    def set(self, at, size, number):
        self.content[at : at + size] = (number % 256**size).to_bytes(size, self.order)

    def values(self, tag):
        at = self.entries[tag]
        size, count = TYPE_SIZES.get(self.get(at + 2, 2), 1), self.get(at + 4, self.word)
        first = at + 4 + self.word
        first = first if size * count <= self.word else self.get(first, self.word)
        return [(first + n * size, size) for n in range(min(count, 1000))]


def of_tiff(rng, content):
    with suppress(LookupError, OverflowError):  # an earlier mutation broke the directory
        if rng.random() < 0.9:
            tiff = _Tiff(content)
            rng.choice([_change_entry, _change_value, _change_value, _change_block])(rng, tiff)
            return bytes(tiff.content)
    return of_bytes(rng, content)


def _change_entry(rng, tiff):
    at, word = rng.choice(list(tiff.entries.values())), tiff.word
    count, place = (at + 4, word), (at + 4 + word, word)
    field = rng.choice([count, place, tiff.next_directory])
    garbled = extreme(rng, word, tiff.get(*field))
    tiff.set(
        *rng.choice([(at, 2, rng.choice(TAGS)), (at + 2, 2, rng.randrange(19)), (*field, garbled)])
    )


def _change_value(rng, tiff):
    values = tiff.values(tag := rng.choice(list(tiff.entries)))
    at, size = rng.choice(values)
    if tiff.get(tiff.entries[tag] + 2, 2) == TEXT:
        own = slice(values[0][0], values[0][0] + len(values))
        text = of_text(rng, bytes(tiff.content[own]).rstrip(b"\0"))
        tiff.content[own] = text[: len(values) - 1].ljust(len(values), b"\0")
    else:
        near = tiff.get(at, size)
        tiff.set(
            at, size, rng.choice([rng.choice(CODES), extreme(rng, size, near), near ^ 1 << 63])
        )


def _change_block(rng, tiff):
    offsets, lengths = map(tiff.values, BLOCK_TAGS[BLOCK_TAGS[1][0] in tiff.entries])
    offset, length = rng.choice(list(zip(offsets, lengths, strict=False)))
    block = of_stream(rng, bytes(tiff.content[tiff.get(*offset) :][: tiff.get(*length)]))
    tiff.set(*offset, len(tiff.content))
    tiff.set(*length, len(block))
    tiff.content += block
