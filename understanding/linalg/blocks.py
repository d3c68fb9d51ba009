"""A regression as blocks of rows. Solvers see only sums over blocks, so the rows may be anywhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints, add
from understanding.cores import in_threads, runs
from understanding.linalg.matrix import Dense, DesignMatrix

# Sums run over a fixed number of shares, so that rounding does not depend on the number of cores.
_SHARES = 8
SAMPLE_STEP = 10
# Fewer rows than these are fitted at once. Merging pays if a row has so many copies on average.
_MANY_ROWS, _MANY_COPIES = 30_000, 4
# Of the weights by fold, in each repeat. It keeps them near the size of the held-out predictions.
_MOST_CELLS_A_ROW = 3


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of the design, with their response. `folds` is repeats by rows.

    `offset` is the mean's. `shifts` are those of a family's other inputs, each with its position among them.
    """

    matrix: DesignMatrix
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    folds: Ints | None = None
    shifts: tuple[tuple[int, Floats], ...] = ()

    @property
    def unit_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def eta(self, coefficients: Floats) -> Floats:
        """The linear predictor, for one vector of coefficients or for a batch of them."""
        eta = self.matrix.times(coefficients)
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)

    def weigh(self, values: Any) -> Floats:
        return values if self.weights is None else values * self.weights

    def take(self, rows: Any) -> Block:
        """Some rows, by a slice, a mask or positions."""
        optional = [
            None if part is None else part[..., rows] for part in (self.weights, self.offset, self.folds)
        ]
        shifts = tuple((position, shift[rows]) for position, shift in self.shifts)
        return Block(self.matrix.take(rows), self.y[rows], *optional, shifts=shifts)  # type: ignore[arg-type,misc]

    def above(self, *others: Block) -> Block:
        """Its rows, followed by those of other pieces of the same regression."""
        pieces = self, *others
        vectors = [(b.y, b.unit_weights, b.offset, b.folds, *dict(b.shifts).values()) for b in pieces]
        y, weights, offset, folds, *shifts = (
            None if all(part is None for part in each) else np.concatenate(each, axis=-1)
            for each in zip(*vectors, strict=True)
        )
        # A partition whose counts are all 1 has no weights, though another may.
        weights = None if all(block.weights is None for block in pieces) else weights
        matrix = self.matrix.above(*(block.matrix for block in others))
        return Block(matrix, y, weights, offset, folds, tuple(zip(dict(self.shifts), shifts, strict=True)))  # type: ignore[arg-type]

    def select(self, kept: Bools) -> Block:
        return replace(self, matrix=self.matrix.select(kept))


class Blocks(Protocol):
    @property
    def n(self) -> int: ...

    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        """Combine, in order, what `part` makes of each block."""

    def map(self, change: Callable[[Block], Block]) -> Blocks: ...

    def sample(self) -> Blocks | None:
        """About one row in `SAMPLE_STEP`, if there are many and those are much cheaper to fit."""

    def merged(self, by_fold: bool = False) -> Blocks | None:
        """The distinct rows, each with the weight of its copies, if those are much cheaper to fit.

        Rows are told apart by a hash, so this is fit only for finding a start. `by_fold`, the weights are repeats by
        folds by rows, and count only the copies that each fold trains on.
        """


@dataclass(frozen=True, eq=False)
class LocalBlocks:
    blocks: Sequence[Block]

    @classmethod
    def of(cls, whole: Block) -> LocalBlocks:
        pieces = runs(len(whole.y), whole.matrix.run_length)
        return cls([whole] if len(pieces) < 2 else [whole.take(rows) for rows in pieces])

    @classmethod
    def packed(cls, pieces: Sequence[Block]) -> LocalBlocks:
        """From pieces that may be short, each of which would cost a whole matrix of sums in every pass."""
        return cls.of(pieces[0].above(*pieces[1:])) if len(pieces) > 1 else cls(pieces)

    @classmethod
    def dense(
        cls, columns: Floats, y: Floats, weights: Floats | None = None, offset: Floats | None = None
    ) -> LocalBlocks:
        """From an array of columns by rows."""
        return cls.of(Block(Dense(columns), y, weights, offset))

    @property
    def n(self) -> int:
        return sum(len(block.y) for block in self.blocks)

    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        if len(self.blocks) == 1:
            return part(self.blocks[0])
        ends = np.unique(np.linspace(0, len(self.blocks), _SHARES + 1).astype(int))
        shares = [self.blocks[start:stop] for start, stop in pairwise(ends)]
        return reduce(combine, in_threads(lambda share: reduce(combine, map(part, share)), shares))

    def map(self, change: Callable[[Block], Block]) -> LocalBlocks:
        return LocalBlocks(in_threads(change, self.blocks))

    def sample(self) -> LocalBlocks | None:
        return LocalBlocks(self.blocks[::SAMPLE_STEP]) if len(self.blocks) >= 2 * SAMPLE_STEP else None

    def merged(self, by_fold: bool = False) -> LocalBlocks | None:
        if (n := self.n) < _MANY_ROWS or self.blocks[0].y.ndim > 1:
            return None
        # Among m random rows, a row with k copies in all has k m / n of them.
        rng, share = np.random.default_rng(0), 20 / np.sqrt(n)
        some = [rng.choice(len(b.y), int(share * len(b.y)), replace=False) for b in self.blocks]
        keys = np.concatenate([_keys(b.take(rows)) for b, rows in zip(self.blocks, some, strict=True)])
        if 2 * (len(keys) - len(np.unique(keys))) < _MANY_COPIES * share * len(keys):
            return None
        codes = pd.factorize(gathered(self, _keys))[0]
        if (count := codes.max() + 1) * 2 > n:
            return None
        own = gathered(self, lambda block: block.unit_weights)
        weights = np.bincount(codes, own)
        if by_fold:
            # A label of -1 is that of rows which are never held out.
            labels = gathered(self, lambda block: block.folds).astype(np.intp) + 1
            if (cells := (labels.max() + 1) * count) > _MOST_CELLS_A_ROW * n:
                return None
            held = np.array([np.bincount(each * count + codes, own, cells)[count:] for each in labels])
            weights = weights - held.reshape(len(labels), -1, count)
        # Codes are in the order of first appearance.
        firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(count))
        starts = np.cumsum([0, *(len(block.y) for block in self.blocks)])
        cuts = np.searchsorted(firsts, starts)
        return LocalBlocks.packed(
            [
                replace(block.take(firsts[first:last] - start), weights=weights[..., first:last])
                for block, start, (first, last) in zip(self.blocks, starts, pairwise(cuts), strict=False)
                if last > first
            ]
        )


def _keys(block: Block) -> Floats:
    """A number for each row that differs, but by accident, where the rows do."""
    keys = block.eta(np.cos(np.arange(1.0, block.matrix.width + 1) ** 2)) + np.e * block.y
    return sum((np.pi ** (position + 1) * shift for position, shift in block.shifts), keys)


def gathered(blocks: Blocks, values: Callable[[Block], Any]) -> Any:
    """A value for every row, along the last axis. For rows in memory only."""
    return np.concatenate(blocks.reduce(lambda block: [values(block)]), axis=-1)
