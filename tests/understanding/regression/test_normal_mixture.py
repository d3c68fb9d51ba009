"""Against a brute-force integral over the linear predictor."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import understanding as und
from understanding.distributions.estimated import with_estimation_error
from understanding.distributions.families import FAMILIES

SCORES = np.linspace(-9, 9, 20_001)[:, None]
SHARES = special.softmax(-(SCORES[:, 0] ** 2) / 2)


@pytest.mark.parametrize(
    ("name", "link", "mean", "spread", "dispersion", "law"),
    [
        ("poisson", "log", 30.0, 0.6, 1, lambda eta: stats.poisson(np.exp(eta))),
        ("poisson", "log", 1e5, 0.3, 1, lambda eta: stats.poisson(np.exp(eta))),
        ("poisson", "identity", 1e5, 3e3, 1, stats.poisson),
        ("binomial", "logit", 0.2, 0.5, 1e-4, lambda eta: stats.binom(10_000, special.expit(eta))),
        ("gamma", "inverse", 2.0, 0.04, 1e-4, lambda eta: stats.gamma(1e4, scale=1e-4 / eta)),
    ],
)
def test_values_that_are_more_precise_than_their_predictor(name, link, mean, spread, dispersion, law):
    family = FAMILIES[name].using(link)
    found = with_estimation_error(family, *np.tile([[mean], [spread], [dispersion]], 4), 1e12)
    y = found.quantile(shares := np.array([0.025, 0.3, 0.8, 0.975]))
    exact = law(family.link.forward(np.array(mean)) + spread * SCORES)
    own = np.rint(y / dispersion) if family.discrete else y
    assert_allclose(found.cdf(y), SHARES @ exact.cdf(own), atol=2e-4)
    assert_allclose(found.cdf(y), shares, atol=0.02 if mean == 30 else 1e-3)
    density = exact.pmf(own) if family.discrete else exact.pdf(own)
    assert_allclose(found.log_density(y), np.log(SHARES @ density), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "link", "mean", "spread", "dispersion", "law"),
    [
        ("poisson", "identity", 1e-10, 23.0, 1, lambda eta: stats.poisson(np.maximum(eta, 0))),
        ("poisson", "log", 2.0, 4.0, 1, lambda eta: stats.poisson(np.exp(eta))),
        ("binomial", "logit", 0.7, 5.0, 1 / 11, lambda eta: stats.binom(11, special.expit(eta))),
    ],
)
def test_counts_near_the_end_of_the_range_of_a_vague_predictor(name, link, mean, spread, dispersion, law):
    family, counts = FAMILIES[name].using(link), np.arange(12)
    found = with_estimation_error(family, *np.tile([[mean], [spread], [dispersion]], 12), 1e12)
    exact = law(family.link.forward(np.array(mean)) + spread * SCORES)
    assert_allclose(found.cdf(counts * dispersion), SHARES @ exact.cdf(counts), atol=1e-3)
    assert_allclose(np.exp(found.log_density(counts * dispersion)), SHARES @ exact.pmf(counts), atol=1e-3)


def test_a_count_for_a_far_greater_exposure_has_the_interval_of_its_mean():
    rows = pd.DataFrame({"y": [18, 25, 31, 26], "people": 1000})
    fit = und.fit("y ~ offset(log(people))", rows, family="poisson")
    found = fit.intervals(pd.DataFrame({"people": [1e9]}), "observation")
    assert_allclose(found[["lower", "upper"]].iloc[0], 25e6 * np.exp([-0.195996, 0.195996]), rtol=1e-4)


def test_many_vague_rows_of_a_skewed_response_need_little_memory():
    rows = np.tile([[2.0], [3.0], [1.0]], 3000)
    found = with_estimation_error(FAMILIES["gamma"].using("log"), *rows, 1e12)
    tracemalloc.start()
    try:
        densities, peak = np.exp(found.log_density(np.ones(3000))), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(densities, (SHARES @ stats.expon(scale=2 * np.exp(3 * SCORES)).pdf(1))[0], rtol=1e-4)
    assert peak < 40e6
