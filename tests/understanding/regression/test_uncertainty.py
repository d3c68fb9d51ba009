import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import cases, eight_rows, r_data

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks.inference_accuracy import simulate
from twocultures.report.content import in_full
from understanding.data.dataset import Dataset
from understanding.display import Summary
from understanding.inference.bootstrap import bootstrap

R = json.loads((Path(__file__).parents[2] / "reference" / "likelihood.json").read_text())
D = eight_rows()
DN = D.assign(x=D.x.where(D.x != 3))
BIRTHS, QUINE = r_data("MASS", "birthwt"), r_data("MASS", "quine")
MODELS = {
    "linear": {"formula": "bwt ~ C(race) * smoke + lwt"},
    "weighted": {"formula": "bwt ~ smoke + lwt", "weights": "lwt"},
    "probit": {"formula": "low ~ smoke + lwt", "link": "probit"},
    "gamma": {"formula": "bwt ~ C(race) + smoke + lwt", "family": "gamma"},
}


def births(name, **options):
    return und.fit(data=BIRTHS, **MODELS[name] | options)


@pytest.mark.parametrize("case", cases("fit"))
def test_tests_and_intervals_agree_with_r(case):
    data, expect = r_data(*case["data"]), case["expect"]
    options = {key: case[key] for key in ("family", "link", "weights") if key in case}
    fit = und.fit(case["formula"], data, covariance="model", **options)
    table, expected = fit.anova().drop("Residuals", errors="ignore"), pd.DataFrame(expect["anova"]).T
    assert list(table.index) == list(expected.index)
    assert_allclose(table[expected.columns], expected, rtol=1e-6, atol=1e-300)
    if bounds := expect.get("profile_ci_exact", expect.get("conf_int")):
        assert_allclose(fit.confint()[["lower", "upper"]], list(bounds.values()), rtol=1e-6)
    if "profile_ci" in expect:
        # MASS interpolates its profile, and is itself up to 5.5e-4 standard errors from the exact root.
        gaps = fit.confint()[["lower", "upper"]] - np.array(list(expect["profile_ci"].values()))
        assert gaps.abs().div(fit.coefficients.std_error, axis=0).max(axis=None) < 6e-4
    if "hc3_std_error" in expect:
        robust = und.fit(case["formula"], data, covariance="hc3", **options)
        assert_allclose(robust.coefficients.std_error, list(expect["hc3_std_error"].values()), rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["hc0", "hc1", "hc2", "hc3"])
def test_robust_and_clustered_errors_are_sandwichs(name, kind):
    expect = R["errors"][name]
    assert_allclose(births(name, covariance=kind).coefficients.std_error, expect["rows"][kind], rtol=1e-6)
    clustered = births(name, covariance=kind, groups="age")
    # Under unequal working weights, sandwich's adjustment for a group's leverage is not the jackknife's.
    differs = kind in ("hc2", "hc3") and name in ("weighted", "probit")
    assert_allclose(clustered.coefficients.std_error, expect["groups"][kind], rtol=0.02 if differs else 1e-6)


def test_clustered_hc3_is_the_jackknife_over_groups():
    fit = births("weighted", covariance="hc3", groups="age")
    changes = [
        fit.model.fit(BIRTHS[BIRTHS.age != age]).parameters - fit.parameters for age in set(BIRTHS.age)
    ]
    assert_allclose(fit.coefficients.std_error, np.linalg.norm(changes, axis=0), rtol=1e-9)


def test_each_kind_of_robust_error_differs_in_a_glm():
    fits = [und.fit("k ~ x", D, family="poisson", covariance=kind) for kind in ("hc0", "hc1", "hc3")]
    assert_allclose(
        [fit.coefficients.std_error["x"] for fit in fits], [0.068859, 0.079511, 0.116043], rtol=1e-5
    )


def test_groups_follow_their_rows_and_set_the_degrees_of_freedom():
    fit = und.fit("y ~ x", DN, groups="w", covariance="hc1")
    table = fit.coefficients
    assert_allclose(table.std_error, [0.563922, 0.170846], rtol=1e-5)
    assert_allclose(table.p_value, 2 * stats.t(3).sf(table.statistic))
    assert_allclose([fit.overall_test.p_value, fit.anova().p_value["x"]], table.p_value["x"])
    assert_allclose(
        fit.intervals(pd.DataFrame({"x": [0]})).iloc[0], table.iloc[0][["estimate", "lower", "upper"]]
    )
    with pytest.raises(und.DataError, match="at least 2 groups"):
        und.fit("y ~ x", D.assign(w=1), groups="w")


def test_one_groups_option_drives_errors_and_folds():
    study = tc.compare({"line": "bwt ~ smoke + lwt"}, BIRTHS, pred.KFold(4, 1), groups="age", weights="lwt")
    assert_allclose(
        study.fits["line"].coefficients.std_error, R["errors"]["weighted"]["groups"]["hc3"], rtol=0.02
    )
    held = study.risks["line"].held_out
    assert (held.fold.groupby(BIRTHS.age.to_numpy()[held.row]).nunique() == 1).all()


@pytest.mark.parametrize("formula", ["bwt ~ C(race)", "low ~ C(race)", "C(np.minimum(ftv, 2)) ~ C(race)"])
def test_what_one_group_determines_keeps_the_models_error(formula):
    plain, clustered = und.fit(formula, BIRTHS), und.fit(formula, BIRTHS, groups="race")
    assert_allclose(clustered.coefficients.std_error, plain.coefficients.std_error, rtol=1e-7)
    assert "rest on a single group" in clustered.notes[0]


def test_a_row_of_leverage_one_spoils_no_other_error():
    fit = und.fit("y ~ x + I(x == 8)", D, covariance="hc3")
    assert_allclose(
        fit.coefficients.std_error[:2], und.fit("y ~ x", D[:7], covariance="hc3").coefficients.std_error
    )
    assert fit.coefficients.std_error.iloc[2] > fit.sigma and "single row" in fit.notes[0]


def test_ordinal_errors_and_profiles_agree_with_r():
    formula = "np.minimum(ftv, 2) ~ smoke + ui"
    clustered = und.fit(formula, BIRTHS, family="ordinal", groups="age", covariance="hc0")
    assert_allclose(clustered.coefficients.std_error, R["ordinal_groups"], rtol=1e-4)
    bounds = und.fit(formula, BIRTHS, family="ordinal").confint()
    assert_allclose(bounds[["lower", "upper"]][:2], R["ordinal_profile"], atol=1e-4)


def test_robust_errors_reach_anova_and_hypotheses():
    fit = births("linear", covariance="hc3")
    assert_allclose(fit.anova()[["statistic", "p_value"]].T, list(R["robust_anova"].values()), rtol=1e-8)
    result = fit.test("C(race)[T.2] = C(race)[T.3]", "2 * lwt = 5", "lwt = 2.5")
    assert_allclose([result.statistic, result.p_value, result.df], [*R["hypothesis"], 2], rtol=1e-8)
    assert list(result.estimates.index[:2]) == ["C(race)[T.2] - C(race)[T.3]", "2 lwt - 5"]
    nested = und.anova(births("linear", formula="bwt ~ C(race) * smoke", covariance="hc3"), fit)
    assert nested.p_value.item() == pytest.approx(fit.coefficients.p_value["lwt"])
    with pytest.raises(und.OptionError, match="ignore the robust errors"):
        fit.anova("lr")
    with pytest.raises(und.OptionError, match="ignore the robust errors"):
        fit.confint("profile")


def test_type_two_tests_with_an_empty_cell():
    table = und.fit("Days ~ Age * Lrn + Sex", QUINE).anova().drop("Residuals")
    assert_allclose(table[["df", "statistic"]].T, list(R["empty_cell"].values()), rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("y ~ x + I(2 * x)", {}, "adds nothing"),
        ("I(2 * x + 1) ~ x", {}, "the fit is exact"),
        ("y ~ poly(x, 2)", {"groups": "b"}, "more coefficients than the groups"),
    ],
)
def test_a_test_that_does_not_apply_is_left_out_with_its_reason(formula, options, reason):
    table = und.fit(formula, D, **options).anova()
    assert table["p_value"].isna().all() and reason in " ".join(repr(table).split())


def test_nested_fits_agree_with_r():
    smaller = [und.fit(formula, BIRTHS) for formula in ("bwt ~ smoke + lwt", "bwt ~ scale(lwt)")]
    assert_allclose(und.anova(births("linear"), *smaller).statistic, R["nested"]["linear"], rtol=1e-8)
    gamma = und.anova(births("gamma", formula="bwt ~ lwt"), births("gamma"))
    assert_allclose(gamma[["statistic", "p_value"]].iloc[0], R["nested"]["gamma"], rtol=1e-6)
    counts = [
        und.fit(formula, QUINE, family="negative_binomial") for formula in ("Days ~ Eth", "Days ~ Eth + Age")
    ]
    assert und.anova(*counts).statistic.item() == pytest.approx(R["nested"]["negative_binomial"])


def test_an_offset_is_nested_in_its_free_coefficient():
    fixed, free = (und.fit(f"k ~ x + {term}", D, family="poisson") for term in ("offset(log(n))", "log(n)"))
    assert und.anova(fixed, free).statistic.item() == pytest.approx(fixed.deviance - free.deviance)


def test_only_nested_fits_on_the_same_rows_are_tested():
    line = und.fit("y ~ x", DN)
    with pytest.raises(und.DataError, match=r"different rows \(8 and 7\)"):
        und.anova(und.fit("y ~ 1", DN), line)
    assert_allclose(
        und.anova(und.fit("y ~ 1", DN.dropna()), line)[["df", "statistic"]], [[1, 40.413]], rtol=1e-4
    )
    with pytest.raises(und.DataError, match="not nested"):
        und.anova(und.fit("y ~ g", DN.dropna()), line)
    with pytest.raises(und.DataError, match="differ in their family"):
        und.anova(und.fit("y ~ 1", DN.dropna(), family="gamma"), line)


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        (["z = 0"], "Write a linear equation in the coefficients 'Intercept', 'x'"),
        (["x * x = 1"], "Cannot read"),
        (["x = 1", "x = 2"], "contradict"),
        (["I(2 * x) = 0"], "aliased"),
        ([], "Name a hypothesis"),
    ],
)
def test_a_bad_hypothesis_is_refused(hypotheses, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.fit("y ~ x + I(2 * x)", D).test(*hypotheses)


@pytest.mark.parametrize(("family", "name"), [("multinomial", "2:lwt"), ("ordinal", "1|2")])
def test_a_hypothesis_names_a_class_or_a_threshold(family, name):
    fit = und.fit("race ~ lwt", BIRTHS, family=family)
    assert fit.test(name).p_value == pytest.approx(fit.coefficients.p_value.iloc[1])


def test_a_separated_coefficient_has_a_one_sided_profile():
    fit = und.fit("k ~ 0 + g", D.assign(k=[1, 0, 3, 2, 6, 4, 0, 0]), family="poisson")
    # Two zeros have deviance 4 * mean.
    assert_allclose(
        fit.confint().loc["g[c]"], [np.nan, -np.inf, np.log(stats.chi2(1).ppf(0.95) / 4)], rtol=1e-6
    )


def test_the_bootstrap_draws_whole_groups():
    for rows in bootstrap(np.array, Dataset(D), 20, 0, "g"):
        copies = pd.Series(np.bincount(rows, minlength=8)).groupby(D.g)
        assert (copies.nunique() == 1).all() and copies.first().sum() == 3


def test_bootstrap_intervals_are_percentiles_under_the_fits_own_scaling():
    data = BIRTHS.assign(z=(BIRTHS.lwt - BIRTHS.lwt.mean()) / BIRTHS.lwt.std())
    samples = (data.iloc[rows] for rows in bootstrap(np.array, Dataset(data), 79, 3, "age"))
    draws = np.sort([np.polyfit(sample.z, sample.bwt, 1)[::-1] for sample in samples], axis=0)
    table = und.fit("bwt ~ scale(lwt)", data, groups="age").confint("bootstrap", replicates=79, seed=3)
    assert_allclose(table[["lower", "upper"]], draws[[1, 77]].T, rtol=1e-9)


def test_resamples_that_lack_a_level_are_counted():
    table = und.fit("y ~ g", D).confint("bootstrap", replicates=199)
    assert "resamples could not estimate" in table.notes[0]
    # Level a has the values 2, 5 and 8, and level c has 10 and 11.
    assert table.lower["g[T.c]"] >= 2 - 1e-9 and table.upper["Intercept"] <= 8 + 1e-9


@pytest.mark.parametrize(
    "model",
    [
        und.Regression("bwt ~ lwt + I(2 * lwt) + smoke", weights="age"),
        und.Regression("bwt ~ lwt + offset(age)", groups="ftv"),
        und.Regression("bwt ~ lwt", "gamma"),
        und.Regression("bwt ~ lwt", "inverse_gaussian", "log"),
        und.Regression("ftv + age ~ lwt"),
        und.Regression("ftv + age ~ lwt", "quasibinomial"),
        und.Regression("ftv ~ lwt + offset(log(age))", "poisson", covariance="hc3"),
        und.Regression("ftv ~ lwt", "negative_binomial"),
        und.Regression("race ~ lwt", "multinomial", groups="age"),
        und.Regression("race ~ lwt", "ordinal", "cloglog"),
    ],
    ids=lambda model: f"{model.family}: {model.formula}",
)
def test_statsmodels_reports_the_same_numbers(model):
    fit = model.fit(BIRTHS)
    result, table = fit.to_statsmodels(), fit.coefficients.dropna()
    # statsmodels holds the later thresholds as log gaps.
    shared = slice(2 if model.family == "ordinal" else None)
    if "df" in table:
        table = table.assign(p_value=2 * stats.t.sf(table.statistic.abs(), table.df.min()))
    for ours, theirs in [("estimate", result.params), ("std_error", result.bse), ("p_value", result.pvalues)]:
        assert_allclose(np.ravel(theirs, "F")[shared], table[ours][shared], rtol=1e-4)
    if not np.isfinite(fit.model_df):
        assert result.llf == pytest.approx(fit.loglik)
    assert "coef" in str(result.summary())


def test_a_summary_prints_findings_and_keeps_details_for_the_report():
    fit = und.fit("Days ~ Eth + Age", QUINE, family="poisson")
    assert "negative_binomial" in repr(fit)
    titles = [block.title for block in in_full(fit.summary()).blocks if isinstance(block, Summary)]
    assert titles == ["Type II tests (Wald F)", "Effects", "Checks"]


def test_a_spline_is_printed_as_one_line_and_its_nonlinear_part():
    fit = und.fit("bwt ~ ns(lwt, 4) + smoke", BIRTHS)
    line, nonlinear = [line for line in repr(fit).splitlines()[1:] if line.startswith("ns(lwt, 4)")]
    assert f"{fit.anova().statistic.iloc[0]:.3f}" in line and len(fit.coefficients) == 6
    assert "nonlinear part" in nonlinear


@pytest.mark.parametrize("name", ["linear, HC3", "50 groups", "ordinal"])
def test_term_tests_keep_their_size_and_find_an_effect(name):
    rates = simulate(name, 200, intervals=False)
    assert 0.01 <= rates["rejects a true null"] <= 0.10 and rates["finds the effect"] > 0.8
