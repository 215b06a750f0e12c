"""The rules that a run is scored under: [scoring] with `auto` and the protocol worked out."""

from typing import Literal

from msgspec import Struct

from iou_batch.errors import InputError
from iou_batch.job.settings import Metric, Scoring, Stencil

SPACENET_MIN_AREA = 20.0
PROTOCOL_ALLOWS: dict[str, dict[str, tuple[object, ...]]] = {
    "spacenet": {
        "stencil": ("exact", "auto"),
        "iou_threshold": (0.5,),
        "min_area": (SPACENET_MIN_AREA, None),
        "min_score": (None,),
        "shape": ("polygon",),
    },
    "coco": {"stencil": ("coco", "auto"), "iou_threshold": (0.5,), "min_area": (0, None)},
}


class Rules(Struct, frozen=True):
    """Two runs' scores mean the same when their rules are equal."""

    stencil: Stencil
    area_unit: Literal["pixels", "square metres"]
    metrics: tuple[Metric, ...]
    iou_threshold: float
    min_area: float
    min_score: float | None
    shape: Literal["polygon", "box"]
    by_class: bool
    protocol: Literal["spacenet", "coco"] | None
    boundary_width: int | None
    skip_nodata: bool = False
    resolution: float | None = None


def check_scoring(scoring: Scoring) -> None:
    """Refuse settings that contradict the protocol."""
    if not scoring.protocol:
        return
    for key, allowed in PROTOCOL_ALLOWS[scoring.protocol].items():
        if (value := getattr(scoring, key)) not in allowed:
            raise InputError(
                f"scoring.{key} = {value!r} contradicts the {scoring.protocol} protocol. "
                "Remove one of the two settings."
            )
    if "objects" not in scoring.metrics:
        raise InputError(f'The {scoring.protocol} protocol needs "objects" in scoring.metrics.')


def resolve_rules(
    scoring: Scoring,
    *,
    in_metres: bool = False,
    only_boxes: bool = False,
    skip_nodata: bool = False,
    resolution: float | None = None,
) -> Rules:
    """`in_metres` says that there is no pixel grid; `only_boxes`, that no input has outlines."""
    shape = "box" if only_boxes and scoring.protocol == "coco" else scoring.shape
    stencil: Stencil
    if scoring.protocol == "coco":
        stencil = "exact" if shape == "box" else "coco"
    elif scoring.stencil == "auto":
        stencil = "exact" if in_metres or scoring.protocol == "spacenet" else "center"
    else:
        stencil = scoring.stencil
    if in_metres and (stencil != "exact" or scoring.protocol):
        needy = f"{scoring.protocol} protocol" if scoring.protocol else f"{stencil} stencil"
        raise InputError(
            f"The {needy} counts pixels, and these layers have no pixel grid. "
            "Set tiles.resolution (metres a pixel), or give tiles.path."
        )
    boundary = "boundary" in scoring.metrics
    if boundary and stencil == "exact":
        raise InputError(
            "The boundary metric counts pixels, which the exact stencil does not make. Choose "
            "another scoring.stencil; layers with no tiles also need tiles.resolution."
        )
    return Rules(
        stencil=stencil,
        area_unit="square metres" if in_metres else "pixels",
        metrics=tuple(sorted(set(scoring.metrics), reverse=True)),
        iou_threshold=scoring.iou_threshold,
        min_area=SPACENET_MIN_AREA if scoring.protocol == "spacenet" else scoring.min_area or 0.0,
        min_score=scoring.min_score,
        shape=shape,
        by_class=scoring.by_class,
        protocol=scoring.protocol,
        boundary_width=scoring.boundary_width if boundary else None,
        skip_nodata=skip_nodata,
        resolution=resolution,
    )
