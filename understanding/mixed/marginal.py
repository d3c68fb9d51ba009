"""A mixed model's marginal likelihood as a function of its outer parameters, and the search for its maximum."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from understanding.arrays import Floats
from understanding.distributions.glm import GlmFamily
from understanding.distributions.likelihood import Observed
from understanding.linalg.matrix import DesignMatrix
from understanding.linalg.root import require_room
from understanding.mixed import kernels
from understanding.mixed.covariance import ZERO, Covariance
from understanding.mixed.sparse import Pattern, Penalised
from understanding.solvers.secant import SETTLED, Point, descend

# No search starts closer to a variance of zero, where the gradient vanishes.
_LEAST_START = 0.02
_RESTARTS, _LOOSEST, _NUDGE = 4, 1e-4, 1e-6
_ROUNDING, _ROUGHEST = 1e-14, 1e-3
# Up to so many entries of Z, and crossed effects, a maximum on the boundary is checked from other starts.
_CHEAP, _CHEAP_TAIL = 50_000, 500
# Up to so many, so is one within a few standard errors of it.
_FEW, _NEAR_ZERO = 2000, 3
# With effects so many times the noise, a binary group's likelihood is nearly a step, which the nodes resolve badly.
_STEP_LIKE, _STRETCHES = 4, (0.6, 0.8, 1.25, 1.6)


@dataclass(frozen=True, eq=False)
class Rows:
    """The training rows, in coordinates in which the columns of X, and those of each block of Z, are orthogonal.

    X is the `conditioned` runs of rows times `whitener`, and Z is `written_z` times `z_whitener`. `start` holds X's
    coefficients without any random effects, and `shape` any further parameter of the family.
    """

    family: GlmFamily
    observed: Observed
    offset: Floats
    conditioned: tuple[DesignMatrix, ...]
    whitener: Floats
    written_z: Floats
    z_whitener: Floats
    start: Floats
    shape: Floats

    @cached_property
    def z(self) -> Floats:
        return np.dot(self.written_z, self.z_whitener)

    @cached_property
    def cases(self) -> float:
        weights = self.observed.weights
        return float(weights.sum() if self.observed.counted else np.count_nonzero(weights))

    def runs(self, share: slice = slice(0, None)) -> Iterator[tuple[slice, Floats]]:
        """X, a run of rows at a time; or a share of those runs."""
        stop = sum(matrix.n for matrix in self.conditioned[: share.start])
        for matrix in self.conditioned[share]:
            yield slice(stop, stop := stop + matrix.n), (self.whitener.T @ matrix.linear().T).T

    def fixed(self) -> Floats:
        require_room(*(shape := (len(self.offset), len(self.start))))
        return np.concatenate([x for _, x in self.runs()], out=np.empty(shape))

    def times(self, beta: Floats) -> Floats:
        return np.concatenate([matrix.times(self.whitener @ beta) for matrix in self.conditioned])

    def observing(self, **changes: Floats) -> Rows:
        """With other `y` or `weights`."""
        return replace(self, observed=self.observed._replace(**changes))  # type: ignore[arg-type]

    def within(self, directions: Floats, origin: Floats | None = None) -> Rows:
        """With the coefficients confined to orthonormal directions, from an origin that is orthogonal to them."""
        offset = self.offset if origin is None else self.offset + self.times(origin)
        return replace(
            self, offset=offset, whitener=self.whitener @ directions, start=self.start @ directions
        )


@dataclass(frozen=True, eq=False)
class Marginal(ABC):
    """Its parameters are theta, and then any others that cannot be profiled out."""

    covariance: Covariance
    # Of the quadrature; one is exact for a linear model.
    nodes: int
    pattern: Pattern

    @abstractmethod
    def at(self, x: Floats) -> Evaluation: ...

    @abstractmethod
    def start(self) -> tuple[Floats, Floats]:
        """A rough covariance of the effects, and the other parameters."""

    @property
    def df_residual(self) -> float:
        """Behind the scale, if that is profiled out."""
        return np.inf

    def off_zero(self, others: Floats) -> Floats:
        """A start for the other parameters, moved off any point at which their gradient must vanish."""
        return others

    def by_likelihood(self) -> Self:
        """Without REML's restriction."""
        return self

    def moments(self, sums: Floats, squares: Floats, total: float, cases: float) -> Floats:
        """One-way analyses of variance of the residuals, a slot at a time, as a diagonal covariance."""
        pattern = self.pattern
        slot_of = np.empty(pattern.size, dtype=np.intp)
        slot_of[pattern.at] = np.arange(pattern.at.shape[1])
        present = squares > 1e-12
        between, groups, sizes = (
            np.bincount(slot_of[present], values[present], self.covariance.slots)
            for values in (sums**2 / np.where(present, squares, 1), np.ones(len(sums)), squares)
        )
        left, df_left = total - between.sum(), cases - groups.sum()
        noise = (
            left / df_left if left > 0 and df_left > 0 else max(total - between.max(), 1e-6 * total) / cases
        )
        return np.diag(np.maximum(between / (noise or 1) - groups, groups / 4) / np.maximum(sizes, 1e-12))


class Evaluation(ABC):
    """The model at the parameters `x`, with the effects at their conditional modes.

    Attributes
    ----------
    value : float
        Minus twice the log-likelihood.
    root : array
        The effects of Z's slots are `root` times `effects`.
    scale : float
        The variance of each of those `effects`: the residual variance if that is profiled out, and otherwise 1.
    fixed_root : array
        Of the inverse of X' V^-1 X, at a scale of 1.
    """

    model: Marginal
    x: Floats
    value: float
    family: GlmFamily
    dispersion: float
    scale: float
    shape: Floats
    beta: Floats
    root: Floats
    effects: Floats
    penalised: Penalised
    fixed_root: Floats

    @property
    @abstractmethod
    def gradient(self) -> Floats: ...

    @property
    @abstractmethod
    def information(self) -> Floats:
        """A rough Hessian of `value`."""

    @property
    @abstractmethod
    def shifts(self) -> Floats:
        """Effects by coefficients: how far each effect falls as a coefficient rises."""

    @property
    def is_resolved(self) -> bool:
        """Whether rounding leaves enough digits to tell one grouping's effects from another's."""
        return True

    @property
    def scale_gradient(self) -> Floats:
        """Of the logarithm of `scale`."""
        return np.zeros(len(self.x))

    @property
    def theta(self) -> Floats:
        return self.x[: len(self.model.covariance)]

    @property
    def others(self) -> Floats:
        return self.x[len(self.model.covariance) :]

    @property
    def matrix(self) -> Floats:
        """The covariance of Z's slots, at a scale of 1."""
        return self.model.covariance.matrix(self.theta)

    def working_variates(self, z: Floats, scores: Floats) -> Floats:
        """Rows by theta: the derivatives of V, times V^-1 times the residuals."""
        pattern = self.penalised.pattern
        changes = self.model.covariance.changes(self.theta)
        return kernels.bilinear(pattern.at, z, changes, pattern.gather(z, scores)[:, 0])


def inverse_root(gram: Floats) -> Floats:
    """An upper triangle R with R R' the inverse of `gram`; NaN if it has none."""
    if not gram.size:
        return gram
    factor, failed = lapack.dpotrf(gram)
    return np.full(gram.shape, np.nan) if failed else lapack.dtrtri(factor)[0]


class Optimum(NamedTuple):
    """Its model's covariance is on the principal axes of the estimate."""

    point: Evaluation
    converged: bool

    @property
    def start(self) -> tuple[Floats, Floats]:
        return self.point.matrix, self.point.others

    @property
    def is_singular(self) -> bool:
        return self.point.model.covariance.is_singular(self.point.theta)


def maximum(
    model: Marginal, start: tuple[Floats, Floats] | None = None, tolerance: float = SETTLED
) -> Optimum:
    """The likelihood can have a peak on the boundary and another inside, so one on or near the boundary is doubted."""
    best = _climb(model, *(start := start or model.start()), tolerance)
    is_cheap = model.pattern.at.size <= _CHEAP and model.pattern.tail <= _CHEAP_TAIL and tolerance <= SETTLED
    if best.converged and not is_cheap:
        return best
    if best.converged and not best.is_singular:
        starts = _on_boundary(best.point) + _stretched(best.point, start)
    else:
        rough, unit = model.start()[1], np.eye(model.covariance.slots)
        starts = [(unit, rough), (30 * unit, rough)]
        if best.converged and len(rough) and len(unit) > 1:
            starts.append((best.point.matrix + unit, best.point.others))
        if best.converged and best.point.theta.any():
            starts.append((0 * unit, rough))
    for matrix, others in starts:
        rival = best.point.value if best.converged else np.inf
        other = _climb(model, matrix, others, tolerance, rival)
        margin = 1e-6 if best.converged else -1e-6
        if other.point.value < np.nan_to_num(best.point.value, nan=np.inf) - margin:
            best = other
    return best


def _on_boundary(point: Evaluation) -> list[tuple[Floats, Floats]]:
    """Starts without one of several variances, for each that few rows leave near zero."""
    covariance, count = point.model.covariance, len(point.theta)
    if count < 2 or point.model.pattern.at.size > _FEW or not np.isfinite(point.information).all():
        return []
    variances = 2 * np.linalg.pinv(point.information, hermitian=True).diagonal()[:count]
    near = np.flatnonzero((covariance.on_diagonal == 1) & (point.theta**2 < _NEAR_ZERO**2 * variances))
    return [(covariance.matrix(point.theta * (np.arange(count) != k)), point.others) for k in near]


def _stretched(point: Evaluation, start: tuple[Floats, Floats]) -> list[tuple[Floats, Floats]]:
    """Starts along the ridge on which effects and coefficients grow together, where quadrature leaves ripples."""
    if point.model.nodes == 1 or point.family.outcome != "event" or (point.theta < _STEP_LIKE).all():
        return []
    # The first climb may have left the ridge for a ripple on its side.
    bases = (point.matrix, point.others), start
    return [(matrix * stretch**2, others * stretch) for matrix, others in bases for stretch in _STRETCHES]


class Differenced[P: Point]:
    """A point with the true Hessian, from differences of the gradient.

    Where the groups all but determine the response, the working model's is far too stiff, and the search crawls.
    """

    def __init__(self, at: Callable[[Floats], P], x: Floats) -> None:
        self.at, self.point = at, at(x)
        self.x, self.value = x, self.point.value

    @property
    def gradient(self) -> Floats:
        return self.point.gradient

    @cached_property
    def information(self) -> Floats:
        steps = np.diag(_NUDGE * (1 + np.abs(self.x)))
        moved = np.array([self.at(self.x + step).gradient for step in steps])
        hessian = (moved - self.gradient) / steps.diagonal()[:, None]
        return (hessian + hessian.T) / 2


def _climb(
    model: Marginal, matrix: Floats, others: Floats, tolerance: float, rival: float = np.inf
) -> Optimum:
    """A search that stalls is started again, unless it is still above a `rival` value."""
    (covariance, theta), others = model.covariance.aligned(matrix, _LEAST_START), model.off_zero(others)
    # With many groups a standard error is a small share of theta, and the last step gains more digits.
    tolerance = max(tolerance, min(SETTLED * (model.pattern.fewest_groups / 10) ** 2, _LOOSEST))
    for attempt in range(_RESTARTS):
        model = replace(model, covariance=covariance)
        at: Callable[[Floats], Point] = partial(Differenced, model.at) if attempt % 2 else model.at
        last, step, converged = descend(at, np.append(theta, others), tolerance, 30 + 2 * len(theta))
        reached, others = np.split(last.x + step, [len(theta)])
        covariance, theta = covariance.aligned(covariance.matrix(reached))
        if converged or last.value > rival:
            break
        # No line search can confirm a gain that is lost in the value's rounding, but the gradient still points the way.
        tolerance = max(tolerance, min(_ROUNDING * abs(last.value), _ROUGHEST))
    with np.errstate(all="ignore"):
        point = replace(model, covariance=covariance).at(np.append(theta * (theta >= ZERO), others))
    return Optimum(point, converged and bool(np.isfinite(point.value) and point.is_resolved))
