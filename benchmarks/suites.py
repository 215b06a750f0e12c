"""What is run against what, and the goal of each case."""

from dataclasses import dataclass

from benchmarks.workloads import Dataset

ROUNDING = 1e-9
# GDAL's default warp may be an eighth of a pixel out, so it takes some pixels' neighbours.
APPROXIMATE_WARP = 1e-3
NEAR_THE_THRESHOLD = 1e-4  # an IoU in square degrees is not quite that on the ground


@dataclass(frozen=True)
class Job:
    """One run of iou-batch."""

    dataset: Dataset
    settings: tuple[str, ...] = ()  # under [scoring]
    meter: bool = False  # feed the dataset's arrays to a Meter, and run no job

    @property
    def label(self) -> str:
        if self.meter:
            return "iou-batch Meter"
        return f"iou-batch {', '.join(self.settings) or 'default'}"


@dataclass(frozen=True)
class Peer:
    label: str
    arguments: tuple[str, ...]  # a module of benchmarks.peers, then its arguments
    dataset: Dataset
    twin: Job  # our job under the peer's own rules, which must give the peer's answer
    tolerance: float = ROUNDING  # relative


@dataclass(frozen=True)
class Case:
    name: str
    job: Job
    against: tuple[Job | Peer, ...] = ()  # the fastest of them counts
    most_time: float | None = None  # as a multiple of theirs
    most_gb: float | None = None  # of our largest process
    same_answer: bool = False  # as the job of ours that it runs against

    @property
    def programs(self) -> tuple[Job | Peer, ...]:
        return self.job, *self.against


PIXELS = ('metrics=["pixels"]',)
EXACT_OBJECTS = ("stencil=exact", 'metrics=["objects"]')
OPENCV_PIXELS = ("stencil=opencv", *PIXELS)
COCO_OBJECTS = ("stencil=coco", 'metrics=["objects"]')
PACKAGES = (
    *("iou-batch", "dask", "numba", "numpy", "pyarrow", "opencv-python-headless", "shapely"),
    *("geopandas", "pyogrio", "ultrafast-pycocotools", "vernier", "hotcoco", "rasterio"),
    "sedonadb",
)


def job(workload: str, *settings: str, form: str = "parquet") -> Job:
    return Job(Dataset(workload, form), settings)


def fill_poly(workload: str, method: str = "tuned") -> tuple[Peer]:
    twin = job(workload, *OPENCV_PIXELS)
    return (Peer(f"{method} fillPoly", ("pixels", method), twin.dataset, twin),)


def shapely(workload: str) -> tuple[Peer]:
    twin = job(workload, *EXACT_OBJECTS)
    return (Peer("vectorised shapely", ("objects",), twin.dataset, twin),)


def coco(workload: str) -> tuple[Peer, ...]:
    dataset, twin = Dataset(workload, "coco"), job(workload, *COCO_OBJECTS)
    names = ("ultrafast-pycocotools", "vernier", "hotcoco")
    return tuple(Peer(name, ("coco", name), dataset, twin) for name in names)


def _goals() -> list[Case]:
    region, region10 = job("region"), job("region10")
    shuffled, shuffled10 = (job(name, form="shuffled") for name in ("region", "region10"))
    return [
        Case("pixels", job("region", *PIXELS), fill_poly("region"), 1 / 4.5),
        Case("default", region, coco("region"), 1 / 6, most_gb=0.5),
        Case("exact", job("region", *EXACT_OBJECTS), shapely("region"), 1 / 10),
        Case("dense", job("dense"), shapely("dense"), 1 / 10),
        Case("fields", job("fields"), fill_poly("fields"), 1),
        Case("small", job("small"), fill_poly("small"), 1.5),
        Case("shuffled", shuffled, (region,), 2, same_answer=True),
        Case("tenfold", region10, (region,), 11, most_gb=1.5),
        Case("tenfold-shuffled", shuffled10, (region10,), 2, most_gb=1.5, same_answer=True),
    ]


def _peers() -> list[Case]:
    """Every peer on every workload, for the record: these cases have no goal."""
    cases = [Case("classic-region", job("region", *PIXELS), fill_poly("region", "classic"))]
    for name in ("small", "region", "dense", "fields"):
        cases += [
            Case(f"fillpoly-{name}", job(name, *PIXELS), fill_poly(name)),
            Case(f"shapely-{name}", job(name, *EXACT_OBJECTS), shapely(name)),
            Case(f"coco-{name}", job(name), coco(name)),
        ]
    return cases


def _inputs() -> list[Case]:
    forms = (
        *("spacenet", "coco", "geojson", "geopackage", "shapefile", "geoarrow"),
        *("crs84", "untiled", "untiled-no-grid", "deepforest", "delta", "voc-folder"),
    )
    small_files = ("geojson-folder", "xbd-folder", "dota-folder", "yolo-folder")
    in_degrees = ("open-buildings", "geojson-lines")  # whose IoU the script takes in degrees
    cases = []
    for form in (*forms, *small_files, *in_degrees):
        ours = job("million", *EXACT_OBJECTS, form=form)
        script = Peer(
            "geopandas script",
            ("layers", form),
            ours.dataset,
            ours,
            NEAR_THE_THRESHOLD * (form in in_degrees),
        )
        cases.append(Case(form, ours, (script,), 1 / 3 if form in small_files else 1))
    twin = job("district", *OPENCV_PIXELS, form="masks")
    script = Peer("OpenCV script", ("pixels", "masks"), twin.dataset, twin)
    return [*cases, Case("masks", Job(twin.dataset, PIXELS), (script,), 1)]


def _layers() -> list[Case]:
    def against_sedona(form: str) -> tuple[Job, tuple[Peer]]:
        ours = job("million", *EXACT_OBJECTS, form=form)
        return ours, (Peer("SedonaDB", ("sedona",), ours.dataset, ours, NEAR_THE_THRESHOLD),)

    adjoining, apart = (job(name, form="lattice") for name in ("adjoining", "apart"))
    return [
        Case("footprints", *against_sedona("untiled-no-grid"), 1 / 3, most_gb=0.6),
        Case("footprints-degrees", *against_sedona("sorted-layer")),
        Case("adjoining-fields", adjoining, (apart,), 2, most_gb=1.5),
    ]


def _stress() -> list[Case]:
    """Each input is about as large as the plain one beside it, in polygons or in vertices."""
    plain = (job("million"),)
    awkward = ("classes", "outlines", "overlaps", "invalid", "sparse", "crowded", "vast")
    jobs = {name: job(name) for name in awkward}
    for stencil in ("opencv", "coco", "exact"):
        jobs[f"stencil-{stencil}"] = job("million", f"stencil={stencil}")
    for name in ("outlines", "overlaps", "invalid"):
        jobs[f"{name}-exact"] = job(name, "stencil=exact")
    jobs["boundary"] = job("million", 'metrics=["pixels","objects","boundary"]')
    small_files, one_group = job("million", form="small-files"), job("region", form="one-row-group")
    return [
        *(Case(name, ours, plain, 3) for name, ours in jobs.items()),
        Case("small-files", small_files, plain, 3, same_answer=True),
        Case("one-row-group", one_group, (job("region"),), 3, same_answer=True),
    ]


def _rasters() -> list[Case]:
    """The cases with no goal are for the record."""
    pngs = {"vernier": "vernier", "hotcoco": "hotcoco"}
    tiffs, windows = {"opencv": "OpenCV and hotcoco"}, {"rasterio": "rasterio and hotcoco"}

    def versus(
        workload: str, form: str, methods: dict[str, str], tolerance: float = ROUNDING
    ) -> tuple[Job, tuple[Peer, ...]]:
        ours = job(workload, form=form)
        return ours, tuple(
            Peer(label, ("classes", method), ours.dataset, ours, tolerance)
            for method, label in methods.items()
        )

    def meter(dtype: str) -> Case:
        ours = Job(Dataset("batches", dtype), meter=True)
        peer = Peer("hotcoco", ("meters", "hotcoco"), ours.dataset, ours)
        return Case(f"meter-{dtype}", ours, (peer,), 1 / 2)

    mosaic, tenth = (job(name, form="deflate") for name in ("mosaic", "tenth-mosaic"))
    buildings = job("district", form="two-masks")
    script = Peer("OpenCV script", ("components",), buildings.dataset, buildings)
    return [
        Case("chips", *versus("chips", "png", pngs), 1 / 2),
        Case("geochips", *versus("geochips", "tiffs", tiffs), 1 / 2),
        Case("mosaic", *versus("mosaic", "deflate", windows), 1 / 2, most_gb=0.6),
        Case("mosaic-tenfold", mosaic, (tenth,), 11),
        Case(
            "mosaic-other-crs", *versus("small-mosaic", "warped", windows, APPROXIMATE_WARP), 1 / 2
        ),
        meter("int64"),
        meter("uint8"),
        Case("building-masks", buildings, (script,), 1 / 2),
        Case("mosaic-tenth", *versus("tenth-mosaic", "deflate", windows)),
        Case("chips-noisy", *versus("noisy-chips", "png", pngs)),
        Case("geochips-lzw", *versus("few-geochips", "lzw-tiffs", tiffs)),
        Case("mosaic-noisy", *versus("noisy-mosaic", "deflate", windows)),
        *(
            Case(f"mosaic-{form}", *versus("small-mosaic", form, windows))
            for form in ("lzw", "zstd", "int16")
        ),
    ]


SUITES = {
    "goals": _goals(),
    "peers": _peers(),
    "inputs": _inputs(),
    "layers": _layers(),
    "stress": _stress(),
    "rasters": _rasters(),
}
