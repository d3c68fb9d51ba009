"""Real fits against lme4, lmerTest and glmmTMB. tests/reference/mixed.R makes the values."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import r_data

import understanding as und

CASES = json.loads((Path(__file__).parents[2] / "reference" / "mixed.json").read_text())


def having(key):
    found = [k for k, case in enumerate(CASES) if key in case]
    return pytest.mark.parametrize("index", found, ids=[f"{k} {CASES[k]['data']}" for k in found])


@cache
def fitted(index):
    case = CASES[index]
    return und.fit(case["formula"], r_data(*case["data"].split("::")), **case["options"])


def as_in_r(names):
    return [re.sub(r"\[(T\.)?|[\]() ]", "", name).replace("**", "^") for name in names]


def in_rs_order(table, names):
    return table.set_axis(as_in_r(table.index)).loc[as_in_r(names)]


@having("loglik")
def test_estimates_errors_and_likelihood(index):
    case, fit = CASES[index], fitted(index)
    table = in_rs_order(fit.coefficients, case["names"])
    assert fit.converged and len(table) == len(fit.coefficients)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-4)
    assert_allclose(table["estimate"], case["estimate"], rtol=1e-5, atol=1e-4)
    assert_allclose(table["std_error"], case["std_error"], rtol=0.01)
    assert_allclose(np.sort(fit.std_devs), case["std_devs"], rtol=1e-3, atol=1e-4)
    if "df" in case:
        assert_allclose(table["df"], case["df"], rtol=0.01)
    if "reml" in case:
        assert fit.reml_criterion == pytest.approx(case["reml"], abs=1e-4)
    if "theta" in case:
        assert fit.theta == pytest.approx(case["theta"], rel=1e-3)


@having("effects")
def test_predicted_effects_and_their_errors(index):
    case, fit = CASES[index], fitted(index)
    halves = [np.hsplit(table.to_numpy(), 2) for table in fit.random_effects.values()]
    totals = np.sum([[np.abs(half).sum() for half in pair] for pair in halves], axis=0)
    assert_allclose(totals, case["effects"], rtol=1e-3, atol=1e-6)
    assert_allclose(fit.predict().head(), case["fitted"], rtol=1e-4)


@having("anova")
def test_type_two_tests_and_leverages(index):
    case, fit = CASES[index], fitted(index)
    assert fit.rank == pytest.approx(case["leverage"], rel=1e-4)
    if fit.terms:
        table = in_rs_order(fit.anova(), case["anova"]["term"])
        assert_allclose(table["statistic"], case["anova"]["statistic"], rtol=1e-3)
        assert_allclose(table["df_residual"], case["anova"]["df_residual"], rtol=0.01)


@having("profile")
def test_profiles_tests_of_variances_and_r2(index):
    case, fit = CASES[index], fitted(index)
    own = [table[["lower", "upper"]] for table in (fit.variances, fit.correlations, fit.confint("profile"))]
    for end in ("lower", "upper"):
        found = np.sort(np.concatenate([table[end] for table in own]))
        assert_allclose(found, np.sort(case["profile"][end]), rtol=3e-3)
    assert_allclose([fit.r2_conditional, fit.r2_marginal], case["r2"], atol=1e-4)
    if "ranova" in case:
        assert_allclose(fit.variance_tests()["statistic"], case["ranova"], atol=1e-4)


def test_huge_effects_that_offset_huge_coefficients():
    """The value is glmer's, with the two predictors divided by their standard deviations."""
    tweets = r_data("dslabs", "trump_tweets").sample(3000, random_state=3)
    formula = "favorite_count ~ id_str + retweet_count + (id_str + retweet_count || source)"
    fit = und.fit(formula, tweets, family="poisson")
    assert fit.converged and -2 * fit.loglik == pytest.approx(7036980.64145, abs=2e-4)


def test_nested_groups_of_huge_counts():
    """The likelihood and the standard deviations are glmer's, and the errors glmmTMB's."""
    rows = r_data("dslabs", "gapminder").dropna(subset="population")
    fit = und.fit("population ~ scale(year) + (1 | region / country)", rows, family="poisson")
    assert fit.converged and fit.loglik == pytest.approx(-2340608192.1928, abs=1e-3)
    assert_allclose(fit.std_devs, [1.0015, 1.7378], rtol=2e-3)
    assert_allclose(fit.coefficients["std_error"], [0.259111, 1.92803e-6], rtol=0.01)


def test_a_higher_peak_on_the_boundary_is_found():
    """The likelihood also peaks inside, 0.7 lower. The value is lmer's, with the slope's column scaled."""
    fit = und.fit("agree ~ sex + disagree + (disagree || education)", r_data("HSAUR", "womensrole"))
    assert fit.reml_criterion == pytest.approx(325.026469, abs=1e-4)


def test_a_higher_peak_with_no_variance_at_all_is_found():
    """A correlation of 1 gives another, 0.024 lower. glmer ends at the plain logistic regression."""
    storms = r_data("DAAG", "hurricNamed")
    fit = und.fit("C(mf) ~ BaseDam2014 + (BaseDam2014 | AffectedStates)", storms)
    assert fit.loglik == pytest.approx(und.fit("C(mf) ~ BaseDam2014", storms).loglik, abs=1e-6)


def test_the_highest_of_quadratures_ripples_is_found():
    """glmer with 25 nodes ends at -8.083464 on the columns as they are, and 0.013 higher on scaled ones."""
    fit = und.fit("C(rejection) ~ time + C(match) + (1 | patient)", r_data("KMsurv", "allograft"))
    assert fit.loglik > -8.0704 and "all but determine" in fit.caveats[-1]


def test_a_generalised_models_tests_have_the_errors_of_the_restricted_likelihood():
    """The values are glmmTMB's, with REML = TRUE."""
    fit = und.fit("y ~ lbase * trt + lage + V4 + (1 | subject)", r_data("MASS", "epil"), family="poisson")
    table, tests = fit.coefficients, fit.anova()
    expected = [0.110351, 0.137430, 0.154605, 0.362913, 0.054584, 0.212421]
    assert_allclose(table["estimate"] / table["statistic"], expected, rtol=5e-3)
    assert tests.loc["lage", "p_value"] == pytest.approx(table.loc["lage", "p_value"])
    assert tests.loc["V4", "df_residual"] == table.loc["V4", "df"] == np.inf
    assert "understates" in fit.caveats[0] and not fit.anova("lr").notes
