"""`Degrees` without its pieces, which are the training rows in other coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.design.design import NeedsRows
from understanding.inference.degrees import Degrees
from understanding.linalg.root import Root

# Fourth moments take room in the fourth power of the columns.
MOST_EXACT = 32
_FEWEST_DRAWS, MOST_DRAWS = 16, 256
_CELLS_AT_ONCE, _MOST_CELLS, _MOST_WORK = 2_000_000, 4e6, 2e10


@dataclass(frozen=True, eq=False)
class PooledDegrees(Degrees):
    """Sums over the pieces. For a direction u, Satterthwaite's mean is u' `mean` u plus the rest, 1 - u' `held` u.

    Its variance is z' `fourth` z, with z the products u[i] u[j] for i <= j. Beyond `MOST_EXACT` columns there is no
    `fourth`, and the first of the `sketches` times the transpose of the last stands for it.
    """

    light: float
    held: Floats
    mean: Floats
    fourth: Floats | None
    sketches: tuple[Floats, ...]

    @classmethod
    def of(cls, degrees: Degrees) -> Degrees:
        pieces = degrees.pieces
        if isinstance(degrees, cls) or not len(pieces.values):
            return degrees
        is_narrow = pieces.rows.shape[1] <= MOST_EXACT
        kept = degrees.power, degrees.units, degrees.most, degrees.levels, degrees._light
        means = _pooled(degrees, pieces.copies), _pooled(degrees, pieces.copies * degrees._gains[1])
        variance = (_fourth_moments(degrees), ()) if is_narrow else (None, _sketches(degrees))
        return cls(pieces.take(np.empty(0, dtype=np.intp)), *kept, *means, *variance, axes=degrees.axes)

    def _of_each(self, unit: Floats, is_exact: bool) -> Floats:
        mean: Floats = np.vecdot(unit @ self.mean, unit)
        rest = np.maximum(1 - np.vecdot(unit @ self.held, unit), 0)
        variance, (first, second) = np.empty(len(unit)), np.triu_indices(unit.shape[1])
        for rows in runs(len(unit), max(_CELLS_AT_ONCE // max(len(first), 1), 1)):
            products = unit[rows, first] * unit[rows, second]
            if self.fourth is None:
                drawn = [products @ sketch for sketch in self.sketches]
                variance[rows] = np.abs(np.vecdot(drawn[0], drawn[-1]))
            else:
                variance[rows] = np.vecdot(products @ self.fourth, products)
        return (mean + rest) ** 2 / (variance + rest**2 / self.light)

    def of_all(self, combinations: Root) -> float:
        if len(combinations) > 1:
            raise NeedsRows("A joint test with these robust errors needs the training rows.")
        return float(self.of_each(combinations)[0])


def _pooled(degrees: Degrees, gains: Floats) -> Floats:
    return (degrees.pieces.rows.T * gains) @ degrees.pieces.rows


def _is_whole(degrees: Degrees) -> bool:
    """Whether the pieces hold every unit and column, so that the variance is exact and not a bound."""
    return degrees._light == np.inf and not len(degrees.levels)


def _sketches(degrees: Degrees) -> tuple[Floats, ...]:
    """Sums over the units with random signs, whose mean square is the variance (Alon, Matias and Szegedy, 1999).

    The signs of the heaviest units are orthogonal, which takes away most of the noise. What remains is covered by a
    margin, so that intervals err on the wide side.
    """
    from scipy.linalg import hadamard

    (size, width), (whole, own), copies = degrees.pieces.rows.shape, degrees._gains, degrees._copies
    affordable = min(_MOST_CELLS, _MOST_WORK / size) / width**2
    draws = 2 ** int(np.log2(np.clip(affordable, _FEWEST_DRAWS, MOST_DRAWS)))
    rng, sizes = np.random.default_rng(0), np.diff(degrees._starts, append=size)
    ranks = np.argsort(np.argsort(-np.maximum.reduceat(degrees.pieces.values, degrees._starts)))
    turned, (first, second) = rng.choice([-1.0, 1.0], len(copies)), np.triu_indices(width)

    def pooled(by_unit: Floats, gains: Floats) -> Floats:
        return _pooled(degrees, by_unit.repeat(sizes) * gains)

    def draw(pattern: Floats) -> list[Floats]:
        signs = pattern[ranks % draws] * turned
        if not _is_whole(degrees):
            sides = [np.sqrt(own * whole)] if size == len(copies) else [own, whole]
            return [pooled(signs * np.sqrt(copies), gains) for gains in sides]
        # a' B b, where the variance is the sum of the squares of B, and `signs` is a times b.
        a, of_copies = rng.choice([-1.0, 1.0], (2, len(copies)))
        left, right = (pooled(side * np.sqrt(copies), np.sqrt(whole)) for side in (a, a * signs))
        return [pooled(signs + of_copies * np.sqrt(np.maximum(copies - 1, 0)), whole) - left @ right]

    folded = [[(form + form.T)[first, second] for form in draw(pattern)] for pattern in hadamard(draws)]
    scale = np.where(first == second, 0.5, 1) * np.sqrt((1 + 2 / np.sqrt(draws)) / draws)
    return tuple((np.array(sketch) * scale).T for sketch in zip(*folded, strict=True))


def _fourth_moments(degrees: Degrees) -> Floats:
    """The variance of `Degrees._of_each`, as a quadratic form in the products of a direction's entries."""
    rows, copies, (whole_gain, own_gain) = degrees.pieces.rows, degrees._copies, degrees._gains
    width = rows.shape[1]
    squares = (rows[:, :, None] * rows[:, None]).reshape(len(rows), width**2)
    whole, own, root = (
        np.add.reduceat(squares * gain[:, None], degrees._starts)
        for gain in (whole_gain, own_gain, np.sqrt(whole_gain))
    )
    if _is_whole(degrees):
        shared = ((root.T * copies) @ root).reshape([width] * 4).swapaxes(1, 2).reshape([width**2] * 2)
        form = (whole.T * copies) @ (2 * own - whole) + shared.T @ shared
    else:
        form = (own.T * copies) @ whole
    first, second = np.triu_indices(width)
    fold, pairs = np.zeros((width**2, len(first))), np.arange(len(first))
    fold[first * width + second, pairs] = fold[second * width + first, pairs] = 1
    return fold.T @ form @ fold
