"""`Degrees` without its pieces, which are the training rows in other coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.design.design import NeedsRows
from understanding.inference.degrees import Degrees
from understanding.linalg.root import Root
from understanding.tolerances import TINY

# Fourth moments take room in the fourth power of the columns.
MOST_EXACT = 32
_MOST_TRIED, _POINTS = 600, 24
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class PooledDegrees(Degrees):
    """Sums over the pieces. For a direction u, Satterthwaite's mean is u' `mean` u plus the rest, 1 - u' `held` u.

    Its variance is z' `fourth` z, with z the products u[i] u[j] for i <= j. Beyond `MOST_EXACT` columns there is no
    `fourth`. Then u' `mean` u is how much u rests on units of high leverage, and `curve` takes that to 1 / df: it is
    the upper quartile among the training rows that rest on them as much.
    """

    light: float
    held: Floats
    mean: Floats
    fourth: Floats | None
    curve: Floats

    @classmethod
    def of(cls, degrees: Degrees) -> Degrees:
        pieces = degrees.pieces
        if isinstance(degrees, cls) or not len(pieces.values):
            return degrees
        rows, nothing = pieces.rows, np.empty((0, 0))

        def pooled(gains: float | Floats) -> Floats:
            return (rows.T * pieces.copies * gains) @ rows

        sums: tuple[Floats, Floats, Floats | None, Floats]
        if rows.shape[1] <= MOST_EXACT:
            sums = pooled(1), pooled(degrees._gains[1]), _fourth_moments(degrees), nothing
        else:
            largest = np.maximum.reduceat(pieces.values, degrees._starts)
            weight = pooled(np.repeat(largest, np.diff(degrees._starts, append=len(rows))))
            sums = nothing, weight, None, _curve(degrees, weight)
        kept = degrees.power, degrees.units, degrees.most, degrees.levels, degrees._light
        return cls(pieces.take(np.empty(0, dtype=np.intp)), *kept, *sums, axes=degrees.axes)

    def _of_each(self, unit: Floats, is_exact: bool) -> Floats:
        mean: Floats = np.vecdot(unit @ self.mean, unit)
        if self.fourth is None:
            return 1 / np.interp(mean, self.curve[0], self.curve[1])
        rest = np.maximum(1 - np.vecdot(unit @ self.held, unit), 0)
        variance, (first, second) = np.empty(len(unit)), np.triu_indices(unit.shape[1])
        for rows in runs(len(unit), _CELLS_AT_ONCE // max(len(first), 1)):
            products = unit[rows, first] * unit[rows, second]
            variance[rows] = np.vecdot(products @ self.fourth, products)
        return (mean + rest) ** 2 / (variance + rest**2 / self.light)

    def of_all(self, combinations: Root) -> float:
        if len(combinations) > 1:
            raise NeedsRows("A joint test with these robust errors needs the training rows.")
        return float(self.of_each(combinations)[0])


def _curve(degrees: Degrees, weight: Floats) -> Floats:
    """Its points lie closer together among the heaviest rows, where the degrees of freedom change most."""
    rows = degrees.pieces.rows[np.argsort(-degrees.pieces.values)]
    rows = rows[np.unique(np.geomspace(1, len(rows), _MOST_TRIED).astype(int)) - 1]
    unit = rows / np.maximum(np.linalg.norm(rows, axis=1), TINY)[:, None]
    places, inverses = np.vecdot(unit @ weight, unit), 1 / degrees.of_each(Root(unit))
    bins = np.array_split(np.argsort(places), min(_POINTS, len(places)))
    points = [(np.median(places[some]), np.nanquantile(inverses[some], 0.75)) for some in bins]
    return np.array([(0, 1 / degrees.most), *points]).T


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
