"""One run's files: its tables, its plan, its manifest, and what lets work be reused."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from iou_batch.outputs.manifest import Manifest, parse_manifest
from iou_batch.outputs.parquet_writing import parquet_bytes
from iou_batch.outputs.seals import Damaged, Seal, Seals, checksum_of
from iou_batch.storage.files import PARTIAL_SUFFIX, Entry, Files, concurrently, is_remote

RUNS, HISTORY = "runs", "history"
MANIFEST = "manifest.json"
REPORT = "report.html"  # made on request, once the run is finished
ZONES = "plan/zones.parquet"  # their values, and rough outlines for a map
WORK = "work/"
REUSE = "reuse/"  # what a later run may take up; no result needs it
PART_TABLES = ("tiles", "objects", "problems")
WHOLE_TABLES = (
    "summary",
    "groups",
    "group_totals",
    "curves",
    "confusion",
    "sizes",
    "errors",
    "thresholds",
)
_WRITTEN_BY_A_RUN = re.compile(
    r"(work/(replacement|trial)-[0-9a-f]{8}/)?("
    rf"manifest\.json|report\.html|({'|'.join(WHOLE_TABLES)})\.parquet"
    rf"|({'|'.join(PART_TABLES)})/(part-\d+|plan)\.parquet"
    r"|plan/(plan\.json|(tiles|extents|overlaps|fences|zones|joins-\d+)\.parquet)"
    r"|reuse/[\w-]+\.(checkpoint|arrays|ranks|memo)"
    r"|work/[\w/-]+\.(checkpoint|arrays|npz|ranks|arrows|probe)"
    rf"|(.*/)?\.[^/]+\.[0-9a-f]{{8}}{re.escape(PARTIAL_SUFFIX)})"
)

Content: TypeAlias = pa.Table | bytes | memoryview


def part_name(table: str, batch: int) -> str:
    return f"{table}/part-{batch:06d}.parquet"


def run_path(output: str, run: str) -> str:
    return f"{output}/{RUNS}/{run}"


def is_written_by_a_run(name: str) -> bool:
    return bool(_WRITTEN_BY_A_RUN.fullmatch(name))


class RunFolder:
    """Names are relative to the folder. Files under the `unwanted` names are not kept."""

    def __init__(self, files: Files, path: str, unwanted: tuple[str, ...] = ()) -> None:
        self.files, self.path, self.unwanted = files, path, unwanted

    @property
    def remote(self) -> bool:
        return is_remote(self.path)

    def write(self, name: str, content: Content) -> Seal:
        if isinstance(content, pa.Table):
            content = memoryview(parquet_bytes(content))
        wanted = not name.startswith(self.unwanted)
        etag = self.files.write(f"{self.path}/{name}", content) if wanted else None
        return Seal(len(content), checksum_of(content), etag)

    def write_all(self, contents: Mapping[str, Content]) -> Seals:
        seals = concurrently(lambda item: self.write(*item), contents.items(), remote=self.remote)
        return dict(zip(contents, seals, strict=True))

    def copy(self, source: "RunFolder", old_name: str, name: str, seal: Seal) -> Seal:
        """From another run of the same output. It raises Damaged unless the seal holds."""
        path, target = f"{source.path}/{old_name}", f"{self.path}/{name}"
        etag = self.files.copy(path, seal.etag, target) if seal.etag else None
        if etag is None:
            etag = self.files.write(target, source.read(old_name, seal))
        return Seal(seal.size, seal.checksum, etag)

    def read(self, name: str, seal: Seal | None = None) -> bytes:
        content = self.files.read(f"{self.path}/{name}")
        if seal and not seal.fits(content):
            raise Damaged(f"{self.path}/{name} is damaged. Run the job again.")
        return content

    def read_range(self, name: str, start: int, end: int) -> bytes:
        content = self.files.read(f"{self.path}/{name}", start, end)
        if len(content) != end - start:
            raise Damaged(f"{self.path}/{name} is cut short. Run the job again.")
        return content

    def read_table(
        self, name: str, seal: Seal | None = None, columns: list[str] | None = None
    ) -> pa.Table:
        # No threads: one of Arrow's that still holds Python's bytes at exit aborts the process.
        file = pq.ParquetFile(pa.BufferReader(self.read(name, seal)), pre_buffer=False)
        return file.read(columns, use_threads=False)

    def entries(self) -> dict[str, Entry]:
        return {e.path[len(self.path) + 1 :]: e for e in self.files.list_files(self.path)}

    def names(self) -> set[str]:
        return set(self.entries())

    def missing(self, seals: Seals) -> set[str]:
        """The files that a listing shows to be gone, or of another size."""
        sizes = {name: entry.size for name, entry in self.entries().items()}
        return {name for name, seal in seals.items() if sizes.get(name) != seal.size}

    def damaged(self, seals: Seals) -> set[str]:
        """The files that are gone, or are not what was written."""
        entries = self.entries()

        def holds(name: str) -> bool:
            if name not in entries or entries[name].size != seals[name].size:
                return False
            with suppress(FileNotFoundError):
                return entries[name].version == seals[name].etag or seals[name].fits(
                    self.read(name)
                )
            return False

        verdicts = concurrently(holds, seals, remote=self.remote)
        return {name for name, whole in zip(seals, verdicts, strict=True) if not whole}

    def delete(self, names: Iterable[str]) -> None:
        """Never a file that a run did not write."""
        ours = [name for name in names if is_written_by_a_run(name)]
        if not ours:
            return
        if MANIFEST in ours:  # first, so that it never stands over missing parts
            self.files.delete([f"{self.path}/{MANIFEST}"])
        self.files.delete(f"{self.path}/{name}" for name in ours)
        self.files.prune(self.path)

    def manifest(self) -> Manifest | None:
        with suppress(FileNotFoundError):
            return parse_manifest(self.read(MANIFEST), f"{self.path}/{MANIFEST}")
        return None


class MemoryFolder(RunFolder):
    """For a run that keeps nothing on disk. Tables stay tables, so nothing has a real seal."""

    def __init__(self, files: Files, unwanted: tuple[str, ...] = ()) -> None:
        super().__init__(files, "", unwanted)
        self._contents: dict[str, Content] = {}

    def write(self, name: str, content: Content) -> Seal:
        if not name.startswith(self.unwanted):
            self._contents[name] = content
        return Seal(0, "")

    def read(self, name: str, seal: Seal | None = None) -> bytes:
        return bytes(self._get(name))

    def read_range(self, name: str, start: int, end: int) -> bytes:
        return bytes(self._get(name)[start:end])

    def read_table(
        self, name: str, seal: Seal | None = None, columns: list[str] | None = None
    ) -> pa.Table:
        table: pa.Table = self._get(name)
        for index, field in enumerate(table.schema):
            if pa.types.is_dictionary(field.type):
                table = table.set_column(index, field.name, table[index].cast(pa.string()))
        return table.select(columns) if columns else table

    def entries(self) -> dict[str, Entry]:
        return {name: Entry(name, 0, "", 0) for name in list(self._contents)}

    def missing(self, seals: Seals) -> set[str]:
        return set()

    def damaged(self, seals: Seals) -> set[str]:
        return set()

    def delete(self, names: Iterable[str]) -> None:
        for name in list(names):
            self._contents.pop(name, None)

    def _get(self, name: str) -> Content:
        if name not in self._contents:
            raise FileNotFoundError(name)
        return self._contents[name]
