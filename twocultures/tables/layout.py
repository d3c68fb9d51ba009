"""Which rows of a grid are the header, and which are observations."""

import re
from itertools import compress, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from understanding.errors import DataError, OptionError, counted, listing

from .grid import SAMPLE_ROWS, Grid
from .numbers import MISSING, among, holds_number, matches, read_numbers

MOST_FOOTER_ROWS = 10
UNIT_CELL = re.compile(r"[(\[].*[)\]]|-?")


def shown(cells: list[str]) -> str:
    """A row's contents, short enough for a message."""
    text = ", ".join(filter(None, cells))
    return repr(text if len(text) <= 40 else text[:37] + "...")


def rows_named(rows: np.ndarray) -> str:
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows)}"


def split_header(
    grid: Grid, header: int | None, notes: list[str], is_first: bool = True, is_last: bool = True
) -> tuple[list[str], Grid]:
    """The column names, and the rows below them without blanks, units, footnotes and repeated headers.

    Of a file that is read in blocks, only the first can have units, and only the last footnotes.
    """
    overflow = [row for row, cells in grid.uneven.items() if any(cells)]
    filled = grid.filled()
    if not (used := filled.any(axis=1) | np.isin(grid.rows, overflow)).all():
        grid, filled = grid.take(used), filled[used]
    if len(grid.rows) < 2:
        raise DataError("It has no rows of data.")
    number = holds_number(grid.sample).reshape(len(grid.columns), -1).T
    numeric = 2 * number[1:].sum(axis=0) >= filled[1:SAMPLE_ROWS].sum(axis=0).clip(1)
    if header is None:
        top = _header_position(filled[:SAMPLE_ROWS], number, numeric)
        top = _past_preamble(grid, top, filled, number, numeric)
        if top and _is_data(grid, top, number[top] & numeric) and _names_half(filled, number, top - 1):
            top -= 1  # some columns have no name
        elif (
            top and number[top].any() and len(grid.uneven.get(grid.rows[top - 1], [])) == len(numeric) - 1 > 1
        ):
            top -= 1  # names for all but the row labels
        _require_names(grid, top, number[top] & numeric, filled[top] & numeric)
    elif header in grid.rows:
        top = int(np.searchsorted(grid.rows, header))
    else:
        raise OptionError(f"header={header} names a row that is blank or past the end.")
    names = _names(grid, top)
    keep = np.arange(len(grid.rows)) > top

    def leave_out(positions: np.ndarray, reason: str) -> None:
        if len(positions):
            keep[positions] = False
            notes.append(
                f"Left out {rows_named(grid.rows[positions])} ({shown(grid.row(positions[0]))}): {reason}."
            )

    leave_out(np.arange(top), "above the header")
    if is_first and top + 2 < len(keep) and _holds_units(grid, top + 1, numeric):
        leave_out(np.array([top + 1]), "units, not data")
    if is_last:
        leave_out(_footnotes(grid, filled, top, numeric), "text below the table")
    repeated = keep.copy()
    for cells, name in zip(grid.columns, grid.row(top), strict=True):
        if not (repeated := repeated & np.asarray(pc.equal(cells, name))).any():
            break
    leave_out(np.flatnonzero(repeated), "the header again")
    body = grid.take(keep)
    if not len(body.rows):
        raise DataError("It has no rows of data.")
    _require_even(body)
    return names, body


def _header_position(filled: np.ndarray, number: np.ndarray, numeric: np.ndarray) -> int:
    """The first row that spans the table, unless it only groups the names in a fuller row below it."""
    several = filled.sum(axis=1) > 1
    share = filled[several if several.sum() > 2 else ...].mean(axis=0)
    core = share >= share.max() / 2
    spans = filled[:, core]
    if core.sum() > 1 and (corner := ~spans[:, 0] & spans[:, 1:].all(axis=1)).any():
        spans[corner] = True  # the corner above row labels is often blank
    top = int(np.argmax(3 * spans.sum(axis=1) > 2 * core.sum()))
    count = filled.sum(axis=1)
    while top + 2 < len(count) and count[top + 1] > count[top]:
        if not (numeric.any() and filled[top + 1, numeric].all() and not number[top + 1].any()):
            break
        top += 1
    return top


def _past_preamble(grid: Grid, top: int, filled: np.ndarray, number: np.ndarray, numeric: np.ndarray) -> int:
    """Lines of settings can be as wide as the table. A blank row, or the end of comments, sets them apart."""
    with_numbers = np.flatnonzero(number[:, numeric].any(axis=1))
    names = int(with_numbers[0]) - 1 if len(with_numbers) else 0
    if names <= top or not filled[names].all() or read_numbers(pa.array(grid.row(names))).missing.any():
        return top
    above, own, below = grid.rows[names - 1 : names + 2]
    comments = all(grid.row(row)[0].startswith("# ") for row in range(names))
    return names if (own - above > 1 and below - own == 1) or comments else top


def _recurs(grid: Grid, row: int) -> np.ndarray:
    """For each cell of a row, whether it stands again in the rows that follow."""
    below = (cells.slice(row + 1, SAMPLE_ROWS).to_pylist() for cells in grid.columns)
    return np.array([bool(cell) and cell in later for cell, later in zip(grid.row(row), below, strict=True)])


def _is_data(grid: Grid, row: int, numbers: np.ndarray) -> bool:
    """Names can be numbers too, such as years or wavelengths, but then they are in order."""
    values = read_numbers(pa.array(grid.row(row))).point[numbers]
    steps = np.diff(values)
    if len(steps) and (steps > 0).all() and (values[0] >= 100 or (len(steps) > 1 and np.ptp(steps) == 0)):
        return False
    later = range(row + 1, min(row + SAMPLE_ROWS, len(grid.rows)))
    return bool(numbers.any() or (_recurs(grid, row).any() and grid.row(row) not in map(grid.row, later)))


def _names_half(filled: np.ndarray, number: np.ndarray, row: int) -> bool:
    """Whether a row has words over at least half the cells of the next. A title has one cell."""
    words = filled[row].sum()
    return bool(words > 1 and 2 * words >= filled[row + 1].sum() and not number[row].any())


def _require_names(grid: Grid, top: int, numbers: np.ndarray, filled: np.ndarray) -> None:
    cells = grid.row(top)
    names = [cell for cell, is_number in zip(cells, numbers, strict=True) if is_number]
    years = all(re.fullmatch(r"(19|20)\d\d", name) for name in names) and all(
        a < b for a, b in pairwise(names)
    )
    words = ~read_numbers(pa.array(cells)).missing & filled & ~numbers
    if years and len(names) == 1 and len(cells) > 1:
        # One year is a name, if the values below it are not years and the words beside it are not levels.
        below = read_numbers(grid.columns[int(numbers.argmax())].slice(top + 1, SAMPLE_ROWS)).point
        beside = [cell for cell, is_number in zip(cells, numbers, strict=True) if cell and not is_number]
        years = (
            bool(np.mean((below > 1000) & (below < 3000)) < 0.2)
            and bool(beside)
            and not _recurs(grid, top).any()
        )
    if names and not words.any() and not (years and len(cells) > 1):
        raise DataError(
            f"Row {grid.rows[top]} ({shown(cells)}) looks like data, not column names. Add a row of names "
            f"above it or, if these are the names, set header={grid.rows[top]}."
            + (
                " For one column with decimal commas, set sep=';'."
                if (grid.sep, len(cells)) == (",", 2)
                else ""
            )
        )


def _names(grid: Grid, top: int) -> list[str]:
    names, written = grid.row(top), grid.uneven.get(grid.rows[top])
    if written is not None:
        if len(written) == len(names) - 1 > 1 and not among(grid.columns[-1][top:], [""]).all():
            names = _over_row_labels(grid, top, written)
        elif any(written[len(names) :]) or (len(written) == 1 and len(names) > 1):
            raise _uneven_header(grid, top, written)
    return [" ".join(name.split()) for name in names]


def _over_row_labels(grid: Grid, top: int, written: list[str]) -> list[str]:
    """R's write.table gives row labels no name. Measurements in that place mean that a name was lost."""
    labels = grid.columns[0][top + 1 :]
    numbers = read_numbers(labels)
    values = numbers.point[numbers.found]
    if len(labels.unique()) < len(labels) or (values % 1 != 0).any() or (np.diff(values) < 0).any():
        raise _uneven_header(grid, top, written)
    return ["", *written]


def _uneven_header(grid: Grid, top: int, written: list[str]) -> DataError:
    return DataError(
        f"The header in row {grid.rows[top]} has {counted(len(written), 'name')}, but most rows have "
        f"{counted(len(grid.columns), 'cell')} when split at {grid.sep!r}. "
        "Give each column one name, or set sep."
    )


def _holds_units(grid: Grid, row: int, numeric: np.ndarray) -> bool:
    """Whether a row has words over the numbers, and nothing that could be a level or a measurement."""
    cells = grid.row(row)
    over_numbers = [cell for cell, is_numeric in zip(cells, numeric, strict=True) if is_numeric and cell]
    over_text = [cell for cell, is_numeric in zip(cells, numeric, strict=True) if not is_numeric]
    return (
        len(over_numbers) > 0
        and not any(re.match(r"\W*\d|(?i:\W*inf|na$|nan$)", cell) for cell in over_numbers)
        and all(map(UNIT_CELL.fullmatch, over_text))
        and (set(over_numbers) == {"-"} or not read_numbers(pa.array(over_numbers)).missing.all())
        and not (_recurs(grid, row) & numeric).any()
    )


def _footnotes(grid: Grid, filled: np.ndarray, top: int, numeric: np.ndarray) -> np.ndarray:
    """The last rows, as long as they hold only words in the first cell, or are lines of prose."""
    first = int(np.argmax(filled[top:].any(axis=0)))
    end = len(grid.rows)
    gaps = np.flatnonzero(np.diff(grid.rows[top + 2 :]) > 1) + top + 3
    # Blank rows set a footer apart only if they do not also divide the table itself.
    apart = gaps[0] if len(gaps) and end - gaps[0] <= MOST_FOOTER_ROWS else end
    while end > top + 2 and filled[top].sum() > 1:
        cells = grid.row(end - 1)
        alone = filled[end - 1].sum() == 1 and not read_numbers(pa.array([cells[first]])).found[0]
        if alone and _is_label(cells[first], grid.columns[first][top + 1 :], filled[top + 1 :]):
            break
        marked = cells[first] and (alone or re.match(r"(?i)(source|notes?):", cells[first]))
        if not (marked or _is_prose(grid, end - 1, numeric, is_apart=end > apart)):
            break
        end -= 1
    return np.arange(end, len(grid.rows))


def _is_prose(grid: Grid, row: int, numeric: np.ndarray, is_apart: bool) -> bool:
    """Whether a last row of several cells is a remark. Without a blank row above it, it must read as one."""
    written = grid.uneven.get(grid.rows[row])
    cells = grid.row(row)
    wordy = len(re.findall(r"[^\W\d]{2,}", " ".join(cells[:3]))) > 3
    if not numeric.any() or not (is_apart or wordy):
        return False
    over_numbers = pa.array([cell for cell in compress(cells, numeric) if cell], pa.string())
    measured = matches(over_numbers, r".{0,8}\d.{0,8}") | read_numbers(over_numbers).missing
    if measured.any() and not (is_apart and wordy and written):
        return False
    levels = (
        cell and among(column[:row], [cell]).any() for cell, column in zip(cells, grid.columns, strict=True)
    )
    has_phrase = bool(matches(over_numbers, r".*\pL.* .*").any())
    return not any(levels) and (is_apart or has_phrase or (bool(written) and len(over_numbers) > 0))


def _is_label(cell: str, column: pa.Array, filled: np.ndarray) -> bool:
    """Whether a cell alone in its row is an observation without measurements: a level, a code, or missing."""
    is_code = re.fullmatch(r"[^\W\d]+[-_]?\d+", cell) is not None
    return is_code or cell in MISSING[1:] or bool((filled[among(column, [cell])].sum(axis=1) > 1).any())


def _require_even(body: Grid) -> None:
    for row in body.rows[np.isin(body.rows, list(body.uneven))][:1]:
        cells = body.uneven[row]
        raise DataError(
            f"Row {row} ({shown(cells)}) has {counted(len(cells), 'cell')} where most rows have "
            f"{len(body.columns)}, when split at {body.sep!r}. Put quotes around a value that holds "
            f"{body.sep!r}, leave an empty cell for a missing one, or set sep."
        )
