"""Jobs of several batches, on disk and in a bucket."""

import threading
import tomllib
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import s3fs

import iou_batch
from tests.processes import PATIENCE
from tests.support import assert_same_tables


class Scored(NamedTuple):
    """A job, and what an undisturbed run of it on threads gives."""

    job: Path
    expected: iou_batch.Result

    def settings(self, output, **more):
        return iou_batch.Job.load(self.job, {"output": str(output), **more})

    def check(self, result):
        # The names of the inputs differ between a disk and a bucket.
        assert_same_tables(result, self.expected, ignore=("file", "match_file"))


def scored(job):
    return Scored(job, iou_batch.run(job))


def upload(job, bucket):
    """Copy a job's inputs to the bucket, and give the settings that lead there."""
    store = s3fs.S3FileSystem()
    for path in job.parent.rglob("*"):
        name = path.relative_to(job.parent)
        if path.is_file() and name.parts[0] != "scores":
            store.pipe_file(f"{bucket}/inputs/{name}", path.read_bytes())
    sections = tomllib.loads(job.read_text()).items()
    return {f"{n}.path": f"{bucket}/inputs/{s['path']}" for n, s in sections if "path" in s}


def as_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def keys_in(folder):
    return s3fs.S3FileSystem(use_listings_cache=False).find(folder)


def batches_done(output):
    return len(list(output.glob("runs/*/reuse/scored-*")))


@contextmanager
def holding(proxy, part):
    """Requests whose path has this part wait for the block's end. The event says that one does."""
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        if part in request.path:
            reached.set()
            released.wait(PATIENCE)

    proxy.intercept = hold
    try:
        yield reached
    finally:
        released.set()


def once_scoring(action):
    """A listener that acts once, when the first batch is done."""
    actions = [action]

    def listen(progress):
        if progress.stage == "scoring" and progress.tiles_done and actions:
            actions.pop()()

    return listen
