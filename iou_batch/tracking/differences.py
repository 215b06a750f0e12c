"""How two runs differ in what their scores mean."""

import json
from typing import Any

import msgspec

from iou_batch.job.rules import Rules
from iou_batch.job.settings import FENCED, SIDES
from iou_batch.outputs.manifest import Manifest

# These say what a model's output is, and so may rightly change with the model.
OF_THE_MODEL = "predictions."


def selection_of(manifest: Manifest) -> dict[str, Any]:
    """The settings outside [scoring] that choose the rows or name their classes, where set."""
    job = manifest.job
    chosen: dict[str, Any] = {}
    for side in SIDES:
        keys = ("where", "rename_classes", "layer", "layout", "mask")
        chosen |= {f"{side}.{key}": job[side][key] for key in keys if job[side].get(key)}
        columns = job[side]["columns"]
        named = (key for key in ("class", "ignore") if columns.get(key) is not None)
        chosen |= {f"{side}.columns.{key}": columns[key] for key in named}
    for name in FENCED:
        section = job.get(name, {})
        chosen |= {f"{name}.{key}": section[key] for key in ("where", "layer") if section.get(key)}
    if job["tiles"]["from"] != "both":
        chosen["tiles.from"] = job["tiles"]["from"]
    if job["tiles"].get("grid"):
        chosen["tiles.grid"] = job["tiles"]["grid"]
    # As it reads back from a file, with lists for tuples.
    return msgspec.json.decode(msgspec.json.encode(chosen), type=dict[str, Any])


def differences(a: tuple[Rules, dict[str, Any]], b: tuple[Rules, dict[str, Any]]) -> dict[str, str]:
    """Each setting that differs between two (rules, selection) pairs, and the change in words."""
    if a == b:
        return {}
    before, after = (
        msgspec.structs.asdict(rules) | _as_set(selection) for rules, selection in (a, b)
    )
    # To turn a metric on or off changes no other score.
    harmless = {"metrics", "on_windows", "on_own_grid"} | (
        set() if a[0].boundary_width and b[0].boundary_width else {"boundary_width"}
    )
    return {
        key: f"{key} {_shown(before.get(key))} -> {_shown(after.get(key))}"
        for key in before | after
        if key not in harmless and before.get(key) != after.get(key)
    }


def _as_set(selection: dict[str, Any]) -> dict[str, Any]:
    """Without a mask's unset keys, of which an earlier release had fewer."""
    return {
        key: {k: v for k, v in value.items() if v is not None} if key.endswith(".mask") else value
        for key, value in selection.items()
    }


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
