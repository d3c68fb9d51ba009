"""Functions of the coefficients, against car's deltaMethod."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import eight_rows, r_data

import understanding as und


@pytest.fixture(scope="module")
def cars():
    return r_data("datasets", "mtcars").assign(**{"horse power": lambda d: d["hp"]})


def test_functions_agree_with_car(cars):
    fit = und.fit("mpg ~ wt + I(wt^2) + C(cyl)", cars, covariance="model")
    found = fit.derived(
        {"turn": "-wt/(2*I(wt^2))", "odd": "log(C(cyl)[T.8] / C(cyl)[T.6]) * sqrt(Intercept)"}
    )
    expected = [[5.86410879636, 1.16318432003], [3.36890687339, 2.59531016849]]
    assert_allclose(found.loc[["turn", "odd"], ["estimate", "std_error"]], expected, rtol=1e-8)
    assert "rough guide for turn and odd" in found.notes[-1]


def test_an_exponential_takes_its_interval_from_the_log_scale(cars):
    found = und.fit("am ~ wt + `horse power`", cars).derived("exp(10 * `horse power`)")
    expected = [1.436997634305, 0.254839368426, 1.01508559228, 2.03427397326]
    assert_allclose(found[["estimate", "std_error", "lower", "upper"]].iloc[0], expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"groups": "carb"}])
def test_a_linear_function_is_the_linear_hypothesis(cars, options):
    fit = und.fit("mpg ~ wt * hp", cars, **options)
    found, expected = fit.derived("wt + 100 * wt:hp"), fit.test("wt + 100 * wt:hp").estimates
    assert_allclose(found[list(expected)], expected, rtol=1e-7)
    assert not any("rough" in note for note in found.notes)


def test_a_bayesian_fit_uses_its_draws(cars):
    fit = und.BayesianRidge("mpg ~ wt + hp").fit(cars)
    draws = fit.posterior.draws.coefficients
    expected = np.quantile(draws[:, 1] / draws[:, 2], [0.5, 0.025, 0.975])
    assert_allclose(fit.derived("wt / hp")[["estimate", "lower", "upper"]].iloc[0], expected)


def test_a_function_of_an_aliased_coefficient_is_marked():
    found = und.fit("y ~ x + I(2 * x)", eight_rows()).derived(["x + I(2 * x)", "2 * x"])
    assert found["estimate"].isna().tolist() == [True, False]


@pytest.mark.parametrize("text", ["x / z", "I(x^2)", "x +", "3", "open('f')", "`x y`", "x:w", 3])
def test_anything_but_arithmetic_in_the_coefficients_is_refused(text):
    with pytest.raises(und.FormulaError, match="coefficient"):
        und.fit("y ~ x + w", eight_rows()).derived(text)
