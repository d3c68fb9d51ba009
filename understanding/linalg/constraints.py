"""Linear constraints on parameters. Tests of terms, nested fits and hypotheses, and profiles, are all these."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from understanding.arrays import Floats
from understanding.linalg.root import Root


@dataclass(frozen=True, eq=False)
class Constraint:
    """``matrix @ beta == values``, in the solver's coordinates. The rows are independent."""

    matrix: Floats
    values: Floats

    @classmethod
    def zero(cls, matrix: Floats) -> Constraint:
        return cls(matrix, np.zeros(len(matrix)))

    @property
    def df(self) -> int:
        return len(self.matrix)

    def after(self, count: int) -> Constraint:
        """The same constraint, with so many further parameters in front."""
        return Constraint(np.pad(self.matrix, [(0, 0), (count, 0)]), self.values)

    def nearest(self, beta: Floats, root: Root) -> Floats:
        """The point that meets the constraint and is closest to `beta`, under this covariance."""
        axes, triangle = np.linalg.qr(root.of(self.matrix).toarray().T)
        # Where the covariance is nearly singular, the second round removes the first one's rounding.
        for _ in range(2):
            beta = beta - root.times(axes @ np.linalg.solve(triangle.T, self.matrix @ beta - self.values))
        return beta

    def tangential(self, gradient: Floats, scale: Floats) -> Floats:
        """The part of a gradient that the constraint does not balance. `scale` is each entry's natural size."""
        axes = np.linalg.qr((self.matrix / scale).T)[0]
        return gradient - scale * (axes @ (gradient / scale @ axes))


def complement(columns: Floats, tolerance: float = 1e-7) -> Floats:
    """Orthonormal rows that are orthogonal to all these columns, whose entries are of order 1."""
    if not columns.size:
        return np.eye(len(columns))
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=len(columns) > columns.shape[1])
    return vectors[:, int((sizes > tolerance).sum()) :].T
