"""What a run stores. Half of the mutants get a new checksum, to reach what lies behind it."""

import json
from contextlib import suppress
from functools import cache

import msgspec

import iou_batch
from iou_batch.engine.score.checkpoints import read_checkpoint
from iou_batch.errors import InputError
from iou_batch.job.settings import Storage
from iou_batch.outputs.manifest import parse_manifest
from iou_batch.outputs.memo import FINDINGS, Memo
from iou_batch.outputs.run_folder import RunFolder
from iou_batch.outputs.seals import CHECKSUM_LENGTH, sealed_bytes, sealed_json
from iou_batch.storage.files import Files
from tests.fuzz import mutations
from tests.support import ROOT, town, write_job

EARLIER = ROOT / "tests/outputs/stored"
RECORD = "2025-03-01_20250301T000000000000Z_0123456789abcdef_0000.json"


@cache
def _output(folder):
    iou_batch.run(write_job(folder / "job", town(tiles=3), "[gates]\nmin = { iou = 0.1 }"))
    return folder / "job/scores"


def _contents(folder, pattern):
    return [
        p.read_bytes() for top in (_output(folder), EARLIER) for p in sorted(top.rglob(pattern))
    ]


def of_sealed_json(rng, content):
    content = mutations.of_json(rng, content)
    with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
        if rng.random() < 0.5:
            fields = json.loads(content)
            del fields["checksum"]
            return sealed_json(fields)
    return content


def of_sealed_bytes(rng, content):
    body = content[CHECKSUM_LENGTH:]
    with suppress(ValueError, TypeError, OverflowError, RecursionError):
        if rng.random() < 0.5:
            tree = mutations.of_tree(rng, msgspec.msgpack.decode(body))
            return sealed_bytes(msgspec.msgpack.encode(tree))
    body = mutations.of_bytes(rng, body)
    return rng.choice([sealed_bytes(body), content[:CHECKSUM_LENGTH] + body])


def manifest_seeds(folder):
    return _contents(folder, "manifest.json")


def check_manifest(content, _):
    parse_manifest(content, "manifest.json").to_json()


def record_seeds(folder):
    return _contents(folder, "history/*.json")


def check_record(content, folder):
    (folder / "output/history").mkdir(parents=True, exist_ok=True)
    for name in RECORD, RECORD.replace("0000.json", "0001.json"):  # so that changes are worked out
        (folder / "output/history" / name).write_bytes(content)
    iou_batch.history(folder / "output")


def memo_seeds(folder):
    return _contents(folder, "*.memo")


def checkpoint_seeds(folder):
    return _contents(folder, "*.checkpoint")


def _run_with(folder, name, content):
    (folder / "run" / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "run" / name).write_bytes(content)
    return RunFolder(Files(Storage()), str(folder / "run"))


def check_memo(content, folder):
    (memo := Memo([_run_with(folder, FINDINGS, content)])).recall("key")
    if not any(memo._read.values()):
        raise InputError("it counts as absent")


def check_checkpoint(content, folder):
    if not read_checkpoint(_run_with(folder, "reuse/score-000000.checkpoint", content), "score", 0):
        raise InputError("it counts as absent")
