"""From the paths in a job to the files that they name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from posixpath import commonprefix, dirname
from typing import NamedTuple
from urllib.parse import unquote

from iou_batch.errors import InputError
from iou_batch.inputs.folders import HIDDEN, check_finished, check_shards, sort_out
from iou_batch.inputs.formats import FAMILIES, IMAGES, VRT
from iou_batch.inputs.formats.companions import find_companions, refuse_mask_files
from iou_batch.inputs.input_file import InputFile, split_name
from iou_batch.inputs.lakes import live_files
from iou_batch.inputs.patterns import NAME, TILE, Pattern
from iou_batch.phrases import some
from iou_batch.storage.files import Entry, Files, concurrently, is_remote

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
MOST_TO_ASK_SINGLY = 1000


class _Match(NamedTuple):
    keys: dict[str, str]
    tile: str | None
    values: tuple[tuple[str, str | None], ...] = ()  # of the columns that a Delta table keeps aside


class Listing(NamedTuple):
    files: list[InputFile]
    unread: list[str]  # the paths of others in its folders, which may be data too
    only: set[str] | None = None  # the names of its tiles, where a list chose among the files


class Choice(NamedTuple):
    """Which files of a folder an input wants."""

    format: str | None = None
    images: bool = False  # even if there are tables too
    ready: str | None = None  # a marker that must be there
    avoid: tuple[str, ...] = ()  # folders
    is_scored: bool = False  # a side, whose images are masks


def find_files(paths: Sequence[str], files: Files, setting: str, choice: Choice) -> Listing:
    """The data files of one input."""
    found, unread = dict[str, InputFile](), list[str]()
    splits = [_split(path, files) for path in paths]
    # A key=value folder above the input, such as an experiment's conf=0.25, is no column.
    above = commonprefix([f"{folder}/" for folder, _ in splits]).rpartition("/")[0]
    for path, (folder, wild) in zip(paths, splits, strict=True):
        single = files.entry(path)
        beside = dirname(path) if single else folder
        if choice.ready and not files.entry(f"{beside}/{choice.ready}"):
            raise InputError(
                f"{setting}: {path} is not ready: there is no {beside}/{choice.ready}."
            )
        if single:
            matches, listed = {single: _Match({}, None)}, None
        else:
            listed = [e for e in _list(files, folder, wild) if not e.path.startswith(choice.avoid)]
            matches, others = _in_folder(listed, folder, wild, files, setting, choice)
            unread += others
        if choice.is_scored:
            refuse_mask_files(list(matches), listed, files)
        companions = find_companions(list(matches), listed, files)
        in_folder = single is None or len(paths) > 1
        for entry, (keys, tile, values) in matches.items():
            along = tuple([InputFile(each, files) for each in companions.get(entry.path, ())])
            below = entry.path[len(above) :]
            partitions = (*(_partitions(below) if "=" in below else {}).items(), *values)
            partitions = tuple((dict(partitions) | keys).items()) if partitions or keys else ()
            names = tuple(sorted(keys))
            found[entry.path] = InputFile(
                entry, files, in_folder, partitions, along, None, tile, names, choice.format
            )
    _check_one_file_a_tile(list(found.values()), setting)
    return Listing([_with_sources(file) for file in found.values()], unread)


def _in_folder(
    listed: list[Entry], folder: str, wild: str, files: Files, setting: str, choice: Choice
) -> tuple[dict[Entry, _Match], list[str]]:
    """Its data, and the paths of what else may be."""
    matches, path = _matching(listed, folder, wild), f"{folder}/{wild}".rstrip("/")
    if not matches and NAME.search(wild):
        raise _no_match(setting, path, folder, files)
    if any(split_name(entry.path)[1] == ".parquet" for entry in matches):
        live = live_files(folder, listed, list(matches), files, whole=not wild)
        matches = {e: matches[e]._replace(values=tuple(own.items())) for e, own in live.items()}
    if not matches:
        raise InputError(f"{setting}: there is no file at {path}.")
    data, unread = sort_out(list(matches), folder, files, setting, choice.format, choice.images)
    if FAMILIES.get(split_name(data[0].path)[1]) != IMAGES:
        check_finished(folder, listed, files.list_folders(folder), setting)
    if not wild:
        check_shards(data, setting)
    return {entry: matches[entry] for entry in data}, unread


def look_up(paths: Sequence[str], files: Files) -> list[InputFile | None]:
    """Files that a table names."""
    return [
        _with_sources(InputFile(entry, files)) if entry else None
        for entry in _entries(paths, files)
    ]


def _entries(paths: Sequence[str], files: Files) -> list[Entry | None]:
    """Many keys on S3 are found by listing their folders."""
    remote = [path for path in paths if is_remote(path)]
    folders = set(map(dirname, remote))
    if len(remote) > MOST_TO_ASK_SINGLY and len(remote) > 2 * len(folders):
        lists = concurrently(lambda f: files.list_files(f, deep=False), folders, remote=True)
        known = {entry.path: entry for entries in lists for entry in entries}
        return [known.get(path) if is_remote(path) else files.entry(path) for path in paths]
    return concurrently(files.entry, paths, remote=bool(remote))


def _with_sources(file: InputFile) -> InputFile:
    """A VRT's sources are its companions, in the order that it first names them."""
    if not _is_vrt(file.entry):
        return file
    from iou_batch.inputs.rasters.vrt_layout import read_layout

    paths = read_layout(file).paths
    entries = _entries(paths, file.files)
    if absent := [path for path, entry in zip(paths, entries, strict=True) if entry is None]:
        raise InputError(
            f"{file.path} has sources that do not exist: {some(absent)}. "
            "Put them there, or build the VRT again."
        )
    return replace(file, companions=tuple(InputFile(each, file.files) for each in entries if each))


def _is_vrt(entry: Entry) -> bool:
    return entry.path[-len(VRT) :].lower() == VRT


def _split(path: str, files: Files) -> tuple[str, str]:
    """The folder before the first wildcard or name in braces, and the rest. Braces that a real
    file or folder has are no name."""
    wild = re.search(r"/[^/]*([*?]|\[[^/]*\][^/]*$)", path)
    cut = wild.start() if wild else len(path)
    for step in re.finditer(r"/[^/]*", path[:cut]):
        if NAME.search(step[0]) and not _exists(path[: step.end()], files):
            cut = step.start()
            break
    return path[:cut], path[cut + 1 :]


def _exists(path: str, files: Files) -> bool:
    return bool(files.entry(path) or files.list_folders(path) or files.list_files(path, deep=False))


def _list(files: Files, folder: str, wild: str) -> list[Entry]:
    if not wild or "/" in wild or "**" in wild:
        return files.list_files(folder)
    entries = files.list_files(folder, deep=False)
    names = files.list_folders(folder)
    pattern = Pattern(wild, names)
    for name in names:
        if pattern.match(name) is not None:
            entries += files.list_files(f"{folder}/{name}")
    return sorted(entries)


def _matching(entries: list[Entry], folder: str, wild: str) -> dict[Entry, _Match]:
    """The files that `wild` names, or that are in a folder that it names, less the hidden."""
    shown = [entry for entry in entries if not HIDDEN.search(entry.path, len(folder))]
    if not wild:
        return dict.fromkeys(shown, _Match({}, None))
    paths = [entry.path[len(folder) + 1 :] for entry in shown]
    pattern, kept = Pattern(wild, paths), {}
    for entry, path in zip(shown, paths, strict=True):
        if (values := pattern.match(path)) is not None:
            keys = {name: value for name, value in values.items() if name != TILE}
            kept[entry] = _Match(keys, pattern.tile_of(path, values))
    return kept


def _no_match(setting: str, path: str, folder: str, files: Files) -> InputError:
    there = _matching(files.list_files(folder), folder, "")
    examples = some(entry.path[len(folder) + 1 :] for entry in there)
    return InputError(
        f"{setting}: there is no file at {path}. {folder} holds "
        f"{f'such as {examples}' if examples else 'no files'}. A name in braces stands for some "
        "text within one folder's or file's name."
    )


def _check_one_file_a_tile(files: list[InputFile], setting: str) -> None:
    paths: dict[str, str] = {}
    for file in files:
        if file.tile and (first := paths.setdefault(file.tile_name, file.path)) != file.path:
            raise InputError(
                f"{setting}: {first} and {file.path} are both named for tile {file.tile_name!r}. "
                "Narrow the pattern to one of them; or, if they are two tiles, write a name such "
                "as {city} where their paths differ, in each input's pattern."
            )


def _partitions(path: str) -> dict[str, str | None]:
    """The path's key=value folders. Of a key that repeats, the innermost value counts."""
    pairs = (step.partition("=") for step in path.split("/")[:-1] if "=" in step)
    return {unquote(k): None if v == HIVE_NULL else unquote(v) for k, _, v in pairs}
