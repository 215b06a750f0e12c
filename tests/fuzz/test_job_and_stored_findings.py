"""A small input for each fault that the fuzzer has found in jobs, patterns and stored files."""

import json

import msgspec
import pytest

from iou_batch.errors import InputError
from iou_batch.outputs.seals import sealed_bytes
from tests.fuzz import jobs, stored

DEEP = b'{"a": %b}' % (b"[" * 100_000)


@pytest.mark.parametrize("pattern", [b"**.png", b"[{tile}].png"])
def test_a_path_that_is_no_pattern(pattern):
    with pytest.raises(InputError, match="is no path pattern"):
        jobs.check_pattern(pattern, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"tiles.size = {'9' * 5000}", "thousands of digits"),
        (f"name = {'[' * 5000}", "nested too deeply"),
        ('truth.path = "s3://["', "bucket or host"),
        (f'schedule.cron = "{"9" * 5000} * * * *"', "schedule.cron"),
    ],
    ids=["number", "nesting", "url", "cron"],
)
def test_job_files(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        jobs.check_job(text.encode(), tmp_path)


@pytest.mark.parametrize("check", [stored.check_manifest, stored.check_record])
def test_stored_json_that_is_nested_deeply(tmp_path, check):
    with pytest.raises(InputError, match="is damaged"):
        check(DEEP, tmp_path)


@pytest.mark.parametrize(("name", "value"), [("iou", []), ("iou", 2**64), ("tp", 0.5)])
def test_a_record_of_the_first_format_whose_score_is_no_number(tmp_path, name, value):
    record = json.loads(next(stored.EARLIER.glob("version-1/history/*")).read_text())
    record["overall"][name] = value
    with pytest.raises(InputError, match="is damaged"):
        stored.check_record(json.dumps(record).encode(), tmp_path)


@pytest.mark.parametrize("check", [stored.check_memo, stored.check_checkpoint])
def test_a_whole_file_of_another_kind_is_not_reused(tmp_path, check):
    with pytest.raises(InputError, match="counts as absent"):
        check(sealed_bytes(msgspec.msgpack.encode(1)), tmp_path)


def test_a_checkpoint_with_an_array_of_no_type(tmp_path):
    body = "key", {}, msgspec.msgpack.encode({"a": (",i8", [0], b"")})
    with pytest.raises(InputError, match="counts as absent"):
        stored.check_checkpoint(sealed_bytes(msgspec.msgpack.encode(body)), tmp_path)
