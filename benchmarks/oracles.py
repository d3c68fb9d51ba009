"""statsmodels' answer for a regression, set against ours wherever statsmodels converges."""

import warnings
from dataclasses import replace

import numpy as np
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

import understanding as und
from understanding.distributions.joint import Joint
from understanding.regression.export import LATENT, statsmodels_family

_MOST_WORK = 3e8
# Log odds that overflow a float are on their way to infinity, and so have not converged.
_RUN_OFF = 709


def disagreement(fit):
    """How our fit is worse than statsmodels' or differs from it; empty if it agrees, None if there is no answer."""
    if not fit.estimator.is_ml or fit.n * fit.rank**2 > _MOST_WORK or not fit.rank or fit.is_exact:
        return None
    matrix = fit.design.matrix()[:, ~fit.null.aliased]
    # statsmodels does not condition its columns, so it is given orthogonal ones with the same span.
    axes, triangle = np.linalg.qr(matrix)
    axes, triangle = axes * np.sqrt(fit.n), triangle / np.sqrt(fit.n)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            if isinstance(fit.family, Joint):
                return _of_joint(fit)
            if fit.target.outcome == "classes":
                return _of_classes(fit, axes)
            return _of_glm(fit, axes, np.linalg.inv(triangle)) or _of_theta(fit, axes)
        except (ValueError, np.linalg.LinAlgError):
            return None


def wrong_test(fit):
    """What is amiss with the errors, or with the test of the last term, which a fit without it must confirm."""
    if fit.problems or not fit.estimator.is_ml or fit.design.n * fit.rank**2 > 1e7 or not fit.terms:
        return ""
    plain = fit.with_model_errors()
    if (fit.coefficients.p_value.isna() & plain.coefficients.p_value.notna()).any():
        return "a robust error is missing"
    formula = fit.design.formula.parts["mean"]
    if not formula.terms:
        return ""
    try:
        smaller = replace(fit.model, formula=formula.text(formula.terms[:-1])).fit(fit.design.data)
    except und.TwoCulturesError:
        return ""
    if smaller.problems or smaller.rank >= fit.rank:
        return ""
    table, name = plain.anova("lr", refit_theta=True), formula.terms[-1].name
    if (plain.overall_test is None and np.isfinite(plain.null_deviance)) or name not in table.index:
        return f"a test is missing: {table.notes}"
    gain = (smaller.deviance - fit.deviance) / fit.deviance_unit
    gain = 2 * (fit.loglik - smaller.loglik) if fit.family.shapes else gain
    found = table.statistic[name]
    return (
        ""
        if np.isclose(found, gain, rtol=1e-4, atol=1e-4)
        else f"{name} has {found:.6g}, and refitting {gain:.6g}"
    )


def _of_glm(fit, axes, to_design):
    design, family = fit.design, statsmodels_family(fit.family)
    model = sm.GLM(design.y, axes, family, offset=design.offset, var_weights=design.weights)
    result = model.fit(tol=1e-12, rtol=1e-12, maxiter=300, scale=float(fit.dispersion))
    eta = axes @ result.params + (0 if design.offset is None else design.offset)
    low, high = fit.family.bounds
    if not (result.converged and low < eta.min() and eta.max() < high):
        return None
    if fit.link.name == "inverse" and eta.min() < 0 < eta.max():
        return None  # a curve with a pole between two rows describes nothing
    # statsmodels clips means, so its own deviance can be too low.
    deviance = float(design.unit_weights @ fit.family.deviance_at(design.y, eta))
    slack = 1e-6 * (deviance + 1e-3 * np.nan_to_num(fit.null_deviance))
    # A maximum at infinity is only approached, and with a constant response no deviance gives a scale.
    slack += 1e-7 * bool(fit.solution.separation)
    if fit.deviance > deviance + slack:
        return f"deviance {fit.deviance:.9g} is above statsmodels' {deviance:.9g}"
    if (
        fit.problems
        or fit.deviance < deviance - 1e-9 * deviance
        or np.abs(eta - fit.eta).max() > 1e-3 * np.std(eta)
    ):
        return ""
    if np.abs(eta).max() > 20 and fit.link.unitless and fit.target.outcome == "event":
        return ""
    if not np.isclose(result.deviance, fit.deviance, rtol=1e-5, atol=slack):
        return f"deviance {fit.deviance:.9g} is statsmodels' {result.deviance:.9g}"
    kept = ~fit.null.aliased
    errors = np.sqrt(np.diag(to_design @ result.cov_params() @ to_design.T))
    ours = fit.unscaled_root.std_errors()[kept] * fit.sigma
    # Sampling weights in the millions are not so many cases, and statsmodels stops as early as ever.
    per_case = ours * np.sqrt(1 if fit.family.estimates_dispersion else design.case_weight(fit.model.weights))
    if np.abs((to_design @ result.params - fit.parameters[kept]) / per_case).max() > 0.01:
        return "estimates differ from statsmodels'"
    if not np.allclose(ours, errors, rtol=2e-3):
        # Where the working weights lie far apart, it clips them and loses digits. A QR of them does neither.
        weights = design.unit_weights * family.link.inverse_deriv(eta) ** 2 / family.variance(result.mu)
        triangle = np.linalg.qr(axes * np.sqrt(weights)[:, None], "r")
        errors = np.linalg.norm(to_design @ np.linalg.inv(triangle), axis=1) * np.sqrt(result.scale)
    return "" if np.allclose(ours, errors, rtol=2e-3) else "standard errors differ from statsmodels'"


def _of_theta(fit, axes):
    if not fit.family.shapes or fit.link.name != "log" or fit.design.weights is not None:
        return ""
    result = sm.NegativeBinomial(fit.design.y, axes, offset=fit.design.offset).fit(disp=False, maxiter=200)
    # Near Poisson's, its likelihood is mostly rounding.
    return _lower(fit, result) if result.params[-1] > 1e-5 else ""


def _of_joint(fit):
    """Its own distribution must give its likelihood, and statsmodels, where it has the model, no higher one."""
    design, family = fit.design, fit.family
    if design.weights is not None or fit.n > 5000:
        return None
    own, mean, dispersion = family.given(fit.inputs)
    total = own.log_density(design.y, mean, dispersion).sum()
    if not np.isclose(total, fit.formula_loglik, rtol=1e-7, atol=1e-4):
        return f"log-likelihood {fit.formula_loglik:.9g} is {total:.9g} by its distribution"
    ends = np.cumsum(design.encoding.part_widths)[:-1]
    parts = zip(np.split(design.matrix(), ends, axis=1), np.split(~fit.null.aliased, ends), strict=True)
    x, *others = (np.linalg.qr(matrix[:, kept])[0] * np.sqrt(fit.n) for matrix, kept in parts)
    if family.zeros == "zero_inflation" and len(others) == 1:
        make = sm.ZeroInflatedPoisson if family.name == "poisson" else sm.ZeroInflatedNegativeBinomialP
        result = make(design.y, x, others[0], offset=design.offset).fit(disp=False, maxiter=300)
        if np.abs(others[0] @ result.params[: others[0].shape[1]]).max() > _RUN_OFF:
            return None
        # Near Poisson's, its likelihood is mostly rounding.
        return _lower(fit, result) if family.name == "poisson" or result.params[-1] > 1e-5 else ""
    if family.name == "beta" and fit.link.name == "logit" and not family.zeros:
        return _lower(fit, BetaModel(design.y, x, *others).fit(disp=False, maxiter=300))
    if family.name == "student_t" and not others and fit.n * fit.rank < 10_000:
        result = TLinearModel(design.y, x).fit(method="bfgs", disp=False)
        return (
            _lower(fit, result) if 0.5 < result.params[-2] < 1e5 and result.mle_retvals["converged"] else ""
        )
    return None


def _of_classes(fit, axes):
    if fit.design.weights is not None or fit.n > 5000:
        return None
    codes = fit.design.y.astype(int)
    if fit.family.name == "multinomial":
        return _lower(fit, sm.MNLogit(codes, axes).fit(disp=False, maxiter=100))
    slopes = axes[:, 1:] if axes.shape[1] > 1 else None
    if fit.n * fit.rank**2 > 2e5:
        return None
    return _lower(
        fit, OrderedModel(codes, slopes, distr=LATENT[fit.link.name]).fit(method="bfgs", disp=False)
    )


def _lower(fit, result):
    if not np.isfinite(result.llf):
        return None
    is_lower = fit.formula_loglik < result.llf - 1e-6 * (abs(result.llf) + 1)
    return (
        f"log-likelihood {fit.formula_loglik:.9g} is below statsmodels' {result.llf:.9g}" if is_lower else ""
    )
