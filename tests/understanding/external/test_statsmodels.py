"""statsmodels' estimators as our models: against R, against statsmodels called directly, and their guards."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.external.estimators import ESTIMATORS

R = json.loads((Path(__file__).parents[2] / "reference" / "expert.json").read_text())
ARTICLES = r_data("pscl", "bioChemists")
SOME = ARTICLES.sample(200, random_state=0).assign(g=np.arange(200) // 4, w=np.arange(200) % 3 + 1)
LAKE = r_data("datasets", "LakeHuron").rename(columns={"time": "year"})
AR2 = und.Statsmodels("value ~ I(year - 1920)", sm.tsa.ARIMA, order=(2, 0, 0))
LEFT = {"binomial": "I(art > 0)", "multinomial": "C(pmin(art, 2))", "quasibinomial": "I(phd / 5)"}
LEFT["ordinal"] = LEFT["multinomial"]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_known_estimator_gives_its_own_results_and_is_saved_as_plain_data(name, tmp_path):
    estimator = ESTIMATORS[name]
    data = SOME[SOME.art > 0] if name.startswith("Truncated") else SOME
    formula = f"{LEFT.get(estimator.family, 'art')} ~ fem + I(10 * ment + 50)"
    formula += " + offset(phd / 10)" if estimator.offset == "argument" else ""
    fit = und.Statsmodels(formula, name, groups="g" if name == "GEE" else None).fit(data)
    theirs, table = fit.to_statsmodels(), fit.coefficients.iloc[fit.solved.order].dropna()
    known = np.isin(fit.coefficients.index[fit.solved.order], table.index)
    assert_allclose(table["estimate"], np.ravel(theirs.params, order="F")[known], rtol=2e-3, atol=1e-5)
    assert_allclose(fit.predict(), theirs.predict(), rtol=1e-3)
    if not fit.problems:
        assert_allclose(table["std_error"], np.ravel(theirs.bse, order="F"), rtol=5e-3)
    assert fit.converged and fit.coefficients.iloc[:3].index[1].endswith("fem[T.Women]")
    if estimator.has_own_counts:
        counts = fit.distribution(method="model")
        assert counts.log_density(data.art).sum() == pytest.approx(fit.loglik)
        median = counts.quantile(0.5)
        assert (counts.cdf(median) >= 0.5).all() and (counts.cdf(median - 1) < 0.5).all()
    loaded, new = tc.load(tc.save(fit, tmp_path / "m.tcmodel", risk=False)), data[:4]
    assert_allclose(loaded.predict(new), fit.predict(new), rtol=1e-12)


def test_robust_regression_against_r_and_with_a_named_norm():
    data, formula = r_data("datasets", "stackloss"), "stack.loss ~ ."
    # R rounds the constant of the median absolute deviation.
    assert_allclose(und.Statsmodels(formula, sm.RLM).fit(data).parameters, R["robust"], rtol=1e-4)
    theirs = sm.RLM(
        data.iloc[:, 3], sm.add_constant(data.iloc[:, :3]), M=sm.robust.norms.TukeyBiweight()
    ).fit()
    fit = und.Statsmodels(formula, "RLM", M="TukeyBiweight").fit(data)
    assert_allclose(fit.coefficients[["estimate", "std_error"]].T, [theirs.params, theirs.bse], rtol=1e-5)


def test_gee_against_geepack_and_in_grouped_folds(tmp_path):
    epil, structure = r_data("MASS", "epil").sample(frac=1, random_state=0), sm.cov_struct.Exchangeable()
    model = und.Statsmodels(
        "y ~ lbase + trt", sm.GEE, family=sm.families.Poisson(), groups="subject", cov_struct=structure
    )
    fit = model.fit(epil)
    assert_allclose(fit.coefficients[["estimate", "std_error"]].T, list(R["gee"].values()), rtol=1e-6)
    assert structure.dep_params == 0 and fit.unrankable and "clustered by subject" in str(fit)
    assert_allclose(
        tc.load(tc.save(fit, tmp_path / "m.tcmodel", risk=False)).predict(epil), fit.predict(epil)
    )
    held_out = pred.cross_validate(model, epil, pred.KFold(3, 1)).held_out
    assert held_out.groupby(epil.subject.to_numpy())["fold"].nunique().max() == 1


def test_a_hurdle_of_censored_and_truncated_counts_against_pscl():
    fit, expected = und.Statsmodels("art ~ fem + ment", "HurdleCountModel").fit(ARTICLES), R["hurdle"]
    assert_allclose(fit.coefficients["estimate"], expected["estimate"], rtol=1e-5)
    assert_allclose(fit.predict(ARTICLES[:3]), expected["predicted"], rtol=1e-6)
    assert fit.aic == pytest.approx(expected["aic"]) and not fit.unrankable


@pytest.mark.parametrize(
    ("name", "last"), [("HurdleCountModel", "hurdle:ment"), ("ZeroInflatedPoisson", "zero:Intercept")]
)
def test_a_zero_part_has_our_names(name, last):
    fit = und.Statsmodels("art ~ ment", name).fit(SOME)
    assert fit.coefficients.index[-1] == last
    assert fit.test(f"{last} = 0").p_value == pytest.approx(fit.coefficients.p_value[last])
    assert last not in str(tc.coefficient_table(fit))


def test_truncated_counts_against_their_likelihood():
    data = ARTICLES[ARTICLES.art > 1]
    fit = und.Statsmodels("art ~ 1", "TruncatedLFPoisson", truncation=1).fit(data)
    best = optimize.minimize_scalar(
        lambda rate: -(stats.poisson.logpmf(data.art, rate) - stats.poisson.logsf(1, rate)).sum(),
        bounds=(1, 5),
    )
    assert_allclose([np.exp(fit.parameters[0]), fit.loglik], [best.x, -best.fun], rtol=1e-5)
    assert_allclose(fit.predict(data[:1]), data.art.mean(), rtol=1e-6)


def test_arma_errors_against_r():
    fit, expected = AR2.fit(LAKE), R["lake"]
    assert_allclose(fit.parameters[[2, 3, 0, 1]], expected["estimate"], rtol=1e-4)
    assert fit.aic == pytest.approx(expected["aic"])
    future = fit.without_rows().distribution(pd.DataFrame({"year": [1973, 1974, 1975]}))
    assert_allclose(future.mean(), expected["forecast"], rtol=1e-7)
    assert_allclose(future.quantile(stats.norm.cdf(1)) - future.mean(), expected["std_error"], rtol=1e-4)
    assert_allclose(fit.predict(LAKE), fit.to_statsmodels().fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("time", [None, "year"])
def test_rolling_origins_forecast_across_gaps_and_never_see_later_responses(time):
    data = LAKE.assign(value=LAKE.value.mask(LAKE.year == 1900))
    model = und.Statsmodels("value ~ 1", "SARIMAX", order=(1, 1, 0), time=time)
    plan = pred.RollingOrigin(initial=85, horizon=10, gap=2, time=time)
    expected = sm.tsa.SARIMAX(data.value[:86], order=(1, 1, 0)).fit(disp=0).forecast(12)[2:]
    for rows in (data, data.assign(value=data.value + 50 * (data.index > 85))):
        held_out = pred.cross_validate(model, rows[::-1] if time else rows, plan).held_out
        assert_allclose(np.sort(held_out["predicted"]), np.sort(expected), atol=1e-3)
    assert "differenced" in model.fit(data).unrankable


def test_what_differencing_removes_is_not_estimated():
    air = r_data("datasets", "AirPassengers")[:60].assign(month=np.arange(60) % 4)
    orders = {"order": (0, 1, 1), "seasonal_order": (0, 1, 0, 4)}
    fit = und.Statsmodels("value ~ C(month) + time", "ARIMA", **orders).fit(air)
    theirs = sm.tsa.ARIMA(air.value, **orders).fit()
    assert_allclose(fit.coefficients["estimate"].dropna(), theirs.params, rtol=2e-3)
    assert np.isnan(fit.aic) and f"{theirs.llf:.1f}" in str(fit) and "Removed by the differencing" in str(fit)


def test_gee_puts_the_visits_in_order():
    epil = r_data("MASS", "epil")
    model = und.Statsmodels("y ~ lbase", "GEE", groups="subject", time="period", cov_struct="Autoregressive")
    theirs = smf.gee("y ~ lbase", "subject", epil, cov_struct=sm.cov_struct.Autoregressive(grid=True)).fit()
    assert_allclose(model.fit(epil.sample(frac=1, random_state=0)).parameters, theirs.params, rtol=1e-6)


@pytest.mark.parametrize("name", ["OLS", "GLM", "RLM"])
def test_an_exact_fit_has_no_tests_or_likelihood(name):
    fit = und.Statsmodels("I(2 * ment + 1) ~ I(ment)", name).fit(SOME)
    assert fit.problems[0].kind == "exact" and fit.coefficients["p_value"].isna().all() and np.isnan(fit.aic)


def test_future_rows_whose_predictors_repeat_are_still_forecast():
    seasons = LAKE.assign(season=LAKE.index % 2)
    fit = und.Statsmodels("value ~ season", "ARIMA", order=(1, 0, 0)).fit(seasons)
    future = seasons[["season"]]
    assert_allclose(
        fit.predict(future), fit.to_statsmodels().forecast(98, exog=sm.add_constant(future)), rtol=1e-6
    )


def test_months_are_evenly_spaced_and_rows_may_come_in_any_order():
    dated = LAKE.assign(month=pd.date_range("2001-01-01", periods=len(LAKE), freq="MS"))
    fit = und.Statsmodels("value ~ I(year - 1920)", "ARIMA", order=(2, 0, 0), time="month").fit(dated[::-1])
    new = pd.DataFrame({"year": [1975, 1973], "month": pd.to_datetime(["2009-05-01", "2009-03-01"])})
    assert_allclose(fit.predict(new), R["lake"]["forecast"][::-2], rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("WLS", "log(phd) ~ ment", {"weights": "w"}),
        ("GLM", "phd ~ ment", {"family": "gamma", "weights": "w"}),
        (
            "Poisson",
            "art ~ ment + offset(log(phd))",
            {"family": "poisson", "weights": "w", "weights_are": "counts"},
        ),
        ("Logit", "mar ~ ment + I(2 * ment)", {"event": "Married"}),
    ],
)
def test_a_likelihood_that_is_ranked_is_the_same_as_ours(name, formula, options):
    fit, ours = (
        und.Statsmodels(formula, name, **options).fit(SOME),
        und.fit(formula, SOME, covariance="model", **options),
    )
    assert_allclose(*(each.coefficients[["estimate", "std_error"]] for each in (fit, ours)), rtol=1e-6)
    assert_allclose([fit.aic, fit.bic], [ours.aic, ours.bic])
    assert_allclose(fit.intervals(SOME[:3]), ours.intervals(SOME[:3]), rtol=1e-2)


def test_sampling_weights_get_a_sandwich():
    options = {"family": "poisson", "weights": "w", "weights_are": "sampling"}
    ours = und.fit("art ~ ment", SOME, covariance="hc0", **options).coefficients["std_error"]
    assert_allclose(
        und.Statsmodels("art ~ ment", "GLM", **options).fit(SOME).coefficients["std_error"], ours, rtol=1e-6
    )


class Own(sm.Poisson):
    """A class of which nothing is known."""


def test_an_unknown_class_works_but_is_neither_ranked_nor_saved(tmp_path):
    fit = und.Statsmodels("art ~ ment + fem", Own).fit(SOME)
    assert_allclose(
        fit.without_rows().predict(SOME), smf.poisson("art ~ ment + fem", SOME).fit(disp=0).predict()
    )
    assert np.isnan(fit.aic) and "convention" in fit.unrankable
    with pytest.raises(und.OptionError, match="cannot be saved: only Own's own code"):
        tc.save(fit, tmp_path / "m.tcmodel", risk=False)


@pytest.mark.parametrize(
    ("name", "limit"), [("NegativeBinomial", "maxiter"), ("RLM", "maxiter"), ("QuantReg", "max_iter")]
)
def test_stopping_early_is_not_convergence(name, limit):
    with pytest.warns(und.TwoCulturesWarning, match="did not converge"):
        fit = und.Statsmodels("art ~ ment + phd", name, **{limit: 2}).fit(SOME)
    assert fit.unrankable == "it did not converge" and fit.coefficients["p_value"].isna().all()


def test_separation_is_found_although_statsmodels_reports_convergence():
    fit = und.Statsmodels("I(art > 0) ~ ment + I(art > 3)", "GLM").fit(SOME)
    assert fit.problems[0].kind == "separation" and fit.coefficients["estimate"].isna().tolist() == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("formula", "model_class", "options", "message"),
    [
        ("phd ~ ment", "RLM", {"weights": "w"}, "RLM would ignore precision weights"),
        ("phd ~ ment", "OLS", {"weights": "w"}, "would ignore"),
        ("art ~ ment", "Poisson", {"weights": "phd"}, "would ignore sampling weights"),
        ("art + kid5 ~ ment", "Logit", {}, "would ignore numbers of trials"),
        ("art ~ ment", Own, {"weights": "w"}, "would ignore"),
        ("art ~ ment", "GLM", {"var_weights": SOME.w}, "Name a column with weights="),
        ("art ~ offset(phd)", "HurdleCountModel", {}, "takes no offset"),
        ("art ~ ment", "TruncatedLFPoisson", {}, "would leave out"),
        ("phd ~ ment", "Poisson", {}, "must be counts"),
        ("art ~ ment", "GEE", {}, "needs groups="),
        ("art ~ ment", "OLS", {"covtype": "HC3"}, "Did you mean 'cov_type'"),
        ("art ~ ment", "GLM", {"cov_type": "HC3"}, "would give HC0"),
        ("art ~ ment", "RLM", {"family": "poisson"}, "settles its own family"),
        ("art ~ ment", "RLM", {"M": "np"}, "Unknown M"),
        ("art ~ ment", "builtins.print", {}, "Unknown estimator"),
        ("art ~ ment", sm.tsa.AutoReg, {}, "takes ARIMA and SARIMAX"),
        ("art ~ ment", "ARIMA", {"order": (5000, 0, 0)}, "the limit is"),
        ("art ~ ment", "ARIMA", {"order": 1}, "order= is"),
        ("art ~ ment", "ARIMA", {"time": "g"}, "g is repeated"),
    ],
)
def test_refusals(formula, model_class, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.Statsmodels(formula, model_class, **options).fit(SOME)


def test_a_series_is_not_dealt_into_random_folds():
    with pytest.raises(und.OptionError, match="RollingOrigin"):
        pred.cross_validate(AR2, LAKE)


def test_wald_tests_are_those_of_least_squares_and_of_statsmodels():
    formula = "art ~ fem * ment + C(kid5)"
    fit, ours = und.Statsmodels(formula, "OLS").fit(SOME), und.fit(formula, SOME, covariance="model")
    assert_allclose(fit.anova(), ours.anova()[["statistic", "df", "p_value"]][:-1])
    assert_allclose(fit.test("ment = 0.1").p_value, ours.test("ment = 0.1").p_value)
    assert_allclose(fit.residuals, ours.residuals, atol=1e-10)
    hurdle = und.Statsmodels("art ~ ment", "HurdleCountModel").fit(SOME)
    theirs = hurdle.to_statsmodels().wald_test(np.eye(4)[[1, 3]], scalar=True)
    assert_allclose(hurdle.anova().loc["ment"], [theirs.statistic, 2, theirs.pvalue], rtol=1e-3)


def test_gee_shows_its_correlation_and_has_no_test_of_more_terms_than_groups():
    model = und.Statsmodels(
        "y ~ lbase + trt", "GEE", family="poisson", groups="subject", cov_struct="Exchangeable"
    )
    fit = model.fit(r_data("MASS", "epil"))
    assert_allclose(fit.solved.correlation, R["gee_correlation"], rtol=0.02)
    assert "working correlation" in str(fit)
    few = und.Statsmodels("art ~ C(kid5)", "GEE", groups="w", cov_struct="Stationary").fit(SOME)
    assert few.anova().empty


def test_what_statsmodels_would_get_wrong_in_silence_is_named():
    with pytest.raises(und.OptionError, match=r"\(1 \| group\)"):
        und.Statsmodels("art ~ ment", sm.MixedLM, groups="g")
    even = und.Statsmodels("I(w + 5) ~ ment", "NegativeBinomial").fit(SOME)
    assert "alpha" in even.problems[0] and np.isnan(even.coefficients.loc["alpha", "std_error"])
    assert "probit" in str(und.Statsmodels("C(pmin(art, 2)) ~ ment", "OrderedModel").fit(SOME))
    days = LAKE[:15].assign(day=pd.bdate_range("2024-01-01", periods=15))
    assert "4 of its 19 periods" in und.Statsmodels("value ~ 1", "ARIMA", time="day").fit(days).notes[-1]


@pytest.mark.parametrize("separated", [["f"], ["e", "f"], ["a"]])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Logit", {}),
        ("GLM", {"family": "binomial", "weights": "w"}),
        ("GEE", {"family": "binomial", "groups": "c"}),
    ],
)
def test_separated_levels_leave_the_other_errors_as_they_are_without_their_rows(name, options, separated):
    for seed in range(3):
        rng, n = np.random.default_rng(seed), 600
        data = pd.DataFrame({"g": rng.choice(list("aaaabbbcdef"), n), "x": rng.normal(size=n)})
        data["w"], data["c"] = rng.lognormal(size=n), rng.integers(50, size=n)
        data["y"] = 1 * ((rng.logistic(size=n) < data.x) & ~data.g.isin(separated))
        model = und.Statsmodels("y ~ g + x", name, **options)
        errors = model.fit(data).coefficients.std_error.dropna()
        expected = model.fit(data[~data.g.isin(separated)]).coefficients.std_error
        expected = expected[["x"]] if separated == ["a"] else expected
        pd.testing.assert_series_equal(errors, expected, rtol=5e-3)


def test_a_robust_fit_settles_beside_a_copy_of_a_column_in_single_precision():
    nuts = r_data("COUNT", "nuts")
    nuts = nuts.assign(rest=smf.ols("sheight ~ height", nuts).fit().resid * 1e7)
    fit = und.Statsmodels("log(cover) ~ height + sheight", "RLM").fit(nuts)
    expected = smf.rlm("np.log(cover) ~ height + rest", nuts).fit()
    assert fit.converged
    assert fit.coefficients.std_error["sheight"] == pytest.approx(1e7 * expected.bse["rest"], rel=1e-4)


def test_a_class_with_a_colon_in_its_name_heads_its_part_of_a_table():
    fit = und.Statsmodels("hos.cat ~ sex", "MNLogit").fit(r_data("survival", "cgd"))
    printed = str(tc.coefficient_table(fit))
    assert "US:NIH" in printed and "[T." not in printed
