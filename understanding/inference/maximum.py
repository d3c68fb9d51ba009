"""What fits by likelihood share: their covariance, aliasing and separation, and the way to tests and intervals."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints
from understanding.data.absent import is_partitioned
from understanding.data.columns import as_factor
from understanding.data.dataset import Data, Dataset
from understanding.distributions.links import Link
from understanding.distributions.tails import LEVEL, Test, wald_table
from understanding.errors import TwoCulturesWarning, counted, listing
from understanding.fits import ParametricFit
from understanding.formula import Unseen
from understanding.inference import sandwich
from understanding.linalg.constraints import Constraint, Restricted
from understanding.solvers.objective import largest
from understanding.solvers.solver import Solution

if TYPE_CHECKING:
    from understanding.inference.hypotheses import Hypothesis

type TestKind = Literal["lr", "f", "wald"]

_FEW_GROUPS = 40


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(ParametricFit):
    """`estimates` are in the data's units and `solution` is in the solver's coordinates.

    `to_design`, `aliased` and `null` describe the design's columns, as in `Basis`. A GLM has a parameter for each
    column; other fits say how theirs relate through `columns`, `to_parameters` and `lift`.
    """

    link: Link
    estimates: Floats
    solution: Solution
    to_design: Floats
    aliased: Bools
    null: Floats

    @abstractmethod
    def observed_meat(self, kind: str) -> sandwich.Meat:
        """What the rows' scores give, in the coordinates of `solver_root`."""

    @abstractmethod
    def restrict(self, constraint: Constraint) -> Restricted:
        """Maximise the likelihood again under a constraint."""

    def refit(self, constraint: Constraint) -> Restricted:
        """`restrict`, with any theta estimated again too."""
        return self.restrict(constraint)

    def conditioned(self) -> Floats:
        """The columns that the solver saw, columns by rows."""
        return self.to_design.T @ self.design.matrix().T

    @cached_property
    def dependencies(self) -> tuple[Floats, Floats]:
        """The lengths of the design's columns, and `null` as unit vectors for columns of unit length."""
        lengths = np.sqrt(self.design.reduce(lambda rows: np.linalg.norm(rows.matrix(), axis=0) ** 2))
        lengths[lengths == 0] = 1
        scaled = self.null * lengths[:, None]
        return lengths, scaled / np.linalg.norm(scaled, axis=0)

    @property
    def parameters(self) -> Floats:
        return self.estimates

    @property
    def names(self) -> pd.Index:
        return pd.Index(self.design.encoding.names)

    @property
    def columns(self) -> Ints:
        """The design column of each parameter."""
        return np.arange(len(self.aliased))

    @property
    def to_parameters(self) -> Floats:
        """From the solver's coordinates to `parameters`."""
        return self.to_design

    def lift(self, constraint: Constraint) -> Constraint:
        """A constraint on the conditioned columns as one on all the solver's parameters."""
        return constraint

    @property
    def rank(self) -> float:
        """The number of parameters in the mean."""
        return len(self.solution.beta)

    @property
    def dispersion(self) -> float:
        return 1.0

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def is_exact(self) -> bool:
        """Whether no residuals are left from which to estimate the dispersion."""
        return False

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def has_profile(self) -> bool:
        """Whether the estimates maximise what `restrict` does, which a penalised fit's do not."""
        return getattr(self.model, "method", None) in {"ml", "firth"}

    @cached_property
    def groups(self) -> Ints | None:
        """Each row's group, numbered from 0."""
        name = self.model.grouping
        return (
            None
            if name is None
            else np.unique(as_factor(self.design.data[name]).codes, return_inverse=True)[1]
        )

    @cached_property
    def group_count(self) -> int | None:
        if self.design.in_memory or self.model.grouping is None:
            return None if self.groups is None else int(self.groups.max()) + 1
        from understanding.inference.partitioned import count_groups

        return count_groups(self.design, self.model.grouping)

    @property
    def robust(self) -> str | None:
        """The kind of sandwich, if any. With groups, R's default is "hc1" for least squares, else "hc0"."""
        default = None if self.model.grouping is None else "hc1" if self.is_least_squares else "hc0"
        return getattr(self.model, "covariance", None) or default

    @property
    def errors(self) -> str:
        """How the standard errors were obtained, in words."""
        if self.group_count is None:
            return "from the model" if self.robust is None else f"robust ({self.robust.upper()})"
        return f"clustered by {self.model.grouping} ({self.group_count:,} groups, {str(self.robust).upper()})"

    @property
    def model_df(self) -> float:
        """The degrees of freedom behind the dispersion: infinite where the family fixes it."""
        return np.inf

    @property
    def reference_df(self) -> float:
        return self.model_df if self.group_count is None else min(self.model_df, self.group_count - 1)

    @cached_property
    def solver_root(self) -> Floats:
        return self.solution.inverse_root()

    @cached_property
    def unscaled_root(self) -> Floats:
        """A, with A A' the inverse of the information (X'WX in a GLM)."""
        return self.to_parameters @ self.solver_root

    @cached_property
    def meat(self) -> sandwich.Meat:
        """The covariance of the estimates is ``unscaled_root @ meat.covariance @ unscaled_root.T``."""
        size = self.solver_root.shape[1]
        if self.robust is None or not size or not np.isfinite(self.solver_root.sum() + self.dispersion):
            return sandwich.Meat(self.dispersion * np.eye(size), np.empty((size, 0)))
        covariance, lone = self.observed_meat(self.robust)
        return sandwich.Meat(covariance + self.dispersion * lone @ lone.T, lone)

    @cached_property
    def covariance_root(self) -> Floats:
        if self.robust is None or np.isnan(self.dispersion):
            return self.unscaled_root * np.sqrt(self.dispersion)
        values, vectors = np.linalg.eigh(self.meat.covariance)
        return self.unscaled_root @ (vectors * np.sqrt(np.maximum(values, 0)))

    @cached_property
    def infinite(self) -> Bools:
        """The coefficients that separation leaves without a finite estimate."""
        separation = self.solution.separation
        return (
            np.zeros(len(self.columns), bool)
            if separation is None
            else separation.affects(self.to_parameters)
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        shown = np.where(self.aliased[self.columns] | self.infinite, np.nan, 1.0)
        std_error = np.linalg.norm(self.covariance_root, axis=1)
        table = wald_table(self.names, self.estimates * shown, std_error * shown, self.reference_df)
        return table.assign(statistic=np.nan, p_value=np.nan) if self.is_exact else table

    def confint(
        self,
        method: Literal["profile", "wald", "bootstrap"] | None = None,
        *,
        names: str | Sequence[str] | None = None,
        level: float = LEVEL,
        replicates: int = 999,
        seed: int = 0,
    ) -> pd.DataFrame:
        """`estimate`, `lower` and `upper` for each coefficient, or for those in `names` (as in `labels`).

        The default is the profile likelihood, or Wald's where the errors are robust. "bootstrap" gives
        percentiles over resampled rows, or whole groups.
        """
        from understanding.inference.confidence import coefficient_intervals

        return coefficient_intervals(self, method, names, level, replicates, seed)

    def anova(self, test: TestKind | None = None) -> pd.DataFrame:
        """Type II tests: each term after all others, except those that contain it.

        The default is F for least squares, Wald where the errors are robust, and otherwise the likelihood ratio.
        """
        from understanding.inference.anova import type_two

        return type_two(self, test)

    def test(self, *hypotheses: str) -> Hypothesis:
        """Wald's joint test of linear equations in the coefficients' names, such as ``"x = 2 * z"``."""
        from understanding.inference.hypotheses import linear_hypothesis

        return linear_hypothesis(self, hypotheses)

    @abstractmethod
    def to_statsmodels(self) -> Any:
        """The same fit as a statsmodels result, on the same rows, without aliased columns."""

    def predict(self, new: Data | None = None, *, unseen: Unseen = "error") -> Any:
        data = self.design.data if new is None else new
        if is_partitioned(data):
            return super().predict(data, unseen=unseen)
        data = Dataset.of(data)
        if self.aliased.any() and (
            count := int(self._undetermined(self.encode(data, unseen)[0].matrix()).sum())
        ):
            warnings.warn(
                f"The training data do not determine the prediction for {counted(count, 'row')}: it depends on "
                f"{self._named(self.aliased)}, aliased in the fit and taken as 0.",
                TwoCulturesWarning,
                stacklevel=2,
            )
        return super().predict(data, unseen=unseen)

    @cached_property
    def typical_sizes(self) -> Floats | int:
        """Each column's largest size, if some are aliased."""
        return (
            self.design.reduce(lambda rows: np.abs(rows.matrix()).max(axis=0), largest)
            if self.null.size
            else 0
        )

    def _undetermined(self, matrix: Floats) -> Bools:
        """The rows that break a dependency which held in training."""
        typical = self.typical_sizes
        return (np.abs(matrix @ self.null) > 1e-7 * ((np.abs(matrix) + typical) @ np.abs(self.null))).any(
            axis=1
        )

    def _named(self, columns: Bools) -> str:
        return listing(np.array(self.design.encoding.names)[columns])

    @property
    def labels(self) -> list[str]:
        """`names` as text: a multinomial's are ``class:name``."""
        return [":".join(map(str, name)) if isinstance(name, tuple) else name for name in self.names]

    @property
    def notes(self) -> tuple[str, ...]:
        aliased = f"Aliased with earlier columns, so not estimated: {self._named(self.aliased)}."
        return (*super().notes, *([aliased] if self.aliased.any() else []), *self._covariance_notes())

    def _covariance_notes(self) -> list[str]:
        if self.robust is None:
            return []
        notes, root = [], self.unscaled_root
        alone = np.linalg.norm(root @ self.meat.lone, axis=1) > 1e-4 * np.linalg.norm(root, axis=1)
        if alone.any():
            notes.append(
                f"The errors of {listing(np.array(self.labels)[alone])} are partly the model's own, not robust: "
                f"they rest on a single {'row' if self.group_count is None else 'group'}, which is fitted exactly."
            )
        if (count := self.group_count) is not None and count < _FEW_GROUPS and self.robust != "hc3":
            remedy = "" if self.target.outcome == "classes" else " covariance='hc3' is safer."
            notes.append(f"With only {count} groups, clustered errors run too small.{remedy}")
        return notes

    @property
    @abstractmethod
    def overall_test(self) -> Test | None:
        """All terms against none."""
