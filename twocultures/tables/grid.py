"""A text file or a worksheet as a grid of text, before anything is known about header or types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from understanding.cores import in_threads

from .numbers import is_filled

SAMPLE_ROWS = 100
_ROWS_WORTH_THREADS = 20_000


@dataclass(frozen=True)
class Grid:
    """Trimmed cells by column. ``rows`` holds row numbers as a spreadsheet shows them."""

    columns: list[pa.Array]
    rows: np.ndarray
    sep: str | None = None
    uneven: dict[int, list[str]] = field(default_factory=dict)  # rows with another number of cells

    def take(self, keep: np.ndarray) -> "Grid":
        first, count = int(keep.argmax()), np.count_nonzero(keep)
        if count == len(keep):
            return self
        if keep[first : first + count].all():
            columns = [cells.slice(first, count) for cells in self.columns]
            return replace(self, columns=columns, rows=self.rows[first : first + count])
        mask = pa.array(keep)
        return replace(self, columns=[cells.filter(mask) for cells in self.columns], rows=self.rows[keep])

    @cached_property
    def sample(self) -> pa.Array:
        """The first rows of every column, end to end, so that one call can examine a wide table."""
        return pa.concat_arrays([cells.slice(0, SAMPLE_ROWS) for cells in self.columns])

    def row(self, position: int) -> list[str]:
        depth = min(len(self.rows), SAMPLE_ROWS)
        if (position := position % len(self.rows)) < depth:
            return self.sample[position::depth].to_pylist()
        return [cells[position].as_py() for cells in self.columns]

    def filled(self) -> np.ndarray:
        """Rows by columns: whether each cell holds anything."""
        return np.array([is_filled(cells) for cells in self.columns]).T


def by_column[Piece, Result](
    work: Callable[[Piece], Result], columns: Sequence[Piece], rows: int
) -> list[Result]:
    """Arrow and numpy release the interpreter, so long columns are worked on in threads."""
    return in_threads(work, columns) if rows > _ROWS_WORTH_THREADS else list(map(work, columns))


def trimmed(cells: pa.Array) -> pa.Array:
    codes = np.frombuffer(cells.buffers()[2] or b"", np.int8)
    # As signed bytes, everything that could be trimmed is a space or less.
    if codes.min(initial=127) > ord(" "):
        return cells
    return pc.utf8_trim(cells, " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff")
