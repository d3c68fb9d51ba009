"""Transforms that learn from the training rows. Each returns what it has learnt, as plain data that can be called."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from patsy import mgcv_cubic_splines as cubic

from understanding.arrays import Floats, require_memory
from understanding.errors import require_whole

type Basis = Callable[[Floats], Floats]

MAX_COLUMNS = 1000


class Counted(np.ndarray):
    """Values that each stand for `counts` rows."""

    counts: Floats

    @classmethod
    def of(cls, values: Floats, counts: Floats) -> Floats:
        counted = values.view(cls)
        counted.counts = counts
        return counted


def _counted(x: Floats) -> tuple[Floats, Floats | None, int]:
    """The values, their counts if they have any, and the number of rows."""
    return (np.asarray(x), x.counts, round(x.counts.sum())) if isinstance(x, Counted) else (x, None, len(x))


@dataclass(frozen=True)
class Standardised:
    centre: float
    spread: float

    def __call__(self, x: Floats) -> Floats:
        return (x - self.centre) / self.spread


def standardize(x: Floats, center: bool = True, rescale: bool = True, ddof: int = 0) -> Standardised:
    """patsy's: the divisor is n."""
    x, counts, n = _counted(x)
    mean, spread = float(np.average(x, weights=counts)), 1.0
    if rescale and n > ddof:
        spread = float(np.sqrt(np.average((x - mean) ** 2, weights=counts) * n / (n - ddof)))
    return Standardised(mean if center else 0.0, spread or 1.0)


def center(x: Floats) -> Standardised:
    return standardize(x, rescale=False)


def scale(x: Floats, center: bool | float = True, scale: bool | float = True) -> Standardised:
    """R's: the root mean square about the centre, with divisor n - 1."""
    x, counts, n = _counted(x)
    centre = float(np.average(x, weights=counts) if center is True else center)
    spread = (
        np.sqrt(np.average((x - centre) ** 2, weights=counts) * n / max(n - 1, 1)) if scale is True else scale
    )
    return Standardised(centre, float(spread) or 1.0)


def poly(x: Floats, degree: int = 1, raw: bool = False) -> Basis:
    """R's orthogonal polynomials, by their three-term recurrence."""
    _require_size("degree", degree, 1, x)
    if raw:
        return Powers(degree)
    if degree >= (distinct := len(np.unique(x))):
        raise ValueError(f"degree {degree} needs more than {distinct} distinct values; lower the degree")
    x, counts, n = _counted(x)
    centre = np.average(x, weights=counts)
    steps: list[tuple[float, float]] = []
    previous, current, norm = np.zeros_like(x), np.full_like(x, n**-0.5), 0.0
    current *= 1 if counts is None else np.sqrt(counts)
    for _ in range(degree):
        shift = float((x - centre) @ current**2)
        following = (x - centre - shift) * current - norm * previous
        norm = float(np.linalg.norm(following))
        previous, current = current, following / norm
        steps.append((shift, norm))
    return Orthogonal(float(centre), n**-0.5, tuple(steps))


@dataclass(frozen=True)
class Powers:
    degree: int

    def __call__(self, x: Floats) -> Floats:
        return x[:, None] ** np.arange(1, self.degree + 1)


@dataclass(frozen=True)
class Orthogonal:
    """`first` is the constant polynomial, and `steps` the shift and norm of each later one."""

    centre: float
    first: float
    steps: tuple[tuple[float, float], ...]

    def __call__(self, x: Floats) -> Floats:
        columns, last_norm = [np.zeros_like(x), np.full_like(x, self.first)], 0.0
        for shift, norm in self.steps:
            columns.append(((x - self.centre - shift) * columns[-1] - last_norm * columns[-2]) / norm)
            last_norm = norm
        return np.array(columns[2:]).T


def bs(
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """B-splines with knots at quantiles. Beyond the boundary the end pieces continue, as in R."""
    _require_size("degree", degree, 0, x)
    every = _knots(x, df, knots, degree + include_intercept, degree, lower_bound, upper_bound)
    return BSplines(every, degree, not include_intercept)


def ns(
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """R's natural cubic splines, which are linear beyond the boundary."""
    from scipy.interpolate import BSpline

    every = _knots(x, df, knots, 1 + intercept, 3, lower_bound, upper_bound)
    ends = every[[0, -1]]
    # An inner knot on the boundary leaves a basis function that is zero everywhere.
    inside = np.array([every[k] < every[k + 4] for k in range(len(every) - 4)])
    trimmed = np.concatenate([[ends[0]] * 4, every[(every > ends[0]) & (every < ends[1])], [ends[1]] * 4])
    spline = BSpline(trimmed, np.eye(inside.sum())[:, int(not intercept) :], 3)
    natural = np.linalg.qr(spline(ends, 2).T, mode="complete").Q[:, 2:]
    return NaturalSplines(trimmed, spline.c @ natural)


@dataclass(frozen=True, eq=False)
class NaturalSplines:
    """Cubic B-splines on `knots` times `coefficients`, continued along their tangents beyond the ends."""

    knots: Floats
    coefficients: Floats

    def __call__(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        spline, ends = (
            BSpline.construct_fast(self.knots, np.ascontiguousarray(self.coefficients), 3),
            self.knots[[0, -1]],
        )
        within = np.clip(x, *ends)
        values, beyond = spline(within), np.flatnonzero(x != within)
        values[beyond] += (x - within)[beyond, None] * spline(ends, 1)[(x[beyond] > ends[0]).astype(int)]
        return values


def _knots(
    x: Floats, df: int | None, knots: Any, fixed: int, degree: int, lower: float | None, upper: float | None
) -> Floats:
    lower, upper = x.min() if lower is None else lower, x.max() if upper is None else upper
    if not lower < upper:
        raise ValueError("a spline needs at least two distinct values")
    if knots is None and df is not None:
        _require_size("df", df, fixed, x)
        # numpy's quantiles, without the overhead that would be a tenth of a small fold's fit.
        ordered, pieces = np.sort(x[(x >= lower) & (x <= upper)]), df - fixed + 1
        ranks = np.arange(1, pieces) / pieces * (len(ordered) - 1)
        knots = np.interp(ranks, np.arange(len(ordered)), ordered)
    inner = np.sort(np.atleast_1d(np.asarray([] if knots is None else knots, dtype=float)))
    # A given knot may lie beyond a training fold's range; its basis function is then aliased.
    return np.concatenate([[lower] * (degree + 1), np.clip(inner, lower, upper), [upper] * (degree + 1)])


@dataclass(frozen=True, eq=False)
class BSplines:
    knots: Floats
    degree: int
    drop_first: bool

    def __call__(self, x: Floats) -> Floats:
        knots, degree = self.knots, self.degree
        # De Boor's recurrence within each value's piece. scipy's would extrapolate an empty end piece as zero.
        first, last = (knots[1:] > knots[:-1]).nonzero()[0][[0, -1]]
        piece = first + knots[first + 1 : last + 1].searchsorted(x, side="right")
        near = knots.take(piece + np.arange(1 - degree, degree + 1)[:, None])
        values = np.zeros((degree + 1, len(x)))
        values[0] = 1
        for order in range(1, degree + 1):
            left, right = near[degree - order : degree], near[degree : degree + order]
            share = values[:order] / (right - left)
            values[:order] = (right - x) * share
            values[1 : order + 1] += (x - left) * share
        basis = np.zeros((len(knots) - degree - 1, len(x)))
        basis.ravel()[piece * len(x) + np.arange(-degree * len(x), len(x)).reshape(values.shape)] = values
        return basis[int(self.drop_first) :].T


def cubic_splines(cyclic: bool, x: Floats, df: int | None = None, *arguments: Any, **keywords: Any) -> Basis:
    """patsy's ``cr`` and ``cc``. Their state is lifted out, since patsy's objects refuse to be pickled."""
    if df is not None:
        _require_size("df", df, 1, x)
    spline = cubic.CC() if cyclic else cubic.CR()
    if df is not None and df > (distinct := len(np.unique(x))):
        raise ValueError(f"df={df} is more than its {distinct} distinct values; lower df")
    spline.memorize_chunk(x, df, *arguments, **keywords)
    spline.memorize_finish()
    return CubicRegression(spline._all_knots, spline._constraints, cyclic)


@dataclass(frozen=True, eq=False)
class CubicRegression:
    knots: Floats
    constraints: Floats | None
    cyclic: bool

    def __call__(self, x: Floats) -> Floats:
        return cubic._get_crs_dmatrix(x, self.knots, self.constraints, self.cyclic)


def _require_size(setting: str, value: int, least: int, x: Floats) -> None:
    require_whole(setting, value, least)
    if value > MAX_COLUMNS:
        raise ValueError(f"{setting} is {value:,}, and the limit is {MAX_COLUMNS:,}")
    require_memory(8.0 * len(x) * value, f"A basis with {setting}={value}", f"Lower {setting}.", copies=3)
