import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import CASES, outside_file, r_data

import understanding as und

GLMS = [
    case
    for case in CASES.values()
    if case["kind"] == "fit" and case["family"] in {"gaussian", "binomial", "poisson", "gamma"}
]


@pytest.mark.parametrize("case", GLMS, ids=lambda case: case["id"])
def test_a_fit_agrees_with_r(case):
    data, expect = r_data(*case["data"]), case["expect"]
    options = {key: case[key] for key in ("family", "link", "weights") if key in case}
    fit = und.fit(case["formula"], data, covariance="model", **options)
    table = fit.coefficients
    assert list(table.index) == list(expect["estimate"])
    for column in ("estimate", "std_error", "p_value"):
        assert_allclose(table[column], list(expect[column].values()), rtol=1e-6)
    assert (fit.n, fit.df_residual, fit.df) == (expect["n"], expect["df_resid"], expect["n_params"])
    is_log = case["formula"].startswith("np.log(mpg)")
    jacobian = -np.log(data["mpg"]).sum() if is_log else 0
    assert_allclose(fit.loglik, expect["loglik"] + jacobian, rtol=1e-9)
    assert_allclose([fit.aic, fit.bic], np.array([expect["aic"], expect["bic"]]) - 2 * jacobian, rtol=1e-9)
    for name in {"deviance", "r2", "adj_r2", "sigma", "null_deviance", "dispersion", "pearson_chi2"} & set(
        expect
    ):
        assert_allclose(getattr(fit, name), expect[name], rtol=1e-7, err_msg=name)
    fitted = expect["fitted"]
    new = data.iloc[fitted["rows"]]
    if case["family"] == "gaussian":
        assert_allclose(fit.overall_test.statistic, expect["f_statistic"], rtol=1e-9)
        assert_allclose(table[["lower", "upper"]], list(expect["conf_int"].values()), rtol=1e-8)
        bounds = np.transpose([fitted["pi_lower"], fitted["pi_upper"]])
        observation = fit.intervals(new, "observation")[["lower", "upper"]]
        assert_allclose(observation, np.exp(bounds) if is_log else bounds, rtol=1e-8)
    if not is_log:
        expected = np.transpose([fitted["mean"], fitted["ci_lower"], fitted["ci_upper"]])
        assert_allclose(fit.intervals(new), expected, rtol=1e-6)
        assert_allclose(fit.predict(new), fitted["mean"], rtol=1e-6)


NIST_DIGITS = dict.fromkeys(["Norris", "Pontius", "NoInt1", "NoInt2", "Longley"], 9)
NIST_DIGITS |= {"Wampler1": 9, "Wampler2": 9, "Wampler3": 9, "Wampler4": 7.5, "Wampler5": 5.5, "Filip": 7}


@pytest.mark.parametrize(("name", "digits"), NIST_DIGITS.items())
def test_nist_certified_values(name, digits):
    certified = json.loads(outside_file("reference/nist_linear.json").read_text())[name]
    fit = und.fit(certified["formula"], pd.DataFrame(certified["data"]))
    assert_allclose(fit.coefficients.estimate, certified["estimate"], rtol=10**-digits)
    assert_allclose(fit.r2, certified["r2"], rtol=10**-digits)
    if certified["sigma"] > 0:
        assert_allclose(fit.coefficients.std_error, certified["std_error"], rtol=10**-digits)
        assert_allclose(fit.sigma, certified["sigma"], rtol=10**-digits)
