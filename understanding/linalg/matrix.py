"""The design matrix, as the few products that a solver needs of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.cores import RUN, runs
from understanding.linalg.gram import Gram
from understanding.linalg.root import Linear, Root, as_array

_FEW_COLUMNS, _MANY_TAKEN = 4, 2000
_CELLS_AT_ONCE = 2_000_000


class DesignMatrix(ABC):
    """X, of `n` rows by `width` columns. Vectors lie along the last axis, and any axes before it are a batch."""

    @property
    @abstractmethod
    def n(self) -> int: ...

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def times(self, coefficients: Floats) -> Floats:
        """X b, as a new array."""

    @abstractmethod
    def transposed_times(self, vectors: Floats) -> Floats:
        """X'v."""

    @abstractmethod
    def gram(self, weights: Floats | None = None) -> Gram:
        """X'WX. Weights may be negative."""

    @abstractmethod
    def take(self, rows: Any) -> DesignMatrix:
        """Some rows, by a slice, a mask or positions."""

    @abstractmethod
    def above(self, *others: Self) -> Self:
        """Its rows, followed by those of other pieces of the same design."""

    @abstractmethod
    def select(self, kept: Bools) -> DesignMatrix:
        """Some columns."""

    @abstractmethod
    def linear(self) -> Linear:
        """Rows by columns, for any other algebra: sparse where the matrix has codes."""

    @property
    def run_length(self) -> int:
        """How many rows are best worked on at a time."""
        return RUN

    def columns(self) -> Floats:
        """Every entry, columns by rows. It may be the matrix's own array."""
        return as_array(self.linear()).T

    def largest(self) -> Floats:
        """Each column's largest size."""
        return np.abs(self.columns()).max(axis=1, initial=0)

    def grams(self, weights: Floats, subsets: Bools) -> Gram:
        """`gram` for each subset of the rows, as a batch."""
        return Gram.stack([self.take(rows).gram(weights[rows]) for rows in map(np.flatnonzero, subsets)])

    def normal_equations(self, y: Floats, weights: Floats | None, subsets: Bools) -> tuple[Gram, Floats]:
        """X'WX and X'Wy for each subset of the rows, as batches. No weight is negative."""
        grams, products, weighted = [], [], y if weights is None else y * weights
        for rows in map(np.flatnonzero, subsets):
            own = self.take(rows)
            grams.append(own.gram(None if weights is None else weights[rows]))
            products.append(own.transposed_times(weighted[rows]))
        return Gram.stack(grams), np.array(products)

    def times_own(self, coefficients: Floats, owners: Ints) -> Floats:
        """Each row times the row of `coefficients` that `owners` gives it."""
        eta = np.zeros(self.n)
        for some in runs(len(coefficients), 20):
            rows = np.flatnonzero((owners >= some.start) & (owners < some.stop))
            part = self if len(rows) == self.n else self.take(rows)
            eta[rows] = part.times(coefficients[some])[owners[rows] - some.start, np.arange(len(rows))]
        return eta

    def variances(self, root: Root) -> Floats:
        """Of each row's X b, if b has this covariance."""
        pieces = runs(self.n, max(_CELLS_AT_ONCE // max(root.dense.shape[1], 1), 1))
        return np.concatenate(
            [np.empty(0), *(root.of(self.take(rows).linear()).variances() for rows in pieces)]
        )


@dataclass(frozen=True, eq=False)
class Dense(DesignMatrix):
    """`values` is columns by rows."""

    values: Floats

    @property
    def n(self) -> int:
        return self.values.shape[1]

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def run_length(self) -> int:
        """Of so few columns, a short run would cost less than the calls that it takes."""
        return 4 * RUN if self.width <= _FEW_COLUMNS else RUN

    def times(self, coefficients: Floats) -> Floats:
        if coefficients.ndim < 3:
            return coefficients @ self.values
        return (_as_rows(coefficients) @ self.values).reshape(*coefficients.shape[:-1], self.n)

    def transposed_times(self, vectors: Floats) -> Floats:
        if vectors.ndim < 3:
            return vectors @ self.values.T
        return (_as_rows(vectors) @ self.values.T).reshape(*vectors.shape[:-1], self.width)

    def gram(self, weights: Floats | None = None) -> Gram:
        return Gram.of(cross_products(self.values, weights))

    def take(self, rows: Any) -> Dense:
        if not (isinstance(rows, np.ndarray) and rows.dtype.kind == "i" and len(rows) >= _MANY_TAKEN):
            return Dense(self.values[:, rows])
        # Column by column stays in the cache, and keeps each column's values together.
        taken = np.empty((self.width, len(rows)), self.values.dtype)
        for column, out in zip(self.values, taken, strict=True):
            column.take(rows, out=out, mode="wrap")
        return Dense(taken)

    def above(self, *others: Self) -> Self:
        return replace(self, values=np.hstack([each.values for each in (self, *others)]))

    def select(self, kept: Bools) -> Dense:
        return Dense(self.values[kept])

    def linear(self) -> Floats:
        return self.values.T

    def grams(self, weights: Floats, subsets: Bools) -> Gram:
        if weights.min(initial=0) < 0:
            parts = [self.grams(np.maximum(-weights, 0), subsets) * -1.0]
            return parts[0] + self.grams(np.maximum(weights, 0), subsets) if weights.max() > 0 else parts[0]
        return Gram.of(_within(np.multiply(self.values.T, np.sqrt(weights)[:, None], order="C"), subsets))

    def normal_equations(self, y: Floats, weights: Floats | None, subsets: Bools) -> tuple[Gram, Floats]:
        rows = np.empty((self.n, self.width + 1))
        rows[:, :-1], rows[:, -1] = self.values.T, y
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        sums = _within(rows, subsets)
        return Gram.of(sums[:, :-1, :-1]), sums[:, -1, :-1]

    def times_own(self, coefficients: Floats, owners: Ints) -> Floats:
        if len(coefficients) <= 20:
            return (coefficients @ self.values).take(owners.astype(np.intp) * self.n + np.arange(self.n))
        return np.einsum("ij,ji->i", coefficients[owners], self.values)


@dataclass(frozen=True, eq=False)
class Mixed(DesignMatrix):
    """``inner @ mix``, never formed: rotated or standardised codes would no longer be codes."""

    inner: DesignMatrix
    mix: Linear

    @property
    def n(self) -> int:
        return self.inner.n

    @property
    def width(self) -> int:
        return self.mix.shape[1]

    @property
    def run_length(self) -> int:
        return self.inner.run_length

    def times(self, coefficients: Floats) -> Floats:
        return self.inner.times(_as_rows(coefficients) @ self.mix.T).reshape(*coefficients.shape[:-1], self.n)

    def transposed_times(self, vectors: Floats) -> Floats:
        return (self.inner.transposed_times(_as_rows(vectors)) @ self.mix).reshape(
            *vectors.shape[:-1], self.width
        )

    def gram(self, weights: Floats | None = None) -> Gram:
        return Gram.of(self.mix.T @ self.inner.gram(weights).toarray() @ self.mix)

    def take(self, rows: Any) -> Mixed:
        return Mixed(self.inner.take(rows), self.mix)

    def above(self, *others: Self) -> Self:
        return replace(self, inner=self.inner.above(*(each.inner for each in others)))

    def select(self, kept: Bools) -> Mixed:
        return Mixed(self.inner, self.mix[:, kept])

    def linear(self) -> Linear:
        return self.inner.linear() @ self.mix

    def variances(self, root: Root) -> Floats:
        return self.inner.variances(root.of(self.mix))


def cross_products(columns: Floats, weights: Floats | None = None) -> Floats:
    if weights is not None and weights.min(initial=0) < 0:
        return -cross_products(columns, -weights) if weights.max() <= 0 else (columns * weights) @ columns.T
    scaled = columns if weights is None else columns * np.sqrt(weights)
    return squared(scaled)


def squared(columns: Floats) -> Floats:
    """Cross-products. For few columns, a matrix product takes three times as long."""
    return np.vecdot(columns[:, None], columns) if len(columns) <= _FEW_COLUMNS else columns @ columns.T


def _within(rows: Floats, subsets: Bools) -> Floats:
    """The cross-products of each subset of the rows."""
    sums = np.empty((len(subsets), rows.shape[1], rows.shape[1]))
    for total, subset in zip(sums, subsets, strict=True):
        own = rows.compress(subset, axis=0)
        np.dot(own.T, own, out=total)
    return sums


def _as_rows(vectors: Floats) -> Floats:
    return vectors.reshape(int(np.prod(vectors.shape[:-1])), vectors.shape[-1])
