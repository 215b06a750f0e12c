"""iou-batch history"""

import json
from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.text import aligned, printable


@click.command()
@click.argument("output")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N records.")
@options.as_json
def history(output: str, last: int | None, as_json: bool) -> None:
    """List every run's headline scores and their changes.

    OUTPUT is an output folder or a job file, which stands for the runs of its name.
    """
    import msgspec

    from iou_batch.api.over_time import history as history_of
    from iou_batch.metrics.registry import SCORES, TRACKED, tracked_scores

    rows = history_of(output).to_pylist()[-(last or 0) :]
    if as_json:
        click.echo(json.dumps({"runs": msgspec.to_builtins(rows)}, indent=1))
        return
    shown = [name for name in TRACKED if any(name in tracked_scores(row) for row in rows)]
    header = ["date", "started (UTC)", "name", "run", "status", "tiles"]
    header += [title for name in shown for title in (SCORES[name].heading, "change")]
    click.echo(aligned(header, (_cells(row, shown) for row in rows), 5))
    notes = [f"{row['date']} {row['run']}: {note}" for row in rows for note in _notes(row)]
    if notes:
        click.echo("\n".join(["", *map(printable, dict.fromkeys(notes))]))


def signed(change: float | None) -> str | None:
    return None if change is None else f"{change:+.4f}"


def _cells(row: dict[str, Any], shown: list[str]) -> list[Any]:
    status = ("ok" if row["passed"] else "FAILED") + (", accepted" if row["accepted"] else "")
    scores = [cell for name in shown for cell in (row[name], signed(row[f"{name}_change"]))]
    started = f"{row['started']:%Y-%m-%d %H:%M:%S}"
    return [row["date"], started, row["name"], row["run"], status, row["tiles"], *scores]


def _notes(row: dict[str, Any]) -> list[str]:
    changed = row["rules_changed"]
    return [*row["failed_gates"], *([f"scored under other rules: {changed}."] if changed else [])]
