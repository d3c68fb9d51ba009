import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import CASES, eight_rows, r_data

import prediction as pred
import twocultures as tc
import understanding as und

R = json.loads((Path(__file__).parents[2] / "reference" / "likelihood.json").read_text())
D = eight_rows()


def fit_case(name, **options):
    case = CASES[name]
    data = r_data(*case["data"])
    return und.fit(case["formula"], data, family=case["family"], **options), data, case["expect"]


def values(mapping):
    return np.ravel([list(v.values()) if isinstance(v, dict) else v for v in mapping.values()])


def housing():
    orders = {"Sat": ["Low", "Medium", "High"], "Infl": ["Low", "Medium", "High"], "Cont": ["Low", "High"]}
    orders["Type"] = ["Tower", "Apartment", "Atrium", "Terrace"]
    data = r_data("MASS", "housing")
    return data.assign(**{k: pd.Categorical(data[k], v, ordered=k == "Sat") for k, v in orders.items()})


def test_negative_binomial_agrees_with_r():
    fit, data, expect = fit_case("fit_negative_binomial")
    for column in ("estimate", "std_error", "p_value"):
        assert_allclose(fit.coefficients[column], values(expect[column]), rtol=1e-6)
    assert (fit.n, fit.df_residual, fit.df) == (expect["n"], expect["df_resid"], expect["n_params"])
    names = "loglik aic bic deviance null_deviance dispersion pearson_chi2 theta"
    for name in names.split():
        assert_allclose(getattr(fit, name), expect[name], rtol=1e-6, err_msg=name)
    assert_allclose(
        fit.anova(refit_theta=True).to_numpy().ravel(), values(expect["anova_theta_refit"]), rtol=1e-6
    )
    # MASS takes theta's information from the iterate before its last.
    assert fit.theta_std_error == pytest.approx(expect["theta_std_error"], rel=1e-5)
    fitted = expect["fitted"]
    expected = np.transpose([fitted["mean"], fitted["ci_lower"], fitted["ci_upper"]])
    assert_allclose(fit.intervals(data.iloc[fitted["rows"]]), expected, rtol=1e-6)


def test_theta_is_estimated_and_counted():
    fit = und.fit("k ~ x", D.assign(k=[0, 5, 1, 9, 2, 20, 4, 30]), family="negative_binomial")
    slope = fit.coefficients.loc["x"]
    assert_allclose(
        [fit.theta, slope.estimate, slope.std_error, fit.aic], [1.7982, 0.400437, 0.139854, 51.762], 2e-5
    )


@pytest.mark.parametrize(("theta", "level"), [(0.05, 3), (2, 1), (300, 6), (5, 16)])
def test_the_negative_binomial_is_scipys_at_its_maximum(theta, level):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    y = random.poisson(np.exp(level + x / 2) * random.gamma(theta, 1 / theta, 400))
    fit = und.fit("y ~ x", pd.DataFrame({"x": x, "y": y}), family="negative_binomial")
    near = [
        stats.nbinom(size, size / (size + fit.fitted_mean))
        for size in fit.theta * np.array([1, 0.999, 1.001])
    ]
    best, *others = (law.logpmf(y).sum() for law in near)
    assert fit.loglik == pytest.approx(best, rel=1e-8) and best > max(others)
    assert_allclose(fit.family.cdf(y, fit.fitted_mean, 1), near[0].cdf(y), atol=1e-9)


def test_counts_without_extra_variation_give_the_poisson_fit():
    fit = und.fit("k ~ x", D, family="negative_binomial")
    assert fit.theta == np.inf and "this is the Poisson fit" in fit.notes[0]
    assert_allclose(fit.coefficients.estimate, [-0.232602, 0.307257], rtol=1e-5)
    assert fit.aic == pytest.approx(32.653 + 2, abs=1e-3)


def test_inverse_gaussian_and_quasi_families_agree_with_r():
    inverse = und.fit(
        "bwt ~ smoke + lwt", r_data("MASS", "birthwt"), family="inverse_gaussian", link="inverse_squared"
    )
    quasi = und.fit("Days ~ Eth * Sex + Age", r_data("MASS", "quine"), family="quasipoisson")
    for fit in (inverse, quasi):
        for column in ("estimate", "std_error", "p_value"):
            assert_allclose(fit.coefficients[column], R[fit.family.name][column], rtol=1e-6)
    assert inverse.aic == pytest.approx(R["inverse_gaussian"]["aic"], rel=1e-9)
    assert np.isnan(quasi.aic) and "AIC" not in repr(quasi)
    assert_allclose(quasi.anova().statistic, R["quasipoisson"]["lr"], rtol=1e-6)
    assert_allclose(quasi.anova("f").statistic, R["quasipoisson"]["f"], rtol=1e-6)


@pytest.mark.parametrize(("response", "weights"), [("k + I(n - k)", None), ("I(k / n)", "n")])
def test_quasibinomial_dispersion_counts_the_trials(response, weights):
    fit = und.fit(f"{response} ~ x", D, family="quasibinomial", weights=weights)
    assert_allclose([fit.dispersion, fit.coefficients.std_error["x"]], [1.17224, 0.154373], rtol=1e-4)


@pytest.mark.parametrize("name", ["fit_multinomial", "fit_ordinal"])
def test_a_fit_of_classes_agrees_with_r(name):
    fit, data, expect = fit_case(name)
    table, cuts = fit.coefficients, expect.get("thresholds", {})
    assert list(table.index[len(table) - len(cuts) :]) == list(cuts)
    assert_allclose(table.estimate, values(expect["estimate"] | cuts), rtol=1e-6)
    # R's errors for polr come from a numerical Hessian, and a p-value of 1e-126 magnifies their last digits.
    errors = values(expect["std_error"] | expect.get("threshold_std_error", {}))
    assert_allclose(table.std_error, errors, rtol=1e-5 if cuts else 1e-6)
    p_values, expected = table.p_value[: len(table) - len(cuts)], values(expect["p_value"])
    if cuts:
        assert_allclose(np.log(p_values), np.log(expected), rtol=1e-5)
    else:
        assert_allclose(p_values, expected, rtol=1e-6)
    assert (fit.n, fit.df) == (expect["n"], expect["n_params"])
    for quantity in ("loglik", "aic", "bic", "deviance"):
        assert getattr(fit, quantity) == pytest.approx(expect[quantity], rel=1e-9)
    new, expected = data.iloc[expect["fitted"]["rows"]], pd.DataFrame(expect["fitted"]["probability"])
    assert list(fit.predict(new)) == list(expected)
    assert_allclose(fit.predict(new), expected, rtol=1e-6)


@pytest.mark.parametrize("link", R["ordinal"])
def test_weighted_ordinal_fits_agree_with_r(link):
    fit, expect = (
        und.fit("Sat ~ Infl + Type + Cont", housing(), weights="Freq", link=link),
        R["ordinal"][link],
    )
    assert_allclose(fit.coefficients.estimate, expect["estimate"], atol=1e-5)
    assert_allclose(fit.coefficients.std_error, expect["std_error"], rtol=1e-4)
    assert_allclose([fit.aic, fit.bic], [expect["aic"], expect["bic"]], rtol=1e-9)


def test_a_weighted_multinomial_agrees_with_r():
    fit = und.fit("Sat ~ Infl + Cont", housing(), weights="Freq", family="multinomial")
    assert fit.coefficients.index[0] == ("Medium", "Intercept")
    assert_allclose(fit.coefficients.estimate, R["multinomial"]["estimate"], atol=1e-6)
    assert_allclose(fit.coefficients.std_error, R["multinomial"]["std_error"], rtol=1e-6)
    assert fit.bic == pytest.approx(R["multinomial"]["bic"])


@pytest.mark.parametrize(
    ("family", "link"), [("multinomial", "logit"), ("ordinal", "logit"), ("ordinal", "cauchit")]
)
def test_two_classes_give_the_binomial_fit(family, link):
    data = r_data("MASS", "birthwt")
    formula = "low ~ lwt + smoke" + " + offset(age / 50)" * (family == "ordinal")
    fit, binomial = (und.fit(formula, data, family=name, link=link) for name in (family, "binomial"))
    assert_allclose(fit.predict()[1], binomial.predict(), rtol=1e-7)
    assert_allclose([fit.aic, fit.null_deviance], [binomial.aic, binomial.null_deviance], rtol=1e-9)
    assert_allclose(fit.anova(), binomial.anova(), rtol=1e-6)
    if link == "logit":
        assert_allclose(fit.intervals().xs(1, axis=1, level=1), binomial.intervals(), rtol=1e-6)


def shelves(data):
    return pd.Categorical(data.ShelveLoc, ["Bad", "Medium", "Good"], ordered=True)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_classes_name_aliased_columns_and_keep_large_ones(family):
    data = r_data("ISLR", "Carseats").assign(
        ShelveLoc=shelves, twice=lambda d: 2 * d.Sales, t=lambda d: 1.6e12 + d.Price * 8.64e4
    )
    plain = und.fit("ShelveLoc ~ Sales + Price", data, family=family)
    fit = und.fit("ShelveLoc ~ Sales + twice + t", data, family=family)
    assert fit.notes[0].startswith("Aliased with earlier columns, so not estimated: twice.")
    assert fit.df == plain.df and fit.coefficients.estimate.count() == plain.df
    assert_allclose(fit.predict(), plain.predict(), rtol=1e-7)
    assert_allclose(fit.anova().loc["t"], plain.anova().loc["Price"], rtol=1e-6)
    with pytest.warns(und.TwoCulturesWarning, match="do not determine"):
        fit.predict(data.assign(twice=0))


def test_multinomial_separation_hides_only_the_infinite_estimates():
    counts = {("u", "a"): 4, ("u", "b"): 2, ("u", "c"): 8, ("v", "a"): 3, ("v", "b"): 6}
    data = pd.DataFrame([cell for cell, count in counts.items() for _ in range(count)], columns=["g", "y"])
    fit = und.fit("y ~ g", data)
    assert "no finite estimate exists for c:g[T.v]." in fit.problems[0]
    assert_allclose(fit.coefficients.estimate, np.log([2 / 4, 4, 8 / 4, np.nan]), atol=1e-7)
    assert fit.coefficients.std_error["b", "Intercept"] == pytest.approx(np.sqrt(1 / 4 + 1 / 2))
    table = pd.crosstab(data.g, data.y)
    assert fit.anova().statistic["g"] == pytest.approx(stats.chi2_contingency(table, lambda_=0).statistic)
    bounds = fit.confint().loc["c", "g[T.v]"]
    assert bounds.lower == -np.inf and -3 < bounds.upper < 0


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_ordinal_separation_hides_only_the_infinite_estimates(link):
    data = pd.DataFrame({"y": [0, 1, 2, 1, 0, 1, 2, 2, 2, 2], "g": list("aaaaaaabbb")})
    fit = und.fit("y ~ g", data, family="ordinal", link=link)
    assert "no finite estimate exists for g[T.b]." in fit.problems[0]
    assert_allclose(fit.link.inverse(fit.coefficients.estimate[1:].to_numpy()), [2 / 7, 5 / 7], rtol=1e-6)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_complete_separation_of_classes(family):
    fit = und.fit("ordered(c, ['a', 'b', 'c']) ~ x", D.assign(c=list("aaabbccc")), family=family)
    assert fit.coefficients[["estimate", "std_error"]].isna().all(axis=None) and "Separation" in repr(fit)
    assert "".join(fit.predict().idxmax(axis=1)) == "aaabbccc"


def test_ordered_classes_that_a_number_divides_have_a_likelihood_ratio_and_a_least_slope():
    rows = pd.DataFrame({"x": np.arange(600.0), "y": np.arange(600) // 200})
    slope = und.fit("C(y) ~ x", rows, family="ordinal", link="cloglog").coefficients.loc["x"]
    assert slope.p_value == pytest.approx(stats.chi2.sf(1200 * np.log(3), 1), rel=1e-4, abs=0)

    def deviance(cut):
        """Of the rows about one of the two thresholds, which are too far apart to share any."""
        below, above = np.split(np.exp(cut - slope.lower * np.arange(-20, 20)), 2)
        return 2 * (above.sum() - np.log(-np.expm1(-below)).sum())

    assert 2 * optimize.minimize_scalar(deviance).fun == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


def test_firth_agrees_with_r():
    fit, _, expect = fit_case("firth", method="firth")
    for column in ("estimate", "std_error", "p_value"):
        assert_allclose(fit.coefficients[column], values(expect[column]), rtol=1e-6)
    for name in ("n", "loglik", "penalized_loglik", "deviance"):
        assert getattr(fit, name) == pytest.approx(expect[name], rel=1e-7)
    assert_allclose(fit.predict()[: len(expect["first_fitted"])], expect["first_fitted"], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [("q ~ g", [0.510826, -1.021651, 1.098612]), ("I(x > 4) ~ x", [-4.647349, 1.032744])],
)
def test_firth_is_finite_under_separation(formula, expected):
    fit = und.fit(formula, D.assign(q=[0, 0, 1, 0, 1, 1, 1, 1]), method="firth")
    assert_allclose(fit.coefficients.estimate, expected, rtol=1e-6)
    assert not fit.problems


def test_firths_tests_and_profiles_use_the_penalised_likelihood():
    fit, x, y = und.fit("I(x > 4) ~ x", D, method="firth"), np.vander(D.x, 2, True), D.x > 4

    def penalised(intercept, slope):
        p = special.expit(x @ [intercept, slope])
        return -2 * np.log(np.where(y, p, 1 - p)).sum() - np.log(np.linalg.det(x.T * p * (1 - p) @ x))

    def excess(slope):
        least = optimize.minimize_scalar(penalised, bounds=(-5 * slope - 1, -4 * slope + 1), args=(slope,))
        return least.fun - penalised(*fit.parameters)

    assert fit.anova().statistic["x"] == pytest.approx(excess(0), rel=1e-6)
    assert_allclose([excess(end) for end in fit.confint().loc["x", ["lower", "upper"]]], 3.841459, rtol=1e-5)


@pytest.mark.parametrize(("response", "weights"), [("s + I(n - s)", None), ("I(s / n)", "n")])
def test_minimum_chi_square_is_weighted_least_squares_on_logits(response, weights):
    data = pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "s": [8, 15, 30, 41, 60], "n": [50, 45, 60, 55, 60]})
    fit = und.fit(f"{response} ~ x", data, family="binomial", weights=weights, method="min_chi2")
    p = np.append(data.s[:4] / data.n[:4], 60.5 / 61)
    line, covariance = np.polyfit(
        data.x, special.logit(p), 1, w=np.sqrt(data.n * p * (1 - p)), cov="unscaled"
    )
    assert_allclose(fit.coefficients.estimate, line[::-1], rtol=1e-10)
    assert_allclose(fit.covariance, covariance[::-1, ::-1], rtol=1e-10)
    assert fit.chi2 == pytest.approx(
        (data.n * p * (1 - p)) @ (special.logit(p) - np.polyval(line, data.x)) ** 2
    )
    assert "added to 1 row" in fit.notes[0]


def test_lda_agrees_with_r():
    case = CASES["lda"]
    data, expect = r_data(*case["data"]), case["expect"]
    fit = und.LDA(case["formula"]).fit(data)
    assert fit.n == expect["n"]
    assert_allclose(fit.priors, values(expect["prior"]), rtol=1e-12)
    assert_allclose(fit.predict(data.iloc[expect["rows"]]), pd.DataFrame(expect["posterior"]), rtol=1e-8)
    assert_allclose(fit.proportion_of_trace, expect["proportion_of_trace"], rtol=1e-8)
    assert (fit.predict().idxmax(axis=1) == data.origin).sum() == expect["n_correct"]
    within = fit.scores() - fit.scores().groupby(data.origin).transform("mean")
    assert_allclose(within.T @ within / (fit.n - 3), np.eye(2), atol=1e-10)
    assert fit.plot().axes[0].get_xlabel().startswith("LD1 (96%")


def test_lda_for_two_classes_has_the_textbook_log_odds():
    fit = und.LDA("b ~ x + I(2 * x)", priors={0: 0.8, 1: 0.2}).fit(D)
    low, high = D.groupby("b").x.mean()
    slope = (high - low) / D.groupby("b").x.var().mean()
    intercept = np.log(0.25) - slope * (high + low) / 2
    assert_allclose(fit.coefficients.estimate, [intercept, slope, np.nan])
    assert_allclose(fit.predict(), special.expit(intercept + slope * D.x))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: und.Regression("k ~ x", family="poisson", method="firth"), "for the binomial family"),
        (lambda: und.Regression("y ~ x", method="firth"), "not gaussian"),
        (lambda: und.Regression("b ~ x", method="firth", link="probit"), "only with the logit"),
        (lambda: und.Regression("b ~ x", method="min_chi2"), "needs grouped data"),
        (lambda: und.Regression("I(y / 3) ~ x", family="negative_binomial"), "must be counts"),
        (lambda: und.Regression("g ~ x + offset(y)"), "no offset"),
        (lambda: und.Regression("k ~ 0 + x", family="ordinal"), "thresholds are its intercepts"),
        (lambda: und.Regression("g ~ x", "ordinal"), r"needs an order.*ordered\(g, "),
        (lambda: und.Regression("y ~ x", covariance="HC3"), "Did you mean 'hc3'"),
        (lambda: und.LDA("I(y / 3) ~ x"), "needs one class in each row"),
        (lambda: und.LDA("g ~ x + I(g == 'a')"), "constant within each class"),
        (lambda: und.LDA("b ~ x", priors={0: 0.5}), "must map each of 0 and 1"),
    ],
)
def test_bad_input_is_refused_with_its_reason(model, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        model().fit(D)


def test_a_fit_that_did_not_converge_says_so_with_its_numbers(monkeypatch):
    monkeypatch.setattr("understanding.solvers.solver.MAX_ITERATIONS", 1)
    with pytest.warns(und.TwoCulturesWarning, match="did not converge"):
        fit = und.fit("Sat ~ Infl", housing(), weights="Freq")
    for result in (fit, fit.anova(), fit.confint("wald"), fit.test("Infl[T.High] = 0")):
        assert "did not converge" in repr(result)


@pytest.mark.parametrize(
    "model",
    [
        und.Regression("ftv ~ age", family="negative_binomial"),
        und.Regression("low ~ lwt", method="firth"),
        und.Regression("ftv + age ~ lwt", method="min_chi2"),
    ],
    ids=repr,
)
def test_held_out_predictions_come_from_refitting(model):
    data = r_data("MASS", "birthwt")
    held = pred.cross_validate(model, data, pred.KFold(3, 1), jobs=1).held_out.query("fold == 0")
    expected = model.fit(data.drop(index=held.row)).predict(data.loc[held.row])
    assert_allclose(held.predicted, expected, rtol=1e-9)


def test_models_of_classes_enter_a_comparison():
    formula = "ShelveLoc ~ Sales + Price"
    models = {
        "multinomial": und.Regression(formula, "multinomial"),
        "ordinal": und.Regression(formula, "ordinal"),
        "lda": und.LDA(formula),
    }
    table = tc.compare(
        models, r_data("ISLR", "Carseats").assign(ShelveLoc=shelves), pred.KFold(3, 1), jobs=1
    ).table
    assert list(table.df[:2]) == [6, 4] and np.isnan(table.aic["lda"])
    assert table.risk["ordinal"] < 1.05 * table.risk[["multinomial", "lda"]].min()
