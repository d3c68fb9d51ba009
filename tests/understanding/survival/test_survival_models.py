"""Survival models beyond R's reference fits: their identities, their awkward cases and their bad inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und

FAMILIES = ["cox", "weibull", "lognormal", "loglogistic", "exponential"]
MODEL = "Surv(time, status) ~ age + sex"
LUNG = r_data("survival", "cancer")
every_family = pytest.mark.parametrize("family", FAMILIES)


def table(fit):
    return fit.coefficients[["estimate", "std_error"]]


def split(data, at):
    """The same subjects, each in two rows if it lasts beyond `at`."""
    early = data.assign(
        start=0.0, stop=np.minimum(data.time, at), status=np.where(data.time > at, 1, data.status)
    )
    late = data[data.time > at].assign(start=at, stop=data.time)
    return pd.concat([early, late]).reset_index(names="subject")


@every_family
def test_splitting_a_subjects_time_changes_nothing(family):
    whole, parts = und.fit(MODEL, LUNG, family=family), split(LUNG, 180)
    again = und.fit("Surv(start, stop, status) ~ age + sex", parts, family=family)
    assert_allclose(table(again), table(whole), rtol=1e-6)
    assert_allclose([again.loglik, again.concordance], [whole.loglik, whole.concordance])
    assert_allclose(again.survival(LUNG, [100, 500]), whole.survival(LUNG, [100, 500]), rtol=1e-6)


@every_family
@pytest.mark.parametrize("covariance", [None, "hc3"])
def test_counts_are_repeated_rows(family, covariance):
    data = LUNG.assign(n=1 + np.arange(len(LUNG)) % 3)
    counted = und.fit(MODEL, data, family=family, weights="n", weights_are="counts", covariance=covariance)
    repeated = und.fit(MODEL, data.loc[data.index.repeat(data.n)], family=family, covariance=covariance)
    assert_allclose(table(counted), table(repeated), rtol=1e-3 if covariance else 1e-6)
    for name in ("loglik", "bic", "events", "concordance", "horizon"):
        assert_allclose(getattr(counted, name), getattr(repeated, name), err_msg=name)
    assert_allclose(counted.checks()["statistic"], repeated.checks()["statistic"], rtol=1e-5)
    assert_allclose(*(fit.survival_intervals(LUNG.head(2)) for fit in (counted, repeated)), rtol=1e-3)


def test_the_default_horizon_is_of_the_cases_that_rows_count():
    data = LUNG.assign(n=np.where(LUNG.time < 200, 9, 1))
    counted = und.fit(MODEL, data, weights="n", weights_are="counts")
    assert counted.horizon == und.fit(MODEL, data.loc[data.index.repeat(data.n)]).horizon
    assert counted.horizon < und.fit(MODEL, data).horizon


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_scale_of_sampling_weights_and_the_unit_of_time_do_not_matter(family):
    data = LUNG.assign(w=0.5 + np.arange(len(LUNG)) % 7 / 4)
    first = und.fit(MODEL, data, family=family, weights="w")
    second = und.fit(MODEL, data.assign(w=1e4 * data.w, time=data.time / 1e4), family=family, weights="w")
    assert first.robust == "hc3" and "sampling" in first.unrankable
    assert_allclose(first.ratios, second.ratios, rtol=1e-6)
    assert_allclose(first.checks()["statistic"], second.checks()["statistic"], rtol=1e-6)
    assert_allclose(
        first.survival_intervals(data.head(2), 200.5),
        second.survival_intervals(data.head(2), 0.02005),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("family", "law"),
    [("weibull", stats.gumbel_l), ("lognormal", stats.norm), ("loglogistic", stats.logistic)],
)
def test_delayed_entry_maximises_the_truncated_likelihood(family, law):
    data = r_data("survival", "heart")
    fit, start = (
        und.fit("Surv(start, stop, event) ~ age", data, family=family),
        np.maximum(data.start, 1e-300),
    )

    def misfit(parameters):
        location, scale = parameters[0] + parameters[1] * data.age, np.exp(parameters[2])
        end = law(location, scale)
        own = np.where(
            data.event, end.logpdf(np.log(data.stop)) - np.log(data.stop), end.logsf(np.log(data.stop))
        )
        return -np.sum(own - end.logsf(np.log(start)))

    best = optimize.minimize(misfit, [5, 0, 0.5])
    assert_allclose(fit.coefficients["estimate"], best.x, atol=1e-4)
    assert_allclose(fit.loglik, -best.fun)


@every_family
def test_predictions_are_areas_under_the_curves_and_quantiles_invert_them(family):
    fit, rows = und.fit("Surv(time, status, horizon=400) ~ age + sex", LUNG, family=family), LUNG.head(3)
    times = np.arange(400) + 0.5
    assert_allclose(fit.predict(rows), fit.survival(rows, times).sum(axis=1), rtol=1e-4)
    medians = fit.distribution(rows).quantile(0.5)
    assert (fit.distribution(rows).cdf(medians) >= 0.5 - 1e-12).all()
    assert (fit.distribution(rows).cdf(medians - 0.01) < 0.5).all()


def test_many_rows_are_predicted_as_each_is_alone():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.integers(2, size=3000)})
    data["time"] = rng.exponential(np.exp(2 * data.x))
    fit = und.fit("Surv(time) ~ x + strata(g)", data)
    assert_allclose(fit.predict(data)[:20], fit.predict(data[:20]), rtol=1e-11)


def test_matched_sets_give_conditional_logistic_regression():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=300), "pair": np.arange(300) // 3, "one": 1.0})
    noisy = data.x + rng.gumbel(size=300)
    data["case"] = noisy == noisy.groupby(data.pair).transform("max")
    expected = ConditionalLogit(1 * data.case, data[["x"]], groups=data.pair).fit(method="newton")
    assert_allclose(
        table(und.fit("Surv(one, case) ~ x + strata(pair)", data)).iloc[0],
        [*expected.params, *expected.bse],
        rtol=1e-5,
    )


def test_one_wild_row_overflows_nothing():
    wild = pd.concat([LUNG, pd.DataFrame({"time": [1.0], "status": [2], "age": [1e6], "sex": [1]})])
    assert_allclose(table(und.fit(MODEL, wild)), table(und.fit(MODEL, LUNG)), rtol=1e-6)


def test_times_that_differ_only_by_rounding_are_tied():
    data = LUNG.assign(begin=LUNG.age + 0.1, end=LUNG.age + 0.1 + LUNG.time / 365.25)
    assert_allclose(
        table(und.fit("Surv(end - begin, status) ~ age + sex", data)), table(und.fit(MODEL, LUNG))
    )


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_level_without_events_has_no_finite_estimate_but_a_finite_prediction(family):
    data = LUNG.assign(spared=(LUNG.status == 1) & (LUNG.age < 55))
    fit, rest = (
        und.fit(f"{MODEL} + spared", data, family=family),
        und.fit(MODEL, data[~data.spared], family=family),
    )
    assert fit.converged and [problem.kind for problem in fit.problems] == ["separation"]
    assert np.isnan(fit.coefficients.loc["spared[T.True]", "estimate"]) and "spared" in fit.problems[0]
    assert_allclose(table(fit).loc[["age", "sex"]], table(rest).loc[["age", "sex"]], rtol=1e-5)
    assert fit.survival(data[data.spared], 600).to_numpy().max() < 0.99
    assert fit.coefficients.loc["spared[T.True]", "p_value"] < 1e-4
    assert np.isinf(fit.confint(names="spared[T.True]")[["lower", "upper"]]).sum(axis=None) == 1


def test_the_lasso_finds_two_columns_among_more_than_there_are_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 100))).add_prefix("x")
    fit = und.Lasso("Surv(time) ~ .").fit(data.assign(time=rng.exponential(np.exp(-data.x0 - data.x1))))
    assert (fit.coefficients["estimate"][:2] > 0.3).all() and fit.edf < 8


def test_a_column_that_is_constant_within_strata_is_aliased():
    fit = und.fit("Surv(time, status) ~ I(sex * 1e6 + 3) + age + strata(sex)", LUNG)
    assert np.isnan(fit.coefficients["estimate"].iloc[0]) and fit.df == 1 and "Aliased" in str(fit)
    assert_allclose(table(fit).loc[["age"]], table(und.fit("Surv(time, status) ~ age + strata(sex)", LUNG)))


def test_tests_of_terms_equal_refitting():
    fit, smaller = (
        und.fit(f"{MODEL} + strata(inst)", LUNG),
        und.fit("Surv(time, status) ~ age + strata(inst)", LUNG),
    )
    ratio = 2 * (fit.loglik - smaller.loglik)
    assert_allclose(
        [fit.anova().loc["sex", "statistic"], und.anova(smaller, fit)["statistic"].iloc[0]], ratio
    )
    lower = fit.confint().loc["sex", "lower"]
    held = und.fit(f"Surv(time, status) ~ age + offset({lower} * sex) + strata(inst)", LUNG)
    assert_allclose(2 * (fit.loglik - held.loglik), stats.chi2.ppf(0.95, 1), rtol=1e-5)
    with pytest.raises(und.DataError, match="strata"):
        und.anova(und.fit("Surv(time, status) ~ age", LUNG.dropna(subset="inst")), fit)


def test_a_curve_stops_with_the_data_and_a_new_stratum_is_named():
    fit = und.fit("Surv(time, status) ~ age + strata(sex)", LUNG)
    assert fit.survival(LUNG.head(1), [0, 5000]).iloc[0].fillna(-1).tolist() == [1, -1]
    with pytest.raises(und.DataError, match="stratum sex = 3"):
        fit.predict(LUNG.head(1).assign(sex=3))
    men, women, pooled = fit.predict(LUNG.iloc[[0] * 3].assign(sex=[1, 2, 3]), unseen="average")
    assert men < pooled < women


@pytest.mark.parametrize(
    ("status", "event", "printed"),
    [
        (LUNG.status, None, "2"),
        (LUNG.status - 1, None, "1"),
        (LUNG.status == 2, None, "True"),
        (2 - LUNG.status, 0, "0"),
        (LUNG.status.map({1: "living", 2: "died"}), "died", "died"),
    ],
)
def test_every_coding_of_the_status_means_the_same_and_is_printed(status, event, printed):
    fit = und.fit(MODEL, LUNG.assign(status=status), event=event)
    assert fit.events == 165 and f"(event: {printed})" in str(fit)
    assert pred.evaluate(fit, LUNG.assign(status=status)[LUNG.status == 2]).estimate < 0.25


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        (MODEL, {"time": LUNG.time - 6}, {}, "cannot be negative, but time is -1 at row 56"),
        ("Surv(age, time, status) ~ sex", {}, {}, "cannot stop before it starts, but time is"),
        (MODEL, {"status": LUNG["ph.ecog"]}, {}, "status has 0, 1, 2 and 3"),
        (MODEL, {"status": LUNG.status * 2}, {}, "Say which means that the event happened"),
        (MODEL, {"status": 0}, {}, "no event in the 228"),
        (MODEL, {}, {"event": 3}, "not a value of status"),
        (MODEL, {"time": pd.Timestamp("2020-01-01")}, {}, "time holds dates"),
        (MODEL, {"time": LUNG.time - 5}, {"family": "weibull"}, "time is 0 at row 56"),
        (MODEL, {}, {"family": "gamma"}, "Unknown family 'gamma'"),
        (MODEL, {}, {"weights": "age", "weights_are": "precision"}, "no precision"),
        (f"{MODEL} + strata(status)", {}, {"family": "weibull"}, "no event in the stratum '1' of status"),
        (f"{MODEL} + strata(sex)", {}, {"family": "exponential"}, "has none"),
        (f"{MODEL} + sex:log(time)", {}, {}, "time is part of the response"),
        (f"{MODEL} - 1", {}, {}, "no intercept to remove"),
        ("Surv(time, status, type='left') ~ age", {}, {}, "only right censoring"),
        ("Surv(time, status, horizon=5000) ~ age", {}, {}, "beyond the last time, 1022"),
        ("Surv(time, status, horizon=age) ~ sex", {}, {}, "must be a positive number"),
        ("time ~ age", {}, {"family": "weibull"}, r"Write Surv\(time, event\)"),
        ("log(Surv(time, status)) ~ age", {}, {}, "needs a response Surv"),
    ],
)
def test_bad_input_is_named(formula, changes, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.fit(formula, LUNG.assign(**changes), **options)


def test_an_empty_stratum_and_an_empty_spell_are_named():
    fit = und.fit(
        "Surv(time, status) ~ age + strata(site)", LUNG.assign(site=np.where(LUNG.time > 900, "far", "near"))
    )
    assert any("no event in the stratum 'far' of site" in note for note in fit.notes)
    entered = und.fit("Surv(start, time, status) ~ age", LUNG.assign(start=5))
    assert entered.n == 227 and "1 with no time at risk" in entered.notes[0]


@pytest.mark.parametrize(
    "make",
    [
        und.Regression,
        und.PLS,
        und.BayesianRidge,
        und.Additive,
        und.LDA,
        pred.Forest,
        pred.MARS,
    ],
)
def test_a_model_that_cannot_take_a_censored_time_refuses_by_name(make):
    with pytest.raises(und.TwoCulturesError, match=f"{make.__name__} cannot fit the censored response Surv"):
        make(MODEL).fit(LUNG)


def test_a_partial_likelihood_is_ranked_only_against_its_like():
    fits = {
        "age": und.fit("Surv(time, status) ~ age", LUNG),
        "both": und.fit(MODEL, LUNG),
        "strata": und.fit("Surv(time, status) ~ age + strata(sex)", LUNG),
        "weibull": und.fit(MODEL, LUNG, family="weibull"),
    }
    study = tc.compare({name: fit.model for name, fit in fits.items()}, LUNG, pred.KFold(3, 1))
    assert study.ranked == ["age", "both"] and study.table["aic"].isna().tolist() == [
        False,
        False,
        True,
        True,
    ]
    assert "partial" in study.unrankable["weibull"] and "strata" in study.unrankable["strata"]


def test_kaplan_meier_counts_cases_and_draws_those_at_risk():
    data = LUNG.assign(n=1 + np.arange(len(LUNG)) % 3)
    counted = und.kaplan_meier("Surv(time, status) ~ sex", data, weights="n", weights_are="counts")
    repeated = und.kaplan_meier("Surv(time, status) ~ sex", data.loc[data.index.repeat(data.n)])
    pd.testing.assert_frame_equal(counted.curves, repeated.curves)
    assert counted.log_rank == repeated.log_rank
    shown = [text.get_text() for text in counted.plot().axes[1].texts]
    assert shown[0] == str(data.n[data.sex == 1].sum())
    with pytest.raises(und.OptionError, match="sampling weights"):
        und.kaplan_meier("Surv(time, status) ~ sex", data, weights="age")
    with pytest.raises(und.FormulaError, match="cal would give 60 curves"):
        und.kaplan_meier("Surv(time, status) ~ meal.cal", data)


def test_a_rare_level_that_overshoots_comes_back():
    """Only the dead have a cause. In the limit the living drop out, which leaves R's coxph of the others."""
    rows = r_data("survival", "flchain")[::4].sample(frac=0.67, random_state=4)
    rows["chapter"] = rows["chapter"].astype(object).fillna("none")
    fit = und.fit("Surv(futime, death) ~ age + sex + kappa + chapter", rows)
    assert fit.converged
    assert_allclose(fit.coefficients["estimate"][:3], [0.023763116, 0.043987408, 0.200941173], rtol=1e-6)


def test_the_axis_of_time_has_its_column_s_name():
    data, formula = tc.datasets.load("lung").rename(columns={"time": "days"}), "Surv(days, status) ~ sex"
    for figure in (und.kaplan_meier(formula, data).plot(), und.fit(formula, data).plot_survival(data[:1])):
        assert figure.axes[0].get_xlabel() == "days"


@pytest.mark.parametrize("family", ["weibull", "lognormal", "loglogistic"])
def test_events_at_one_time_leave_no_scale(family):
    data = pd.DataFrame({"t": [9] * 10 + [3, 5, 9] * 5, "e": [1] * 10 + [0] * 15, "x": np.cos(np.arange(25))})
    with pytest.raises(und.FitError, match="scale falls to zero"):
        und.fit("Surv(t, e) ~ x", data, family=family)
