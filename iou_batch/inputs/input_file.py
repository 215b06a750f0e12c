"""One input, pinned to the version that the run saw when it listed its inputs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, BinaryIO

from iou_batch.outputs.memo import key_of
from iou_batch.storage.files import Entry, Files, changed, is_remote
from iou_batch.storage.local import read_if_unchanged

MOST_BYTES_REMEMBERED = 1 << 20
# Opening a small local file is nearly all Python, so two threads would only pass the GIL about.
ONE_AT_A_TIME = threading.Lock()
GZIP_RATIO = 6
GZIP = (".gz", ".gzip")
# pandas' manual names a Parquet file after the codec inside it, as in a.parquet.gzip.
CODECS = (".snappy", ".zst", ".zstd", ".br", ".brotli", ".lz4")


def split_name(path: str) -> tuple[str, str]:
    """The stem, and the suffix in lower case. Neither has the ending of a compression."""
    name = path.rpartition("/")[2]
    if (dot := name.rfind(".")) <= 0:
        return name, ""
    stem, suffix = name[:dot], name[dot:].lower()
    if suffix in GZIP or suffix in CODECS:
        inner = split_name(stem)
        return inner if inner[1] == ".parquet" or (inner[1] and suffix in GZIP) else (stem, suffix)
    return stem, suffix


@dataclass(frozen=True)
class InputFile:
    entry: Entry
    files: Files
    # Whether a folder or a glob gave it, so that its name may be a tile's id.
    in_folder: bool = False
    # The key=value folders above it, and its pattern's keys.
    partitions: tuple[tuple[str, str | None], ...] = ()
    # Files read along with it: a Shapefile's .dbf, .shx, .prj and .cpg, a GeoPackage's -wal, or
    # a VRT's sources.
    companions: tuple["InputFile", ...] = ()
    # An Arrow table given in place of a file.
    table: Any = field(default=None, compare=False)
    # What {tile} matched in its pattern; empty if the pattern's keys alone tell its files apart.
    tile: str | None = None
    # Its pattern's other names, in alphabetical order. Their values are among the partitions.
    keys: tuple[str, ...] = ()
    # As the job says, or as listing found, where the suffix does not tell.
    format: str | None = None

    @property
    def path(self) -> str:
        return self.entry.path

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its version, and of all that its listing said about it."""
        told = self.in_folder, self.partitions, self.tile, self.keys, self.format
        others = [each.fingerprint for each in self.companions]
        return key_of([self.entry[:3], told, others])

    @cached_property
    def stem(self) -> str:
        return split_name(self.path)[0]

    @property
    def key_values(self) -> list[str]:
        return [str(dict(self.partitions)[key]) for key in self.keys]

    @cached_property
    def tile_name(self) -> str:
        """The id of its tile, if it stands for one: "paris/0001" by a pattern, or else its stem."""
        own = self.stem if self.tile is None else self.tile
        return "/".join([*self.key_values, own] if own else self.key_values)

    @cached_property
    def suffix(self) -> str:
        return split_name(self.path)[1]

    @property
    def is_gzipped(self) -> bool:
        return self.path[-5:].lower().endswith(GZIP)

    @property
    def weight(self) -> int:
        """Its size, or a guess at that of what it holds."""
        return self.entry.size * (GZIP_RATIO if self.is_gzipped else 1)

    @contextmanager
    def open(self, **options: Any) -> Iterator[BinaryIO]:
        """The file, for reading. It raises RunError if this is no longer the listed version."""
        try:
            with self.files.reaching(self.path), self.files.open(self.entry, **options) as file:
                try:
                    yield file
                finally:
                    self.check_local()
        except FileNotFoundError:
            raise changed(self.path) from None

    def read(self) -> bytes:
        small = is_remote(self.path) and self.entry.size <= MOST_BYTES_REMEMBERED
        return (_read_or_recall if small else _read)(self)

    def check_local(self) -> None:
        """Call after reading: a local file can change under an open handle."""
        if self.table is None and not is_remote(self.path):
            now = self.files.entry(self.path)
            if now is None or not now.looks_like(self.entry):
                raise changed(self.path)


def _read(file: InputFile) -> bytes:
    if (content := read_if_unchanged(file.entry)) is not None:
        return content
    with file.open() as stream:
        return stream.read()


# A side's first file is read to learn its kind, to be scored, and in the check at the end.
_read_or_recall = lru_cache(maxsize=8)(_read)
