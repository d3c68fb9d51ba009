"""Absorbed fits against the same model in dummies, statsmodels, and pyfixest's values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.absorbed import within

NUMBERS = ["estimate", "std_error", "p_value", "lower", "upper"]


def panel(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"a": rng.integers(0, 40, n), "b": rng.integers(0, 7, n), "c": rng.choice(list("uvwx"), n)}
    )
    data["x"], data["z"] = rng.normal(data.a / 20, 1), rng.normal(1e6, 1, n)
    data["k"], data["w"], data["t"] = rng.choice(list("pqr"), n), rng.integers(1, 4, n), rng.uniform(1, 3, n)
    eta = 0.3 * data.x + np.sin(data.a) + 0.1 * data.b
    return data.assign(
        y=eta + rng.normal(size=n), count=rng.poisson(np.exp(eta) * data.t), region=data.a // 4
    )


def both(formula, data, **options):
    return und.Absorbed(formula, **options).fit(data), und.fit(
        formula.replace("absorb", "C"), data, **options
    )


def agree(fit, dummies):
    table = fit.coefficients
    assert_allclose(table, dummies.coefficients.loc[table.index, table.columns], rtol=1e-8, atol=1e-12)
    assert list(table) == list(dummies.coefficients)
    for name in ("df_residual", "deviance", "r2", "adj_r2", "loglik", "aic", "bic", "dispersion"):
        assert getattr(fit, name) == pytest.approx(getattr(dummies, name), rel=1e-8, nan_ok=True), name


@pytest.mark.parametrize(
    "absorbed", ["absorb(a)", "absorb(b) + absorb(a)", "absorb(a) + absorb(b) + absorb(c)"]
)
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"covariance": "hc1", "weights": "w"}),
        ("y", {"covariance": "hc2", "groups": "a"}),
        ("y", {"covariance": "hc3"}),
        ("y", {"groups": "region"}),
        ("y", {"weights": "w", "weights_are": "counts", "covariance": "hc3"}),
        ("y", {"weights": "w", "weights_are": "sampling"}),
        ("log(t)", {}),
        ("count", {"family": "poisson"}),
        ("count", {"family": "poisson", "groups": "a", "weights": "w"}),
        ("count", {"family": "quasipoisson"}),
    ],
)
def test_it_is_the_model_in_dummies(absorbed, response, options):
    data = panel()
    fit, dummies = both(f"{response} ~ x * k + z + offset(log(w)) + {absorbed}", data, **options)
    agree(fit, dummies)
    assert_allclose(fit.predict(new := panel(50, 1)), dummies.predict(new), rtol=1e-7)
    new = new.assign(a=-1)
    assert_allclose(fit.predict(new, unseen="average"), dummies.predict(new, unseen="average"), rtol=1e-7)
    assert_allclose(fit.test("x = 0.2", "z = 0").p_value, dummies.test("x = 0.2", "z = 0").p_value, rtol=1e-6)


def test_unequal_variance_is_found_as_it_is_in_dummies():
    data = panel().assign(
        y=lambda d: d.y + np.random.default_rng(1).normal(size=len(d)) * (d.x - d.a / 20) ** 2
    )
    fit, dummies = both("y ~ x + absorb(a) + absorb(b)", data)
    assert fit.robust == "hc3"
    agree(fit, dummies)


@pytest.mark.parametrize(
    "absorbed",
    ["absorb(a) + absorb(region)", "absorb(a) + absorb(half)", "absorb(a) + absorb(b) + absorb(age)"],
    ids=["nested", "disconnected", "age, period and cohort"],
)
def test_effects_that_depend_on_each_other_are_counted_once(absorbed):
    data = panel().assign(half=lambda d: d.b + 10 * (d.a > 19), age=lambda d: d.a + d.b)
    agree(*both(f"y ~ x + {absorbed}", data, covariance="model"))


def test_combinations_are_absorbed():
    data = panel().assign(cell=lambda d: d.c + d.b.astype(str))
    agree(und.Absorbed("y ~ x + absorb(b):absorb(c)").fit(data), und.fit("y ~ x + cell", data))


def test_what_the_effects_determine_has_no_estimate():
    data = r_data("wooldridge", "wagepan")
    fit = und.Absorbed("lwage ~ educ + exper + union + absorb(nr, year)", covariance="model").fit(data)
    plain = und.fit("lwage ~ union + C(nr) + C(year)", data, covariance="model")
    assert fit.coefficients["estimate"].isna().tolist() == [True, True, False]
    assert_allclose(fit.coefficients.loc["union"], plain.coefficients.loc["union"], rtol=1e-8)
    assert "Determined by the absorbed effects, so not estimated: educ and exper." in fit.caveats
    assert fit.effects().loc[["educ", "exper"], "estimate"].isna().all()
    parts = und.Absorbed("lwage ~ union + C(exper) + absorb(nr, year)").fit(data).coefficients
    assert parts["estimate"].notna().sum() == 1


def test_singletons_change_nothing():
    data = panel()
    extra = panel(6, 2).assign(a=[50, 51, 52, 53, 53, 54], b=[0, 1, 2, 9, 3, 4])
    for options in ({"covariance": "hc1", "groups": "a"}, {"covariance": "hc1"}, {"covariance": "model"}):
        model = und.Absorbed("y ~ x + absorb(a, b)", **options)
        fit = model.fit(pd.concat([data, extra]))
        assert fit.singletons == 6 and "6 rows alone in a level" in fit.notes[0]
        assert_allclose(fit.coefficients, model.fit(data).coefficients, rtol=1e-8)


def test_levels_without_counts_are_predicted_half_a_count():
    data = panel().assign(count=lambda d: d["count"] * (d.a > 2))
    fit, dummies = both("count ~ x + absorb(a) + absorb(b)", data, family="poisson", covariance="model")
    agree(fit, dummies)
    assert_allclose(fit.predict(data).groupby(data.a).sum()[:3], 0.5)
    assert not fit.problems


def test_a_term_that_separates_is_named():
    data = panel().assign(d=lambda d: (d["count"] == 0) & (d.b == 1))
    fit = und.Absorbed("count ~ x + d + absorb(a, b)", family="poisson", covariance="model").fit(data)
    rest = und.fit("count ~ x + C(a) + C(b)", data[~data.d], family="poisson", covariance="model")
    assert fit.converged and [problem.kind for problem in fit.problems] == ["separation"]
    assert np.isnan(fit.coefficients.loc["d[T.True]", "estimate"])
    assert_allclose(fit.coefficients.loc["x"], rest.coefficients.loc["x"], rtol=1e-7)


def test_two_ways_agree_with_statsmodels():
    data = r_data("sandwich", "PetersenCL")
    fit = und.Absorbed("y ~ x + absorb(firm, year)", groups=["firm", "year"], covariance="hc1").fit(data)
    demeaned = (
        data[["y", "x"]] - data.groupby("firm").transform("mean") - data.groupby("year").transform("mean")
    )
    options = {"groups": data[["firm", "year"]].to_numpy(), "use_correction": False}
    theirs = smf.ols("y ~ x", demeaned[["y", "x"]]).fit(cov_type="cluster", cov_kwds=options)
    factor = 10 / 9 * (len(data) - 1) / (len(data) - 2)
    assert fit.coefficients.loc["x", "std_error"] == pytest.approx(
        theirs.bse["x"] * np.sqrt(factor), rel=1e-8
    )
    assert fit.reference_df == 9 and fit.within_r2 == pytest.approx(theirs.rsquared)
    assert fit.errors == "clustered by firm and year (500 and 10 groups, HC1)"


def test_without_room_for_dummies_the_jackknife_is_the_same(monkeypatch):
    data, model = panel(), und.Absorbed("y ~ x + z + absorb(a)", groups="region")
    exact = model.fit(data).coefficients
    monkeypatch.setattr(within, "_CELLS_BY_ROW", 1)
    assert_allclose(model.fit(data).coefficients, exact, rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_long_chain_of_levels_is_solved(family):
    rng = np.random.default_rng(0)
    a = np.arange(900) // 3
    data = pd.DataFrame({"a": a, "b": (a + rng.integers(0, 3, 900)) // 2, "x": rng.normal(a / 50)})
    data["y"] = data.x + data.b / 10 + rng.normal(size=900)
    if family == "poisson":
        data["y"] = rng.poisson(np.exp(3 + data.y / 5))
    agree(*both("y ~ x + absorb(a) + absorb(b)", data, family=family, covariance="model"))


def averages(fit):
    tables = [
        fit.effects(["x", "k"], by="half"),
        fit.means("k"),
        fit.means("x", over="rows", by="half"),
        fit.contrasts("k", scale="difference"),
        fit.contrasts("k", over="rows", adjust="none"),
        fit.effect_curve("x", [0, 3]),
    ]
    return np.concatenate([table[["estimate", "lower", "upper"]] for table in tables])


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"weights": "w", "weights_are": "precision", "covariance": "model"}),
        ("y", {"weights": "w", "weights_are": "counts", "covariance": "hc1"}),
        ("log(t)", {"groups": "day", "covariance": "hc0"}),
        ("count", {"family": "poisson", "covariance": "model"}),
        ("count", {"family": "poisson", "groups": "region", "covariance": "hc0"}),
        ("count", {"family": "poisson", "groups": "a"}),
    ],
)
def test_effects_and_means_are_those_of_dummies(response, options):
    data = panel().assign(half=lambda d: d.a < 12, day=np.arange(600) // 10)
    fit, dummies = both(f"{response} ~ x + x:half + k + z + absorb(a) + absorb(b)", data, **options)
    assert_allclose(averages(fit), averages(dummies), rtol=1e-6)


def test_the_means_of_levels_of_unequal_size_have_the_errors_of_dummies():
    options = {"family": "poisson", "covariance": "model"}
    fit, dummies = both(
        "nfatal1517 ~ breath + beertax + absorb(state)", r_data("AER", "Fatalities"), **options
    )
    assert_allclose(fit.means("breath"), dummies.means("breath"), rtol=1e-8)
    assert_allclose(fit.fixed_effects["state"].iloc[0], dummies.coefficients.loc["Intercept", "estimate"])


def test_levels_without_counts_add_nothing_to_an_average():
    data = panel().assign(count=lambda d: (d["count"] > 3) * (d.a % 3 == 0) * 1)
    fit, dummies = both("count ~ x + k + absorb(a)", data, family="poisson", covariance="model")
    slope = fit.coefficients.loc["x", "estimate"]
    assert fit.effects("x")["estimate"].iloc[0] == pytest.approx(slope * data["count"].mean())
    for table in (lambda own: own.effects(["x", "k"]), lambda own: own.means("k", over="rows")):
        assert_allclose(*(table(own)[["estimate", "std_error"]] for own in (fit, dummies)), rtol=1e-6)


def test_nested_effects_are_averaged_over_the_rows():
    data = panel()
    nested = und.fit("y ~ k + absorb(a) + absorb(region)", data, covariance="model").means("k")
    assert_allclose(nested, und.fit("y ~ k + C(a)", data, covariance="model").means("k", over="rows"))
    assert "in proportion to their rows" in nested.notes[0]


def test_an_absorbed_column_cannot_be_set():
    fit, dummies = both("y ~ k * C(b) - C(b) + absorb(b)", panel(), covariance="model")
    assert list(fit.effects().index) == ["k[T.q]", "k[T.r]"]
    for refused in (lambda: fit.effects("b"), lambda: fit.means("k", by="b"), lambda: fit.contrasts("b")):
        with pytest.raises(und.TwoCulturesError, match="are absorbed"):
            refused()
    assert_allclose(fit.contrasts("k", by="b"), dummies.contrasts("k", by="b"))
    assert_allclose(*(each.means("k", by="b", over="rows") for each in (fit, dummies)))


@pytest.mark.parametrize("groups", [None, "a"])
def test_intervals_are_as_wide_as_the_noise_within_known_levels_and_wider_for_new_ones(groups, tmp_path):
    data = panel().assign(a=np.arange(600) // 2)
    data["y"] = np.random.default_rng(1).normal(data.x + 10 * np.sin(data.a))
    fit, new = und.fit("y ~ x + absorb(a)", data, groups=groups), data.assign(a=-1)
    known = fit.intervals(data, "observation")
    # A level's effect from its one other row has the variance of the noise.
    assert (known.upper - known.lower).median() == pytest.approx(2 * 1.96 * 2**0.5, rel=0.15)
    assert fit.intervals(new, "observation", unseen="average").upper.isna().all()
    path = tc.save(fit.with_groups("a"), tmp_path / "fit.tcmodel", risk=False, allow_private=True)
    wide = tc.load(path).intervals(new, "observation", unseen="average")
    assert data.y.between(wide.lower, wide.upper).mean() == pytest.approx(0.95, abs=0.03)


def test_it_is_an_ordinary_model(tmp_path):
    data, formula = panel(), "y ~ x + absorb(a) + absorb(b)"
    quick, slow = (pred.cross_validate(formula, data, pred.KFold(5, 1), method=m) for m in ("auto", "refit"))
    assert quick.method == "deletion"
    assert_allclose(quick.table.predicted, slow.table.predicted, rtol=1e-8)
    assert tc.compare([formula, "y ~ x"], data, pred.KFold(5, 1)).recommended == formula
    fit = und.fit(formula, data, groups=("a", "b"))
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    clustered = und.fit(formula, data, groups="region")
    for each in (fit, clustered):
        tc.save(each, tmp_path / "fit.tcmodel", allow_private=True)
        loaded = tc.load(tmp_path / "fit.tcmodel")
        assert_allclose(loaded.predict(data), each.predict(data), rtol=1e-12)
        assert_allclose(loaded.derived("2 * x").iloc[:, :2], each.derived("2 * x").iloc[:, :2])
    assert "Absorbed: a" in str(tc.coefficient_table([fit]))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(y > 0) ~ x + absorb(a)", {}, "not binomial"),
        ("y ~ x + absorb(t)", {}, "Every row is alone in a level of t"),
        ("y ~ x + absorb(x > 0)", {}, "takes columns"),
        ("y ~ x + absorb(a)", {"groups": ["a", "b", "c"]}, "one or two"),
        ("y ~ x", {}, "absorbs nothing"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.Absorbed(formula, **options).fit(panel())


def test_a_factor_with_many_levels_prints_as_one_line():
    printed = str(und.fit("y ~ x + k + C(a)", panel()))
    assert "C(a): 39 coefficients from" in printed and "C(a)[" not in printed and "k[T.q]" in printed


@pytest.mark.parametrize(
    ("table", "formula", "options", "expected"),
    [
        (
            "wooldridge::wagepan",
            "lwage ~ union + married + absorb(nr, year)",
            {"groups": "nr"},
            [0.08336967861, 0.02306033191],
        ),
        (
            "wooldridge::wagepan",
            "lwage ~ union + married + absorb(nr, year)",
            {"groups": ("nr", "year")},
            [0.08336967861, 0.02397656219],
        ),
        (
            "AER::Fatalities",
            "fatal ~ beertax + absorb(state, year)",
            {"groups": "state", "family": "poisson"},
            [-0.34727355702, 0.17463911142],
        ),
    ],
)
def test_clustered_errors_are_those_of_pyfixest(table, formula, options, expected):
    """From pyfixest 0.60's feols and fepois, with vcov={"CRV1": ...}."""
    fit = und.fit(formula, r_data(*table.split("::")), covariance="hc1", **options)
    assert_allclose(fit.coefficients.iloc[0, :2], expected, rtol=1e-8)


def test_poisson_errors_are_those_at_the_last_step():
    formula = "prisoners ~ law + income + absorb(state) + absorb(year)"
    fit, dummies = both(formula, r_data("AER", "Guns"), family="poisson", covariance="hc0")
    assert_allclose(
        fit.coefficients.std_error, dummies.coefficients.std_error[fit.coefficients.index], rtol=1e-9
    )


def test_sums_of_a_few_repeated_values_round_beyond_the_usual_tolerance():
    formula = "log(churchatd) ~ state + pid7na + racef + absorb(fearraces) + absorb(angryracism) + absorb(bornagain)"
    data = r_data("stevedata", "TV16")
    quick, slow = (
        pred.cross_validate(und.Absorbed(formula), data, pred.KFold(3, 1), method=method)
        for method in ("auto", "refit")
    )
    assert_allclose(quick.table.predicted, slow.table.predicted, rtol=1e-8)
