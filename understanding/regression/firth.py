"""Firth's logit: the likelihood times Jeffreys' prior, whose maximum is finite even under separation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.account import Reference
from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.likelihood import Likelihood
from understanding.errors import NotOffered, OptionError
from understanding.inference.estimator import Estimator, Restricted
from understanding.inference.tested import TestedFit
from understanding.linalg.blocks import Block
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.solvers.newton import Stop, maximise
from understanding.solvers.objective import Deviance, Expansion, Objective
from understanding.solvers.solver import Solution, Solver

# The penalty's exact curvature costs rows x columns^3. Beyond this, an approximation converges in more steps.
# Where it is still going after many, as when all rows are separated, the exact one is worth much more work.
_EXACT_WORK, _WORK_TO_FINISH, _APPROXIMATE_STEPS = 2e8, 1e11, 50


class Firth(Estimator):
    """`loglik` and `deviance` are unpenalised. Tests and profiles use the penalised likelihood, as R's logistf."""

    name, label = "firth", "Firth's penalised likelihood"
    references = (
        Reference("Firth D", 1993, "Bias reduction of maximum likelihood estimates", "Biometrika 80, 27-38"),
    )

    def require_suits(self, family: Likelihood) -> None:
        super().require_suits(family)
        if family.link.name != "logit":
            raise OptionError(
                f"method='firth' removes bias only with the logit link, not {family.link.name!r}."
            )

    def solve(self, design: Design, solver: Solver) -> Solution:
        """The information is X'WX, which gives the standard errors of R's brglm2."""
        objective, zeros = _Penalised(solver.objective), np.zeros(solver.basis.rank)
        stop = objective.climb(zeros)
        beta, converged = stop.beta + stop.step, stop.is_maximum(objective.expand(zeros).deviance)
        point = solver.objective.expand(beta if converged else stop.beta)
        return Solution(
            solver.family, beta if converged else stop.beta, point.information, point.deviance, converged
        )

    def restrict(self, design: Design, solver: Solver, full: Solution, constraint: Constraint) -> Restricted:
        # The penalised likelihood can have several maxima, so both starts are followed.
        starts = (constraint.nearest(beta, full.root) for beta in (full.beta, 0 * full.beta))
        stops = [_Penalised(solver.objective).climb(start, constraint) for start in starts]
        best = min(stops, key=lambda stop: np.nan_to_num(stop.expansion.deviance, nan=np.inf))
        least = full.deviance - full.information.log_determinant()
        return Restricted(best.expansion.deviance - least, best.is_maximum())


@dataclass(frozen=True, eq=False)
class _Penalised(Objective):
    """The deviance less log det(X'WX)."""

    plain: Deviance
    most_work: float = _EXACT_WORK

    @property
    def is_exact(self) -> bool:
        basis = self.plain.basis
        return basis.n * basis.rank**3 <= self.most_work and not basis.gram.levels

    def climb(self, start: Floats, constraint: Constraint | None = None) -> Stop:
        if self.is_exact or not (exact := replace(self, most_work=_WORK_TO_FINISH)).is_exact:
            return maximise(self, start, constraint=constraint)
        stop = maximise(self, start, constraint=constraint, iterations=_APPROXIMATE_STEPS)
        return stop if stop.is_maximum() else maximise(exact, stop.beta, constraint=constraint)

    @cached_property
    def metric(self) -> Gram:
        return self.plain.metric

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        point, basis = self.plain.expand(beta), self.plain.basis
        if not point.is_finite or (root := point.information.inverse_root()) is None:
            return point._replace(deviance=np.inf)
        pull, bend, turns = basis.blocks.reduce(partial(_sums, self.plain.family, beta, root, self.is_exact))
        if self.is_exact:
            bend = replace(bend, corner=bend.corner + 2 * turns @ turns.T)
        penalised = point.deviance - point.information.log_determinant()
        return Expansion(penalised, point.gradient + pull, point.information + bend, point.squares)


def _sums(
    family: Likelihood, beta: Floats, root: Root, is_exact: bool, block: Block
) -> tuple[Floats, Gram, Floats]:
    """The penalty's gradient, and the two parts of its curvature."""
    eta, matrix = block.eta(beta), block.matrix
    skew, variance = 0.5 - family.link.inverse(eta), family.link.derivative(eta)
    leverage, turns = block.weigh(variance) * matrix.variances(root), np.zeros(1)
    if is_exact:
        rows = root.dense.T @ matrix.columns() * np.sqrt(block.weigh(variance))
        turns = np.array([(rows * along @ rows.T).ravel() for along in matrix.columns() * skew])
    bend = matrix.gram(leverage * (3 * variance - 0.5 if is_exact else variance))
    return matrix.transposed_times(skew * leverage), bend, turns.reshape(matrix.width if is_exact else 1, -1)


def penalised_loglik(fit: TestedFit) -> float:
    if not isinstance(fit.estimator, Firth):
        raise NotOffered("Only a fit with method='firth' has a penalised log-likelihood.")
    # The change of coordinates is triangular.
    conditioning = np.log(np.abs(fit.maximum.to_design[~fit.null.aliased].diagonal())).sum()
    return float(fit.loglik + fit.solution.information.log_determinant() / 2 - conditioning)
