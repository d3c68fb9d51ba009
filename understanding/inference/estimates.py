"""Estimates with their covariance, and the fits that have them."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints
from understanding.distributions.links import Link
from understanding.distributions.tails import wald_table
from understanding.fits import FormulaFit
from understanding.formula import Predictors
from understanding.inference.degrees import Degrees
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root, require_room
from understanding.problems import Problem

_TAIL = 1e-15


def labels_of(names: pd.Index) -> list[str]:
    """The names of coefficients as text: a multinomial's are ``class:name``."""
    return [":".join(map(str, name)) if isinstance(name, tuple) else name for name in names]


@dataclass(frozen=True, eq=False)
class Estimates:
    """Named `values`, the `root` of their covariance, and the degrees of freedom of their t tests: one, or one each.

    Those that are `unknown`, being aliased or infinite, show as NaN; those `without_error` show only their value.
    """

    names: pd.Index
    values: Floats
    root: Root
    df: float | Floats
    unknown: Bools
    without_error: Bools

    @property
    def labels(self) -> list[str]:
        return labels_of(self.names)

    def table(self) -> pd.DataFrame:
        std_errors = np.where(self.unknown | self.without_error, np.nan, self.root.std_errors())
        return wald_table(self.names, np.where(self.unknown, np.nan, self.values), std_errors, self.df)

    def combined(self, names: list[str], matrix: Linear, constants: Floats, df: float | Floats) -> Estimates:
        """``matrix @ values - constants``, for combinations that the data determine."""
        none = np.zeros(len(names), dtype=bool)
        return Estimates(
            pd.Index(names), matrix @ self.values - constants, self.root.of(matrix), df, none, none
        )


class Sandwich(NamedTuple):
    """Robust errors. If the model's own root is R, the covariance is R `rows`' `rows` R'.

    Without `degrees`, all estimates share the fit's `reference_df`.
    """

    rows: Root
    degrees: Degrees | None


class AbsorbedEffects(Protocol):
    """Effects that are estimated beside the `parameters`. The linear predictor is their sum plus that of the columns.

    A gradient goes on past the parameters: in the `typical` sum of effects, and then, if need be, in each effect.
    """

    @property
    def typical(self) -> float: ...

    @property
    def averaging(self) -> str:
        """How `typical` weighs the levels, as a note."""

    @property
    def width(self) -> int:
        """Of a whole gradient."""

    def on_rows(self, rows: Ints | None) -> Floats:
        """The sums of effects of these training rows, or of all."""

    def gradient(self, rows: Ints | None, weights: Floats) -> Floats:
        """Of a weighted total of those sums, past the parameters."""


@dataclass(frozen=True, eq=False, repr=False)
class EstimatedFit(FormulaFit):
    """What checks and effects ask of a fit: parameters with a covariance, of which predictions are a smooth function.

    The defaults describe a fit that knows no more than that.
    """

    @property
    @abstractmethod
    def parameters(self) -> Floats:
        """A flat vector in the order of `coefficients`, with 0 for an aliased column; then any shapes."""

    @property
    @abstractmethod
    def covariance_root(self) -> Floats:
        """A matrix A with covariance A A'. Variances as squared lengths keep digits that the covariance loses."""

    @property
    @abstractmethod
    def coefficients(self) -> pd.DataFrame:
        """The estimates as a DataFrame, with `std_error statistic p_value lower upper` as far as the fit has them.

        The statistic is t where the dispersion is estimated, and otherwise z. The bounds are at 95%. A column `df`
        is added where each coefficient has its own degrees of freedom. An aliased or infinite coefficient is NaN.
        """

    def errors_for_tests(self) -> Floats:
        """Those behind the coefficients' statistics and intervals, which a mixed model may widen."""
        return np.asarray(self.coefficients["std_error"])

    @abstractmethod
    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        """`mean` under other parameters."""

    def mean(self, predictors: Predictors) -> Floats:
        return self.mean_at(predictors, self.parameters)

    def link_coefficients(self) -> Floats | None:
        return self.parameters

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, as a DataFrame. It is robust if their errors are."""
        table = self.coefficients
        if "std_error" not in table:
            raise self.lacks("covariance")
        require_room(len(table), len(table))
        root = np.where(
            table["std_error"].notna().to_numpy()[:, None], self.covariance_root[: len(table)], np.nan
        )
        return pd.DataFrame(root @ root.T, index=table.index, columns=table.index)

    @property
    def error_root(self) -> Root:
        """`covariance_root`, in the form that keeps a large factor small."""
        return Root(self.covariance_root)

    @property
    def absorbed_effects(self) -> AbsorbedEffects | None:
        return None

    @property
    def gradient_width(self) -> int:
        return len(self.parameters) if self.absorbed_effects is None else self.absorbed_effects.width

    def root_of(self, gradients: Linear) -> Root:
        """Of the covariance of quantities that have these gradients, as rows."""
        return self.error_root.of(gradients)

    def without_error(self, combinations: Linear) -> Bools:
        """Which rows of a matrix, each a linear combination of the parameters, have no finite estimate or error."""
        return np.zeros(combinations.shape[0], dtype=bool)

    @property
    def linear_form(self) -> Linear | None:
        """The matrix F that gives a typical group's linear predictor as ``[X, 1] @ F @ parameters``.

        It is needed if `mean_at` is more than the inverse link of that predictor. Marginal means are formed on its
        scale.
        """
        return None

    @property
    def parameter_draws(self) -> Floats | None:
        """Posterior draws by parameters, if the fit has them."""
        return None

    @property
    def imputation_fits(self) -> tuple[EstimatedFit, ...]:
        """If it pools several imputations, the fit to each."""
        return ()

    @property
    def reference_df(self) -> float:
        """The degrees of freedom of the t distribution behind tests and intervals; infinite for the normal."""
        return np.inf

    @property
    def link(self) -> Link:
        """The link function. Its `name` is such as "logit"."""
        return self.family.link

    @cached_property
    def eta(self) -> Floats:
        """The training rows' linear predictor."""
        is_chance = self.target.outcome == "event"
        return self.link.forward(
            np.clip(self.fitted_mean, _TAIL, 1 - _TAIL) if is_chance else self.fitted_mean
        )

    @property
    def rank(self) -> float:
        return float(self.coefficients["estimate"].notna().sum())

    @property
    def null(self) -> NullSpace:
        """The dependencies among the design's columns, which leave some coefficients free."""
        return NullSpace.none(self.design.encoding.width)

    @property
    def undetermined(self) -> Bools:
        """The coefficients, beside the aliased ones, that have no meaning because of those dependencies."""
        return np.zeros(len(self.parameters), dtype=bool)

    @property
    def infinite_columns(self) -> Bools:
        """The design's columns that lack an estimate for some other reason than aliasing, such as separation."""
        table = self.coefficients
        absent = table.index.get_level_values(-1)[table["estimate"].isna() & ~self.undetermined[: len(table)]]
        return np.isin(self.design.encoding.names, list(absent)) & ~self.null.aliased

    @property
    def unscaled_root(self) -> Root | None:
        """Of the inverse of X'WX plus any penalty, which gives the leverages."""
        return None

    @property
    def leverages(self) -> Floats | None:
        """The training rows' hat values, where more than the design's columns is fitted."""
        return None

    @property
    def robust(self) -> str | None:
        """The kind of sandwich behind the errors, if any."""
        return None

    @property
    def errors(self) -> str:
        """How the standard errors were obtained, in words."""
        return "from the model"

    @property
    def rejected_variance(self) -> str:
        """Why the residuals alone made the errors robust, as a clause; empty if they did not."""
        return ""

    @property
    def sandwich(self) -> Sandwich | None:
        return None

    def degrees_of(self, combinations: Linear) -> float | Floats:
        """The degrees of freedom for each row of a matrix, a linear combination of the parameters."""
        if self.sandwich is None or self.sandwich.degrees is None or self.unscaled_root is None:
            return self.reference_df
        return self.sandwich.degrees.of_averages(self.unscaled_root.of(combinations))

    def wishart_df(self, combinations: Floats) -> float | None:
        """Those of the combinations' robust covariance, if they are to be tested at once by Hotelling's test."""
        if self.sandwich is None or self.sandwich.degrees is None or self.unscaled_root is None:
            return None
        return self.sandwich.degrees.of_all(self.unscaled_root.of(combinations))

    @property
    def error_notes(self) -> tuple[str, ...]:
        return ()

    @property
    def caveats(self) -> tuple[str, ...]:
        errors = () if self.robust is None else (Problem("errors", f"Errors: {self.errors}."),)
        return (*errors, *self.error_notes, *super().caveats)

    @property
    def takes_covariance(self) -> bool:
        """Whether its model could be asked for robust errors."""
        return False

    @property
    def takes_parts(self) -> bool:
        """Whether its model could be given formulas for the zeros and the dispersion."""
        return False

    @property
    def is_exact(self) -> bool:
        """Whether no residuals are left from which to estimate the dispersion."""
        return False
