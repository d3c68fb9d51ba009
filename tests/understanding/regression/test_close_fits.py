"""Fits whose residuals are near rounding, as when a predictor is the response's logarithm in single precision."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

import understanding as und
from understanding.data.dataset import Dataset


@pytest.mark.parametrize(
    ("family", "link", "inverse"),
    [
        ("quasibinomial", "logit", expit),
        ("quasibinomial", "probit", ndtr),
        ("quasibinomial", "cloglog", lambda eta: -np.expm1(-np.exp(eta))),
        ("quasipoisson", "log", lambda eta: np.exp(eta + 6)),
        ("gamma", "log", np.exp),
        ("inverse_gaussian", "log", np.exp),
    ],
)
def test_a_close_fit_has_pearsons_deviance_and_walds_tests(family, link, inverse):
    """Both pairs agree as the dispersion falls to zero."""
    x, z, noise = np.random.default_rng(0).normal(size=(3, 100))
    data = pd.DataFrame({"x": x, "z": z, "y": inverse(x / 2 + 1e-8 * noise)})
    fit = und.fit("y ~ x + z", data, family=family, link=link, covariance="model")
    assert fit.deviance == pytest.approx(fit.pearson_chi2, rel=1e-5, abs=0)
    assert fit.anova("lr").statistic["z"] == pytest.approx(fit.anova("wald").statistic["z"], abs=1e-4)


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_a_close_fit_predicts_a_normal_distribution(family):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    data = pd.DataFrame({"x": x, "y": np.exp(x / 2 + 1e-9 * noise)})
    found = und.fit("y ~ x", data, family=family, covariance="model").distribution(data.head())
    middle, above, below = (found.quantile(ndtr(z)) for z in (0, 1, -2))
    assert ((middle - below) / (above - middle)).to_numpy() == pytest.approx(2, rel=0.01)


def test_a_fit_is_exact_though_large_terms_cancel():
    months = np.arange(156)
    data = pd.DataFrame({"t": months + 1, "year": 2003 + months // 12, "month": months % 12 + 1})
    fit = und.fit(
        "t ~ ns(z, 3) + year + month", data.assign(z=np.cos(months)), family="gamma", link="identity"
    )
    assert [problem.kind for problem in fit.problems] == ["exact"]


def test_the_log_score_of_an_exact_fit_takes_no_shortcut():
    data = pd.DataFrame({"g": list("abc") * 20, "y": [1.0, 2.0, 7.0] * 20, "z": np.cos(np.arange(60))})
    model, folds = und.Regression("y ~ g + z", link="log"), np.arange(60)[None] % 4
    assert model.shortcut(Dataset.of(data), folds) is not None
    assert model.distribution_shortcut(Dataset.of(data), folds, False) is None


@pytest.mark.parametrize("level", [0, 1e7])
def test_least_squares_on_many_rows_keeps_its_digits(level):
    x, noise = np.random.default_rng(0).normal(size=(2, 100_001))
    fit = und.fit("y ~ x", pd.DataFrame({"x": x, "y": (y := level + x + noise)}))
    (_, slope), [squares], *_ = np.linalg.lstsq(np.column_stack([np.ones_like(x), x]), y - level)
    assert (fit.parameters[1], fit.deviance) == pytest.approx((slope, squares), rel=1e-10)
