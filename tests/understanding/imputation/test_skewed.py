import numpy as np
import pandas as pd
import pytest

import understanding as und


def lognormal(slope, interaction=0.0):
    """The larger the response, the more often x is missing."""
    rng = np.random.default_rng(0)
    z, noise, error = rng.normal(size=(3, 4000))
    x = np.exp(0.35 * z + 0.6 * noise)
    y = slope * x - z / 2 + interaction * x * z + error
    is_missing = rng.logistic(size=4000) < (y - y.mean()) / y.std() - 1
    return pd.DataFrame({"x": np.where(is_missing, np.nan, x), "z": z, "y": y})


@pytest.mark.parametrize(("slope", "method"), [(0.05, "matching"), (2, "compatible")])
def test_a_skewed_number_is_matched_only_if_its_effect_is_weak(slope, method):
    fit = und.MultiplyImputed("y ~ x + z", 3).fit(lognormal(slope))
    assert fit.imputed.method["x"] == method
    assert fit.coefficients.estimate["x"] == pytest.approx(slope, abs=0.1)


def test_matched_first_values_do_not_hold_an_interaction_back():
    fit = und.MultiplyImputed("y ~ x * z", 3, method="compatible", iterations=4).fit(lognormal(0.7, 2.0))
    assert fit.coefficients.estimate["x:z"] == pytest.approx(2, abs=0.08)


@pytest.mark.parametrize("gaps", ["x", "xz"])
def test_a_sum_of_another_predictor_and_a_skewed_error_keeps_its_slope(gaps):
    rng = np.random.default_rng(0)
    z, error = rng.normal(size=(2, 3000))
    x = 2 * z + 4 * (rng.random(3000) < 0.1) + rng.exponential(0.3, 3000)
    rows = pd.DataFrame({"x": x, "z": z, "y": x - 2 * z + error})
    for name in gaps:
        rows.loc[rng.logistic(size=3000) < rows.y / rows.y.std() - 1.5, name] = np.nan
    fit = und.MultiplyImputed("y ~ x + z", 2).fit(rows)
    assert fit.coefficients.estimate["x"] == pytest.approx(1, abs=0.04)
    # Between its two peaks, the error lies in under 1% of the rows.
    table = fit.completed(0)[rows.isna().any(axis=1)]
    assert (table.x - 2 * table.z).between(1.8, 3.7).mean() < 0.03 * len(gaps)
