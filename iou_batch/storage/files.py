"""One small interface over every kind of storage, with failures put in users' words."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from iou_batch.errors import RunError
from iou_batch.job.settings import Storage
from iou_batch.storage.backend import Backend, backend_for, is_remote
from iou_batch.storage.concurrency import REQUESTS_IN_FLIGHT, concurrently
from iou_batch.storage.entry import Entry, changed
from iou_batch.storage.local import PARTIAL_SUFFIX

__all__ = [
    "PARTIAL_SUFFIX",
    "REQUESTS_IN_FLIGHT",
    "Entry",
    "Files",
    "changed",
    "concurrently",
    "is_remote",
]


@dataclass(frozen=True)
class Files:
    """Access to absolute local paths and URLs. It holds settings, never credentials.

    A missing file raises FileNotFoundError; every other failure is an IouBatchError.
    """

    settings: Storage

    @contextmanager
    def reaching(self, path: str, action: str = "read") -> Iterator[Backend]:
        """Gives the path's backend, and explains the failures of the enclosed requests."""
        backend = backend_for(path, self.settings)
        try:
            yield backend
        except Exception as error:
            if explained := backend.explain(error, path, action):
                raise explained from None
            if isinstance(error, OSError) and error.errno and type(error) is not FileNotFoundError:
                raise RunError(f"Cannot {action} {path}: {error.strerror}.") from None
            raise

    def entry(self, path: str) -> Entry | None:
        """The file at this path; None for a folder or for nothing."""
        with self.reaching(path) as backend:
            return backend.entry(path)

    def list_files(self, folder: str, *, deep: bool = True) -> list[Entry]:
        """The files under a folder, sorted by path. A missing folder has none."""
        with suppress(FileNotFoundError), self.reaching(folder, "list") as backend:
            return sorted(backend.list_files(folder, deep))
        return []

    def list_folders(self, folder: str) -> list[str]:
        """The names of the folders directly inside a folder."""
        with suppress(FileNotFoundError), self.reaching(folder, "list") as backend:
            return sorted(backend.list_folders(folder))
        return []

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        with self.reaching(path) as backend:
            return backend.read(path, start, end)

    def open(self, entry: Entry, **options: Any) -> BinaryIO:
        """On S3, reading fails once the key is no longer this version."""
        with self.reaching(entry.path) as backend:
            return backend.open(entry, **options)

    def write(self, path: str, content: bytes | memoryview, *, durable: bool = False) -> str | None:
        """Write a file whole or not at all; if `durable`, even across a power cut.

        Returns the version that a listing now shows, if that vouches for the content. S3's ETag
        does. A local file's times do not, since they can reach the disk before its bytes.
        """
        with self.reaching(path, "write") as backend:
            return backend.write(path, content, durable)

    def move(self, source: str, target: str) -> None:
        """Replace `target` in one step, within one kind of storage. S3 copies and then deletes,
        so a failure there can leave both; and it copies at most 5 GB."""
        with self.reaching(source, "move") as backend:
            backend.move(source, target)

    def copy(self, source: str, version: str, target: str) -> str | None:
        """Have the storage itself copy a file, if it is still that version. Returns what `write`
        does; or None if it made no copy."""
        with self.reaching(target, "write") as backend:
            return backend.copy(source, version, target)

    def delete(self, paths: Iterable[str]) -> None:
        """Delete these files, where they still exist. No path is taken as a pattern."""

        def delete_one(path: str) -> None:
            with suppress(FileNotFoundError), self.reaching(path, "delete") as backend:
                backend.delete(path)

        doomed = list(paths)
        concurrently(delete_one, doomed, remote=any(map(is_remote, doomed)))

    def check_writable(self, folder: str) -> None:
        """As far as can be told without writing: on S3, only that the folder can be listed."""
        with self.reaching(folder, "list") as backend:
            backend.check_writable(folder)

    def first_missing_folder(self, folder: str) -> str | None:
        """The topmost folder that writing in this one would make; None if it would make none."""
        return backend_for(folder, self.settings).first_missing_folder(folder)

    def prune(self, folder: str) -> None:
        """Remove the empty folders at and under this one."""
        backend_for(folder, self.settings).prune(folder)
