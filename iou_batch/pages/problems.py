"""The data's problems, each with a place to start looking."""

from posixpath import basename

from iou_batch.metrics.problems import DESCRIPTIONS
from iou_batch.outputs.stored_run import StoredRun
from iou_batch.pages.tables import Cell, Column, Row, Table, figure


def problems_of(run: StoredRun) -> Table | None:
    counts = run.manifest.problems
    if not counts:
        return None
    examples: dict[str, Row] = {}
    for part in run.manifest.parts["problems"]:  # millions of rows, if min_score is set
        if examples.keys() >= counts.keys():
            break
        table = run.part(part)
        for kind in table["kind"].unique():
            first = table["kind"].index(kind).as_py()
            examples.setdefault(kind.as_py(), table.slice(first, 1).to_pylist()[0])
    rows = [
        [Cell(_sentence(kind), style="prose"), figure(count), Cell(_where(examples.get(kind, {})))]
        for kind, count in counts.items()
    ]
    columns = [Column("Problem", is_text=True), Column("Count"), Column("Example", is_text=True)]
    return Table("", columns, rows, "The run's problems table lists them all.")


def _sentence(kind: str) -> str:
    text = DESCRIPTIONS.get(kind, kind)
    return text[0].upper() + text[1:]


def _where(row: Row) -> str:
    known = {
        "tile ": row.get("tile_id"),
        "": basename(row.get("file") or "") or None,
        "row ": None if row.get("kind", "").endswith("_pixels") else row.get("row"),
    }
    return ", ".join(f"{name}{value}" for name, value in known.items() if value is not None)
