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
CONTINUED = " (continued)"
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
    """As few as fit. Brackets take a second line if that saves a panel."""
    parts = min(_split(grid, grid.columns), _split(grid, list(map(_folded, grid.columns))), key=len)
    first, *rest = grid.in_panels(parts)
    title = grid.title and grid.title + CONTINUED
    return [_panel(first), *(_panel(replace(part, title=title)) for part in rest)]


def _split(grid: Grid, columns: Sequence[Column]) -> list[list[Column]]:
    """Into parts of about equal width, and between headings if there are several."""
    room = ROOM_IN_SMALL_TYPE - _width(grid, grid.stubs)
    has_several = len({column.span for column in columns} - {""}) > 1
    pieces: list[list[Column]] = []
    for span, run in groupby(columns, lambda column: column.span):
        group = list(run)
        pieces += [group] if span and has_several and _width(grid, group) <= room else [[c] for c in group]
    widths = [_width(grid, piece) for piece in pieces]

    def within(most: int) -> list[list[Column]]:
        parts: list[list[Column]] = [[]]
        used = 0
        for piece, width in zip(pieces, widths, strict=True):
            if parts[-1] and used + width > most:
                parts, used = [*parts, []], 0
            parts[-1] += piece
            used += width
        return parts

    return min(map(within, range(min(room, 0), room + 1)), key=len)


def _folded(column: Column) -> Column:
    """With no place to break its numbers, except before a bracket."""
    cells = [cell.replace(", ", f",{_NO_BREAK}") for cell in column.cells]
    return replace(column, cells=cells) if column.numeric else column


def _width(grid: Grid, columns: Sequence[Column]) -> int:
    return sum(_least(column, grid) + GAP for column in columns)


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
