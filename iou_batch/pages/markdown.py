"""A comparison as GitHub's Markdown, in which users' words can only be words."""

import re

from iou_batch.pages.comparison_tables import change_tables, ranking_table, tiles_table
from iou_batch.pages.tables import Cell, Table
from iou_batch.phrases import counted
from iou_batch.tracking.comparison import Comparison
from iou_batch.tracking.leaderboard import Leaderboard

MOST_ROWS = 30
# Markup, and what GitHub makes a link, a mention or an emoji of.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:\S|www\.")


def comparison_markdown(board: Leaderboard, top: int) -> str:
    tiles = counted(len(board.paired.tile_ids), "tile")
    parts = [f"**Over {tiles}:** {_text(board.verdict)}", _table(ranking_table(board))]
    if isinstance(board, Comparison):
        a, b = (_text(each.label) for each in board.entrants)
        parts.append(f"A is {a}, and B is {b}. A change is B less A.")
        tables = [*change_tables(board, MOST_ROWS), tiles_table(board, top)]
        parts += [_table(each) for each in tables if each.rows]
    parts.append("\n".join(f"- Note: {_text(note)}" for note in board.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(table: Table) -> str:
    lines = [
        [_cell(Cell(column.title)) for column in table.columns],
        [":--" if column.is_text else "--:" for column in table.columns],
        *(map(_cell, row) for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"### {_text(table.title)}", grid, table.note]))


def _cell(cell: Cell) -> str:
    text = _text(cell.text).replace("|", r"\|")
    if cell.style not in ("better", "worse"):
        return text
    return f"**{text}**" if text == cell.style else f"**{text} {cell.style}**"


def _text(text: str) -> str:
    """On one line. A word that could be markup is set as code, since a backslash stops no
    mention."""
    words = "".join(c if c.isprintable() else " " for c in text).split()
    return " ".join(_code(word) if MARKUP.search(word) else word for word in words)


def _code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"
