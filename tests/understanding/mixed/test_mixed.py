"""Mixed models against arithmetic, and what they say of bad input."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und

SLEEP, HERDS, OATS = map(tc.datasets.load, ("sleepstudy", "cbpp", "oats"))
CASES = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"


def grouped(seed=0, n=150):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"g": rng.integers(12, size=n), "h": rng.integers(7, size=n), "x": rng.normal(size=n)})
    a, b, c = rng.normal(size=(3, 12))
    eta = 0.3 * d.x + 0.6 * a[d.g] + 0.4 * b[d.g] * d.x + 0.5 * c[d.h]
    d = d.assign(w=rng.integers(1, 4, n), level=rng.normal(size=12)[d.g], row=np.arange(n))
    d["y"], d["b"] = eta + rng.normal(size=n) / d.w**0.5, rng.binomial(1, special.expit(2 * eta))
    return d.assign(k=rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, n)), t=np.exp(d.y / 2))


D = grouped()


def covariance_between(fit, first, second):
    """Of the random parts of ``(x | g) + (1 | h)``."""
    sizes, correlation = fit.std_devs, fit.correlations["correlation"].iloc[0]
    matrix = np.outer(sizes["g"], sizes["g"]) * [[1, correlation], [correlation, 1]]
    z, other = (np.column_stack([np.ones(len(d)), d.x]) for d in (first, second))
    same_g, same_h = (np.equal.outer(first[k].to_numpy(), second[k].to_numpy()) for k in "gh")
    return same_g * (z @ matrix @ other.T) + same_h * sizes["h", "Intercept"] ** 2


@pytest.mark.parametrize("seed", range(3))
def test_likelihood_and_predictions_are_those_of_the_joint_normal(seed):
    d, new = grouped(seed), pd.DataFrame({"g": [0, 99, 3, 99], "h": [1, 2, 99, 99], "x": 0.7, "w": 2})
    fit = und.fit("y ~ x + (x | g) + (1 | h)", d, weights="w", method="ml")
    v, across = covariance_between(fit, d, d) + np.diag(fit.sigma**2 / d.w), covariance_between(fit, new, d)
    x, beta, row = np.column_stack([np.ones(len(d)), d.x]), fit.coefficients["estimate"], np.array([1, 0.7])
    assert fit.loglik == pytest.approx(stats.multivariate_normal(x @ beta, v).logpdf(d.y))
    shares = np.linalg.solve(v, across.T).T
    assert_allclose(fit.predict(new), row @ beta + shares @ (d.y - x @ beta), atol=1e-8)
    # Henderson's variance of the prediction error, which a fit inside a fold gives without any allowance.
    left = row - shares @ x
    variance = np.diag(
        covariance_between(fit, new, new) - shares @ across.T + left @ fit.covariance.values @ left.T
    )
    in_fold = fit.model.fit(fit.design.data.having(resampled=True))
    plain, allowed = (each.intervals(new, "observation") for each in (in_fold, fit))
    assert_allclose(
        (plain.upper - plain.estimate) / 1.959964, np.sqrt(variance + fit.sigma**2 / 2), rtol=1e-5
    )
    assert (allowed.upper > plain.upper).all()


def test_a_balanced_design_has_the_exact_interval_for_a_new_group():
    fit, means = und.fit("Reaction ~ 1 + (1 | Subject)", SLEEP), SLEEP.groupby("Subject").Reaction.mean()
    assert fit.coefficients.loc["Intercept", ["lower", "upper"]].tolist() == pytest.approx(
        stats.t.interval(0.95, 17, means.mean(), means.sem())
    )
    between, within = means.var() * (1 + 1 / 18), fit.sigma**2 * 0.9
    df = (between + within) ** 2 / (between**2 / 17 + within**2 / 162)
    found = fit.intervals(pd.DataFrame({"Subject": ["new"]}), "observation").iloc[0]
    assert [found.lower, found.upper] == pytest.approx(
        stats.t.interval(0.95, df, means.mean(), (between + within) ** 0.5)
    )


def test_a_new_groups_mean_has_the_interval_of_the_generalised_pivot():
    """Six groups of five rows, whose means vary as a chi-square."""
    rows = r_data("lme4", "Dyestuff")
    means, fit = rows.groupby("Batch").Yield.mean(), und.fit("Yield ~ 1 + (1 | Batch)", rows)
    noise = rows.groupby("Batch").Yield.var().mean() / 5
    variances = means.var() * 5 / stats.chi2.ppf(np.arange(0.5, 2000) / 2000, 5)
    spreads = np.sqrt(variances / 6 + np.maximum(variances - noise, 0))
    upper = fit.intervals(pd.DataFrame({"Batch": ["new"]})).upper.iloc[0]
    assert stats.norm.cdf(upper, means.mean(), spreads).mean() == pytest.approx(0.975, abs=5e-4)


def test_a_new_group_gets_the_mean_over_groups():
    new = pd.DataFrame({"period": 1, "herd": [99, np.nan], "x": 0.0, "g": 99})
    fit = und.fit(CASES, HERDS)
    normal = stats.norm(fit.coefficients["estimate"].iloc[0], fit.std_devs.iloc[0])
    assert_allclose(fit.predict(new), normal.expect(special.expit), rtol=1e-7)
    fit = und.fit("k ~ x + (1 | g)", D, family="poisson")
    assert_allclose(
        fit.predict(new), np.exp(fit.coefficients["estimate"].iloc[0] + fit.std_devs.iloc[0] ** 2 / 2)
    )
    fit = und.fit("log(t) ~ x + (1 | g)", D)
    lognormal = np.exp(fit.coefficients["estimate"].iloc[0] + (fit.std_devs**2).sum() / 2)
    assert_allclose(fit.predict(new), lognormal, rtol=1e-2)
    assert fit.effect_curve("x", [0.0])["estimate"].iloc[0] == pytest.approx(fit.predict(new)[0])


def test_quadrature_gives_the_gamma_likelihood():
    fit = und.fit("t ~ x + (1 | h)", D, family="gamma", weights="w")
    (a, b), size = fit.coefficients["estimate"], fit.std_devs.iloc[0]

    def density(effect, rows):
        shape = rows.w / fit.dispersion
        scale = np.exp(a + b * rows.x + effect) / shape
        return stats.gamma.pdf(rows.t, shape, scale=scale).prod() * stats.norm.pdf(effect, 0, size)

    grid = np.linspace(-1.5, 1.5, 61)
    parts = [integrate.trapezoid([density(u, rows) for u in grid], grid) for _, rows in D.groupby("h")]
    assert fit.loglik == pytest.approx(np.log(parts).sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("response", "family"), [("y", None), ("b", None), ("k", "negative_binomial"), ("t", "gamma")]
)
def test_counts_are_repeated_rows(response, family):
    formula = f"{response} ~ x + (1 | g)"
    counted = und.fit(formula, D, family=family, weights="w", weights_are="counts")
    repeated = und.fit(formula, D.loc[D.index.repeat(D.w)], family=family)
    assert_allclose(counted.coefficients.iloc[:, :2], repeated.coefficients.iloc[:, :2], rtol=1e-4)
    for name in ("aic", "bic", "conditional_aic", "icc", "r2_marginal"):
        assert getattr(counted, name) == pytest.approx(getattr(repeated, name), rel=1e-5)
    assert_allclose(counted.intervals(D.head(3)), repeated.intervals(D.head(3)), rtol=1e-4)


def test_a_rate_with_its_exposure_is_the_count_with_an_offset():
    rate = und.fit("I(k / w) ~ x + (1 | g)", D, family="poisson", weights="w")
    count = und.fit("k ~ x + offset(log(w)) + (1 | g)", D, family="poisson")
    assert_allclose(rate.coefficients.iloc[:, :2], count.coefficients.iloc[:, :2], rtol=1e-4)


@pytest.mark.parametrize(("shift", "unit"), [(2000, 1), (1.6e12, 8.64e7), (0, 1e-9)])
def test_units_and_origins_change_nothing(shift, unit):
    moved = SLEEP.assign(Days=shift + unit * SLEEP.Days, Reaction=1e9 + SLEEP.Reaction)
    fit = und.fit("Reaction ~ Days + (Days | Subject)", moved)
    assert fit.loglik == pytest.approx(-875.9697, abs=1e-3)
    assert fit.coefficients.loc["Days", ["statistic", "df"]].tolist() == pytest.approx([6.7715, 17], rel=1e-3)


def test_groups_that_differ_a_million_times_more_than_their_rows():
    d = D.assign(y=D.y + 1e6 * D.level)
    fit, within = und.fit("y ~ x + (1 | g)", d), und.fit("y ~ x + C(g)", d, covariance="model")
    assert fit.converged
    assert_allclose(*(each.coefficients.loc["x"].iloc[:2] for each in (fit, within)), rtol=1e-3)


def test_a_variance_of_zero_is_a_result():
    d = D.assign(y=D.y - D.groupby("g").y.transform("mean"))
    fit, plain = und.fit("y ~ x + (1 | g)", d), und.fit("y ~ x", d, covariance="model")
    row = fit.variances.loc["g", "Intercept"]
    assert row["variance"] == row["lower"] == 0 < row["upper"] and not fit.problems
    assert "estimated as zero" in " ".join(fit.notes) and fit.variance_tests()["p_value"].iloc[0] == 1
    assert_allclose(fit.coefficients.iloc[:, :6], plain.coefficients, rtol=1e-5, atol=1e-9)
    assert fit.aic == pytest.approx(plain.aic + 2)


def test_a_test_of_one_variance_halves_the_chi_square():
    mixed, plain = und.fit(CASES, HERDS), und.fit(CASES.partition(" + (")[0], HERDS)
    expected = stats.chi2.sf(2 * (mixed.loglik - plain.loglik), 1) / 2
    assert mixed.variance_tests()["p_value"].iloc[0] == pytest.approx(expected, rel=1e-4)
    assert und.anova(mixed, plain)["p_value"].iloc[0] == pytest.approx(expected)
    with pytest.raises(und.DataError, match="not nested"):
        und.anova(und.fit("y ~ x + (1 | g)", D), und.fit("y ~ x + level + (1 | h)", D))


def test_few_groups_get_the_bootstrap_for_their_own_terms():
    fit = und.fit("k ~ x + level + (1 | g)", D, family="poisson")
    table, by_ratio = fit.anova(replicates=39), fit.anova("lr")
    assert table["df_residual"].isna().tolist() == [False, True] and "bootstrap" in table.notes[0]
    assert table.loc["level", "statistic"] == pytest.approx(by_ratio.loc["level", "statistic"], rel=0.01)
    assert table.loc["level", "p_value"] * 40 == pytest.approx(round(table.loc["level", "p_value"] * 40))
    assert any("tests of level are approximate" in note for note in fit.caveats)


def test_separation_and_aliasing_are_stated():
    d = D.assign(rare=(D.b == 0) & (D.row < 12), twice=2 * D.x)
    fit, rest = und.fit("b ~ x + twice + rare + (1 | g)", d), und.fit("b ~ x + (1 | g)", d[~d.rare])
    assert [problem.kind for problem in fit.problems] == ["separation"] and "Aliased" in " ".join(fit.notes)
    assert_allclose(fit.coefficients.dropna().iloc[:, :2], rest.coefficients.iloc[:, :2], rtol=1e-4)
    assert fit.predict(d[d.rare]).between(1e-3, 0.6).all()


def test_checks_find_a_missing_slope_and_confounded_groups():
    assert "(1 + Days | Subject)" in str(und.fit("Reaction ~ Days + (1 | Subject)", SLEEP)).replace(
        "\n  ", " "
    )
    d = grouped(n=400).assign(g=lambda d: d.row // 8)
    level = np.random.default_rng(1).normal(size=50)[d.g]
    checks = und.fit("I(y + 2 * level) ~ I(x + level) + (1 | g)", d.assign(level=level)).checks()
    assert checks.loc["within_between", "grade"] == "notable"


@pytest.mark.parametrize(
    ("terms", "reason", "simpler"),
    [
        ("x + (1 | one)", "one level", "y ~ x"),
        ("x + (1 | row) + (1 | g)", "a level for each row", "y ~ x + (1 | g)"),
        ("x + (x + level | g)", "level never varies within g", "y ~ x + (1 + x | g)"),
        ("x + (x | pair)", "150 random effects for 150 rows", "y ~ x + (1 | pair)"),
        ("C(g) + (1 | g)", "fixed terms already", "y ~ C(g)"),
        ("(1 | g) + (x | g)", "their own Intercept", "y ~ (1 | g) + (0 + x | g)"),
        ("(1 | g / level)", "same groups", "y ~ (1 | g)"),
        ("(x + I(2 * x) | g)", "aliased", "y ~ (1 | g)"),
    ],
)
def test_an_impossible_term_is_named_with_a_simpler_formula(terms, reason, simpler):
    d = D.assign(one="a", pair=D.row // 2)
    with pytest.raises(
        und.DataError, match=rf"^\(.* \| .*\) cannot be estimated: .*{reason}.*'{re.escape(simpler)}'"
    ):
        und.fit(f"y ~ {terms}", d)
    assert und.fit(simpler, d).converged


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: und.Ridge("y ~ x + (1 | g)"), r"Ridge cannot fit \(1 \| g\).*und.Mixed"),
        (lambda: und.Mixed("I(2 * x) ~ x + (1 | g)"), "exactly"),
        (lambda: und.Mixed("I(x + level + h) ~ x + (1 | g) + (1 | h)"), "exactly"),
        (lambda: und.Mixed("y ~ x"), "no random effect"),
        (lambda: und.Mixed("level ~ x + (1 | g)"), "never varies within g"),
        (lambda: und.Mixed("b ~ x + (x | g)", quadrature=5), "Laplace"),
        (lambda: und.Mixed("b ~ x + (1 | g)", method="reml"), "gaussian"),
        (lambda: und.Mixed("k ~ x + (1 | g)", family="quasipoisson"), r"\(1 \| row\)"),
        (lambda: und.Mixed("y ~ x + (1 | g)", weights="w", weights_are="sampling"), "sampling weights"),
    ],
)
def test_what_cannot_be_done_is_refused(model, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        model().fit(D)


@pytest.mark.parametrize("groups", [None, "g"])
@pytest.mark.parametrize(
    "model",
    [
        und.Mixed("log(t) ~ x + (x | g) + (1 | h)", weights="w"),
        und.Mixed("y ~ poly(x, 2) + (1 | g / h)"),
        und.Mixed("k ~ x + (1 | g) + (1 | h)", family="poisson"),
    ],
    ids=str,
)
def test_folds_equal_refitting(model, groups):
    quick, slow = (
        pred.cross_validate(model, D, pred.KFold(3, 1), groups=groups, metric="log_score", method=method)
        for method in ("auto", "refit")
    )
    assert quick.method == "warm start"
    assert_allclose(quick.table.predicted, slow.table.predicted, rtol=1e-6, atol=1e-6)
    assert quick.estimate == pytest.approx(slow.estimate, rel=1e-5)


def test_folds_cover_overdispersed_counts_as_a_fit_does():
    model, counts = und.Mixed("Days ~ Eth + (1 | Age)", family="poisson"), tc.datasets.load("quine")
    assert pred.cross_validate(model, counts, pred.KFold(3, 1), metric="coverage").estimate > 0.9


@pytest.mark.parametrize("groups", [None, "Subject"])
def test_a_comparison_answers_both_questions(groups):
    models = {"line": "Reaction ~ Days", "fixed": "Reaction ~ Days + C(Subject)"}
    models["slopes"], plan = "Reaction ~ Days + (Days | Subject)", pred.KFold(3, 1)
    study = tc.compare(models, SLEEP, plan, groups=groups)
    known, new = study.known_groups, study.new_groups
    assert study is (new if groups else known) and not study.traps[1:]
    for part, held_out in ((known, None), (new, "Subject")):
        alone = pred.cross_validate(models["slopes"], SLEEP, plan, groups=held_out)
        assert part.risks["slopes"].estimate == pytest.approx(alone.estimate)
    assert known.matching_aic["slopes"] == pytest.approx(1711.6, abs=0.3)
    assert new.matching_aic == pytest.approx({"line": 1906.29, "slopes": 1763.94}, abs=0.01)
    assert (known.recommended, new.recommended) == ("slopes", "line")
    assert all(
        words in study.verdict
        for words in ("rows of known groups (Subject)", "new groups (Subject)", "differs")
    )


def test_repeated_units_are_offered_a_random_effect():
    study = tc.compare(
        {"line": "Reaction ~ Days", "tree": pred.Tree("Reaction ~ Days + Subject")}, SLEEP, pred.KFold(5, 1)
    )
    assert '"Reaction ~ Days + (1 | Subject)"' in study.verdict


def test_the_search_ends_where_the_groups_all_but_determine_the_response():
    rng = np.random.default_rng(1)
    g, x = np.minimum(rng.geometric(0.03, 1500), 120), rng.normal(size=1500)
    d = pd.DataFrame({"g": g, "x": x, "b": 1 * (rng.normal(0, 20, 121)[g] + x / 2 > rng.normal(size=1500))})
    assert und.fit("b ~ x + (1 | g)", d, link="probit", family="binomial", quadrature=1).converged


def test_all_tests_allow_for_the_error_of_a_few_groups_variances():
    fit = und.fit("y ~ x + level + (x | g)", D)
    own, plain, widened = fit.coefficients.loc["level"], fit.anova("f").loc["level"], fit.anova().loc["level"]
    assert plain["statistic"] == pytest.approx((own["estimate"] / own["std_error"]) ** 2)
    assert own["std_error"] ** 2 == pytest.approx(fit.covariance.loc["level", "level"])
    assert widened["statistic"] < 0.99 * plain["statistic"]
    assert_allclose([own["p_value"], fit.test("level = 0").p_value], widened["p_value"])
    for table in (fit.confint(), fit.effects()):
        assert_allclose(
            table.loc["level", ["lower", "upper"]].astype(float), own[["lower", "upper"]], rtol=1e-5
        )
    assert any("error of the variances" in note for note in fit.caveats)
    assert not und.fit("y ~ x + level + (1 | g)", D).caveats
    assert not und.fit("Reaction ~ Days * I(Subject > 340) + (Days | Subject)", SLEEP).caveats


def test_the_errors_behind_those_tests_are_kenward_and_rogers():
    """The values are those of lme4's vcov and pbkrtest's vcovAdj."""
    table = und.fit("weight ~ Time + C(Diet) + (Time | Rat)", r_data("nlme", "BodyWeight")).coefficients
    assert_allclose(table["std_error"], [13.083690, 0.08828271, 22.387540, 22.387540], rtol=1e-5)
    assert_allclose(
        table["estimate"] / table["statistic"], [13.565924, 0.08828271, 24.048075, 24.048075], rtol=1e-5
    )


def test_large_counts_are_tested_as_their_groups_means_would_be():
    """Without the allowance for four coefficients among twelve groups, t would be 22% larger."""
    rng = np.random.default_rng(0)
    groups = pd.DataFrame(rng.normal(size=(12, 4)), columns=list("abcu")).assign(g=range(12))
    rows = pd.concat([groups] * 2, ignore_index=True).assign(y=lambda d: np.exp(12 + d.u / 2).round())
    fit, means = und.fit("y ~ a + b + c + (1 | g)", rows, family="poisson"), "I(12 + u / 2) ~ a + b + c"
    expected = und.fit(means, groups, covariance="model").coefficients
    assert_allclose(fit.coefficients["statistic"], expected["statistic"], rtol=1e-3)
    assert_allclose(fit.coefficients["std_error"], expected["std_error"] * np.sqrt(8 / 12), rtol=1e-3)
    assert_allclose(fit.errors_for_tests(), expected["std_error"], rtol=1e-3)


def test_a_binary_groups_own_mean_allows_for_the_error_of_the_variance():
    fit = und.fit("b ~ x + (1 | g)", D)
    rows = fit.encode(fit.design.data, "error")[0]
    placed, moved = fit._placed(rows), replace(fit.learnt, theta=fit.learnt.theta * 1.0001)
    # Given the rows' information, the variance that is left is 1 / (1 / prior + information).
    information = 1 / placed.within - 1 / fit.learnt.covariance[0, 0]
    change = 1 / (1 / moved.covariance[0, 0] + information) - placed.within
    error = change / (moved.covariance - fit.learnt.covariance)[0, 0] * fit.uncertainty.covariance[0, 0, 0]
    assert_allclose(placed.degrees(), 2 * (placed.variance / error) ** 2, rtol=1e-3)


def test_a_variance_of_zero_leaves_a_group_its_own_mean():
    fit = und.fit("Yield ~ 1 + (1 | Batch)", r_data("lme4", "Dyestuff2"))
    bounds = fit.intervals(pd.DataFrame({"Batch": ["A"]})).iloc[0]
    # Six groups of five rows: the error of the mean, and half that of a variance of zero.
    spread = fit.sigma * np.sqrt(1 / 30 + np.sqrt(2 / 6) / 5 / 2)
    assert bounds["upper"] - bounds["estimate"] == pytest.approx(2.045 * spread, rel=1e-3)


@pytest.mark.parametrize("restricted", [True, False])
def test_group_by_group_is_the_same_as_the_sparse_factor(restricted):
    fit = und.fit("y ~ x + level + (x + I(x ** 2) | g)", D, method="reml" if restricted else "ml")
    model, theta = fit.optimum.point.model, np.random.default_rng(0).normal(size=6)
    quick, general = model.at(theta), replace(model, by_group=None).at(theta)
    assert type(quick) is not type(general)
    for name in ("value", "beta", "gradient", "information", "effects", "shifts"):
        assert_allclose(getattr(quick, name), getattr(general, name), rtol=1e-8, atol=1e-10, err_msg=name)


def test_folds_are_refitted_where_the_start_may_decide_the_peak():
    risk = pred.cross_validate(und.Mixed("k ~ x + (x | g)", family="poisson"), D, pred.KFold(2, 1))
    assert risk.method == "refit"


def test_the_note_on_overdispersed_intervals_tells_known_groups_from_new():
    fit = und.fit("k ~ x + (1 | g)", D, family="poisson")
    known, both, new = (
        " ".join(fit.intervals(D.head(2).assign(g=g), "observation").notes) for g in (1, [1, 99], 99)
    )
    assert "held-out residuals" in known and "new groups" not in known
    assert "held-out residuals" in both and "new groups" in both
    assert "held-out residuals" not in new and "new groups" in new


def test_a_time_that_is_twelve_times_the_year_plus_the_month_is_refused():
    with pytest.raises(und.DataError, match="together fit t exactly"):
        und.fit("t ~ Year * Traffic + (Year + Traffic | Month)", r_data("Stat2Data", "PeaceBridge2012"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_known_groups_are_predicted_though_the_mean_over_groups_overflows():
    spinach = r_data("drc", "spinach")
    fit = und.fit("log(SLOPE) ~ DOSE + HERBICIDE + (DOSE | CURVE)", spinach).without_rows()
    assert fit.predict(spinach).mean() == pytest.approx(spinach.SLOPE.mean(), rel=0.05)


def test_an_exact_fit_is_refused_though_rounding_ends_its_search():
    with pytest.raises(und.DataError, match="together fit size exactly"):
        und.fit("size ~ girls + Freq + (girls | boys)", r_data("vcdExtra", "Geissler"))
