"""Tests and one-sided intervals for coefficients that separation sends to infinity, where Wald's do not exist."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.distributions.tails import LEVEL, Test, critical_value
from understanding.inference.anova import Tester
from understanding.inference.confidence import profile_bounds
from understanding.inference.estimator import Restricted
from understanding.inference.tested import TestedFit
from understanding.linalg.blocks import Blocks
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.root import as_array
from understanding.solvers.newton import maximise
from understanding.solvers.objective import Expansion, Objective, expansion_of

MOST_PROFILED = 20
# Up to this much work for each step, every row is refitted. Beyond, the rows that are not separated are a quadratic.
_WORK_FOR_EXACT = 3e6
_MOST_WORK = 3e8
_ENOUGH_GAIN = 1e-4


def is_profiled(fit: TestedFit) -> bool:
    count, solution = int(fit.maximum.infinite.sum()), fit.solution
    is_cheap = 0 < count <= MOST_PROFILED and count * fit.rank**3 <= _MOST_WORK and fit.design.in_memory
    return is_cheap and fit.robust is None and fit.converged and not solution.boundary and not fit.is_exact


def likelihood_ratios(fit: TestedFit) -> pd.DataFrame:
    """`p_value`, `lower` and `upper` for the infinite coefficients."""
    tester, infinite = Tester(fit), fit.maximum.infinite
    is_small = fit.design.n * fit.rank**2 <= _WORK_FOR_EXACT
    restrict = tester.restrict if is_small else _Surrogate.of(fit).restrict
    p_values = []
    for row in as_array(fit.maximum.to_parameters[np.flatnonzero(infinite)]):
        excess, converged = restrict(Constraint.zero(row[None]))
        p_values.append(Test(excess / fit.dispersion, 1).p_value if converged else np.nan)
    lower, upper = profile_bounds(fit, infinite, critical_value(level=LEVEL), restrict)[:, infinite]
    return pd.DataFrame({"p_value": p_values, "lower": lower, "upper": upper}, fit.estimates.names[infinite])


@dataclass(frozen=True, eq=False)
class _Surrogate(Objective):
    """The rise in deviance from the maximum: exact for the `separated` rows, and quadratic for the others."""

    fit: TestedFit
    separated: Blocks
    scale_of_rows: Gram

    @classmethod
    def of(cls, fit: TestedFit) -> _Surrogate:
        solver, separation = fit.solver(), fit.solution.separation
        assert separation is not None
        return cls(fit, separation.rows_of(fit.family, solver.basis.blocks), solver.objective.metric)

    @property
    def metric(self) -> Gram:
        return self.scale_of_rows

    def _own(self, beta: Floats) -> Expansion:
        return Expansion(
            *self.separated.reduce(partial(expansion_of, self.fit.family, None, False, beta, True))
        )

    @cached_property
    def _at_limit(self) -> Expansion:
        return self._own(self.fit.solution.beta)

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        solution, own, limit = self.fit.solution, self._own(beta), self._at_limit
        others, move = solution.information - limit.information, beta - solution.beta
        pull = others.times(move) + limit.gradient
        rise = own.deviance - limit.deviance + float(move @ (pull + limit.gradient))
        return Expansion(rise, own.gradient - pull, own.information + others, own.squares)

    def restrict(self, constraint: Constraint) -> Restricted:
        solution = self.fit.solution
        # The start moves where the information is least, which is along the separation.
        root = (solution.information + self.metric * 1e-6).inverse_root()
        if root is None:
            return Restricted(np.inf, converged=False)
        stop = maximise(self, constraint.nearest(solution.beta, root), None, constraint, enough=_ENOUGH_GAIN)
        return Restricted(
            stop.expansion.deviance, bool(abs(stop.step @ stop.expansion.gradient) < _ENOUGH_GAIN)
        )
