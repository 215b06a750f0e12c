"""Tables as the templates take them, and the run's scores by class, group and size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.metrics.metric import Shown
from iou_batch.metrics.ratios import object_scores
from iou_batch.metrics.registry import SCORES, scores_shown
from iou_batch.outputs.matrix import leading_scores
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.wording import length_unit, number
from iou_batch.phrases import natural_order

MOST_ROWS = 500
COLUMNS = scores_shown(Shown.TABLES)
OF_CLASSES_ONLY = ("best_f1", "best_score")
WITH_BARS = ("miou", "iou", "f1")
NO_NAME = "(none)"

Row = Mapping[str, Any]


class Column(NamedTuple):
    title: str
    meaning: str = ""
    is_text: bool = False


class Cell(NamedTuple):
    text: str
    value: float | None = None  # to sort by
    bar: float | None = None
    style: str = ""


@dataclass
class Table:
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    note: str = ""
    total: list[Cell] | None = None


def figure(value: float | None, *, bar: bool = False) -> Cell:
    return Cell(number(value), value, value if bar else None)


def name_cell(name: str | None) -> Cell:
    return Cell(NO_NAME, style="muted") if name is None else Cell(name)


def score_table(
    title: str, names: Mapping[str, str], table: pa.Table, scores: Sequence[str] = COLUMNS
) -> Table:
    """`names` gives the title of each column of text. A long table keeps its worst rows."""
    shown = [s for s in scores if s in table.column_names and table[s].null_count < len(table)]
    note = ""
    if len(table) > MOST_ROWS:
        note = f"The {MOST_ROWS} lowest-scoring rows of {len(table):,}. The run's tables have all."
        table = table.sort_by([(name, "ascending") for name in shown[:1] or names])[:MOST_ROWS]
    columns = [Column(each, is_text=True) for each in names.values()]
    records = table.to_pylist()
    if not note:
        records.sort(key=lambda row: [natural_order(row[name]) for name in names])
    rows = [[*(name_cell(row[name]) for name in names), *_figures(row, shown)] for row in records]
    return Table(
        title, columns + [Column(SCORES[n].title, SCORES[n].meaning) for n in shown], rows, note
    )


def _figures(row: Row, scores: Sequence[str]) -> list[Cell]:
    return [figure(row.get(name), bar=name in WITH_BARS) for name in scores]


def by_class(run: StoredRun, scores: Sequence[str] = COLUMNS) -> Table:
    table = score_table("By class", {"class": "Class"}, run.summary, scores)
    if len(run.summary) > 1:
        titles = {column.title for column in table.columns[1:]}
        shown = [name for name in scores if SCORES[name].title in titles]
        table.total = [Cell("All"), *_figures(run.overall, shown)]
    return table


def by_group(run: StoredRun) -> list[tuple[Table, Table | None]]:
    """For each group_by column, its totals; and with several classes, the same by class."""
    scores = [
        n for n in dict.fromkeys([*leading_scores(run), *COLUMNS]) if n not in OF_CLASSES_ONLY
    ]
    tables = []
    for column in run.group_totals["group_by"].unique().to_pylist():
        own, names = pc.field("group_by") == column, {"value": column}
        totals = score_table(f"By {column}", names, run.group_totals.filter(own), scores)
        classes = None
        if len(run.summary) > 1:
            title, names = f"By {column} and class", names | {"class": "Class"}
            classes = score_table(title, names, run.groups.filter(own), scores)
        tables.append((totals, classes))
    return tables


def by_size(run: StoredRun) -> Table | None:
    """Classes pooled, smallest first."""
    sizes = run.sizes
    if not len(sizes):
        return None
    matched = pc.multiply(sizes["mean_matched_iou"].fill_null(0), sizes["tp"])
    sums = ("tp", "fp", "fn", "matched")
    pooled = (
        sizes.append_column("matched", matched)
        .group_by(["size", "min_area", "max_area"], use_threads=False)
        .aggregate([(name, "sum") for name in sums])
        .sort_by("min_area")
    )
    scores = object_scores(*(pooled[f"{name}_sum"].to_numpy() for name in sums))
    columns = {name: pa.array(each, from_pandas=True) for name, each in scores.items()}
    places = pa.array(map(str, range(len(pooled))))  # in place of names, to keep their order
    table = score_table("By object size", {"size": "Size"}, pa.table(columns | {"size": places}))
    unit = length_unit(run.manifest.rules) + "\N{SUPERSCRIPT TWO}"
    for cells, row in zip(table.rows, pooled.to_pylist(), strict=True):
        low, high = row["min_area"], row["max_area"]
        extent = f"{low:,.0f} to {high:,.0f}" if high else f"from {low:,.0f}"
        cells[0] = Cell(f"{row['size'].capitalize()}: {extent} {unit}", low)
    table.note = "A match counts under its truth's size, and a false alarm under its own."
    return table
