"""iou-batch check"""

from typing import TYPE_CHECKING, Any

import click

from iou_batch.cli import options
from iou_batch.cli.logs import showing_progress
from iou_batch.cli.run import date_option, log_format
from iou_batch.cli.summary import heading, problem_counts, tiles_and_objects
from iou_batch.cli.text import aligned, printable
from iou_batch.phrases import counted, some

if TYPE_CHECKING:
    from iou_batch.engine.trial import Trial


@click.command()
@options.job
@date_option()
@click.option("--all", "every_row", is_flag=True, help="Try every row of a large job too.")
@log_format
def check(job_file: str, date: str | None, every_row: bool, **overrides: Any) -> None:
    """Plan a job, try a sample of it, and estimate its cost. Keeps nothing."""
    job = options.load_job(job_file, **overrides)
    from iou_batch import api

    with showing_progress() as listener:
        trial = api.check(job, date=date, every_row=every_row, progress=listener)
    click.echo("\n\n".join([_heading(trial), _inputs(trial), _plan(trial), *_problems(trial)]))


def _heading(trial: "Trial") -> str:
    plan = trial.plan
    sizes = tiles_and_objects(len(plan.tiles), *trial.objects)
    if not trial.is_complete:
        truths, predictions = (counted(side.rows, "row") for side in plan.sides)
        sizes = (
            f"{counted(len(plan.tiles), 'tile')}, {truths} of truth, {predictions} of predictions"
        )
    return heading(plan.inputs.job.name, sizes, plan.rules, plan.readings)


def _inputs(trial: "Trial") -> str:
    rows = [
        (name, files[0].path, len(files), f"{sum(file.entry.size for file in files) / 1e6:,.1f}")
        for name, files in trial.plan.inputs.files.items()
    ]
    return aligned(["input", "first file", "files", "MB"], rows, 2)


def _plan(trial: "Trial") -> str:
    from iou_batch.outputs.run_folder import run_path

    plan, (seconds, output_bytes) = trial.plan, trial.estimate
    shuffled = trial.shuffled_bytes
    order = f"{shuffled / 1e6:,.1f} MB are shuffled first" if shuffled else "no shuffle is needed"
    tried = f"{trial.batches_tried} batches from all over the job; --all tries every row"
    tables = f"about {output_bytes / 1e6:,.0f} MB" if output_bytes >= 1e6 else "under 1 MB"
    lines = [
        f"Classes: {some(plan.classes, 12)}",
        f"Plan: {counted(plan.batch_count, 'batch', 'batches')}; {order}",
        f"Tried: {'every row' if trial.is_complete else tried}",
        f"Cost: scoring takes {_duration(seconds)} on one core, and its tables {tables}",
    ]
    if output := plan.inputs.job.output:
        lines.append(f"Would write to: {printable(run_path(output, plan.inputs.run_id))}")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    for unit, length in (("hour", 3600), ("minute", 60), ("second", 1)):
        if seconds >= 2 * length:
            return f"about {counted(round(seconds / length), unit)}"
    return "under 2 seconds"


def _problems(trial: "Trial") -> list[str]:
    scope = "" if trial.is_complete else " in the plan and the sample"
    if not trial.problems:
        return [f"No problems were found{scope}."]
    columns = ["kind", "tile_id", "file", "row"]
    examples = (list(row.values()) for row in trial.examples.select(columns).to_pylist())
    return [problem_counts(trial.problems, f"Problems{scope}"), aligned(columns, examples, 3)]
