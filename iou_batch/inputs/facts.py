"""What a survey finds in one side's files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.geometry.crs import Space
from iou_batch.inputs.pieces import Piece
from iou_batch.inputs.rasters.scenes import Scene
from iou_batch.inputs.reader import Reader, Rows
from iou_batch.inputs.tiles.counts import TileCounts, count_tiles, merge_counts, no_counts
from iou_batch.kernels.compiler import Array
from iou_batch.outputs.memo import key_of

MOST_IDS_KEPT = 4096  # of a piece whose tiles are mixed up


class TiledPiece(NamedTuple):
    piece: Piece
    counts: TileCounts | None  # None if its tiles are so mixed up that it must be shuffled
    first: int  # row ids
    last: int


class Spread(NamedTuple):
    """What laying a grid must know of some of a layer's objects."""

    box: Array  # around them, in the grid's CRS; infinite if one has no place in it
    sizes: Array  # how many there are that want tiles of each power of two
    area: float  # of the large ones, in pixels


@dataclass
class Portion:
    """Some of a side's files in a row, whose facts are found, and remembered, together."""

    side: int
    files: range
    key: str | None  # of all that its facts depend on; None if they are not to be remembered
    facts: "Facts"  # less their counts

    @property
    def pieces(self) -> list[Piece]:
        return [*self.facts.untiled, *(each.piece for each in self.facts.tiled)]

    def key_for(self, *purpose: Any) -> str | None:
        """Of something that is worked out from its rows."""
        return self.key and key_of([self.key, purpose])


@dataclass(frozen=True)
class Facts:
    portions: list[Portion] = field(default_factory=list)  # of a whole side
    tiled: list[TiledPiece] = field(default_factory=list)
    untiled: list[Piece] = field(default_factory=list)  # a layer's, until they are placed
    scenes: list[Scene] = field(default_factory=list)  # a raster layer's
    counts: TileCounts = field(default_factory=no_counts)
    spaces: dict[int, Space] = field(default_factory=dict)  # by file
    assumed_crs: set[str] = field(default_factory=set)  # files whose CRS is their format's default
    labels: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)
    file_tiles: list[str] = field(default_factory=list)  # the tiles that have a file of their own
    stated_tiles: list[pa.Table] = field(default_factory=list)
    class_names: set[tuple[str, str]] = field(default_factory=set)  # an id and its name
    only_boxes: set[bool | None] = field(default_factory=set)  # None for a table's four columns
    used: set[tuple[str, str]] = field(default_factory=set)  # a role, and a file's column for it
    unused: set[tuple[str, str]] = field(default_factory=set)  # and one that looks meant for it
    kept_types: set[tuple[str, str]] = field(default_factory=set)
    problems: list[pa.Table] = field(default_factory=list)
    spreads: list[Spread] = field(default_factory=list)
    rows_pruned: int = 0  # of a layer, which lie outside the area and are not read
    rows_read: int = 0
    rows: int = 0  # past `where`
    regions: int = 0  # of those rows

    @property
    def names_tiles(self) -> bool:
        return bool(len(self.counts.ids) or self.file_tiles)

    @property
    def is_placed(self) -> bool:
        """Whether it has polygons that go to the tiles by position."""
        return bool(self.untiled or self.rows_pruned)


def merge_facts(parts: Sequence[Facts]) -> Facts:
    """Lists join in this order, sets and dicts unite, and numbers add."""
    if len(parts) == 1:
        return parts[0]
    counted = [part.counts for part in parts if len(part.counts.ids)]
    merged = vars(Facts(counts=counted[0] if len(counted) == 1 else merge_counts(counted)))
    for name in (each.name for each in fields(Facts) if each.name != "counts"):
        for part in parts:
            if isinstance(merged[name], dict | set):
                merged[name] |= getattr(part, name)
            else:
                merged[name] += getattr(part, name)
    return Facts(**merged)


def facts_of_piece(piece: Piece, tables: Iterable[pa.Table], unread_bytes: float = 0) -> Facts:
    """Which tiles its rows are on. `unread_bytes` is as in `count_tiles`."""
    parts = []
    untiled = False
    for table in filter(len, tables):
        if "tile_id" in table.column_names:
            parts.append(count_tiles(table, unread_bytes))
        else:
            untiled = True
    if not parts:
        return Facts(untiled=[piece] if untiled else [])
    counts = merge_counts(parts)
    kept = counts if counts.grouped or len(counts.ids) <= MOST_IDS_KEPT else None
    found = TiledPiece(piece, kept, int(counts.first.min()), int(counts.last.max()))
    return Facts(tiled=[found], counts=counts)


def labels_in(table: pa.Table) -> set[str]:
    if "class" not in table.column_names:
        return set()
    labels = table["class"]
    if "ignore" in table.column_names and "crowd" not in table.column_names:
        labels = labels.filter(pc.invert(table["ignore"]))
    return set(pc.unique(labels).drop_null().to_pylist())


def facts_of_rows(reader: Reader, rows: Rows) -> Facts:
    """All that a chunk tells, but for its rows' tiles."""
    table, chunk, files, first, tiles, roles, kept_types = rows
    space = reader.space_of(files[0], chunk) if len(table) else None
    with_rows = [0] if chunk.file_rows is None else np.flatnonzero(chunk.file_rows).tolist()
    is_assumed = space and chunk.crs_is_assumed and not reader.source.crs
    void = {"score"} if chunk.scores_say_nothing else set()
    is_box_table = bool(roles and roles.box) and not chunk.only_boxes
    return Facts(
        spaces={first + each: space for each in with_rows} if space else {},
        assumed_crs={files[with_rows[0]].path} if is_assumed else set(),
        labels=labels_in(table),
        columns=set(table.column_names) - void,
        file_tiles=list(tiles) if files[0].in_folder else [],
        stated_tiles=[] if chunk.tiles is None else [chunk.tiles],
        class_names=set(chunk.class_names.items()),
        only_boxes={None if is_box_table else chunk.only_boxes} if len(table) else set(),
        used={each for each in roles.used if each[0] not in void} if roles else set(),
        unused=set(roles.unused if roles else ()),
        kept_types=set(kept_types),
        rows_read=len(chunk.table),
        rows=len(table),
        regions=pc.sum(table["ignore"]).as_py() or 0 if "ignore" in table.column_names else 0,
    )
