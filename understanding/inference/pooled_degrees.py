"""`Degrees` without its pieces, which are the training rows in other coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.inference.degrees import Degrees
from understanding.linalg.root import Root

# Fourth moments take room in the fourth power of the columns.
MOST_EXACT = 32
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class PooledDegrees(Degrees):
    """Sums over the pieces. For a direction u, Satterthwaite's mean is u' `mean` u plus the rest, 1 - u' `held` u.

    Its variance is z' `fourth` z, with z the products u[i] u[j] for i <= j. Beyond `MOST_EXACT` columns
    u' `bound` u stands in, which is no smaller, and so gives fewer degrees of freedom.
    """

    light: float
    held: Floats
    mean: Floats
    fourth: Floats | None
    bound: Floats

    @classmethod
    def of(cls, degrees: Degrees) -> Degrees:
        pieces = degrees.pieces
        if isinstance(degrees, cls) or not len(pieces.values):
            return degrees
        (whole, own), rows = degrees._gains, pieces.rows
        held, mean = ((rows.T * pieces.copies * gain) @ rows for gain in (1, own))
        fourth, bound = None, np.empty((0, 0))
        if rows.shape[1] <= MOST_EXACT:
            fourth = _fourth_moments(degrees)
        else:
            largest = np.maximum.reduceat(whole * pieces.values, degrees._starts)
            largest = np.repeat(largest, np.diff(degrees._starts, append=len(rows)))
            bound = (rows.T * pieces.copies * own * largest) @ rows
        emptied = pieces.take(np.empty(0, dtype=np.intp))
        return cls(
            emptied,
            degrees.power,
            degrees.units,
            degrees.most,
            degrees.levels,
            degrees._light,
            held,
            mean,
            fourth,
            bound,
        )

    def _of_each(self, unit: Floats, is_exact: bool) -> Floats:
        rest = np.maximum(1 - np.vecdot(unit @ self.held, unit), 0)
        if self.fourth is None:
            variance = np.vecdot(unit @ self.bound, unit)
        else:
            variance, (first, second) = np.empty(len(unit)), np.triu_indices(unit.shape[1])
            for rows in runs(len(unit), _CELLS_AT_ONCE // max(len(first), 1)):
                products = unit[rows, first] * unit[rows, second]
                variance[rows] = np.vecdot(products @ self.fourth, products)
        return (np.vecdot(unit @ self.mean, unit) + rest) ** 2 / (variance + rest**2 / self.light)

    def of_all(self, combinations: Root) -> float:
        """The harmonic mean of each one's, as for a large factor."""
        return float(min(len(combinations) / np.mean(1 / self.of_each(combinations)), self.most))


def _fourth_moments(degrees: Degrees) -> Floats:
    """The variance of `Degrees._of_each`, as a quadratic form in the products of a direction's entries."""
    rows, copies, (whole_gain, own_gain) = degrees.pieces.rows, degrees._copies, degrees._gains
    width = rows.shape[1]
    squares = (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
    whole, own, root = (
        np.add.reduceat(squares * gain[:, None], degrees._starts)
        for gain in (whole_gain, own_gain, np.sqrt(whole_gain))
    )
    if degrees._light == np.inf and not len(degrees.levels):
        shared = ((root.T * copies) @ root).reshape([width] * 4).transpose(0, 2, 1, 3).reshape(width**2, -1)
        form = (whole.T * copies) @ (2 * own - whole) + shared.T @ shared
    else:
        form = (own.T * copies) @ whole
    first, second = np.triu_indices(width)
    fold, pairs = np.zeros((width**2, len(first))), np.arange(len(first))
    fold[first * width + second, pairs] = fold[second * width + first, pairs] = 1
    return fold.T @ form @ fold
