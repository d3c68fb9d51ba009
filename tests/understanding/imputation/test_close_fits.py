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


def test_crude_fits_decide_their_own_kind_of_errors_once():
    data = _hidden(TABLE.assign(y=X + Z + NOISE * (1 + 1.2 * np.abs(X))))
    fit = und.MultiplyImputed("y ~ x + z", 6).fit(data)
    for formula in ("y ~ x", "y ~ z"):
        alone = [und.fit(formula, fit.completed(k)).robust for k in range(6)]
        expected = "hc3" if alone.count("hc3") > 3 else None
        assert {one.robust for one in fit.model.refit(fit, formula).fits} == {expected}


def test_matching_does_not_take_over_from_a_right_model_by_chance():
    rng = np.random.default_rng(42)
    z, noise, u, v = rng.normal(size=(4, 80))
    x, w = np.exp(1.5 * u), np.exp(1.5 * v) * (rng.random(80) < 0.5)
    data = pd.DataFrame({"y": 0.3 * x + 0.5 * z + 0.3 * x * z + 0.1 * w + noise, "x": x, "z": z, "w": w})
    hidden = data.assign(x=data["x"].mask(rng.random((2, 80))[1] < 0.3))
    fit = und.MultiplyImputed("y ~ x * z + w", 2).fit(hidden)
    assert fit.imputed.loc["x", "method"] == "compatible"
    assert abs(fit.coefficients.loc["x:z", "estimate"] - 0.3) < 0.1


@pytest.mark.parametrize(
    ("absorbed", "options"),
    [("", {"covariance": "hc3"}), ("", {"groups": "g"}), (" + absorb(g)", {"groups": "g"})],
)
def test_robust_joint_tests_are_the_plain_fits_when_the_gaps_lose_nothing(absorbed, options):
    model = (und.Absorbed if absorbed else und.Regression)(f"y ~ ns(x, df=3) + z{absorbed}", **options)
    data = TABLE.assign(y=0.2 * X + Z + NOISE, other=CHANCE)
    fit = und.MultiplyImputed(model, 2, auxiliary=["other"]).fit(_hidden(data, "other"))
    columns = ["statistic", "df_residual", "p_value"]
    assert np.allclose(fit.anova()[columns], model.fit(data).anova()[columns], rtol=1e-6)


@pytest.mark.parametrize("lacking", [["a"], ["total"], ["a", "total"], ["a", "b"]])
def test_a_new_rows_gaps_keep_a_total_equal_to_its_rounded_parts(lacking):
    rng = np.random.default_rng(0)
    a, b, z = rng.lognormal(size=(3, 300))
    rows = pd.DataFrame(
        {"a": a, "b": b, "total": (a + b).round(4), "z": z, "y": a + b + rng.normal(size=300)}
    )
    rows.loc[:20, "z"] = np.nan
    fit = und.MultiplyImputed("y ~ a + b + total + z", 3).fit(rows)
    assert fit.coefficients.estimate.abs().max() > 10
    errors = fit.predict(rows.assign(**dict.fromkeys(lacking, np.nan))) - (a + b)
    assert errors.abs().median() < (a.std() if lacking == ["a", "total"] else 0.3)


def test_contributions_for_a_logged_response_are_on_its_log_scale():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 100))
    rows = pd.DataFrame(
        {"x": x, "z": np.where(x > 1, np.nan, z), "y": np.exp(5 + x + z + rng.normal(0, 0.3, 100))}
    )
    fit, new = und.MultiplyImputed("log(y) ~ x + z", 3).fit(rows), pd.DataFrame({"x": [1.0], "z": [2.0]})
    assert fit.contributions(new).sum(axis=1).item() == pytest.approx(fit.coefficients.estimate @ [1, 1, 2])


def test_contributions_for_a_time_to_an_event_are_log_hazard_ratios():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 100))
    rows = pd.DataFrame(
        {"x": x, "z": np.where(x > 1, np.nan, z), "t": rng.exponential(np.exp(-x - z)), "e": 1}
    )
    fit = und.MultiplyImputed("Surv(t, e) ~ x + z", 2, iterations=2).fit(rows)
    parts = fit.contributions(pd.DataFrame({"x": [0.0, 1.0], "z": 0.0}))
    assert parts["x"].diff().iloc[1] == pytest.approx(fit.coefficients.estimate["x"])
