"""The specification of a regression by likelihood."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.dataset import Data, Dataset
from understanding.design import Batch, Design
from understanding.design.response import Response
from understanding.design.screen import PartitionedData
from understanding.distributions.distribution import HeldOutPart
from understanding.distributions.families import find_family
from understanding.distributions.joint import Joint, Zeros
from understanding.distributions.likelihood import Inputs, Likelihood
from understanding.distributions.links import LINKS
from understanding.docstrings import documented
from understanding.errors import DataError, FormulaError, OptionError, require_choice
from understanding.formula import Formula, Functions, parse
from understanding.inference.dwarfed import (
    require_moderate,
    require_resolved,
    require_true_limit,
)
from understanding.inference.errors import COVARIANCES
from understanding.inference.estimator import Estimator
from understanding.inference.maximum import Maximum
from understanding.linalg.blocks import gathered
from understanding.linalg.conditioning import EXTENDED_PRECISION_CELLS, Basis
from understanding.model import BatchShortcut, Model, Shortcut
from understanding.regression.berkson import Berkson
from understanding.regression.firth import Firth
from understanding.regression.fit import RegressionFit
from understanding.regression.fold_distributions import (
    LeastSquaresFolds,
    fold_distributions,
    fold_forecasts,
    has_fold_distributions,
)
from understanding.regression.joint_fit import JointFit
from understanding.regression.shortcut import FoldModels, held_out, method_of
from understanding.solvers.folds import Folds, fit_folds
from understanding.solvers.joint import solver_of
from understanding.solvers.solver import Solution, Solver

ESTIMATORS = {estimator.name: estimator for estimator in (Estimator(), Firth(), Berkson())}
# A comparison may hold a hundred formulas, so each keeps at most 2 MB for its folds' distributions.
_KEPT_CELLS = 250_000
# With so many rows, no fold of a skewed table was found on another peak than the whole.
_ROWS_TO_KEEP_A_PEAK = 1000


@documented
@dataclass(frozen=True)
class Regression(Model):
    """A linear, generalised linear, multinomial or ordinal model, perhaps with parts for zeros and dispersion.

    Parameters
    ----------
    formula
    family for regression
    link
    weights
    event
    groups
    covariance
    method for regression
    functions
    weights_are
    zero_inflation
    hurdle
    dispersion

    See Also
    --------
    fit : Make the model and fit it in one call.

    Examples
    --------
    >>> model = und.Regression("Claims ~ Age + offset(log(Holders))", family="poisson")
    >>> model.fit(tc.datasets.load("insurance")).coefficients["estimate"].round(2)
    Intercept      -1.60
    Age[T.25-29]   -0.15
    Age[T.30-35]   -0.29
    Age[T.>35]     -0.50
    Name: estimate, dtype: float64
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
    weights_are: str | None = None
    zero_inflation: str | None = None
    hurdle: str | None = None
    dispersion: str | None = None

    takes_counts = keeps_weights = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("link", self.link, [*LINKS, None])
        require_choice("method", self.method, ESTIMATORS)
        require_choice("covariance", self.covariance, [*COVARIANCES, None])
        for setting, text in self._further.items():
            if not isinstance(text, str) or not text.lstrip().startswith("~"):
                raise FormulaError(
                    f"{setting}= takes a formula with no response, such as '~ 1' or '~ z', not {text!r}."
                )
        if self.zero_inflation and self.hurdle:
            raise OptionError("zero_inflation= and hurdle= are two models of the same zeros. Give only one.")
        if self.family is not None:
            self._require_suits(self.likelihood(find_family(self.family).using(self.link)))

    @property
    def _further(self) -> dict[str, str]:
        given = {"zero_inflation": self.zero_inflation, "hurdle": self.hurdle, "dispersion": self.dispersion}
        return {setting: text for setting, text in given.items() if text is not None}

    def parse(self, data: Dataset) -> Formula:
        formula = super().parse(data)
        for setting, text in self._further.items():
            own = parse(f"{formula.response.name} {text}", data, (self.weights, self.grouping))
            for _, term in own.special_terms:
                raise FormulaError(f"{setting}= takes ordinary terms, and not {term}.")
            if not own.intercept and not own.terms:
                raise FormulaError(
                    f"{setting}={text!r} has nothing to estimate. Write '~ 1', or leave it out."
                )
            formula = formula.with_part("dispersion" if setting == "dispersion" else "zero", own)
        return formula

    def likelihood(self, family: Likelihood) -> Likelihood:
        if not self._further and not family.needs_joint:
            return family
        zeros: Zeros | None = "hurdle" if self.hurdle else "zero_inflation" if self.zero_inflation else None
        return Joint.of(family, zeros, self.dispersion is not None)

    def response(self, data: Dataset) -> Response:
        response = super().response(data)
        target = response.target
        if target.weights_are == "exposure" and self.hurdle:
            raise OptionError(
                "Under a hurdle a rate depends on its exposure. Model the count with offset(log(exposure))."
            )
        if self.dispersion and target.transform and target.transform.curves:
            # One smearing factor cannot give the means of rows whose scatter differs.
            target = replace(target, transform=replace(target.transform, predicts="median"))
        # A negative binomial count over a longer exposure is not a mean of several, as its weight would make it.
        if target.weights_are == "exposure" and target.family.shapes:
            target = replace(target, family=Joint.of(target.family))
        if target.weights_are == "sampling" and isinstance(target.family, Joint):
            target = replace(target, family=replace(target.family, sampled=True))
        return replace(response, target=target)

    def _require_suits(self, family: Likelihood) -> None:
        ESTIMATORS[self.method].require_suits(family)

    @property
    def label(self) -> str:
        return "; ".join(
            [self.formula, *(f"{k.replace('_', ' ')} {v.strip()}" for k, v in self._further.items())]
        )

    @property
    def grouping(self) -> str | None:
        return self.groups

    @property
    def link_name(self) -> str | None:
        return self.link

    @property
    def needs_all_rows(self) -> str:
        if self._further or (self.family and find_family(self.family).needs_joint):
            return next((f"{setting}=" for setting in self._further), f"family={self.family!r}")
        return "" if self.method == "ml" else f"method={self.method!r}"

    def design(self, data: Data | PartitionedData) -> Design:
        """Firth's and Berkson's estimates depend on the scale of the weights."""
        design = super().design(data)
        return design if self.method == "ml" else design.rescaled(self.weights)

    def fit(self, data: Data, *, seed: int = 0) -> RegressionFit:
        """Fit the model to a table.

        Parameters
        ----------
        data : DataFrame
            A pandas or Dask DataFrame. Rows that lack a value of the formula are dropped, and counted in a note.
        seed : int, default 0
            Not used, as nothing here is random. Every model takes it.

        Returns
        -------
        RegressionFit
            With `coefficients`, tests, effects and checks.
        """
        design = self.design(data)
        if design.target.family.is_bounded and design.is_all_at_end and not design.resampled:
            raise _constant(design)
        with design.threads():
            fit = self.estimate(design, precisely=not design.resampled)
        if not design.resampled:
            require_resolved(fit)
        return fit.validated()

    def estimate(self, design: Design, precisely: bool = False, predicts: bool = True) -> RegressionFit:
        """`fit`, on a design that is already built.

        `precisely` spends a little more on the last digits. A fit that only gives its likelihood never `predicts`.
        """
        solver, solution = ESTIMATORS[self.method].settle(design, self.solver(design))
        if isinstance(solution.family, Joint):
            require_moderate(design, solver.objective, solution.beta)
        fit = self._fit_at(design, solver.basis, solution, precisely)
        if not (predicts and _is_at_limit(fit.solution)):
            return fit
        if isinstance(fit.family, Joint):
            concave = None if fit.family.zeros == "hurdle" else design.encoding.part_widths[0]
            require_true_limit(
                design, fit.maximum, lambda rows: self.estimate(rows, predicts=False).maximum, concave
            )
        return replace(
            fit, maximum=fit.maximum.with_finite_predictions(solver, design.case_weight(self.weights))
        )

    def solver(self, design: Design, folds: Ints | None = None) -> Solver:
        """The problem that this specification poses on a design, in well-conditioned coordinates."""
        family, formula = design.target.family, design.formula
        self._require_suits(family)
        family.require_suits(formula.intercept, bool(formula.offsets), design.encoding.width)
        if isinstance(family, Joint):
            _require_zeros_and_others(family, design)
        return solver_of(design.blocks(folds), family, formula.intercept)

    def _fit_at(
        self, design: Design, basis: Basis, solution: Solution, precisely: bool = False
    ) -> RegressionFit:
        maximum, family = Maximum.of(basis, solution), solution.family
        if isinstance(family, Joint):
            return JointFit(self, design, maximum, None, ESTIMATORS[self.method], self.covariance)
        inputs: Inputs | None = None
        if design.in_memory and family.outcome != "classes":
            is_small = design.n * design.encoding.width < EXTENDED_PRECISION_CELLS
            if precisely and is_small and family.is_least_squares:
                parameters, eta = _refined(design.batch, basis, maximum.parameters)
                maximum, inputs = replace(maximum, parameters=parameters), [eta]
            elif precisely or not basis.is_plain:
                inputs = [gathered(basis.blocks, lambda block: block.eta(solution.beta))]
        return RegressionFit(self, design, maximum, inputs, ESTIMATORS[self.method], self.covariance)

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        return self._shortcut(self.design(data), folds, with_parts=False)

    def distribution_shortcut(self, data: Dataset, folds: Ints, for_intervals: bool) -> Shortcut | None:
        """Left open, a fold's intervals depend on a test of its own residuals, which only refitting gives."""
        design = self.design(data)
        if (for_intervals and self.covariance != "model") or not has_fold_distributions(design):
            return None
        return self._shortcut(design, folds, with_parts=True)

    def stated_shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        """Deletion costs less than its distributions, so those wait until someone reads them."""
        design = self.design(data)
        with_parts = has_fold_distributions(design) and not design.target.family.is_least_squares
        return self._shortcut(design, folds, with_parts)

    def _later(self, kept: LeastSquaresFolds, data: Dataset, folds: Ints) -> list[HeldOutPart]:
        design = self.design(data)
        with design.threads():
            return kept.parts(design, folds)

    def _shortcut(self, design: Design, folds: Ints, with_parts: bool) -> Shortcut | None:
        with design.threads():
            if (found := self._deletable(design, folds)) is None:
                return None
            # An exact fit's spread is rounding, which only refitting reproduces.
            if with_parts and found[1].family.estimates_dispersion and self._fit_at(design, *found).is_exact:
                return None
            if (deleted := held_out(design, *found, folds, design.case_weight(self.weights))) is None:
                return None
            parts = fold_distributions(design, deleted, folds) if with_parts else None
        predicted = deleted.predicted
        if isinstance(found[1].family, Joint) and design.target.weights_are == "exposure":
            predicted = predicted / design.unit_weights  # its likelihood is that of the counts
        problems = self._fit_at(design, *found).problems if found[1].separation else ()
        can_wait = not with_parts and has_fold_distributions(design)
        kept = LeastSquaresFolds.of(deleted, _KEPT_CELLS) if can_wait else None
        later = None if kept is None else partial(self._later, kept)
        return Shortcut(method_of(design.target.family), predicted, problems, parts, later)

    def batch_shortcut(self, design: Design, folds: Ints) -> BatchShortcut | None:
        if (found := self._deletable(design, folds)) is None or found[1].separation:
            return None
        every, (basis, full) = Folds.of(folds), found
        fits = fit_folds(basis, full, every)
        in_units = fits.in_design_units(basis.to_design)
        models = FoldModels.of(in_units, design.blocks(folds), every, design.target.transform)
        solved = np.isfinite(fits.betas).all(axis=1)
        shortcut = BatchShortcut(method_of(design.target.family), solved, models.predict)
        if isinstance(full.family, Joint) or not has_fold_distributions(design):
            return shortcut
        return shortcut._replace(forecasts=partial(fold_forecasts, basis, full, fits, folds, False))

    def _deletable(self, design: Design, folds: Ints) -> tuple[Basis, Solution] | None:
        """The full fit, if every fold's follows from it."""
        self._require_suits(design.target.family)
        if self.method != "ml" or design.target.family.has_pole or not design.encoding.spans_the_same_space():
            return None
        solver = self.solver(design, folds)
        if solver.family.forgives_outliers and solver.basis.n < _ROWS_TO_KEEP_A_PEAK:
            return None
        full = Estimator().settle(design, solver)[1]
        if full.has_rivals or full.focus is not None:
            return None
        is_regular = full.converged and not full.boundary and 0 < solver.basis.rank < solver.basis.n
        return (solver.basis, full) if is_regular and (full.separation or not _is_at_limit(full)) else None


def _is_at_limit(solution: Solution) -> bool:
    return bool(solution.separation or (solution.flat and isinstance(solution.family, Joint)))


def _constant(design: Design) -> DataError:
    name, value = design.target.name, design.extent.low
    return DataError(f"{name} is {value:g} in all {design.n:,} rows, so there is nothing to model.")


def _require_zeros_and_others(family: Joint, design: Design) -> None:
    name, extent = design.target.name, design.extent
    if extent.low == extent.high:
        raise _constant(design)
    if family.zeros == "hurdle" and extent.low > 0:
        instead = f", or model I({name} - 1), which starts at 0" if family.discrete else ""
        raise DataError(f"A hurdle needs some zeros, but {name} has none. Leave out hurdle={instead}.")


def _refined(batch: Batch, basis: Basis, estimates: Floats) -> tuple[Floats, Floats]:
    """Refit residuals taken in extended precision, which restores the digits that cancellation costs."""
    matrix = batch.predictors.matrix().astype(np.longdouble)
    offset = 0.0 if batch.offset is None else batch.offset
    precise = estimates.astype(np.longdouble)
    for _ in range(2):
        residuals = (batch.y - (matrix @ precise + offset)) * batch.unit_weights
        gradient = (basis.to_design.T @ (residuals @ matrix)).astype(float)
        precise += basis.to_design @ basis.inverse_root.covariance_times(gradient)
    return precise.astype(float), (matrix @ precise + offset).astype(float)
