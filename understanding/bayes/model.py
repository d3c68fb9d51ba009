"""Regression with a prior on its slopes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.bayes.draws import Posterior, Sampled, offset_of
from understanding.bayes.exact import Exact
from understanding.bayes.fit import BayesianFit
from understanding.bayes.groups import Groups
from understanding.bayes.laws import LAWS
from understanding.bayes.prior import SHAPES, Prior
from understanding.bayes.whitening import Standardised
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.design.weights import MOST_CASES
from understanding.distributions.distribution import Distribution
from understanding.docstrings import documented
from understanding.errors import (
    DataError,
    FormulaError,
    OptionError,
    TwoCulturesWarning,
    listing,
    require_choice,
    require_whole,
)
from understanding.forecasting.folds import FoldForecast, weighs_by_precision
from understanding.formula import Predictors
from understanding.formula.spelling import has_random_effects
from understanding.mixed.identification import exact_fit
from understanding.mixed.terms import RandomDesign
from understanding.model import FormulaModel, Shortcut
from understanding.shrinkage.folds import FoldFits
from understanding.shrinkage.method import require_penalty
from understanding.shrinkage.training import Training


@documented
@dataclass(frozen=True)
class BayesianRidge(FormulaModel):
    """Bayesian regression, in which the standardised slopes share a prior with scale tau.

    Give `penalty`, or `prior_scale`, or neither: tau then has a prior of its own and is integrated out. The
    intercept's prior is flat, and sigma's is 1 / sigma. With gaussian errors and a normal prior the posterior is
    exact. Other families and priors are sampled with PyMC and nutpie. So are random effects, whose standard
    deviations have half-t priors.

    Parameters
    ----------
    formula : str
        The response and the terms, as in R, with any random effects such as ``(1 + x | g)``.
    penalty : float, optional
        ``sigma ** 2 / tau ** 2``, as in `Ridge`.
    family : str, optional
        "gaussian", "student_t", "binomial", "poisson" or "negative_binomial". By default it follows the response.
    event
    weights
    weights_are
    functions
    prior : {"normal", "laplace", "horseshoe"}, default "normal"
        The shape of the slopes' prior. The last two suit a few large slopes among many small ones.
    prior_scale : float or dict, optional
        One number is tau, for the effect of one standard deviation of any column. A dict by term or coefficient is
        in the coefficients' own units, and the terms that it leaves out share tau.
    prior_mean : float or dict, default 0.0
        In the coefficients' own units: one number, or a dict by term or coefficient.
    unpenalised : list of str, default ()
        Terms or coefficients whose prior is flat.
    sampler : {"auto", "exact", "nuts"}, default "auto"
        "auto" is exact where that is possible. "nuts" always samples.
    draws : int, default 1000
        The posterior draws of each chain.
    chains : int, default 4
        The number of chains.

    Examples
    --------
    >>> fit = und.BayesianRidge("Fertility ~ Education + Catholic").fit(tc.datasets.load("swiss"))
    >>> fit.coefficients.round(2)
               estimate  std_error  lower  upper
    Intercept     74.03       2.37  69.35  78.69
    Education     -0.75       0.13  -1.01  -0.49
    Catholic       0.11       0.03   0.05   0.17
    """

    penalty: float | None = None
    _: KW_ONLY
    prior: str = "normal"
    prior_scale: float | Mapping[str, float] | None = None
    prior_mean: float | Mapping[str, float] = 0.0
    unpenalised: Sequence[str] = ()
    sampler: str = "auto"
    draws: int = 1000
    chains: int = 4

    special_terms = frozenset({"random"})

    def __post_init__(self) -> None:
        super().__post_init__()
        require_penalty(self.penalty)
        require_choice("prior", self.prior, SHAPES)
        require_choice("sampler", self.sampler, ("auto", "exact", "nuts"))
        require_whole("draws", self.draws, 100)
        require_whole("chains", self.chains, 2)
        object.__setattr__(self, "prior_mean", _numbers("prior_mean", self.prior_mean, -np.inf))
        object.__setattr__(self, "unpenalised", _names("unpenalised", self.unpenalised))
        if self.prior_scale is not None:
            object.__setattr__(self, "prior_scale", _numbers("prior_scale", self.prior_scale, 0))
        if self.penalty is not None and isinstance(self.prior_scale, float):
            raise OptionError("penalty and prior_scale both set the prior's width. Give one of them.")
        self._is_exact(self.family or "gaussian")

    def _is_exact(self, family: str) -> bool:
        if family not in LAWS:
            raise OptionError(
                f"BayesianRidge cannot fit the {family} family, only {listing(LAWS)}. "
                "Name one of those with family=, or choose another model."
            )
        is_grouped = has_random_effects(self.formula)
        if self.sampler == "exact" and is_grouped:
            raise OptionError("There is no exact posterior with random effects. Leave sampler out.")
        can_be = family == "gaussian" and self.prior == "normal" and not is_grouped
        if self.sampler == "exact" and not can_be:
            raise OptionError(
                f"There is no exact posterior for the {family} family with a {self.prior} prior. Leave sampler out."
            )
        return can_be and self.sampler != "nuts"

    @property
    def label(self) -> str:
        settings = {
            "penalty": self.penalty,
            "prior": None if self.prior == "normal" else self.prior,
            "prior_scale": self.prior_scale,
            "prior_mean": self.prior_mean or None,
            "unpenalised": list(self.unpenalised) or None,
            "sampler": "nuts" if self.sampler == "nuts" else None,
        }
        given = "".join(
            f", {name}={value:g}" if isinstance(value, Real) else f", {name}={value}"
            for name, value in settings.items()
            if value is not None
        )
        return f"BayesianRidge({self.formula}{given})"

    def _prepare(self, data: Data) -> tuple[Design, Training, Prior]:
        design = self.design(data)
        self._is_exact(design.target.family.name)
        training = Training.of(design)
        if not training.scaling.width + training.intercept:
            raise FormulaError(
                f"{self.formula!r} has no coefficient to estimate. Add a term or the intercept."
            )
        return design, training, Prior.of(self, design, training, design.resampled)

    def fit(self, data: Data, *, seed: int = 0) -> BayesianFit:
        require_whole("seed", seed, 0)
        design, training, prior = self._prepare(data)
        if design.counts is not None:
            raise DataError(
                f"{self.label} takes a frequency table of up to {MOST_CASES:,} cases, and this has {design.cases:,}. "
                "Use Ridge, whose posterior is then as good."
            )
        posterior: Posterior
        problem = _problem(design, prior)
        if self._is_exact(design.target.family.name):
            posterior = Exact.of(training, prior, self.chains * self.draws, seed)
        else:
            _require_residuals(design, training)
            _require_residuals_within_groups(problem)
            from understanding.bayes.nuts import sample

            posterior = sample(problem, self.chains, self.draws, seed)
        fit = BayesianFit(self, design, prior, posterior, seed, self.chains)
        if problem.groups is not None:
            from understanding.bayes.grouped_fit import GroupedFit

            assert isinstance(posterior, Sampled)
            fit = GroupedFit(self, problem.design, prior, posterior, seed, self.chains, problem.groups.random)
        if fit.problems and not design.resampled:
            warnings.warn(f"{self.label}: {fit.problems[0]}", TwoCulturesWarning, stacklevel=2)
        return fit

    def to_pymc(self, data: Data) -> Any:
        """The `pymc.Model` of these rows, to extend or to sample in another way.

        Parameters
        ----------
        data

        Returns
        -------
        pymc.Model
            Nothing is sampled. The coefficients are ``beta``.
        """
        from understanding.bayes.graph import plain_model

        design, _, prior = self._prepare(data)
        return plain_model(_problem(design, prior))

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        """Each fold's exact posterior, from the cross-products of all rows less its own."""
        return self._shortcut(data, folds, with_parts=False)

    def distribution_shortcut(self, data: Dataset, folds: Ints, for_intervals: bool) -> Shortcut | None:
        return None if for_intervals else self._shortcut(data, folds, with_parts=True)

    def _shortcut(self, data: Dataset, folds: Ints, with_parts: bool) -> Shortcut | None:
        if not self._is_exact(self.response(data).target.family.name):
            self._prepare(data)  # a mistake in the prior is reported before any fold is sampled
            return None
        fits = FoldFits.of(self, data, folds)
        Prior.of(self, fits.design, fits.whole, data.resampled)
        with_parts &= weighs_by_precision(fits.design)

        def fit(training: Training) -> tuple[Floats, FoldForecast | None]:
            try:
                exact = Exact.of(training, Prior.of(self, fits.design, training, resampled=True))
            except DataError:
                return np.full(training.width, np.nan), None  # a refit reports what went wrong
            return exact.mean, partial(_predictive, exact) if with_parts else None

        return fits.shortcut(fit)


def _predictive(posterior: Exact, predictors: Predictors, weights: Floats) -> Distribution:
    return posterior.predictive(predictors.matrix(), offset_of(predictors), weights)


def _problem(design: Design, prior: Prior) -> Standardised:
    if not design.formula.random:
        return Standardised(design, prior)
    random, design = RandomDesign.learn(design)
    return Standardised(design, prior, Groups.of(random, design))


def _require_residuals(design: Design, training: Training) -> None:
    """A sampler would chase sigma towards 0 for minutes."""
    if not training.is_least_squares:
        return
    spectrum = training.spectrum
    if spectrum.rank < spectrum.rows and spectrum.floor <= 1e-24 * (spectrum.projections**2).sum():
        raise DataError(
            f"The terms fit {design.formula.response.name} exactly, so sigma has no posterior to sample. "
            "Drop the term that repeats the response."
        )


def _require_residuals_within_groups(problem: Standardised) -> None:
    if problem.groups is None or not problem.law.glm.is_least_squares:
        return
    if problem.groups.fit_exactly(problem.columns, problem.rows.y - problem.offset):
        raise exact_fit(problem.design, "The fixed and random terms together")


def _names(setting: str, value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise OptionError(f"{setting} takes the names of terms, not {value!r}.")
    return names


def _numbers(setting: str, value: Any, above: float) -> Any:
    """A float, or a dict of them of our own, from a number, a mapping or a Series."""
    if hasattr(value, "items"):
        names = _names(setting, list(value.keys()))
        return {name: _number(f"{setting} for {name!r}", value[name], above) for name in names}
    return _number(setting, value, above)


def _number(setting: str, value: Any, above: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not above < float(value) < np.inf:
        advice = " above 0. For a flat prior, use unpenalised=" if above == 0 else ""
        raise OptionError(f"{setting} is {value!r}, but must be a finite number{advice}.")
    return float(value)
