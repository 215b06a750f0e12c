"""Every parser that is fuzzed. A new one is a row."""

from tests.fuzz import geometries, images, jobs, labels, stored
from tests.fuzz.campaign import Target
from tests.fuzz.image_mutations import of_png, of_tiff
from tests.fuzz.mutations import of_bytes, of_json, of_json_lines, of_text

TARGETS = {
    "wkb": Target(geometries.wkb_seeds, of_bytes, geometries.check_value),
    "wkt": Target(geometries.wkt_seeds, of_text, geometries.check_value),
    "geojson": Target(labels.geojson_seeds, of_json, labels.check_geojson),
    "geojson-lines": Target(labels.geojson_lines_seeds, of_json_lines, labels.check_geojson_lines),
    "coco": Target(labels.coco_seeds, of_json, labels.check_coco),
    "xbd": Target(labels.xbd_seeds, of_json, labels.check_xbd),
    "dota": Target(labels.dota_seeds, of_text, labels.check_dota),
    "yolo": Target(labels.yolo_seeds, of_text, labels.check_yolo),
    "yolo-names": Target(labels.yolo_names_seeds, of_text, labels.check_yolo_names),
    "voc": Target(labels.voc_seeds, of_text, labels.check_voc),
    "delimited": Target(labels.delimited_seeds, of_text, labels.check_delimited),
    "geoparquet": Target(labels.geoparquet_seeds, of_json, labels.check_geoparquet),
    "png": Target(images.png_seeds, of_png, images.check_png),
    "tiff": Target(images.tiff_seeds, of_tiff, images.check_mask),
    "jpeg": Target(images.jpeg_seeds, of_bytes, images.check_jpeg),
    "vrt": Target(images.vrt_seeds, of_text, images.check_vrt),
    "pattern": Target(jobs.pattern_seeds, of_text, jobs.check_pattern),
    "job": Target(jobs.job_seeds, of_text, jobs.check_job),
    "manifest": Target(stored.manifest_seeds, stored.of_sealed_json, stored.check_manifest),
    "history": Target(stored.record_seeds, stored.of_sealed_json, stored.check_record),
    "memo": Target(stored.memo_seeds, stored.of_sealed_bytes, stored.check_memo),
    "checkpoint": Target(stored.checkpoint_seeds, stored.of_sealed_bytes, stored.check_checkpoint),
}
