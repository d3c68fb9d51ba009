"""Inputs on which the libraries below us give a wrong number. Expected values are R's, or arithmetic."""

import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import eight_rows

import understanding as und

D = eight_rows()
DN = D.assign(x=D.x.where(D.index != 2))
LINE = [0.571429, 1.261905]
LOGIT = [-2.673380, 0.594084]


def close(actual, expected, tolerance=2e-6):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def estimates(formula, data=D, **options):
    return und.fit(formula, data, **options).coefficients.estimate.to_numpy()


@pytest.mark.parametrize(
    "b",
    [
        D.b,
        D.b == 1,
        D.b.astype(float),
        D.b.map({0: "no", 1: "yes"}),
        D.b.astype("boolean"),
        pd.Categorical(D.b, [1, 0]),
    ],
)
def test_every_spelling_of_a_binary_response_models_the_same_event(b):
    close(estimates("b ~ x", D.assign(b=b)), LOGIT)


def test_the_event_can_be_chosen_and_is_printed():
    fit = und.fit("b ~ x", D.assign(b=D.b.map({0: "no", 1: "yes"})), event="no")
    close(-fit.coefficients.estimate, LOGIT)
    assert "event: no" in str(fit)
    close(estimates("b ~ x", D.assign(b=D.b + 1), event=2), LOGIT)


def test_fits_share_no_state():
    first = und.fit("k + I(n - k) ~ x", D)
    und.fit("k + I(2 * n - k) ~ x", D)
    close([first.aic, und.fit("b ~ x", D).aic], [28.154, 12.450], 1e-4)


@pytest.mark.parametrize(
    ("formula", "weights"), [("k + I(n - k) ~ x", None), ("cbind(k, n - k) ~ x", None), ("k / n ~ x", "n")]
)
def test_both_forms_of_grouped_binomial_data_agree_with_r(formula, weights):
    fit = und.fit(formula, D, family="binomial", weights=weights)
    close(fit.coefficients.estimate, [-2.011391, 0.441161])
    close([fit.loglik, fit.aic], [-12.0772, 28.154], 1e-4)
    quasi = und.fit(formula, D, family="quasibinomial", weights=weights)
    close([quasi.dispersion, quasi.coefficients.std_error["x"]], [1.17224, 0.154373], 1e-5)
    assert np.isnan(quasi.aic)


def test_a_row_without_trials_is_dropped_and_counted():
    fit = und.fit("k + I(n - k) ~ x", D.assign(n=D.n.where(D.index != 1, 0)))
    close(fit.coefficients.estimate, [-1.418173, 0.349283])
    assert fit.n == 7
    assert "no trials" in fit.notes[0]
    assert "successes + failures" in str(fit)


@pytest.mark.parametrize(
    ("formula", "family", "where"),
    [
        ("I(b + 1) ~ x", "binomial", "2 at row 2"),
        ("I(k - 1) ~ x", "poisson", "-1 at row 1"),
        ("k ~ x", "gamma", "0 at row 1"),
        ("I(y / 2) ~ x", "poisson", "1.5 at row 1"),
        ("I(k / n) ~ x", "binomial", "0.2 at row 0"),
    ],
)
def test_a_response_outside_the_support_is_refused(formula, family, where):
    with pytest.raises(und.DataError, match=where):
        und.fit(formula, D, family=family)


def test_quasi_separation_hides_only_the_infinite_estimate():
    fit = und.fit("b ~ g", D.assign(b=[0, 0, 1, 0, 1, 1, 1, 1]))
    # Level a has 2 events in 3 and level b has 1 in 3.
    close(fit.coefficients.estimate, [np.log(2), -2 * np.log(2), np.nan])
    close(fit.coefficients.std_error, [np.sqrt(1.5), np.sqrt(3), np.nan])
    assert "Separation" in fit.notes[0]
    assert "g[T.c]" in fit.notes[0]
    close(fit.predict(D)[-2:], [2.5 / 3, 2.5 / 3])
    assert fit.intervals(D).lower.isna().tolist() == [False] * 6 + [True] * 2


def test_separation_of_counts_and_complete_separation():
    counts = und.fit("k ~ g", D.assign(k=[1, 0, 3, 2, 6, 4, 0, 0]), family="poisson")
    close(counts.coefficients.estimate, [np.log(10 / 3), np.log(6 / 10), np.nan])
    complete = und.fit("I(x > 4) ~ x", D)
    assert complete.coefficients[["estimate", "std_error"]].isna().all(axis=None)
    assert "8 of 8 rows" in str(complete)


def test_t_is_used_where_the_dispersion_is_estimated():
    close(und.fit("y ~ x", D).coefficients.p_value["x"], 0.000486)
    close(und.fit("y ~ x", D, family="gamma").coefficients.p_value["x"], 0.000520)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [-11.6496, 29.2993, 29.5376]),
        ({"link": "log"}, [-12.5861, 31.1722, 31.4105]),
        ({"family": "gamma"}, [-11.5645, 29.1290, 29.3674]),
    ],
)
def test_criteria_count_the_dispersion(options, expected):
    fit = und.fit("y ~ x", D, **options)
    close([fit.loglik, fit.aic, fit.bic], expected, 1e-5)


def test_the_null_model_is_rs():
    close([und.fit("y ~ 1", D).loglik, und.fit("y ~ x", D).r2], [-20.330, 0.885840], 1e-4)
    close(und.fit("k ~ 0 + x", D, family="poisson").null_deviance, 60.749, 1e-5)


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="covtype"):
        und.fit("y ~ x", D, covtype="hc3")


def test_columns_follow_the_formula():
    assert list(und.fit("y ~ x + g", D).coefficients.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


def test_predictions_keep_the_offset():
    close(und.fit("k ~ x + offset(log(n))", D, family="poisson").predict(D.tail(2)), [7.324812, 8.901130])


def test_weights_travel_with_their_rows_and_are_precisions():
    fit = und.fit("y ~ x", D.iloc[::-1], weights="w")
    close(fit.coefficients.estimate, [0.345481, 1.274052])
    close([fit.coefficients.std_error["x"], fit.df_residual], [0.189930, 6])
    close(und.fit("y ~ x", D.assign(w=D.w / 16), weights="w").coefficients.std_error["x"], 0.189930)
    close(estimates("k ~ x", family="poisson", weights="w"), [-0.244514, 0.298489])
    with pytest.raises(und.OptionError, match="column's name"):
        und.fit("y ~ x", D, weights=D.w)


def test_a_zero_weight_is_no_observation():
    fit = und.fit("y ~ x", D.assign(w=D.w.where(D.index != 2, 0)), weights="w")
    close([fit.df_residual, fit.coefficients.std_error["x"], fit.aic], [5, 0.209593, 27.8247])


def test_a_caret_is_a_power_inside_a_call_and_a_bare_power_is_refused():
    close(estimates("y ~ x + I(x^2)"), [0.75, 1.154762, 0.011905])
    for formula in ("y ~ x + x^2", "y ~ x + x**2", "y ~ (x)^2"):
        with pytest.raises(und.FormulaError, match=r"I\(x\*\*2\)"):
            und.fit(formula, D)
    assert und.fit("y ~ (x + w + k)^2", D).terms == ["x", "w", "k", "x:w", "x:k", "w:k"]


def test_small_integers_do_not_overflow():
    close(estimates("y ~ I(x**2)", D.assign(x=(D.x * 10).astype("int8")))[1], 0.001342, 1e-6)


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(x > x.median())", "I(x - np.mean(x))"])
def test_expressions_cannot_see_other_rows(term):
    with pytest.raises(und.FormulaError, match=r"center\(x\)"):
        und.fit(f"y ~ {term}", D)
    close(und.fit("y ~ center(x)", D).predict(D.tail(2)), [9.404762, 10.666667])


def test_missing_rows_go_before_any_transform():
    close(estimates("y ~ scale(x)", DN), [6.428571, 3.306517])
    close(estimates("y ~ I(x > 4)", DN), [3, 6])
    close([estimates("y ~ scale(x)")[1], estimates("y ~ standardize(x)")[1]], [3.091023, 2.891387])
    for term in ("center(x)", "bs(x, df=4)", "cr(x, df=3)"):
        assert und.fit(f"y ~ {term}", DN).n == 7
    assert "1 missing x" in und.fit("y ~ x", DN).notes[0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("np.log(k) ~ x", r"np.log\(k\) is infinite at row 1"),
        ("y ~ log(k)", r"log\(k\) is infinite at row 1"),
        ("y ~ log(x - 2.5)", r"undefined at row 0 \(and 1 more row\)"),
        ("y ~ I(log(x - 2.5) > 0)", "not numbers"),
    ],
)
def test_values_that_are_not_finite_are_named(formula, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        und.fit(formula, D)


def test_splines_extrapolate_as_in_r():
    nine = pd.DataFrame({"x": [9]})
    close(und.fit("y ~ bs(x, df=4)", D).predict(nine), 7.933117)
    for term in ("ns(x, df=2)", 'cr(x, df=2, constraints="center")', "cr(x, df=3)"):
        close(und.fit(f"y ~ {term}", D).predict(nine), 12.14413)


def test_the_callers_variables_are_out_of_reach():
    w = np.array([100.0, 100.0])  # noqa: F841
    fit = und.fit("y ~ x + w", D)
    with pytest.raises(und.DataError, match="no column 'w'"):
        fit.predict(D.tail(2).drop(columns="w"))
    close(fit.predict(D.tail(2)), [9.682, 10.123], 1e-4)


@pytest.mark.parametrize(
    "name", ["a b", "1a", "class", "a.b", "x-w", "C", "np", "µ", 'say "hi"', "a~b^c", "nan", 7, "pi"]
)
def test_any_column_name(name):
    data = D.rename(columns={"x": name})
    close(estimates(f"y ~ `{name}`", data), LINE)
    close(estimates("y ~ .", data[["y", name]]), LINE)
    assert len(estimates(f"y ~ log(`{name}`) + C(g)", data)) == 4


def test_names_that_r_needs_no_backticks_for():
    close(estimates("class ~ a.b", D.rename(columns={"x": "a.b", "y": "class"})), LINE)
    with pytest.raises(und.FormulaError, match="`x-w`"):
        und.fit("y ~ x-w", D.assign(**{"x-w": D.x - D.w}))
    with pytest.raises(und.FormulaError, match=r"I\(\.\.\. - w\)"):
        und.fit("y ~ x - w", D)


def test_unused_levels_are_dropped():
    close(estimates("y ~ g", D.assign(g=pd.Categorical(D.g, ["z", "a", "b", "c"]))), [5, -0.333333, 5.5])
    close(estimates("y ~ g", D.assign(y=D.y.where(D.g != "a"))), [4.666667, 5.833333])
    fit = und.fit("y ~ g * C(b)", D)
    assert fit.df_residual == 4
    assert "Aliased" in fit.notes[0]


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_an_unseen_level_is_an_error_or_the_average(dtype):
    data = D.astype({"g": dtype})
    fit = und.fit("y ~ g", data.head(5))
    with pytest.raises(und.DataError, match=r"'c', at row 6.*unseen=\"average\""):
        fit.predict(data.tail(2))
    close(fit.predict(data.tail(2), unseen="average"), [D.y.head(5).mean()] * 2)
    close(und.fit("y ~ g", data).predict(pd.DataFrame({"g": pd.Categorical(["c", "b"])})), [10.5, 14 / 3])


def test_an_aliased_column_is_nan_and_named():
    fit = und.fit("y ~ x + z", D.assign(z=2 * D.x))
    close(fit.coefficients.estimate, [*LINE, np.nan])
    assert fit.notes == (
        "Aliased with earlier columns, so not estimated: z. Any effect of that is included in x.",
    )
    close(fit.predict(D.assign(z=2 * D.x)), LINE[0] + LINE[1] * D.x)
    with pytest.warns(und.TwoCulturesWarning, match="do not determine"):
        fit.predict(D.assign(z=0))


def test_large_values_are_not_low_rank():
    data = D.assign(t=1.6e12 + D.x * 8.64e7, year=2000 + D.x)
    close([und.fit("y ~ t", data).r2, estimates("y ~ t", data)[1] * 1e8], [0.885840, 1.460538])
    close(und.fit("k ~ t", data, family="poisson").deviance, 6.262763)
    close(und.fit("y ~ year + I(year**2) + I(year**3)", data).deviance, 8.21645)
    close(estimates("y ~ I(x * 1e6) + b")[2], 1.915254)


DAYS = pd.to_timedelta(D.x, unit="D")
DATES = pd.Timestamp("1970-01-01") + DAYS


@pytest.mark.parametrize(
    "x",
    [
        D.x.astype(object),
        D.x.map(decimal.Decimal),
        DAYS,
        DATES,
        DATES.astype("datetime64[s]"),
        DATES.dt.date,
        DATES.dt.tz_localize("UTC"),
        DATES.dt.to_period("D"),
        DATES.astype(pd.ArrowDtype(pa.timestamp("ms"))),
        DATES.dt.date.astype(pd.ArrowDtype(pa.date32())),
        DAYS.astype(pd.ArrowDtype(pa.duration("s"))),
        D.x.map(decimal.Decimal).astype(pd.ArrowDtype(pa.decimal128(5, 2))),
        D.x.astype(pd.SparseDtype(float)),
        *(
            D.x.astype(dtype)
            for dtype in ("Int64", "UInt8", "Float32", "float16", "int64[pyarrow]", "double[pyarrow]")
        ),
    ],
    ids=lambda x: str(x.dtype),
)
def test_numbers_and_dates_in_any_dtype(x):
    close(estimates("y ~ x", D.assign(x=x)), LINE)
    close(estimates("y ~ x", D.assign(x=x.where(D.index != 2))), [0.347826, 1.289855])


@pytest.mark.parametrize(
    "dtype",
    [
        object,
        "string",
        "string[python]",
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())),
    ],
    ids=str,
)
def test_text_in_any_dtype(dtype):
    close(estimates("y ~ g", D.astype({"g": dtype})), [5, -0.333333, 5.5])
    assert und.fit("y ~ g", D.assign(g=D.g.where(D.index != 2)).astype({"g": dtype})).n == 7


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_converted_frames_give_the_same_fit(backend):
    data = DN.assign(flag=D.b == 1)
    plain, converted = (
        und.fit("y ~ x + C(w) + flag", d) for d in (data, data.convert_dtypes(dtype_backend=backend))
    )
    pd.testing.assert_frame_equal(plain.coefficients, converted.coefficients)
    assert "C(w)[T.2]" in plain.coefficients.index


def test_rows_stay_in_step_under_any_index():
    for index in ([0, 1, 2, 3] * 2, pd.MultiIndex.from_product([["a", "b"], range(4)])):
        data = DN.set_axis(index)
        fit = und.fit("y ~ x", data)
        for result in (fit.predict(data), fit.intervals(data).estimate):
            assert result.index.equals(data.index)
            close(result, 0.347826 + 1.289855 * data.x)


def test_a_fit_pickled_here_predicts_in_another_process(tmp_path):
    data = D.assign(secret="do not save")
    fit = und.fit("log(y) ~ ns(x, 2) + C(g, Sum) + cr(w, df=2, constraints='center')", data)
    (tmp_path / "fit").write_bytes(pickle.dumps((fit, D)))
    script = "import pickle; fit, new = pickle.load(open('fit', 'rb')); print(*fit.predict(new))"
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    close(np.array(output.stdout.split(), dtype=float), fit.predict(D), 1e-12)
    assert b"do not save" not in (tmp_path / "fit").read_bytes()
