"""Where an export is written. It may replace an earlier export, and no other file."""

import mmap
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from posixpath import basename, dirname

from iou_batch.errors import InputError
from iou_batch.inputs.formats.yolo_names import YAML
from iou_batch.inputs.patterns import Pattern
from iou_batch.job.settings import INPUTS, as_list
from iou_batch.outputs.run_folder import HISTORY, RUNS
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.storage.files import Entry, Files, is_remote

MARK = "Exported by iou-batch from run"  # each format has it near one end of the file
MARK_WITHIN = 1 << 17
DATE = re.compile(r"(?<!\d)\d{4}([-/_.]?)\d\d\1\d\d(?!\d)")


def check_destination(run: StoredRun, path: str) -> None:
    files, real = run.folder.files, _real(path)
    for name, given in _input_paths(run):
        if _holds(given, path) or _holds(_real_pattern(given), real):
            raise InputError(
                f"{path} is, or would be taken for, a file of the job's {name}.path. Write to "
                "another path."
            )
    output = run.manifest.job["output"]
    for folder in filter(None, [run.path, *(output and f"{output}/{n}" for n in (RUNS, HISTORY))]):
        if real.startswith(f"{_real(folder)}/"):
            raise InputError(f"{folder} is only for what runs write. Write to another path.")
    if not is_remote(path) and os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the path of a file.")
    if entry := files.entry(path):
        _check_replaceable(files, entry)
    files.check_writable(dirname(path))


def _input_paths(run: StoredRun) -> Iterator[tuple[str, str]]:
    """From the manifest, since the inputs of a run that kept its geometry may be gone."""
    for name in INPUTS:
        for path in as_list(run.manifest.job.get(name, {}).get("path")):
            yield name, path
            yield name, DATE.sub(lambda date: re.sub(r"\d", "[0-9]", date[0]), path)  # on any day
            if path.lower().endswith(YAML):  # it names the folders of labels
                yield from (
                    (name, dirname(each[0])) for each in run.manifest.inputs[name].first[:1]
                )


def _holds(pattern: str, path: str) -> bool:
    """Whether an input's path names this file, or a folder above it."""
    if f"{path}/".startswith(f"{pattern}/"):
        return True
    pattern, path = (each.replace("://", "/").lstrip("/") for each in (pattern, path))
    return Pattern(pattern).match(path) is not None


def _real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)


def _real_pattern(pattern: str) -> str:
    wild = re.search(r"/[^/]*[*?[{]", pattern)
    cut = wild.start() if wild else len(pattern)
    return _real(pattern[:cut] or "/") + pattern[cut:]


def _check_replaceable(files: Files, entry: Entry) -> None:
    path, starts = entry.path, (0, max(entry.size - MARK_WITHIN, 0))
    ends = (files.read(path, start, min(start + MARK_WITHIN, entry.size)) for start in starts)
    if not any(MARK.encode() in end for end in ends):
        raise InputError(f"{path} exists, and is not an earlier export. Write to another path.")
    if is_remote(path) or not path.lower().endswith(".gpkg"):
        return
    if any(os.path.exists(f"{path}-{log}") for log in ("wal", "journal")):
        raise InputError(f"{path} is open in another program. Close it, or write to another path.")
    import pyogrio

    if len(pyogrio.list_layers(path)) > 1:
        raise InputError(f"{path} holds other layers besides an export. Write to another path.")


@contextmanager
def written_whole(files: Files, path: str) -> Iterator[str]:
    """Gives a local path to write, whose file goes to `path` if all goes well."""
    with files.reaching(path, "write"), ExitStack() as stack:
        beside = None if is_remote(path) else dirname(path)
        if beside and (new := files.first_missing_folder(beside)):
            stack.callback(files.prune, new)
            os.makedirs(beside, exist_ok=True)
        # Hidden, so that no job takes it for data.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".iou-batch-", dir=beside))
        yield (draft := f"{folder}/{basename(path)}")
        if beside:
            files.move(draft, path)
        else:
            with open(draft, "rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            files.write(path, memoryview(mapped))
