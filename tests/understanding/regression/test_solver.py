import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from support import eight_rows, r_data

import understanding as und


@pytest.mark.parametrize(
    ("formula", "family", "link", "expected"),
    [
        ("b ~ x", "binomial", "cloglog", [-3.54540817418, 0.645520924076, 0.270320289642, 15.9941955822]),
        ("b ~ x", "binomial", "cauchit", [-6.59418099248, 1.42972904927, 1.18630912236, 16.8314717713]),
        ("k ~ x", "poisson", "sqrt", [0.38770369748, 0.313318142353, 0.0539949247156, 61.4038731206]),
        ("y ~ x", "poisson", "identity", [0.505979106222, 1.24273578415, 0.243710821433, 65.4916251103]),
        ("y ~ x", "gamma", "inverse", [0.338553755171, -0.0315615350205, 0.00771816805802, 63.6001043547]),
        ("y ~ x", "gamma", "identity", [0.661975291938, 1.20184061307, 0.154852979939, 52.3474996289]),
        ("y ~ x", "gaussian", "inverse", [0.28896812748, -0.0244857049279, 0.00738849211143, 35.5273935471]),
    ],
)
def test_weighted_fits_on_other_links_agree_with_r(formula, family, link, expected):
    fit = und.fit(formula, eight_rows(), family=family, link=link, weights="w", covariance="model")
    table = fit.coefficients
    assert_allclose([*table.estimate, table.std_error["x"], fit.aic], expected, rtol=1e-6)


def separated_rows(matrix, side):
    """The most rows that one direction can carry towards their boundary, by linear programming."""
    n, p = matrix.shape
    free, fixed = side != 0, side == 0
    result = linprog(
        np.r_[np.zeros(p), -np.ones(n) * free],
        A_ub=np.c_[-matrix * side[:, None], np.eye(n)],
        b_ub=np.zeros(n),
        A_eq=np.c_[matrix[fixed], np.zeros((fixed.sum(), n))],
        b_eq=np.zeros(fixed.sum()),
        bounds=[(None, None)] * p + [(0, 1)] * n,
    )
    return round(-result.fun)


def small_sample(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(12, 50)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.integers(3, size=n), "g": rng.choice(list("abcde"), n)}
    )
    eta = rng.uniform(0, 3) * data.x + rng.normal()
    data["binomial"] = np.r_[0, 1, (rng.logistic(size=n) < eta)[2:]]
    data["poisson"] = np.r_[2, rng.poisson(np.exp(eta / 2 - 1))[1:]]
    return data


@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("poisson", "log")]
)
def test_separation_is_found_exactly_when_a_linear_programme_finds_it(family, link):
    found = []
    for seed in range(60):
        data = small_sample(seed)
        fit = und.fit(f"{family} ~ x + z + g", data, family=family, link=link)
        side = np.where(data[family] == 0, -1.0, float(family == "binomial"))
        found.append(fit.solution.separation.rows if fit.solution.separation else 0)
        assert (found[-1], fit.converged) == (separated_rows(fit.design.matrix(), side), True), seed
    assert 5 < np.count_nonzero(found) < 58


def test_a_far_outlier_is_not_separation():
    data = eight_rows().astype({"x": float})
    fit = und.fit("b ~ x", pd.concat([data, data.tail(1).assign(x=1e4)]))
    assert_allclose(fit.coefficients.estimate, [-2.673380, 0.594084], rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_units_change_nothing_else(family, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=150), "z": rng.normal(size=150), "g": rng.choice(list("abc"), 150)}
    )
    counts = rng.poisson(np.exp(0.4 * data.x))
    data["y"] = {"binomial": counts > 0, "poisson": counts}.get(family, counts + rng.uniform(0.1, 1, 150))
    unit = 10.0 ** rng.integers(-12, 12)
    changed = data.assign(x=(data.x + 1e4) * unit).sample(frac=1, random_state=seed)
    first, second = (und.fit("y ~ x + z * g", d, family=family) for d in (data, changed))
    assert_allclose(second.aic, first.aic, rtol=1e-10)
    assert_allclose(second.coefficients.statistic[1:], first.coefficients.statistic[1:], rtol=1e-7)
    assert_allclose(second.coefficients.estimate["x"] * unit, first.coefficients.estimate["x"], rtol=1e-8)
    assert_allclose(second.intervals(changed).sort_index(), first.intervals(data), rtol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_many_blocks_give_what_their_counts_give(family):
    cells = pd.DataFrame({"x": np.tile(np.arange(6.0), 2), "y": np.repeat([0, 1], 6)})
    cells["count"] = np.random.default_rng(0).integers(4000, 12_000, 12)
    rows = cells.loc[cells.index.repeat(cells["count"])].assign(twice=lambda d: 2 * d.x)
    expected = und.fit("y ~ x", cells, family=family, weights="count").coefficients.estimate
    assert_allclose(und.fit("y ~ x + twice", rows, family=family).coefficients.estimate, [*expected, np.nan])


def test_more_columns_than_rows_is_exact_and_says_so():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 12))).add_prefix("v")
    fit = und.fit("v0 ~ .", data)
    assert fit.coefficients.estimate.notna().sum() == 6
    assert np.isnan(fit.aic)
    assert "exact" in str(fit)


@pytest.mark.parametrize("family", ["gaussian", "quasipoisson", "gamma", "inverse_gaussian"])
def test_a_month_number_is_fitted_exactly_by_its_name(family):
    fit = und.fit("mon ~ poly(Year, 2) + month + count", r_data("HistData", "Prostitutes"), family=family)
    assert "exact" in str(fit)
    assert np.isnan(fit.aic)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_observation_intervals_cover(family):
    rng = np.random.default_rng(1)
    x = rng.normal(size=2300)
    mean = np.exp(4 + 0.5 * x)
    data = pd.DataFrame({"x": x, "y": rng.poisson(mean) if family == "poisson" else rng.gamma(4, mean / 4)})
    new = data.tail(1500)
    bounds = und.fit("y ~ x", data.head(800), family=family).intervals(new, "observation")
    assert 0.93 < new.y.between(bounds.lower, bounds.upper).mean() < 0.975


def test_a_factor_with_hundreds_of_levels_agrees_with_demeaning_by_level():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(200, size=3000), "year": rng.normal(2000, 5, 3000)})
    data = data.assign(y=0.1 * data.year + np.sin(data.g) + rng.normal(size=3000), w=rng.uniform(1, 3, 3000))
    weighted = data[["y", "year"]].mul(data.w, axis=0).groupby(data.g).transform("sum")
    within = data[["y", "year"]] - weighted.div(data.w.groupby(data.g).transform("sum"), axis=0)
    spread = data.w @ within.year**2
    slope = data.w @ (within.year * within.y) / spread
    variance = data.w @ (within.y - slope * within.year) ** 2 / (3000 - 201)
    table = und.fit("y ~ C(g) + year", data, weights="w").coefficients
    assert_allclose(
        table.loc["year", ["estimate", "std_error"]], [slope, (variance / spread) ** 0.5], rtol=1e-9
    )
