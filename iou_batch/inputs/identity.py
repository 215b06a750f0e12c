"""What makes two runs the same run: the job, the product's version and each input's version."""

import hashlib
import io
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import xxhash

from iou_batch.inputs.input_file import InputFile
from iou_batch.job.job import Job
from iou_batch.job.settings import INPUTS
from iou_batch.outputs.manifest import InputRecord, Manifest
from iou_batch.storage.files import Entry
from iou_batch.version import __version__

BEARS_ON_NO_SCORE = ("name", "output", "cluster", "storage", "schedule", "gates", "overridden")
FILES_IN_THE_MANIFEST = 100

Stamp = tuple[str, int, str]  # path, size and version
FilesByInput = Mapping[str, Sequence[InputFile]]


def short_hash(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def stamp_of(file: InputFile) -> Stamp:
    return file.entry.path, file.entry.size, file.entry.version


def digest_of(files: FilesByInput) -> str:
    return short_hash({name: list(map(stamp_of, each)) for name, each in files.items()})


def settings_that_score(job: Job) -> dict[str, Any]:
    settings = {k: v for k, v in msgspec.to_builtins(job).items() if k not in BEARS_ON_NO_SCORE}
    for section in INPUTS:
        del settings[section]["storage"]
    return settings


def run_id_of(job: Job, digest: str) -> str:
    return short_hash([settings_that_score(job), __version__, digest])


def records_of(files: FilesByInput) -> dict[str, InputRecord]:
    return {
        name: InputRecord(
            len(each),
            sum(file.entry.size for file in each),
            list(map(stamp_of, each[:FILES_IN_THE_MANIFEST])),
        )
        for name, each in files.items()
    }


def are_those_of(files: FilesByInput, manifest: Manifest) -> bool:
    """Whether these are the very files that a run scored."""
    if (is_same := digest_of(files) == manifest.inputs_digest) or manifest.format_version > 1:
        return is_same
    # Early runs of format 1 kept only the first part of a local file's version: its time of
    # modification.
    stamps = {
        name: [
            (path, size, version.partition(":")[0]) for path, size, version in map(stamp_of, each)
        ]
        for name, each in files.items()
    }
    return short_hash(stamps) == manifest.inputs_digest


def entry_of_table(name: str, table: pa.Table, *, hashed: bool) -> Entry:
    """A table in memory, as a file in the current folder, where the paths inside it then start."""
    sink = _Hashing()
    if hashed:
        # A whole stream, since a record batch alone lacks the words of its categorical columns.
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return Entry(os.path.abspath(f"<{name}>"), table.nbytes, sink.hash.hexdigest(), 0)


def is_in_memory(path: str) -> bool:
    return os.path.basename(path) in [f"<{name}>" for name in INPUTS]


class _Hashing(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self.hash.update(content)
        return len(content)
