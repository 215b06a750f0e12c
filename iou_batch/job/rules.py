"""The rules that a run is scored under: [scoring] with `auto` and the protocol worked out."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from iou_batch.errors import InputError
from iou_batch.job.protocols import PROTOCOLS, Terms, terms_of
from iou_batch.job.settings import MetricName, Scoring, Stencil, Tiles
from iou_batch.phrases import did_you_mean

STENCILS_IN_WORDS = {
    "center": "the pixels whose centres are inside it",
    "opencv": "the pixels that OpenCV's fillPoly fills",
    "coco": "the pixels that COCO's tools fill",
    "exact": "its true area",
}


class Rules(Struct, frozen=True):
    """Two runs' scores mean the same when their rules are equal."""

    stencil: Stencil
    area_unit: Literal["pixels", "square metres"]
    metrics: tuple[MetricName, ...]
    iou_threshold: float
    min_area: float
    min_score: float | None
    shape: Literal["polygon", "box"]
    by_class: bool
    protocol: str | None
    boundary_width: int | None
    skip_nodata: bool = False
    resolution: float | None = None
    on_windows: bool = False  # the tiles are only a cut of a raster layer, and no samples
    on_own_grid: bool = False  # likewise, of two layers of polygons
    in_area: bool = False

    @property
    def tiles_are_a_cut(self) -> bool:
        """Whether the job chose them itself, so that no score may depend on them."""
        return self.on_windows or self.on_own_grid

    @property
    def has_ground(self) -> bool:
        """Whether the pixels where there is nothing are counted. A grid that the job lays itself
        has tiles only where there is something."""
        return self.stencil != "exact" and self.resolution is None

    @property
    def terms(self) -> Terms:
        return terms_of(self.protocol)


def check_scoring(scoring: Scoring) -> None:
    """Refuse an unknown protocol, and settings that contradict a known one."""
    name = scoring.protocol
    if name is not None and name not in PROTOCOLS:
        raise InputError(f"scoring.protocol cannot be {name!r}. {did_you_mean(name, PROTOCOLS)}")
    terms = terms_of(name)
    for key, allowed in terms.allows:
        if (value := getattr(scoring, key)) not in allowed:
            raise InputError(
                f"scoring.{key} = {value!r} contradicts the {name} protocol. "
                "Remove one of the two settings."
            )
    for metric in terms.needs_metrics:
        if metric not in scoring.metrics:
            raise InputError(f'The {name} protocol needs "{metric}" in scoring.metrics.')


def resolve_rules(
    scoring: Scoring, tiles: Tiles, *, in_metres: bool, only_boxes: bool, on_windows: bool
) -> Rules:
    """`in_metres` says that there is no pixel grid; `only_boxes`, that no input has outlines."""
    terms = terms_of(scoring.protocol)
    shape = "box" if only_boxes and terms.boxes_are_a_task else scoring.shape
    stencil: Stencil
    if scoring.stencil != "auto" and not scoring.protocol:
        stencil = scoring.stencil
    elif in_metres:
        stencil = "exact"
    else:
        stencil = terms.box_stencil if shape == "box" else terms.stencil
    if in_metres and (stencil != "exact" or terms.needs_pixels):
        needy = f"{scoring.protocol} protocol" if terms.needs_pixels else f"{stencil} stencil"
        raise InputError(
            f"The {needy} counts pixels, and these layers have no pixel grid. "
            "Set tiles.resolution (metres a pixel), or give tiles.path."
        )
    return Rules(
        stencil=stencil,
        area_unit="square metres" if in_metres else "pixels",
        metrics=tuple(sorted(set(scoring.metrics), reverse=True)),
        iou_threshold=scoring.iou_threshold,
        min_area=scoring.min_area or terms.min_area,
        min_score=scoring.min_score,
        shape=shape,
        by_class=scoring.by_class,
        protocol=scoring.protocol,
        boundary_width=scoring.boundary_width if "boundary" in scoring.metrics else None,
        skip_nodata=tiles.skip_nodata,
        resolution=tiles.resolution,
        on_windows=on_windows,
    )


class Wording(NamedTuple):
    brief: str  # for a terminal
    sentence: str  # for a page


def rules_in_words(rules: Rules) -> Iterator[Wording]:
    unit, stencil = rules.area_unit, rules.stencil
    covers = f"A polygon covers {STENCILS_IN_WORDS[stencil]} (stencil {stencil})."
    yield Wording(f"stencil {stencil}", covers)
    sized = f"{unit} of {rules.resolution} m" if rules.resolution else unit
    yield Wording(f"areas in {sized}", f"Areas are in {sized}.")
    if rules.on_windows:
        yield Wording("as one map", "The rasters are scored as one map, and the tiles only cut it.")
    if "objects" in rules.metrics:
        sign, words = (">", "above") if rules.terms.must_exceed_threshold else (">=", "of at least")
        least = f"{rules.iou_threshold:g}"
        yield Wording(f"a match needs IoU {sign} {least}", f"A match needs an IoU {words} {least}.")
    if rules.protocol:
        yield Wording(f"protocol {rules.protocol}", f"The {rules.protocol} protocol applies.")
    if area := rules.min_area:
        yield Wording(f"min_area {area}", f"Objects under {area:g} {unit} are ignored in matching.")
    if (score := rules.min_score) is not None:
        sentence = f"Predictions scored under {score} count only toward AP and the curves."
        yield Wording(f"min_score {score}", sentence)
    if rules.shape == "box":
        yield Wording("boxes", "Each object is scored as its bounding box.")
    if not rules.by_class:
        yield Wording("one class", "Classes are not told apart.")
    if width := rules.boundary_width:
        yield Wording(f"boundaries of {width} px", f"Boundaries are {width} px wide.")
    if rules.in_area:
        yield Wording("in the area only", "Only the ground in the job's area is scored.")
    if rules.skip_nodata:
        yield Wording("nodata left out", "Pixels with no data are left out.")
