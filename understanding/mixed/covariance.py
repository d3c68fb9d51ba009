"""The covariance of the random effects, as lme4's theta: the free entries of a Cholesky factor for each term."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from understanding.arrays import Floats

# The algebra sees no standard deviation below this, so that the gradient in the covariance exists at the boundary.
LEAST = 1e-7
# A smaller one, beside the residual's, is zero: lme4's tolerance.
ZERO = 1e-4


@dataclass(frozen=True, eq=False)
class Covariance:
    """Over the slots of Z. Each grouping's end at one of the `stops`, and each block of correlated effects has `axes`.

    theta has no bounds. A variance of zero is then an ordinary minimum, which Newton's method reaches quickly.
    """

    stops: tuple[int, ...]
    axes: tuple[Floats, ...]

    @property
    def slots(self) -> int:
        return self.stops[-1]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise((0, *self.stops))]

    @cached_property
    def _entries(self) -> list[tuple[int, int, int]]:
        """The block, row and column of each entry of theta."""
        sizes = enumerate(axes.shape[1] for axes in self.axes)
        return [
            (b, row, column) for b, size in sizes for column in range(size) for row in range(column, size)
        ]

    def __len__(self) -> int:
        return len(self._entries)

    @cached_property
    def _basis(self) -> Floats:
        """The factor is linear in theta, with these matrices. A block's columns lie among its own slots."""
        basis = np.zeros((len(self), self.slots, self.slots))
        for matrix, (b, row, column) in zip(basis, self._entries, strict=True):
            matrix[:, np.flatnonzero(self.axes[b].any(axis=1))[column]] = self.axes[b][:, row]
        return basis

    @cached_property
    def on_diagonal(self) -> Floats:
        return np.array([row == column for _, row, column in self._entries], dtype=float)

    def factor(self, theta: Floats) -> Floats:
        return self._basis.T.dot(theta).T

    def matrix(self, theta: Floats) -> Floats:
        factor = self.factor(theta)
        return factor @ factor.T

    def root(self, theta: Floats) -> Floats:
        """Another factor, with orthogonal columns and a block for each grouping."""
        root = self.factor(theta)
        if len(self.stops) == self.slots:
            return np.diag(np.maximum(np.abs(root.diagonal()), LEAST))
        for span in self.spans:
            directions, sizes, _ = np.linalg.svd(root[span, span])
            root[span, span] = directions * np.maximum(sizes, LEAST)
        return root

    def in_matrix(self, root: Floats, gradient: Floats) -> Floats:
        """From a gradient in `root` to the gradient in the covariance itself."""
        found = np.zeros(root.shape)
        for span in self.spans:
            own = root[span, span]
            squares = np.vecdot(own.T, own.T)
            found[span, span] = (gradient[span, span] / squares) @ own.T / 2
        return (found + found.T) / 2

    def changes(self, theta: Floats) -> Floats:
        """The derivative of the covariance in each entry of theta."""
        half = self._basis @ self.factor(theta).T
        return half + half.transpose(0, 2, 1)

    def gradient(self, theta: Floats, in_matrix: Floats) -> Floats:
        return 2 * (self._basis * (in_matrix @ self.factor(theta))).sum(axis=(1, 2))

    def curvature(self, in_matrix: Floats) -> Floats:
        """The part of the Hessian that is due to the covariance being quadratic in theta."""
        return 2 * np.einsum("aij,bij->ab", self._basis, in_matrix @ self._basis)

    def aligned(self, matrix: Floats, least: float = 0.0) -> tuple[Covariance, Floats]:
        """The same structure on the principal axes of a covariance, and the theta that gives it.

        With the largest axis first, no small pivot leaves the later entries undetermined.
        """
        rotated, sizes = [], []
        for axes in self.axes:
            variances, directions = np.linalg.eigh(axes.T @ matrix @ axes)
            rotated.append(axes @ directions[:, ::-1])
            sizes += np.sqrt(np.maximum(variances[::-1], least**2)).tolist()
        theta = np.zeros(len(self))
        theta[self.on_diagonal == 1] = sizes
        return replace(self, axes=tuple(rotated)), theta

    def sizes(self, theta: Floats) -> Floats:
        """For each entry of an aligned theta, the standard deviation along its row's axis."""
        return np.array([abs(theta[self._entries.index((b, row, row))]) for b, row, _ in self._entries])

    def is_singular(self, theta: Floats) -> bool:
        """Of an aligned theta."""
        return bool((theta[self.on_diagonal == 1] < ZERO).any())

    def restricted(self, block: int, directions: Floats) -> Covariance:
        """With one block confined to the span of these columns, of which there may be none."""
        kept = [np.linalg.qr(directions)[0] * directions.any(axis=1)[:, None]] if directions.size else []
        return replace(self, axes=(*self.axes[:block], *kept, *self.axes[block + 1 :]))
