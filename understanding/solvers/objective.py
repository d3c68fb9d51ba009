"""A regression as blocks of rows. Solvers see only sums over blocks, so the rows may be anywhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import in_threads, runs
from understanding.distributions.families import GlmFamily
from understanding.distributions.links import Link

# Sums run over a fixed number of shares, so that rounding does not depend on the number of cores.
_SHARES = 8
# A factor with this many levels leaves so few values that are not zero that sparse products win.
SPARSE_WIDTH = 150
_SPARSE_SHARE = 0.04


@dataclass(frozen=True, eq=False)
class Block:
    """`columns` is the transposed design, columns by rows. `folds` is repeats by rows."""

    columns: Floats
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    folds: Ints | None = None

    @property
    def unit_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def eta(self, coefficients: Floats) -> Floats:
        """The linear predictor, for one vector of coefficients or for each row of a matrix of them."""
        eta = coefficients @ self.columns
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)

    def weigh(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def take(self, rows: Any) -> Block:
        """Some rows, by a slice, a mask or positions."""
        optional = [
            None if part is None else part[..., rows] for part in (self.weights, self.offset, self.folds)
        ]
        return Block(self.columns[:, rows], self.y[rows], *optional)  # type: ignore[arg-type]


def cross_products(columns: Floats, weights: Floats | None = None) -> Floats:
    if (
        len(columns) >= SPARSE_WIDTH
        and columns.shape[1] >= 256
        and (columns[:, ::61] != 0).mean() < _SPARSE_SHARE
    ):
        return _sparse_cross_products(columns, weights)
    scaled = columns if weights is None else columns * np.sqrt(weights)
    return scaled @ scaled.T


def _sparse_cross_products(columns: Floats, weights: Floats | None) -> Floats:
    from scipy.sparse import csr_array

    column, row = np.divmod(np.flatnonzero(columns != 0), columns.shape[1])
    values = columns[column, row] if weights is None else columns[column, row] * np.sqrt(weights)[row]
    scaled = csr_array(
        (values, row, np.searchsorted(column, np.arange(len(columns) + 1))), shape=columns.shape
    )
    return (scaled @ scaled.T).toarray()


def add(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two tuples item by item."""
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


def largest(first: Floats, second: Floats) -> Floats:
    return np.maximum(first, second)


class Blocks(Protocol):
    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        """Combine, in order, what `part` makes of each block."""

    def map(self, change: Callable[[Block], Block]) -> Blocks: ...

    def sample(self) -> Blocks | None:
        """A small share of the rows that is much cheaper to fit, if there are many."""


@dataclass(frozen=True, eq=False)
class LocalBlocks:
    blocks: Sequence[Block]

    @classmethod
    def of(cls, whole: Block) -> LocalBlocks:
        return cls([whole.take(rows) for rows in runs(len(whole.y))])

    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        if len(self.blocks) == 1:
            return part(self.blocks[0])
        shares = [self.blocks[share] for share in runs(len(self.blocks), -(-len(self.blocks) // _SHARES))]
        return reduce(combine, in_threads(lambda share: reduce(combine, map(part, share)), shares))

    def map(self, change: Callable[[Block], Block]) -> LocalBlocks:
        return LocalBlocks(in_threads(change, self.blocks))

    def sample(self) -> LocalBlocks | None:
        return LocalBlocks(self.blocks[::10]) if len(self.blocks) >= 10 else None


@dataclass(frozen=True, eq=False)
class Problem:
    blocks: Blocks
    family: GlmFamily
    link: Link

    @classmethod
    def of(
        cls,
        matrix: Floats,
        y: Floats,
        family: GlmFamily,
        link: Link,
        weights: Floats | None = None,
        offset: Floats | None = None,
        folds: Ints | None = None,
    ) -> Problem:
        """From a matrix of rows by columns, best stored column by column."""
        return cls(LocalBlocks.of(Block(matrix.T, y, weights, offset, folds)), family, link)

    @property
    def is_least_squares(self) -> bool:
        """Whether the working weights are constant, so that one Newton step is exact."""
        return self.link.name == self.family.canonical == "identity"

    def on(self, blocks: Blocks) -> Problem:
        return replace(self, blocks=blocks)

    def deviance(self, beta: Floats) -> float:
        def part(block: Block) -> float:
            return block.weigh(self.family.deviance_at(self.link, block.y, block.eta(beta))).sum()

        return float(self.blocks.reduce(part))

    def eta(self, coefficients: Floats) -> Floats:
        return np.concatenate(self.blocks.reduce(lambda block: [block.eta(coefficients)]), axis=-1)
