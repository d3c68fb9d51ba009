import numpy as np
import pandas as pd
import pytest

import understanding as und
from understanding.dispatch import model_for

ROWS = 300
COUNTS = {"family": "poisson"}
# The formula, the model's options, and a response that the linear predictor all but gives.
CLOSE = {
    "counts": ("y", COUNTS, lambda eta, rng: rng.poisson(np.exp(eta + 8))),
    "counts, extra zeros": (
        "y",
        COUNTS | {"zero_inflation": "~ 1"},
        lambda eta, rng: rng.poisson(np.exp(eta + 8)) * (rng.random(ROWS) > 0.2),
    ),
    "amounts": ("y", {"family": "gamma", "link": "log"}, lambda eta, rng: rng.gamma(1e4, np.exp(eta))),
    "linear": ("y", {}, lambda eta, rng: rng.normal(eta, 0.002)),
    "logged": ("log(y)", {}, lambda eta, rng: rng.lognormal(eta, 0.002)),
}


@pytest.mark.parametrize(
    ("kind", "gaps"), [*((kind, "y") for kind in CLOSE), ("linear", "yx"), ("counts, extra zeros", "x")]
)
def test_a_closely_fitted_response_keeps_the_precision_of_the_complete_rows(kind, gaps):
    rng, (left, options, response) = np.random.default_rng(11), CLOSE[kind]
    rows = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x", "z", "other"])
    rows["y"] = response(rows.x / 2 - rows.z / 2, rng)
    rows = rows.assign(**{name: rows[name].mask(rng.logistic(size=ROWS) < -rows.z - 1.2) for name in gaps})
    model = model_for(f"{left} ~ x + z", **options)
    pooled = und.MultiplyImputed(model, 3, auxiliary=["other"], iterations=4).fit(rows)
    estimate, error = pooled.coefficients[["estimate", "std_error"]].iloc[2]
    assert pooled.n == ROWS and error < 2 * model.fit(rows).coefficients.std_error.iloc[2]
    assert abs(estimate + 0.5) < 3.5 * error
    assert "counts" not in kind or not (pooled.completed().y % 1).any()


def test_a_missing_number_of_successes_drops_its_row():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=50), "other": rng.normal(size=50), "y": rng.binomial(9, 0.5, 50)}
    )
    rows["y"] = rows.y.mask(rows.index < 10)
    assert und.MultiplyImputed("cbind(y, 9 - y) ~ x", auxiliary=["other"]).fit(rows).n == 40


def test_a_straight_model_of_amounts_that_multiply_is_imputed_on_the_log_scale():
    rng = np.random.default_rng(11)
    x, z = rng.lognormal(size=1000), rng.normal(size=1000)
    rows = pd.DataFrame({"x": x, "z": z, "y": x * rng.lognormal(z / 4, 0.1)})
    hidden = rows.assign(x=rows.x.mask(rng.logistic(size=1000) < 3 * rows.y.rank(pct=True) - 2.5))
    pooled = und.MultiplyImputed("y ~ x + z", 2, method="compatible", iterations=4).fit(hidden)
    # The true value and the drawn one each have an error of 0.1.
    assert np.log(pooled.completed().x / x)[hidden.x.isna()].std() == pytest.approx(0.1 * 2**0.5, rel=0.15)


def test_overdispersed_counts_with_extra_zeros_do_not_stretch_the_imputed_values():
    rng = np.random.default_rng(11)
    x = rng.normal(size=1000)
    y = rng.poisson(np.exp(x / 2 + 3) * rng.gamma(2, 0.5, 1000)) * (rng.random(1000) > 0.2)
    rows = pd.DataFrame({"x": np.where(gaps := rng.random(1000) < 0.3, np.nan, x), "y": y})
    model = model_for("y ~ x", family="poisson", zero_inflation="~ 1")
    fit = und.MultiplyImputed(model, 2, method="compatible", iterations=3).fit(rows)
    assert fit.completed().x[gaps].std() == pytest.approx(1, abs=0.12)


def test_censoring_that_depends_on_the_missing_value_leaves_the_hazard_ratio():
    rng = np.random.default_rng(20)
    x = rng.normal(size=10_000)
    life, end = rng.exponential(np.exp([-x, 2 * x]))
    rows = pd.DataFrame({"x": x, "t": np.minimum(life, end), "e": 1 * (life < end)})
    rows["x"] = rows.x.mask(rng.random(10_000) < 0.4)
    fit = und.MultiplyImputed("Surv(t, e) ~ x", 2, iterations=6).fit(rows)
    assert fit.coefficients.estimate["x"] == pytest.approx(1, abs=0.05)


def test_missing_counts_under_a_poisson_hurdle_are_as_overdispersed_as_those_seen():
    rng = np.random.default_rng(11)
    rows, gaps = pd.DataFrame(rng.normal(size=(600, 2)), columns=["x", "other"]), rng.random(600) < 0.5
    means = np.exp(rows.x / 2 + 5)
    y = rng.poisson(means * rng.gamma(4, 1 / 4, 600)) * (rng.random(600) > 0.2)
    model = und.MultiplyImputed(model_for("y ~ x", family="poisson", hurdle="~ 1"), 2, auxiliary=["other"])
    ratios = (model.fit(rows.assign(y=np.where(gaps, np.nan, y))).completed().y / means)[gaps]
    assert ratios[ratios > 0].std() == pytest.approx(4**-0.5, rel=0.2)


def test_an_offset_of_the_hazard_is_not_taken_for_one_of_censoring():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 2000))
    known = 2 * (x + noise)
    life, end = rng.exponential(np.exp([-x / 2 - known, 0 * x]))
    rows = pd.DataFrame({"x": x, "known": known, "t": np.minimum(life, end), "e": 1 * (life < end)})
    rows["x"] = rows.x.mask(rng.random(2000) < 0.5)
    fit = und.MultiplyImputed("Surv(t, e) ~ x + offset(known)", 2, iterations=4).fit(rows)
    assert fit.coefficients.estimate["x"] == pytest.approx(0.5, abs=0.1)


def test_missing_responses_beside_a_dispersion_part_keep_their_skewed_errors():
    rng = np.random.default_rng(0)
    rows, gaps = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["x", "other"]), rng.random(1000) < 0.5
    scales = np.exp(rows.other / 2)
    y = rows.x + scales * (rng.exponential(size=1000) - 1)
    model = und.MultiplyImputed(model_for("y ~ x", dispersion="~ other"), 2, auxiliary=["other"])
    errors = ((model.fit(rows.assign(y=y.mask(gaps))).completed().y - rows.x) / scales)[gaps]
    # Those of an exponential distribution.
    assert errors.quantile([0.05, 0.5]).tolist() == pytest.approx(-np.log([0.95, 0.5]) - 1, abs=0.15)


def test_missing_counts_with_nothing_to_predict_them_keep_their_mean():
    rows = pd.DataFrame({"y": np.resize([1, 2, 6, np.nan], 200), "other": 1.0})
    fit = und.MultiplyImputed(model_for("y ~ 1", family="poisson"), 3, auxiliary=["other"]).fit(rows)
    assert fit.coefficients.estimate.item() == pytest.approx(np.log(3), abs=0.05)
