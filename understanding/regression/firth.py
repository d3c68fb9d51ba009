"""Firth's logit: the likelihood times Jeffreys' prior, whose maximum is finite even under separation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.tails import Test
from understanding.linalg.conditioning import Basis
from understanding.linalg.constraints import Constraint, Restricted
from understanding.regression.fit import GlmFit
from understanding.solvers import newton
from understanding.solvers.objective import Block, Problem, cross_products
from understanding.solvers.solver import Solution

# The penalty's exact curvature costs rows x columns^3. Beyond this, an approximation converges in more steps.
_EXACT_WORK = 2e8


def solve_firth(problem: Problem, basis: Basis) -> Solution:
    """The solution's Hessian is X'WX, which gives the standard errors of R's brglm2."""
    expand = partial(_expand, problem, basis.n * basis.rank**3 <= _EXACT_WORK)
    solution = newton.minimise(expand, np.zeros(basis.rank), 1e-18 * max(1, basis.total_weight / 1e3))
    return replace(solution, hessian=_information(problem, solution.beta))


def _information(problem: Problem, beta: Floats) -> Floats:
    return problem.blocks.reduce(
        lambda block: cross_products(block.columns, block.weigh(problem.link.slope(block.eta(beta))))
    )


def _expand(problem: Problem, exact: bool, beta: Floats) -> newton.Expansion:
    """The deviance less log det(X'WX), with its derivatives."""
    size = len(beta)
    try:
        root = np.linalg.cholesky(_information(problem, beta))
    except np.linalg.LinAlgError:
        return np.inf, np.zeros(size), np.eye(size)
    whitener = np.linalg.inv(root)

    def sums(block: Block) -> tuple[float, Floats, Floats, Floats]:
        eta = block.eta(beta)
        mean, variance = problem.link.inverse(eta), problem.link.slope(eta)
        rows = whitener @ block.columns * np.sqrt(block.weigh(variance))
        leverage, skew = (rows**2).sum(axis=0), block.columns * (0.5 - mean)
        bend = leverage * (3 * variance - 0.5 if exact else variance)
        return (
            block.weigh(problem.family.deviance_at(problem.link, block.y, eta)).sum(),
            block.columns @ block.weigh(block.y - mean) + skew @ leverage,
            block.columns * (block.weigh(variance) + bend) @ block.columns.T,
            np.array([(rows * along @ rows.T).ravel() for along in skew]) if exact else np.zeros((size, 1)),
        )

    deviance, slope, information, turns = problem.blocks.reduce(sums)
    return deviance - 2 * np.log(np.diag(root)).sum(), slope, information + 2 * turns @ turns.T


@dataclass(frozen=True, eq=False, repr=False)
class FirthFit(GlmFit):
    """`loglik` and `deviance` are unpenalised. Tests and profiles use the penalised likelihood, as R's logistf."""

    @property
    def penalized_loglik(self) -> float:
        """loglik + log det(X'WX) / 2."""
        conditioning = np.linalg.slogdet(self.to_design[~self.aliased])[1]
        return float(self.loglik + np.linalg.slogdet(self.solution.hessian)[1] / 2 - conditioning)

    @cached_property
    def _penalised_deviance(self) -> float:
        return float(self.deviance - np.linalg.slogdet(self.solution.hessian)[1])

    def restrict(self, constraint: Constraint) -> Restricted:
        beta, design = self.solution.beta, self.design
        problem = Problem.of(
            self.conditioned().T, design.y, self.family, self.link, design.weights, design.offset
        )
        expand = partial(_expand, problem, self.n * len(beta) ** 3 <= _EXACT_WORK)
        span = constraint.span(np.sqrt(np.diag(self.solution.hessian)))
        # The penalised likelihood can have several maxima, so both starts are followed.
        found = [
            newton.minimise_within(expand, span, [constraint.nearest(start, self.solver_root)], 1e-12)
            for start in (beta, 0 * beta)
        ]
        deviance, converged = min(found)
        return Restricted(deviance - self._penalised_deviance, converged)

    @property
    def overall_test(self) -> Test | None:
        from understanding.inference.anova import all_terms

        return all_terms(self)

    @property
    def problems(self) -> tuple[str, ...]:
        return (
            () if self.converged else ("The fit did not converge, so its numbers are not Firth's estimates.",)
        )
