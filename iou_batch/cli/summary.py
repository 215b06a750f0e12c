"""A run's scores, printed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest
from typing import TYPE_CHECKING, Any

import click

from iou_batch.cli.text import aligned, cell, printable
from iou_batch.phrases import counted, natural_order

if TYPE_CHECKING:
    import pyarrow as pa

    from iou_batch.api import Result
    from iou_batch.job.rules import Rules
    from iou_batch.outputs.manifest import Reading

MOST_CRS = 3
MOST_ROWS = 40
FIGURES_PER_LINE = 6
MOST_COLUMNS = 20  # of a matrix
LONGEST_HEADING = 8
LAYOUTS = {"tiles": "tiles", "layer": "a layer"}


def print_result(result: "Result", as_json: bool) -> None:
    click.echo(json.dumps(result.to_dict(), indent=1) if as_json else describe(result))


def describe(result: "Result") -> str:
    from iou_batch.metrics.registry import SCORES
    from iou_batch.outputs.matrix import leading_scores

    manifest, overall = result.manifest, result.overall
    sizes = tiles_and_objects(manifest.tiles, manifest.truths, manifest.predictions)
    paragraphs = [heading(manifest.job["name"], sizes, manifest.rules, manifest.readings)]
    leading = leading_scores(result)
    if not manifest.figures:  # a protocol's own figures take their place
        paragraphs += [_in_a_line(overall, leading), _matrix(result)]
    classes = sorted(result.summary.to_pylist(), key=lambda row: natural_order(row["class"]))
    rows = [(row["class"], row) for row in classes[:MOST_ROWS]]
    paragraphs.append(
        _scores("class", [*rows, ("all", overall)] if len(rows) != 1 else rows, len(classes))
    )
    if len(classes) > 1:
        means = [n for n, score in SCORES.items() if score.class_mean_of and n not in leading]
        paragraphs[-1] += "\n" + _in_a_line(overall, means)
    if manifest.tile_columns or manifest.zone_columns:
        totals = result.group_totals
        named = [(f"{r['group_by']} = {cell(r['value'])}", r) for r in _first_groups(totals)]
        paragraphs.append(_scores("group", named, len(totals), leading))
    figures = list((manifest.figures or {}).items())
    for first in range(0, len(figures), FIGURES_PER_LINE):
        line = dict(figures[first : first + FIGURES_PER_LINE])
        paragraphs.append(aligned(list(line), [list(line.values())], 0))
    if manifest.problems:
        paragraphs.append(problem_counts(manifest.problems))
    if result.path:
        reused = f" ({result.reused:,} of {counted(manifest.batches, 'batch', 'batches')} reused)"
        paragraphs.append(f"Tables: {printable(result.path)}{reused if result.reused else ''}")
    return "\n\n".join(paragraph.rstrip() for paragraph in paragraphs if paragraph)


def _first_groups(totals: "pa.Table") -> list[dict[str, Any]]:
    columns, values = (totals[name].to_pylist() for name in ("group_by", "value"))
    places = {column: place for place, column in enumerate(dict.fromkeys(columns))}
    first = nsmallest(
        MOST_ROWS, range(len(totals)), lambda n: (places[columns[n]], natural_order(values[n]))
    )
    return [totals.slice(row, 1).to_pylist()[0] for row in first]


def _in_a_line(scores: Mapping[str, Any], names: Sequence[str]) -> str:
    from iou_batch.metrics.registry import SCORES

    return "  ".join(
        f"{SCORES[n].title} {cell(scores[n])}" for n in names if scores.get(n) is not None
    )


def _matrix(result: "Result") -> str:
    from iou_batch.outputs.matrix import matrix_of

    if not (matrix := matrix_of(result)) or len(matrix.classes) > MOST_COLUMNS:
        return ""
    order = sorted(range(len(matrix.classes)), key=lambda n: natural_order(matrix.classes[n]))
    names = ["(none)" if matrix.classes[n] is None else str(matrix.classes[n]) for n in order]
    areas = [[matrix.area[true][predicted] for predicted in order] for true in order]
    rows = [
        [name, *(f"{100 * area / sum(row):.1f}" if area else "." for area in row), round(sum(row))]
        for name, row in zip(names, areas, strict=True)
        if any(row)
    ]
    headings = (
        name if len(name) <= LONGEST_HEADING else f"{name[: LONGEST_HEADING - 1]}."
        for name in names
    )
    return "Each true class, as it was predicted (%):\n" + aligned(["", *headings, "pixels"], rows)


def tiles_and_objects(tiles: int, truths: int | None, predictions: int | None) -> str:
    sizes = ((tiles, "tile"), (truths, "truth"), (predictions, "prediction"))
    return ", ".join(counted(count, word) for count, word in sizes if count is not None)


def heading(name: str, sizes: str, rules: "Rules", readings: Mapping[str, "Reading"]) -> str:
    from iou_batch.job.rules import rules_in_words

    briefs = ", ".join(each.brief for each in rules_in_words(rules))
    of_sides = (line for each in readings.items() for line in _understood(*each))
    return "\n".join([*map(printable, [f"{name}: {sizes}", *of_sides]), briefs])


def _understood(side: str, reading: "Reading") -> Iterator[str]:
    crs = ", ".join([*reading.crs[:MOST_CRS], "..."][: min(len(reading.crs), MOST_CRS + 1)])
    columns = ", ".join(
        role if role == name else f"{role} = {name!r}" for role, name in reading.columns
    )
    what = f"{side} ({reading.format}) as {LAYOUTS[reading.layout]}, in {crs or 'pixels'}"
    yield "; ".join(filter(None, [what, columns]))
    for role, name in reading.unused:
        yield f"  not used: the column {name!r}. If it is the {role}, set {side}.columns.{role}"
    if count := reading.unread_files:
        yield f"  not read: {counted(count, 'other file')}, such as {reading.unread[0]}"


def problem_counts(problems: Mapping[str, int], title: str = "Problems") -> str:
    from iou_batch.metrics.problems import DESCRIPTIONS

    width = max(len(cell(count)) for count in problems.values())
    lines = (f"  {cell(n):>{width}} {DESCRIPTIONS[kind]}" for kind, n in problems.items())
    return "\n".join([f"{title}:", *lines])


def _scores(
    title: str, rows: Sequence[tuple[str, Mapping[str, Any]]], total: int, first: Sequence[str] = ()
) -> str:
    from iou_batch.metrics.registry import SCORES

    printed = dict.fromkeys([*first, *(name for name, score in SCORES.items() if score.brief)])
    shown = [name for name in printed if any(row.get(name) is not None for _, row in rows)]
    header = [title, *(SCORES[name].heading for name in shown)]
    table = aligned(header, ([name, *map(row.get, shown)] for name, row in rows))
    return (
        f"{table}\n({total - MOST_ROWS:,} more are in the tables)" if total > MOST_ROWS else table
    )
