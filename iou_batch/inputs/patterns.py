"""Paths with names in braces, such as data/{city}/{tile}_label.tif, and finding those that fit.

`{tile}` is a file's tile. Every other name is a *key*: a column, whose value goes before the tile
in its id. Keys are in alphabetical order there, so that all of a job's inputs give the same ids.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from posixpath import commonprefix, splitext
from typing import NamedTuple

from iou_batch.errors import InputError
from iou_batch.inputs.columns import USUAL_NAMES
from iou_batch.inputs.input_file import InputFile

TILE = "tile"
NAME = re.compile(r"\{(?!date\})([^\W\d]\w*)\}")
MARK = "\0"  # in no path, and left alone when a glob is translated
# Where a prefix may end and a suffix may start: by a separator, or between a digit and a letter.
_TURN = r"(?<=\d)(?=[^\W\d_])|(?<=[^\W\d_])(?=\d)"
PREFIX_END = re.compile(rf"(?<=[\W_])(?![\W_])|{_TURN}")
SUFFIX_START = re.compile(rf"(?<![\W_])(?=[\W_])|{_TURN}")


class Pattern:
    """The part of a path from its first wildcard or name on. Braces that one of the `real` paths
    has are just text."""

    def __init__(self, text: str, real: Sequence[str] = ()) -> None:
        from fsspec.utils import glob_translate  # slow to import, and most paths have no wildcard

        names = {n for n in NAME.findall(text) if not any(f"{{{n}}}" in path for path in real)}
        seen: set[str] = set()

        def group(found: re.Match[str]) -> str:
            name = TILE if found[1] in USUAL_NAMES["tile_id"] else found[1]
            is_repeat = name in seen
            seen.add(name)
            return f"(?P={name})" if is_repeat else f"(?P<{name}>[^/]+)"

        marked = NAME.sub(lambda n: f"{MARK}{n[1]}{MARK}" if n[1] in names else n[0], text)
        try:
            self._regex = re.compile(re.sub(rf"{MARK}(\w+){MARK}", group, glob_translate(marked)))
        except (ValueError, re.error):
            raise InputError(
                f"{text!r} is no path pattern. ** must be a whole step, as in **/*.tif, and a name "
                "in braces cannot be inside [...]."
            ) from None
        self._text, self._ends_in_a_name = text, marked.endswith(MARK)
        self.has_names = bool(names)

    def match(self, path: str) -> dict[str, str] | None:
        """Each name's value, if the pattern fits this file or a folder above it."""
        steps = path.split("/")
        if not self.has_names and self._text == steps[0]:
            return {}
        tries = ["/".join(steps[:n]) for n in range(len(steps), 0, -1)]
        if self._ends_in_a_name:  # masks/{tile} means the name less its suffix
            tries.insert(0, splitext(path)[0])
        found = next(filter(None, map(self._regex.match, tries)), None)
        return found.groupdict() if found else None

    def tile_of(self, path: str, values: Mapping[str, str]) -> str | None:
        """As `InputFile.tile`."""
        if TILE in values or not values:
            return values.get(TILE)
        spells_the_file = self._regex.match(path) and not re.search(r"[*?\[]", self._text)
        return "" if spells_the_file else None


def braced(names: Iterable[str]) -> str:
    return " and ".join(f"{{{name}}}" for name in names)


def shared_keys(inputs: Mapping[str, Sequence[InputFile]]) -> tuple[str, ...]:
    """The keys of a job, given each input's files. All its patterns must have the same ones."""
    first_with: dict[tuple[str, ...], str] = {}
    for name, files in inputs.items():
        for file in files:
            if file.keys or file.tile:
                first_with.setdefault(file.keys, name)
    if len(first_with) > 1:
        (keys, name), (others, other) = sorted(first_with.items(), key=lambda i: -len(i[0]))[:2]
        extra = braced(key for key in keys if key not in others)
        raise InputError(
            f"{name}.path has {extra}, which is part of a tile's id, and "
            f"{'another of its paths' if name == other else f'{other}.path'} has not. Give all "
            f"patterns the same names, or write * in place of {extra}."
        )
    return next(iter(first_with), ())


def without_those_of(other: Sequence[InputFile], files: list[InputFile]) -> list[InputFile]:
    """{tile}.png also fits a_pred.png, which belongs to an input that has {tile}_pred.png."""
    theirs = {file.path: file.tile for file in other if file.tile}
    kept = [f for f in files if not (f.tile and len(theirs.get(f.path, f.tile)) < len(f.tile))]
    return kept or files


class _Reading(NamedTuple):
    """One way to take a side's paths."""

    pattern: str
    ids: set[tuple[str, ...]]
    affixes: int  # how many characters of a file's name are left out of its id


def patterns_that_pair(
    truth_files: Sequence[InputFile], predicted_files: Sequence[InputFile]
) -> tuple[str, str] | None:
    """A pattern for each side, under which most files meet one of the other side's. None if there
    are none, or if the files' own names do as well."""
    sides = truth_files, predicted_files
    if not all(files and all(_is_plain(file) for file in files) for files in sides):
        return None
    names_repeat = any(len({file.stem for file in files}) < len(files) for files in sides)
    for readings in (_by_folder_and_name, _by_folder) if names_repeat else (_by_name,):
        pairs = product(*(list(readings(files)) for files in sides))
        best = max(pairs, key=_merit, default=None)
        if best and 2 * _merit(best)[0] > min(map(len, sides)):
            truth, predicted = best
            is_needed = names_repeat or truth.affixes or predicted.affixes
            return (truth.pattern, predicted.pattern) if is_needed else None
    return None


def _is_plain(file: InputFile) -> bool:
    return file.in_folder and not (file.tile or file.keys)


def _merit(pair: tuple[_Reading, ...]) -> tuple[int, int]:
    truth, predicted = pair
    return len(truth.ids & predicted.ids), -truth.affixes - predicted.affixes


def _by_name(files: Sequence[InputFile]) -> Iterator[_Reading]:
    folders = {file.path.rpartition("/")[0] + "/" for file in files}
    above = commonprefix(list(folders)).rpartition("/")[0]
    for name, tiles, affixes in _file_names(files):
        pattern = f"{above}/{name}" if len(folders) == 1 else f"{above}/**/{name}"
        yield _Reading(pattern, {(tile,) for tile in tiles}, affixes)


def _by_folder_and_name(files: Sequence[InputFile]) -> Iterator[_Reading]:
    if found := _folders(files, last=None):
        folder, values = found
        for name, tiles, affixes in _file_names(files):
            ids = {(*own, tile) for own, tile in zip(values, tiles, strict=True)}
            if len(ids) == len(files):
                yield _Reading(f"{folder}/{name}", ids, affixes)


def _by_folder(files: Sequence[InputFile]) -> Iterator[_Reading]:
    """A folder a tile, as in 0001/label.tif."""
    names = {file.path.rpartition("/")[2] for file in files}
    if len(names) == 1 and (found := _folders(files, last=TILE)):
        yield _Reading(f"{found[0]}/{names.pop()}", set(found[1]), 0)


def _folders(
    files: Sequence[InputFile], last: str | None
) -> tuple[str, list[tuple[str, ...]]] | None:
    """The files' folder, with a name for each step that varies; and each file's values."""
    paths = [file.path.split("/")[:-1] for file in files]
    if len(set(map(len, paths))) > 1:
        return None
    steps = list(paths[0])
    varying = [n for n, step in enumerate(steps) if any(path[n] != step for path in paths)]
    for count, n in enumerate(varying, 1):
        name = "folder" if count == 1 else f"folder{count}"
        steps[n] = braced([last if last and count == len(varying) else name])
    return "/".join(steps), [tuple(path[n] for n in varying) for path in paths]


def _file_names(files: Sequence[InputFile]) -> Iterator[tuple[str, list[str], int]]:
    """For each prefix and suffix that all the names have: the pattern, the tiles, and the length
    of the two."""
    stems = [file.stem for file in files]
    extensions = {splitext(file.path)[1] for file in files}
    extension = extensions.pop() if len(extensions) == 1 else ".*"
    first = stems[0]
    prefixes = {"", *(first[: cut.start()] for cut in PREFIX_END.finditer(first))}
    suffixes = {"", *(first[cut.start() :] for cut in SUFFIX_START.finditer(first))}
    shortest = min(map(len, stems))
    for prefix, suffix in product(
        sorted(each for each in prefixes if all(stem.startswith(each) for stem in stems)),
        sorted(each for each in suffixes if all(stem.endswith(each) for stem in stems)),
    ):
        if (affixes := len(prefix) + len(suffix)) < shortest:
            tiles = [stem[len(prefix) : len(stem) - len(suffix)] for stem in stems]
            yield f"{prefix}{{{TILE}}}{suffix}{extension}", tiles, affixes
