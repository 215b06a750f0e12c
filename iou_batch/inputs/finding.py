"""A job's inputs as they are now."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import msgspec
import pyarrow as pa

from iou_batch.errors import InputError
from iou_batch.geometry.crs import PIXELS, parse_crs
from iou_batch.inputs import identity
from iou_batch.inputs.cover import Cover, cover_of
from iou_batch.inputs.formats import IMAGES, PARQUET, YOLO, family_of
from iou_batch.inputs.input_file import InputFile
from iou_batch.inputs.job_files import files_for, list_inputs
from iou_batch.inputs.joining import SAMPLE, Words, namings
from iou_batch.inputs.listing import look_up
from iou_batch.inputs.outlined import Outlined, read_outlined
from iou_batch.inputs.patterns import shared_keys, without_those_of
from iou_batch.inputs.reader import ONLY_TILE, Reader
from iou_batch.inputs.sides.kinds import side_of, with_raster_layers
from iou_batch.inputs.sides.side import Side
from iou_batch.inputs.tiles.tile_list import TileList, read_tile_list, renamed
from iou_batch.job.job import Job
from iou_batch.job.masks import listed
from iou_batch.job.settings import FENCED, INPUTS, SIDES, Mask
from iou_batch.kernels.compiler import Array
from iou_batch.outputs.memo import key_of
from iou_batch.version import __version__


@dataclass
class Inputs:
    job: Job
    tables: Mapping[str, pa.Table]  # given in place of paths
    tile_files: list[InputFile]
    tiles: TileList | None
    images: list[InputFile | None] | None  # of each tile, if the job reads them
    sides: tuple[Side, ...]
    keys: tuple[str, ...]  # the names in its patterns, other than {tile}
    outline_files: Mapping[str, list[InputFile]]  # of the area and the zones
    unread: Mapping[str, list[str]]  # the paths in each side's folders that may be data too

    @cached_property
    def area(self) -> list[Outlined]:
        return read_outlined("area", self.job.area, self.outline_files["area"])

    @cached_property
    def zones(self) -> list[Outlined]:
        job = self.job
        return read_outlined("zones", job.zones, self.outline_files["zones"], job.zone_columns)

    @cached_property
    def cover(self) -> Cover | None:
        return cover_of(self.area) if self.area else None

    def images_of(self, tiles: TileList) -> list[InputFile | None] | None:
        """For the listed tiles, or for those of them that are in the area."""
        if not (self.images and self.tiles) or len(tiles) == len(self.tiles):
            return self.images
        return [self.images[tile] for tile in self.tiles.find(tiles.ids).tolist()]

    @property
    def paths(self) -> list[list[str]]:
        return [side.paths for side in self.sides]

    @cached_property
    def files(self) -> dict[str, list[InputFile]]:
        """Every file that bears on the scores, by the input that it belongs to."""
        found = {"tiles": self.tile_files, "images": [i for i in self.images or () if i]}
        of_sides = {side.name: [*side.listed_files(), *side.named_files()] for side in self.sides}
        for name, own in (*of_sides.items(), *self.outline_files.items()):
            found[name] = [each for file in own for each in (file, *file.companions)]
        return {name: files for name, files in found.items() if files}

    @cached_property
    def digest(self) -> str:
        return identity.digest_of(self.files)

    @cached_property
    def reading_key(self) -> str:
        """A hash of all that bears on what any one file is read as, but for the file itself."""
        settings = identity.settings_that_score(self.job)
        for name in INPUTS:
            settings[name] = {k: v for k, v in settings[name].items() if k not in ("path", "ready")}
        outlines = [[file.fingerprint for file in each] for each in self.outline_files.values()]
        return key_of([__version__, settings, outlines, [side.manner() for side in self.sides]])

    @cached_property
    def run_id(self) -> str:
        return identity.run_id_of(self.job, self.digest)


def find_inputs(job: Job, tables: Mapping[str, pa.Table] | None = None) -> Inputs:
    """`tables` stand in for the paths of the sections that they are named for."""
    tables = tables or {}
    listings = list_inputs(job, tables)
    found = {name: listings[name].files for name in ("tiles", *SIDES)}
    for name, other in permutations(found, 2):
        found[name] = without_those_of(found[other], found[name])
    tile_files, keys = found["tiles"], shared_keys(found)
    tiles = read_tile_list(tile_files, job.tiles, keys) if tile_files else None
    outline_files = {name: listings[name].files for name in FENCED}
    pair_up = _pair_up(job, *(found[name] for name in SIDES))
    sides = tuple(
        side_of(
            _reader(index, job, found[name], tile_files, tiles, keys, pair_up),
            found[name] or tile_files,
            in_area=bool(outline_files["area"]),
        )
        for index, name in enumerate(SIDES)
    )
    sides, tiles = _joined(with_raster_layers(sides, tiles), tiles, tile_files)
    images = _images(
        job, tiles, any(outline_files.values()) or any(s.may_have_crs() for s in sides)
    )
    unread = {name: listings[name].unread for name in SIDES}
    return Inputs(job, tables, tile_files, tiles, images, sides, keys, outline_files, unread)


def _joined(
    sides: tuple[Side, ...], tiles: TileList | None, tile_files: list[InputFile]
) -> tuple[tuple[Side, ...], TileList | None]:
    if any(side.reader.keys for side in sides):  # a pattern says how the ids meet
        return sides, tiles
    listed = Words()
    if tiles:
        listed = Words(tiles.ids[:SAMPLE].to_pylist(), family_of(tile_files[0]) == IMAGES)
    *of_sides, of_tiles = namings([*(side.words() for side in sides), listed])
    named = (s.named(naming) if naming else s for s, naming in zip(sides, of_sides, strict=True))
    return tuple(named), tiles and renamed(tiles, of_tiles)


def changed_files(inputs: Inputs) -> list[str]:
    """The paths that are new, gone or changed since the inputs were listed. It reads no table."""
    listed = list_inputs(inputs.job, dict.fromkeys(inputs.tables, pa.table({})))
    now = [file for own in listed.values() for file in own.files if file.table is None]
    for named in (inputs.files.get("images"), *(side.named_files() for side in inputs.sides)):
        if named:
            now += filter(None, look_up([file.path for file in named], named[0].files))
    before = (file for files in inputs.files.values() for file in files if file.table is None)
    stamps = [
        {identity.stamp_of(each) for file in files for each in (file, *file.companions)}
        for files in (before, now)
    ]
    return sorted({path for path, _, _ in stamps[0] ^ stamps[1]})


def needs_header(tiles: TileList, may_have_crs: bool) -> Array:
    """The tiles that must learn their size, or where they lie, from an image."""
    needy: Array = (tiles.sizes == 0).any(axis=1) | (may_have_crs & (tiles.frames.crs < 0))
    return needy


def _reader(
    index: int,
    job: Job,
    files: list[InputFile],
    tile_files: list[InputFile],
    tiles: TileList | None,
    keys: tuple[str, ...],
    pair_up: bool,
) -> Reader:
    source, name = job.sources[index], SIDES[index]
    if source.crs not in (None, PIXELS):
        parse_crs(source.crs)
    in_tile_list = not files
    if in_tile_list and not (tile_files and (source.columns.geometry or source.columns.mask)):
        raise InputError(
            f"{name}.path is missing. Give it, or name a column of the tile list under "
            f'[{name}]: columns = {{ geometry = "..." }}.'
        )
    files = files or tile_files
    if files[0].format == YOLO:
        if source.crs not in (None, PIXELS):
            raise InputError(f"YOLO's coordinates are shares of an image. Remove {name}.crs.")
        source = msgspec.structs.replace(source, allow_missing=True)
    return Reader(
        index,
        source,
        job.scoring,
        in_tile_list,
        job.tiles.columns.tile_id if in_tile_list else None,
        stems_are_tiles=pair_up or _are_named_for(files, tiles),
        only_tile=ONLY_TILE if not tiles else tiles.ids[0].as_py() if len(tiles) == 1 else None,
        grid=job.tiles.grid,
        truth_ignores=tuple(
            each for each in listed((job.truth.mask or Mask()).ignore) if isinstance(each, int)
        ),
        keys=keys,
        ignored_classes=(*source.ignored_classes, *job.truth.ignored_classes),
    )


def _pair_up(job: Job, truth: list[InputFile], predictions: list[InputFile]) -> bool:
    """Whether two folders hold a file a tile. Parquet's parts are named alike, whatever they
    hold."""
    sides = truth, predictions
    if max(map(len, sides)) < 2 or any(source.layout == "layer" for source in job.sources):
        return False
    if not all(files and files[0].in_folder and family_of(files[0]) != PARQUET for files in sides):
        return False
    return not {file.tile_name for file in truth}.isdisjoint(f.tile_name for f in predictions)


def _are_named_for(files: list[InputFile], tiles: TileList | None) -> bool:
    """Whether most are. One or two could be by chance: a layer in parts 0, 1, ... on such tiles."""
    stems = list({file.tile_name for file in files if file.in_folder})
    if not (tiles and stems):
        return False
    named = int((tiles.find(pa.array(stems, pa.string())) >= 0).sum())
    return 2 * named > min(len(stems), len(tiles))


def _images(job: Job, tiles: TileList | None, may_have_crs: bool) -> list[InputFile | None] | None:
    if tiles is None or tiles.images is None:
        if job.tiles.skip_nodata:
            raise InputError("tiles.skip_nodata needs a tile list with an image for each tile.")
        return None
    if not (job.tiles.skip_nodata or needs_header(tiles, may_have_crs).any()):
        return None
    paths = [path for path in tiles.images if path]
    found = iter(look_up(paths, files_for(job, job.tiles.storage)))
    return [next(found) if path else None for path in tiles.images]
