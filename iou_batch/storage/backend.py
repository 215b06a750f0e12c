"""What each kind of storage provides, and the table that chooses one by a path's scheme."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache
from pkgutil import resolve_name
from typing import Any, BinaryIO

from iou_batch.errors import IouBatchError
from iou_batch.job.settings import Storage
from iou_batch.storage.entry import Entry

# Classes are named, not imported: S3's libraries are slow to import, and most jobs do without.
BACKENDS = {
    "": "iou_batch.storage.local:LocalDisk",
    "s3": "iou_batch.storage.s3:S3",
    "gs": "iou_batch.storage.read_only:GoogleCloud",
    "az": "iou_batch.storage.read_only:Azure",
    "https": "iou_batch.storage.read_only:Web",
}


class Backend(ABC):
    """`Files` says what each method does. Here they raise FileNotFoundError for a missing file or
    folder, and otherwise their library's own errors, which `explain` puts in users' words."""

    def __init__(self, settings: Storage) -> None:
        self.settings = settings

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def list_files(self, folder: str, deep: bool) -> Iterable[Entry]: ...

    @abstractmethod
    def list_folders(self, folder: str) -> Iterable[str]: ...

    @abstractmethod
    def read(self, path: str, start: int | None, end: int | None) -> bytes: ...

    @abstractmethod
    def open(self, entry: Entry, **options: Any) -> BinaryIO: ...

    @abstractmethod
    def write(self, path: str, content: bytes | memoryview, durable: bool) -> str | None: ...

    @abstractmethod
    def move(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def check_writable(self, folder: str) -> None: ...

    @abstractmethod
    def first_missing_folder(self, folder: str) -> str | None: ...

    @abstractmethod
    def prune(self, folder: str) -> None: ...

    def copy(self, source: str, version: str, target: str) -> str | None:
        return None

    def explain(self, error: Exception, path: str, action: str) -> IouBatchError | None:
        """Our error for one of the library's; None for any other."""
        return None


def is_remote(path: str) -> bool:
    return bool(_scheme(path))


def backend_for(path: str, settings: Storage) -> Backend:
    return _backend_class(_scheme(path))(settings)


def _scheme(path: str) -> str:
    """Empty for a local path."""
    scheme, separator, _ = path.partition("://")
    return scheme if separator and scheme in BACKENDS else ""


@cache
def _backend_class(scheme: str) -> type[Backend]:
    found: type[Backend] = resolve_name(BACKENDS[scheme])
    return found
