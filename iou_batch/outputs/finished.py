"""Telling whether a folder holds a whole run, and keeping it so."""

import re
import time
from contextlib import suppress

from iou_batch.outputs.manifest import DamagedRun, Manifest
from iou_batch.outputs.run_folder import MANIFEST, REPORT, REUSE, WORK, RunFolder
from iou_batch.storage.files import PARTIAL_SUFFIX, concurrently

# Attempts that may go on beside a finished run keep all their files in a folder of their own.
_APART = re.compile(rf"{WORK}(replacement|trial)-")
ABANDONED_AFTER_SECONDS = 24 * 3600


def apart(
    folder: RunFolder, purpose: str, attempt: str, unwanted: tuple[str, ...] = ()
) -> RunFolder:
    """A folder for a "replacement" or a "trial"."""
    return RunFolder(folder.files, f"{folder.path}/{WORK}{purpose}-{attempt}", unwanted)


def whole_run(folder: RunFolder) -> Manifest | None:
    """The manifest, if every file is as it promises. One that promises more is removed."""
    if MANIFEST not in folder.names():
        return None
    with suppress(DamagedRun):
        manifest = folder.manifest()
        if manifest is None or not folder.damaged(manifest.files):
            return manifest
    folder.delete([MANIFEST])
    return None


def replace_run(folder: RunFolder, replacement: RunFolder, manifest: Manifest) -> None:
    """Move a whole run into the place of an earlier one, its manifest last."""

    def move(name: str) -> None:
        folder.files.move(f"{replacement.path}/{name}", f"{folder.path}/{name}")

    folder.delete([REPORT])
    reusable = [name for name in replacement.names() if name.startswith(REUSE)]
    concurrently(move, [*manifest.files, *reusable], remote=folder.remote)
    move(MANIFEST)


def tidy(folder: RunFolder, manifest: Manifest) -> None:
    """Remove work/, and whatever killed attempts left behind."""
    recently = time.time() - ABANDONED_AFTER_SECONDS
    folder.delete(
        name
        for name, entry in folder.entries().items()
        if name not in manifest.files
        and name not in (MANIFEST, REPORT)
        and not (folder.path and name.startswith(REUSE) and not name.endswith(PARTIAL_SUFFIX))
        and not (_APART.match(name) and entry.modified > recently)
    )
