"""Zero-inflated, hurdle, Tweedie, beta and Student's t fits, and formulas for the dispersion."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.distributions.families import FAMILIES
from understanding.distributions.joint import Joint
from understanding.distributions.stirling import trigamma_rest
from understanding.selection.ranking import unrankable

FITS = json.loads((Path(__file__).parents[2] / "reference" / "joint.json").read_text())
KINDS = {
    "zip": ("k", {"family": "poisson", "zero_inflation": "~ z"}),
    "zinb": ("k", {"family": "negative_binomial", "zero_inflation": "~ z", "dispersion": "~ x"}),
    "hurdle": ("k", {"family": "negative_binomial", "hurdle": "~ z"}),
    "two parts": ("a", {"family": "gamma", "hurdle": "~ z"}),
    "tweedie": ("a", {"family": "tweedie"}),
    "beta": ("s", {"family": "beta", "link": "probit"}),
    "t": ("t", {"family": "student_t", "dispersion": "~ z"}),
    "inverse gaussian": ("p", {"family": "inverse_gaussian", "dispersion": "~ z"}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.choice(list("abc"), n)
    mean, is_seen = np.exp(1.3 + 0.4 * x), rng.logistic(size=n) < 1 + z
    positive = mean * rng.gamma(2, 0.5, n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "w": rng.integers(1, 4, n), "p": positive}).assign(
        k=is_seen * rng.poisson(positive),
        a=is_seen * positive,
        s=positive / (5 + positive),
        t=x + np.exp(z / 3) * rng.standard_t(3, n),
    )


DATA = sample()


def model(kind, **more):
    return und.Regression(f"{KINDS[kind][0]} ~ x + g", **KINDS[kind][1], **more)


@cache
def fitted(kind):
    return model(kind, covariance="model").fit(DATA)


@pytest.mark.parametrize("case", FITS, ids=lambda case: f"{case['formula']} {case['options']}")
def test_fits_agree_with_pscl_and_glmmtmb(case):
    data = r_data(*case["table"].split("::"))
    fit = und.fit(case["formula"], data, covariance="model", **case["options"])
    assert fit.converged and not fit.problems and fit.df == case["df"]
    assert fit.formula_loglik == pytest.approx(case["loglik"], abs=1e-6)
    # pscl stops early where the error is large.
    assert (
        np.abs(fit.coefficients.estimate - case["estimate"]) < 1e-4 * np.maximum(case["std_error"], 1)
    ).all()
    assert_allclose(fit.coefficients.std_error, case["std_error"], rtol=1e-3)
    assert_allclose(fit.fitted_mean[:5], case["fitted"], rtol=1e-4)
    for name, value in (case["shapes"] or {}).items():
        assert fit.shapes.estimate[name] == pytest.approx(value, rel=1e-4)
    # R's sandwich leaves out theta's score.
    if "sandwich" in case and not case["shapes"]:
        robust = und.fit(case["formula"], data, covariance="hc0", **case["options"])
        assert_allclose(robust.coefficients.std_error, case["sandwich"], rtol=2e-3)


@every_kind
def test_derivatives_are_those_of_the_deviance(kind):
    fit = fitted(kind)
    family, y, inputs = fit.family, fit.design.y, list(fit.inputs)
    _, scores, pairs = family.derivatives(y, inputs)
    information = {(a, b): values for a, b, values in pairs}
    for a in range(len(inputs)):
        up, down = ([own + side * 1e-5 * (k == a) for k, own in enumerate(inputs)] for side in (1, -1))
        assert_allclose(
            scores[a], (family.deviance(y, down) - family.deviance(y, up)) / 4e-5, atol=1e-6, rtol=1e-6
        )
        for b in range(a, len(inputs)):
            change = (family.score(y, down)[b] - family.score(y, up)[b]) / 2e-5
            assert_allclose(information.get((a, b), 0), change, atol=1e-6, rtol=1e-5)


@every_kind
def test_the_distribution_has_the_likelihood_s_density_and_the_predicted_mean(kind):
    fit = fitted(kind)
    family, mean, dispersion = fit.family.given(fit.inputs)
    assert family.log_density(fit.design.y, mean, dispersion).sum() == pytest.approx(fit.formula_loglik)
    family, mean, dispersion = fit.family.given([own[:1] for own in fit.inputs])
    if family.discrete:
        y = np.arange(400.0)
        masses = np.exp(family.log_density(y, mean, dispersion))
        assert_allclose([masses.sum(), masses @ y], [1, mean[0]])
        assert_allclose(family.cdf(y[:9], mean, dispersion), masses.cumsum()[:9])
        return
    y = np.linspace(1e-9 if kind != "t" else -3, 0.9, 4001)
    y = y if kind == "t" else y**3
    area = integrate.trapezoid(np.exp(family.log_density(y, mean, dispersion)), y)
    assert area == pytest.approx(np.diff(family.cdf(y[[0, -1]], mean, dispersion))[0], abs=1e-4)
    forecast = fit.distribution(DATA.head(20))
    bounds = forecast.quantile(0.8)
    assert_allclose(np.where(bounds > 0, forecast.cdf(bounds), 0.8), 0.8, atol=1e-6)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.97])
def test_tweedie_s_density_is_statsmodels(power):
    from statsmodels.genmod.families import Tweedie

    y, family = np.array([0, 0.01, 1, 3, 8]), FAMILIES["tweedie"].with_shape(power)
    for dispersion in (0.3, 4.0):
        expected = Tweedie(var_power=power).loglike_obs(y, np.full(5, 2.0), scale=dispersion)
        is_known = np.isfinite(expected)
        assert is_known.sum() > 2
        assert_allclose(
            family.log_density(y, np.full(5, 2.0), dispersion)[is_known], expected[is_known], rtol=1e-8
        )


def test_the_trigamma_function_is_scipy_s():
    x = np.geomspace(1e-4, 100, 50)
    assert_allclose(trigamma_rest(x), special.polygamma(1, x) - 1 / x, rtol=1e-11)


@every_kind
def test_counts_are_repeated_rows(kind):
    table = model(kind, weights="w", weights_are="counts", covariance="hc3").fit(DATA)
    rows = model(kind, covariance="hc3").fit(DATA.loc[DATA.index.repeat(DATA.w)])
    assert table.bic == pytest.approx(rows.bic)
    assert_allclose(table.coefficients.iloc[:, :2], rows.coefficients.iloc[:, :2], rtol=1e-5)


def test_counts_give_robust_errors_the_degrees_of_freedom_of_repeated_rows():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=80, sigma=0.5)
    counts = rng.poisson(np.exp(2 + rng.normal(size=80))) * (rng.random(80) < 0.8)
    rows = pd.DataFrame({"x": x, "y": counts, "w": rng.integers(1, 5, 80)})
    options = {"family": "poisson", "zero_inflation": "~ 1"}
    table = und.fit("y ~ x", rows, weights="w", weights_are="counts", **options)
    repeated = und.fit("y ~ x", rows.loc[rows.index.repeat(rows.w)], **options)
    assert_allclose(table.coefficients.df, repeated.coefficients.df, rtol=1e-3)


def test_a_precision_divides_the_dispersion():
    weighted = und.fit("a ~ x", DATA, family="tweedie", weights="w", covariance="model")
    shifted = und.fit("a ~ x", DATA, family="tweedie", dispersion="~ offset(-log(w))", covariance="model")
    assert weighted.loglik == pytest.approx(shifted.loglik)
    assert_allclose(weighted.coefficients, shifted.coefficients.loc["mean"], rtol=1e-6)
    plain, joint = (und.fit("t ~ x", DATA, weights="w", **more) for more in ({}, {"dispersion": "~ 1"}))
    assert joint.aic == pytest.approx(plain.aic) and joint.r2 == pytest.approx(plain.r2)


@pytest.mark.parametrize(
    "options",
    [{"family": "poisson"}, {"family": "negative_binomial"}, {"family": "poisson", "zero_inflation": "~ z"}],
)
def test_a_rate_weighted_by_its_exposure_is_the_count_with_an_offset(options):
    data = DATA.assign(years=DATA.w / 1.7, rate=DATA.k / DATA.w * 1.7)
    rate = und.fit("rate ~ x", data, weights="years", covariance="model", **options)
    count = und.fit("k ~ x + offset(log(years))", data, covariance="model", **options)
    assert rate.weighting == "years (exposure)" and not rate.unrankable
    assert rate.aic == pytest.approx(count.aic)
    assert_allclose(rate.predict(data) * data.years, count.predict(data), rtol=1e-6)
    # A plain negative binomial's errors come from the expected information.
    assert_allclose(
        rate.coefficients.std_error, count.coefficients.std_error, rtol=0.1 if count.family.shapes else 1e-5
    )
    assert_allclose(rate.distribution(data).cdf(data.rate), count.distribution(data).cdf(data.k), atol=3e-3)
    risks = [pred.cross_validate(rate.model, data, pred.KFold(3, 1), method=how) for how in ("auto", "refit")]
    assert risks[0].method != "refit" and risks[0].estimate == pytest.approx(risks[1].estimate)


@pytest.mark.parametrize("kind", ["zinb", "hurdle", "tweedie", "t"])
def test_a_term_s_test_is_the_likelihood_ratio_of_refitting(kind):
    fit, (name, options) = fitted(kind), KINDS[kind]
    table = fit.anova()
    assert table.statistic["g"] == pytest.approx(
        2 * (fit.loglik - und.fit(f"{name} ~ x", DATA, **options).loglik), abs=1e-5
    )
    if kind == "hurdle":
        smaller = und.fit("k ~ x + g", DATA, **{**options, "hurdle": "~ 1"}, covariance="model")
        assert table.statistic["zero: z"] == pytest.approx(2 * (fit.loglik - smaller.loglik))
        assert und.anova(smaller, fit).statistic.iloc[0] == pytest.approx(table.statistic["zero: z"])


@pytest.mark.parametrize(("kind", "weights"), [("hurdle", None), ("tweedie", "w"), ("t", None)])
def test_held_out_distributions_by_the_shortcut_are_those_of_refitting(kind, weights):
    quick, slow = (
        pred.cross_validate(
            model(kind, weights=weights), DATA, pred.KFold(3, 1), metric="log_score", method=method
        )
        for method in ("auto", "refit")
    )
    assert quick.method != "refit" and quick.estimate == pytest.approx(slow.estimate, rel=1e-7)


def test_effects_are_of_the_overall_mean():
    fit = fitted("hurdle")
    slope = (
        fit.predict(DATA.assign(z=DATA.z + 1e-4)) - fit.predict(DATA.assign(z=DATA.z - 1e-4))
    ).mean() / 2e-4
    effect = fit.effects("z").iloc[0]
    assert effect.estimate == pytest.approx(slope, rel=1e-5)
    draws = np.random.default_rng(0).multivariate_normal(
        fit.parameters, fit.covariance_root @ fit.covariance_root.T, 600
    )
    means = [fit.mean_at(fit.design.predictors.take(slice(0, 1)), draw)[0] for draw in draws]
    assert_allclose(fit.intervals(DATA.head(1)).iloc[0, 1:], np.quantile(means, [0.025, 0.975]), rtol=0.04)


@pytest.mark.parametrize("unit", [1e-8, 1e9])
def test_the_response_s_units_change_nothing(unit):
    fit = model("t", covariance="model").fit(DATA.assign(t=unit * (DATA.t + 1000)))
    assert fit.converged and fit.nu == pytest.approx(fitted("t").nu, rel=1e-6)
    assert_allclose(
        fit.coefficients.statistic["mean"][1:], fitted("t").coefficients.statistic["mean"][1:], rtol=1e-6
    )


def test_factors_as_codes_give_what_the_full_matrix_gives(monkeypatch):
    data = DATA.assign(h=np.arange(len(DATA)) % 12)
    spec = und.Regression("k ~ x + C(h)", hurdle="~ C(h) + z + I(2 * z)", covariance="hc3")
    expected = spec.fit(data).coefficients
    monkeypatch.setattr("understanding.formula.matrices.CODES_PAY", 0)
    fit = spec.fit(data)
    assert fit.design.encoding.layout.is_coded and np.isnan(expected.estimate["zero", "I(2 * z)"])
    assert_allclose(fit.coefficients, expected, rtol=1e-6)


def test_a_part_that_vanishes_is_reported_as_the_simpler_model():
    rng = np.random.default_rng(1)
    data = DATA.assign(
        k=rng.binomial(6, special.expit(DATA.x / 2 - 1)), t=DATA.x + rng.uniform(size=len(DATA))
    )
    plain = und.fit("k ~ x", data, family="poisson", covariance="model")
    for family in ("poisson", "negative_binomial"):
        fit = und.fit("k ~ x", data, family=family, zero_inflation="~ 1", covariance="model")
        assert fit.converged and not fit.problems and "zero inflation vanishes" in str(fit)
        assert fit.loglik == pytest.approx(plain.loglik) and fit.coefficients.loc["zero"].isna().all(
            axis=None
        )
        assert_allclose(fit.coefficients.loc["mean"], plain.coefficients, rtol=1e-5)
        assert_allclose(fit.effects().std_error, plain.effects().std_error, rtol=1e-3)
        assert_allclose(fit.intervals(data), plain.intervals(data), rtol=1e-4)
    assert fit.theta == np.inf
    fit = und.fit("t ~ x", data, family="student_t")
    assert fit.nu == np.inf and "this is the gaussian fit" in " ".join(fit.notes)
    assert fit.loglik == pytest.approx(und.fit("t ~ x", data).loglik)


def test_a_level_of_zeros_is_named_and_is_not_predicted_with_certainty():
    data = DATA.assign(g=np.where(DATA.index < 4, "rare", DATA.g), k=DATA.k.where(DATA.index >= 4, 0))
    fit = und.fit("k ~ x + g", data, hurdle="~ g", covariance="model")
    rest = und.fit("k ~ x + g", data[4:], hurdle="~ g", covariance="model")
    assert fit.converged and [problem.kind for problem in fit.problems] == ["separation"] * 2
    assert all("not identified" in problem and "g[T.rare]" in problem for problem in fit.problems)
    assert_allclose(fit.coefficients.dropna(), rest.coefficients, rtol=1e-5)
    assert_allclose(fit.predict(data[4:]), rest.predict(), rtol=1e-6)
    assert 0.02 < fit.predict(data[:1]).iloc[0] / data.k.mean() < 0.5
    assert fit.effects("g").estimate.isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(a / 100) ~ x", {"family": "beta"}, "strictly between 0 and 1.*hurdle='~ 1'.*quasibinomial"),
        ("I(k + 1) ~ x", {"hurdle": "~ z"}, "needs some zeros.*Leave out hurdle="),
        ("I(0 * k) ~ x", {"zero_inflation": "~ 1"}, "nothing to model"),
        ("t ~ x + lone", {"dispersion": "~ lone"}, "dispersion part is not identified.*Merge"),
        ("I(3 * z) ~ z", {"family": "student_t"}, "fit the response exactly"),
        ("k ~ x", {"family": "poisson", "dispersion": "~ z"}, "Use family='negative_binomial'"),
        ("a ~ x", {"family": "gamma", "zero_inflation": "~ z"}, "use hurdle="),
        ("a ~ x", {"family": "tweedie", "hurdle": "~ z"}, "hurdle= is for counts"),
        ("k ~ x", {"hurdle": "~ z", "zero_inflation": "~ z"}, "Give only one"),
        ("k ~ x", {"hurdle": "z"}, "such as '~ 1'"),
        ("k ~ x", {"hurdle": "~ 0"}, "nothing to estimate"),
        ("k ~ x", {"hurdle": "~ (1 | g)"}, "ordinary terms"),
        ("k ~ x", {"family": "poisson", "link": "identity", "hurdle": "~ 1"}, "takes the links 'log'"),
        ("I(k / w) ~ x", {"family": "poisson", "weights": "w", "hurdle": "~ 1"}, "offset"),
        ("a ~ x", {"family": "poisson", "weights": "w"}, "exposure as weights="),
    ],
)
def test_bad_input_gets_the_way_out(formula, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.fit(formula, DATA.assign(lone=DATA.index == 0), **options)


@pytest.mark.parametrize(
    ("formula", "options", "check", "setting"),
    [
        ("k ~ x", {"family": "poisson"}, "excess_zeros", "zero_inflation='~ 1' or hurdle='~ 1'"),
        ("k ~ x", {"zero_inflation": "~ z"}, "overdispersion", "family='negative_binomial'"),
        ("p ~ z + x", {}, "breusch_pagan", "dispersion='~ x'"),
        ("t ~ x", {}, "normality", "family='student_t'"),
        ("t ~ x + z", {"family": "student_t"}, "breusch_pagan", "dispersion='~ z'"),
    ],
)
def test_a_finding_names_the_setting_that_mends_it(formula, options, check, setting):
    assert setting in und.fit(formula, DATA, **options).checks().finding[check]


def test_errors_turn_robust_only_where_the_family_is_rejected():
    assert und.fit("k ~ x", DATA, zero_inflation="~ z").robust == "hc3"
    right = und.fit("k ~ x", DATA, zero_inflation="~ z", family="negative_binomial")
    assert right.robust is None and not any(right.checks().finding)


def test_a_log_response_with_a_dispersion_formula_predicts_medians():
    fit = und.fit("log(p) ~ x", DATA, dispersion="~ z")
    intercept, slope = fit.coefficients.estimate["mean"]
    assert_allclose(fit.predict(DATA), np.exp(intercept + slope * DATA.x))
    scale = np.exp((fit.parameters[2] + fit.parameters[3] * DATA.z) / 2)
    assert fit.loglik == pytest.approx(stats.lognorm.logpdf(DATA.p, scale, scale=fit.predict(DATA)).sum())
    assert "(medians)" in fit.notes[0] and isinstance(fit.family, Joint)


def test_a_mass_at_zero_is_not_ranked_against_a_density():
    fits = {
        "tweedie": fitted("tweedie"),
        "two parts": fitted("two parts"),
        "gaussian": und.fit("a ~ x", DATA),
    }
    assert list(unrankable(fits)) == ["gaussian"]
    assert not unrankable({name: und.fit("p ~ x", DATA, family=name) for name in ("tweedie", "gamma")})


def test_subsets_are_of_the_mean_s_terms():
    found = und.all_subsets("k ~ x + g", DATA, hurdle="~ z", family="negative_binomial")
    assert found.best == "k ~ x"
    assert found.table.aic.min() == pytest.approx(model("hurdle").with_formula("k ~ x").fit(DATA).aic)


def test_rows_that_lack_a_column_of_any_part_are_dropped():
    data = DATA.assign(z=DATA.z.where(DATA.index >= 10))
    assert model("zip").fit(data).loglik == pytest.approx(model("zip").fit(DATA[10:]).loglik)
    assert model("zip").fit(data).predict(data).isna().sum() == 10
    assert tc.compare([model("zip"), "k ~ x"], data, pred.KFold(2, 1)).table.shape[0] == 2


def test_student_s_t_finds_the_peak_on_which_the_large_mammals_are_outliers():
    data = r_data("MASS", "mammals")
    fit = und.fit("body ~ brain", data, family="student_t")

    def loss(at):
        return -stats.t.logpdf(data.body, np.exp(at[2]), at[0] + at[1] * data.brain, np.exp(at[3])).sum()

    peak = -optimize.minimize(loss, [0, 0.1, -1, -1], method="Nelder-Mead").fun
    assert fit.loglik == pytest.approx(peak, abs=1e-5)


@pytest.mark.parametrize(
    ("table", "smaller", "term", "options"),
    [
        (
            "openintro::sp500",
            "cash ~ earn_before + growth + ev_over_rev + market_cap",
            "revenue",
            {"family": "student_t"},
        ),
        (
            "AER::OECDGrowth",
            "gdp60 ~ randd + school",
            "randd:school",
            {"family": "negative_binomial", "dispersion": "~ randd * school"},
        ),
    ],
)
def test_a_test_and_a_smaller_fit_reach_the_same_peak(table, smaller, term, options):
    fit = und.fit(f"{smaller} + {term}", r_data(*table.split("::")), covariance="model", **options)
    without = und.fit(smaller, fit.design.data, **options)
    assert fit.anova("lr").statistic[term] == pytest.approx(2 * (fit.loglik - without.loglik), abs=1e-4)


def test_student_s_t_is_no_lower_than_a_model_nested_in_it():
    data, terms = r_data("stevedata", "usa_tradegdp"), ["expo", "impo", "pop", "year"]
    large, small = (und.fit(f"gdpb ~ {' + '.join(terms[:k])}", data, family="student_t") for k in (4, 3))
    assert large.loglik > small.loglik


def test_a_further_term_does_not_lower_a_spiky_likelihood():
    data = r_data("openintro", "mlb")  # many players earn the least that is allowed
    small, large = (und.fit(f"salary ~ position{more}", data, family="student_t") for more in ("", " + team"))
    assert large.loglik > small.loglik


def test_a_tweedie_level_of_zeros_is_certain_of_them_where_the_rest_is_gamma():
    amounts = np.random.default_rng(0).gamma(np.repeat([1, 30, 4], 20)) * np.repeat([0, 1, 50], 20)
    fit = und.fit("y ~ g", pd.DataFrame({"y": amounts, "g": np.repeat(list("abc"), 20)}), family="tweedie")
    family, mean, dispersion = fit.family.given(fit.inputs)
    logs = family.log_density(amounts, mean, dispersion)
    assert_allclose(logs[:20], 0, atol=1e-6)
    assert logs.sum() == pytest.approx(fit.loglik)
    assert_allclose(family.cdf(np.repeat([[0.0], [1.0]], 20, axis=1), mean[:20], dispersion), 1)
    assert not family.draw(mean, dispersion, np.random.default_rng(0))[:20].any()


def test_a_mean_that_is_hardly_determined_has_a_vast_interval_and_not_none():
    data = r_data("causaldata", "castle")
    formula = "trend_16 ~ r20042 * popwt + r20004 + trend_27 + lead7 + r20023 + offset(log(year))"
    fit = und.fit(formula, data, family="negative_binomial", zero_inflation="~ r20042")
    bounds = fit.intervals(data.loc[[136, 147, 235]], "observation")
    assert (bounds.upper > 1e6).all() and (bounds.lower == 0).all() and not np.signbit(bounds.lower).any()


def test_tweedie_s_density_keeps_its_digits_where_it_is_nearly_normal():
    y, spread = 1e-3 * (1 + 1e-6 * np.arange(-2, 3)), 1e-9
    found = replace(FAMILIES["tweedie"], power=1.01).log_density(
        y, np.full(5, 1e-3), 100 * spread**2 / 1e-3**1.01
    )
    assert_allclose(found, stats.norm.logpdf(y, 1e-3, 10 * spread), atol=2e-5)


@pytest.mark.parametrize(
    "options", [{"family": "negative_binomial"}, {"family": "poisson", "zero_inflation": "~ z"}]
)
def test_rates_that_are_all_whole_keep_their_exposure(options):
    data = DATA.assign(years=1 / DATA.w, rate=DATA.k * DATA.w)
    counts = und.fit("k ~ x + offset(log(years))", data, **options)
    rates = und.fit("rate ~ x", data, weights="years", **options)
    assert_allclose(rates.coefficients.estimate, counts.coefficients.estimate, rtol=1e-5)
    assert rates.aic == pytest.approx(counts.aic)
    assert und.fit("k ~ x", data, weights="years", **options).target.weights_are == "sampling"


def test_a_mean_that_is_all_offset_leaves_the_shapes_to_estimate():
    fit = und.fit("t ~ 0 + offset(x)", DATA, family="student_t")
    nu, _, scale = stats.t.fit(DATA.t - DATA.x, floc=0)
    assert_allclose(fit.shapes.estimate, [nu, scale], rtol=1e-3)
    assert "nu" in str(fit)


def test_rows_that_lie_far_out_do_not_temper_a_level_of_zeros():
    # The latest years have means of 1e-143 and less, and every year of Coen's is without a battle.
    years = r_data("Ecdat", "USGDPpresidents")
    formula = "battleDeathsPMP ~ fedDebt + fedOutlays_pGDP + Year + GDPdeflator + unempSource + population.K"
    fit = und.fit(formula, years, family="tweedie")
    assert fit.predict(years.query("unempSource == 'Coen'")).max() < years.battleDeathsPMP.mean()
    assert (fit.intervals(years.query("2011 <= Year <= 2017"), "observation").upper == 0).all()
