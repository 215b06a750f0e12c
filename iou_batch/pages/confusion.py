"""Which classes are taken for which, by objects and by area."""

from collections import Counter
from collections.abc import Mapping
from string import ascii_uppercase
from typing import NamedTuple

from iou_batch.outputs.matrix import scores_class_masks
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.tables import Cell, Column, Table, figure
from iou_batch.phrases import natural_order

MOST_CLASSES = 10
MOST_CLASSES_OF_A_MAP = 20
MOST_PAIRS = 100
LONGEST_HEADING = 12

Amounts = Mapping[tuple[str | None, str | None], float]  # by true and predicted class


class Matrix(NamedTuple):
    title: str
    classes: list[str | None]  # None is the background
    rows: list[list[Cell]]  # a cell's bar is its share of the row
    note: str

    @property
    def letters(self) -> str:
        """To head the columns, if the names are too long to."""
        names = [name for name in self.classes if name is not None]
        return ascii_uppercase[: len(names)] if any(len(n) > LONGEST_HEADING for n in names) else ""


def matrices(run: StoredRun) -> list[Matrix]:
    titles = {"objects": "By objects", "area": f"By area, in {run.manifest.rules.area_unit}"}
    found = ((title, _amounts(run, column)) for column, title in titles.items())
    return [_matrix(title, amounts, _most_classes(run)) for title, amounts in found if amounts]


def confused_pairs(run: StoredRun) -> Table | None:
    """For runs with more classes than a matrix can show."""
    column = "objects" if "objects" in run.manifest.rules.metrics else "area"
    crossed = Counter({pair: n for pair, n in _amounts(run, column).items() if _is_crossed(pair)})
    if len(run.summary) <= _most_classes(run) or not crossed:
        return None
    rows = [
        [Cell(str(true)), Cell(str(predicted)), figure(round(amount))]
        for (true, predicted), amount in crossed.most_common(MOST_PAIRS)
    ]
    columns = [Column(title, is_text=True) for title in ("True class", "Predicted class")]
    return Table("The commonest confusions", [*columns, Column(column.capitalize())], rows)


def _most_classes(run: StoredRun) -> int:
    return MOST_CLASSES_OF_A_MAP if scores_class_masks(run) else MOST_CLASSES


def _amounts(run: StoredRun, column: str) -> Amounts:
    rows = run.confusion.to_pylist()
    return {(r["truth_class"], r["predicted_class"]): r[column] for r in rows if r[column]}


def _is_crossed(pair: tuple[str | None, str | None]) -> bool:
    return None not in pair and pair[0] != pair[1]


def _matrix(title: str, amounts: Amounts, most: int) -> Matrix:
    totals: dict[str | None, float] = {}
    for (true, _), amount in amounts.items():
        totals[true] = totals.get(true, 0) + amount
    pairs = sorted(amounts, key=lambda pair: (not _is_crossed(pair), -amounts[pair]))
    chosen = list(dict.fromkeys(name for pair in pairs for name in pair if name is not None))
    classes: list[str | None] = [*sorted(chosen[:most], key=natural_order)]
    if any(None in pair for pair in amounts):
        classes.append(None)
    knows_background = (None, None) in amounts

    def cell(true: str | None, predicted: str | None) -> Cell:
        if true is None and predicted is None and not knows_background:
            return Cell("")
        amount = amounts.get((true, predicted), 0)
        # Where the background's own area is not counted, a share of its row would mislead.
        whole = (
            max(totals.values()) if true is None and not knows_background else totals.get(true, 0)
        )
        style = "muted" if not amount else "right" if true == predicted else "wrong"
        return Cell(f"{amount:,.0f}", amount, amount / whole if whole else 0, style)

    note = f"The {most} most confused classes of {len(chosen):,}."
    rows = [[cell(true, predicted) for predicted in classes] for true in classes]
    return Matrix(title, classes, rows, note if len(chosen) > most else "")
