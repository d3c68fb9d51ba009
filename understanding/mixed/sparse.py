"""The sparse Cholesky factor of Z'WZ + I.

A grouping comes first, then any in which it is nested: those columns eliminate without fill.
Crossed groupings are left in a dense square, as in MixedModels.jl.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from understanding.arrays import Floats, Ints, require_memory
from understanding.cores import runs
from understanding.mixed import kernels

_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The factor, laid out as `kernels` describes. It holds nothing of single rows."""

    entries: Floats
    starts: Ints
    below: Ints
    tail: int

    @property
    def size(self) -> int:
        return len(self.starts) - 1 + self.tail

    def square_of(self, entries: Floats) -> Floats:
        """A view of the dense part, as the lower triangle that LAPACK works on in place."""
        return entries[len(self.below) :].reshape(self.tail, self.tail).T

    @property
    def log_determinant(self) -> float:
        pivots, square = self.entries[self.starts[:-1]], self.square_of(self.entries)
        return float(np.log(pivots).sum() + 2 * np.log(square.diagonal()).sum())

    def solve(self, sides: Floats) -> Floats:
        """In place, for a matrix of effects by right-hand sides."""
        kernels.forward(sides, self.entries, self.starts, self.below)
        if self.tail and sides.size:
            sides[-self.tail :] = lapack.dpotrs(self.square_of(self.entries), sides[-self.tail :], lower=1)[0]
        kernels.backward(sides, self.entries, self.starts, self.below)
        return sides

    @cached_property
    def inverse(self) -> Floats:
        """The entries of the inverse on the factor's own pattern."""
        inverse = np.zeros(len(self.entries))
        if self.tail:
            square = self.square_of(inverse)
            square[:] = self.square_of(self.entries)
            lapack.dpotri(square, lower=1, overwrite_c=1)
        kernels.invert(inverse, self.entries, self.starts, self.below, self.tail)
        return inverse

    def inverse_at(self, first: Ints, second: Ints) -> Floats:
        """Entries on the pattern, with first <= second."""
        count = len(self.starts) - 1
        keys = np.repeat(np.arange(count), np.diff(self.starts)) * self.size + self.below
        dense = len(self.below) + (first - count) * self.tail + second - count
        return self.inverse[np.where(first < count, np.searchsorted(keys, first * self.size + second), dense)]

    def quadratic_forms(self, at: Ints, z: Floats) -> Floats:
        """z' inverse z for rows with any combination of groups, even one that never occurred together."""
        from scipy.sparse import csr_array

        count, (n, slots) = len(self.starts) - 1, z.shape
        shares = -self.entries[: len(self.below)]
        shares[self.starts[:-1]] = 0
        step = csr_array((shares, self.below, np.pad(self.starts, (0, self.tail), "edge")), (self.size,) * 2)
        square = np.tril(self.square_of(self.inverse))
        square += np.tril(square, -1).T
        forms = np.empty(n)
        for rows in runs(n, _CELLS_AT_ONCE // (self.tail + slots)):
            length = rows.stop - rows.start
            term = csr_array(
                (z[rows].flatten(), at[rows].flatten(), np.arange(length + 1) * slots), (length, self.size)
            )
            # The factor less its diagonal is nilpotent, so its inverse is a finite series.
            solved = term
            while (term := term @ step).nnz:
                solved = solved + term
            head, rest = solved[:, :count], solved[:, count:]
            forms[rows] = (head * head) @ (1 / self.entries[self.starts[:-1]])
            if self.tail:
                forms[rows] += np.vecdot(rest @ square, rest.toarray())
        return forms


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which effects each row has (`at`), and where their products lie in the matrix (`places`)."""

    at: Ints
    places: Ints
    starts: Ints
    below: Ints
    size: int

    @classmethod
    def of(cls, at: Ints, size: int, nested_slots: int, nested_effects: int) -> Pattern:
        """The first slots, which hold the first effects, are those that eliminate without fill."""
        tail, (first, second) = size - nested_effects, np.triu_indices(at.shape[1])
        require_memory(
            8.0 * (tail**2 + len(at) * len(first)),
            f"The {tail:,} random effects of the crossed groupings, beside the largest,",
            "Drop a grouping or its slopes, or make a large one a fixed effect with absorb().",
            copies=6,
        )
        sparse = int((first < nested_slots).sum())
        keys = at[:, first[:sparse]] * size + at[:, second[:sparse]]
        if (np.diff(keys.ravel()) > 0).all():  # as in the cells of one grouping
            keys, found = keys.ravel(), np.arange(keys.size).reshape(keys.shape)
        else:
            keys, found = np.unique(keys, return_inverse=True)
        places = np.empty((len(at), len(first)), dtype=np.intp)
        places[:, :sparse] = found
        rows, columns = (at[:, slots[sparse:]] - nested_effects for slots in (first, second))
        places[:, sparse:] = len(keys) + rows * tail + columns
        columns = keys // size
        starts = np.append(0, np.bincount(columns, minlength=nested_effects).cumsum())
        return cls(at, places, starts, keys - columns * size, size)

    @cached_property
    def fewest_groups(self) -> int:
        """Of any grouping, or more if it has several slots."""
        return min(int(np.ptp(column)) + 1 for column in self.at.T)

    @property
    def tail(self) -> int:
        """The effects that are factored as a dense block."""
        return self.size - len(self.starts) + 1

    def factor(self, z: Floats, weights: Floats) -> Cholesky:
        """If rounding leaves the matrix indefinite, the entries are NaN."""
        tail = self.tail
        found = Cholesky(np.zeros(len(self.below) + tail**2), self.starts, self.below, tail)
        found.entries[self.starts[:-1]] = found.entries[len(self.below) :: tail + 1] = 1
        kernels.assemble(found.entries, self.places, z, weights)
        kernels.eliminate(found.entries, self.starts, self.below, tail)
        if tail and lapack.dpotrf(found.square_of(found.entries), lower=1, clean=0, overwrite_a=1)[1]:
            found.entries[:] = np.nan
        return found

    def gather(self, z: Floats, weights: Floats, columns: Floats | None = None) -> Floats:
        """Z'W columns; by default Z'w, as one column."""
        columns = np.ones((len(z), 1)) if columns is None else columns
        return kernels.gather(self.at, z, weights, columns, self.size)

    def spread(self, z: Floats, effects: Floats) -> Floats:
        return kernels.spread(self.at, z, effects)


class Penalised:
    """Penalised weighted least squares on Z, whose columns have been scaled so that every effect has variance 1."""

    def __init__(self, pattern: Pattern, z: Floats, weights: Floats) -> None:
        self.pattern, self.z, self.weights = pattern, z, weights
        self.cholesky = pattern.factor(z, weights)

    def absorb(self, columns: Floats) -> Absorbed:
        effects = self.cholesky.solve(self.pattern.gather(self.z, self.weights, columns))
        left = self.pattern.spread(self.z, effects)
        return Absorbed(effects, np.subtract(columns, left, out=left), self.weights)

    @cached_property
    def solved_rows(self) -> Floats:
        """The inverse times each row of Z, in that row's own slots."""
        return kernels.on_rows(self.cholesky.inverse, self.pattern.places, self.z)

    @cached_property
    def variances(self) -> Floats:
        """Of each row's sum of effects, given the fixed coefficients."""
        return np.einsum("ij,ij->i", self.solved_rows, self.z)


@dataclass(frozen=True, eq=False)
class Absorbed:
    """Some columns as the `effects` that they give and what is `left` of them."""

    effects: Floats
    left: Floats
    weights: Floats

    def products(self, other: Absorbed, is_weighted: bool = True) -> Floats:
        """A' V^-1 B, for the rows' marginal covariance V. As a sum of squares it loses no digits."""
        weighted = other.left * self.weights[:, None] if is_weighted else other.left
        return self.left.T @ weighted + self.effects.T @ other.effects
