"""From scored batches to a finished run: the checks, the small tables, and last the manifest."""

import platform
from datetime import UTC, datetime

import msgspec
import numba
import numpy as np
import pyarrow as pa

from iou_batch.engine.finish.buckets import rank_predictions
from iou_batch.engine.finish.checks import (
    check_adds_up,
    check_covers,
    check_present,
    check_unchanged,
)
from iou_batch.engine.plan.records import Plan
from iou_batch.engine.score.results import Scored
from iou_batch.engine.workplace import Workplace
from iou_batch.inputs.identity import records_of
from iou_batch.metrics.summary import summarise
from iou_batch.outputs.manifest import FORMAT_VERSION, Manifest
from iou_batch.outputs.run_folder import MANIFEST, PART_TABLES
from iou_batch.outputs.seals import Seals
from iou_batch.version import __version__


def finish(workplace: Workplace, plan: Plan, plan_files: Seals, scored: Scored) -> Manifest:
    folder, stages = workplace.folder, workplace.stages
    context, inputs = plan.context, plan.inputs
    check_adds_up(plan, scored)
    check_covers(plan, scored)
    ranked = None
    if context.ranked:
        stages.begin("ranking")
        ranked = rank_predictions(workplace, context, scored)
    stages.begin("writing")
    summary = summarise(scored.totals, ranked, context.breakdown, plan.rules)
    files = plan_files | folder.write_all({f"{n}.parquet": t for n, t in summary.tables.items()})
    for checkpoint in scored.checkpoints:
        files |= checkpoint.results
    workplace.memo.save_batch_keys(folder, [batch.key for batch in scored.batches])
    check_unchanged(inputs)
    check_present(folder, files)

    truths, predictions = scored.objects(plan)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        run=inputs.run_id,
        job=msgspec.to_builtins(inputs.job),
        rules=plan.rules,
        inputs=records_of(inputs.files),
        inputs_digest=inputs.digest,
        versions={
            "iou-batch": __version__,
            "python": platform.python_version(),
            **{module.__name__: module.__version__ for module in (numba, np, pa)},
        },
        started=stages.started,
        finished=datetime.now(UTC),
        seconds=stages.stop(),
        tiles=len(plan.tiles),
        truths=truths,
        predictions=predictions,
        batches=len(scored.batches),
        parts={
            table: sorted(n for n in files if n.startswith(f"{table}/")) for table in PART_TABLES
        },
        problems=scored.problems(plan),
        overall=summary.overall,
        figures=summary.figures,
        files=files,
        readings=plan.readings,
        truth_tiles=plan.truth_tiles,
    )
    folder.write(MANIFEST, manifest.to_json())
    return manifest
