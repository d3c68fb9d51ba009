"""Choose each smooth term's penalty by REML, on the quadratic that matches the likelihood at the current fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.linalg.conditioning import Basis
from understanding.solvers.negative_binomial import solve_with_theta
from understanding.solvers.objective import Block, Problem
from understanding.solvers.solver import Solution

_ROUNDS = 25
_NEWTON_STEPS = 60
_LONGEST_STEP = 3.0
# Penalties range over these logs, about the one that leaves a term's smoothest wiggle half its freedom.
_RANGE = (-22.0, 14.0)


@dataclass(frozen=True, eq=False)
class Penalties:
    """Each row of `rows` is a penalised combination of beta, and `owners` says whose penalty it takes."""

    rows: Floats
    owners: Ints

    def matrix(self, logs: Floats) -> Floats:
        return self.rows.T * np.exp(logs[self.owners]) @ self.rows

    @property
    def membership(self) -> Floats:
        return (self.owners == np.arange(self.owners.max() + 1)[:, None]).astype(float)


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The deviance near `beta`. `spare` is the residual count of REML, or 0 where the dispersion is known.

    `drift` is the slope in beta of the log determinant, through the working weights.
    """

    beta: Floats
    information: Floats
    slope: Floats
    squares: float
    spare: int
    drift: Floats

    def reml(self, penalties: Penalties, logs: Floats) -> tuple[float, Floats, Floats]:
        """Minus twice the restricted log-likelihood, with its gradient and Hessian in the log penalties."""
        penalty, member = penalties.matrix(logs), penalties.membership
        root = np.linalg.inv(np.linalg.cholesky(self.information + penalty))
        step = root.T @ (root @ (self.slope - penalty @ self.beta))
        rows = penalties.rows * np.exp(logs[penalties.owners] / 2)[:, None]
        wiggles, spread = rows @ (self.beta + step), rows @ root.T
        spread = spread @ spread.T
        deviance = float(self.squares - 2 * step @ self.slope + step @ self.information @ step)
        misfit = max(deviance, 1e-12 * self.squares) + float(wiggles @ wiggles)
        first, traces, ranks = member @ wiggles**2, member @ np.diag(spread), member.sum(axis=1)
        second = np.diag(first) - 2 * (member * wiggles) @ spread @ (member * wiggles).T
        if self.spare:
            second = self.spare * (second / misfit - np.outer(first, first) / misfit**2)
            misfit, first = self.spare * np.log(misfit), self.spare * first / misfit
        value = misfit - 2 * np.log(np.diag(root)).sum() - ranks @ logs + self.drift @ step
        first = first - member @ (wiggles * (rows @ (root.T @ (root @ self.drift))))
        return float(value), first + traces - ranks, second + np.diag(traces) - member @ spread**2 @ member.T


def smooth(
    problem: Problem, basis: Basis, penalties: Penalties, floor: Floats
) -> tuple[Problem, Solution, Floats]:
    """The fit and its log penalties. `floor` is a fixed penalty added to them."""
    centre = _centre(problem, basis, penalties)
    logs = centre - 3
    fitted, solution = solve_with_theta(problem, basis, None, penalties.matrix(logs) + floor)
    for turn in range(_ROUNDS):
        squares = fitted.blocks.reduce(partial(_pearson, fitted, solution.beta))
        if not solution.converged or not squares > 0:
            break
        spare = (basis.n - basis.rank + len(penalties.owners)) * fitted.family.estimates_dispersion
        information = solution.hessian - penalties.matrix(logs)
        drift = fitted.blocks.reduce(partial(_drift, fitted, solution.beta, solution.inverse_root()))
        slope = penalties.matrix(logs) @ solution.beta
        quadratic = _Quadratic(solution.beta, information, slope, squares, spare, drift)
        # REML can have a second peak at a straight line, so the first round also sets out from a rough fit.
        starts = [logs] if turn else [logs, centre - 10]
        gain, better = max(
            (_minimise(quadratic, penalties, s, logs, centre) for s in starts), key=lambda r: r[0]
        )
        if gain < 1e-7:
            break
        logs = better
        fitted, solution = solve_with_theta(problem, basis, solution.beta, penalties.matrix(logs) + floor)
    return fitted, solution, logs


def _centre(problem: Problem, basis: Basis, penalties: Penalties) -> Floats:
    def total(block: Block) -> float:
        return float(block.weigh(problem.family.start(block.y, block.unit_weights)).sum())

    mean = np.array([problem.blocks.reduce(total) / basis.total_weight])
    # A family whose variance has a shape still to be estimated is near enough to the Poisson here.
    variance = mean if problem.family.shapes else problem.family.variance(mean)
    typical = (problem.link.slope(problem.link.forward(mean)) ** 2 / variance)[0]
    whitened = penalties.rows @ basis.whitener.T
    smallest = [np.linalg.svd(whitened[member > 0], compute_uv=False)[-1] for member in penalties.membership]
    return np.log(typical / np.square(smallest))


def _drift(problem: Problem, beta: Floats, root: Floats, block: Block) -> Floats:
    if problem.is_least_squares:
        return np.zeros(len(beta))
    eta = block.eta(beta)
    nudge = 1e-4 if problem.link.unitless else 1e-4 * np.abs(eta)
    below, above = (problem.family.information(problem.link, eta + side * nudge) for side in (-1, 1))
    return block.columns @ block.weigh(
        (above - below) / (2 * nudge) * ((root.T @ block.columns) ** 2).sum(axis=0)
    )


def _pearson(problem: Problem, beta: Floats, block: Block) -> float:
    mean = problem.link.inverse(block.eta(beta))
    return float(block.weigh((block.y - mean) ** 2 / np.maximum(problem.family.variance(mean), 1e-300)).sum())


def _minimise(
    quadratic: _Quadratic, penalties: Penalties, logs: Floats, current: Floats, centre: Floats
) -> tuple[float, Floats]:
    """Newton's method from `logs`: how much better than `current` it gets, and where."""
    low, high = centre + _RANGE[0], centre + _RANGE[1]

    def reml(at: Floats) -> tuple[float, Floats, Floats]:
        try:
            return quadratic.reml(penalties, at)
        except np.linalg.LinAlgError:
            return np.inf, np.zeros(len(at)), np.eye(len(at))

    value, slope, bend = reml(logs)
    for _ in range(_NEWTON_STEPS):
        free = (np.abs(slope) > 1e-5) & ~((logs >= high) & (slope < 0)) & ~((logs <= low) & (slope > 0))
        if not free.any():
            break
        values, vectors = np.linalg.eigh(bend[np.ix_(free, free)])
        step = np.zeros(len(logs))
        step[free] = -vectors @ (slope[free] @ vectors / np.maximum(np.abs(values), 1e-7))
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        for _ in range(8):
            if (trial := reml(moved := np.clip(logs + step, low, high)))[0] < value:
                break
            step /= 3
        else:
            break
        logs, (value, slope, bend) = moved, trial
    return reml(current)[0] - value, logs
