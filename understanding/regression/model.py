"""The specification of a regression by likelihood."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from understanding.arrays import Ints
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.distributions.families import Family, GlmFamily, find_family
from understanding.distributions.links import LINKS
from understanding.errors import DataError, OptionError, TwoCulturesWarning, require_choice
from understanding.formula import Functions
from understanding.inference.maximum import LikelihoodFit
from understanding.inference.sandwich import POWERS
from understanding.linalg.conditioning import Basis, condition
from understanding.model import Model, Shortcut
from understanding.regression import separated_folds
from understanding.regression.berkson import BerksonFit, solve_berkson
from understanding.regression.class_fit import ClassFit
from understanding.regression.count_fit import NegativeBinomialFit
from understanding.regression.firth import FirthFit, solve_firth
from understanding.regression.fit import GlmFit
from understanding.solvers import folds as deletion
from understanding.solvers.negative_binomial import solve_with_theta
from understanding.solvers.objective import Problem
from understanding.solvers.solver import Solution, solve


@dataclass(frozen=True)
class Regression(Model):
    """A linear, generalised linear, multinomial or ordinal model.

    Left open, `family` follows the response and `link` the family. `weights` names a column of precision
    weights. `event` is the class modelled as 1. `functions` adds row-by-row functions to the formula.
    `covariance` ("hc0" to "hc3") gives robust errors and `groups` clustered ones. For the binomial, `method`
    may be "firth" or "min_chi2".

    >>> Regression("y ~ x + offset(log(exposure))", family="poisson").fit(data)
    """

    formula: str
    family: str | None = None
    link: str | None = None
    weights: str | None = None
    event: Hashable | None = None
    groups: str | None = None
    covariance: str | None = None
    method: str = "ml"
    functions: Functions | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("link", self.link, [*LINKS, None])
        require_choice("method", self.method, ["ml", "firth", "min_chi2"])
        require_choice("covariance", self.covariance, [*POWERS, None])
        if self.family is not None:
            self._require_suits(find_family(self.family))

    def _require_suits(self, family: Family) -> None:
        link = family.link(self.link).name
        if self.method != "ml" and family.name != "binomial":
            raise OptionError(f"method={self.method!r} is for the binomial family, not {family.name}.")
        if self.method == "firth" and link != "logit":
            raise OptionError(f"method='firth' removes bias only with the logit link, not {link!r}.")
        if family.outcome == "classes" and POWERS.get(self.covariance or ""):
            raise OptionError(
                f"covariance={self.covariance!r} needs leverages, which a {family.name} model lacks. Use 'hc1'."
            )

    @property
    def label(self) -> str:
        return self.formula

    @property
    def needs_all_rows(self) -> str:
        if self.method != "ml":
            return f"method={self.method!r}"
        return (
            f"covariance={self.covariance!r} with groups"
            if self.groups and POWERS.get(self.covariance or "")
            else ""
        )

    def fit(self, data: Data, *, seed: int = 0) -> Any:
        """A `GlmFit`, or a `ClassFit` for the multinomial and ordinal families."""
        design = self.design(data)
        fit = self.estimate(design)
        if design.data.resampled:
            return fit
        if fit.group_count == 1:
            raise DataError(
                f"Clustered errors need at least 2 groups, but {self.groups!r} has 1. Leave out groups=."
            )
        if not fit.converged:
            warnings.warn(f"{self.label}: {fit.problems[0]}", TwoCulturesWarning, stacklevel=2)
        return fit

    def estimate(self, design: Design) -> LikelihoodFit:
        """`fit`, on a design that is already built."""
        family = design.target.family
        self._require_suits(family)
        if family.outcome == "classes":
            return ClassFit.of(self, design, family.link(self.link))
        problem, basis = self.algebra(design)
        if self.method == "firth":
            return FirthFit.of(self, design, problem, basis, solve_firth(problem, basis))
        if self.method == "min_chi2":
            return BerksonFit.of(self, design, problem, basis, solve_berkson(design, problem, basis))
        problem, solution = solve_with_theta(problem, basis)
        return (NegativeBinomialFit if problem.family.shapes else GlmFit).of(
            self, design, problem, basis, solution
        )

    def algebra(self, design: Design, folds: Ints | None = None) -> tuple[Problem, Basis]:
        """The problem that this specification poses on a design, in well-conditioned coordinates."""
        family = design.target.family
        if not isinstance(family, GlmFamily):
            raise OptionError(f"Regression cannot fit the {family.name} family.")
        problem = Problem(design.blocks(folds), family, family.link(self.link))
        basis = condition(problem.blocks, design.formula.intercept)
        return problem.on(basis.blocks), basis

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        design = self.design(data)
        if (full := self._deletable(design, folds)) is None:
            return None
        if full[2].separation is None:
            return deletion.held_out(design, *full, folds)
        if (predicted := separated_folds.held_out(design, *full, folds)) is None:
            return None
        return Shortcut(deletion.method_of(full[0]), predicted, GlmFit.of(self, design, *full).problems)

    def fold_coefficients(self, design: Design, folds: Ints) -> Shortcut | None:
        if (full := self._deletable(design, folds)) is None or full[2].separation:
            return None
        problem, basis, _ = full
        betas = deletion.fold_coefficients(*full, deletion.every_fold(folds))
        return Shortcut(deletion.method_of(problem), betas @ basis.to_design.T)

    def _deletable(self, design: Design, folds: Ints) -> tuple[Problem, Basis, Solution] | None:
        """The full fit, if every fold's follows from it."""
        family = design.target.family
        self._require_suits(family)
        # Deletion repeats plain IRLS, so it would hold theta or Firth's penalty at what all the rows gave.
        is_plain = self.method == "ml" and isinstance(family, GlmFamily) and not family.shapes
        if not is_plain or not design.encoding.spans_the_same_space():
            return None
        problem, basis = self.algebra(design, folds)
        full = solve(problem, basis)
        if not full.converged or not 0 < basis.rank < basis.n:
            return None
        return problem, basis, full


def fit(formula: str, data: Data, **options: Any) -> Any:
    """``Regression(formula, **options).fit(data)``."""
    return Regression(formula, **options).fit(data)
