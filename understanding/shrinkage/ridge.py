"""Ridge regression, which is the posterior mode under a normal prior on the standardised slopes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from understanding.arrays import Floats, Ints, require_memory
from understanding.data.dataset import Data
from understanding.design import Design
from understanding.display import Text
from understanding.display.summary import Block
from understanding.distributions.tails import critical_value, wald_table
from understanding.fits import ParametricFit
from understanding.formula import Predictors
from understanding.inference.observation import observation_bounds
from understanding.model import Shortcut
from understanding.regression.describe import coefficient_table
from understanding.row_intervals import RowIntervals
from understanding.shrinkage.fit import Estimate, ShrinkageFit
from understanding.shrinkage.model import PATH_LENGTH, Shrinkage, Trace, require_penalty
from understanding.shrinkage.partitioned import from_moments
from understanding.shrinkage.posterior import Posterior, log_penalty_prior
from understanding.shrinkage.spectrum import Spectrum
from understanding.shrinkage.training import Training
from understanding.solvers.solver import Solution, solve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A prior standard deviation of 1,000 for a standardised slope on the logit or log scale.
_LEAST_GLM_PENALTY = 1e-6
_STENCIL = 2e-3
_NO_MAXIMUM = (
    "The columns separate the rows, so the marginal likelihood rises without end as the penalty falls. This is the "
    "most probable penalty under BayesianRidge's prior, on which the size of the coefficients depends."
)


@dataclass(frozen=True)
class Ridge(Shrinkage):
    """Minimises deviance + penalty * sum(b^2) over the standardised slopes b, so that penalty = sigma^2 / tau^2.

    Left open, the penalty maximises the marginal likelihood, with the intercept integrated out: exactly for the
    gaussian family, and by Laplace's approximation for the binomial and Poisson.

    >>> Ridge("y ~ .", penalty=10).fit(data)
    """

    penalty: float | None = None

    criterion_name: ClassVar[str] = "marginal likelihood"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_penalty(self.penalty)

    @property
    def needs_all_rows(self) -> str:
        return ""

    def candidates(self, training: Training) -> Floats:
        if not (values := training.spectrum.values * _typical_information(training)).size:
            return np.ones(1)
        low = 1e-3 * values[-1] if training.is_least_squares else max(1e-3 * min(values[-1], 100), 1e-4)
        return np.geomspace(max(1e3 * values[0], 10 * low), low, PATH_LENGTH)

    def trace(self, training: Training, settings: Floats) -> Trace:
        spectrum, settings = training.spectrum, settings.astype(float)
        if training.is_least_squares:
            kept = spectrum.kept(settings)
            fitted, constants = kept * spectrum.projections, np.full(len(settings), training.mean)
            squares = spectrum.residual_squares(fitted)
            return Trace(settings, constants, spectrum.slopes(fitted), squares, lambda: kept.sum(axis=1))
        modes, first = _Modes(training), int(training.intercept)
        found = {penalty: modes.at(penalty) for penalty in np.unique(settings)[::-1]}
        betas = np.array([found[penalty].beta for penalty in settings])
        return Trace(
            settings,
            betas[:, :first].sum(axis=1),
            betas[:, first:] @ spectrum.vectors.T,
            np.array([training.principal[0].deviance(beta) for beta in betas]),
            lambda: np.array([modes.edf(penalty, found[penalty]) for penalty in settings]),
            all(solution.converged and not solution.separation for solution in found.values()),
        )

    def criterion(self, training: Training, trace: Trace, edf: Floats) -> Floats:
        return -2 * _log_evidence(training)(trace.settings.astype(float))

    def choose(self, training: Training) -> Estimate:
        evidence, note = _log_evidence(training), ""
        penalty = _peak(training, evidence)
        if not training.is_least_squares and training.spectrum.rank and penalty < 1.001 * _LEAST_GLM_PENALTY:
            ratio, note = training.scaling.width**-0.5, _NO_MAXIMUM
            penalty = _peak(training, lambda at: evidence(at) + log_penalty_prior(np.log(at), ratio))
        return replace(self.trace(training, np.array([penalty])).estimate(training), note=note)

    def fit(self, data: Data, *, seed: int = 0) -> RidgeFit:
        design = self.design(data)
        return self.fit_on(design, Training.of(design))

    def fit_on(self, design: Design, training: Training, tuned: bool = False) -> RidgeFit:
        estimate = self._checked_estimate(design, training)
        chosen = tuned or self.penalty is None
        posterior = None if design.data.resampled else self.posterior(training, estimate, chosen)
        return RidgeFit(self, design, estimate, chosen, posterior)

    def fold_coefficients(self, design: Design, folds: Ints) -> Shortcut | None:
        found = from_moments(lambda training: self.estimate(training, True).coefficients, design, folds)
        return None if found is None else Shortcut("one design", found)

    def posterior(self, training: Training, estimate: Estimate, chosen: bool) -> Posterior:
        """Exact for the gaussian family; otherwise the normal approximation at the mode."""
        spectrum, scaling = training.spectrum, training.scaling
        weight, pivot = training.moments.weight, np.zeros(scaling.width)
        if not training.is_least_squares:
            spectrum, weight, pivot = _Modes(training).expansion(estimate.setting)
        return Posterior.of(
            scaling,
            spectrum,
            estimate.setting,
            chosen=chosen,
            estimates_dispersion=training.is_least_squares,
            weight=weight,
            pivot=pivot,
        )


def _peak(training: Training, evidence: Callable[[Floats], Floats]) -> float:
    """The penalty that maximises `evidence`: a grid finds the highest peak, and Newton's method its top."""
    low, high = training.spectrum.penalty_range()
    if not training.is_least_squares:
        low, high = _LEAST_GLM_PENALTY, max(high * _typical_information(training), 1.0)
    spacing = 0.25 if training.is_least_squares else 1.5
    logs = np.linspace(np.log(high), np.log(low), int(np.log(high / low) / spacing) + 2)
    best = int(evidence(np.exp(logs)).argmax())
    top = logs[best]
    if 0 < best < len(logs) - 1:
        lower, upper = logs[best + 1], logs[best - 1]
        for _ in range(30):
            left, middle, right = evidence(np.exp(top + _STENCIL * np.array([-1, 0, 1])))
            lower, upper = (top, upper) if right > left else (lower, top)
            bend = 2 * middle - left - right
            step = _STENCIL * (right - left) / (2 * bend) if bend > 0 else np.inf
            if abs(step) < 1e-5:
                return float(np.exp(top + step))
            top = top + step if lower < top + step < upper else (lower + upper) / 2
    return float(np.exp(top))


def _log_evidence(training: Training) -> Callable[[Floats], Floats]:
    if training.is_least_squares:
        return training.spectrum.log_evidence
    return np.vectorize(_Modes(training).log_evidence, otypes=[float])


def _typical_information(training: Training) -> float:
    if training.is_least_squares:
        return 1.0
    total = training.problem.blocks.reduce(lambda block: block.weigh(block.y).sum())
    return max(float(training.family.variance(np.array(total / training.moments.weight))), 1e-8)


class _Modes:
    """Penalised fits of a GLM on the principal components, each started from the one before."""

    def __init__(self, training: Training) -> None:
        self.training, self.first = training, int(training.intercept)
        self.slopes: Floats = np.diag(np.append(np.zeros(self.first), np.ones(training.spectrum.rank)))
        self.start: Floats | None = None

    def at(self, penalty: float) -> Solution:
        solution = solve(*self.training.principal, self.start, penalty * self.slopes)
        self.start = solution.beta
        return solution

    def edf(self, penalty: float, solution: Solution) -> float:
        shrunk = (solution.inverse_root()[self.first :] ** 2).sum() * penalty if penalty else 0.0
        return self.training.spectrum.rank - float(shrunk)

    def log_evidence(self, penalty: float) -> float:
        """Laplace's approximation, up to a constant."""
        solution = self.at(penalty)
        slopes, deviance = solution.beta[self.first :], self.training.principal[0].deviance(solution.beta)
        volume = np.linalg.slogdet(solution.hessian).logabsdet - len(slopes) * np.log(penalty)
        return float(-(deviance + penalty * slopes @ slopes + volume) / 2)

    def expansion(self, penalty: float) -> tuple[Spectrum, float, Floats]:
        """The least-squares problem that matches the likelihood at the mode; its weight; and its centre."""
        solution, first, spectrum = self.at(penalty), self.first, self.training.spectrum
        information = solution.hessian - penalty * self.slopes
        weight = float(information[0, 0]) if first else 1.0
        pivot = information[:first, first:].sum(axis=0) / weight
        values, turn = np.linalg.eigh(information[first:, first:] - weight * np.outer(pivot, pivot))
        values, turn = np.maximum(values[::-1], 1e-16 * values.max(initial=1e-100)), turn[:, ::-1]
        projections = solution.beta[first:] @ turn * (values + penalty) / np.sqrt(values)
        working = replace(
            spectrum, values=values, vectors=spectrum.vectors @ turn, projections=projections, floor=0.0
        )
        return working, weight, spectrum.vectors @ pivot


@dataclass(frozen=True, eq=False, repr=False)
class RidgeFit(ShrinkageFit, RowIntervals, ParametricFit):
    """Standard errors and intervals are those of the posterior under `prior`. There are no tests."""

    model: Ridge
    penalty_was_chosen: bool
    _posterior: Posterior | None

    # On wide noise, ridge's AIC falls below the mean's by about edf^2 / n.
    most_edf_share: ClassVar[float] = 0.1

    @cached_property
    def posterior(self) -> Posterior:
        return self._posterior or self.model.posterior(
            Training.of(self.design), self.estimate, self.penalty_was_chosen
        )

    @property
    def dispersion(self) -> float:
        return self.posterior.dispersion

    @property
    def reference_df(self) -> float:
        return self.posterior.df

    @cached_property
    def covariance_root(self) -> Floats:
        width = len(self.parameters)
        require_memory(
            8.0 * width**2, "The covariance", "Use the standard errors in .coefficients.", copies=4
        )
        return self.posterior.project(np.eye(width))

    @cached_property
    def unscaled_root(self) -> Floats:
        """A, with A A' the inverse of X'WX plus the penalty, which gives the leverages."""
        given = self.model.posterior(Training.of(self.design), self.estimate, chosen=False)
        return given.project(np.eye(len(self.parameters))) / self.sigma

    @property
    def coefficients(self) -> pd.DataFrame:
        table = super().coefficients
        errors = self.posterior.std_errors() * (1 if self.estimate.converged else np.nan)
        table = wald_table(table.index, table["estimate"].to_numpy(), errors, self.reference_df)
        return table.drop(columns=["statistic", "p_value"])

    @property
    def prior_scale(self) -> float:
        """tau = sigma / sqrt(penalty): the prior standard deviation of a slope per standard deviation of its column."""
        return self.sigma / np.sqrt(self.penalty) if self.penalty else np.inf

    @property
    def prior(self) -> pd.DataFrame:
        """The normal prior that the penalty implies for each slope, in the data's units: `mean std_dev lower upper`."""
        scaling = self.estimate.scaling
        spread = self.prior_scale / scaling.scale
        margin = critical_value() * spread
        names = np.array(self.design.encoding.names)[scaling.varies]
        return pd.DataFrame(
            {"mean": 0.0, "std_dev": spread, "lower": -margin, "upper": margin}, index=list(names)
        )

    def _eta_and_spread(self, predictors: Predictors) -> tuple[Floats, Floats]:
        spread = np.linalg.norm(self.posterior.project(predictors.matrix()), axis=1)
        return self.eta_at(predictors, self.parameters), spread

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        eta, spread = self._eta_and_spread(predictors)
        return self.link.inverse(eta + np.outer([-1, 1], spread * critical_value(self.reference_df, level)))

    def observation_bounds(self, predictors: Predictors, weights: Floats, level: float) -> Floats:
        weights = weights * np.divide(self.dispersion, self.posterior.new_dispersion)
        return observation_bounds(self, *self._eta_and_spread(predictors), weights, level)  # type: ignore[arg-type]

    def plot(self, *, seed: int = 0) -> Figure:
        """The path, as for every shrunken fit."""
        return self.plot_path()

    def plot_posterior(self, terms: str | Sequence[str] | None = None) -> Figure:
        """Each coefficient's prior, likelihood and posterior."""
        from understanding.bayes.figures import plot_ridge

        return plot_ridge(self, terms)

    def plot_residuals(self, *, seed: int = 0) -> Figure:
        """The diagnostic panels of a plain fit."""
        return ParametricFit.plot(self, seed=seed)

    @property
    def notes(self) -> tuple[str, ...]:
        note = (
            "The fit passes through every row, so its residual error, R² and likelihood say nothing of its worth. "
            "Judge it by cross-validation."
        )
        return (
            *super().notes,
            *([note] if self.family.estimates_dispersion and self.df_residual < 1 else []),
        )

    def _findings(self) -> list[Block]:
        shown = self._table()
        if not self.penalty:
            return [replace(coefficient_table(shown.frame), title=shown.title)]
        table = coefficient_table(shown.frame.assign(**{"prior sd": self.prior["std_dev"]}))
        doubt = ", and allow for the penalty having been estimated" if self.penalty_was_chosen else ""
        reading = [
            "The penalty implies a normal prior about 0, with standard deviation ",
            self.prior_scale,
            f" for the effect of one standard deviation of any column. Errors and intervals are posterior{doubt}.",
        ]
        return [replace(table, title=shown.title), Text(reading)]
