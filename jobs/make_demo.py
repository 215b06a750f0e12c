"""Draw the demo town, and a made-up model's view of it: `python jobs/make_demo.py`.

Everything comes from a seed. The town lies in the open sea near 0 N 0 E, so that nobody takes it
for a real place. The script also writes the table that two-boxes.toml scores.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rasterio
import shapely
from shapely import Polygon, affinity

JOBS = Path(__file__).parent
TILE = 512
SIDE = 2 * TILE  # an area is two tiles by two
METRES_A_PIXEL = 0.5
CRS = "EPSG:32631"
ZOOM = 3  # drawn larger, then shrunk, for smooth edges
BLOCK_WIDTH, BLOCK_HEIGHT = 264, 176
LOT_WIDTH = 56
SMALLEST_PIECE = 25  # pixels; a seam's smaller offcuts get no label

ROOFS = [(184, 96, 68), (160, 82, 62), (204, 128, 88), (122, 126, 136), (196, 190, 178)]
METAL_ROOFS = [(212, 216, 220), (164, 178, 190), (200, 194, 180)]
CARS = [(235, 235, 235), (40, 44, 52), (176, 44, 44), (52, 88, 156)]
ASPHALT, PAVING, WATER = (84, 86, 92), (186, 182, 170), (72, 184, 214)

Colour = tuple[float, float, float]


class Area(NamedTuple):
    name: str
    seed: int
    origin: tuple[float, float]
    street_angle: float
    grass: Colour
    has_river: bool
    shift: tuple[float, float]  # of every prediction, as from a misregistered image


AREAS = [
    Area("riverside", 3, (167_000, 2_000), 12, (108, 140, 82), True, (0, 0)),
    Area("hilltop", 8, (167_700, 2_200), -24, (150, 152, 98), False, (2, -1.5)),
]


class Label(NamedTuple):
    polygon: Polygon
    name: str
    score: float | None = None


def rectangle(x: float, y: float, width: float, height: float) -> Polygon:
    return shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


class Town:
    """One area, planned on upright streets and turned by the street angle when it is drawn."""

    def __init__(self, area: Area):
        self.area = area
        self.rng = np.random.default_rng(area.seed)
        self.truths: list[Label] = []
        self.predictions: list[Label] = []
        self.trees: list[Polygon] = []
        shade = 6 * self.noise(7) + 3 * self.noise(40) + 2 * self.noise(200)
        self.canvas = np.clip(area.grass + shade[..., None], 0, 255).astype(np.uint8)
        x = np.linspace(-400, SIDE + 400, 100)
        course = shapely.linestrings(x, 615 + 26 * np.sin(x / 130))
        self.river = course.buffer(30) if area.has_river else Polygon()

        self.paint(self.river.buffer(7), (172, 164, 128))
        self.paint(self.river, (70, 112, 124))
        self.paint(self.river.buffer(-9), (56, 98, 118))
        blocks = product(range(-1, 5), range(-1, 7))
        corners = [(column * BLOCK_WIDTH, row * BLOCK_HEIGHT) for column, row in blocks]
        for x, y in corners:
            self.block(x, y)
        self.streets(corners)
        for crown in self.trees:
            self.tree(crown)

    def block(self, x: float, y: float) -> None:
        inside = shapely.box(x + 20, y + 20, x + BLOCK_WIDTH - 20, y + BLOCK_HEIGHT - 20)
        use = self.rng.choice(["homes", "works", "park"], p=(0.72, 0.2, 0.08))
        if use == "park" or inside.intersects(self.river):
            self.plant(inside.difference(self.river.buffer(12)), 70)
        elif use == "works":
            self.works(inside)
        else:
            for facing, lot in product((-1, 1), range(4)):
                middle = x + 20 + LOT_WIDTH * (lot + 0.5), y + BLOCK_HEIGHT / 2 + 34 * facing
                self.lot(*middle, facing)

    def lot(self, x: float, y: float, facing: int) -> None:
        """A garden and what stands in it. `facing` is -1 where the street is above, 1 below."""
        rng = self.rng
        self.tint(rectangle(x, y, LOT_WIDTH - 2, 66), rng.uniform(0.92, 1.1))
        front = y + facing * rng.uniform(11, 16)
        use = rng.choice(["house", "terrace", "slab", "empty"], p=(0.82, 0.08, 0.04, 0.06))
        if use == "house":
            self.paint(rectangle(x + 8, y + 30 * facing, 8, 24), PAVING)
            self.house(x + rng.uniform(-3, 3), front, facing)
        elif use == "terrace":
            homes = [rectangle(x + 17 * place, front, 15, 28) for place in (-1, 0, 1)]
            colour = self.pick(ROOFS)
            for home in homes:
                self.building(home, colour)
            # Several merged into one.
            merged = rng.random() < 0.6
            for outline in [shapely.union_all(homes).envelope] if merged else homes:
                self.predict(outline, "building", 0.75)
        elif use == "slab":
            slab = rectangle(x, front, 30, 22)
            self.paint(slab, PAVING)
            self.predict(slab, "building", 0.45)  # a false alarm
        if rng.random() < 0.26:
            self.back_garden(x - 8, y - 19 * facing)
        self.plant(rectangle(x + 18, y - 22 * facing, 14, 16), rng.integers(3))

    def house(self, x: float, y: float, facing: int) -> None:
        rng = self.rng
        width, depth = rng.uniform(28, 42), rng.uniform(19, 25)
        wings = [rectangle(x, y, width, depth)]
        if rng.random() < 0.45:
            offset = rng.choice((-1, 1)) * (width - 15) / 2
            wings.insert(0, rectangle(x + offset, y - 5 * facing, 15, depth + 10))
        footprint = self.building(shapely.GeometryCollection(wings), self.pick(ROOFS))
        fate = rng.random()
        if fate < 0.06:  # missed outright, under the trees
            self.plant(footprint.difference(footprint.buffer(-4)), 4)
        elif fate < 0.12:  # a poor outline
            part = footprint.intersection(rectangle(x - width * 0.3, y, width * 0.4, 60))
            self.predict(part, "building", 0.55, wobble=1.6)
        else:
            self.predict(footprint, "building", 0.9)
            if fate < 0.17:  # a duplicate
                self.predict(affinity.translate(footprint, 2, 2), "building", 0.5)

    def back_garden(self, x: float, y: float) -> None:
        """A pool or a shed. Covered pools and blue sheds get the wrong class."""
        shape = rectangle(x, y, self.rng.uniform(19, 25), self.rng.uniform(12, 15))
        kinds = ["pool", "covered pool", "blue shed"]
        kind = self.rng.choice(kinds, p=(0.76, 0.12, 0.12))
        if kind == "blue shed":
            self.building(shape, (84, 150, 200))
        else:
            shape = shape.buffer(-4).buffer(4, quad_segs=3)
            self.paint(shape.buffer(2.5), (224, 218, 202))
            self.paint(shape, WATER if kind == "pool" else (128, 146, 156))
            self.truths.append(Label(shape, "pool"))
        seen_as = "building" if kind == "covered pool" else "pool"
        self.predict(shape, seen_as, 0.85 if kind == "pool" else 0.55, wobble=0.5)

    def works(self, yard: Polygon) -> None:
        rng = self.rng
        left, top, _, bottom = yard.bounds
        self.paint(yard, (142, 140, 136))
        for x in (left + 58, left + 166):
            width, depth = rng.uniform(80, 98), rng.uniform(52, 78)
            y = top + 10 + depth / 2
            bays = [
                rectangle(x + width / 3 * bay, y, width / 3 + 0.01, depth) for bay in (-1, 0, 1)
            ]
            hall = self.building(shapely.GeometryCollection(bays), self.pick(METAL_ROOFS))
            # One split into several.
            split = rng.random() < 0.4
            for outline in [bay.buffer(-1) for bay in bays] if split else [hall]:
                self.predict(outline, "building", 0.7 if split else 0.95)
        for place in np.flatnonzero(rng.random(20) < 0.6):
            self.solid(rectangle(left + 12 + 8 * place, bottom - 14, 4.5, 10), self.pick(CARS), 1)
        lorry = rectangle(left + 196, bottom - 20, 30, 9)
        self.solid(lorry, (232, 230, 224), 2)
        if rng.random() < 0.6:
            self.predict(lorry, "building", 0.35)  # a false alarm

    def streets(self, corners: list[tuple[float, float]]) -> None:
        across = [[(x, y), (x + BLOCK_WIDTH, y)] for x, y in corners]
        down = [[(x, y), (x, y + BLOCK_HEIGHT)] for x, y in corners]
        lines = shapely.linestrings(across + down)
        for reach, colour in ((13, PAVING), (9, ASPHALT)):
            for line in lines:
                self.paint(line.buffer(reach, cap_style="square"), colour)
        for line in lines:
            for start in np.arange(20, line.length - 24, 16):
                dash = shapely.LineString(line.interpolate([start, start + 7]).tolist())
                self.paint(dash.buffer(0.4), (214, 212, 200))
        for x, y in corners:
            car = rectangle(x + self.rng.uniform(30, 230), y + self.rng.choice((-5, 5)), 10, 4.5)
            self.solid(car, self.pick(CARS), 1)

    def building(self, wings: shapely.Geometry, colour: Colour) -> Polygon:
        """Give each rectangular wing a hipped roof, lit from the top left."""
        footprint = shapely.union_all(shapely.get_parts(wings)).simplify(0.01)
        self.solid(footprint, colour, 4)
        for wing in shapely.get_parts(wings):
            left, top, right, bottom = wing.bounds
            inset = min(right - left, bottom - top) / 2
            eaves = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            ridge = eaves + inset * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
            for face, light in enumerate((1.12, 0.88, 0.78, 1.02)):
                slope = Polygon([eaves[face], eaves[face - 3], ridge[face - 3], ridge[face]])
                self.paint(slope, np.multiply(colour, light))
        self.truths.append(Label(footprint, "building"))
        return footprint

    def predict(self, shape: Polygon, name: str, score: float, wobble: float = 0.8) -> None:
        """Trace a shape as a model would: with round corners and an unsteady hand."""
        rng = self.rng
        ring = shape.buffer(-2).buffer(2 + rng.normal(0, 0.4)).exterior
        steps = np.linspace(0, 1, max(16, int(ring.length / 4)), endpoint=False)
        points = shapely.get_coordinates(ring.interpolate(steps, normalized=True))
        jitter = rng.normal(0, wobble, points.shape)
        points += (jitter + np.roll(jitter, 1, axis=0)) / 2 + rng.normal(0, 0.5, 2)
        outline = max(shapely.get_parts(Polygon(points).buffer(0)), key=shapely.area)
        score = 1 / (1 + (1 / score - 1) * np.exp(rng.normal(0, 0.6)))
        self.predictions.append(Label(outline, name, round(score, 3)))

    def plant(self, ground: shapely.Geometry, count: int) -> None:
        tries = self.rng.uniform(ground.bounds[:2], ground.bounds[2:], (3 * count, 2))
        for point in shapely.points(tries[shapely.contains_xy(ground, tries)][:count]):
            self.trees.append(point.buffer(self.rng.uniform(5, 10)))

    def tree(self, crown: Polygon) -> None:
        colour = np.array((52, 92, 50)) + self.rng.uniform(-10, 14) * np.array((1.2, 1, 0.3))
        self.solid(crown, colour, 3)
        for step in (1, 2):
            top = affinity.translate(crown.buffer(-2.2 * step), -0.8 * step, -0.8 * step)
            self.paint(top, colour * (1 + 0.13 * step))

    def solid(self, shape: Polygon, colour: Colour, height: float) -> None:
        sweep = [affinity.translate(shape, step, step) for step in np.linspace(0, height, 5)]
        self.tint(shapely.union_all(sweep), 0.6)
        self.paint(shape, colour)

    def paint(self, shape: Polygon, colour: Colour) -> None:
        if not shape.is_empty:
            cv2.fillPoly(self.canvas, [self.on_canvas(shape)], [float(band) for band in colour])

    def tint(self, shape: Polygon, light: float) -> None:
        ring = self.on_canvas(shape)
        (left, top), (right, bottom) = ring.min(axis=0).clip(0), ring.max(axis=0).clip(0)
        window = self.canvas[top : bottom + 1, left : right + 1]
        if window.size:
            inside = cv2.fillPoly(np.zeros(window.shape[:2], np.uint8), [ring - (left, top)], 1) > 0
            window[inside] = (window[inside] * light).clip(0, 255)

    def on_canvas(self, shape: Polygon) -> np.ndarray:
        return (shapely.get_coordinates(self.turn(shape).exterior) * ZOOM).astype(np.int32)

    def turn(self, shape: Polygon) -> Polygon:
        return affinity.rotate(shape, self.area.street_angle, origin=(TILE, TILE))

    def noise(self, cells: int) -> np.ndarray:
        coarse = self.rng.normal(size=(cells, cells)).astype(np.float32)
        return cv2.resize(coarse, (SIDE * ZOOM,) * 2, interpolation=cv2.INTER_CUBIC)

    def pick(self, colours: list[Colour]) -> Colour:
        return colours[self.rng.integers(len(colours))]


def label_rows(
    town: Town, labels: list[Label], shift: tuple[float, float], tile_id: str, left: int, top: int
) -> Iterator[dict]:
    """The labels on one tile, cut at its edges, in its pixels."""
    for polygon, name, score in labels:
        placed = affinity.translate(town.turn(polygon), shift[0] - left, shift[1] - top)
        piece = shapely.intersection(placed, shapely.box(0, 0, TILE, TILE), grid_size=0.01)
        if piece.area >= SMALLEST_PIECE:
            row = {"tile_id": tile_id, "geometry": piece.wkb, "class": name}
            yield row if score is None else {**row, "score": score}


def write_image(path: Path, pixels: np.ndarray, west: float, north: float) -> None:
    transform = rasterio.Affine(METRES_A_PIXEL, 0, west, 0, -METRES_A_PIXEL, north)
    grid = {"width": TILE, "height": TILE, "crs": CRS, "transform": transform}
    storage = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 88, "tiled": True}
    with rasterio.open(path, "w", "GTiff", count=3, dtype="uint8", **grid, **storage) as file:
        file.write(pixels.transpose(2, 0, 1))


def write_town(folder: Path) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    tables = {"tiles": [], "truth": [], "predictions": []}
    for area in AREAS:
        town = Town(area)
        picture = cv2.resize(town.canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        for row, column in product(range(2), repeat=2):
            tile_id, left, top = f"{area.name}_{row}_{column}", column * TILE, row * TILE
            image = f"images/{tile_id}.tif"
            corner = np.add(area.origin, np.multiply((left, -top), METRES_A_PIXEL))
            write_image(folder / image, picture[top : top + TILE, left : left + TILE], *corner)
            tables["tiles"].append({"tile_id": tile_id, "image": image, "aoi": area.name})
            place = tile_id, left, top
            tables["truth"] += label_rows(town, town.truths, (0, 0), *place)
            tables["predictions"] += label_rows(town, town.predictions, area.shift, *place)
    for name, rows in tables.items():
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet", compression="zstd")


def write_two_boxes(path: Path) -> None:
    def box(left: float, top: float, right: float, bottom: float) -> list[list[float]]:
        return [[left, top], [right, top], [right, bottom], [left, bottom]]

    row = {
        "tile_id": "photo",
        "width": 640,
        "height": 480,
        "truth_polygons": [box(250.0, 210.0, 440.0, 390.0)],
        "predicted_polygons": [box(280.0, 190.0, 438.0, 390.0)],
    }
    pq.write_table(pa.Table.from_pylist([row]), path)


if __name__ == "__main__":
    write_town(JOBS / "demo")
    write_two_boxes(JOBS / "two-boxes.parquet")
