"""Partitions as a source of rows. The design matrix is built afresh, a run at a time, in each pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NoReturn

import numpy as np

from understanding.arrays import Ints, add
from understanding.cores import RUN, runs
from understanding.data.columns import as_numbers
from understanding.data.dask_frames import needs_all_rows
from understanding.data.dataset import Dataset
from understanding.design.batch import Batch
from understanding.design.response import Target
from understanding.design.screen import PartitionedData
from understanding.design.weights import read_weights, require_whole_counts
from understanding.formula import Encoding
from understanding.linalg.blocks import SAMPLE_STEP, Block

_MATRIX_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class PartitionedSource:
    """The usable rows of `data`, under a coding that was agreed across all of them."""

    data: PartitionedData
    encoding: Encoding
    target: Target
    weights: str | None
    weight_unit: float = 1.0

    in_memory = False

    def whole(self) -> NoReturn:
        raise needs_all_rows("This")

    def batches(self, data: Dataset) -> list[Batch]:
        """Runs of some usable rows that are short enough for their matrices to be small."""
        layout = self.encoding.layout
        length = len(data) if layout.is_coded else max(RUN // 4, _MATRIX_CELLS // max(layout.width, 1))
        pieces = runs(len(data), length)
        return [
            self._on(data if len(pieces) == 1 else data.take(np.arange(len(data))[rows])) for rows in pieces
        ]

    def _on(self, data: Dataset) -> Batch:
        weights = read_weights(data, self.weights)
        response = self.target.read(data, weights)
        if weights is not None and self.target.weights_are == "counts":
            require_whole_counts(str(self.weights), weights, data)
        weights = None if weights is None else weights / self.weight_unit
        return Batch(data, self.encoding.apply(data), response, response.weighted(weights))

    def rescaled(self, weights: str) -> PartitionedSource:
        total = self.reduce(lambda rows: as_numbers(rows.data[weights], weights).sum())
        return replace(self, weight_unit=float(total) / self.data.n)

    def reduce[Part](
        self, part: Callable[[Batch], Part], combine: Callable[[Part, Part], Part] = add, step: int = 1
    ) -> Part:
        return self.data.reduce(lambda data: reduce(combine, map(part, self.batches(data))), combine, step)

    def blocks(self, folds: Ints | None = None) -> PartitionedBlocks:
        return PartitionedBlocks(self, folds)

    def folds_of(self, folds: Ints, batch: Batch) -> Ints:
        return folds[:, batch.data.units]


@dataclass(frozen=True, eq=False)
class PartitionedBlocks:
    """`changes` are applied to each block as it is built, so no changed copy is ever stored."""

    source: PartitionedSource
    folds: Ints | None
    changes: tuple[Callable[[Block], Block], ...] = ()
    step: int = 1

    @property
    def n(self) -> int:
        return self.source.data.n // self.step

    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        def of_batch(batch: Batch) -> Part:
            blocks = batch.blocks(
                None if self.folds is None else self.source.folds_of(self.folds, batch)
            ).blocks
            return reduce(combine, (part(self._changed(block)) for block in blocks))

        return self.source.reduce(of_batch, combine, self.step)

    def _changed(self, block: Block) -> Block:
        for change in self.changes:
            block = change(block)
        return block

    def map(self, change: Callable[[Block], Block]) -> PartitionedBlocks:
        return replace(self, changes=(*self.changes, change))

    def sample(self) -> PartitionedBlocks | None:
        """Every tenth partition: a tenth of the rows of each would still cost reading them all."""
        step = self.step * SAMPLE_STEP
        is_worthwhile = self.source.data.source.count >= step and self.source.data.n >= RUN * step
        return replace(self, step=step) if is_worthwhile else None

    def merged(self, by_fold: bool = False) -> None:
        return None
