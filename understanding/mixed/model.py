"""The specification of a mixed model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.distributions.distribution import HeldOutPart
from understanding.distributions.families import find_family
from understanding.distributions.likelihood import Likelihood
from understanding.docstrings import documented
from understanding.errors import (
    FormulaError,
    OptionError,
    TwoCulturesWarning,
    require_choice,
    require_whole,
)
from understanding.forecasting.forecaster import has_only_probabilities
from understanding.forecasting.transformed import Transformed
from understanding.formula import Formula
from understanding.mixed.families import require_random_effects
from understanding.mixed.fit import MixedFit
from understanding.mixed.identification import exact_fit
from understanding.mixed.learnt import Learnt
from understanding.mixed.marginal import Optimum
from understanding.mixed.shortcut import placed_folds, suits_warm_starts
from understanding.mixed.training import Training
from understanding.model import FormulaModel, Shortcut
from understanding.tolerances import EPSILON

_MOST_NODES = 100
# Effects so many times the residuals may be on their way to an exact fit.
_RUNAWAY = 1e5


@documented
@dataclass(frozen=True)
class Mixed(FormulaModel):
    """A linear or generalised linear mixed model, with lme4's terms for the random effects.

    Parameters
    ----------
    formula : str
        With at least one term such as ``(1 | g)``, ``(1 + x | g)``, ``(x || g)`` or ``(1 | a / b)``.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma"}, optional
        Left open, it is binomial for two classes, and otherwise gaussian.
    event
    weights : str, optional
        A column of weights, or of a proportion's trials.
    weights_are : {"precision", "counts"}, optional
        As in `Regression`. Sampling weights are refused, since they would be needed at every level.
    functions : dict, optional
        Your own row-by-row functions, which the formula may call.
    link : str, optional
        For the binomial, "logit", "probit" or "cloglog". The other families take only their default.
    method : {"reml", "ml"}, optional
        Left open, REML for the gaussian, and maximum likelihood for the others.
    quadrature : int, optional
        The nodes of adaptive Gauss-Hermite quadrature, for one scalar effect; 1 is Laplace's approximation. Left
        open, enough to match 25 where quadrature applies.
    covariance : {"model"}, optional
        The errors are always the model's own.

    Examples
    --------
    >>> fit = und.Mixed("Reaction ~ Days + (Days | Subject)").fit(tc.datasets.load("sleepstudy"))
    >>> fit.coefficients[["estimate", "std_error", "df"]].round(1)
               estimate  std_error    df
    Intercept     251.4        6.8  17.0
    Days           10.5        1.5  17.0
    """

    _: KW_ONLY
    link: str | None = None
    method: str | None = None
    quadrature: int | None = None
    covariance: str | None = None

    takes_counts = keeps_weights = True
    special_terms = frozenset({"random"})
    in_place_of: ClassVar[Mapping[str, str]] = {
        "groups": "Random effects take the place of its clustered errors. Use one of them.",
        **dict.fromkeys(
            ("zero_inflation", "hurdle", "dispersion"),
            "For related rows, use groups= in place of the random effects.",
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("method", self.method, ("reml", "ml", None))
        if self.covariance not in (None, "model"):
            raise OptionError(
                f"A mixed model keeps its own errors, so it takes no covariance={self.covariance!r}. For robust "
                "errors, leave out the random effects and pass groups=."
            )
        if self.quadrature is not None:
            require_whole("quadrature", self.quadrature, 1)
            if self.quadrature > _MOST_NODES:
                raise OptionError(f"quadrature takes up to {_MOST_NODES} nodes, not {self.quadrature:,}.")
        if self.family is not None:
            self._require_suits(find_family(self.family).using(self.link))

    def _require_suits(self, family: Likelihood) -> None:
        require_random_effects(family)
        if self.method == "reml" and not family.is_least_squares:
            raise OptionError(f"REML is for the gaussian family, not {family.name}. Leave out method=.")

    @property
    def label(self) -> str:
        return self.formula

    @property
    def link_name(self) -> str | None:
        return self.link

    def parse(self, data: Dataset) -> Formula:
        if not (formula := super().parse(data)).random:
            raise FormulaError(
                f"{self.formula!r} has no random effect. Add one, as in (1 | g), or use Regression."
            )
        return formula

    def _training(self, design: Design) -> Training:
        self._require_suits(design.target.family)
        design.encoding.require_squarable()
        return Training.of(design, self.method != "ml", self.quadrature)

    def fit(self, data: Data, *, seed: int = 0) -> MixedFit:
        design = self.design(data)
        with design.threads():
            training = self._training(design)
        with training.threads():
            optimum = training.optimum(training.rows)
            learnt = Learnt.of(training, training.rows, optimum)
        if _runs_to_exact_fit(training, optimum):
            raise exact_fit(training.design, "The fixed and random terms together")
        fit = MixedFit(self, training.design, learnt, (training, optimum))
        if not (fit.converged or fit.design.resampled):
            warnings.warn(f"{self.label}: {fit.problems[0]}", TwoCulturesWarning, stacklevel=2)
        return fit

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        return _from_warm_starts(self._training(self.design(data)), folds, None)

    def distribution_shortcut(self, data: Dataset, folds: Ints, for_intervals: bool) -> Shortcut | None:
        training = self._training(self.design(data))
        target, weights = training.design.target, training.design.unit_weights
        # The intervals of counts depend on a test of each fold's own residuals.
        if for_intervals and target.family.discrete and not has_only_probabilities(target):
            return None
        if target.weights_are == "counts" or target.family.discrete:
            weights = training.rows.observed.trials
        return _from_warm_starts(training, folds, weights)


def _runs_to_exact_fit(training: Training, optimum: Optimum) -> bool:
    point, observed = optimum.point, training.rows.observed
    if not (point.family.estimates_dispersion and np.abs(point.theta).max() > _RUNAWAY):
        return False
    if not (optimum.converged and point.family.is_least_squares):
        return not optimum.converged
    # Rounding can end the search too. The scale then comes from the effects alone, or from that rounding.
    squares = observed.weights @ (observed.y - training.eta(point)) ** 2
    total = observed.weights @ (observed.y - np.average(observed.y, weights=observed.weights)) ** 2
    return bool(squares < 1e-3 * point.scale or squares < EPSILON * total)


def _from_warm_starts(training: Training, folds: Ints, precisions: Floats | None) -> Shortcut | None:
    """With the rows' `precisions`, it has their distributions too."""
    if not suits_warm_starts(training):
        return None
    predicted, parts, transform = np.full(folds.shape, np.nan), [], training.design.target.transform
    for repeat, rows, placed in placed_folds(training, folds):
        predicted[repeat, rows] = placed.restored(transform)
        if precisions is not None:
            own = Transformed.of(placed.predictive(precisions[rows]), transform)
            parts.append(HeldOutPart(repeat, rows, own))
    return Shortcut("warm start", predicted, parts=None if precisions is None else parts)
