"""A covariance as its square root. Variances as squared lengths keep digits that the covariance itself loses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from understanding.arrays import Floats, require_memory
from understanding.cores import RUN, runs

# An array, or one of scipy's sparse arrays. Code that takes one keeps to the operations that they share.
type Linear = Any


def as_array(matrix: Linear) -> Floats:
    if isinstance(matrix, np.ndarray):
        return matrix
    require_room(*matrix.shape)
    return matrix.toarray()


def shortened(rows: Floats) -> Floats:
    """At most a row for each column, with the same cross-products. Runs that fit the cache are factored first."""
    if len(rows) > RUN > 8 * rows.shape[1]:
        rows = np.vstack([np.linalg.qr(rows[run], "r") for run in runs(len(rows))])
    return np.linalg.qr(rows, "r") if len(rows) > rows.shape[1] else rows


def require_room(rows: int, columns: int, copies: float = 3) -> None:
    require_memory(
        8.0 * rows * columns,
        f"A full matrix of {rows:,} by {columns:,}",
        "A factor with many levels makes it so large: merge its rare levels, or leave it out.",
        copies,
    )


def squared_lengths(rows: Linear) -> Floats:
    return np.vecdot(rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Root:
    """A matrix R with covariance R R', which is ``[sparse, dense]``, or ``sparse + dense @ mixing``.

    The levels of a large factor are `sparse`, so that the root's size is not the square of their number.
    """

    dense: Floats
    sparse: Linear | None = None
    mixing: Floats | None = None

    @classmethod
    def stack(cls, roots: list[Root]) -> Root:
        """One above the other. None of them has mixing."""
        dense = np.vstack([root.dense for root in roots])
        if roots[0].sparse is None:
            return cls(dense)
        from scipy.sparse import vstack

        return cls(dense, vstack([root.sparse for root in roots], "csr"))

    @property
    def has_sparse_entries(self) -> bool:
        return self.sparse is not None and bool((self.sparse != 0).sum())

    def __len__(self) -> int:
        return len(self.dense)

    def __mul__(self, factor: float) -> Root:
        return replace(
            self, dense=self.dense * factor, sparse=None if self.sparse is None else self.sparse * factor
        )

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.dense.sum()))

    def of(self, combinations: Linear) -> Root:
        """The root for ``combinations @ x``."""
        sparse = None if self.sparse is None else combinations @ self.sparse
        return replace(self, dense=combinations @ self.dense, sparse=sparse)

    def take(self, rows: Any) -> Root:
        return replace(
            self, dense=self.dense[rows], sparse=None if self.sparse is None else self.sparse[rows]
        )

    def through(self, rows: Root) -> Root:
        """The root of R M R', where M is the cross-product of `rows`, which have this root's columns."""
        if rows.sparse is None:
            return Root(self.toarray() @ shortened(rows.dense).T)
        return Root(self.dense, self.sparse @ rows.sparse.T, rows.dense.T)

    def variances(self) -> Floats:
        if self.sparse is None:
            return squared_lengths(self.dense)
        if self.mixing is None:
            return squared_lengths(self.sparse) + squared_lengths(self.dense)
        shared = 2 * (self.sparse @ self.mixing.T) + self.dense @ (self.mixing @ self.mixing.T)
        return np.maximum(squared_lengths(self.sparse) + np.vecdot(shared, self.dense), 0)

    def std_errors(self) -> Floats:
        return np.sqrt(self.variances())

    def toarray(self) -> Floats:
        if self.sparse is None:
            return self.dense
        if self.mixing is None:
            return np.hstack([as_array(self.sparse), self.dense])
        return as_array(self.sparse) + self.dense @ self.mixing

    def times(self, vector: Floats) -> Floats:
        """R v."""
        if self.sparse is None:
            return self.dense @ vector
        if self.mixing is None:
            return self.sparse @ vector[: self.sparse.shape[1]] + self.dense @ vector[self.sparse.shape[1] :]
        return self.sparse @ vector + self.dense @ (self.mixing @ vector)

    def covariance_times(self, vector: Floats) -> Floats:
        """R R' v. For an inverse root, that solves the system."""
        if self.sparse is None:
            return self.dense @ (vector @ self.dense)
        return self.times(self.of(vector[None]).toarray()[0])
