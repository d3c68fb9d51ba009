"""A fit as a statsmodels result, set up so that statsmodels reports the same estimates and errors."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.sm_exceptions import DomainWarning

from understanding.distributions.counts import NegativeBinomial
from understanding.distributions.joint import Joint
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError, OptionError
from understanding.inference.tested import TestedFit

THEIR_FAMILIES = {
    "gaussian": "Gaussian",
    "binomial": "Binomial",
    "poisson": "Poisson",
    "negative_binomial": "Poisson",
    "gamma": "Gamma",
    "inverse_gaussian": "InverseGaussian",
}
THEIR_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
    "sqrt": "Sqrt",
}
LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}


def export(fit: TestedFit) -> Any:
    if not fit.estimator.is_ml:
        raise OptionError(
            f"statsmodels has no counterpart of {fit.model.label}: only of fits with method='ml'."
        )
    if isinstance(fit.family, Joint):
        raise OptionError(
            f"A {fit.family.title} fit with its further parameters has no export. See und.Statsmodels."
        )
    if fit.solution.separation or fit.solution.boundary or not fit.converged:
        raise FitError(f"statsmodels would print numbers that mean nothing. {fit.problems[0]}")
    return _export_classes(fit) if fit.target.outcome == "classes" else _export_glm(fit)


def _exog(fit: TestedFit) -> pd.DataFrame:
    design = fit.design
    return pd.DataFrame(design.matrix(), design.data.index, design.encoding.names).loc[:, ~fit.null.aliased]


def _export_glm(fit: TestedFit) -> Any:
    design, exog, kept = fit.design, _exog(fit), ~fit.null.aliased
    endog = pd.Series(design.y, exog.index, name=design.formula.response.name)
    use_t = bool(np.isfinite(fit.reference_df))
    counts = design.counts
    if fit.family.is_least_squares and design.offset is None and counts is None:
        model = sm.OLS(endog, exog) if design.weights is None else sm.WLS(endog, exog, design.weights)
        result = model.fit(method="qr")
    else:
        weights = design.weights if counts is None else design.unit_weights / counts
        if fit.family.name == "binomial" and (design.y * (1 - design.y)).any():
            # Only the two-column form has the binomial coefficient in its likelihood.
            trials = design.unit_weights if design.response.trials is None else design.response.trials
            endog = pd.DataFrame({"successes": endog * trials, "failures": (1 - endog) * trials})
            weights = design.unit_weights / trials / (1 if counts is None else counts)
        with warnings.catch_warnings(action="ignore", category=DomainWarning):
            model = sm.GLM(
                endog,
                exog,
                statsmodels_family(fit.family),
                offset=design.offset,
                var_weights=weights,
                freq_weights=counts,
            )
        result = model.fit(fit.parameters[kept], scale=float(fit.dispersion), use_t=use_t, tol=1e-12)
    if fit.robust:
        _use_covariance(fit, result, fit.covariance_root[kept])
    return result


def statsmodels_family(family: Likelihood) -> Any:
    link = getattr(sm.families.links, THEIR_LINKS[family.link.name])()
    if isinstance(family, NegativeBinomial) and np.isfinite(family.theta):
        return sm.families.NegativeBinomial(link, 1 / family.theta)
    if (name := THEIR_FAMILIES.get(family.name.removeprefix("quasi"))) is None:
        raise OptionError(f"statsmodels has no counterpart of the {family.name} family.")
    return getattr(sm.families, name)(link)


def _export_classes(fit: TestedFit) -> Any:
    design, exog, classes = fit.design, _exog(fit), fit.target.classes
    if design.weights is not None:
        raise OptionError(
            f"statsmodels' {fit.target.family.name} model takes no weights. Repeat the rows instead."
        )
    kept, is_ordinal = ~fit.maximum.aliased, fit.target.family.name == "ordinal"
    start, root = fit.parameters[kept], fit.covariance_root[kept]
    labelled = pd.Categorical.from_codes(design.y.astype(np.intp), list(classes), ordered=is_ordinal)
    endog = pd.Series(labelled, exog.index, name=fit.target.name)
    if is_ordinal:
        # statsmodels holds the first threshold, then the logs of the gaps.
        later = len(start) - len(classes) + 2
        gaps = np.diff(start[later - 1 :])
        start[later:], root[later:] = np.log(gaps), np.diff(root[later - 1 :], axis=0) / gaps[:, None]
        slopes = exog.iloc[:, 1:] if exog.shape[1] > 1 else None
        result = OrderedModel(endog, slopes, design.offset, LATENT[fit.link.name]).fit(
            start, "bfgs", disp=False, gtol=1
        )
    else:
        result = sm.MNLogit(endog, exog).fit(start, disp=False)
    if fit.robust:
        _use_covariance(fit, result, root)
    return result


def _use_covariance(fit: TestedFit, result: Any, root: Any) -> None:
    """statsmodels' GLM would give HC0 when asked for HC1 or HC3, so it is handed ours."""
    # statsmodels takes one number of degrees of freedom, so it gets the fewest.
    inner, df = result._results, float(np.nanmin(fit.estimates.df))
    inner.cov_params_default, inner.cov_type = (
        root @ root.T,
        "cluster" if fit.group_count else str(fit.robust).upper(),
    )
    inner.cov_kwds = {"description": f"Standard errors: {fit.errors}"}
    inner.use_t = bool(np.isfinite(fit.reference_df))
    if inner.use_t:
        inner.df_resid_inference = df
    for stale in ("bse", "tvalues", "pvalues"):
        inner._cache.pop(stale, None)
