"""A seal tells whether a file is still what was written: its size and its checksum."""

from typing import Any

import msgspec
import xxhash

from iou_batch.errors import RunError

CHECKSUM_LENGTH = 16


class Seal(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    size: int
    checksum: str
    # S3's ETag. While a listing shows it, the file is whole, and need not be fetched to tell.
    etag: str | None = None

    def fits(self, content: bytes) -> bool:
        return len(content) == self.size and checksum_of(content) == self.checksum


Seals = dict[str, Seal]  # by the file's name in its run's folder


class Damaged(RunError):
    """A file is not what was written."""


def checksum_of(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def sealed_bytes(body: bytes) -> bytes:
    return checksum_of(body).encode() + body


def unsealed(content: bytes) -> bytes:
    checksum, body = content[:CHECKSUM_LENGTH], content[CHECKSUM_LENGTH:]
    if checksum != checksum_of(body).encode():
        raise Damaged("its checksum does not hold")
    return body


def sealed_json(value: Any, indent: int = 1) -> bytes:
    """A JSON object with a checksum of its own values. Its layout may change; -1 is one line."""
    fields = msgspec.json.decode(msgspec.json.encode(value))
    content = msgspec.json.encode(fields | {"checksum": _checksum_of_values(fields)})
    return msgspec.json.format(content, indent=indent)


def check_sealed_json(fields: dict[str, Any]) -> None:
    values = {name: value for name, value in fields.items() if name != "checksum"}
    if fields.get("checksum") != _checksum_of_values(values):
        raise Damaged("its checksum does not hold")


def _checksum_of_values(fields: dict[str, Any]) -> str:
    return checksum_of(msgspec.json.encode(fields, order="sorted"))
