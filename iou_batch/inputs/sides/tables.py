"""Sides whose objects are the rows of tables: polygons, with tile ids or as a layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow.compute as pc

from iou_batch.errors import InputError
from iou_batch.geometry.crs import PIXELS, Space, units_of
from iou_batch.geometry.decoding import decode
from iou_batch.inputs import surveying
from iou_batch.inputs.cover import Cover
from iou_batch.inputs.extents import LAST_ROW
from iou_batch.inputs.facts import Facts, merge_facts
from iou_batch.inputs.formats import DOTA, PARQUET, VOC, YOLO, family_of, parquet
from iou_batch.inputs.formats.parquet_bounds import row_group_boxes
from iou_batch.inputs.id_samples import first_ids
from iou_batch.inputs.joining import SAMPLE, Words, words_of_json
from iou_batch.inputs.pieces import RowGroups, Scratch
from iou_batch.inputs.reader import Rows
from iou_batch.inputs.sides.loader import Description, Loader
from iou_batch.inputs.sides.polygon_loader import PolygonLoader
from iou_batch.inputs.sides.side import Side, SurveyTask, Wanted
from iou_batch.inputs.surveying import Stretch, Survey
from iou_batch.kernels.compiler import Array
from iou_batch.metrics.records import row_id_of
from iou_batch.storage.files import concurrently, is_remote


class _Known(NamedTuple):
    facts: Facts
    cost: int = 0
    remote: bool = False

    def run(self, scratch: Scratch) -> Facts:
        return self.facts


class Tables(Side):
    """Rows are surveyed by tasks, and reach a batch in pieces."""

    shape_column: ClassVar[str]

    def survey_costs(self) -> Array:
        return np.array([file.weight + surveying.FILE_BYTES for file in self.files], np.int64)

    def surveys(
        self, portions: Sequence[range], wanted: Wanted | None, cover: Cover | None
    ) -> list[list[SurveyTask]]:
        files = np.array([index for portion in portions for index in portion], np.int64)
        if wanted:
            if self.reader.in_tile_list:  # there, a row id numbers an object within its tile
                wanted = wanted._replace(ranges=wanted.ranges.of_whole_files())
            first = row_id_of(self.reader.side, files, 0)
            files = files[wanted.ranges.touch(first, first | LAST_ROW)]
        found = concurrently(
            lambda index: self._stretches(index, wanted, cover),
            files.tolist(),
            remote=is_remote(self.paths[0]),
        )
        ranges, kind = (wanted.ranges, "wanted") if wanted else (None, "all")

        def tasks_of(portion: range) -> list[SurveyTask]:
            own = found[slice(*np.searchsorted(files, [portion.start, portion.stop]))]
            stretches = [stretch for each, _ in own for stretch in each]
            pruned, name = [f for _, f in own if f], f"{self.name}-{kind}-{portion.start}"
            surveys = (
                Survey(f"{name}-{some.start}", self.reader, stretches[some], ranges)
                for some in surveying.share_out(stretches)
            )
            return [*surveys, *([_Known(merge_facts(pruned))] if pruned else [])]

        return list(map(tasks_of, portions))

    def check(self, facts: Facts) -> None:
        where, scoring = self.source.where, self.reader.scoring
        keeps_none = facts.rows_read and not (facts.rows or facts.rows_pruned)
        if where and keeps_none and not scoring.allow_uncovered:
            raise InputError(
                f"{self.name}.where = {where} keeps none of the {facts.rows_read:,} rows of "
                f"{self.paths[0]}. Values must match in letter case too. If none should match, "
                "set scoring.allow_uncovered = true."
            )
        if 0 < facts.rows == facts.regions and not scoring.allow_uncovered:
            raise InputError(
                f"Every row of {self.paths[0]} is a crowd or an ignore region, so there is nothing "
                "to find. If they are objects, as CVAT's masks are, set "
                f"{self.name}.columns.ignore "
                '= "". Otherwise set scoring.allow_uncovered = true.'
            )
        if facts.columns & ({"geometry", "mask"} - {self.shape_column}):
            raise InputError(
                f"Some files of [{self.name}] have a geometry column, and others a mask column. "
                f"Choose the files of one kind with a glob in {self.name}.path."
            )

    def _stretches(
        self, index: int, wanted: Wanted | None, cover: Cover | None
    ) -> tuple[Sequence[Stretch], Facts | None]:
        """Also what the footer tells of any rows that are pruned."""
        file, reader = self.files[index], self.reader
        whole = [Stretch(file, index)], None
        is_large = file.entry.size > parquet.SMALL_FILE_BYTES
        if file.table is not None or family_of(file) != PARQUET or not (is_large or cover):
            return whole
        metadata, empty = parquet.footer(file)
        roles = reader.roles(file, empty.table.column_names, empty)
        space, has_ids = reader.space_of(file, empty), "tile_id" in roles.columns
        if not (metadata.num_rows and (space or has_ids)):  # its geometries may have an SRID
            return whole
        is_layer = space and not has_ids and reader.tile_of(file, empty, roles) is None
        near = None
        if cover and space and is_layer:
            near = _near(row_group_boxes(metadata, roles.columns.get("geometry", "")), space, cover)
        sections = parquet.sections(file, roles.names(), surveying.PIECE_BYTES, near)
        left_out = metadata.num_rows - sum(section.rows for section in sections)
        if not (is_large or left_out):
            return whole
        pieces = (RowGroups(reader, file, index, roles, section) for section in sections)
        kept = [Stretch(file, index, p) for p in pieces if not wanted or self._holds(p, wanted)]
        if not (space and left_out):
            return kept, None
        return kept, Facts(spaces={index: space}, columns=set(roles.columns), rows_pruned=left_out)

    def _holds(self, piece: RowGroups, wanted: Wanted) -> bool:
        """Whether it may have a wanted row."""
        if self.reader.in_tile_list:
            ids = (rows.table["tile_id"] for rows in piece.read(geometry=False))
            return any(pc.any(pc.is_in(each, wanted.tile_ids)).as_py() for each in ids)
        first = row_id_of(self.reader.side, piece.index, piece.section.first_row)
        return bool(wanted.ranges.touch(first, first + piece.section.rows - 1))


def _near(boxes: Array, space: Space, cover: Cover) -> list[bool]:
    near, known = np.ones(len(boxes), np.bool_), np.isfinite(boxes).all(axis=1)
    boxes[boxes[:, 0] > boxes[:, 2], 2] += units_of(space.crs).turn  # it crosses 180
    known &= (boxes[:, :2] < boxes[:, 2:]).all(axis=1)
    near[known] = cover.touches(boxes[known], space)
    return list(near)


def ids_in(rows: Rows) -> list[str]:
    """The first few that its rows name."""
    if rows.tiles or "tile_id" not in rows.table.column_names:
        return []
    return list(pc.unique(rows.table["tile_id"][:SAMPLE]).drop_null().to_pylist())


@dataclass
class PolygonTables(Tables):
    first_has_crs: bool | None  # None for formats that must be read whole to tell
    first_ids: Sequence[str] = ()
    shape_column = "geometry"

    def words(self) -> Words:
        if self.first_ids:
            return Words(self.first_ids)
        file = self.files[0]
        if self.source.columns.tile_id is None and (words := words_of_json(self.files)):
            return words
        if self.first_has_crs is None and not file.in_folder:
            if file.weight <= parquet.SMALL_FILE_BYTES:
                return Words(ids_in(next(self.reader.read(file, 0))))
            if ids := first_ids(self.reader, file):
                return Words(ids)
        return super().words() if self.source.columns.tile_id is None else Words()

    def starts_with_rectangles(self) -> bool:
        tables = (rows.table for file in self.files for rows in self.reader.read(file, 0))
        for table in filter(len, tables):
            polygons = decode(table["geometry"][:SAMPLE])[0]
            begin, end = polygons.vertex_ranges()
            if "rle" in table.column_names or len(polygons.xy):
                boxes = np.repeat(polygons.boxes(), end - begin, axis=0).reshape(-1, 2, 2)
                are_corners = (boxes == polygons.xy[:, None]).any(axis=1).all()
                is_four = np.isin(end - begin, (0, 1, 4)).all()
                return bool(are_corners and is_four and "rle" not in table.column_names)
        return False

    def may_have_crs(self) -> bool:
        if family_of(self.files[0]) in (DOTA, YOLO, VOC) and not self.source.crs:
            return False
        return self.source.crs != PIXELS if self.first_has_crs is None else self.first_has_crs

    def loader(self, description: Description) -> Loader:
        scoring, in_shares = self.reader.scoring, self.files[0].format == YOLO
        return PolygonLoader(
            self.name, description, scoring, self.paths, not self.source.crs, in_shares
        )
