"""What a nonlinear formula refuses, or remarks on."""

import numpy as np
import pandas as pd
import pytest

import prediction as pred
import understanding as und

TIME = np.linspace(1, 10, 30)
DATA = pd.DataFrame({"time": TIME, "temperature": 20 + np.cos(TIME), "g": list("ab") * 15})
DATA["y"] = 5 * np.exp(-0.3 * TIME) + np.random.default_rng(0).normal(0, 0.1, 30)


@pytest.mark.parametrize(
    ("curve", "options", "message"),
    [
        ("a * exp(-b * tmie)", {}, "Did you mean the column 'time'"),
        ("a * exp(-b * Time)", {"start": {"a": 1, "b": 1}}, "Did you mean the column 'time'"),
        ("a * exp(-time / temprature)", {}, "Did you mean the column 'temperature'"),
        ("a * exp(-b * t)", {}, "uses no column"),
        ("a[grp] * time", {}, "no column 'grp'"),
        ("a * `no such`", {}, "no column 'no such'"),
        ("a * exp(-b * time)", {"start": {"bb": 1}}, "no parameter 'bb'. Did you mean 'b'"),
        ("a * time", {"start": {"a": np.nan}}, "finite number"),
        ("a * time", {"start": [1]}, "takes a dict"),
        ("a[g] * time", {"start": {"a": [1, 2, 3]}}, "takes 2"),
        ("a * time", {"start": {"a": 3}, "bounds": {"a": (0, 1)}}, "outside its bounds"),
        ("a * time", {"bounds": {"a": (1, 1)}}, "below the upper"),
        ("a * time", {"family": "poisson"}, "least squares"),
        ("time + 1", {}, "has 0"),
        ("a * y + time", {}, "response y is also on the right"),
        ("a * g", {}, r"write a\[g\]"),
        ("a[g] + a * time", {}, "the same"),
        ("time[g] * a", {}, "Square brackets"),
        ("a[g:time] * time", {}, "takes one column"),
        ("a[time] + b * time", {}, "31 values"),
        ("a * ns(time, 3)", {}, "several columns"),
        ("scale(a * time)", {}, "a is not a column"),
        ("SSlogis(time, a, b, c)", {}, "Write out the curve"),
        ("a * log(time - 2)", {}, "undefined in some rows.*time is 1.0"),
        ("a * time + __import__('os').getpid()", {}, "may hold only"),
        ("eval(a * time)", {}, "cannot call eval"),
        ("a" + " + time" * 400, {}, "limit"),
    ],
)
def test_refusals(curve, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.Nonlinear(f"y ~ {curve}", **options).fit(DATA)


def test_a_name_that_only_resembles_a_column_is_remarked_until_it_is_declared():
    formula = "y ~ a * exp(-time / temp)"
    assert "resembles the column 'temperature'" in und.Nonlinear(formula).fit(DATA).caveats[-1]
    assert "resembles" in pred.cross_validate(und.Nonlinear(formula), DATA, pred.KFold(2, 1)).notes[0]
    assert not und.Nonlinear(formula, {"temp": None}).fit(DATA).notes
    assert not und.Nonlinear("y ~ y0 * exp(-time / time50)").fit(DATA).notes
    assert (
        "Neither a column nor in start="
        in und.Nonlinear("y ~ a * exp(-time / u)", {"a": 1}).fit(DATA).notes[0]
    )


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ a * exp(b - k * time)", ["a", "b"]),
        ("y ~ a * exp(-k * time) + b * (time > 99)", ["b"]),
        ("I(time^2) ~ top * t / (half + t) + c", ["top", "half"]),
    ],
)
def test_parameters_that_the_data_do_not_determine_are_named(formula, names):
    model = und.Nonlinear(formula, bounds={"half": (0, None)} if "half" in names else None)
    with pytest.warns(und.TwoCulturesWarning, match=f"do not determine {' and '.join(names)}:"):
        fit = model.fit(DATA.assign(t=TIME))
    table = fit.coefficients
    assert list(table.index[table["estimate"].isna()]) == names
    assert table.drop(names)["std_error"].notna().all() and fit.intervals().notna().all(axis=None)
    assert fit.derived(names[0])["estimate"].isna().all()
    with pytest.raises(und.FormulaError):
        fit.test(f"{names[0]} = 0")


def test_a_new_row_outside_the_curves_domain_is_named():
    fit = und.Nonlinear("y ~ a + b * log(time)").fit(DATA)
    with pytest.raises(und.DataError, match="undefined at row 2"):
        fit.predict(pd.DataFrame({"time": [1, np.nan, -1]}))


def test_a_parameter_that_runs_off_costs_a_degree_of_freedom_and_a_redundant_one_does_not():
    spike = DATA.assign(y=np.r_[10, np.arange(29) % 2 / 10])
    with pytest.warns(und.TwoCulturesWarning, match="do not determine"):
        assert und.Nonlinear("y ~ a + b * exp(-k * (time - 1))").fit(spike).df == 4
        assert und.Nonlinear("y ~ a * exp(b - k * time)").fit(DATA).df == 3


def test_a_used_column_that_is_clipped_elsewhere_is_remarked():
    fit = und.Nonlinear("y ~ a * exp(-k * time) + tim").fit(DATA)
    assert "resembles the column 'time'" in fit.caveats[-1]


def test_anova_refuses_curves_that_are_not_nested_and_remarks_on_an_irregular_test():
    def fit(curve):
        return und.Nonlinear(f"y ~ {curve}", covariance="model").fit(DATA)

    with pytest.raises(und.DataError, match="not nested"):
        und.anova(fit("a * exp(-k * time)"), fit("c + a / (k + time)"))
    assert "rough guide" in und.anova(und.fit("y ~ 1", DATA), fit("c + a * exp(-k * time)")).notes[-1]


@pytest.mark.parametrize("rate", [0.3, -0.2])
def test_fast_change_in_calendar_years_is_refused_with_an_origin_that_works(rate):
    years = np.arange(1990, 2021)
    rows = pd.DataFrame({"year": years, "y": 5 + np.exp(rate * (years - 2000)) + 0.01 * (-1) ** years})
    with pytest.raises(und.FitError, match=r"year reaches so far from 0 that b .* write \(year - 2000\)"):
        und.Nonlinear("y ~ a + b * exp(k * year)").fit(rows)
    fit = und.Nonlinear("y ~ a + b * exp(k * (year - 2000))").fit(rows)
    np.testing.assert_allclose(fit.parameters, [5, 1, rate], rtol=0.01)


HEIGHTS = pd.DataFrame(
    {"h": np.r_[np.linspace(150, 190, 18), 199.9, 200], "y": np.r_[np.tile([9, 11], 9), 9, 20]}
)


@pytest.mark.parametrize("curve", ["a + b * exp(k * (h - 175))", "a + b * h ** k"])
def test_no_origin_is_advised_where_there_is_one_or_it_would_change_the_curve(curve):
    with pytest.warns(und.TwoCulturesWarning, match="do not determine b and k"):
        und.Nonlinear(f"y ~ {curve}").fit(HEIGHTS)


def test_a_fold_that_runs_off_far_from_the_origin_is_noted_and_does_not_end_the_resampling():
    assert "did not converge" in " ".join(
        str(pred.cross_validate(und.Nonlinear("y ~ a + b * exp(k * h)"), HEIGHTS, pred.KFold(2))).split()
    )


def test_a_rise_in_the_last_of_many_steps_is_refused_with_an_origin_that_works():
    steps = np.arange(1001)
    rows = pd.DataFrame({"t": steps, "y": 5 + np.exp(0.5 * (steps - 1000)) + 0.001 * (-1) ** steps})
    with pytest.raises(und.FitError, match=r"write \(t - 1000\)"):
        und.Nonlinear("y ~ a + b * exp(k * t)").fit(rows)
    fit = und.Nonlinear("y ~ a + b * exp(k * (t - 1000))").fit(rows)
    np.testing.assert_allclose(fit.parameters, [5, 1, 0.5], rtol=0.01)
