"""What is built on the draws: ArviZ's tree, PSIS-LOO, predictive checks and the figure."""

from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import twocultures as tc
import understanding as und
from understanding.bayes import loo
from understanding.bayes.draws import Draws
from understanding.bayes.export import log_prior
from understanding.bayes.prior import SHAPES
from understanding.shrinkage.posterior import SCALE_DF

CEMENT = tc.datasets.load("cement")


def line(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "e"])
    return data.assign(y=20 + 2 * data.x + data.e)


def test_arviz_reads_the_tree():
    data = line(60)
    fits = {
        formula: und.BayesianRidge(formula).fit(data)
        for formula in ("y ~ z", "y ~ x + I(z / 2)", "log(y) ~ x")
    }
    fit = fits["y ~ x + I(z / 2)"]
    table = az.summary(fit.idata, round_to="none")
    assert_allclose(table["mean"][:3], fit.coefficients["estimate"], atol=0.02)
    ranking = az.compare({name: each.idata for name, each in fits.items()}, round_to="none")
    assert ranking.index[-1] == "y ~ z"
    assert abs(ranking.loc["log(y) ~ x", "elpd_diff"]) < 10
    for plot in (az.plot_forest, az.plot_ppc_dist):
        assert plot(fit.idata).viz["figure"].item().axes
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_psis_equals_arviz_and_warns_of_a_row_that_decides_the_fit():
    data = line(30)
    data.loc[7, ["x", "y"]] = 15, 0
    fit = und.BayesianRidge("y ~ x + z").fit(data)
    theirs, ours = az.loo(fit.idata, reff=1.0), fit.approximate_loo()
    scores, shapes = loo.psis(fit.idata.log_likelihood["y"].to_numpy().reshape(4000, -1).T)
    assert_allclose(scores, theirs.elpd_i, atol=0.01)
    assert_allclose(shapes, theirs.pareto_k, atol=0.02)
    assert_allclose(
        [ours.elpd.estimate, (ours.elpd.upper - ours.elpd.estimate) / 1.96],
        [theirs.elpd, theirs.se],
        rtol=0.02,
    )
    assert "Pareto k" in ours.warning
    assert "row 7" in ours.warning


def test_with_many_rows_psis_is_close_to_the_exact_leave_one_out_density():
    data = line(10_000)
    x = np.column_stack([np.ones(len(data)), data[["x", "z"]]])
    leverage, errors = (np.linalg.qr(x)[0] ** 2).sum(axis=1), data.y - x @ np.linalg.lstsq(x, data.y)[0]
    df = len(data) - 4
    variances = (errors @ errors - errors**2 / (1 - leverage)) / df / (1 - leverage)
    exact = stats.t.logpdf(errors / (1 - leverage), df, scale=np.sqrt(variances)).sum()
    fit = und.BayesianRidge("y ~ x + z", 0, draws=500).fit(data)
    assert fit.approximate_loo().elpd.estimate == pytest.approx(exact, abs=1)


def test_predictive_checks_are_quiet_on_a_true_model_and_find_a_wrong_prior_or_family():
    data = line(150)

    def findings(data, **options):
        table = und.BayesianRidge("y ~ x + z", **options).fit(data).checks()
        return table["finding"][table["grade"] == "notable"].filter(regex="prior|posterior")

    assert findings(data).empty
    assert "put x further" in findings(data, prior_scale={"x": 0.1}, prior_mean={"x": -1})["prior_predictive"]
    assert {"posterior_skewness", "posterior_extreme"} <= set(
        findings(data.assign(y=data.y + np.exp(1.5 * data.e))).index
    )


@pytest.mark.parametrize("name", SHAPES)
def test_a_priors_density_draws_and_quantile_agree(name):
    shape, rng = SHAPES[name], np.random.default_rng(0)
    assert integrate.quad(shape.density, shape.upper, np.inf)[0] == pytest.approx(0.025, rel=1e-3)
    draws = shape.local(rng, (200_000,)) * rng.normal(size=200_000)
    assert (draws > shape.upper).mean() == pytest.approx(0.025, abs=0.002)


@pytest.mark.parametrize("model", [und.BayesianRidge, und.Ridge])
def test_the_figure_puts_each_curve_at_its_own_peak(model):
    data = line(30)
    fit = model("y ~ x + z", 10).fit(data)
    (ax,) = fit.plot_posterior("x").axes
    peaks = {curve.get_label(): curve.get_xdata()[curve.get_ydata().argmax()] for curve in ax.lines}
    slopes = [each.coefficients.loc["x", "estimate"] for each in (und.fit("y ~ x + z", data), fit)]
    assert peaks == pytest.approx({"prior": 0, "likelihood": slopes[0], "posterior": slopes[1]}, abs=0.07)


def test_power_scaling_moves_a_normal_posterior_as_algebra_says():
    data = line(400)
    fit = und.BayesianRidge("y ~ x", prior_scale={"x": 0.1}, prior_mean={"x": 1.6}, draws=5000).fit(data)
    slope, densities = (group["beta"].sel(term="x") for group in (fit.idata.posterior, fit.idata.log_prior))
    assert_allclose(densities, stats.norm.logpdf(slope, 1.6, 0.1))
    # Squaring a normal prior halves its variance.
    weights = np.exp(densities)
    precision = 400 * data.x.var(ddof=0) / fit.sigma**2
    expected = (precision * stats.linregress(data.x, data.y).slope + 200 * 1.6) / (precision + 200)
    assert float((weights * slope).sum() / weights.sum()) == pytest.approx(expected, abs=0.01)
    assert "conflict" in az.psense_summary(fit.idata).loc["beta[x]", "diagnosis"]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_log_prior_is_that_of_pymc(shape):
    import pymc as pm

    data = line(30)
    prior = replace(und.BayesianRidge("y ~ x + z", unpenalised=["z"]).fit(data).assumed, shape=shape)
    slopes, tau, sigma, nu, theta = np.array([[-0.3, 2.0], [0.5, 0.04], [1.5, 0.7], [3.0, 20.0], [0.5, 9.0]])
    scalars = {"prior_scale": tau, "sigma": sigma, "nu": nu, "theta": theta}
    found = log_prior(prior, Draws(np.column_stack([[9, 9], slopes, [1, 2]]), scalars))
    scales = tau / data.x.std(ddof=0)

    def horseshoe(slope, scale):
        def joint(local):
            return stats.norm.pdf(slope, 0, scale * local) * stats.halfcauchy.pdf(local)

        return np.log(integrate.quad(joint, 0, np.inf)[0])

    expected = {
        "normal": stats.norm.logpdf(slopes, 0, scales),
        "laplace": stats.laplace.logpdf(slopes, 0, scales / np.sqrt(2)),
        "horseshoe": list(map(horseshoe, slopes, scales)),
    }
    assert_allclose(found.coefficients, np.outer(expected[shape], [0, 1, 0]), rtol=1e-5)
    theirs = {
        "prior_scale": pm.logp(pm.HalfStudentT.dist(nu=SCALE_DF, sigma=sigma), tau),
        "nu": pm.logp(1 + pm.Gamma.dist(2, 0.1), nu),
        "theta": pm.logp(pm.Exponential.dist(1.0) ** -2, theta),
    }
    for name, density in theirs.items():
        assert_allclose(found.scalars[name], density.eval(mode="FAST_COMPILE"), rtol=1e-6)
