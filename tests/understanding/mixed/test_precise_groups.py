"""Rows that fix their group's effect all but exactly leave a regression of those effects, a row for each group."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import understanding as und

GROUPS = 20


def response(family, eta, precision, rng):
    if family == "poisson":
        return rng.poisson(precision * np.exp(eta))
    if family == "binomial":
        return rng.binomial(int(precision), 1 / (1 + np.exp(-eta)))
    if family == "gamma":
        return rng.gamma(precision, np.exp(eta) / precision)
    return eta + rng.normal(size=len(eta)) / np.sqrt(precision)


@pytest.mark.parametrize("precision", [1e4, 1e7, 1e10])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {}),
        ("poisson", {"quadrature": 1}),
        ("binomial", {"quadrature": 1}),
        ("gamma", {"link": "log"}),
        ("gaussian", {"method": "ml"}),
    ],
)
def test_errors_are_those_of_the_regression_of_the_effects(family, options, precision):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(GROUPS), 10)
    effects, w, x = rng.normal(size=GROUPS), rng.normal(size=GROUPS), rng.normal(size=len(g))
    rows = pd.DataFrame(
        {"g": g, "w": w[g], "x": x, "y": response(family, effects[g] + x / 3, precision, rng)}
    )
    left = "cbind(y, f)" if family == "binomial" else "y"
    fit = und.fit(f"{left} ~ w + x + (1 | g)", rows.assign(f=precision - rows.y), family=family, **options)
    between = sm.OLS(effects, sm.add_constant(w)).fit()
    assert fit.converged
    assert_allclose(fit.coefficients.std_error[:2], between.bse * np.sqrt(1 - 2 / GROUPS), rtol=0.01)
    assert fit.coefficients.p_value["w"] == pytest.approx(
        between.pvalues[1], abs=0.03 if family == "gaussian" else 0.012
    )
    # The log of a normal sample's standard deviation has an error of 1 / sqrt(2 n).
    lower, upper = fit.variances.iloc[0][["lower", "upper"]]
    assert np.log(upper / lower) == pytest.approx(2 * 1.96 / np.sqrt(2 * GROUPS), rel=0.03)


def counts(mean, groups=40):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(groups), 6)
    x, effects = rng.normal(size=len(g)), rng.normal(size=groups)
    return pd.DataFrame({"g": g, "x": x, "y": rng.poisson(mean * np.exp(effects[g] / 2 + x / 3))})


def test_a_new_groups_large_count_is_lognormal():
    rows = counts(1e8, 400)
    fit = und.fit("y ~ x + (1 | g)", rows, family="poisson")
    new = pd.DataFrame({"g": -1, "x": 0.0, "y": np.rint(1e8 * np.exp(np.linspace(-1, 1, 7)))})
    exact = stats.lognorm(fit.variances.std_dev.iloc[0], scale=np.exp(fit.coefficients.estimate["Intercept"]))
    found = fit.distribution(new, unseen="average")
    assert_allclose(found.log_density(new.y), exact.logpdf(new.y), atol=0.03)
    assert_allclose(found.cdf(new.y), exact.cdf(new.y), atol=2e-3)


def test_a_smaller_negative_binomial_leaves_an_infinite_theta():
    """glmmTMB against MASS::glm.nb."""
    tests = und.fit("y ~ x + (1 | g)", counts(1e6), family="negative_binomial").variance_tests()
    assert tests.statistic.iloc[0] == pytest.approx(2529.5, abs=0.1)
