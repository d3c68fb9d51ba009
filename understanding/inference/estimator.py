"""How a regression's coefficients are found: by maximum likelihood, unless a subclass has another way."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from understanding.account import Reference
from understanding.arrays import Floats
from understanding.design import Batch, Design
from understanding.distributions.glm import GlmFamily
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError, OptionError
from understanding.inference.linear import LinearFit, loglik_at
from understanding.linalg.constraints import Constraint
from understanding.solvers.focus import solve_in_focus
from understanding.solvers.solver import Solution, Solver


class Restricted(NamedTuple):
    """How much worse the best fit is under a constraint, in deviance, and whether that fit converged."""

    excess: float
    converged: bool = True


@dataclass(frozen=True)
class Estimator:
    # The value of `method=`, and what a printed fit calls it.
    name: ClassVar[str] = "ml"
    label: ClassVar[str | None] = None
    references: ClassVar[tuple[Reference, ...]] = ()
    # Whether the estimates maximise something that `restrict` can maximise again.
    has_profile: ClassVar[bool] = True

    @property
    def is_ml(self) -> bool:
        return type(self) is Estimator

    def require_suits(self, family: Likelihood) -> None:
        if not self.is_ml and family.name != "binomial":
            raise OptionError(f"method={self.name!r} is for the binomial family, not {family.name}.")

    def solve(self, design: Design, solver: Solver) -> Solution:
        return solver.solve()

    def settle(self, design: Design, solver: Solver) -> tuple[Solver, Solution]:
        """`solve`, and the solver in whose coordinates the solution is."""
        if self.is_ml:
            return solve_in_focus(solver, design.named_blocks)
        return solver, self.solve(design, solver)

    def restrict(self, design: Design, solver: Solver, full: Solution, constraint: Constraint) -> Restricted:
        """The best fit under a constraint. Any shape that the solver's family leaves open is estimated again."""
        is_regular = full.converged and not full.flat and full.root.is_finite
        try:
            found = solver.solve(
                constraint.nearest(full.beta, full.root) if is_regular else None, None, constraint
            )
        except FitError:
            return Restricted(np.inf, converged=False)
        return Restricted(excess_over(design, found, full), found.converged)

    def working(self, family: GlmFamily, rows: Batch, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's score in eta and its information, weighted, at unit dispersion."""
        return family.working_at(rows.observed, eta, 1.0)

    def notes(self, fit: LinearFit) -> list[str]:
        return []


def excess_over(design: Design, smaller: Solution, larger: Solution) -> float:
    """The rise in deviance; or, where the shapes differ and with them the saturated model, in -2 log-likelihood."""
    if smaller.family == larger.family:
        return smaller.deviance - larger.deviance
    return 2 * (
        loglik_at(design, larger.family, larger.deviance)
        - loglik_at(design, smaller.family, smaller.deviance)
    )
