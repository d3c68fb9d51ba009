"""A fit whose estimates bear tests by refitting under constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from understanding.distributions.likelihood import Likelihood
from understanding.inference.errors import RobustFit
from understanding.linalg.blocks import Blocks
from understanding.solvers.focus import HugeRows
from understanding.solvers.joint import solver_of
from understanding.solvers.solver import Solver

type TestKind = Literal["lr", "f", "wald"]


@dataclass(frozen=True, eq=False, repr=False)
class TestedFit(RobustFit):
    @staticmethod
    def solver_on(blocks: Blocks, family: Likelihood, intercept: bool) -> Solver:
        return solver_of(blocks, family, intercept)

    def solver(self, release_shapes: bool = False) -> Solver:
        """In the coordinates of the solution. It holds the rows, so it is made anew for each use."""
        family = self.family.released() if release_shapes else self.family
        blocks, intercept, focus = self.design.blocks(), self.design.formula.intercept, self.solution.focus
        first = self.solver_on(blocks, family, intercept)
        return first if focus is None else HugeRows(blocks, self.family, intercept, focus).solver(first)
