"""Prior, likelihood and posterior of a Bayesian fit."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from understanding.arrays import Floats
from understanding.bayes.laws import Scalars
from understanding.bayes.posterior_fit import PosteriorFit
from understanding.bayes.prior import SHAPES
from understanding.bayes.whitening import Standardised
from understanding.shrinkage.posterior_figure import Terms, panels


def plot_posterior(fit: PosteriorFit, terms: Terms) -> Figure:
    prior, draws = fit.assumed, fit.posterior.draws.coefficients
    shape, likelihood = (
        SHAPES[prior.shape],
        _likelihood(Standardised(fit.design, prior), fit.eta, fit.medians),
    )
    return panels(
        fit, prior.scaling, fit.prior, (shape.density, shape.upper), likelihood, lambda k: draws[:, k], terms
    )


def _likelihood(problem: Standardised, eta: Floats, at: Scalars) -> tuple[Floats, Floats]:
    """The peak and standard error of each slope's likelihood, by design column; NaN where it is flat."""
    scaling = problem.prior.scaling
    peaks, errors = np.full((2, len(scaling.varies)), np.nan)
    if scaling.width >= 2 * len(eta):
        return peaks, errors
    # A prior too faint to move an identified slope keeps the others finite.
    faint = 1e-13 * problem.law.working(problem.rows, eta, at)[1].sum()
    strengths = np.full(len(problem.columns), faint)
    beta, information = problem.mode(strengths, at, problem.unpenalised_start())
    variances = np.linalg.inv(information + np.diag(strengths)).diagonal()[int(scaling.intercept) :]
    errors[scaling.varies] = (
        np.sqrt(np.where((variances > 0) & (variances * faint < 1e-2 / len(beta)), variances, np.nan))
        / scaling.scale
    )
    return problem.to_design(beta), errors
