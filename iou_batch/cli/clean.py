"""iou-batch clean"""

import json
from typing import Any

import click

from iou_batch.cli import options
from iou_batch.cli.text import aligned
from iou_batch.phrases import counted


@click.command()
@click.argument("output")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Keep each job's last N runs.")
@click.option(
    "--keep-days", type=click.IntRange(0), metavar="N", help="Keep runs dated at most N days ago."
)
@click.option(
    "--abandoned-after",
    type=click.IntRange(1, 10**6),
    default=24,
    metavar="HOURS",
    help="An unfinished run is abandoned after this long with no write (24).",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@options.as_json
def clean(output: str, dry_run: bool, as_json: bool, **policy: Any) -> None:
    """Delete abandoned runs, and with --keep or --keep-days, old ones.

    OUTPUT is an output folder, or a job file, which stands for the runs of its name. Each job's
    latest run, the gates' baselines, runs that may be in progress, the history, and files that no
    run wrote always stay.
    """
    from iou_batch.api.upkeep import clean

    rows = clean(output, dry_run=dry_run, **policy)
    if as_json:
        click.echo(json.dumps({"dry_run": dry_run, "runs": rows}, indent=1))
        return
    gone, freed = sum(r["action"] == "remove" for r in rows), sum(r["freed"] for r in rows)
    header = ["run", "name", "date", "action", "reason", "bytes"]
    click.echo(aligned(header, ([row[key] for key in header] for row in rows), 5))
    verb = "Would remove" if dry_run else "Removed"
    click.echo(f"\n{verb} {counted(gone, 'run')}, {freed / 1e6:,.1f} MB.")
