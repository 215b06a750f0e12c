"""One small interface over local disk and S3, with failures put in users' words."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

import fsspec

from iou_batch.errors import RunError
from iou_batch.job.settings import Storage

REQUESTS_IN_FLIGHT = 32
PARTIAL_SUFFIX = ".partial"

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Entry(NamedTuple):
    """A file as a listing shows it."""

    path: str
    size: int
    version: str  # the ETag, or the time of the last change
    modified: float  # seconds since 1970


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def concurrently(
    function: Callable[[Item], Outcome], items: Iterable[Item], *, remote: bool
) -> list[Outcome]:
    """Map in order, with many requests in flight where each waits on the network."""
    work = list(items)
    if not remote or len(work) < 2:
        return [function(item) for item in work]
    with ThreadPoolExecutor(REQUESTS_IN_FLIGHT) as pool:
        return list(pool.map(function, work))


@dataclass(frozen=True)
class Files:
    """Access to absolute local paths and s3:// URLs. It holds settings, never credentials.

    A missing file raises FileNotFoundError; every other failure is an IouBatchError.
    """

    settings: Storage

    def filesystem(self, path: str) -> Any:
        if is_remote(path):
            from iou_batch.storage.s3 import connect

            return connect(self.settings)
        return fsspec.filesystem("file")

    @contextmanager
    def reaching(self, path: str, action: str = "read") -> Iterator[Any]:
        """The path's filesystem, with the failures of the enclosed requests explained."""
        try:
            yield self.filesystem(path)
        except Exception as error:
            if is_remote(path):
                from iou_batch.storage.s3 import explain

                if explained := explain(error, path, action):
                    raise explained from None
            if isinstance(error, OSError) and error.errno and type(error) is not FileNotFoundError:
                raise RunError(f"Cannot {action} {path}: {error.strerror}.") from None
            raise

    def entry(self, path: str) -> Entry | None:
        """The file at this path; None for a folder or for nothing."""
        try:
            with self.reaching(path) as fs:
                try:
                    info = fs.info(path)
                except NotADirectoryError:
                    return None
        except FileNotFoundError:
            return None
        return None if info["type"] == "directory" else entry_of(path, info)

    def list_files(self, folder: str, *, deep: bool = True) -> list[Entry]:
        """The files under a folder, sorted by path. A missing folder has none."""
        with suppress(FileNotFoundError), self.reaching(folder, "list") as fs:
            if not is_remote(folder):
                return sorted(_local_files(folder, deep))
            listed = fs.find(folder, detail=True).values() if deep else fs.ls(folder, detail=True)
            found = (entry_of(f"s3://{i['name']}", i) for i in listed if i["type"] == "file")
            return sorted(e for e in found if e.path.startswith(f"{folder}/") and e.path[-1] != "/")
        return []

    def list_folders(self, folder: str) -> list[str]:
        """The names of the folders directly inside a folder."""
        with suppress(FileNotFoundError), self.reaching(folder, "list") as fs:
            inside = (i["name"] for i in fs.ls(folder, detail=True) if i["type"] == "directory")
            return sorted(name.rstrip("/").rpartition("/")[2] for name in inside)
        return []

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        with self.reaching(path) as fs:
            return cast(bytes, fs.cat_file(path, start=start, end=end))

    def open(self, path: str, **options: Any) -> BinaryIO:
        with self.reaching(path) as fs:
            return cast(BinaryIO, fs.open(path, "rb", **options))

    def write(self, path: str, content: bytes | memoryview) -> None:
        """Write a file whole or not at all."""
        try:
            with self.reaching(path, "write") as fs:
                if is_remote(path):
                    fs.pipe_file(path, bytes(content))
                else:
                    _write_local(path, content)
        except FileNotFoundError:
            raise RunError(f"Cannot write {path}: its folder was removed.") from None

    def check_writable(self, folder: str) -> None:
        """As far as can be told without writing: on S3, only that the bucket can be listed."""
        if is_remote(folder):
            self.list_files(folder, deep=False)
            return
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
            raise RunError(f"Cannot write in {folder}: it is not a folder that may be written.")

    def delete(self, paths: Iterable[str]) -> None:
        """Delete these files, where they still exist. No path is taken as a pattern."""

        def delete_one(path: str) -> None:
            with suppress(FileNotFoundError), self.reaching(path, "delete") as fs:
                fs.rm_file(path)

        doomed = list(paths)
        concurrently(delete_one, doomed, remote=any(map(is_remote, doomed)))

    def prune(self, folder: str) -> None:
        """Remove the empty folders at and under this one."""
        for inner, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                os.rmdir(inner)


def entry_of(path: str, info: Mapping[str, Any]) -> Entry:
    if is_remote(path):
        return Entry(path, info["size"], info["ETag"].strip('"'), info["LastModified"].timestamp())
    return _local_entry(path, os.stat(path))


def _local_entry(path: str, status: os.stat_result) -> Entry:
    return Entry(path, status.st_size, str(status.st_mtime_ns), status.st_mtime)


def _local_files(folder: str, deep: bool) -> Iterator[Entry]:
    # fsspec's own walk passes over linked and unreadable folders without a word.
    with os.scandir(folder) as found:
        for item in found:
            try:
                if not item.is_dir():
                    yield _local_entry(item.path, item.stat())
                elif deep:
                    yield from _local_files(item.path, deep)
            except FileNotFoundError:  # another process renamed or removed it, unless a link
                if item.is_symlink():
                    raise RunError(f"{item.path} is a link to nothing.") from None


def _write_local(path: str, content: bytes | memoryview) -> None:
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    partial = f"{folder}/.{name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}"
    try:
        with open(partial, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
