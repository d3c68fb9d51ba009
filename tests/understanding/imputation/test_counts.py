import numpy as np
import pandas as pd
import pytest

import understanding as und


@pytest.mark.parametrize(("left", "family"), [("y", "poisson"), ("cbind(y, f)", "binomial")])
def test_large_counts_lose_no_precision_by_matching(left, family):
    """Such a count all but gives the missing value, so the pooled fit is about as precise as the complete rows'."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(240, 2)), columns=["x", "z"])
    rate = np.exp(rows.x / 2 + rows.z / 3 - 2)
    rows["y"] = rng.poisson(1e6 * rate) if family == "poisson" else rng.binomial(10**6, rate / (1 + rate))
    rows = rows.assign(f=10**6 - rows.y, x=rows.x.mask(rng.random(240) < 0.25))
    complete = und.fit(f"{left} ~ x + z", rows, family=family)
    pooled = und.MultiplyImputed(complete.model, method="matching").fit(rows).coefficients.loc["x"]
    assert pooled.std_error < 1.5 * complete.coefficients.std_error["x"]
    assert abs(pooled.estimate - 0.5) < 3 * pooled.std_error


def test_groups_of_very_different_counts_lose_no_precision_by_default():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200), "g": np.arange(200) % 8})
    rows["y"] = rng.poisson(np.exp(rows.x / 2 + 1.5 * rows.g))
    rows["x"] = rows.x.mask(rng.random(200) < 0.25)
    complete = und.fit("y ~ x + (1 | g)", rows, family="poisson")
    pooled = und.MultiplyImputed(complete.model, 2, iterations=4).fit(rows).coefficients.loc["x"]
    assert pooled.std_error < 1.5 * complete.coefficients.std_error["x"]
    assert abs(pooled.estimate - 0.5) < 3 * pooled.std_error


@pytest.mark.parametrize("kind", ["trials", "exposure"])
def test_large_counts_are_recognised_in_a_weighted_ratio(kind):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=300), "n": 20_000})
    rate = np.exp(rows.x / 2 - 1)
    events = rng.binomial(rows.n, rate / (1 + rate)) if kind == "trials" else rng.poisson(rows.n * rate)
    rows = rows.assign(y=events / rows.n, x=rows.x.mask(rng.logistic(size=300) < rows.x - 1))
    complete = und.fit("y ~ x", rows, family="binomial" if kind == "trials" else "poisson", weights="n")
    pooled = und.MultiplyImputed(complete.model, 3).fit(rows).coefficients.loc["x"]
    assert pooled.std_error < 1.5 * complete.coefficients.std_error["x"]
    assert abs(pooled.estimate - 0.5) < 3 * pooled.std_error


def test_small_counts_with_extra_zeros_keep_their_slope():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = rng.poisson(np.exp(x / 2 + 1.5)) * (rng.random(3000) > 0.2)
    rows = pd.DataFrame({"x": np.where(rng.logistic(size=3000) < y / y.std() - 2, np.nan, x), "y": y})
    model = und.fit("y ~ x", rows, family="poisson", zero_inflation="~ 1").model
    fit = und.MultiplyImputed(model, 2, iterations=5).fit(rows)
    assert fit.coefficients.estimate.iloc[1] == pytest.approx(0.5, abs=0.03)
    assert fit.imputed.method["x"] == "compatible"


def test_large_overdispersed_counts_leave_a_value_as_uncertain_as_it_is():
    """The log count is x plus an error of 0.2, whatever the count's size, and a drawn value has that error again."""
    rng = np.random.default_rng(12)
    x, gaps = rng.normal(size=1000), rng.random(1000) < 0.4
    y = rng.poisson(np.exp(x + 8) * rng.gamma(25, 1 / 25, 1000))
    model = und.MultiplyImputed(
        und.Regression("y ~ x", family="poisson"), 2, method="compatible", iterations=4
    )
    errors = model.fit(pd.DataFrame({"x": np.where(gaps, np.nan, x), "y": y})).completed().x - x
    spreads = [errors[gaps & side].std() for side in (x < -0.5, x > 0.5)]
    assert spreads == pytest.approx([0.2 * 2**0.5] * 2, rel=0.2)
