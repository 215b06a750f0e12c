"""A suggested job as a commented job file."""

import json
import os
import re
from typing import Any

import msgspec

from iou_batch.job.job import Job
from iou_batch.job.settings import SIDES, Mask, as_list
from iou_batch.starter.suggest import Suggestion
from iou_batch.storage.files import is_remote

PATH_KEYS = ("path", "output", "tls_ca_file", "tls_cert", "tls_key")
# Settings that are worth a look, written as comments where the job leaves them out.
OPTIONS = {
    "tiles": {
        "path": '"tiles.parquet"   # a tile list, or a folder of images',
        "group_by": '["aoi"]   # columns of the tile list to break the scores down by',
    },
    "truth": {
        "where": '{ type = "building" }   # keep only these rows',
        "rename_classes": '{ "1" = "building" }',
    },
    "predictions": {"allow_missing": "true   # a tile with no file has no objects"},
    "area": {"path": '"labelled.gpkg"   # score only the ground in these polygons'},
    "scoring": {
        "stencil": '"center"   # or "opencv", "coco", "exact"',
        "iou_threshold": "0.5",
        "min_score": "0.5   # lower-scored predictions count only toward AP",
        "protocol": '"coco"   # or "spacenet", "dota", "xview2", "ftw": a benchmark\'s own rules',
    },
}


def job_file_text(suggestion: Suggestion, folder: str) -> str:
    """Local paths are written from `folder`, where the file will be."""
    plan = suggestion.plan
    counts = {name: f"{side.rows:,} rows" for name, side in zip(SIDES, plan.sides, strict=True)}
    counts["tiles"] = f"{len(plan.tiles):,} in all"
    settings = _changed(msgspec.to_builtins(plan.inputs.job), msgspec.to_builtins(Job()))

    for side in SIDES:
        if mask := settings.get(side, {}).get("mask"):
            settings[side]["mask"] = _changed(mask, msgspec.to_builtins(Mask()))

    def line(section: str, key: str, value: Any) -> str:
        if key in PATH_KEYS:
            paths = [_relative(path, folder) for path in as_list(value)]
            value = paths[0] if isinstance(value, str) else paths
        dotted = f"{section}.{key}."
        reasons = [g.reason for g in suggestion.guesses if f"{g.key}.".startswith(dotted)]
        return f"{key} = {as_toml(value)}" + (
            f"   # guessed: {'; '.join(reasons)}" if reasons else ""
        )

    lines = ["# Score this job with `iou-batch run`. Relative paths start at this file."]
    lines += [
        line("", key, value) for key, value in settings.items() if not isinstance(value, dict)
    ]
    for section in dict.fromkeys([*OPTIONS, *settings]):
        if isinstance(table := settings.get(section, {}), dict):
            lines += ["", f"[{section}]" + (f"   # {counts[section]}" if section in counts else "")]
            lines += [line(section, key, value) for key, value in table.items()]
            lines += [f"# {k} = {v}" for k, v in OPTIONS.get(section, {}).items() if k not in table]
    return "\n".join(lines) + "\n"


def _changed(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _changed(value, defaults.get(key) or {}) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value != defaults.get(key)
    }


def _relative(path: str, folder: str) -> str:
    if is_remote(path):
        return path
    # Text alone is compared, as it is when a job's paths are joined to its folder.
    relative = os.path.relpath(path, folder)
    return f"./{relative}" if relative.startswith("~") else relative


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_key(key)} = {as_toml(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_toml, value))}]"
    # TOML's strings are JSON's, but that DEL must be escaped too.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", key) else as_toml(key)
