"""Job files and path patterns. They are only parsed: no mutated path is opened or written to."""

from datetime import date

from iou_batch.inputs.patterns import Pattern
from iou_batch.job import dates
from iou_batch.job.job import Job
from iou_batch.tracking import validate
from tests.fuzz.files import as_file
from tests.support import ROOT

PATHS = ("paris/0001_label.tif", "a/b/c/tile_7.png", "x_x/{y}/é.json", "a" * 60 + "/" + "a_" * 30)
RARER_KEYS = b"""
tiles = { size = [8, 8], from = "truth", storage = { endpoint_url = "http://127.0.0.1:9" } }
area = { path = ["a.gpkg", "~/b.gpkg"], where = { kind = ["a", 1] } }
scoring = { iou_threshold = 0.5, min_area = 2, metrics = ["pixels", "boundary"] }
cluster = { workers = 2, memory_limit = "1GB" }
truth = { path = "t", mask = { palette = { "#ff0000" = "roof" }, ignore = ["#000000"] } }
predictions = { path = "p", mask = { values = "probability", threshold = 0.5, band = 1 } }
"""


def job_seeds(_):
    examples = [path.read_bytes() for path in sorted((ROOT / "jobs").rglob("*.toml"))]
    lines = [[line.partition(b"# ")[0] for line in seed.splitlines()] for seed in examples]
    protocol = b'truth.path = "t"\npredictions.path = "p"\nscoring.protocol = "xview2"\n'
    return [*(b"\n".join(filter(None, each)) for each in lines), RARER_KEYS, protocol]


def check_job(content, folder):
    with as_file(folder, "{}.toml", content) as file:
        job = Job.load(file.path)
    validate(job)
    dates.on_date(job, dates.resolve_date(job, date(2025, 3, 1)))


def pattern_seeds(_):
    return b"{city}/{tile}_label.tif **/tile_[0-9].p?g {a}_{a}/*/{image_id} [!a-c]*/{tile}".split()


def check_pattern(content, _):
    pattern = Pattern(content.decode(errors="replace"), PATHS)
    for path in PATHS:
        if (values := pattern.match(path)) is not None:
            assert all(value in path for value in values.values())
            pattern.tile_of(path, values)
