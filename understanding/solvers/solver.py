"""The one solver: IRLS with step halving. Least squares is the case with constant weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from understanding.arrays import Floats
from understanding.errors import FitError
from understanding.linalg.conditioning import Basis
from understanding.solvers.objective import Block, Problem, cross_products
from understanding.solvers.separation import Separation, find_separation

MAX_ITERATIONS = 200
_MAX_HALVINGS = 30
# The root mean square change in eta at which iteration stops. The step that met it is still taken.
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Solution:
    """`beta` and `hessian` (the expected information, with any penalty) are in the basis's coordinates."""

    beta: Floats
    hessian: Floats
    converged: bool = True
    separation: Separation | None = None

    def inverse_root(self) -> Floats:
        """A, with A A' the inverse of the Hessian, over the directions that have a finite estimate."""
        free = np.eye(len(self.beta)) if self.separation is None else self.separation.finite
        hessian = self.hessian if self.separation is None else free.T @ self.hessian @ free
        try:
            return free @ np.linalg.inv(np.linalg.cholesky(hessian)).T
        except np.linalg.LinAlgError:
            return np.full_like(free, np.nan)


def solve(
    problem: Problem, basis: Basis, start: Floats | None = None, penalty: Floats | None = None
) -> Solution:
    """Minimise deviance + beta' penalty beta over the basis's columns, from `start` if that is possible."""
    problem = problem.on(basis.blocks)
    if penalty is None:
        penalty = np.zeros_like(basis.gram)
    with np.errstate(all="ignore"):
        if problem.is_least_squares:
            return _least_squares(problem, basis.gram + penalty, penalty)
        return _iterate(problem, basis, start, penalty)


def gradient(problem: Problem, beta: Floats, block: Block) -> Floats:
    return block.columns @ block.weigh(problem.family.score(problem.link, block.y, block.eta(beta)))


def _least_squares(problem: Problem, hessian: Floats, penalty: Floats) -> Solution:
    beta = np.zeros(len(hessian))
    # The second step fits the first one's residuals, which removes its rounding.
    for _ in range(2):
        beta = beta + _newton(
            hessian, problem.blocks.reduce(partial(gradient, problem, beta)) - penalty @ beta
        )
    return Solution(beta, hessian)


def _newton(hessian: Floats, slope: Floats) -> Floats:
    scale = np.sqrt(np.diag(hessian))
    return np.linalg.solve(hessian / scale / scale[:, None], slope / scale) / scale


def curvature(problem: Problem, block: Block, eta: Floats) -> Floats:
    """Each row's weight in a Newton step. Off the canonical link, the expected information converges slowly."""
    family, link = problem.family, problem.link
    expected = family.information(link, eta)
    if link.name == family.canonical:
        return block.weigh(expected)
    nudge = 1e-5 if link.unitless else 1e-5 * np.abs(eta)
    observed = (family.score(link, block.y, eta - nudge) - family.score(link, block.y, eta + nudge)) / (
        2 * nudge
    )
    return block.weigh(np.fmax(observed, 1e-3 * expected))


def _expansion(problem: Problem, beta: Floats, block: Block) -> tuple[float, Floats, Floats]:
    family, link, eta = problem.family, problem.link, block.eta(beta)
    return (
        block.weigh(family.deviance_at(link, block.y, eta)).sum(),
        block.columns @ block.weigh(family.score(link, block.y, eta)),
        cross_products(block.columns, curvature(problem, block, eta)),
    )


def _information(problem: Problem, beta: Floats, block: Block) -> Floats:
    return cross_products(
        block.columns, block.weigh(problem.family.information(problem.link, block.eta(beta)))
    )


def _iterate(problem: Problem, basis: Basis, start: Floats | None, penalty: Floats) -> Solution:
    def expand(beta: Floats) -> tuple[float, Floats, Floats]:
        deviance, slope, hessian = problem.blocks.reduce(partial(_expansion, problem, beta))
        usable = np.isfinite(hessian).all() and np.isfinite(slope).all()
        objective = float(deviance + beta @ penalty @ beta) if usable else np.nan
        return objective, slope - penalty @ beta, hessian + penalty

    def finish(beta: Floats, converged: bool, separation: Separation | None = None) -> Solution:
        if problem.link.name == problem.family.canonical:
            return Solution(beta, hessian, converged, separation)
        return Solution(
            beta, problem.blocks.reduce(partial(_information, problem, beta)) + penalty, converged, separation
        )

    starts: list[Callable[[], Floats | None]] = [lambda: start]
    starts += [partial(guess, problem, basis, penalty) for guess in (_from_sample, _from_data, _from_mean)]
    for begin in starts:
        if (beta := _attempt(begin)) is not None:
            objective, slope, hessian = expand(beta)
            if np.isfinite(objective):
                break
    else:
        raise FitError(
            f"No coefficients give possible means for the {problem.family.name} family with the "
            f"{problem.link.name} link. Use its default link, {problem.family.links[0]!r}."
        )
    may_separate = problem.family.discrete and not penalty.any()
    nothing_gained = 1e-9 * basis.total_weight / basis.n * max(1, basis.n / 1e5)
    rounding = 1e-13 * basis.total_weight * problem.family.discrete
    for _ in range(MAX_ITERATIONS):
        # The damping keeps the step defined where rows fitted perfectly leave a direction no weight.
        damping = 1e-14 * np.max(np.diag(hessian) / np.diag(basis.gram), initial=1e-200)
        step = _newton(hessian + damping * basis.gram, slope)
        gain = float(step @ slope)
        is_flat = may_separate and gain < nothing_gained and _has_a_flat_direction(hessian, basis)
        if is_flat and (separation := find_separation(problem, basis, beta, step)):
            return finish(beta, True, separation)
        if basis.size(step) <= _TOLERANCE * max(basis.size(beta), problem.link.unitless):
            return finish(beta + step, True)
        for _ in range(_MAX_HALVINGS):
            trial = expand(beta + step)
            if trial[0] <= objective + 1e-11 * abs(objective) + rounding:
                break
            step = step / 2
        else:
            return finish(beta, gain <= 1e-10 * abs(objective))
        beta, (objective, slope, hessian) = beta + step, trial
    return finish(beta, False)


def _has_a_flat_direction(hessian: Floats, basis: Basis) -> bool:
    """Whether some direction has next to no information, as one does whose maximum lies at infinity."""
    return bool(np.linalg.eigvalsh(basis.whitener @ hessian @ basis.whitener.T).min(initial=1) < 1e-6)


def _attempt(compute: Callable[[], Floats | None]) -> Floats | None:
    try:
        result = compute()
    except (np.linalg.LinAlgError, FitError):
        return None
    return result if result is not None and np.isfinite(result).all() else None


def _from_sample(problem: Problem, basis: Basis, penalty: Floats) -> Floats | None:
    """The fit to a tenth of many rows, lightly penalised since it may lack levels."""
    if (sample := problem.blocks.sample()) is None or not problem.link.unitless:
        return None
    ridge = penalty / 10 + basis.gram / basis.n * 0.1
    return _iterate(problem.on(sample), replace(basis, blocks=sample), None, ridge).beta


def _from_data(problem: Problem, basis: Basis, penalty: Floats) -> Floats:
    """One weighted least-squares step from means close to the data, as R starts."""

    def working(block: Block) -> tuple[Floats, Floats]:
        family, link = problem.family, problem.link
        eta = link.forward(family.start(block.y, block.unit_weights))
        weights = block.weigh(family.information(link, eta))
        linear = eta if block.offset is None else eta - block.offset
        target = weights * linear + block.weigh(family.score(link, block.y, eta))
        return cross_products(block.columns, weights), block.columns @ target

    hessian, target = problem.blocks.reduce(working)
    return _newton(hessian + penalty, target)


def _from_mean(problem: Problem, basis: Basis, penalty: Floats) -> Floats:
    """The coefficients that come closest to predicting the overall mean for every row."""

    def sums(block: Block) -> tuple[Floats, Floats, Floats]:
        weights = block.unit_weights
        shift = block.columns @ block.weigh(block.eta(np.zeros(basis.rank)))
        return weights @ problem.family.start(block.y, weights), block.columns @ weights, shift

    total, ones, shift = problem.blocks.reduce(sums)
    return _newton(basis.gram + penalty, problem.link.forward(total / basis.total_weight) * ones - shift)
