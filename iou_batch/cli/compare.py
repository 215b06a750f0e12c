"""iou-batch compare"""

import json
from typing import TYPE_CHECKING, Any

import click

from iou_batch.cli import options
from iou_batch.cli.history import signed
from iou_batch.cli.logs import log
from iou_batch.cli.summary import MOST_ROWS
from iou_batch.cli.text import aligned, cell, printable
from iou_batch.phrases import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from iou_batch.tracking.comparison import Comparison
    from iou_batch.tracking.leaderboard import Leaderboard


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--by", metavar="SCORE", help="Rank by this score, such as iou, miou or f1.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown"]),
    help="Print text, or Markdown for a CI summary.",
)
@click.option("--output", "-o", metavar="FOLDER", help="Write the tables there, as Parquet.")
@click.option("--report", metavar="PATH", help="Write the comparison as one HTML file.")
@click.option(
    "--top", type=click.IntRange(0), default=5, metavar="N", help="List N tiles each way (5)."
)
@options.as_json
def compare(
    runs: tuple[str, ...],
    by: str | None,
    style: str | None,
    output: str | None,
    report: str | None,
    top: int,
    as_json: bool,
) -> None:
    """Rank runs, and say which surely trail the first.

    Each is an output folder, a run's folder or a job file. Of two runs, it also says what changed
    from the first to the second, and where. One output alone stands for its job's last two runs.
    """
    from iou_batch.api import comparing
    from iou_batch.job.loading import absolute
    from iou_batch.outputs.parquet_writing import parquet_bytes

    if style and as_json:
        raise click.UsageError("Give --format or --json, not both.")
    board = comparing.compare(*runs, by=by)
    if output:
        for name, table in board.tables().items():
            path = f"{absolute(output)}/{name}.parquet"
            board.entrants[-1].run.folder.files.write(path, memoryview(parquet_bytes(table)))
            log.info(f"Wrote {path}")
    if report:
        log.info(f"Wrote {board.report(report)}")
    if as_json:
        click.echo(json.dumps(board.to_dict(top), indent=1))
    elif style == "markdown":
        click.echo(board.markdown(top), nl=False)
    else:
        click.echo(_text(board, top))


def _text(board: "Leaderboard", top: int) -> str:
    from iou_batch.tracking.comparison import Comparison

    tiles = f"{counted(len(board.paired.tile_ids), 'tile')} compared"
    paragraphs = [f"{printable(board.verdict)}\n{tiles}", _ranking(board)]
    if isinstance(board, Comparison):
        names = (
            printable(f"{letter}: {each.name}, {each.date}, {each.run.path}")
            for letter, each in zip("AB", board.entrants, strict=True)
        )
        paragraphs += ["\n".join(names), *_changes(board), *_tiles(board, top)]
    paragraphs.append("\n".join(map(printable, board.notes)))
    return "\n\n".join(filter(None, paragraphs))


def _ranking(board: "Leaderboard") -> str:
    from iou_batch.metrics.registry import SCORES

    others = board.other_scores()
    header = ["", "run", "date", SCORES[board.by].heading, "95% interval", "gap", "95% interval"]
    rows = (
        [
            *(row[name] for name in ("rank", "name", "date", "score")),
            None if row["low"] is None else f"{cell(row['low'])} to {cell(row['high'])}",
            signed(row["gap"]),
            _interval(row["gap_low"], row["gap_high"]),
            row["standing"],
            *(board.scores[index][name] for name in others),
        ]
        for row, index in zip(board.ranking.to_pylist(), board.order, strict=True)
    )
    return aligned([*header, "", *(SCORES[name].heading for name in others)], rows, 3)


def _interval(low: float | None, high: float | None) -> str | None:
    return None if low is None else f"{signed(low)} to {signed(high)}"


def _changes(comparison: "Comparison") -> list[str]:
    from iou_batch.metrics.registry import LEADING

    rows = comparison.changes.to_pylist()
    overall = [row for row in rows if row["group_by"] is None and row["class"] is None]
    headlines = [row for row in rows if row["score"] in LEADING]
    classes = [row for row in headlines if row["group_by"] is None and row["class"] is not None]
    groups = [row for row in headlines if row["group_by"] is not None and row["class"] is None]
    figures = ["score", "A", "B", "change", "95% interval", ""]
    paragraphs = [aligned(figures, map(_figures, overall))]
    if len({row["class"] for row in classes}) == 1:
        classes = []
    for title, listed in (("class", classes), ("group", groups)):
        more = len(listed) - MOST_ROWS
        if more > 0:
            listed = sorted(listed, key=lambda row: -abs(row["change"] or 0))[:MOST_ROWS]
        if listed:
            table = aligned([title, *figures], ([_name(r), *_figures(r)] for r in listed), 2)
            paragraphs.append(
                table + (f"\n({more:,} smaller changes: see --json)" if more > 0 else "")
            )
    return paragraphs


def _name(row: dict[str, Any]) -> str:
    return f"{row['group_by']} = {cell(row['value'])}" if row["group_by"] else str(row["class"])


def _figures(row: dict[str, Any]) -> list[Any]:
    from iou_batch.tracking.comparison import verdict_of

    interval = _interval(row["low"], row["high"])
    return [row["score"], row["a"], row["b"], signed(row["change"]), interval, verdict_of(row)]


def _tiles(comparison: "Comparison", top: int) -> list[str]:
    def listed(title: str, tiles: "pa.Table") -> str:
        lost = "errors" if comparison.counts_objects else "wrong area"
        rows = (
            [
                *(r["tile_id"], f"{r['lost']:+,.2f}".removesuffix(".00")),
                *(r["iou_a"], r["iou_b"], signed(r["change"]), r["f1_a"], r["f1_b"]),
            ]
            for r in tiles.to_pylist()
        )
        return aligned([title, lost, "IoU A", "IoU B", "change", "F1 A", "F1 B"], rows)

    extremes = zip(("lost most", "gained most"), comparison.extremes(top), strict=True)
    return [listed(title, tiles) for title, tiles in extremes if len(tiles)]
