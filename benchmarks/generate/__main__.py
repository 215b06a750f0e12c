"""`python -m benchmarks.generate FOLDER WORKLOAD FORM SCALE` writes one dataset and its job."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.generate import formats, parquet
from benchmarks.generate.scene import SIDES
from benchmarks.generate.tables import tile_table
from benchmarks.workloads import WORKLOADS, Workload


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
    "spacenet": Form(formats.spacenet_csv, ".csv"),
    "coco": Form(formats.coco_json, ".json", tiles=None),
    "geojson": Form(formats.vector_file, ".geojson", "georeferenced"),
    "geopackage": Form(formats.vector_file, ".gpkg", "georeferenced"),
    "shapefile": Form(formats.vector_file, ".shp", "georeferenced"),
    "geojson-folder": Form(formats.geojson_folder, tiles="georeferenced"),
    "xbd-folder": Form(formats.xbd_folder),
    "dota-folder": Form(formats.dota_folder),
    "geoarrow": Form(formats.native_geoparquet, ".parquet", "georeferenced"),
    "crs84": Form(formats.longitude_latitude, ".parquet", "georeferenced"),
    "untiled": Form(formats.untiled, ".parquet", "georeferenced"),
    "untiled-no-grid": Form(formats.untiled, ".parquet", tiles=None),
    "masks": Form(formats.mask_folder, settings='mask = { values = "binary" }\n'),
}


def generate(folder: Path, workload: Workload, form_name: str) -> None:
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
    job = f'{heading}name = "{folder.name}"\noutput = "scores"\n'
    if tiles := FORMS[form_name].tiles:
        pq.write_table(tile_table(workload, tiles == "georeferenced"), folder / "tiles.parquet")
        job += '\n[tiles]\npath = "tiles.parquet"\n'
    for side in SIDES:
        # Models give masks; labels stay polygons.
        form = FORMS["parquet" if (form_name, side) == ("masks", "truth") else form_name]
        form.write(workload, side, folder / f"{side}{form.suffix}")
        job += f'\n[{side}]\npath = "{side}{form.suffix}"\n{form.settings}'
    job_path.write_text(job)  # last, so that an interrupted dataset is made again


if __name__ == "__main__":
    folder, workload_name, form_name, scale = sys.argv[1:]
    generate(Path(folder), WORKLOADS[workload_name].scaled(float(scale)), form_name)
