"""manifest.json: what a run was, and the sign that it is whole."""

from datetime import datetime
from typing import Any

import msgspec

from iou_batch.errors import InputError
from iou_batch.job.rules import Rules
from iou_batch.job.settings import as_list
from iou_batch.outputs.seals import Damaged, Seals, check_sealed_json, sealed_json

FORMAT_VERSION = 2


class DamagedRun(InputError):
    """A finished run's file is not what was written. Running the job again mends it."""


class InputRecord(msgspec.Struct, frozen=True):
    files: int
    bytes: int
    first: list[tuple[str, int, str]]  # the first files: path, size and version


class Reading(msgspec.Struct, frozen=True):
    """What a side was taken to be."""

    format: str
    layout: str
    crs: list[str]  # their names; none for pixels
    columns: list[tuple[str, str]]  # a role, and a column that played it
    unused: list[tuple[str, str]]  # a role, and a column that only looks meant for it
    unread: list[str] = []  # the first of the files in its folders that may be data too
    unread_files: int = 0


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    run: str
    job: dict[str, Any]
    rules: Rules
    inputs: dict[str, InputRecord]
    inputs_digest: str
    versions: dict[str, str]
    started: datetime
    finished: datetime
    seconds: dict[str, float]  # by stage
    tiles: int
    truths: int | None  # None where only pixels were counted, and no objects were made
    predictions: int | None
    batches: int
    parts: dict[str, list[str]]  # the files of tiles/, objects/ and problems/
    problems: dict[str, int]
    overall: dict[str, Any]
    figures: dict[str, float | None] | None  # the protocol's own
    files: Seals  # every other file of the run; none in format 1
    readings: dict[str, Reading] = {}  # of each side; none before release 0.4
    truth_tiles: int | None = None  # that the truth answers for; None if the job made its own tiles

    @property
    def zone_columns(self) -> list[str]:
        return list(dict.fromkeys(as_list(self.job.get("zones", {}).get("group_by"))))

    @property
    def tile_columns(self) -> list[str]:
        """Those of `tiles.group_by`."""
        return list(dict.fromkeys(as_list(self.job["tiles"]["group_by"])))

    def to_json(self) -> bytes:
        return sealed_json(self)


class _Version(msgspec.Struct):
    format_version: int


def check_format_version(content: bytes, path: str) -> None:
    check_format_is_known(msgspec.json.decode(content, type=_Version).format_version, path)


def check_format_is_known(version: int, path: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this iou-batch reads up to "
            f"{FORMAT_VERSION}. Upgrade iou-batch."
        )


def parse_manifest(content: bytes, path: str) -> Manifest:
    try:
        check_format_version(content, path)
        fields = msgspec.json.decode(content)
        if fields["format_version"] == 1 and "checksum" not in fields:
            fields |= {"figures": fields.get("coco"), "files": {}}
        else:
            check_sealed_json(fields)
        return msgspec.convert(fields, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, Damaged) as error:
        raise DamagedRun(f"{path} is damaged ({error}). Run the job again.") from None
