"""Sending a layer's objects to tiles. A small one is copied to each tile that its box touches, and
a large one is cut to those that it really does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from iou_batch.engine.layers.margins import margin_of
from iou_batch.engine.plan.keys import rules_key
from iou_batch.engine.plan.survey import gather_facts, make_readable
from iou_batch.engine.workplace import Workplace
from iou_batch.geometry.crs import Space
from iou_batch.geometry.decoding import encode
from iou_batch.inputs import surveying
from iou_batch.inputs.cover import Cover
from iou_batch.inputs.facts import Facts, Portion, Spread, facts_of_piece, merge_facts
from iou_batch.inputs.finding import Inputs
from iou_batch.inputs.pieces import Piece, Scratch, in_bundles
from iou_batch.inputs.sides.loader import Description, Loader, RowChecker
from iou_batch.inputs.sides.polygon_loader import decode_rows
from iou_batch.inputs.tiles.footprints import widened
from iou_batch.inputs.tiles.fragments import Cut, Cutting, Fragments, cutting_for, join_fragments
from iou_batch.job.rules import Rules
from iou_batch.kernels.compiler import Array
from iou_batch.kernels.polygons import Polygons
from iou_batch.kernels.ragged import run_starts, slices_within, stable_order
from iou_batch.metrics.problems import Problems, problems_of
from iou_batch.metrics.records import FRAGMENT, MAIN_FRAGMENT, OBJECT, ON_A_SAMPLE, Annotations
from iou_batch.outputs.parts import Paths, problems_table

BUNDLE_BYTES = 1 << 24
COST_OF_A_BYTE = 2  # against one that is only read
PIECE_BYTES = 1 << 21  # so that a batch reads little of others' rows, in whatever order they came
MOST_SPARSE_IDS = 1024  # of a piece with about a row a tile, for the driver to keep


class Placed(NamedTuple):
    owner: Array  # of each copy
    key: Array  # its tile, as its placer knows it
    is_large: Array  # flags the objects that must be cut instead
    spreads: list[Spread]


class Placer(Protocol):
    @property
    def key(self) -> str:
        """A hash of all that decides where an object goes."""

    @property
    def cuts_regions(self) -> bool:
        """Otherwise large regions are set aside, since they should make no tiles."""

    def place(self, boxes: Array, space: Space) -> Placed: ...

    def cut(self, polygons: Polygons, space: Space, cutting: Cutting) -> tuple[Cut, list[Spread]]:
        """A fragment's `tile` is a key."""

    def ids_of(self, keys: Array) -> pa.Array: ...

    def order_of(self, keys: Array) -> Array:
        """Batches are cut from the tiles in the order of these numbers."""


class _Placing(NamedTuple):
    loaders: Sequence[Loader]
    rules: Rules
    cutting: Cutting
    placer: Placer
    cover: Cover | None


class Layers(NamedTuple):
    workplace: Workplace
    inputs: Inputs
    sides: Sequence[Description]
    rules: Rules

    @property
    def loaders(self) -> list[Loader]:
        return [side.loader(each) for side, each in zip(self.inputs.sides, self.sides, strict=True)]

    @property
    def cutting(self) -> Cutting:
        return cutting_for(self.rules, margin_of(self.rules, self.sides))

    def place(self, facts: Sequence[Facts], placer: Placer, name: str = "placed") -> list[Facts]:
        """The facts, with their untiled pieces exchanged for pieces whose rows name their tiles."""
        shared = _Placing(self.loaders, self.rules, self.cutting, placer, self.inputs.cover)
        purpose = rules_key(self.inputs, self.rules, self.sides), placer.key
        sources = {(p.side, p.files): p for own in facts for p in own.portions if p.facts.untiled}
        portions = [Portion(*at, each.key_for(*purpose), Facts()) for at, each in sources.items()]

        def tasks_of(missing: list[Portion]) -> list[list[_Task]]:
            needed = [sources[each.side, each.files] for each in missing]
            make_readable(self.workplace, self.inputs, needed)
            return [list(_tasks(shared, name, each)) for each in needed]

        # Regions that were set aside are placed later, and must then be at hand.
        placed = gather_facts(self.workplace, portions, tasks_of, lambda found: not found.untiled)
        return [
            merge_facts([replace(a, untiled=[], portions=[]), b])
            for a, b in zip(facts, placed, strict=True)
        ]


class _Task(NamedTuple):
    shared: _Placing
    name: str
    side: int
    pieces: list[Piece]
    remote: bool = False  # it is mostly work, and holds too much for many to run at once

    @property
    def cost(self) -> int:
        return COST_OF_A_BYTE * sum(each.size for each in self.pieces)

    def run(self, scratch: Scratch) -> Facts:
        return _place(self, scratch)


def _tasks(shared: _Placing, name: str, portion: Portion) -> Iterator[_Task]:
    pieces, kind = portion.facts.untiled, "all" if portion.key else "wanted"
    costs = COST_OF_A_BYTE * np.array([each.size for each in pieces])
    for some in slices_within(costs, surveying.TASK_BYTES):
        own = f"{name}-{kind}-{portion.side}-{portion.files.start}-{some.start}"
        yield _Task(shared, own, portion.side, pieces[some])


def _place(task: _Task, scratch: Scratch) -> Facts:
    shared, name, side, pieces, _ = task
    found: list[Facts] = []
    # A bundle is of one piece, so that it is the same wherever the pieces are kept.
    for table in (each for piece in pieces for each in in_bundles(piece.tables(), BUNDLE_BYTES)):
        bundle = _Bundle(shared, shared.loaders[side], table)
        found.append(Facts(problems=bundle.problems, spreads=bundle.spreads))
        if len(bundle.set_aside):
            kept = scratch.put(f"{name}-{len(found)}", [table.take(bundle.set_aside)])
            found.append(Facts(untiled=kept))
        for tables in bundle.copies():
            kept = scratch.put(f"{name}-{len(found)}", tables)
            found += map(_facts_of_copies, kept, tables)
    return merge_facts(found)


def _facts_of_copies(piece: Piece, table: pa.Table) -> Facts:
    facts = facts_of_piece(piece, [table])
    if len(facts.counts.ids) <= max(MOST_SPARSE_IDS, len(table) / 2):
        return facts
    return replace(facts, tiled=[facts.tiled[0]._replace(counts=None)])


class _Bundle:
    """Some rows, and where they go."""

    def __init__(self, shared: _Placing, loader: Loader, table: pa.Table) -> None:
        self.shared, self.loader, self.table = shared, loader, table
        checker = RowChecker(loader, table, np.zeros(len(table), np.int64), None)
        rows, none = checker.rows, np.empty(0, np.int64)
        polygons, usable, problems = decode_rows(checker)
        boxes, space_of_rows = polygons.boxes(), loader.description.space_of(rows.row_id)
        if shared.rules.shape == "box":  # on a tile that is turned, the box reaches further
            boxes = widened(boxes, 0.5)
        self.spreads: list[Spread] = []
        copies, cuts, set_aside = [(none, none)], [], [none]
        is_wanted, lost, repaired = np.zeros((3, len(table)), np.bool_)
        for index in np.flatnonzero(np.bincount(space_of_rows[usable])):
            own, space = (
                np.flatnonzero(usable & (space_of_rows == index)),
                loader.description.spaces[index],
            )
            own = own[shared.cover.touches(boxes[own], space)] if shared.cover else own
            owner, keys, is_large, spreads = shared.placer.place(boxes[own], space)
            copies.append((own[owner], keys))
            waits = is_large & (rows.role[own] != OBJECT) & (not shared.placer.cuts_regions)
            set_aside.append(own[waits])
            is_wanted[own[~waits]] = True
            self.spreads += spreads
            if len(large := own[is_large & ~waits]):
                boxed = rows.role[large] == OBJECT if shared.rules.shape == "box" else None
                cutting = shared.cutting._replace(boxed=boxed)
                cut, spreads = shared.placer.cut(polygons.take(large), space, cutting)
                fragments, lost[large], repaired[large] = cut
                cuts.append(fragments._replace(owner=large[fragments.owner]))
                self.spreads += spreads
        self.owner, self.keys = map(np.concatenate, zip(*copies, strict=True))
        self.fragments, self.set_aside = join_fragments(cuts), np.concatenate(set_aside)
        self.counts = np.bincount(np.append(self.owner, self.fragments.owner), minlength=len(table))
        begin, end = polygons.vertex_ranges()
        self.sizes = 16 * (end - begin) + 64

        usable, more = checker.without(usable, {"not_projectable": lost})
        more.append(problems_of("repaired", rows, repaired & (self.counts > 0)))
        # A region that hides nothing is no loss.
        is_off = usable & is_wanted & (self.counts == 0) & (rows.role == OBJECT)
        paths = [each.paths for each in shared.loaders]
        bad_rows = _on_no_tile(Problems.concatenate([*problems, *more]), paths)
        self.problems = [bad_rows, _off_tiles(rows, is_off, paths)]

    def copies(self) -> Iterator[list[pa.Table]]:
        """Tables in the order of their tiles, some for each scratch file."""
        yield from self._tables(self.table, self.owner, self.keys, self.sizes[self.owner], {})
        if not len((fragments := self.fragments).owner):
            return
        begin, end = fragments.polygons.vertex_ranges()
        table, sizes = self.table.drop_columns("geometry"), 16 * (end - begin) + 64
        kinds = np.full(len(sizes), FRAGMENT, np.int8)
        if self.loader.scoring.keep_geometry:
            kinds[_largest(fragments) if self.loader.description.is_layer else slice(None)] = (
                MAIN_FRAGMENT
            )
            sizes += self.sizes[fragments.owner] * (kinds == MAIN_FRAGMENT)
        more = {"geometry": encode(fragments.polygons), "cut": pa.array(kinds)}
        yield from self._tables(table, fragments.owner, fragments.tile, sizes, more)

    def _tables(
        self, table: pa.Table, owner: Array, keys: Array, sizes: Array, more: dict[str, pa.Array]
    ) -> Iterator[list[pa.Table]]:
        placer = self.shared.placer
        distinct, tile = np.unique(keys, return_inverse=True)
        order = stable_order(np.argsort(np.argsort(placer.order_of(distinct)))[tile])
        ids = placer.ids_of(distinct)
        counts = (
            self.counts if self.loader.description.is_layer else np.full(len(table), ON_A_SAMPLE)
        )
        for chosen in (order[some] for some in slices_within(sizes[order], 2 * BUNDLE_BYTES)):
            copies = table.take(owner[chosen])
            columns = {name: column.take(chosen) for name, column in more.items()}
            columns |= {
                "tile_id": ids.take(tile[chosen]),
                "copies": pa.array(counts[owner[chosen]]),
            }
            if more and self.loader.scoring.keep_geometry:
                is_minor = columns["cut"].to_numpy() != MAIN_FRAGMENT
                columns["given"] = self.table["geometry"].take(
                    pa.array(owner[chosen], mask=is_minor)
                )
            for name, column in columns.items():
                copies = copies.append_column(name, column)
            yield [copies[some] for some in slices_within(sizes[chosen], PIECE_BYTES)]


def _largest(fragments: Fragments) -> Array:
    """One of each object's. Their owners rise."""
    return np.lexsort((-fragments.area, fragments.owner))[run_starts(fragments.owner)[:-1]]


def _off_tiles(rows: Annotations, are_off: Array, paths: Paths) -> pa.Table:
    """A layer may reach far beyond the tiles, so one row stands for each run of such objects."""
    off = np.flatnonzero(are_off)
    starts = np.flatnonzero(np.diff(rows.row_id[off], prepend=-2) != 1)
    problems = problems_of("off_tiles", rows, off[starts])
    return _on_no_tile(replace(problems, count=np.diff(starts, append=len(off))), paths)


def _on_no_tile(problems: Problems, paths: Paths) -> pa.Table:
    return problems_table(problems, pa.nulls(len(problems), pa.string()), paths)
