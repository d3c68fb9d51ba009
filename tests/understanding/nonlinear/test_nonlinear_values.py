"""Nonlinear fits against NIST's certified values, R's nls, and arithmetic."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und

REFERENCE = Path(__file__).parents[2] / "reference"
# The Statistical Reference Datasets of the US National Institute of Standards and Technology, in the public domain.
NIST = json.loads((REFERENCE / "nist_nonlinear.json").read_text())
R = json.loads((REFERENCE / "expert.json").read_text())
PUROMYCIN, DNASE = r_data("datasets", "Puromycin"), r_data("datasets", "DNase")
TREATED = PUROMYCIN[PUROMYCIN.state == "treated"].assign(w=lambda rows: 1 / rows.conc)
RATE, LOGISTIC = "rate ~ Vm * conc / (K + conc)", "density ~ top / (1 + exp((mid - log(conc)) / scale))"


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("start", [0, 1, None])
def test_nist_certified_values(name, start):
    case = NIST[name]
    model = und.Nonlinear(
        case["formula"], None if start is None else case["starts"][start], covariance="model"
    )
    fit = model.fit(pd.DataFrame(case["data"]))
    table = fit.coefficients.loc[list(case["estimate"])]
    assert_allclose(table["estimate"], list(case["estimate"].values()), rtol=1e-9)
    # Lanczos1's residuals are near 1e-13, where the data's own rounding to double precision shows.
    tolerance = 1e-2 if name == "Lanczos1" else 1e-8
    assert_allclose(
        [fit.deviance, *table["std_error"]], [case["rss"], *case["std_error"].values()], rtol=tolerance
    )
    assert fit.converged and not fit.problems


@pytest.mark.parametrize(
    ("case", "formula", "data", "weights"),
    [
        ("plain", RATE, TREATED, None),
        ("by_state", "rate ~ Vm[state] * conc / (K + conc)", PUROMYCIN, None),
        ("weighted", RATE, TREATED, "w"),
        ("dnase", LOGISTIC, DNASE, None),
    ],
)
def test_against_nls(case, formula, data, weights):
    fit, expected = und.Nonlinear(formula, weights=weights, covariance="model").fit(data), R[case]
    for column in ("estimate", "std_error"):
        assert_allclose(fit.coefficients[column], expected[column], rtol=1e-6)
    assert_allclose(
        [fit.sigma, fit.aic, fit.bic], [expected[name] for name in ("sigma", "aic", "bic")], rtol=1e-9
    )
    # R interpolates its profile.
    assert_allclose(fit.confint()[["lower", "upper"]], expected["profile"], rtol=1e-4)


def test_lack_of_fit_and_sandwiches_against_r():
    test = und.Nonlinear(LOGISTIC).fit(DNASE).lack_of_fit
    assert_allclose([test.statistic, test.p_value], list(R["lack_of_fit"].values()), rtol=1e-8)
    for case, groups in {"hc0": None, "clustered_hc0": "Run"}.items():
        fit = und.Nonlinear(LOGISTIC, covariance="hc0", groups=groups).fit(DNASE)
        assert_allclose(fit.coefficients["std_error"], R[case], rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, {"groups": "manufacturer"}, *({"weights": "cyl", "weights_are": k} for k in ("counts", "sampling"))],
)
def test_a_linear_curve_is_the_regression(options):
    mpg = tc.datasets.load("mpg")
    curve = und.Nonlinear("log(hwy) ~ a + b * displ + c * (drv == 'f')", **options).fit(mpg)
    line = und.fit("log(hwy) ~ displ + I(1 * (drv == 'f'))", mpg, **options)
    assert_allclose(curve.coefficients, line.coefficients, rtol=1e-7)
    assert_allclose([curve.aic, curve.r2], [line.aic, line.r2])
    assert_allclose(curve.intervals(mpg[:5]), line.intervals(mpg[:5]))
    assert_allclose(*(fit.intervals(mpg[:5], "observation", method="model") for fit in (curve, line)))
    assert_allclose(*(fit.effects("displ")[["estimate", "lower"]] for fit in (curve, line)), rtol=1e-5)
    assert_allclose(curve.test("b = 0", "c = 0").statistic, line.overall_test.statistic)


def test_a_derived_quantity_has_the_error_of_the_same_parameter():
    derived = und.Nonlinear(LOGISTIC, groups="Run").fit(DNASE).derived("exp(mid) * 1")
    own = und.Nonlinear("density ~ top / (1 + (ed50 / conc)^hill)", groups="Run").fit(DNASE).coefficients
    columns = ["estimate", "std_error", "lower", "upper"]
    assert_allclose(derived[columns].iloc[0], own.loc["ed50", columns], rtol=1e-6)


CURVES = {
    "lo + (hi - lo) / (1 + (x / e)^b)": (lambda x: 1 + 4 / (1 + (x / 3) ** 2.5), 0),
    "a * exp(-exp(-(x - mid) / s))": (lambda x: 5 * np.exp(-np.exp(-(x - 2004) / 1.5)), 2000),
    "a / (1 + exp(b - c * x))": (lambda x: 5 / (1 + np.exp(1905 - x)), 1900),
    "a * (exp(-k * x) - exp(-lambda * x))": (lambda x: 9 * (np.exp(-0.3 * x) - np.exp(-2 * x)), 0),
    "a + b * pmin(x, knot)": (lambda x: 1 + np.minimum(x, 4.2), 0),
    "F * sin(2 * pi * x / T + phase)": (lambda x: 3 * np.sin(2 * np.pi * x / 1.7 + 1), 0),
}


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-7, 1e6), (1e5, 1e-9)])
def test_the_search_finds_a_curve_in_any_units(curve, x_unit, y_unit):
    truth, origin = CURVES[curve]
    x, noise = origin + np.linspace(0, 10, 60), np.random.default_rng(3).normal(0, 0.1, 60)
    fit = und.Nonlinear(f"y ~ {curve}").fit(pd.DataFrame({"x": x * x_unit, "y": (truth(x) + noise) * y_unit}))
    assert not fit.problems and 0.8 < fit.deviance / y_unit**2 / (noise @ noise) <= 1


def test_levels_far_apart_each_get_their_own_curve():
    x = np.geomspace(1e-3, 1e4, 30)
    data = pd.concat(
        pd.DataFrame({"x": x, "g": g, "y": 1 / (1 + (x / e) ** b)})
        for g, e, b in [(1, 0.01, 3), (2, 900, -2)]
    )
    fit = und.Nonlinear("y ~ top / (1 + (x / e[g])^b[g])").fit(data)
    assert_allclose(fit.coefficients["estimate"][["e[1]", "e[2]", "b[1]", "b[2]"]], [0.01, 900, 3, -2])


def test_a_bound_holds_and_ends_the_profile():
    fit = und.Nonlinear(RATE, bounds={"K": (0.08, None)}, covariance="model").fit(TREATED)
    shape = TREATED.conc / (0.08 + TREATED.conc)
    assert_allclose(fit.parameters, [shape @ TREATED.rate / (shape @ shape), 0.08], rtol=1e-12)
    assert [problem.kind for problem in fit.problems] == ["boundary"]
    assert fit.confint().loc["K", "lower"] == 0.08 and np.isnan(fit.coefficients.loc["K", "std_error"])


def test_a_start_in_the_wrong_valley_is_overruled():
    fit = und.Nonlinear(RATE, {"Vm": 1, "K": -0.3}).fit(TREATED)
    assert_allclose(fit.parameters, R["plain"]["estimate"], rtol=1e-6)
    assert "local minimum" in fit.notes[-1]


def test_a_function_of_ones_own_may_take_parameters():
    model = und.Nonlinear(
        "rate ~ saturating(conc, Vm, K)", functions={"saturating": lambda x, a, k: a * x / (k + x)}
    )
    assert_allclose(model.fit(TREATED).parameters, R["plain"]["estimate"], rtol=1e-6)


def test_gaps_are_filled_without_changing_the_curve():
    gaps = DNASE.assign(conc=DNASE.conc.mask(DNASE.index % 9 == 0))
    fit = pred.Imputed(und.Nonlinear(LOGISTIC)).fit(gaps)
    assert fit.n == len(gaps) and list(fit.coefficients.index) == ["top", "mid", "scale"]


def test_the_figure_draws_a_curve_for_each_level():
    fit = und.Nonlinear("rate ~ Vm[state] * conc / (K + conc)").fit(PUROMYCIN)
    lines = {line.get_label(): line.get_xydata()[-1] for line in fit.plot_curve().axes[0].lines}
    *tops, half = R["by_state"]["estimate"]
    assert_allclose(
        [lines["treated"], lines["untreated"]], [[1.1, top * 1.1 / (half + 1.1)] for top in tops], rtol=1e-6
    )


def test_a_dose_of_zero_has_a_limit_and_a_slope():
    grass = r_data("drc", "ryegrass")
    fit = und.Nonlinear("rootl ~ c + (d - c) / (1 + exp(b * (log(conc) - log(e))))").fit(grass)
    assert_allclose(fit.predict(grass[:1]), fit.coefficients.loc["d", "estimate"])
    (c, d, b, e), x = fit.parameters, grass.conc
    slopes = -(d - c) * b / e * (x / e) ** (b - 1) / (1 + (x / e) ** b) ** 2
    assert_allclose(fit.effects("conc")["estimate"], slopes.mean(), rtol=1e-5)


def test_nested_curves_against_rs_anova():
    formulas = ["rate ~ a[state] * conc / (b[state] + conc)", RATE, "rate ~ Vm[state] * conc / (K + conc)"]
    table = und.anova(*(und.Nonlinear(f, covariance="model").fit(PUROMYCIN) for f in formulas))
    assert_allclose(table[list(R["nested"])].T, list(R["nested"].values()), rtol=1e-6)
    free = und.fit("density ~ C(conc)", DNASE, covariance="model")
    lack = und.anova(und.Nonlinear(LOGISTIC, covariance="model").fit(DNASE), free)
    assert_allclose(lack[list(R["lack_of_fit"])].iloc[0], list(R["lack_of_fit"].values()), rtol=1e-8)


@pytest.mark.parametrize("options", [{"groups": "Run"}, {"covariance": "hc1"}, {"covariance": "model"}])
def test_nested_linear_curves_have_the_regressions_test(options):
    lines = [und.fit(f"density ~ {f}", DNASE, **options) for f in ("conc", "conc + log(conc) + sqrt(conc)")]
    curves = [
        und.Nonlinear(f"density ~ {f}", **options).fit(DNASE)
        for f in ("a + b * conc", "p + q * conc + r * log(conc) + s * sqrt(conc)")
    ]
    for pair in (curves, (lines[0], curves[1]), (curves[0], lines[1])):
        assert_allclose(und.anova(*pair), und.anova(*lines), rtol=1e-6)


def test_a_saved_curve_keeps_the_scale_of_its_sampling_weights(tmp_path):
    fit = und.Nonlinear(RATE, weights="w", weights_are="sampling").fit(TREATED)
    saved = tc.load(tc.save(fit, tmp_path / "curve.tcmodel"))
    assert_allclose(*(each.intervals(TREATED, "observation", method="model") for each in (saved, fit)))
