"""A design matrix whose factors stay codes, so that a factor costs its rows and not its rows times its levels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.cores import RUN
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import Dense, DesignMatrix, cross_products
from understanding.linalg.root import Linear, Root

_NO_VALUES = np.empty((0, 0))
# Arrays of one layout, so that each kernel is compiled once.
_PLAIN: Any = ["C", "W"]
_MOST_CANCELLED = 1e6
# The products of more dense columns than these are quicker as a matrix product than row by row.
_FEW_NUMBERS = 20


@dataclass(frozen=True, eq=False)
class Coded(DesignMatrix):
    """The `dense` columns stand at `dense_at`. Each other term is a slot: one column that is not zero in each row.

    `codes`, rows by slots, gives that column, or `size` where the whole slot is zero. `values` gives the entry,
    unless all are 1. If the first slot is a large factor, `large` holds its columns.
    """

    dense: Floats
    dense_at: Ints
    codes: Ints
    values: Floats | None
    size: int
    large: range = range(0)

    @property
    def n(self) -> int:
        return len(self.codes)

    @property
    def width(self) -> int:
        return self.size

    @property
    def run_length(self) -> int:
        """A run's cross-products must not cost more to allocate than to fill."""
        return max(4 * RUN, self.size * (self.size - len(self.large)) // 4)

    @property
    def _entries(self) -> tuple[Ints, Floats]:
        return self.codes, _NO_VALUES if self.values is None else self.values

    def times(self, coefficients: Floats) -> Floats:
        from understanding.linalg.kernels import add_times

        padded = np.zeros((int(np.prod(coefficients.shape[:-1])), self.size + 1))
        padded[:, :-1] = coefficients.reshape(len(padded), self.size)
        eta = padded[:, self.dense_at] @ self.dense
        add_times(*self._entries, padded, eta)
        return eta.reshape(*coefficients.shape[:-1], self.n)

    def times_own(self, coefficients: Floats, owners: Ints) -> Floats:
        from understanding.linalg.kernels import add_own

        eta, padded = np.zeros(self.n), np.pad(coefficients, [(0, 0), (0, 1)])
        add_own(
            *self._entries,
            _plain(self.dense),
            self.dense_at,
            padded,
            owners.astype(np.intp),
            eta,
        )
        return eta

    def transposed_times(self, vectors: Floats) -> Floats:
        from understanding.linalg.kernels import add_transposed

        rows = _plain(vectors.reshape(int(np.prod(vectors.shape[:-1])), self.n))
        sums = np.zeros((len(rows), self.size + 1))
        sums[:, self.dense_at] = rows @ self.dense.T
        add_transposed(*self._entries, rows, sums)
        return sums[:, :-1].reshape(*vectors.shape[:-1], self.size)

    def gram(self, weights: Floats | None = None) -> Gram:
        from understanding.linalg.kernels import add_pairs

        others, place = self._places()
        table, squares = np.zeros((self.size + 1, len(others) + 1)), np.zeros(self.size + 1)
        add_pairs(*self._entries, _plain(self.dense), self._weights(weights), place, table, squares)
        gram, at = self._gram_of(table, squares, others, place), np.searchsorted(others, self.dense_at)
        gram.corner[np.ix_(at, at)] = cross_products(self.dense, weights)
        return gram

    def normal_equations(self, y: Floats, weights: Floats | None, subsets: Bools) -> tuple[Gram, Floats]:
        from understanding.linalg.kernels import add_pairs_within

        if len(self.dense) > _FEW_NUMBERS:
            return super().normal_equations(y, weights, subsets)
        (others, place), shape = self._places(), (len(subsets), self.size + 1)
        tables, squares = np.zeros((*shape, len(others) + 2)), np.zeros(shape)
        numbers = _plain(self.dense), self.dense_at, _plain(y), self._weights(weights)
        add_pairs_within(*self._entries, *numbers, np.require(subsets, bool, _PLAIN), place, tables, squares)
        return self._gram_of(tables[..., 1:], squares, others, place), tables[:, :-1, 0]

    def _weights(self, weights: Floats | None) -> Floats:
        return np.ones(self.n) if weights is None else _plain(weights)

    def _places(self) -> tuple[Ints, Ints]:
        """The columns outside a large factor; and each column's place in a row of the kernels' table."""
        large = slice(self.large.start, self.large.stop)
        others = np.delete(np.arange(self.size), large)
        is_small_code = np.ones(self.size, dtype=bool)
        is_small_code[large] = is_small_code[self.dense_at] = False
        place = np.full(self.size + 1, len(others), dtype=np.uint32)
        place[np.append(self.dense_at, np.flatnonzero(is_small_code))] = np.arange(len(others))
        return others, place

    def _gram_of(self, table: Floats, squares: Floats, others: Ints, place: Ints) -> Gram:
        large = slice(self.large.start, self.large.stop)
        half = table.take(others, axis=-2).take(place[others], axis=-1)
        corner = half + half.mT
        np.einsum("...ii->...i", corner)[:] += squares[..., others]
        return Gram(
            corner, table[..., large, :].take(place[others], axis=-1), squares[..., large], large.start
        )

    def keeps_digits_of(self, root: Root) -> bool:
        """Whether sums over the covariance itself can stand in for products with its root."""
        if root.sparse is not None:
            return False
        some = self.take(slice(None, None, max(self.n // 50, 1))).linear()
        return bool(
            ((abs(some) @ root.std_errors()) ** 2 <= _MOST_CANCELLED * root.of(some).variances()).all()
        )

    def variances(self, root: Root) -> Floats:
        from understanding.linalg.kernels import add_quadratic

        if self.n < self.size or not self.keeps_digits_of(root):
            return super().variances(root)
        padded, at = np.pad(root.dense @ root.dense.T, (0, 1)), self.dense_at
        variances = np.einsum("ji,ji->i", padded[np.ix_(at, at)] @ self.dense, self.dense)
        add_quadratic(*self._entries, _plain(self.dense), self.dense_at, padded, variances)
        return variances

    def take(self, rows: Any) -> Coded:
        values = None if self.values is None else _rows_of(self.values, rows)
        return replace(self, dense=self.dense[:, rows], codes=_rows_of(self.codes, rows), values=values)

    def above(self, *others: Self) -> Self:
        dense, codes, values = zip(*((m.dense, m.codes, m.values) for m in (self, *others)), strict=True)
        entries = None if self.values is None else np.vstack(values)
        return replace(self, dense=np.hstack(dense), codes=np.vstack(codes), values=entries)

    def select(self, kept: Bools) -> DesignMatrix:
        size, is_dense = int(kept.sum()), kept[self.dense_at]
        if is_dense.sum() == size:
            return Dense(self.dense[is_dense])
        before = np.append(0, np.cumsum(kept))
        moved = np.where(np.append(kept, False), before, size).astype(self.codes.dtype)
        large = range(before[self.large.start], before[self.large.stop])
        return Coded(
            self.dense[is_dense], before[self.dense_at[is_dense]], moved[self.codes], self.values, size, large
        )

    def linear(self) -> Linear:
        from scipy.sparse import csr_array

        columns = np.hstack([self.codes.astype(np.int64), np.broadcast_to(self.dense_at, self.dense.T.shape)])
        entries = np.hstack([np.ones(self.codes.shape) if self.values is None else self.values, self.dense.T])
        present = columns < self.size
        starts = np.append(0, np.cumsum(present.sum(axis=1)))
        return csr_array((entries[present], columns[present], starts), shape=(self.n, self.size))

    def largest(self) -> Floats:
        sizes = np.ones(self.size + 1) * (self.values is None)
        if self.values is not None:
            np.maximum.at(sizes, self.codes, np.abs(self.values))
        sizes[self.dense_at] = np.abs(self.dense).max(axis=1, initial=0)
        return sizes[:-1]


def _plain(array: Floats) -> Floats:
    return np.require(array, float, _PLAIN)


def _rows_of(table: Any, rows: Any) -> Any:
    if isinstance(rows, slice):
        return np.ascontiguousarray(table[rows])
    rows = np.asarray(rows)
    return table.compress(rows, axis=0) if rows.dtype == bool else table.take(rows, axis=0)
