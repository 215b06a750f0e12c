"""The files of an output's history/ folder.

A record's name starts with its date and start time. So a listing alone gives their order, and
attempts that overlap never write the same file. An empty file beside a record accepts its run.
"""

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec
import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.metrics.columns import COUNTS
from iou_batch.outputs.manifest import check_format_is_known, check_format_version
from iou_batch.outputs.run_folder import HISTORY
from iou_batch.outputs.seals import Damaged, check_sealed_json, sealed_bytes, sealed_json, unsealed
from iou_batch.storage.files import Entry, Files, concurrently, is_remote
from iou_batch.tracking.record import RUN_ID, PastRecord, Record

ACCEPTED = ".accepted"
# Copies of the records, so that one request fetches thousands. The listing says which still stand.
COPIES = "copies.bin"
MOST_UNCOPIED = 16
_RECORD_NAME = re.compile(
    rf"(?P<date>\d{{4}}-\d\d-\d\d)_\d{{8}}T\d{{12}}Z_(?P<run>{RUN_ID.pattern})_[0-9a-f]{{4}}\.json"
)

_Count = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]  # that a float holds too
_Copies = dict[str, tuple[str, bytes]]  # by a record's name: its file's version, and its content


class RecordFile(NamedTuple):
    entry: Entry
    name: str
    date: str
    run: str
    accepted: bool


class RecordFiles(NamedTuple):
    files: Files
    output: str

    @property
    def folder(self) -> str:
        return f"{self.output}/{HISTORY}"

    def write(self, record: Record) -> None:
        start = f"{record.started:%Y%m%dT%H%M%S%f}Z"
        name = f"{record.date}_{start}_{record.run}_{secrets.token_hex(2)}.json"
        # Unlike a run's files, a record that a power cut damaged could not be made again.
        content = sealed_json(record, indent=-1) + b"\n"
        self.files.write(f"{self.folder}/{name}", content, durable=True)

    def accept(self, file: RecordFile) -> None:
        self.files.write(file.entry.path + ACCEPTED, b"", durable=True)

    def listed(self) -> list[RecordFile]:
        """Oldest first, by date and then start time."""
        entries = self.files.list_files(self.folder, deep=False)
        named = {entry.path[len(self.folder) + 1 :]: entry for entry in entries}
        return [
            RecordFile(entry, name, match["date"], match["run"], name + ACCEPTED in named)
            for name, entry in named.items()
            if (match := _RECORD_NAME.fullmatch(name))
        ]

    def read(self, listed: Sequence[RecordFile], *, keep_copies: bool = False) -> list[PastRecord]:
        copies = self._copies() if len(listed) > MOST_UNCOPIED else {}
        uncopied = [f for f in listed if copies.get(f.name, ("",))[0] != f.entry.version]
        contents = concurrently(self._checked, uncopied, remote=is_remote(self.output))
        copies |= {f.name: (f.entry.version, c) for f, c in zip(uncopied, contents, strict=True)}
        if keep_copies and len(uncopied) > MOST_UNCOPIED:
            content = msgspec.msgpack.encode({file.name: copies[file.name] for file in listed})
            packed = len(content).to_bytes(8) + pa.compress(content, "zstd", asbytes=True)
            self.files.write(f"{self.folder}/{COPIES}", sealed_bytes(packed))
        return [_decoded(file, copies[file.name][1]) for file in listed]

    def _copies(self) -> _Copies:
        with suppress(FileNotFoundError, Damaged):
            packed = unsealed(self.files.read(f"{self.folder}/{COPIES}"))
            content = pa.decompress(packed[8:], int.from_bytes(packed[:8]), "zstd", asbytes=True)
            return msgspec.msgpack.decode(content, type=_Copies)
        return {}

    def _checked(self, file: RecordFile) -> bytes:
        content = self.files.read(file.entry.path)
        try:
            check_format_version(content, file.entry.path)
            fields = msgspec.json.decode(content)
            if fields["format_version"] > 1 or "checksum" in fields:
                check_sealed_json(fields)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, Damaged) as error:
            raise _damaged(file, error) from None
        return content


def _decoded(file: RecordFile, content: bytes) -> PastRecord:
    try:
        record = msgspec.json.decode(content, type=PastRecord)
        # The first format has no checksum, so a record of it may hold anything.
        msgspec.convert([record.tiles, *map(record.overall.get, COUNTS)], list[_Count | None])
        msgspec.convert(record.overall, dict[str, _Count | float | None])
    except msgspec.DecodeError as error:
        raise _damaged(file, error) from None
    check_format_is_known(record.format_version, file.entry.path)
    return msgspec.structs.replace(record, accepted=True) if file.accepted else record


def _damaged(file: RecordFile, error: Exception) -> InputError:
    return InputError(f"{file.entry.path} is damaged ({error}). Delete that file.")
