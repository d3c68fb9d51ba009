"""Likelihoods with several peaks, or a heavy tail. Expected values are a general optimiser's."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.optimize import minimize
from support import r_data

import prediction as pred
import understanding as und
from understanding.data.dataset import Dataset
from understanding.distributions.families import FAMILIES
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.gram import Gram
from understanding.solvers.newton import _step
from understanding.solvers.solver import Solver


def least_cauchit_deviance(matrix, y, starts):
    signed = (2 * y - 1)[:, None] * matrix

    def deviance(beta):
        eta = signed @ beta
        chance = np.arctan2(1, -eta) / np.pi
        return -2 * np.log(chance).sum(), -2 / (np.pi * (1 + eta**2) * chance) @ signed

    return min(minimize(deviance, start, jac=True).fun for start in starts)


def test_the_cauchit_finds_its_highest_peak_and_refits_its_folds():
    survey = r_data("vcdExtra", "DaytonSurvey")
    model = und.Regression("C(alcohol) ~ marijuana + cigarette + Freq", family="binomial", link="cauchit")
    fit = model.fit(survey)
    axes = np.linalg.qr(fit.design.matrix())[0]
    starts = np.random.default_rng(0).normal(scale=100, size=(30, 4))
    assert fit.deviance == pytest.approx(least_cauchit_deviance(axes, fit.design.y, starts))
    assert fit.deviance < least_cauchit_deviance(axes, fit.design.y, np.zeros((1, 4))) - 1
    assert pred.cross_validate(model, survey, pred.KFold(2, 1)).method == "refit"


def test_a_rugged_cauchit_is_no_worse_than_the_same_without_a_term():
    schools = r_data("wooldridge", "school93_98")
    larger, smaller = (
        und.fit(
            f"C(year) ~ log(exppp) {sign} C(y95) + log(lrexpp)", schools, family="ordinal", link="cauchit"
        )
        for sign in "*+"
    )
    assert larger.solution.has_rivals and larger.deviance <= smaller.deviance


def test_a_term_is_tested_against_the_highest_peak_without_it():
    budgets, smaller = (
        r_data("Ecdat", "BudgetItaly"),
        "pct ~ wmisc + log(phouse) + log(pfood) + poly(totexp, 2)",
    )
    options = {"family": "inverse_gaussian", "link": "identity", "weights": "whouse", "covariance": "model"}
    full, without = (und.fit(text, budgets, **options) for text in (f"{smaller} + ns(wfood, 3)", smaller))
    # The usual starts end at 1784.03 and 1883.32.
    mean, y = without.fitted, budgets.pct
    assert (budgets.whouse * (y - mean) ** 2 / (y * mean**2)).sum() == pytest.approx(without.deviance)
    assert without.deviance < 1771
    gain = (without.deviance - full.deviance) / full.dispersion
    assert full.anova("lr").statistic["ns(wfood, 3)"] == pytest.approx(gain)


def test_a_separated_cauchit_has_the_maximum_of_its_other_rows():
    formula = "C(CENSOR) ~ HC * ns(TIME, 3) + NDT + LEN.T"
    fit = und.fit(formula, r_data("quantreg", "uis"), family="binomial", link="cauchit")
    assert fit.solution.separation.rows == 383
    rest = np.abs(fit.eta) < 1e5
    axes = np.linalg.svd(fit.design.matrix()[rest], full_matrices=False)[0][:, :8]
    expected = least_cauchit_deviance(axes, fit.design.y[rest], [axes.T @ fit.eta[rest] * 0.9])
    assert fit.converged and fit.deviance == pytest.approx(expected, abs=1e-3)


def test_a_step_is_found_where_the_information_underflows():
    rows = LocalBlocks.dense(np.array([[1.0, 1, 1], [1, 1, 1 + 1e-3]]), np.ones(3))
    objective = Solver.of(rows, FAMILIES["binomial"], True).objective
    for information in ([[1e-315, 2e-315], [2e-315, 1e-315]], np.zeros((2, 2))):
        step, _ = _step(objective, None, np.zeros(2), np.full(2, 1e-310), Gram.of(np.array(information)), 0.0)
        assert np.isfinite(step).all()


def test_a_fold_may_put_other_rows_beyond_the_inverse_links_pole():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.lognormal(size=40), "z": rng.normal(size=40)})
    data["y"], model = rng.lognormal(data.z / 2, 1.3), und.Regression("y ~ x + z", link="inverse")
    quick, slow = (pred.cross_validate(model, data, pred.KFold(5, 2), method=m) for m in ("auto", "refit"))
    assert quick.table.predicted == pytest.approx(slow.table.predicted)


@pytest.mark.parametrize(("rows", "method"), [(300, "refit"), (1000, "joint IRLS")])
def test_a_likelihood_that_forgives_outliers_takes_the_shortcut_only_with_many_rows(rows, method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": (x := rng.normal(size=rows)), "y": rng.wald(np.exp(x / 3), 20)})
    model = und.Regression("y ~ x", family="inverse_gaussian")
    assert pred.cross_validate(model, data, pred.KFold(2, 1)).method == method


def test_a_negative_binomial_on_the_boundary_has_errors_and_a_distribution():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 1, 200), "z": rng.normal(size=200)})
    data["k"] = rng.poisson(np.maximum(20 * data.x - 5, 0))
    fit = und.fit("k ~ x", data, family="negative_binomial", link="identity")
    assert fit.solution.boundary and np.isfinite(fit.coefficients.std_error["x"])
    found = fit.distribution(pd.DataFrame({"x": [0.5]}))
    assert sum(np.exp(found.log_density(k).item()) for k in range(60)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        und.Additive("k ~ g + s(x)", family="negative_binomial"),
        und.Statsmodels("k ~ g + x", "GLM", family="poisson"),
    ],
)
def test_a_level_without_counts_has_no_distribution_as_in_a_regression(model):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "g": ["b"] * 3 + ["a"] * 197})
    fit = model.fit(data.assign(k=rng.negative_binomial(2, 0.3, 200) * (data.g == "a")))
    found = fit.distribution(data)
    assert found.quantile(0.8).isna().tolist() == (data.g == "b").tolist()
    assert np.isnan(found.log_density(np.append(np.ones(199), np.nan))[199])
    assert fit.intervals(data, "observation").upper.isna().tolist() == (data.g == "b").tolist()


def test_the_folds_of_a_t_whose_tails_may_be_heavier_than_estimated_are_refitted():
    model, data = und.Regression("logconc ~ conc + move", family="student_t"), r_data("DAAG", "anesthetic")
    assert model.fit(data).nu > 1.5
    assert model.shortcut(Dataset.of(data), np.arange(30)[None] % 3) is None


def test_a_spike_through_a_few_rows_is_passed_over():
    """Seven of these 44 masses lie almost on a plane of six coefficients, which nu = 0.2 would fit."""
    formula, data = "Mass ~ V + poly(logSolubility, 2) + RM + P", r_data("robustbase", "alcohol")
    fit = und.fit(formula, data, family="student_t")
    assert fit.loglik == pytest.approx(und.fit(formula, data).loglik)


@pytest.mark.parametrize("weight", [1e-3, 1e3])
def test_a_spike_is_told_by_the_rows_whatever_the_scale_of_sampling_weights(weight):
    options = {"family": "student_t", "weights": "w", "weights_are": "sampling"}
    spiked, sound = (
        r_data(*name).assign(w=weight) for name in (("robustbase", "alcohol"), ("datasets", "stackloss"))
    )
    assert und.fit("Mass ~ V + poly(logSolubility, 2) + RM + P", spiked, **options).nu == np.inf
    assert und.fit("`stack.loss` ~ .", sound, **options).nu == pytest.approx(1.1, abs=0.05)


def test_a_term_is_not_tested_against_a_higher_peak_without_it(monkeypatch):
    monkeypatch.setattr("understanding.solvers.joint._FEWEST_CLOSE", 0)
    formula = "Mass ~ V * poly(logSolubility, 2) + RM + P"
    table = und.fit(formula, r_data("robustbase", "alcohol"), family="student_t").anova()
    assert "V:poly(logSolubility, 2)" not in table.index and "several peaks" in " ".join(table.notes)


def test_lange_little_and_taylors_stack_loss_is_no_spike():
    fit = und.fit("`stack.loss` ~ .", r_data("datasets", "stackloss"), family="student_t")
    assert fit.nu == pytest.approx(1.1, abs=0.05)


def test_a_response_of_a_hundred_orders_of_magnitude_is_named():
    formula = "uncert ~ C(sf_uncert) * sf_value + units + value"
    with pytest.raises(und.FitError, match="uncert ranges in size from"):
        und.fit(formula, r_data("gt", "constants"), family="inverse_gaussian", link="inverse")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_resamples_of_only_zeros_are_left_out_of_a_bootstrap():
    fit = und.fit("y ~ 1", pd.DataFrame({"y": [4] + [0] * 9}), family="poisson", hurdle="~ 1")
    assert "were left out" in " ".join(fit.confint(method="bootstrap", replicates=39).notes)


def test_a_code_in_a_row_with_a_zero_is_named_where_it_inflates_the_hurdles_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    rows = pd.DataFrame({"x": x, "y": rng.gamma(3, np.exp(0.3 * x)) * (rng.random(200) < 0.7)})
    assert not und.fit("y ~ x", rows, family="gamma", hurdle="~ 1").problems
    rows.loc[0] = 999, 0
    assert [p.kind for p in und.fit("y ~ x", rows, family="gamma", hurdle="~ 1").problems] == ["runaway"]


def test_a_hurdle_that_fails_beside_a_far_zero_names_its_row():
    model = und.Regression(
        "norm_l ~ ns(day_7, 3) * poly(day_8, 2)", "gamma", weights="day_3", hurdle="~ ns(day_7, 3)"
    )
    with pytest.raises(und.FitError, match="row 22 lies so far"):
        model.fit(r_data("gt", "illness"))


def test_zero_inflation_finds_the_peak_with_the_steeper_log_odds():
    rows = r_data("Ecdat", "nkill.byCountryYr")[["2011", "2003"]].dropna()
    y, x = rows.to_numpy().T

    def cost(p):
        theta, zero = np.exp(p[4]), special.expit(p[2] + p[3] * x)
        counts = stats.nbinom.pmf(y, theta, theta / (theta + np.exp(p[0] + p[1] * x / 100)))
        return -np.log(zero * (y == 0) + (1 - zero) * counts).sum()

    steep = minimize(cost, [3.6, 1.1, 1.2, -0.8, -1.6], method="Nelder-Mead")
    fit = und.fit("`2011` ~ `2003`", rows, family="negative_binomial", zero_inflation="~ `2003`")
    assert fit.loglik == pytest.approx(-steep.fun, abs=1e-3)


def test_an_inverse_link_is_no_worse_than_its_fit_without_a_term():
    rows, terms = r_data("ggplot2", "midwest"), "popamerindian + log(area) + state + percother"
    fits = [
        und.fit(f"popadults ~ {terms}{more}", rows, family="gaussian", link="inverse")
        for more in ("", " + log(percchildbelowpovert)")
    ]
    assert fits[1].deviance < fits[0].deviance


def test_a_level_of_two_distant_rows_leaves_the_saddle_between_them():
    rng = np.random.default_rng(0)
    levels = np.r_[rng.integers(300, size=30_000), np.repeat(300 + np.arange(10), 2)]
    rows = pd.DataFrame({"g": levels, "y": np.r_[rng.standard_t(3, 30_000), np.tile([-8, 8], 10)]})
    fit = und.fit("y ~ C(g)", rows, family="student_t")
    # The two rows' scores cancel where m² = 8² - nu * scale².
    expected = np.sqrt(64 - fit.nu * fit.dispersion)
    assert fit.converged and fit.fitted.iloc[-20:].abs().to_numpy() == pytest.approx(expected, rel=1e-4)
