"""Real fits against R's survival package. tests/reference/survival.R wrote the values."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import r_data

import prediction as pred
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


@each("scores")
def test_the_brier_score_is_risk_regressions_and_the_concordance_survivals(case):
    data = rows_of(case)
    fit = und.fit(case["formula"].replace(") ~", f", horizon={case['horizon']}) ~"), data[::2])
    risk = pred.evaluate(fit, data[1::2])
    agree(risk.brier_curve(), case["brier"])
    agree(risk.estimate, np.trapezoid([0, *case["brier"]]) / 50)
    agree(risk.score(pred.brier_at(case["horizon"])), case["brier"][-1])
    agree(risk.score("concordance"), case["concordance"])


GBSG = r_data("survival", "gbsg")
EVERYTHING = "Surv(rfstime, status) ~ age + meno + size + grade + nodes + pgr + er + hormon"


@pytest.mark.parametrize(("make", "name"), [(und.Lasso, "lasso"), (und.ElasticNet, "elastic_net")])
def test_the_lasso_is_glmnets(make, name):
    untied = GBSG.assign(rfstime=GBSG.rfstime + np.arange(1, len(GBSG) + 1) / 1000)
    assert_allclose(make(EVERYTHING, penalty=0.02).fit(untied).coefficients["estimate"], R[name], rtol=1e-5)


def test_ridge_is_coxphs():
    fit = und.Ridge(
        "Surv(rfstime, status) ~ age + size + grade + nodes + pgr + strata(meno)", penalty=50
    ).fit(GBSG)
    agree(fit.coefficients["estimate"], R["ridge"]["estimate"])
    agree(fit.coefficients["std_error"], R["ridge"]["std_error"])
    agree(fit.edf, R["ridge"]["edf"])


def test_the_stepwise_search_is_rs():
    fit = und.Stepwise(EVERYTHING).fit(GBSG)
    assert fit.terms == R["stepwise"]["terms"]
    agree(fit.aic, R["stepwise"]["aic"])
