"""The negative binomial's theta by maximum likelihood, alternating with the coefficients as MASS's glm.nb does."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.distributions.families import NegativeBinomial
from understanding.linalg.conditioning import Basis
from understanding.solvers.objective import Block, Problem
from understanding.solvers.solver import Solution, solve

_ROUNDS = 100
_TOLERANCE = 1e-9
# Beyond this, the series below is exact to rounding, while the digamma function less a logarithm is not.
_LARGE = 500.0


def solve_with_theta(
    problem: Problem, basis: Basis, start: Floats | None = None, penalty: Floats | None = None
) -> tuple[Problem, Solution]:
    """`solve`, with any theta that the family leaves open estimated too. The problem returned holds it.

    Counts that vary no more than a Poisson's have their maximum at an infinite theta.
    """
    family = problem.family
    if not isinstance(family, NegativeBinomial) or family.theta is not None:
        return problem, solve(problem, basis, start, penalty)
    theta = np.inf
    for _ in range(_ROUNDS):
        problem = replace(problem, blocks=basis.blocks, family=replace(family, theta=theta))
        solution = solve(problem, basis, start, penalty)
        previous, theta = theta, _best_theta(problem, solution.beta, theta)
        if theta == previous or abs(theta - previous) < _TOLERANCE * min(theta, previous):
            return problem, solution
        start = None if solution.separation else solution.beta
    return problem, replace(solution, converged=False)


def theta_derivatives(y: Floats, mean: Floats, weights: Floats, theta: float) -> Floats:
    """The score and the observed information of theta, with the means fixed."""
    counts, positions = np.unique(y, return_inverse=True)
    totals, gaps = np.bincount(positions, weights), _digamma_gap(np.append(theta + counts, theta))
    first, second = (gaps[:, :-1] - gaps[:, -1:]) @ totals
    ratio = (y - mean) / (theta + mean)
    logs = np.where(ratio > -0.5, np.log1p(np.maximum(ratio, -0.5)), np.log((theta + y) / (theta + mean)))
    return np.array([first + weights @ (logs - ratio), -second - weights @ (ratio**2 / (theta + y))])


def _digamma_gap(x: Floats) -> Floats:
    """digamma(x) - log(x), and its derivative."""
    r = 1 / x
    series = [-r / 2 - r**2 / 12 + r**4 / 120, r**2 / 2 + r**3 / 6 - r**5 / 30]
    return np.where(x > _LARGE, series, [special.digamma(x) - np.log(x), special.zeta(2, x) - r])


def _best_theta(problem: Problem, beta: Floats, theta: float) -> float:
    """Newton's method on log(theta), kept within a bracket."""

    def moments(block: Block) -> Floats:
        mean = problem.link.inverse(block.eta(beta))
        return np.array([(block.y - mean) ** 2 - block.y, mean**2, block.y]) @ block.unit_weights

    def derivatives(theta: float, block: Block) -> Floats:
        return theta_derivatives(block.y, problem.link.inverse(block.eta(beta)), block.unit_weights, theta)

    surplus, squares, total = problem.blocks.reduce(moments)
    if np.isinf(theta):
        if surplus <= 1e-6 * total or not total:
            return np.inf
        theta = squares / surplus
    low, high, position = -np.inf, np.inf, np.log(theta)
    for _ in range(_ROUNDS):
        score, information = problem.blocks.reduce(partial(derivatives, theta))
        low, high = (position, high) if score > 0 else (low, position)
        curvature = theta * information - score
        step = np.clip(score / curvature, -2, 2) if curvature > 0 else 2 * np.sign(score)
        if abs(step) < _TOLERANCE / 10 or high - low < _TOLERANCE / 10:
            break
        position = position + step if low < position + step < high else (low + high) / 2
        theta = float(np.exp(position))
    return float(theta)
