"""Small runs on disk, and ways to look at their pictures and pages."""

import base64
import re
import warnings
from html import unescape
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import rasterio
import shapely

import iou_batch
from iou_batch.pages.pictures import Framing, draw_tiles
from tests.support import blobs, box, rows, town

UTM, CORNER = "EPSG:32631", (500_000, 4_400_000)
HOSTILE = '</title></script><img src=x onerror="window.hacked=1">{{7*7}}&amp;\x1b[31m'


def scored(folder, truth, predictions, tiles=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, table in (("truth", truth), ("predictions", predictions), ("tiles", tiles)):
        if table is not None:
            paths.append(folder / f"{name}.parquet")
            pq.write_table(table, paths[-1])
    return iou_batch.score(*paths, output=folder / "scores", **options)


def scored_town(folder, options=None, **town_options):
    tiles, truth, predictions = town(**town_options)
    return scored(folder, truth, predictions, tiles, **(options or {}))


def two_boxes(folder, size=64, image=None, **options):
    """100 pixels each, of which 60 are shared."""
    tiles = pa.table({"tile_id": ["a"], "width": [size], "height": [size]})
    if image:
        tiles = tiles.append_column("image", pa.array([str(image)]))
    return scored(folder, rows(box(10, 10, 20, 20)), rows(box(14, 10, 24, 20)), tiles, **options)


def in_crs(shapes, source, target):
    moved = pyproj.Transformer.from_crs(source, target, always_xy=True).transform
    return shapely.transform(shapes, lambda xy: np.stack(moved(*xy.T), axis=1))


def layers(folder, truth, predictions, crs=UTM, tiles=None, settings=None, **options):
    sides = (rows(*shapes).drop_columns("tile_id") for shapes in (truth, predictions))
    settings = {"truth.crs": crs, "predictions.crs": crs} | (settings or {})
    return scored(folder, *sides, tiles, set=settings, **options)


def on_chips(folder):
    """Two layers on 3 x 3 chips of 96 x 64 m, from CORNER. Many objects cross their seams."""
    rng = np.random.default_rng(1)
    centres = rng.uniform(0, 1, (150, 2)) * [288, 192] + CORNER
    guessed = (centres + rng.normal(0, 1.5, centres.shape))[25:]
    x, y = CORNER
    transforms = [[0.5, 0, x + 96 * (n % 3), 0, -0.5, y + 192 - 64 * (n // 3)] for n in range(9)]
    ids = [f"chip{n}" for n in range(9)]
    tiles = pa.table({"tile_id": ids, "transform": transforms, "crs": [UTM] * 9})
    shapes = blobs(rng, centres, 6), blobs(rng, guessed, 6)
    return layers(folder, *shapes, tiles=tiles, tile_size=(192, 128))


def hostile(folder, shift=4):
    """Markup and terminal escapes in each kind of name."""
    names = {"tile_id": HOSTILE, "class_": [HOSTILE, "plain"]}
    truth = rows(box(10, 10, 20, 20), box(30, 30, 40, 40), **names)
    moved = box(10 + shift, 10, 20 + shift, 20)
    predictions = rows(moved, box(30, 30, 40, 40), score=[0.9, 0.5], **names)
    tiles = pa.table({"tile_id": [HOSTILE], "width": [64], "height": [64], "aoi": [HOSTILE]})
    settings = {"name": HOSTILE, "tiles.group_by": "aoi"}
    return scored(folder / "<img src=x>", truth, predictions, tiles, set=settings)


def write_image(path, bands, **options):
    count, height, width = bands.shape
    profile = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", driver="GTiff", **profile, **options) as image,
    ):
        image.write(bands)
    return path


def picture_of(result, tile_id="a", **framing):
    return draw_tiles(result, [tile_id], Framing(2048, **framing))[0]


def area_of(picture, *inks):
    """In the tile's pixels."""
    return np.isin(picture.fills, inks).sum() / picture.canvas.scale**2


def page_of(result):
    return Path(result.report()).read_text(encoding="utf-8")


def words_of(page):
    """What a reader sees, on one line."""
    body = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def markings_in(page):
    """The gallery's overlays, as RGBA."""
    contents = map(base64.b64decode, re.findall(r'"data:image/png;base64,([^"]+)"', page))
    decoded = (cv2.imdecode(np.frombuffer(c, np.uint8), cv2.IMREAD_UNCHANGED) for c in contents)
    return [each[..., [2, 1, 0, 3]] for each in decoded]
