"""The tables of a comparison, for its page and its Markdown."""

import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.metrics.registry import LEADING
from iou_batch.pages.tables import MOST_ROWS, Cell, Column, Table, figure, name_cell
from iou_batch.pages.wording import DASH, length_unit, number, signed, title_of
from iou_batch.tracking.comparison import Comparison, verdict_of
from iou_batch.tracking.leaderboard import Leaderboard

UNGROUPED, POOLED = pc.field("group_by").is_null(), pc.field("class").is_null()


def ranking_table(board: Leaderboard) -> Table:
    others, rows = board.other_scores(), []
    for row, index in zip(board.ranking.to_pylist(), board.order, strict=True):
        own = DASH if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}"
        rows.append(
            [
                Cell(board.entrants[index].label, row["rank"]),
                figure(row["score"], bar=True),
                Cell(row["standing"], style="worse" if row["standing"] == "worse" else ""),
                change_cell(row["gap"]),
                _interval(row["gap_low"], row["gap_high"]),
                Cell(own, row["low"]),
                *(figure(board.scores[index][name]) for name in others),
                Cell(str(row["date"])),
            ]
        )
    title = title_of(board.by)
    columns = [
        Column("Run", is_text=True),
        *map(Column, (title, "Standing", "Gap", "95% interval of gap", f"95% interval of {title}")),
        *(Column(title_of(name)) for name in others),
        Column("Date"),
    ]
    note = "A gap is a run's score less the first's."
    if len(rows) > 2:
        note += " The gaps' intervals are widened so that all hold together."
    return Table(f"Ranked by {title}", columns, rows, note)


def overall_changes(comparison: Comparison) -> pa.Table:
    return comparison.changes.filter(UNGROUPED & POOLED)


def change_tables(comparison: Comparison, most_rows: int = MOST_ROWS) -> list[Table]:
    """Overall; then the leading scores by class, if there are several, and by each group."""
    main = comparison.changes.filter(pc.field("score").isin([*LEADING, comparison.by]))
    tables = [_changes("All tiles", {}, overall_changes(comparison), MOST_ROWS)]
    if len(comparison.paired.classes) > 1:
        own = main.filter(UNGROUPED & ~POOLED)
        tables.append(_changes("By class", {"class": "Class"}, own, most_rows))
    for column in comparison.paired.groups:
        own = main.filter((pc.field("group_by") == column) & POOLED)
        tables.append(_changes(f"By {column}", {"value": column}, own, most_rows))
    return tables


def change_cell(value: float | None, style: str = "") -> Cell:
    return Cell(signed(value), value, style=style)


def _interval(low: float | None, high: float | None) -> Cell:
    return Cell(DASH if low is None else f"{signed(low)} to {signed(high)}", low)


def _changes(title: str, names: dict[str, str], changes: pa.Table, most_rows: int) -> Table:
    note = ""
    if len(changes) > most_rows:
        note = f"The {most_rows} largest changes of {len(changes):,}."
        changes = changes.take(pc.sort_indices(pc.negate(pc.abs(changes["change"])))[:most_rows])
    rows = [
        [
            *(name_cell(row[name]) for name in names),
            Cell(title_of(row["score"])),
            figure(row["a"]),
            figure(row["b"]),
            change_cell(row["change"], verdict_of(row)),
            _interval(row["low"], row["high"]),
        ]
        for row in changes.to_pylist()
    ]
    columns = [Column(each, is_text=True) for each in (*names.values(), "Score")]
    return Table(title, [*columns, *map(Column, ("A", "B", "Change", "95% interval"))], rows, note)


def tile_score_of(comparison: Comparison) -> tuple[str, str]:
    """The score to show of each tile, and the column of its change."""
    return ("f1", "f1_change") if comparison.counts_objects else ("iou", "change")


def tiles_table(comparison: Comparison, count: int) -> Table:
    score, change = tile_score_of(comparison)
    lost, gained = (each.to_pylist() for each in comparison.extremes(count))
    rows = [
        [
            Cell(row["tile_id"]),
            change_cell(_whole_if_it_is(row["lost"])),
            *(figure(row[f"{score}_{run}"]) for run in "ab"),
            change_cell(row[change]),
        ]
        for row in (*lost, *reversed(gained))
    ]
    unit = length_unit(comparison.paired.rules[-1]) + "\N{SUPERSCRIPT TWO}"
    wrong = "Errors" if comparison.counts_objects else f"Wrong {unit}"
    titles = (wrong, f"{title_of(score)} in A", f"{title_of(score)} in B", "Change")
    columns = [Column("Tile", is_text=True), *map(Column, titles)]
    note = "Ranked by how much more is missed or falsely predicted in B than in A."
    return Table("The tiles that changed most", columns, rows, note)


def _whole_if_it_is(value: float) -> float:
    return int(value) if value.is_integer() else value
