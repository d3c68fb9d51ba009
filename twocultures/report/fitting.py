"""Tables on a page of fixed width, which can neither scroll nor grow."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from understanding.display.grid import Column, Grid

# All in widths of a digit, as a page of A4 holds them in type of 10 and of 8 points.
ROOM, ROOM_IN_SMALL_TYPE = 94, 118
GAP, INDENT = 2, 2
_NARROWEST_TEXT = 22
_NO_BREAK = "\N{NO-BREAK SPACE}"


class Panel(NamedTuple):
    """Some of a table's columns with its row names, and the width at which the text of each wraps."""

    grid: Grid
    widths: list[int]

    @property
    def width(self) -> int:
        return sum(self.widths) + GAP * len(self.widths)


def panels_of(grid: Grid) -> list[Panel]:
    """As few as fit, split between headings where possible. Brackets take a second line if that avoids a split."""
    if not _fits(grid, grid.columns) and _fits(grid, folded := list(map(_folded, grid.columns))):
        return [_panel(replace(grid, columns=folded))]
    parts: list[list[Column]] = [[]]
    for span, run in groupby(grid.columns, lambda column: column.span):
        group = list(run)
        for piece in [group] if span and _fits(grid, group) else [[column] for column in group]:
            if parts[-1] and not _fits(grid, parts[-1] + piece):
                parts.append([])
            parts[-1] += piece
    return [_panel(part) for part in grid.in_panels(parts)]


def _folded(column: Column) -> Column:
    """With no place to break its numbers, except before a bracket."""
    cells = [cell.replace(", ", f",{_NO_BREAK}") for cell in column.cells]
    return replace(column, cells=cells) if column.numeric else column


def _fits(grid: Grid, columns: Sequence[Column]) -> bool:
    return sum(_least(column, grid) + GAP for column in (*grid.stubs, *columns)) <= ROOM_IN_SMALL_TYPE


def _panel(grid: Grid) -> Panel:
    """Headings and the foot wrap first, and then the widest text."""
    columns = grid.every_column
    least = [_least(column, grid) for column in columns]
    widths = [max(map(cell_len, [column.label, *column.cells])) for column in columns]
    widths = [min(max(width, floor), ROOM) for width, floor in zip(widths, least, strict=True)]
    if any(grid.indented):
        widths[0] += INDENT
    room = ROOM if Panel(grid, least).width <= ROOM else ROOM_IN_SMALL_TYPE
    while Panel(grid, widths).width > room and (
        loose := [at for at, size in enumerate(widths) if size > least[at]]
    ):
        widths[max(loose, key=lambda at: (columns[at].numeric, widths[at]))] -= 1
    return Panel(grid, widths)


def _least(column: Column, grid: Grid) -> int:
    """Numbers wrap only once they are folded, and words only if they are very long."""
    cells = column.cells[: grid.footer_start]
    lines = [line for cell in cells for line in (cell.split(" ") if _NO_BREAK in cell else [cell])]
    body = max(map(cell_len, lines), default=0)
    words = " ".join([column.label, column.span, *column.cells[grid.footer_start :]]).split()
    word = min(max(map(cell_len, words), default=1), _NARROWEST_TEXT)
    return max(min(body, ROOM // 2 if column.numeric else _NARROWEST_TEXT), word)
