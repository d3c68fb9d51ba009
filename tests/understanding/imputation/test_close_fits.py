"""Fits that are nearly exact, nearly separated, or rest on a few rows."""

import numpy as np
import pandas as pd
import pytest
from support import r_data

import understanding as und

X, Z, NOISE, CHANCE = np.random.default_rng(0).normal(size=(4, 200))
TABLE = pd.DataFrame({"x": X, "z": Z, "g": np.arange(200) % 10})


def _hidden(data, name="x", seed=0):
    return data.assign(**{name: data[name].mask(np.random.default_rng(seed).random(len(data)) < 0.3)})


def test_a_nearly_exact_interaction_keeps_its_small_errors():
    data = TABLE.assign(y=X - Z + 0.5 * X * Z + 0.005 * NOISE)
    fit = und.MultiplyImputed("y ~ x * z", 2, iterations=4).fit(_hidden(data))
    assert fit.imputed.loc["x", "method"] == "compatible"
    # With 30% of the rows lost, the errors grow by about 1 / sqrt(0.7).
    assert (fit.coefficients["std_error"] < 2.5 * und.fit("y ~ x * z", data).coefficients["std_error"]).all()


def test_matching_takes_over_where_compatible_draws_miss_hidden_values():
    root = np.random.default_rng(1).poisson(8, 200)
    data, formula = TABLE.assign(x=1.0 * root**2, y=root), "y ~ x + I(x ** 2) + z"
    fit = und.MultiplyImputed(formula, 2, iterations=2).fit(_hidden(data))
    assert fit.imputed.loc["x", "method"] == "matching"
    assert (fit.completed()["x"] == data["x"]).mean() > 0.85


@pytest.mark.parametrize("groups", ["", " + absorb(g)"])
def test_all_imputations_have_one_kind_of_errors(groups):
    formula, data = f"y ~ x + z{groups}", TABLE.assign(y=X + Z + NOISE * (1 + 0.8 * np.abs(X)))
    fit = und.MultiplyImputed(formula, 6).fit(_hidden(data))
    alone = [und.fit(formula, fit.completed(k)).robust for k in range(6)]
    assert set(alone) == {None, "hc3"}
    assert {one.robust for one in fit.fits} == {"hc3" if alone.count("hc3") > 3 else None}


def test_a_count_can_pass_the_largest_that_was_seen():
    counts = 1.0 * np.random.default_rng(3).poisson(2.5, 200)
    counts[0] = 14
    data = TABLE.assign(x=np.r_[np.nan, counts[1:]], y=counts + 0.1 * NOISE)
    assert und.MultiplyImputed("y ~ x + z", 2).fit(data).completed()["x"][0] == 14


def test_a_straight_term_beside_an_interaction_is_matched():
    data = TABLE.assign(y=X + Z + Z * TABLE["g"] / 5 + NOISE)
    fit = und.MultiplyImputed("y ~ x + z * g", 2, iterations=2).fit(_hidden(_hidden(data), "z", 1))
    assert fit.imputed["method"].to_dict() == {"x": "matching", "z": "compatible"}
    assert abs(fit.coefficients.loc["x", "estimate"] - 1) < 0.3


def test_draws_near_separation_keep_the_signs_of_the_effects():
    data, formula = r_data("Ecdat", "Mpyr"), "I(m > 4.538) ~ r * y"
    hidden = data.assign(r=data["r"].mask((data["m"] - 4.538).abs().rank().gt(20) & (data.index % 2 == 0)))
    fit = und.MultiplyImputed(formula, 4, iterations=3).fit(hidden)
    # The rows that were hidden are far from the boundary, so they tell nothing.
    assert np.allclose(fit.parameters, und.fit(formula, data).parameters, rtol=0.3)


def test_imputed_values_alone_do_not_multiply_the_errors_by_one_rows_leverage():
    # One woman's height and weight are swapped, which gives her row a leverage of nearly 1.
    data = r_data("carData", "Davis")[["repht", "height", "weight", "sex"]].dropna()
    model = und.Regression("repht ~ height + I(height ** 2) + weight + sex")
    fit = und.MultiplyImputed(model, 3, method="matching").fit(_hidden(data, "height", 3))
    assert sum(bool(model.fit(fit.completed(k)).robust) for k in range(3)) > 1
    assert (fit.coefficients["std_error"] < 3 * model.fit(data).coefficients["std_error"]).all()
