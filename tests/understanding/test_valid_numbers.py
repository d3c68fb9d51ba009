"""No invalid number is shown as a valid one. Expected values are arithmetic, or another estimator's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_logged_response_with_unequal_scatter_has_only_a_ratio(rng):
    g, x = np.repeat([0, 1], 2000), rng.normal(size=4000)
    data = pd.DataFrame({"g": g, "x": x, "y": rng.lognormal(0.5 * x - 0.3 * g, 0.4 + 0.8 * g)})
    fit = und.fit("log(y) ~ g + x", data)
    effects = fit.effects()
    assert (
        np.isnan(effects.loc["g", ["estimate", "p_value"]].astype(float)).all() and effects.estimate["x"] > 0
    )
    assert effects["ratio"]["g"] == pytest.approx(np.exp(-0.3), rel=0.08)
    assert "geometric mean" in str(effects) and "median of y" in str(fit.effect_curve("g"))
    assert fit.plot_effects().get_supylabel() == "median y"


def test_single_imputation_gives_no_test(rng):
    x = rng.normal(size=300)
    data = pd.DataFrame(
        {
            "x": np.where(rng.random(300) < 0.3, np.nan, x),
            "z": x + rng.normal(size=300),
            "y": x + rng.normal(size=300),
        }
    )
    fit = pred.Imputed("y ~ x + z").fit(data)
    assert list(fit.coefficients) == ["estimate"] and not {"p_value", "lower"} & set(fit.effects())
    assert "std. error" not in str(fit) and "biases" in str(tc.coefficient_table([fit]))
    for refused in (lambda: fit.anova(), lambda: fit.intervals()):
        with pytest.raises(und.TwoCulturesError, match="no standard errors"):
            refused()
    assert "p_value" in pred.Imputed("y ~ x + z").fit(data.dropna()).coefficients


def test_text_is_ordinal_only_once_it_has_an_order():
    housing = r_data("MASS", "housing")
    with pytest.raises(und.DataError, match=r"ordered\(Sat, "):
        und.fit("Sat ~ Infl", housing, family="ordinal", weights="Freq")
    fit = und.fit(
        "ordered(Sat, ['Low', 'Medium', 'High']) ~ C(Infl, Treatment('Low'))", housing, weights="Freq"
    )
    assert fit.coefficients.estimate.iloc[0] == pytest.approx(1.25, abs=0.005)
    assert list(fit.predict()) == ["Low", "Medium", "High"]


@pytest.mark.parametrize("speed", [28, 60])
def test_a_basis_grows_until_its_bands_cover(speed, rng):
    covered = []
    for _ in range(5):
        x = rng.random(300)
        bounds = (
            und.Additive("y ~ s(x)")
            .fit(pd.DataFrame({"x": x, "y": np.sin(speed * x) + rng.normal(0, 0.3, 300)}))
            .intervals()
        )
        covered.append(np.mean((bounds.lower < np.sin(speed * x)) & (np.sin(speed * x) < bounds.upper)))
    assert np.mean(covered) > 0.88


def test_a_varying_coefficient_keeps_its_constant(rng):
    x, z = rng.normal(size=(2, 300))
    fit = und.Additive("y ~ s(x) + s(x):z").fit(
        pd.DataFrame({"x": x, "z": z, "y": np.sin(x) + 2 * z + rng.normal(0, 0.1, 300)})
    )
    assert fit.effects().estimate["z"] == pytest.approx(2, abs=0.03)


def test_a_smooth_does_not_depend_on_its_columns_units():
    crash = tc.datasets.load("mcycle")
    plain, *scaled = (
        und.Additive("accel ~ s(times)").fit(crash.assign(times=crash.times * k)) for k in (1, 1e23, 1e-20)
    )
    assert_allclose([fit.df for fit in scaled], plain.df, rtol=1e-4)


def test_separated_rows_are_predicted_as_by_firth_and_tested_by_the_likelihood_ratio():
    data = pd.DataFrame({"g": list("a" * 10 + "b" * 3), "y": [1] * 4 + [0] * 9})
    fit = und.fit("y ~ g", data)
    assert_allclose(fit.predict()[[0, 12]], [0.4, 0.5 / 4], rtol=1e-6)
    assert fit.deviance == pytest.approx(-2 * (4 * np.log(0.4) + 6 * np.log(0.6)))
    row = fit.coefficients.loc["g[T.b]"]
    assert row.p_value == pytest.approx(fit.anova().p_value["g"]) and row.lower == -np.inf
    assert row.upper == pytest.approx(fit.confint().upper["g[T.b]"])
    counts = und.fit("y ~ g", data, family="poisson")
    assert_allclose(counts.predict()[[0, 12]], [0.4, 0.5 / 3], rtol=1e-6)


def test_rare_levels_of_a_real_table_are_not_certain():
    loans = r_data("modeldata", "lending_club")
    fit, firth = (
        und.fit("Class ~ int_rate + addr_state + acc_now_delinq", loans, method=m) for m in ("ml", "firth")
    )
    assert np.abs(np.log((1 - fit.predict()) / (1 - firth.predict()))).max() < 0.6
    name = fit.coefficients.index[fit.maximum.infinite][0]
    assert fit.coefficients.lower[name] == pytest.approx(fit.confint(names=name).lower[name], abs=0.05)


def test_a_coefficient_that_the_design_leaves_free_is_not_shown():
    wages = r_data("wooldridge", "wagepan")[:800]
    fit = und.fit("lwage ~ educ + black + married + C(nr)", wages)
    assert fit.coefficients.loc[["educ", "black"]].isna().all(axis=None)
    within = und.fit("lwage ~ married + C(nr)", wages).coefficients.loc["married"]
    assert_allclose(fit.coefficients.loc["married"], within)
    assert "do not determine" in str(fit.confint())
    with pytest.raises(und.DataError, match="do not determine black"):
        fit.test("black = 0")


@pytest.mark.parametrize(
    "make", [und.Regression, pred.Boosting, lambda f: pred.Learner(f, LinearRegression())]
)
def test_the_log_of_an_exposure_makes_a_count_model(make, rng):
    data = pd.DataFrame({"x": rng.normal(size=400), "t": rng.lognormal(-1, 1.5, 400)})
    data["n"] = rng.poisson(data.t * np.exp(data.x))
    fit = make("n ~ x + offset(log(t))").fit(data)
    assert fit.family.name == "poisson" and fit.predict().min() > 0
    assert_allclose(fit.predict(data.assign(t=2 * data.t)), 2 * fit.predict())


def test_an_effect_through_a_steep_log_is_a_possible_change(rng):
    x = rng.lognormal(6, 2, 1000) * (rng.random(1000) < 0.6)
    effects = und.fit(
        "b ~ log(x + 1)", pd.DataFrame({"x": x, "b": rng.logistic(size=1000) < 1 - 0.4 * np.log1p(x)})
    ).effects()
    assert -1 < effects.standardised["x"] < 0 and "across 1 SD" in effects.contrast["x"]
    assert np.isnan(effects.odds_ratio["x"]) and effects.odds_ratio_iqr["x"] < 1


def test_a_spline_has_one_test_in_every_table():
    fit = und.fit("type ~ ns(age, 3) * bmi", tc.datasets.load("pima"))
    assert f"{fit.anova().p_value['ns(age, 3):bmi']:.4f}" in str(fit)


@pytest.mark.parametrize("make", [und.Ridge, und.BayesianRidge])
def test_a_slope_that_conflicts_with_the_prior_is_named(make, rng):
    data = pd.DataFrame(rng.normal(size=(60, 21))).add_prefix("x")
    lone, even = (
        make("y ~ .").fit(data.assign(y=signal + rng.normal(size=60)))
        for signal in (1.2 * data.x0, 0.2 * data.sum(axis=1))
    )
    assert "conflict with the prior for x0" in " ".join(str(lone).split())
    assert "conflict" not in str(even) and "posterior intervals" in " ".join(str(even).split())


@pytest.mark.parametrize(
    ("formula", "data", "advice"),
    [
        ("I(low + 0) ~ lwt", None, None),
        ("smoker ~ lwt", None, "pass event=2"),
        ("Reaction ~ Days + Subject", ("lme4", "sleepstudy"), "write C(Subject)"),
        ("weight ~ Time", ("datasets", "ChickWeight"), "pass groups='Chick'"),
    ],
)
def test_a_misread_column_gets_the_finding_that_fits(formula, data, advice):
    rows = r_data(*data) if data else r_data("MASS", "birthwt").assign(smoker=lambda d: d.smoke + 1)
    printed = " ".join(str(und.fit(formula, rows)).split())
    assert advice in printed if advice else "related residuals" not in printed
    assert "Try covariance" not in printed


def test_a_fit_opens_with_the_loss_of_most_rows():
    fit = und.fit(
        "interest_rate ~ annual_income + annual_income_joint", r_data("openintro", "loans_full_schema")
    )
    assert str(fit).splitlines()[2].startswith("Only 1,495 of 10,000 rows")
    assert "Only 1,495" in str(fit.anova())


def test_separation_by_a_skewed_number_leaves_finite_predictions():
    cards = r_data("AER", "CreditCard").drop(columns="rownames", errors="ignore")
    assert und.fit("card ~ .", cards.sample(1050, random_state=35)).predict(cards).between(0, 1).all()


def test_robust_joint_tests_beside_a_large_factor():
    fit = und.fit("lwage ~ educ + married + union + C(year) + C(nr)", r_data("wooldridge", "wagepan"))
    assert fit.robust and "married" in str(fit)
    assert fit.anova().p_value["union"] == pytest.approx(fit.coefficients.p_value["union"])
