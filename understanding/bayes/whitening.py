"""Coordinates in which the posterior is close to a standard normal at every value of the prior's scale.

A normal approximation of the likelihood gives each coordinate a precision and a pull. The sampler moves a standard
score about the mean that these imply under the current prior. That is the centred form of a hierarchical model where
the data are strong and the non-centred form where they are weak, so neither has a funnel. It changes the speed of
sampling only, never the distribution.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, require_memory
from understanding.bayes.groups import Groups
from understanding.bayes.guide import Guide, inverse_root
from understanding.bayes.laws import LAWS, Law, Scalars
from understanding.bayes.prior import Prior
from understanding.design import Design
from understanding.distributions.likelihood import Observed
from understanding.errors import DataError, listing
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import cross_products
from understanding.solvers.newton import maximise
from understanding.solvers.objective import Expansion, Objective
from understanding.solvers.solver import Solver

# With groups, each round takes only one of Newton's steps.
_ROUNDS, _GROUPED_ROUNDS = 6, 25


@dataclass(frozen=True, eq=False)
class Standardised:
    """A fit's rows on a column of ones, if there is an intercept, and the standardised columns.

    Coefficients are measured from their prior means, whose effect `offset` includes.
    """

    design: Design
    prior: Prior
    groups: Groups | None = None

    @property
    def law(self) -> Law:
        return LAWS[self.design.target.family.name]

    @cached_property
    def rows(self) -> Observed:
        return self.design.batch.observed

    @cached_property
    def columns(self) -> Floats:
        scaling = self.prior.scaling
        return np.vstack(
            [np.ones((int(scaling.intercept), self.design.n)), scaling.apply(self.design.matrix().T)]
        )

    @cached_property
    def offset(self) -> Floats:
        given = 0.0 if self.design.offset is None else self.design.offset
        return self.padded(self.prior.mean, 0) @ self.columns + given

    def padded(self, values: np.ndarray, intercept: float) -> np.ndarray:
        """Values for the slopes, with the intercept's before them."""
        return np.insert(values, 0, intercept) if self.prior.scaling.intercept else values

    @property
    def free(self) -> Bools:
        return self.padded(self.prior.free, True)

    def to_design(self, beta: Floats) -> Floats:
        first = int(self.prior.scaling.intercept)
        return self.prior.scaling.to_design(
            beta[..., :first].sum(axis=-1), beta[..., first:] + self.prior.mean
        )

    def mode(self, precision: Floats, at: Scalars, start: Floats) -> tuple[Floats, Floats]:
        """The posterior mode under these prior precisions, and the likelihood's information there."""
        stop = maximise(_AtScalars(self, at), start, Gram.of(np.diag(precision)), enough=1e-3)
        return stop.beta + np.nan_to_num(stop.step, posinf=0), stop.expansion.information.corner - np.diag(
            precision
        )

    def unpenalised_start(self) -> Floats:
        """The fit of the coefficients with flat priors. Unless it is finite, the posterior does not exist."""
        glm, free, start = self.law.glm, self.free, np.zeros(len(self.columns))
        if not free.any():
            return start
        solver = Solver.of(
            LocalBlocks.dense(self.columns[free], self.rows.y, self.design.weights, self.offset), glm, False
        )
        solution = solver.solve()
        if solution.separation:
            scaling = self.prior.scaling
            names = np.array(self.design.encoding.names)[~scaling.constant][free]
            raise DataError(
                f"The unpenalised coefficients ({listing(names)}) can fit some rows perfectly, so under a flat "
                "prior they have no posterior. Penalise those terms; counts must not all be 0."
            )
        start[free] = solver.basis.to_design @ solution.beta
        return start


@dataclass(frozen=True, eq=False)
class _AtScalars(Objective):
    """The likelihood of the coefficients, with the family's other parameters held."""

    problem: Standardised
    at: Scalars

    @cached_property
    def metric(self) -> Gram:
        """The columns are standardised."""
        return Gram.of(np.eye(len(self.problem.columns)) / self.at.get("sigma", 1.0) ** 2)

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        problem, law = self.problem, self.problem.law
        eta = beta @ problem.columns + problem.offset
        score, information = law.working(problem.rows, eta, self.at)
        deviance = -2 * float(law.log_density(problem.rows, eta, self.at).sum())
        return Expansion(
            deviance,
            problem.columns @ score,
            Gram.of(cross_products(problem.columns, information)),
            float(score @ score),
        )


class Whitening(NamedTuple):
    """The sampler's coordinates c, where beta = origin + c @ basis.

    At the `pilot` values, the likelihood gives c the `precision` and the `pull` (precision times mean). The prior's
    own precision adds to it where `adapts` is 1.
    """

    origin: Floats
    basis: Floats
    precision: Floats
    pull: Floats
    adapts: Floats
    pilot: dict[str, float]
    guide: Guide | None

    @classmethod
    def of(cls, problem: Standardised) -> Whitening:
        width, prior = len(problem.columns), problem.prior
        require_memory(8.0 * width**2, "The sampler's coordinates", "Use fewer columns.", copies=8)
        beta, information, strengths, pilot, guide = _pilot(problem)
        has_local = prior.shape != "normal"
        inner = ~problem.free if has_local else problem.padded(prior.shared, False)
        outer, hessian = ~inner, information + np.diag(strengths)
        spread = inverse_root(hessian[outer][:, outer])
        coupling = spread @ spread.T @ hessian[outer][:, inner]
        left = hessian[inner][:, inner] - hessian[inner][:, outer] @ coupling
        if has_local:
            # Each slope has a scale of its own, so the axes stay, and each gets its marginal precision.
            total, turn = 1 / (inverse_root(left) ** 2).sum(axis=1), np.eye(inner.sum())
        else:
            total, turn = np.linalg.eigh(left)
        basis, origin = np.zeros((width, width)), np.zeros(width)
        basis[np.ix_(outer, outer)], basis[np.ix_(inner, inner)] = spread.T, turn.T
        basis[np.ix_(inner, outer)] = -(coupling @ turn).T
        origin[outer] = beta[outer] + coupling @ beta[inner]
        precision, pull = np.ones(width), np.zeros(width)
        precision[inner] = np.maximum(total - strengths[inner], 0)
        pull[inner] = beta[inner] @ turn * total * (precision[inner] > 1e-9 * strengths[inner])
        return cls(origin, basis, precision, pull, inner.astype(float), pilot, guide)


def _pilot(problem: Standardised) -> tuple[Floats, Floats, Floats, dict[str, float], Guide | None]:
    """The mode, information and prior precisions at rough values of the other parameters, by MacKay's updates."""
    prior, law, n = problem.prior, problem.law, problem.design.n
    shared, own = problem.padded(prior.shared, False), problem.padded(prior.own, 0)
    beta, ratio = problem.unpenalised_start(), prior.typical_ratio
    eta, used = beta @ problem.columns + problem.offset, 0.0
    at = law.pilot(problem.rows, eta, n)
    guide = None if problem.groups is None else Guide.start(problem.groups, beta, eta)
    _require_sigma(problem, at, "The unpenalised terms")
    for rounds_left in reversed(range(_ROUNDS if guide is None else _GROUPED_ROUNDS)):
        scales = own + shared * prior.tau(np.array(at.get("sigma", 1.0)), np.array(ratio))
        strengths = np.where(problem.free, np.inf, scales) ** -2.0
        if guide is None:
            beta, information = problem.mode(strengths, at, beta)
            eta = beta @ problem.columns + problem.offset
        else:
            guide, information = guide.improved(law, problem.rows, at, problem.columns, strengths)
            beta, eta, used = guide.beta, guide.eta, guide.used
        if rounds_left:
            fitted = 1 - strengths * (inverse_root(information + np.diag(strengths)) ** 2).sum(axis=1)
            at = law.pilot(problem.rows, eta, max(n - used - fitted.sum(), 1))
            _require_sigma(problem, at, "The terms")
            # With the old sigma, a close fit's prior would swing between far too tight and far too wide.
            squares = shared @ beta**2 / at.get("sigma", 1.0) ** 2 + prior.typical_ratio**2
            ratio = float(np.sqrt(squares / (shared @ fitted + 1)))
    return beta, information, strengths, at | {"ratio": ratio}, guide


def _require_sigma(problem: Standardised, at: Scalars, terms: str) -> None:
    if at.get("sigma", np.inf) <= 1e-14 * np.abs(problem.rows.y).max():
        raise DataError(f"{terms} fit the response exactly, so sigma has no posterior.")
