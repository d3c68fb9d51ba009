"""Maxima that a plain Newton iteration misses. Expected values are R 4.2's, or a general optimiser's."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from support import eight_rows, r_data

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.distributions.families import FAMILIES
from understanding.solvers import guesses, tempering
from understanding.solvers import solver as solver_module
from understanding.solvers.newton import maximise


def kinds(fit):
    return [problem.kind for problem in fit.problems]


def test_a_large_sorted_table_with_rare_levels():
    flights = r_data("nycflights13", "flights")[["arr_delay", "dest"]].dropna()
    fit = und.fit("I(arr_delay > 15) ~ dest", flights)
    assert fit.converged and fit.deviance == pytest.approx(356_088.25, abs=0.01)
    assert kinds(fit) == ["separation"]


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "multinomial"])
def test_a_ruinous_start_is_only_a_candidate(family):
    data = eight_rows().assign(c=list("uvwwuvuw"))
    model = und.Regression({"binomial": "b", "multinomial": "c"}.get(family, "n") + " ~ x", family)
    solver = model.solver(model.design(data))
    cold = solver.solve()
    for size in (30, -300, 1e6):
        warm = solver.solve(np.full_like(cold.beta, size))
        assert warm.converged
        assert_allclose(warm.beta, cold.beta, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("years", [["2010", "2013", "2003"], ["2000"], ["2014"]])
def test_a_multinomial_on_very_skewed_predictors(years):
    # Totals and growth rates separate, so the supremum is that of one logistic regression within each pair.
    data = r_data("tidyr", "world_bank_pop").dropna(subset=years)
    pairs = [
        sm.Logit(pair.indicator.str.contains("URB"), sm.add_constant(pair[years] / pair[years].std())).fit(
            disp=0
        )
        for _, pair in data.groupby(data.indicator.str.endswith("TOTL"))
    ]
    fit = und.fit("indicator ~ " + " + ".join(f"`{year}`" for year in years), data)
    assert fit.converged and fit.loglik == pytest.approx(sum(pair.llf for pair in pairs), abs=1e-5)


def test_the_check_rejects_points_that_are_not_the_maximum():
    model = und.Regression("k ~ x", "poisson")
    solver = model.solver(model.design(eight_rows()))
    stop = maximise(solver.objective, np.zeros(2))
    assert stop.is_maximum(solver.null.deviance)
    assert not stop.is_maximum(null_deviance=stop.expansion.deviance - 0.01)
    # A loop that claims a step of zero, or an information that is far too large, is not believed.
    elsewhere = solver.objective.expand(beta := stop.beta + 0.01)
    for point in (elsewhere, elsewhere._replace(information=elsewhere.information * 1e9)):
        assert not replace(stop, beta=beta, expansion=point, step=np.zeros(2)).is_maximum()


def test_a_maximum_on_the_boundary():
    data = pd.DataFrame({"x": range(1, 6), "s": [2, 4, 9, 15, 20]}).assign(f=lambda d: 20 - d.s)
    fit = und.fit("cbind(s, f) ~ x", data, link="log")
    assert_allclose([fit.parameters[1], fit.deviance], [0.459333, 2.382066], atol=1e-6)
    assert fit.converged and kinds(fit) == ["boundary"]
    for shown in (fit, fit.anova(), fit.confint(), fit.effects()):
        assert "standard errors, p-values and Wald intervals do not" in " ".join(str(shown).split())
    assert fit.predict(pd.DataFrame({"x": [9]})).item() == 1


def constrained_deviance(fit):
    matrix, family, y = fit.design.matrix(), fit.family, fit.design.y
    matrix = matrix / np.abs(matrix).max(axis=0)
    low, high = family.bounds

    def deviance(beta):
        return fit.design.unit_weights @ family.deviance_at(
            y, np.clip(matrix @ beta, low + 1e-12, high - 1e-12)
        )

    start = np.eye(matrix.shape[1])[0] * family.link.forward(y.mean())
    bounds = LinearConstraint(matrix, low + 1e-10, high - 1e-10)
    return minimize(
        deviance, start, method="SLSQP", constraints=bounds, options={"ftol": 1e-12, "maxiter": 500}
    ).fun


def test_risk_ratios_on_real_rows():
    fit = und.fit(
        "death ~ qsmk + sex + age", r_data("causaldata", "nhefs").dropna(subset="wt82_71"), link="log"
    )
    assert (
        fit.deviance == pytest.approx(1157.1, abs=0.05) and fit.deviance <= constrained_deviance(fit) + 1e-6
    )
    assert fit.coefficients.estimate["qsmk"] == pytest.approx(-0.133, abs=1e-3)
    assert "Boundary" in str(fit)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity"), ("poisson", "sqrt")],
)
def test_bounded_links_reach_the_constrained_maximum(family, link):
    on_boundary = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.normal(size=60), "g": rng.choice(list("abc"), 60)})
        eta = 1.5 * data.x
        data["y"] = (
            rng.poisson(np.maximum(eta + 1, 0)) if family == "poisson" else 1 * (rng.logistic(size=60) < eta)
        )
        fit = und.fit("y ~ x + g", data, family=family, link=link)
        assert fit.converged and fit.deviance <= constrained_deviance(fit) + 1e-6, seed
        (low, high), eta = fit.family.bounds, fit.design.matrix() @ fit.parameters
        assert low <= eta.min() and eta.max() <= high
        on_boundary += "boundary" in kinds(fit)
    assert on_boundary >= 4


def test_a_start_is_found_beside_a_large_offset():
    data = pd.DataFrame({"x": [0, 1] * 3, "t": [1, 1, 4, 4, 10, 10], "s": range(10, 16)}).assign(
        f=lambda d: 20 - d.s
    )
    fit = und.fit("cbind(s, f) ~ x + offset(log(t))", data, link="log")
    assert_allclose([*fit.parameters, fit.deviance], [-2.479249, 0.040891, 69.262685], atol=1e-6)


def test_bounds_that_no_coefficients_can_meet_are_refused():
    with pytest.raises(und.FitError, match="default link"):
        und.fit("k ~ 0 + I(x - 4.5)", eight_rows(), family="poisson", link="identity")


def test_smoothness_is_the_global_optimum():
    model = und.Additive("day ~ s(light) + s(CO2) + glasshouse", family="poisson")
    fit = model.fit(r_data("DAAG", "leaftemp.all"))
    assert_allclose([*fit.edf[:2], fit.deviance], [8.246586, 8.082213, 92.60147], rtol=1e-4)
    assert fit.anova().p_value["s(CO2)"] < 2e-4


def test_separation_that_only_a_linear_programme_proves():
    fit = und.fit("Deviation ~ Group * count + Bags", r_data("HistData", "Pyx"))
    assert fit.converged and kinds(fit) == ["separation"]


def test_more_columns_than_rows_cost_the_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 41))).add_prefix("v")
    formula = f"v40 ~ ({' + '.join(data.columns[:40])})^3"
    und.Regression(formula).design(data)
    tracemalloc.start()
    fit = und.fit(formula, data)
    table, peak = fit.coefficients, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(table), table.estimate.notna().sum()) == (10_701, 100)
    assert peak < 12 * 8 * 100 * 10_701
    assert_allclose(fit.predict(data), data.v40, atol=1e-9)


def test_an_inverse_gaussian_has_a_log_link_and_names_runaway_means():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.append(rng.uniform(0, 2, 200), 150)})
    data["y"] = np.append(rng.wald(np.exp(data.x[:200]), 50), 10)
    fit = und.fit("y ~ x", data, family="inverse_gaussian")
    assert fit.link.name == "log" and kinds(fit) == ["runaway"] and "Runaway" in str(fit)
    assert np.isfinite(fit.intervals(data, "observation")).all(axis=None)


def test_a_fit_that_did_not_converge_never_wins(monkeypatch):
    monkeypatch.setattr(solver_module, "MAX_ITERATIONS", 2)
    pima = tc.datasets.load("pima")
    with pytest.warns(und.TwoCulturesWarning, match="did not converge"):
        study = tc.compare({"stuck": "type ~ glu + bmi + ped", "null": "type ~ 1"}, pima, pred.KFold(3, 1))
        assert study.best == study.recommended == "null" and study.tied == ("null",)
    assert np.isnan(study.table.loc["stuck", "aic"])
    assert "did not converge" in " ".join(str(study).split())


def test_what_once_raised_raw_errors():
    cars = tc.datasets.load("mpg")
    with pytest.raises(und.FormulaError, match="35 distinct values"):
        und.fit("hwy ~ cr(displ, df=40)", cars)
    assert "exact" in str(und.Additive("c ~ s(displ)").fit(cars.assign(c=3.0)))
    for model in (und.Ridge, und.Lasso, und.PLS):
        fit = model("hwy ~ displ + cty").fit(cars)
        fit.plot_path()
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).path, fit.path)
    imputed, plain = pred.Imputed("hwy ~ displ").fit(cars), und.fit("hwy ~ displ", cars)
    assert_allclose(imputed.anova(), plain.anova())
    assert_allclose(imputed.effects().estimate, plain.effects().estimate)


def test_one_huge_count_does_not_hide_the_negative_binomials_theta():
    data = pd.DataFrame({"y": [0, 0, 1, 9, 0, 2, 14, 0, 5, 0, 1, 8, 500], "g": list("a" * 12 + "b")})
    fit = und.fit("y ~ g", data, family="negative_binomial")
    assert (fit.theta, fit.loglik) == (pytest.approx(0.49, abs=0.005), pytest.approx(-34.4, abs=0.05))


@pytest.mark.parametrize(
    ("formula", "data", "family", "link"),
    [
        ("count ~ spray", ("datasets", "InsectSprays"), "negative_binomial", "log"),
        ("Ozone ~ Temp", ("datasets", "airquality"), "gamma", "identity"),
    ],
)
def test_a_restricted_fit_needs_curvature_only_along_its_constraint(formula, data, family, link):
    rows = r_data(*data).dropna(subset=formula.split()[0])
    fit, null = (
        und.fit(f, rows, family=family, link=link, covariance="model")
        for f in (formula, formula.split()[0] + " ~ 1")
    )
    gain = (
        2 * (fit.loglik - null.loglik)
        if family != "gamma"
        else (null.deviance - fit.deviance) / fit.dispersion
    )
    assert fit.anova(refit_theta=True).statistic.iloc[0] == pytest.approx(gain)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_many_copies_of_few_rows_give_the_fit_of_their_totals(family):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"g": rng.choice(list("abcdef"), 40_000), "x": rng.integers(0, 9, 40_000)})
    data["y"] = (rng.random(len(data)) < 0.1 + 0.05 * data.x) * (data.g != "f") * 1
    fit = und.fit("y ~ g + x", data, family=family, covariance="model")
    assert fit.design.blocks().merged().n == len(data.drop_duplicates())
    table = data.value_counts().reset_index()
    totals = und.fit(
        "y ~ g + x", table, family=family, weights="count", weights_are="counts", covariance="model"
    )
    assert fit.converged and fit.solution.separation.rows == (data.g == "f").sum()
    assert_allclose(fit.coefficients.iloc[:, :2], totals.coefficients.iloc[:, :2], rtol=1e-6)


def test_the_last_step_towards_infinity_loses_nothing():
    terms = "ns(Width, 3) * Price + poly(Max.Price, 2) + Type + Min.Price"
    fit = und.fit(f"C(Passengers) ~ {terms}", r_data("MASS", "Cars93"), family="ordinal", link="cloglog")
    at_parameters = np.log(fit.fitted_mean[np.arange(fit.n), fit.design.y.astype(int)]).sum()
    # statsmodels' OrderedModel reaches -41.2018951.
    assert min(fit.loglik, at_parameters) > -41.2018952


def test_a_flat_valley_is_a_maximum():
    formula = "C(covt) ~ mincov + prunemp + lkaitz + avgmin + log(kaitz) + avgwage"
    fit = und.fit(formula, r_data("wooldridge", "prminwge"), family="ordinal", link="cloglog")
    assert fit.converged and kinds(fit) == ["flat"]


@pytest.mark.parametrize(
    ("table", "formula"),
    [
        (("openintro", "outliers"), "x ~ s(y) + s(y_lev) + y_out + log(x_inf)"),
        (("Ecdat", "TranspEq"), "nfirm ~ s(capital) + s(labor) + va"),
    ],
)
def test_smooths_converge_at_any_penalty_however_alike_their_columns(table, formula):
    data, line = r_data(*table), formula.replace("s(", "I(")
    fit, stiff = (und.Additive(formula, s, family="poisson").fit(data) for s in (1, 1e14))
    assert fit.converged and stiff.converged
    assert stiff.deviance == pytest.approx(und.fit(line, data, family="poisson").deviance, abs=1e-3)


def test_a_fit_prints_though_its_null_model_has_no_maximum():
    fit = und.fit("Hospitals ~ MDs + Beds", r_data("Stat2Data", "CountyHealth"), family="student_t")
    assert fit.converged and fit.overall_test is None and "Beds" in str(fit)


def test_a_saturated_fit_has_no_bounds_for_an_observation():
    fit = und.fit("n ~ C(x)", eight_rows(), family="gamma")
    assert fit.intervals(kind="observation", method="model")[["lower", "upper"]].isna().all(axis=None)


def test_a_term_of_a_likelihood_with_several_peaks_is_tested_as_by_refitting():
    data = r_data("openintro", "gradestv")
    full, null = (und.fit(f"tv ~ {terms}", data, family="tweedie") for terms in ("log(grades)", "1"))
    assert full.anova("lr").statistic["log(grades)"] == pytest.approx(2 * (full.loglik - null.loglik))


def test_a_multinomial_started_from_gradients_needs_few_informations(monkeypatch):
    voters, informations = r_data("carData", "Chile").dropna(), []
    monkeypatch.setattr(guesses, "_COSTLY_INFORMATION", 0)
    expand = solver_module.Deviance.expand
    monkeypatch.setattr(
        solver_module.Deviance, "expand", lambda *given: informations.append(1) or expand(*given)
    )
    fit = und.fit("vote ~ age + sex + statusquo", voters)
    assert len(informations) <= 2
    expected = sm.MNLogit(voters.vote.astype("category").cat.codes, fit.design.matrix()).fit(disp=0)
    assert_allclose(fit.parameters, expected.params.to_numpy().T.ravel(), rtol=1e-6)


def test_firths_method_leaves_the_saddle_of_symmetric_data():
    ships = r_data("MASS", "ships")
    fit = und.fit("C(period) ~ C(year) * type + service + incidents", ships, method="firth")
    x, y = fit.design.matrix(), fit.design.y
    x /= np.abs(x).max(axis=0)

    def misfit(beta):
        chance = 1 / (1 + np.exp(-x @ beta))
        volume = np.linalg.slogdet((x.T * chance * (1 - chance)) @ x).logabsdet
        return -2 * np.log(np.where(y, chance, 1 - chance)).sum() - volume

    found = fit.parameters * np.abs(fit.design.matrix()).max(axis=0)
    nearby = minimize(misfit, found + 0.01 * np.cos(np.arange(len(found))))
    assert fit.converged and misfit(found) == pytest.approx(nearby.fun, abs=1e-6)


def test_the_inverse_link_finds_the_maximum_on_one_side_of_its_pole():
    breaches = r_data("Ecdat", "HHSCyberSecurityBreaches")
    terms = "Type.of.Breach + Business.Associate.Present + Covered.Entity.Type + State"
    formula = f"Individuals.Affected ~ {terms} + Location.of.Breached.Information"
    fit = und.fit(formula, breaches, link="inverse", covariance="model")
    x, mean = fit.design.matrix(), fit.fitted_mean
    assert fit.converged and mean.min() > 0
    gradient = (fit.design.y - mean) * mean**2 @ x
    assert (np.abs(gradient) <= 1e-6 * (fit.design.y * mean**2 @ x)).all()


def test_a_peak_beyond_the_inverse_links_pole_does_not_hide_a_higher_one():
    pox = r_data("DAAG", "poxetc").dropna()
    terms = "fpox2all ~ measles + fpox"
    smaller, larger = (und.fit(formula, pox, link="inverse") for formula in (terms, f"{terms} + measles2all"))
    assert larger.deviance < smaller.deviance


def test_what_lies_past_the_pole_is_infinite_and_what_does_not_is_positive():
    sun = r_data("gt", "sza")
    fit = und.fit("sza ~ latitude + tst + month", sun, family="gamma", link="inverse")
    past = sun[np.isinf(fit.predict(sun))]
    assert len(past) and (fit.intervals(past).lower > 0).all()
    assert np.isposinf(fit.distribution(past).quantile(0.8)).all()


def test_robust_errors_of_a_wholly_separated_fit_can_be_kept_without_its_rows():
    pines = r_data("Stat2Data", "Pines")
    fit = und.fit("C(Spacing) ~ log(Row)", pines, link="cauchit", weights="Col")
    assert_allclose(fit.without_rows().predict(pines), fit.predict(pines))


def test_a_row_past_the_pole_still_has_an_interval():
    sun = r_data("gt", "sza")
    fit = und.fit("sza ~ latitude + tst + month", sun, family="inverse_gaussian", link="inverse")
    bounds = fit.intervals(sun, "observation")
    assert np.isinf(bounds.estimate).any()
    assert (bounds.lower <= bounds.upper).all()


def test_a_students_t_whose_only_peak_is_a_spike_is_refused():
    model = und.Regression("dinstt ~ C(htpriv) + vtwrd + dapps + dwinrec", family="student_t")
    with pytest.raises(und.FitError, match="fitted so nearly exactly"):
        model.fit(r_data("wooldridge", "athlet2"))


def test_counts_on_the_boundary_have_the_errors_of_their_observed_information():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 200)
    data = pd.DataFrame({"x": x, "k": rng.poisson(np.maximum(20 * x - 5, 0))})
    fit = und.fit("k ~ x", data, family="poisson", link="identity", covariance="model")
    matrix = fit.design.matrix()
    information = (matrix.T * fit.design.y / fit.fitted_mean**2) @ matrix
    assert kinds(fit) == ["boundary"]
    assert_allclose(fit.coefficients.std_error, np.diag(np.linalg.inv(information)) ** 0.5, rtol=1e-6)
    assert np.isfinite(fit.distribution(data.head()).quantile(0.5)).all()


@pytest.mark.parametrize("theta", [2.0, np.inf])
@pytest.mark.parametrize("link", ["identity", "sqrt", "log"])
def test_the_curvature_of_counts_is_the_slope_of_their_score(link, theta):
    family = replace(FAMILIES["negative_binomial"], link_name=link, theta=theta)
    y, eta = np.array([0.0, 0, 1, 7]), np.array([0.01, 2, 0.5, 3])
    slope = (family.score_at(y, eta - 1e-6) - family.score_at(y, eta + 1e-6)) / 2e-6
    assert_allclose(family.curvature_at(y, eta), slope, rtol=1e-6, atol=1e-8)


def test_firth_finishes_with_the_exact_curvature_where_every_row_is_separated(monkeypatch):
    rows = r_data("itsadug", "simdat").iloc[::23]
    model = und.Regression("C(Group) ~ poly(Time, 2) + Subject + Y + Trial", method="firth")
    monkeypatch.setattr("understanding.regression.firth._APPROXIMATE_STEPS", 5)
    fit = model.fit(rows)
    # The modified score of Heinze and Schemper (2002).
    x, mean = fit.design.matrix(), fit.fitted.to_numpy()
    leverages = (np.linalg.qr(x * np.sqrt(mean * (1 - mean))[:, None])[0] ** 2).sum(axis=1)
    assert fit.converged
    assert_allclose(
        (fit.design.y - mean + leverages * (0.5 - mean)) @ x / np.abs(x).max(axis=0), 0, atol=1e-6
    )


def test_all_successes_leave_the_terms_nothing_to_explain():
    data = pd.DataFrame({"s": [3, 4, 5, 2, 6], "f": 0, "x": range(5)})
    fit = und.fit("cbind(s, f) ~ x", data)
    assert fit.null_deviance == 0 and fit.overall_test is None
    with pytest.raises(und.DataError, match="nothing to model"):
        und.fit("cbind(s, f) ~ x", data, family="quasibinomial", link="identity")


@pytest.mark.parametrize("trials", [1e7, 1e10])
def test_a_few_events_in_vast_numbers_of_trials_have_the_tests_of_poisson_counts(trials):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 60))
    events = rng.poisson(np.exp(1 + 0.5 * x + 0.4 * z))
    rows = pd.DataFrame({"x": x, "z": z, "events": events, "others": trials - events})
    small, large = (
        sm.GLM(events, sm.add_constant(own), sm.families.Poisson()).fit().deviance for own in (x, np.c_[x, z])
    )
    fit = und.fit("cbind(events, others) ~ x + z", rows, covariance="model")
    assert fit.anova("lr").statistic["z"] == pytest.approx(small - large, rel=1e-5)


@pytest.mark.parametrize(
    "options", [{"family": "negative_binomial"}, {"family": "poisson", "zero_inflation": "~ 1"}]
)
def test_rates_of_one_in_ten_billion_are_counts_over_an_exposure(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    events = rng.poisson(np.exp(1 + 0.5 * x)) * (rng.random(100) < 0.7)
    rows = pd.DataFrame({"x": x, "events": events, "rate": events / 1e10, "miles": 1e10})
    rates = und.fit("rate ~ x", rows, weights="miles", **options)
    assert rates.loglik == pytest.approx(und.fit("events ~ x", rows, **options).loglik)


def test_an_inverse_gaussian_is_not_moved_by_how_near_zero_a_response_is():
    rng = np.random.default_rng(0)
    x = rng.random(300)
    y = rng.wald(1 / (1.5 * x + 0.01), 0.5)

    def fit(smallest):
        rows = pd.DataFrame({"x": [*x, 0.5], "y": [*y, smallest]})
        return und.fit("y ~ x", rows, family="inverse_gaussian", link="inverse")

    # With this link the deviance is sum(y * (eta - 1 / y) ** 2), and eta must be positive at the least x.
    columns, y_all = np.c_[np.ones(301), [*x, 0.5]], np.append(y, 0)
    expected = minimize(
        lambda beta: np.mean(y_all * (columns @ beta) ** 2 - 2 * columns @ beta),
        [1, 1],
        constraints=LinearConstraint(columns, 0),
        tol=1e-14,
    ).x
    assert_allclose(fit(1e-9).parameters, expected, atol=1e-5)
    with pytest.raises(und.FitError, match="as small as 1e-18, which swamp"):
        fit(1e-18)


def test_levels_whose_information_lies_twelve_orders_apart_have_their_own_fits():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.lognormal(8, 1.5, 600), "level": np.repeat(list("abc"), 200)})
    rows["y"] = rng.normal(3.5, 0.5, 600)
    rows.loc[[210, 250, 290, 420, 470, 530], "y"] = [2e6, 1e5, 4e4, 1e6, 6e4, 3e5]
    whole, alone = (
        und.fit(formula, own, link="inverse")
        for formula, own in (("y ~ x * level", rows), ("y ~ x", rows[:200]))
    )
    assert whole.converged
    assert_allclose(whole.fitted[:200], alone.fitted, rtol=1e-3)


def test_ordered_classes_that_a_row_number_divides_are_soon_predicted_with_doubt_at_their_borders(
    monkeypatch,
):
    rounds = []
    monkeypatch.setattr(tempering, "maximise", lambda *given: rounds.append(maximise(*given)) or rounds[-1])
    rows = pd.DataFrame({"number": np.arange(6000.0), "wave": np.arange(6000) // 1000})
    chances = und.fit("C(wave) ~ number", rows, family="ordinal").predict(rows).to_numpy()
    assert all(stop.is_maximum() for stop in rounds)
    # By symmetry the middle threshold lies halfway between rows 2999 and 3000.
    assert chances[2500, 2] > 0.99 and 0.5 < chances[2999, 2] < 0.6
