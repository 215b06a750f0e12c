"""Before any work: does every worker have this package, the inputs and the output?"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from iou_batch.engine.inputs import Inputs
from iou_batch.errors import IouBatchError, RunError, some
from iou_batch.storage.input_file import InputFile
from iou_batch.storage.run_folder import RunFolder
from iou_batch.version import __version__


def check_workers(client: Any, inputs: Inputs, folder: RunFolder | None, attempt: str) -> None:
    """With no folder, nothing is written and the output is not tried."""

    def installed() -> str | None:  # nested, so that it travels as code, not as an import
        try:
            from iou_batch.version import __version__ as version
        except ImportError:
            return None
        return version

    versions = {"the scheduler": client.run_on_scheduler(installed), **client.run(installed)}
    _refuse(
        {
            place: f"iou-batch {version or 'is not installed'}, but the driver has {__version__}."
            for place, version in versions.items()
            if version != __version__
        }
    )
    samples = [files[0] for files in inputs.by_name().values() if files[0].table is None]
    probe = f"work/{attempt}/driver.probe"
    if folder:
        folder.write(probe, b"")
    replies = client.run(_try_storage, samples, folder, probe, on_error="return")
    # A worker that died meanwhile is the scheduler's concern.
    _refuse({worker: reply for worker, reply in replies.items() if isinstance(reply, str)})


def _try_storage(samples: list[InputFile], folder: RunFolder | None, probe: str) -> str | None:
    try:
        for file in samples:
            seen = file.files.entry(file.path)
            if seen is None or seen[:3] != file.entry[:3]:
                return f"it does not see the input {file.path} as the driver does."
        if folder:
            if not folder.files.entry(f"{folder.path}/{probe}"):
                return f"it does not share the output folder {folder.path} with the driver."
            folder.write(probe, b"")
    except IouBatchError as error:
        return str(error)
    return None


def _refuse(complaints: Mapping[str, str]) -> None:
    places = defaultdict(list)
    for place, complaint in complaints.items():
        places[complaint].append(place)
    if places:
        lines = (f"  {some(where)}: {complaint}" for complaint, where in places.items())
        raise RunError("\n".join(["The cluster cannot run this job.", *lines]))
