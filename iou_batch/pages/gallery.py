"""The tiles worth looking at, as pictures to embed in a page."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iou_batch.errors import IouBatchError
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.bearings import Bearings, bearings_of
from iou_batch.pages.painting import as_jpeg, inks_used, markings_png
from iou_batch.pages.palette import Ink, legend
from iou_batch.pages.pictures import Framing, Picture, draw_tiles
from iou_batch.pages.tile_scores import TileScores
from iou_batch.pages.wording import ERRORS

WORST, BEST = 9, 3
SLIVER = 0.05  # of what the mean tile gets right
LONGEST_SIDE = 1300
MOST_JPEG_BYTES = 130_000


class Card(NamedTuple):
    tile_id: str
    caption: str
    errors: list[tuple[str, int]]
    notes: list[str]
    markings: str  # data URLs: the markings stay lossless, and can be hidden
    image: str | None
    inks: set[int]
    shape: tuple[float, float]  # its width and height, as shares of the longer
    bearings: Bearings | None


class Gallery(NamedTuple):
    cards: dict[str, Card]
    failure: str | None = None


def worst_and_best(scores: TileScores) -> tuple[list[str], list[str]]:
    """Those that cost the run's score most; and the highest-scoring of the fuller tiles."""
    scored = np.flatnonzero(scores.total > 0)
    if not len(scored):
        return [], []
    losers = np.argsort(-scores.lost, kind="stable")[: np.count_nonzero(scores.lost)]
    # In a small run most tiles are shown, and the better half may stand for the best.
    good = np.setdiff1d(scored, losers[: min(WORST, (len(scored) + 1) // 2)])
    # The edge of a neighbour's object may be all that a layer's tile has.
    is_sliver = scores.right <= SLIVER * scores.right[scored].mean()
    if scores.counts:
        is_sliver |= scores.counts["tp"] == 0
    fuller = scored[~is_sliver[scored]]
    middling = min(np.median(scores.score[each]) for each in (scored, fuller) if len(each))
    good = good[~is_sliver[good] & (scores.score[good] >= middling)]
    # A tile with one small object is often perfect, and shows nothing.
    sparse = scores.total[good] < np.median(scores.total[scored]) / 2
    best = good[np.lexsort((-scores.total[good], -scores.score[good], sparse))][:BEST]
    worst = losers[~np.isin(losers, best)][:WORST]
    return scores.ids(worst), scores.ids(best)


def gallery_of(run: StoredRun, scores: TileScores, tile_ids: Sequence[str]) -> Gallery:
    """The rest of a report needs no input, so it is still written when they cannot be read."""
    try:
        pictures = draw_tiles(run, tile_ids, Framing(LONGEST_SIDE)) if tile_ids else []
    except IouBatchError as error:
        return Gallery({}, str(error))
    return Gallery({picture.tile_id: _card(picture, scores) for picture in pictures})


def legend_of(*galleries: Gallery) -> list[Ink]:
    used = {ink for each in galleries for card in each.cards.values() for ink in card.inks}
    return legend(used)


def _card(picture: Picture, scores: TileScores) -> Card:
    image = None if picture.image is None else as_jpeg(picture.image, MOST_JPEG_BYTES)
    width, height = picture.canvas.width, picture.canvas.height
    return Card(
        picture.tile_id,
        scores.caption(picture.tile_id),
        [(ERRORS[kind][0], count) for kind, count in picture.errors.items()],
        picture.notes,
        _data_url("png", markings_png(picture)),
        _data_url("jpeg", image) if image else None,
        inks_used(picture),
        (width / max(width, height), height / max(width, height)),
        bearings_of(picture.plane) if picture.plane else None,
    )


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
