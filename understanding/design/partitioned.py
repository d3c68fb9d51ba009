"""A design whose rows stay in their partitions. Its matrix is built afresh, a run at a time, in each pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import RUN, runs
from understanding.data.absent import absent, needs_all_rows
from understanding.data.dataset import Dataset
from understanding.design.design import Design, read_weights
from understanding.solvers.objective import Block, add

if TYPE_CHECKING:
    from understanding.design.screen import PartitionedData

_MATRIX_CELLS = 2_000_000
_SAMPLE_STEP = 10


@dataclass(frozen=True, eq=False)
class PartitionedDesign(Design):
    """The coding, counts and notes are those of all rows. Each array with a value for every row is `Absent`."""

    data: PartitionedData  # type: ignore[assignment]
    weights_column: str | None

    in_memory: ClassVar[bool] = False

    @property
    def unit_weights(self) -> Floats:
        return absent(self.n)

    def matrix(self) -> Floats:
        raise needs_all_rows("This")

    def on(self, data: Dataset) -> Design:
        """An ordinary design on some usable rows, under the coding of all."""
        weights = read_weights(data, self.weights_column)
        response = self.target.read(data, weights)
        return Design(data, self.rows, self.encoding.apply(data), response, response.weighted(weights))

    def pieces(self, data: Dataset) -> list[Design]:
        """Designs on runs of the rows that are short enough for their matrices to be small."""
        length = max(RUN // 4, _MATRIX_CELLS // max(self.encoding.width, 1))
        if len(data) <= length:
            return [self.on(data)]
        return [self.on(data.take(np.arange(rows.start, rows.stop))) for rows in runs(len(data), length)]

    def reduce[Part](
        self, part: Callable[[Design], Part], combine: Callable[[Part, Part], Part] = add, step: int = 1
    ) -> Part:
        return self.data.reduce(lambda data: reduce(combine, map(part, self.pieces(data))), combine, step)

    def blocks(self, folds: Ints | None = None) -> PartitionedBlocks:
        """`folds` is repeats by buckets."""
        return PartitionedBlocks(self, folds)


@dataclass(frozen=True, eq=False)
class PartitionedBlocks:
    """`changes` are applied to each block as it is built, so no changed copy is ever stored."""

    design: PartitionedDesign
    folds: Ints | None
    changes: tuple[Callable[[Block], Block], ...] = ()
    step: int = 1

    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        def of_piece(piece: Design) -> Part:
            whole = piece.block(None if self.folds is None else self.folds[:, piece.data.units])
            return reduce(combine, (part(self._changed(whole.take(rows))) for rows in runs(piece.n)))

        return self.design.reduce(of_piece, combine, self.step)

    def _changed(self, block: Block) -> Block:
        for change in self.changes:
            block = change(block)
        return block

    def map(self, change: Callable[[Block], Block]) -> PartitionedBlocks:
        return replace(self, changes=(*self.changes, change))

    def sample(self) -> PartitionedBlocks | None:
        """Every tenth partition: a tenth of the rows of each would still cost reading them all."""
        step = self.step * _SAMPLE_STEP
        is_worthwhile = self.design.data.source.count >= step and self.design.n >= RUN * step
        return replace(self, step=step) if is_worthwhile else None
