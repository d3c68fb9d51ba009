"""A fit whose estimates bear tests: their errors, robust or the model's own, and refits under constraints."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from understanding.errors import listing
from understanding.inference import robust, sandwich
from understanding.inference.estimator import Estimator
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.root import Root
from understanding.solvers.solver import Solver

type TestKind = Literal["lr", "f", "wald"]

_FEW_GROUPS = 40


@dataclass(frozen=True, eq=False, repr=False)
class TestedFit(MaximumFit):
    """`asked` is the value of ``covariance=``."""

    estimator: Estimator
    asked: str | None

    def solver(self, release_shapes: bool = False) -> Solver:
        """In the coordinates of the solution. It holds the rows, so it is made anew for each use."""
        family = self.family.released() if release_shapes else self.family
        return Solver.of(self.design.blocks(), family, self.design.formula.intercept)

    @property
    def takes_covariance(self) -> bool:
        return True

    @cached_property
    def group_count(self) -> int | None:
        return None if self.model.grouping is None else robust.count_groups(self.design, self.model.grouping)

    @property
    def robust(self) -> str | None:
        """With groups, R's default is "hc1" for least squares, else "hc0"."""
        default = None if self.model.grouping is None else "hc1" if self.family.is_least_squares else "hc0"
        return self.asked or default

    @property
    def errors(self) -> str:
        """How the standard errors were obtained, in words."""
        if self.group_count is None:
            return "from the model" if self.robust is None else f"robust ({self.robust.upper()})"
        return f"clustered by {self.model.grouping} ({self.group_count:,} groups, {str(self.robust).upper()})"

    @property
    def reference_df(self) -> float:
        return self.model_df if self.group_count is None else min(self.model_df, self.group_count - 1)

    @cached_property
    def _meat(self) -> sandwich.Meat | None:
        root = self.solution.root
        if self.robust is None or not len(root) or not root.is_finite or np.isnan(self.dispersion):
            return None
        return robust.meat_of(self, self.estimator, self.robust, self.model.grouping)

    @cached_property
    def solver_root(self) -> Root:
        if (meat := self._meat) is None:
            return super().solver_root
        return self.solution.root.through(Root.stack([meat.scores, meat.lone * self.sigma]))

    @property
    def notes(self) -> tuple[str, ...]:
        return (*super().notes, *self._covariance_notes(), *self.estimator.notes(self))

    def _covariance_notes(self) -> list[str]:
        if self._meat is None:
            return []
        notes, root = [], self.unscaled_root
        alone = self.solution.root.through(self._meat.lone).of(self.maximum.to_parameters).std_errors()
        if (is_alone := alone > 1e-4 * root.std_errors()).any():
            notes.append(
                f"The errors of {listing(np.array(self.estimates.labels)[is_alone])} are partly the model's own, not "
                f"robust: they rest on a single {'row' if self.group_count is None else 'group'}, "
                "which is fitted exactly."
            )
        if (count := self.group_count) is not None and count < _FEW_GROUPS and self.robust != "hc3":
            remedy = "" if self.target.outcome == "classes" else " covariance='hc3' is safer."
            notes.append(f"With only {count} groups, clustered errors run too small.{remedy}")
        return notes
