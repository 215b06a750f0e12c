"""What each tile loses: the figure by which the worst are ranked."""

import numpy as np

from iou_batch.metrics.registry import SCORES
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.tables import MOST_ROWS, Cell, Column, Table, figure, name_cell
from iou_batch.pages.tile_scores import TileScores
from iou_batch.pages.wording import DASH, MINUS, length_unit, title_of
from iou_batch.phrases import counted

# By the tiles' score: the loss's name, its unit, and what it is.
LOSSES = {
    "iou": ("Area lost", " {length}\N{SUPERSCRIPT TWO}", "union less intersection, class by class"),
    "boundary_iou": (
        "Boundary lost",
        " {length}\N{SUPERSCRIPT TWO}",
        "the bands' union less their intersection",
    ),
    "f1": ("Errors", "", "misses and false alarms"),
}
ANY_OTHER = ("Lost", "", "the score's denominator less its numerator")


def loss_in_words(run: StoredRun, scores: TileScores, tile_id: str) -> str:
    title, unit, _ = _terms(run, scores)
    return f"{title}: {_amount(scores.lost[scores.index_of(tile_id)])}{unit}"


def losses_table(run: StoredRun, scores: TileScores) -> Table | None:
    scored = np.flatnonzero(scores.total > 0)
    if len(scored) < 2:
        return None
    shown = scored[np.argsort(-scores.lost[scored], kind="stable")[:MOST_ROWS]]
    title, unit, meaning = _terms(run, scores)
    tiles, lost = scores.tiles.take(shown), scores.lost[shown].tolist()
    cells = {
        Column("Tile", is_text=True): [Cell(tile_id) for tile_id in scores.ids(shown)],
        Column(f"{title} ({unit.strip()})" if unit else title, meaning): [
            Cell(_amount(each), each) for each in lost
        ],
        Column(title_of(scores.name)): [figure(s, bar=True) for s in scores.score[shown].tolist()],
    }
    for name, counts in scores.counts.items():
        cells[Column(SCORES[name].title)] = [figure(int(count)) for count in counts[shown]]
    for name in run.manifest.tile_columns:
        cells[Column(name, "its group", is_text=True)] = list(
            map(name_cell, tiles[name].to_pylist())
        )
    for name, heading in (("lon", "Longitude"), ("lat", "Latitude")):
        if name in tiles.column_names and tiles[name].null_count < len(tiles):
            cells[Column(heading, "of its middle")] = list(map(_degrees, tiles[name].to_pylist()))
    note = f"{title}: {meaning}."
    if len(shown) < len(scored):
        note += f" The {counted(len(shown), 'tile')} that lose the most, of {len(scored):,}."
    rows = list(map(list, zip(*cells.values(), strict=True)))
    return Table("What each tile loses", list(cells), rows, note)


def _terms(run: StoredRun, scores: TileScores) -> tuple[str, str, str]:
    title, unit, meaning = LOSSES.get(scores.name, ANY_OTHER)
    return title, unit.format(length=length_unit(run.manifest.rules)), meaning


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _degrees(value: float | None) -> Cell:
    return Cell(DASH if value is None else f"{value:.5f}".replace("-", MINUS), value)
