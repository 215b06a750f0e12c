"""Kernels compiled ahead, for a container: `python -m iou_batch.precompile` fills their cache."""

import json
import tempfile
from itertools import product
from typing import get_args

import cv2
import numpy as np
import rasterio
import shapely

from iou_batch.api import score
from iou_batch.job.settings import SIDES, MetricName, Stencil

SIDE = 16
CORNERS = [(1, 1, 6, 6), (4, 4, 9, 9), (12, 12, 20, 20)]  # two overlap; one leaves the tile
TIFF_COMPRESSIONS = (1, 5, 8)  # none, LZW and deflate
FULL_PIXELS = {np.uint8: 255, np.uint16: 65535, np.float32: 1}


def precompile() -> None:
    """Score a tiny job in each way that takes kernels of its own."""
    from iou_batch.inputs.tiles.ids import LONG_LIST

    boxes = [shapely.box(*corners) for corners in CORNERS]
    boxes.append(shapely.MultiPolygon([boxes[0], boxes[2]]))
    wkb = {"tile_id": ["1"] * len(boxes), "geometry": boxes, "score": [0.5] * len(boxes)}
    wkt = wkb | {"geometry": [box.wkt for box in boxes]}
    for stencil, shape in product(get_args(Stencil), ("polygon", "box")):
        metrics = [m for m in get_args(MetricName) if (m, stencil) != ("boundary", "exact")]
        score(wkb, wkt, tile_size=SIDE, stencil=stencil, shape=shape, metrics=metrics)
    score(wkb, wkb, tile_size=SIDE, keep_geometry=True)
    bow = {"tile_id": ["1"], "geometry": ["POLYGON ((1 1, 6 6, 6 1, 1 5, 1 1))"]}
    score(bow, bow, tile_size=SIDE, stencil="exact")
    many = {"tile_id": np.arange(LONG_LIST), "geometry": [None] * LONG_LIST}
    score(many, many, tile_size=SIDE)
    layer = {"geometry": [shapely.transform(box, lambda xy: xy * 100 + 450) for box in boxes]}
    for resolution in (None, 0.125):
        crs = {"truth.crs": "EPSG:32616", "predictions.crs": "EPSG:32616"}
        score(layer, layer, set=crs | {"tiles.resolution": resolution})
        fence = {"geometry": [shapely.box(0, 0, 1000, 900)], "name": ["a"]}
        crs |= {"area.crs": "EPSG:32616", "zones.crs": "EPSG:32616", "zones.group_by": "name"}
        score(layer, layer, area=fence, zones=fence, set=crs | {"tiles.resolution": resolution})
    with tempfile.TemporaryDirectory() as folder:
        _score_masks(folder)
        with open(coco := f"{folder}/results.json", "w") as file:
            runs = {"size": [SIDE, SIDE], "counts": "0P8"}
            json.dump([{"image_id": 1, "category_id": 1, "score": 1, "segmentation": runs}], file)
        with open(geojson := f"{folder}/layer.geojson", "w") as file:
            file.write(shapely.to_geojson(boxes[0]))
        score(geojson, geojson, tile_size=SIDE, set={f"{side}.crs": "pixels" for side in SIDES})
        score(coco, coco, tile_size=SIDE, protocol="coco")


def _score_masks(folder: str) -> None:
    for (kind, full), values in product(FULL_PIXELS.items(), ("binary", "probability")):
        for compression in TIFF_COMPRESSIONS:
            pixels = np.eye(SIDE, dtype=kind) * full
            cv2.imwrite(
                mask := f"{folder}/1.tif", pixels, [cv2.IMWRITE_TIFF_COMPRESSION, compression]
            )
            score(mask, mask, set={f"{side}.mask.values": values for side in SIDES})
    for name, bits in (("1.png", []), ("2.png", [cv2.IMWRITE_PNG_BILEVEL, 1])):
        cv2.imwrite(mask := f"{folder}/{name}", np.eye(SIDE, dtype=np.uint8), bits)
        score(mask, mask)
    for name in ("1.png", "1.tif"):
        cv2.imwrite(mask := f"{folder}/{name}", np.full((SIDE, SIDE, 3), (255, 0, 0), np.uint8))
        score(mask, mask, set={f"{side}.mask.palette": {"#0000ff": "a"} for side in SIDES})
    for step in (1, 2):
        grid = {"crs": "EPSG:32616", "transform": rasterio.Affine(step, 0, 5e5, 0, -step, 4e6)}
        with rasterio.open(
            f"{folder}/{step}.tif", "w", "GTiff", SIDE, SIDE, 1, dtype="uint8", **grid
        ) as file:
            file.write(np.eye(SIDE, dtype=np.uint8), 1)
    score(f"{folder}/1.tif", f"{folder}/2.tif", tile_size=SIDE // 2)
    area = {"geometry": [shapely.box(5e5, 4e6 - 5, 5e5 + 5, 4e6)]}
    settings = {"area.crs": "EPSG:32616"} | {f"{side}.mask.values": "classes" for side in SIDES}
    score(f"{folder}/1.tif", f"{folder}/1.tif", area=area, set=settings)


if __name__ == "__main__":
    precompile()
