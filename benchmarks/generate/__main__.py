"""`python -m benchmarks.generate FOLDER WORKLOAD FORM SCALE` writes one dataset and its job."""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.generate import formats, layers, parquet, rasters
from benchmarks.generate.scene import SIDES
from benchmarks.generate.tables import CRS, tile_table
from benchmarks.workloads import MAPS, WORKLOADS, Maps, Workload


class Form(NamedTuple):
    write: Callable[[Workload, str, Path], None]
    suffix: str = ""  # none for a folder
    tiles: str | None = "pixels"  # or "georeferenced"; None for no tile list
    settings: str = ""  # more lines for the side's table in the job


FORMS = {
    "parquet": Form(parquet.ordered, ".parquet"),
    "shuffled": Form(parquet.shuffled, ".parquet"),
    "one-row-group": Form(parquet.one_row_group, ".parquet"),
    "small-files": Form(parquet.small_files),
    "parts": Form(parquet.in_parts),
    "spacenet": Form(formats.spacenet_csv, ".csv"),
    "coco": Form(formats.coco_json, ".json", tiles=None),
    "geojson": Form(formats.vector_file, ".geojson", "georeferenced"),
    "geopackage": Form(formats.vector_file, ".gpkg", "georeferenced"),
    "shapefile": Form(formats.vector_file, ".shp", "georeferenced"),
    "geojson-folder": Form(formats.geojson_folder, tiles="georeferenced"),
    "xbd-folder": Form(formats.xbd_folder),
    "dota-folder": Form(formats.dota_folder),
    "yolo-folder": Form(formats.yolo_folder),
    "voc-folder": Form(formats.voc_folder),
    "deepforest": Form(formats.deepforest_csv, ".csv"),
    "open-buildings": Form(formats.open_buildings, ".csv.gz", tiles=None),
    "geojson-lines": Form(formats.geojson_lines, ".geojsonl.gz", tiles=None),
    "delta": Form(formats.delta_table, tiles="georeferenced", settings=f'crs = "{CRS}"\n'),
    "geoarrow": Form(formats.native_geoparquet, ".parquet", "georeferenced"),
    "crs84": Form(formats.longitude_latitude, ".parquet", "georeferenced"),
    "untiled": Form(formats.untiled, ".parquet", "georeferenced"),
    "untiled-no-grid": Form(formats.untiled, ".parquet", tiles=None),
    "sorted-layer": Form(layers.sorted_with_boxes, ".parquet", tiles=None),
    "lattice": Form(layers.fields, ".parquet", tiles=None),
    "masks": Form(formats.mask_folder, settings='mask = { values = "binary" }\n'),
    "two-masks": Form(formats.mask_folder, tiles=None, settings='mask = { values = "binary" }\n'),
}


class MapForm(NamedTuple):
    write: Callable[[Maps, Path], None]  # both sides
    suffix: str = ""  # none for a folder
    predicted_mask: str = ""  # more keys for the predictions' mask


MAP_FORMS = {
    "png": MapForm(rasters.png_chips),
    "tiffs": MapForm(rasters.geotiff_chips),
    "lzw-tiffs": MapForm(partial(rasters.geotiff_chips, compress="lzw")),
    "deflate": MapForm(rasters.mosaics, ".tif"),
    "lzw": MapForm(partial(rasters.mosaics, compress="lzw"), ".tif"),
    "zstd": MapForm(partial(rasters.mosaics, compress="zstd"), ".tif"),
    "int16": MapForm(partial(rasters.mosaics, dtype="int16"), ".tif"),
    "warped": MapForm(rasters.mosaics_on_two_crs, ".tif", ', nodata = "skip"'),
    "int64": MapForm(partial(rasters.arrays, dtype="int64"), ".npy"),
    "uint8": MapForm(partial(rasters.arrays, dtype="uint8"), ".npy"),
}


def generate(folder: Path, workload: Workload | Maps, form_name: str) -> None:
    """Fill the folder, unless it already holds this very dataset."""
    job_path = folder / "job.toml"
    heading = f"# {form_name}: {workload}\n"
    if job_path.exists() and job_path.read_text().startswith(heading):
        return
    marker = folder / ".generated"
    if marker.exists():
        shutil.rmtree(folder)
    elif folder.exists():
        sys.exit(f"{folder} was not made by the benchmark: move it, or choose another --data")
    folder.mkdir(parents=True)
    marker.touch()
    write = _write_maps if isinstance(workload, Maps) else _write_polygons
    tables = write(folder, workload, form_name)
    # Last, so that an interrupted dataset is made again.
    job_path.write_text(f'{heading}name = "{folder.name}"\noutput = "scores"\n{tables}')


def _write_maps(folder: Path, maps: Maps, form_name: str) -> str:
    """Returns the job's tables."""
    form = MAP_FORMS[form_name]
    form.write(maps, folder)
    return "".join(
        f'\n[{side}]\npath = "{side}{form.suffix}"\n'
        f'mask = {{ values = "classes", background = "none"{more} }}\n'
        for side, more in zip(SIDES, ("", form.predicted_mask), strict=True)
    )


def _write_polygons(folder: Path, workload: Workload, form_name: str) -> str:
    """Returns the job's tables."""
    job = ""
    if tiles := FORMS[form_name].tiles:
        pq.write_table(tile_table(workload, tiles == "georeferenced"), folder / "tiles.parquet")
        job += '\n[tiles]\npath = "tiles.parquet"\n'
    for side in SIDES:
        # Models give masks; labels stay polygons.
        form = FORMS["parquet" if (form_name, side) == ("masks", "truth") else form_name]
        form.write(workload, side, folder / f"{side}{form.suffix}")
        job += f'\n[{side}]\npath = "{side}{form.suffix}"\n{form.settings}'
    return job


if __name__ == "__main__":
    folder, workload_name, form_name, scale = sys.argv[1:]
    generate(Path(folder), (WORKLOADS | MAPS)[workload_name].scaled(float(scale)), form_name)
