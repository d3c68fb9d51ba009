"""A survey's weights often add up to its population. Nothing that is read off a fit may depend on that."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import understanding as und

_RNG = np.random.default_rng(0)
SURVEY = pd.DataFrame({"x": _RNG.normal(size=150), "w": _RNG.lognormal(0, 0.7, 150), "g": np.arange(150) % 5})
SURVEY["k"] = _RNG.negative_binomial(3, 3 / (3 + np.exp(1 + SURVEY.x**2 / 4)))
# These are sums over the weights, as in R.
TOTALS = ("deviance  ", "null deviance", "log-likelihood", "AIC", "BIC")


def printed(fit):
    return [line.split() for line in str(fit).splitlines() if not line.startswith(TOTALS)]


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("k ~ x", "gaussian"),
        ("k ~ x", "poisson"),
        ("k ~ x", "negative_binomial"),
        ("I(k + 1) ~ x", "gamma"),
        ("I(k > 2) ~ x", "binomial"),
        ("cbind(k, 60 - k) ~ x", "binomial"),
        ("k ~ x + absorb(g)", "gaussian"),
    ],
)
def test_nothing_depends_on_their_scale(formula, family):
    small, large = (
        und.fit(
            formula, SURVEY.assign(w=SURVEY.w * scale), family=family, weights="w", weights_are="sampling"
        )
        for scale in (1, 1e5)
    )
    assert printed(small) == printed(large)
    if "absorb" not in formula:
        assert str(small.checks()) == str(large.checks())
        pd.testing.assert_frame_equal(small.influence(), large.influence(), rtol=1e-5)


def test_thetas_error_is_the_sandwich():
    fit = und.fit("k ~ x", SURVEY, family="negative_binomial", weights="w", weights_are="sampling")
    below, at, above = (
        SURVEY.w * stats.nbinom.logpmf(SURVEY.k, theta, theta / (theta + fit.fitted))
        for theta in fit.theta + np.array([-1e-3, 0, 1e-3])
    )
    scores, information = (above - below) / 2e-3, (2 * at - above - below).sum() / 1e-6
    assert fit.theta_std_error == pytest.approx(np.sqrt(scores @ scores) / information, rel=1e-4)


@pytest.mark.parametrize(
    "model", [und.Regression("k ~ x"), und.Lasso("k ~ x", 1e-9), und.Nonlinear("k ~ a + b * x")]
)
def test_the_printed_residual_error_is_a_weighted_average(model):
    fit = model.with_defaults(weights="w", weights_are="sampling").fit(SURVEY.assign(w=SURVEY.w * 1e5))
    [shown] = [line[-1] for line in printed(fit) if line[:3] == ["residual", "std.", "error"]]
    squares = np.average((SURVEY.k - fit.predict()) ** 2, weights=SURVEY.w)
    assert float(shown) == pytest.approx(np.sqrt(squares * 150 / 148), rel=1e-3)
