"""Real fits against R's survival package. tests/reference/survival.R wrote the values."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import r_data

import understanding as und

R = json.loads((Path(__file__).parents[2] / "reference" / "survival.json").read_text())
BAND = ["estimate", "std_error", "lower", "upper"]


def each(kind):
    return pytest.mark.parametrize("case", R[kind], ids=lambda case: f"{case['data']} {case['formula']}")


def rows_of(case):
    data = r_data("survival", {"lung": "cancer"}.get(case["data"], case["data"]))
    return data.assign(w=0.5 + np.arange(1, len(data) + 1) % 7 / 4)


def fitted(case, formula=None):
    options = {
        "weights": "w" if case["weighted"] else None,
        "covariance": "hc0" if case["robust"] else "model",
    }
    return und.fit(
        formula or case["formula"], rows_of(case), family=case["family"], groups=case["groups"], **options
    )


def with_horizon(case):
    return case["formula"].replace(") ~", f", horizon={max(case['times'])}) ~")


def agree(found, expected):
    assert_allclose(np.asarray(found, dtype=float), np.array(expected, dtype=float), rtol=1e-6, atol=1e-10)


@each("cox")
def test_cox_with_its_curves_and_its_test_of_proportional_hazards(case):
    fit = fitted(case)
    agree(fit.coefficients["estimate"], case["estimate"])
    agree(fit.coefficients["std_error"], case["std_error"])
    agree([fit.loglik, fit.aic, fit.bic], [case["loglik"], case["aic"], case["bic"]])
    agree(fit.concordance, case["concordance"])
    agree(fit.residuals.head(5), case["martingale"])
    tests = fit.checks().loc[
        [*(f"proportional_hazards[{term}]" for term in fit.terms), "proportional_hazards"]
    ]
    agree(tests["statistic"], case["zph"])
    agree(tests["df"], case["zph_df"])
    bands = fit.survival_intervals(rows_of(case).iloc[case["rows"]], case["times"])
    for column in BAND:
        agree(bands[column], np.ravel([curve[column] for curve in case["curves"]]))


@each("parametric")
def test_parametric_models_are_survregs(case):
    fit, row = fitted(case, with_horizon(case)), rows_of(case).iloc[[case["row"]]]
    agree(fit.coefficients["estimate"], case["estimate"])
    agree(fit.coefficients["std_error"], case["std_error"])
    agree([fit.loglik, fit.aic], [case["loglik"], case["aic"]])
    agree(fit.survival(row, case["times"]).iloc[0], case["survival"])
    agree(fit.predict(row), [case["mean"]])


@each("kaplan_meier")
def test_kaplan_meier_and_the_log_rank_test(case):
    found = und.kaplan_meier(with_horizon(case), rows_of(case))
    at = found.at(case["times"])
    for column in BAND:
        agree(at[column], case[column])
    for column, name in {
        "median": "median",
        "lower": "median_lower",
        "upper": "median_upper",
        "mean": "mean",
    }.items():
        agree(found.table[column], case[name])
    if case["log_rank"] is not None:
        agree(found.log_rank.statistic, case["log_rank"])
        assert at["at_risk"].tolist() == case["at_risk"]
