"""Inputs in many files, each a parcel of two tiles, that can be edited between runs."""

import io
import json
import shutil

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from rasterio.features import rasterize

import iou_batch
from iou_batch.job.settings import Storage
from iou_batch.storage.files import Files
from tests.rasters import maps
from tests.support import blobs

FILES, SIDES = Files(Storage()), ("truth", "predictions")
SIZE, ACROSS, PLACES = 64, 4, 32


def parquet(table):
    content = io.BytesIO()
    if isinstance(table, pa.Table):
        pq.write_table(table, content, row_group_size=8)
    else:
        table.to_parquet(content)
    return content.getvalue()


def corner(tile):
    return np.array([tile % (2 * ACROSS), tile // (2 * ACROSS)]) * SIZE


def on_the_ground(xy):
    return xy * [1, -1] + [maps.LEFT, maps.TOP]


class Parcels:
    """A file a side for each parcel, with tile ids in a column."""

    suffix, settings, can_rename, lists_tiles = ".parquet", {}, True, False
    overhang = -4  # how far an object's middle may be past its tile's right edge

    def __init__(self, root, scratch, seed, places):
        self.root, self.scratch, self.rng = root, scratch, np.random.default_rng(seed)
        self.classes, self.rules, self.paths, self.unlisted = ["building", "pool"], {}, {}, set()
        for place in self.rng.permutation(PLACES)[:places].tolist():
            self.add(place)
        self.write_tiles()

    @property
    def places(self):
        return sorted({place for _, place in self.paths})

    def run(self, output="scores", client=None, **options):
        job = {side: {"path": f"{self.root}/{side}"} for side in SIDES}
        tiles = {"tiles.path": f"{self.root}/tiles.parquet"} if self.lists_tiles else {}
        settings = self.settings | tiles | self.rules | {"output": f"{self.root}/{output}"}
        return iou_batch.run(iou_batch.Job.from_dict(job, settings), client, **options)

    def frame(self, side, place):
        """A parcel's truth is always near the same spots, so that predictions can match it."""
        spots = np.random.default_rng(place).uniform(4, [SIZE + self.overhang, SIZE - 4], (16, 2))
        kept = np.flatnonzero((self.rng.random(16) < 0.85) | (np.arange(16) % 8 == 0))
        shapes = blobs(self.rng, spots[kept] + self.rng.normal(0, 0.7, (len(kept), 2)), 6)
        names = np.array(self.classes)[
            (kept + (self.rng.random(len(kept)) < 0.1)) % len(self.classes)
        ]
        columns = {"tile": 2 * place + kept // 8, "class": names, "id": kept}
        scores = {"score": self.rng.random(len(kept)).round(1)} if side == SIDES[1] else {}
        return geopandas.GeoDataFrame(columns | scores, geometry=shapes)

    def placed(self, frame):
        moved = [
            shapely.transform(shape, lambda xy, tile=tile: on_the_ground(xy + corner(tile)))
            for shape, tile in zip(frame.geometry, frame["tile"], strict=True)
        ]
        return frame.set_geometry(moved, crs=maps.CRS)

    def contents(self, frame, place):
        """By the files' stems."""
        frame = frame.assign(tile_id=[f"t{tile:02d}" for tile in frame["tile"]]).to_wkb()
        return {f"{place:02d}": parquet(pa.Table.from_pandas(frame.drop(columns="tile")))}

    def write(self, side, place):
        self.remove_files(side, place)
        for stem, content in self.contents(self.frame(side, place), place).items():
            FILES.write(path := f"{self.root}/{side}/{stem}{self.suffix}", content)
            self.paths.setdefault((side, place), []).append(path)

    def remove_files(self, side, place):
        FILES.delete(self.paths.pop((side, place), []))

    def write_tiles(self):
        tiles = [t for p in self.places for t in (2 * p, 2 * p + 1) if t not in self.unlisted]
        corners = (on_the_ground(corner(tile)).tolist() for tile in tiles)
        table = {
            "tile_id": [f"t{tile:02d}" for tile in tiles],
            "transform": [json.dumps([1, 0, x, 0, -1, y]) for x, y in corners],
            "crs": [maps.CRS] * len(tiles),
            "row": [str(tile // 16) for tile in tiles],
        }
        FILES.write(f"{self.root}/tiles.parquet", parquet(pa.table(table)))

    # Edits

    def add(self, place=None):
        place = int(self.rng.integers(PLACES)) if place is None else place
        for side in SIDES:
            self.write(side, place)
        self.write_tiles()

    def change(self, side=None, place=None):
        self.write(
            side or str(self.rng.choice(SIDES)), self.some_place() if place is None else place
        )

    def remove(self):
        place = self.some_place()
        for side in SIDES:
            self.remove_files(side, place)
        self.write_tiles()

    def rename(self):
        key = str(self.rng.choice(SIDES)), self.some_place()
        if self.can_rename:
            path = f"{self.root}/{key[0]}/{self.rng.integers(40):02d}-{key[1]}{self.suffix}"
            FILES.move(self.paths[key][0], path)
            self.paths[key][0] = path

    def change_classes(self):
        self.classes = [*self.classes[:2], str(self.rng.choice(["barn", "road", "shed"]))]
        self.add(self.some_place())

    def change_tiles(self):
        self.unlisted ^= {2 * self.some_place()}
        self.write_tiles()

    def change_rules(self):
        choices = {"scoring.min_area": [0, 90], "scoring.iou_threshold": [0.5, 0.7]}
        key = str(self.rng.choice(list(choices)))
        self.rules[key] = self.rng.choice(choices[key]).item()

    def some_place(self):
        return int(self.rng.choice(self.places))


class NamedTiles(Parcels):
    settings = {"tiles.size": SIZE, "truth.keep_columns": ["id"]}


class ListedTiles(Parcels):
    lists_tiles = True
    settings = {"tiles.size": SIZE, "tiles.subset": True, "tiles.group_by": "row"}


class FramedTiles(Parcels):
    """A GeoJSON file a tile, whose polygons alone say where it is."""

    suffix, can_rename = ".geojson", False

    def contents(self, frame, place):
        tiles = self.placed(frame).to_crs(4326).groupby("tile")
        return {f"t{n:02d}": own.drop(columns="tile").to_json().encode() for n, own in tiles}


class Masks(Parcels):
    suffix, can_rename = ".tif", False
    settings = {f"{side}.mask.values": "classes" for side in SIDES}

    def image(self, frame, tile, tiles=1):
        grid = maps.placed(*corner(tile))
        values = zip(frame.geometry, map(self.classes.index, frame["class"]), strict=True)
        shapes = [(shape, value + 1) for shape, value in values]
        drawn = rasterize(shapes, (SIZE, tiles * SIZE), transform=grid["transform"], dtype="uint8")
        self.scratch.mkdir(exist_ok=True)
        maps.save(self.scratch / "mask.tif", drawn, **grid)
        content = (self.scratch / "mask.tif").read_bytes()
        shutil.rmtree(self.scratch)
        return content

    def contents(self, frame, place):
        return {f"t{n:02d}": self.image(own, n) for n, own in self.placed(frame).groupby("tile")}


class ObjectsOfMasks(Masks):
    settings = Masks.settings | {"scoring.metrics": ["pixels", "objects"]}


class Scenes(Masks):
    can_rename, overhang = True, 3
    settings = Masks.settings | {f"{side}.layout": "layer" for side in SIDES} | {"tiles.size": SIZE}

    def contents(self, frame, place):
        return {f"{place:02d}": self.image(self.placed(frame), 2 * place, 2)}


class ObjectsOfScenes(Scenes):
    settings = Scenes.settings | ObjectsOfMasks.settings


class Layers(Parcels):
    overhang = 3
    settings = {"tiles.size": 48, "truth.keep_columns": ["id"], "scoring.keep_geometry": True}

    def contents(self, frame, place):
        return {f"{place:02d}": parquet(self.placed(frame).drop(columns="tile"))}


class LayersInDegrees(Layers):
    settings = {"tiles.size": 48}

    def placed(self, frame):
        return super().placed(frame).to_crs(4326)


class LayersOnListedTiles(Layers):
    lists_tiles, settings = True, ListedTiles.settings


KINDS = [
    NamedTiles,
    ListedTiles,
    FramedTiles,
    Masks,
    ObjectsOfMasks,
    Scenes,
    ObjectsOfScenes,
    Layers,
    LayersInDegrees,
    LayersOnListedTiles,
]
