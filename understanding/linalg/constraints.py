"""Linear constraints on parameters. Tests of terms, nested fits and hypotheses, and profiles, are all these."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats


class Restricted(NamedTuple):
    """How much worse the best fit is under a constraint, in deviance, and whether that fit converged."""

    excess: float
    converged: bool = True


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

    def span(self, scale: Floats) -> Floats:
        """The directions left free, orthonormal once each parameter is multiplied by its `scale`."""
        return np.linalg.qr((self.matrix / scale).T, "complete")[0][:, self.df :] / scale[:, None]

    def nearest(self, beta: Floats, root: Floats) -> Floats:
        """The point that meets the constraint and is closest to `beta`, under the covariance ``root @ root.T``."""
        axes, distances = self.whitened(beta, root)
        return beta - root @ (axes @ distances)

    def whitened(self, beta: Floats, root: Floats) -> tuple[Floats, Floats]:
        """The constrained directions where that covariance is the identity, and how far `beta` is along each."""
        axes, triangle = np.linalg.qr((self.matrix @ root).T)
        return axes, np.linalg.solve(triangle.T, self.matrix @ beta - self.values)


def complement(columns: Floats, tolerance: float = 1e-7) -> Floats:
    """Orthonormal rows that are orthogonal to all these columns, whose entries are of order 1."""
    if not columns.size:
        return np.eye(len(columns))
    vectors, sizes, _ = np.linalg.svd(columns)
    return vectors[:, int((sizes > tolerance).sum()) :].T
