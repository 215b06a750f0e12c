"""Keys in a bucket, presented as files in folders."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from posixpath import dirname
from typing import Any, BinaryIO, cast

from fsspec.asyn import sync

from iou_batch.errors import IouBatchError
from iou_batch.storage import s3_errors
from iou_batch.storage.backend import Backend
from iou_batch.storage.entry import Entry
from iou_batch.storage.ranged_file import RangedFile
from iou_batch.storage.s3_connection import with_retries
from iou_batch.storage.s3_errors import NotS3, is_denied

PART_BYTES = 50 << 20  # a larger file is sent in parts, so that a failure repeats only one

Reply = dict[str, Any]


class S3(Backend):
    def entry(self, path: str) -> Entry | None:
        if not _split(path)[1]:
            self._has_keys_under(path)  # raises if there is no such bucket
            return None
        try:
            head = self._call("head_object", path)
        except FileNotFoundError:
            self._has_keys_under(path)  # a HEAD gives 404 for a wrong bucket or endpoint too
            return None
        except Exception as error:
            if is_denied(error) and self._is_no_key(path):
                return None
            raise
        entry = _entry_of(path, head.get("ContentLength", 0), head)
        return None if entry.size == 0 and self._stands_for_a_folder(path) else entry

    def list_files(self, folder: str, deep: bool) -> list[Entry]:
        files, folders = self._list(folder, deep)
        if all(entry.size for entry in files):
            return files
        # Some tools mark a folder with an empty key of its name.
        inner = {f"{folder}/{name}" for name in folders} | _folders_above(files)
        return [entry for entry in files if entry.size or entry.path not in inner]

    def list_folders(self, folder: str) -> list[str]:
        return self._list(folder, deep=False)[1]

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        if start is None and end is None:
            return self._get(path)
        return self._get_range(path, start or 0, end)

    def open(self, entry: Entry, **options: Any) -> BinaryIO:
        fetch = partial(self._get_range, entry.path, IfMatch=f'"{entry.version}"')
        return cast(BinaryIO, RangedFile(entry, fetch, **options))

    def write(self, path: str, content: bytes | memoryview, durable: bool) -> str | None:
        view = memoryview(content)
        if view.nbytes <= PART_BYTES:
            reply = self._call("put_object", path, Body=bytes(content))
        else:
            reply = self._write_in_parts(path, view.cast("B"))
        return str(reply.get("ETag", "")).strip('"') or None

    def move(self, source: str, target: str) -> None:
        if source == target:  # the delete would lose the only copy
            if self.entry(source) is None:
                raise FileNotFoundError(source)
            return
        bucket, key = _split(source)
        with self._denial_checked(source):
            self._call("copy_object", target, CopySource={"Bucket": bucket, "Key": key})
        with suppress(FileNotFoundError):
            self.delete(source)

    def copy(self, source: str, version: str, target: str) -> str | None:
        bucket, key = _split(source)
        origin = {"CopySource": {"Bucket": bucket, "Key": key}, "CopySourceIfMatch": f'"{version}"'}
        try:
            etag = self._call("copy_object", target, **origin)["CopyObjectResult"]["ETag"].strip(
                '"'
            )
        except OSError:  # changed, too large, or not allowed: the caller reads and writes instead
            return None
        # Not every server honours the condition. Where ETags are no checksums, they differ too.
        return version if etag == version else None

    def delete(self, path: str) -> None:
        self._call("delete_object", path)

    def check_writable(self, folder: str) -> None:
        self._has_keys_under(folder)

    def first_missing_folder(self, folder: str) -> None:
        """Writing a key makes no folder."""

    def prune(self, folder: str) -> None:
        """A folder goes with its last key."""

    def explain(self, error: Exception, path: str, action: str) -> IouBatchError | None:
        return s3_errors.explain(error, path, action)

    def _request(self, operation: str, **options: Any) -> Reply:
        reply: Reply = with_retries(
            self.settings, lambda fs: fs.call_s3(operation, **options, **fs.req_kw)
        )
        return reply

    def _call(self, operation: str, path: str, **options: Any) -> Reply:
        bucket, key = _split(path)
        return self._request(operation, Bucket=bucket, Key=key, **options)

    def _get(self, path: str, **options: Any) -> bytes:
        bucket, key = _split(path)

        async def download(fs: Any) -> bytes:
            reply = await fs._call_s3("get_object", Bucket=bucket, Key=key, **options, **fs.req_kw)
            with closing(reply["Body"]) as body:
                return cast(bytes, await body.read())

        with self._denial_checked(path):
            return cast(bytes, with_retries(self.settings, lambda fs: sync(fs.loop, download, fs)))

    def _get_range(self, path: str, start: int, end: int | None, **options: Any) -> bytes:
        if end is not None and end <= start:  # S3 would send the whole key
            return b""
        last = "" if end is None else end - 1
        return self._get(path, Range=f"bytes={start}-{last}", **options)

    def _write_in_parts(self, path: str, content: memoryview) -> Reply:
        """s3fs's own upload in parts does not give the ETag."""
        upload = {"UploadId": self._call("create_multipart_upload", path)["UploadId"]}
        parts = []
        try:
            for number, start in enumerate(range(0, len(content), PART_BYTES), 1):
                body = bytes(content[start : start + PART_BYTES])
                reply = self._call("upload_part", path, PartNumber=number, Body=body, **upload)
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
            whole = {"Parts": parts}
            return self._call("complete_multipart_upload", path, MultipartUpload=whole, **upload)
        except Exception:
            with suppress(Exception):  # the first failure is the one to report
                self._call("abort_multipart_upload", path, **upload)
            raise

    def _list(self, folder: str, deep: bool) -> tuple[list[Entry], list[str]]:
        """The files under a folder and, unless `deep`, the names of the folders in it.

        s3fs's own listings look through the parent of an empty folder, and take time that grows
        with the square of the number of folders.
        """
        bucket, prefix = _split(f"{folder}/")
        files, folders = [], []
        for page in self._pages(f"{folder}/", **({} if deep else {"Delimiter": "/"})):
            files += [
                _entry_of(f"s3://{bucket}/{key['Key']}", key["Size"], key)
                for key in page.get("Contents", ())
                if not key["Key"].endswith("/")  # a console's stand-in for a folder
            ]
            folders += [each["Prefix"][len(prefix) : -1] for each in page.get("CommonPrefixes", ())]
        return files, folders

    def _pages(self, start: str, **options: Any) -> Iterator[Reply]:
        """The keys whose paths begin with `start`. A page may be empty and yet not the last."""
        bucket, prefix = _split(start)
        while True:
            page = self._request("list_objects_v2", Bucket=bucket, Prefix=prefix, **options)
            if "IsTruncated" not in page:
                raise NotS3
            yield page
            if not page["IsTruncated"]:
                return
            if not page.get("NextContinuationToken"):
                raise NotS3
            options["ContinuationToken"] = page["NextContinuationToken"]

    def _first_key(self, start: str) -> str | None:
        pages = self._pages(start, MaxKeys=1)
        return next((key["Key"] for page in pages for key in page.get("Contents", ())), None)

    def _has_keys_under(self, folder: str) -> bool:
        return self._first_key(f"{folder.removesuffix('/')}/") is not None

    def _stands_for_a_folder(self, empty_key: str) -> bool:
        with _unless_denied():
            return self._has_keys_under(empty_key)
        return False

    def _is_no_key(self, path: str) -> bool:
        """Whether a path whose HEAD was denied is a folder or nothing. If no listing is allowed
        either, the denial is real, and is raised."""
        if self._has_keys_under(path):
            return True
        with _unless_denied():
            return self._is_unlisted(path)
        return True  # the policy allows "path/" but not "path": a folder that is empty so far

    def _is_unlisted(self, path: str) -> bool:
        return self._first_key(path) != _split(path)[1]  # a key sorts before all that extend it

    @contextmanager
    def _denial_checked(self, path: str) -> Iterator[None]:
        """S3 may answer 403 for a missing key to those who cannot list the whole bucket."""
        try:
            yield
        except Exception as error:
            if is_denied(error):
                with _unless_denied():
                    if self._is_unlisted(path):
                        raise FileNotFoundError(path) from None
            raise


@contextmanager
def _unless_denied() -> Iterator[None]:
    """Skips the rest of the block if a request in it is denied."""
    try:
        yield
    except Exception as error:
        if not is_denied(error):
            raise


def _split(path: str) -> tuple[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return bucket, key


def _entry_of(path: str, size: int, reply: Reply) -> Entry:
    if not (reply.get("ETag") and reply.get("LastModified")):
        raise NotS3
    return Entry(path, size, reply["ETag"].strip('"'), reply["LastModified"].timestamp())


def _folders_above(files: list[Entry]) -> set[str]:
    folders: set[str] = set()
    for entry in files:
        folder = dirname(entry.path)
        while folder not in folders:
            folders.add(folder)
            folder = dirname(folder)
    return folders
