"""The files of each of a job's inputs."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec
import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.inputs import identity, label_folders
from iou_batch.inputs.formats import DOTA, IMAGES, VOC, YOLO, family_of
from iou_batch.inputs.formats.yolo_names import YAML
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.listing import Choice, Listing, find_files
from iou_batch.job.job import Job
from iou_batch.job.settings import INPUTS, SIDES, Storage, as_list
from iou_batch.outputs.run_folder import HISTORY, RUNS
from iou_batch.storage.files import Files

XVIEW2_ROLES = dict(zip(SIDES, ("target", "prediction"), strict=True))


def files_for(job: Job, override: Storage | None = None) -> Files:
    """[storage], with what one input's own `storage` says in its place."""
    given = msgspec.structs.asdict(override) if override else {}
    changes = {key: value for key, value in given.items() if value is not None}
    return Files(msgspec.structs.replace(job.storage, **changes))


def list_inputs(job: Job, tables: Mapping[str, pa.Table]) -> dict[str, Listing]:
    """`tables` stand in for the paths of the sections that they are named for."""
    found = {name: list_input(job, tables, name) for name in INPUTS}
    truth, tiles = found["truth"].files, job.tiles
    is_told = found["tiles"].files or tiles.size or tiles.from_ != "both"
    if truth and truth[0].format == YOLO and truth[0].in_folder and not (is_told or truth[0].tile):
        with suppress(InputError):  # with no images, the tiles will be found to have no size
            folders = label_folders.image_folders(truth)
            images = find_files(folders, truth[0].files, "tiles.path", Choice(images=True)).files
            if images and family_of(images[0]) == IMAGES:
                found["tiles"] = Listing(_named(images, found["truth"].only), [])
    return found


def list_input(job: Job, tables: Mapping[str, pa.Table], name: str) -> Listing:
    section, setting = getattr(job, name), f"{name}.path"
    files, paths = files_for(job, section.storage), as_list(section.path)
    if name in tables:
        entry = identity.entry_of_table(name, tables[name], hashed=job.output is not None)
        return Listing([InputFile(entry, files, table=tables[name])], [])
    ours = tuple(f"{job.output}/{folder}/" for folder in (RUNS, HISTORY))
    choice = Choice(getattr(section, "format", None), avoid=ours)
    if name not in SIDES:
        found = find_files(paths, files, setting, choice)
        if found.files and found.files[0].in_folder and family_of(found.files[0]) in (DOTA, VOC):
            return find_files(paths, files, setting, choice._replace(images=True))  # beside labels
        return found
    choice = choice._replace(
        images=bool(section.mask) and not section.columns.mask, ready=section.ready, is_scored=True
    )
    if dataset := _dataset(paths, files, setting):
        return _split(dataset, section.layer, setting, choice)
    own, unread, _ = find_files(paths, files, setting, choice)
    if section.format == "xview2":
        return Listing(label_folders.as_xview2(own, XVIEW2_ROLES[name]), unread)
    is_labels = len(paths) == 1 and own[0].in_folder and family_of(own[0]) in (DOTA, YOLO)
    if is_labels and name == SIDES[0] and (dataset := label_folders.dataset_in(paths[0], files)):
        return _split(dataset, section.layer, setting, choice)
    return Listing(label_folders.with_label_format(own, None), unread)


def _dataset(paths: list[str], files: Files, setting: str) -> InputFile | None:
    if len(paths) == 1 and paths[0].lower().endswith(YAML):
        return find_files(paths, files, setting, Choice()).files[0]
    return None


def _split(dataset: InputFile, split: str | None, setting: str, choice: Choice) -> Listing:
    images, names = label_folders.split_of(dataset, split)
    paths = [label_folders.counterpart(folder, "images", "labels") for folder in images]
    own, unread, _ = find_files(paths, dataset.files, setting, choice)
    if not (own := _named(own, names)):
        raise InputError(f"{setting}: {dataset.path} lists no image that has labels.")
    return Listing(label_folders.with_label_format(own, dataset), unread, names)


def _named(files: list[InputFile], names: set[str] | None) -> list[InputFile]:
    return files if names is None else [file for file in files if file.stem in names]
