"""Ridge read as a normal prior: the posterior covariance, kept in a form whose size follows the rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.formula import Predictors
from understanding.linalg.root import Root
from understanding.shrinkage.spectrum import Spectrum
from understanding.shrinkage.standardising import Scaling

_STEP_IN_LOG_PENALTY = 0.05
# Of the half-t prior on a learnt scale. A half-Cauchy would leave separated classes without a posterior mean.
SCALE_DF = 3


def log_penalty_prior(log_penalty: Floats, typical_ratio: float) -> Floats:
    """The log density of log(penalty), when tau / sigma is half-t with scale `typical_ratio`."""
    log_square = -log_penalty - np.log(SCALE_DF * typical_ratio**2)
    return log_square / 2 - (SCALE_DF + 1) / 2 * np.logaddexp(0, log_square) - betaln(0.5, SCALE_DF / 2)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Independent parts, as standard deviations of the standardised fit.

    The slopes vary along `vectors @ core`, and by `unseen` in each direction that the rows never show. The
    linear predictor at `pivot`, a point in the standardised columns, varies by `level`. `df` is that of the
    t distribution, of which these are the scales, and `dispersion` the squared scale of an error at this
    penalty; `new_dispersion` is its average over the penalties that are plausible.
    """

    scaling: Scaling
    vectors: Floats
    core: Floats
    unseen: float
    pivot: Floats
    level: float
    dispersion: float
    new_dispersion: float
    df: float

    @classmethod
    def of(
        cls,
        scaling: Scaling,
        spectrum: Spectrum,
        penalty: float,
        *,
        chosen: bool,
        fixed_dispersion: float | None,
        weight: float,
        pivot: Floats,
    ) -> Posterior:
        """`weight` is the information about the intercept.

        A `chosen` penalty is uncertain, and if it is taken as known, weak data give intervals of no width. The
        covariance is then the mean squared distance from the estimate, over the posterior of the penalty under a
        prior that is uniform on the effective degrees of freedom.
        """
        penalties, shares = np.array([penalty]), np.ones(1)
        if chosen and spectrum.rank and penalty:
            penalties, shares = _penalty_posterior(spectrum, penalty, fixed_dispersion)
        # No penalty is a flat prior, under which each slope costs a degree of freedom.
        df = spectrum.rows - spectrum.rank * (penalty == 0) if fixed_dispersion is None else np.inf
        dispersion = fixed_dispersion or 1.0
        dispersions = np.full_like(penalties, dispersion)
        if fixed_dispersion is None:
            dispersions = spectrum.penalised_squares(penalties) / (df or np.nan)
            dispersion = float(spectrum.penalised_squares(penalty)) / (df or np.nan)
        weighted = shares * dispersions
        core = np.diag(np.sqrt(weighted @ (1 / (spectrum.values + penalties[:, None]))))
        if len(penalties) > 1:
            moves = (spectrum.kept(penalties) - spectrum.kept(penalty)) * spectrum.projections
            moves *= np.sqrt(shares[:, None] / spectrum.values)
            core = np.linalg.qr(np.vstack([core, moves]), "r").T
        unseen = np.sqrt(weighted @ (1 / penalties)) if spectrum.rank < scaling.width else 0.0
        level = np.sqrt(weighted.sum() / weight) if scaling.intercept else 0.0
        return cls(
            scaling, spectrum.vectors, core, unseen, pivot, level, dispersion, float(weighted.sum()), df
        )

    def project(self, matrix: Floats) -> Floats:
        """`matrix @ root`, where root root' is the covariance of the coefficients in the data's units."""
        scaling = self.scaling
        ones = matrix[:, :1] * scaling.intercept
        columns = matrix[:, scaling.varies] / scaling.scale - ones * (
            scaling.centre / scaling.scale + self.pivot
        )
        scores = columns @ self.vectors
        unseen = [self.unseen * (columns - scores @ self.vectors.T)] if self.unseen else []
        return np.hstack([self.level * ones, scores @ self.core, *unseen])

    def spreads(self, predictors: Predictors) -> Floats:
        """The standard errors of the linear predictor."""
        pieces = runs(predictors.n, 2_000_000 // len(self.scaling.varies) + 1)
        each = (np.linalg.norm(self.project(predictors.take(rows).matrix()), axis=1) for rows in pieces)
        return np.concatenate([np.empty(0), *each])

    def std_errors(self) -> Floats:
        scaling = self.scaling
        hidden = np.maximum(1 - np.vecdot(self.vectors, self.vectors), 0)
        variances = ((self.vectors @ self.core) ** 2).sum(axis=1) + self.unseen**2 * hidden
        errors = np.full(len(scaling.varies), np.nan)
        errors[scaling.varies] = np.sqrt(variances) / scaling.scale
        if scaling.intercept:
            errors[0] = np.linalg.norm(self.project(np.eye(1, len(errors))))
        return errors


@dataclass(frozen=True, eq=False)
class RootPosterior:
    """The same, from the `root` of the covariance in the data's units, which keeps a large factor sparse."""

    root: Root
    scaling: Scaling
    dispersion: float
    df: float

    @property
    def new_dispersion(self) -> float:
        return self.dispersion

    def project(self, matrix: Floats) -> Floats:
        return matrix @ self.root.toarray()

    def spreads(self, predictors: Predictors) -> Floats:
        return np.sqrt(predictors.compact().variances(self.root))

    def std_errors(self) -> Floats:
        return np.where(self.scaling.constant, np.nan, self.root.std_errors())


def _penalty_posterior(
    spectrum: Spectrum, penalty: float, fixed_dispersion: float | None
) -> tuple[Floats, Floats]:
    low, high = spectrum.penalty_range()
    ends = np.log([min(low, penalty * 1e-3), max(high, penalty)])
    penalties = np.exp(np.arange(ends[0], ends[1], _STEP_IN_LOG_PENALTY))
    if fixed_dispersion is None:
        evidence = spectrum.log_evidence(penalties)
    else:
        evidence = (
            -(spectrum.penalised_squares(penalties) / fixed_dispersion + spectrum.log_volume(penalties)) / 2
        )
    edf_slope = (spectrum.kept(penalties) * penalties[:, None] / (spectrum.values + penalties[:, None])).sum(
        axis=1
    )
    shares = np.exp(evidence - evidence.max()) * edf_slope
    return penalties, shares / shares.sum()
