"""Factors kept as codes give the numbers of the full matrix, at the cost of the codes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import understanding as und
from understanding.formula import matrices
from understanding.shrinkage import training


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 900
    frame = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.integers(25, size=n), "h": rng.choice(list("abcde"), n)}
    )
    frame = frame.assign(
        t=1.6e9 + 3e5 * rng.normal(size=n), w=rng.uniform(1, 3, n), site=rng.integers(40, size=n)
    )
    frame.loc[:2, "g"] = [30, 31, 31]
    eta = 0.5 * frame.x + np.sin(frame.g) / 2
    frame["y"], frame["k"] = eta + rng.normal(size=n), rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1)))
    frame["b"], frame["c"] = rng.logistic(size=n) < eta, np.digitize(eta + rng.logistic(size=n), [-1, 1])
    frame.loc[1:2, "b"] = False
    return frame.assign(of_g=frame.g % 3 == 0, nearly=frame.g + 1e-7 * frame.x, district=frame.g // 5)


MODELS = [
    und.Regression("y ~ x + t + C(g) + h", weights="w"),
    und.Regression("y ~ x * h + C(g):x + ns(w, 3):h"),
    und.Regression("y ~ 0 + C(g) + h:C(site % 4)"),
    und.Regression("y ~ x + I(2 * x) + t + I(1.0 * of_g) + C(district) + C(g) + I(g / 7)"),
    und.Regression("y ~ nearly + C(g) + h"),
    und.Regression("y ~ C(g) * h"),
    und.Regression("y ~ x + C(g, Treatment(7)) + C(h, Sum)", covariance="hc3"),
    und.Regression("y ~ x + C(g) + h", groups="site", covariance="hc2"),
    und.Regression("y ~ x + C(g) + h", groups="g", covariance="hc1"),
    und.Regression("b ~ x + t + C(g) + h"),
    und.Regression("b ~ x + C(g) + h", link="probit", covariance="hc1"),
    und.Regression("b ~ x + C(g)", method="firth"),
    und.Regression("k ~ x + C(g) + h + offset(log(w))", "negative_binomial"),
    und.Regression("C(c) ~ x + C(site) + h"),
    und.Regression("C(c) ~ x + C(site) + h", "ordinal", groups="g"),
    und.Ridge("y ~ x + t + C(g) + h", weights="w"),
    und.Ridge("b ~ x + t + C(g) + h", 3.0),
    und.Lasso("b ~ x + t + C(g) + h", 0.01),
    und.Additive("y ~ s(x) + C(g) + h"),
]


def results(model, data):
    fit, new = model.fit(data), data.iloc[3:40].assign(h=lambda rows: rows.h.where(rows.x < 0.5, "new"))
    found = {"coefficients": fit.coefficients, "criteria": [fit.aic, fit.df]}
    found["held out"] = pred.cross_validate(model, data, pred.KFold(3, 1)).table.predicted
    if hasattr(fit, "covariance"):
        found["intervals"] = fit.intervals(new, unseen="average")
    if hasattr(fit, "anova"):
        found["anova"] = fit.anova()
    return fit, found


@pytest.mark.parametrize("large", [4, 1000], ids=["eliminated", "whole"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.label)
def test_codes_give_what_the_full_matrix_gives(model, large, data, monkeypatch):
    plain, expected = results(model, data)
    monkeypatch.setattr(matrices, "CODES_PAY", 0)
    monkeypatch.setattr(matrices, "LARGE_FACTOR", large)
    coded, found = results(model, data)
    assert coded.design.encoding.layout.is_coded and not plain.design.encoding.layout.is_coded
    assert coded.notes == plain.notes
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=2e-5, atol=1e-7, err_msg=name)


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(0), 400_000
    frame = pd.DataFrame({"g": rng.permutation(n) % 100_000, "x": rng.normal(size=n)})
    return frame.assign(y=2 * frame.x + np.sin(frame.g) + rng.normal(size=n))


def test_a_factor_with_100000_levels_costs_its_codes(panel):
    und.fit("y ~ x + C(g)", panel[panel.g < 2000])
    tracemalloc.start()
    fit = und.fit("y ~ x + C(g)", panel, covariance="hc1")
    table, predicted = fit.coefficients, fit.predict(panel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    within = panel[["x", "y"]] - panel.groupby("g")[["x", "y"]].transform("mean")
    slope = within.x @ within.y / (within.x @ within.x)
    residuals = within.y - slope * within.x
    error = np.sqrt(np.sum((within.x * residuals) ** 2) * 400_000 / 299_999) / (within.x @ within.x)
    assert_allclose(table.loc["x", ["estimate", "std_error"]], [slope, error], rtol=1e-8)
    assert_allclose(panel.y - predicted, residuals, atol=1e-8)
    assert peak < 350 * len(panel)


def test_a_large_factor_is_tested_by_refitting_without_it(panel):
    some = panel[panel.g < 3000]
    table, without = und.fit("y ~ x + C(g)", some).anova(), und.fit("y ~ x", some)
    gain = without.deviance - und.fit("y ~ x + C(g)", some).deviance
    assert_allclose(table.loc["C(g)", ["df", "sum_sq"]], [2999, gain], rtol=1e-9)


@pytest.mark.parametrize("response", ["y", "b"])
def test_ridge_eliminates_a_large_factor_too(response, monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"g": rng.integers(320, size=3000), "x": rng.normal(1e4, 1, 3000), "w": rng.uniform(1, 2, 3000)}
    )
    data["y"] = rng.normal(0, 0.7, 320)[data.g] + data.x - 1e4 + rng.normal(size=3000)
    model, data = und.Ridge(f"{response} ~ x + C(g)", weights="w"), data.assign(b=data.y > 0)
    decomposed = model.fit(data)
    given = replace(model, penalty=decomposed.penalty).fit(data)
    expected = (
        given.coefficients,
        given.intervals(),
        pred.cross_validate(given.model, data, pred.KFold(2, 1)).estimate,
    )
    monkeypatch.setattr(training, "_MOST_DECOMPOSED", 100)
    assert model.fit(data).penalty == pytest.approx(decomposed.penalty, rel=1e-3)
    fit = given.model.fit(data)
    assert fit.posterior.root.sparse is not None and fit.edf == pytest.approx(given.edf)
    assert_allclose(fit.coefficients, expected[0], rtol=1e-5, atol=1e-8)
    assert_allclose(fit.intervals(), expected[1], rtol=1e-5, atol=1e-7)
    assert pred.cross_validate(given.model, data, pred.KFold(2, 1)).estimate == pytest.approx(expected[2])


@pytest.mark.parametrize(
    "model",
    [
        und.Lasso("y ~ x + level + h + g"),
        und.Lasso("y ~ 0 + x + g", 0.02),
        und.ElasticNet("y ~ x + level + h + g", 0.01, weights="w"),
        und.Lasso("I(y > 0) ~ x + h + g", 0.004),
    ],
    ids=repr,
)
def test_a_lasso_by_levels_is_that_of_the_full_matrix(model, monkeypatch):
    from understanding.shrinkage import training

    rng = np.random.default_rng(5)
    g = rng.integers(0, 320, 4000)
    data = pd.DataFrame(
        {"g": g.astype(str), "x": rng.normal(1e3, 2, 4000), "h": rng.choice(list("abc"), 4000)}
    )
    data = data.assign(level=np.cos(g), w=rng.uniform(1, 2, 4000))
    data["y"] = (data.x - 1e3) / 4 + data.level + 3 * (g % 20 == 0) + rng.normal(size=4000)
    full = model.fit(data)
    monkeypatch.setattr(training, "_MOST_DECOMPOSED", 100)
    assert training.Training.of(full.design).has_many_levels
    by_levels = replace(model, penalty=full.penalty).fit(data)
    assert by_levels.converged and by_levels.df == pytest.approx(full.df, abs=1e-4)
    assert_allclose(by_levels.predict(), full.predict(), atol=1e-6)
