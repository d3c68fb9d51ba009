"""A row whose chance underflows keeps its pull. Expected values maximise each likelihood, written in logarithms."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import gammaln, log_expit, log_ndtr

import understanding as und

RNG = np.random.default_rng(0)
X = RNG.normal(size=6000)
NOISE = RNG.normal(size=6000)
COUNTS = np.append(RNG.poisson(np.exp(X) * RNG.gamma(2, 0.5, 6000)), 1)
# The logarithms of the chances below and above a cut.
TAILS = {
    "logit": (log_expit, lambda eta: log_expit(-eta)),
    "probit": (log_ndtr, lambda eta: log_ndtr(-eta)),
    "cloglog": (
        lambda eta: np.where(eta < -40, eta, np.log(-np.expm1(-np.exp(eta)))),
        lambda eta: -np.exp(eta),
    ),
}


def require_highest(fit, loglik, found):
    """Its likelihood is the true one, which a general optimiser cannot improve."""
    with np.errstate(all="ignore"):
        best = minimize(lambda at: -loglik(*at).sum(), found, method="Nelder-Mead", options={"maxfev": 60})
        assert fit.converged and fit.loglik == pytest.approx(loglik(*found).sum(), abs=1e-6)
    assert -best.fun < fit.loglik + 1e-6


@pytest.mark.parametrize("link", TAILS)
def test_an_event(link):
    x, y, (below, above) = np.append(X, 600), np.append(X + 0.1 * NOISE > 0, False), TAILS[link]
    fit = und.fit("y ~ x", pd.DataFrame({"x": x, "y": y}), link=link)
    require_highest(fit, lambda a, b: np.where(y, below(a + b * x), above(a + b * x)), fit.parameters)


@pytest.mark.parametrize("far", [-600, 600])
@pytest.mark.parametrize("link", TAILS)
def test_a_middle_class(link, far):
    x, y, (below, above) = (
        np.append(X, far),
        np.append(np.digitize(X + 0.1 * NOISE, [-0.5, 0.5]), 1),
        TAILS[link],
    )

    def loglik(slope, first, second):
        lower, upper = first - slope * x, second - slope * x
        larger, smaller = np.where(lower > 0, [above(lower), above(upper)], [below(upper), below(lower)])
        return np.choose(y, [below(lower), larger + np.log1p(-np.exp(smaller - larger)), above(upper)])

    fit = und.fit("C(y) ~ x", pd.DataFrame({"x": x, "y": y}), family="ordinal", link=link)
    require_highest(fit, loglik, fit.parameters)


def test_a_count_whose_mean_underflows():
    x = np.append(X, -1200)
    fit = und.fit("y ~ x", pd.DataFrame({"x": x, "y": COUNTS}), family="poisson")
    require_highest(
        fit, lambda a, b: COUNTS * (a + b * x) - np.exp(a + b * x) - gammaln(COUNTS + 1), fit.parameters
    )


@pytest.mark.parametrize("far", [-1200, 1200])
def test_a_negative_binomial_whose_mean_leaves_the_range_of_floats(far):
    x = np.append(X, far)

    def loglik(a, b, log_theta):
        theta, total = np.exp(log_theta), np.logaddexp(a + b * x, log_theta)
        ways = gammaln(COUNTS + theta) - gammaln(theta) - gammaln(COUNTS + 1)
        return ways + COUNTS * (a + b * x - total) + theta * (log_theta - total)

    fit = und.fit("y ~ x", pd.DataFrame({"x": x, "y": COUNTS}), family="negative_binomial")
    require_highest(fit, loglik, [*fit.parameters, np.log(fit.theta)])
