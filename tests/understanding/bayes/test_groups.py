"""Random effects under a prior."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import r_data

import twocultures as tc
import understanding as und
from understanding.bayes.model import _problem
from understanding.bayes.whitening import Whitening

OATS = tc.datasets.load("oats")


def test_the_posterior_of_a_balanced_design_is_that_of_its_two_sums_of_squares():
    fit = und.BayesianRidge("yield ~ 1 + (1 | Block)").fit(OATS)
    y, means = OATS["yield"], OATS.groupby("Block")["yield"].transform("mean")
    between, sigma = np.meshgrid(np.linspace(0.05, 150, 1500), np.linspace(14, 40, 200), indexing="ij")
    total = sigma**2 + 12 * between**2
    logs = -67 * np.log(sigma) - ((y - means) ** 2).sum() / (2 * sigma**2) - 2.5 * np.log(total)
    logs += stats.t.logpdf(between, 3, scale=y.std(ddof=0)) - ((means - y.mean()) ** 2).sum() / (2 * total)
    shares = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    row = fit.variances.loc["Block", "Intercept"]
    reached = np.interp(row[["lower", "std_dev", "upper"]], between[:, 0], shares.sum(axis=1).cumsum())
    assert_allclose(reached, [0.025, 0.5, 0.975], atol=0.03)
    shrunk = (shares * 12 * between**2 / total).sum() * (y.groupby(OATS.Block).mean() - y.mean())
    assert_allclose(fit.random_effects["Block"]["Intercept"], shrunk, atol=1)
    known, new = fit.intervals(OATS.head(2).assign(Block=["I", "new"])).to_numpy()
    assert new[0] == pytest.approx(y.mean(), abs=1) and new[2] - new[1] > 2 * (known[2] - known[1])
    assert {"Intercept|Block_sigma", "Intercept|Block[VI]"} <= set(az.summary(fit.idata).index)
    assert az.loo(fit.idata).elpd == pytest.approx(fit.approximate_loo().elpd.estimate, abs=0.1)


def test_a_factor_of_unequal_levels_is_pointed_to_a_random_effect():
    radon = tc.datasets.load("radon")
    assert "(1 | county)" in " ".join(und.BayesianRidge("log.radon ~ C(county)").fit(radon).notes)
    assert not und.BayesianRidge("yield ~ Block").fit(OATS).notes


def test_two_groups_make_no_funnel_with_the_intercept():
    couples = r_data("wooldridge", "cps91").dropna(subset="husunion").iloc[:200]
    fit = und.BayesianRidge("log(husage) ~ husexp + (1 | husunion)").fit(couples)
    assert fit.converged and fit.convergence.attempts == 1


def test_a_slope_that_alone_tells_apart_the_only_rows_of_one_group():
    """As sigma falls, the slope closes in on the difference between those two rows, far from its usual value."""
    twins = r_data("Stat2Data", "RadioactiveTwins")
    fit = und.BayesianRidge("log(TwinPair) ~ Env + (1 | Rate)").fit(twins)
    assert fit.converged


def test_nearly_a_group_for_each_row():
    """Only two of 36 rows share a group, so sigma has a long tail, in which the groups' variance gives way to it."""
    gas = r_data("AER", "USGasG")
    fit, y = und.BayesianRidge("log(price) ~ 1 + (1 | newcar)").fit(gas), np.log(gas.price)
    means, sizes = (y.groupby(gas.newcar).agg(how).to_numpy() for how in ("mean", "size"))
    within = ((y - y.groupby(gas.newcar).transform("mean")) ** 2).sum()
    between, sigma = np.meshgrid(np.linspace(0.005, 1.5, 150), np.geomspace(1e-3, 2, 200))
    weights = 1 / (between[..., None] ** 2 + sigma[..., None] ** 2 / sizes)
    total = weights.sum(axis=2)
    squares = weights @ means**2 - (weights @ means) ** 2 / total + within / sigma**2
    logs = (np.log(weights).sum(axis=2) - np.log(total) - squares) / 2 - np.log(sigma)
    shares = np.exp(logs + stats.t.logpdf(between, 3, scale=y.std(ddof=0))).sum(axis=1).cumsum()
    bounds = fit.variances.iloc[-1][["lower", "std_dev", "upper"]]
    assert fit.converged
    assert_allclose(np.interp(bounds, sigma[:, 0], shares / shares[-1]), [0.025, 0.5, 0.975], atol=0.03)


def test_the_sampler_starts_at_the_fit_of_large_counts():
    """Such counts fix each group's effect, so the slope within groups is that of a regression on their dummies."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(20), 4)
    rows = pd.DataFrame({"g": g, "x": rng.normal(size=80)})
    rows["y"] = rng.poisson(1e5 * np.exp(rng.normal(size=20)[g] + rows.x / 3))
    design, _, prior = und.BayesianRidge("y ~ x + (1 | g)", family="poisson")._prepare(rows)
    guide = Whitening.of(_problem(design, prior)).guide
    expected = smf.glm("y ~ x + C(g)", rows, family=sm.families.Poisson()).fit().fittedvalues
    assert_allclose(np.exp(guide.eta), expected, rtol=1e-4)


def test_an_exact_fit_by_terms_and_groups_together_is_refused_before_sampling():
    rng, groups = np.random.default_rng(0), np.arange(40) % 8
    rows = pd.DataFrame(
        {"g": groups, "x": (x := rng.normal(size=40)), "y": 2 * x + rng.normal(size=8)[groups]}
    )
    with pytest.raises(und.DataError, match="together fit y exactly"):
        und.BayesianRidge("y ~ x + (1 | g)").fit(rows)
