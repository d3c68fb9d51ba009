import numpy as np
import pandas as pd
import pytest

import understanding as und
from understanding.dispatch import model_for
from understanding.imputation.intercepts import next_scores


def panel(groups, rng):
    """Groups of one to five rows, in which x and the level are correlated."""
    g = np.repeat(np.arange(groups), rng.integers(1, 6, groups))
    shared, own = rng.normal(size=(2, groups))[:, g]
    x, z = rng.normal(size=(2, len(g)))
    return pd.DataFrame({"g": g, "x": x + shared, "z": z, "level": own + shared / 2})


def with_gaps(rows, rng):
    return rows.assign(x=rows.x.mask(rng.logistic(size=len(rows)) < 3 * rows.y.rank(pct=True) - 2.5))


@pytest.mark.parametrize(
    ("term", "is_binary"), [("absorb(g)", False), ("(1 | g)", False), ("absorb(g)", True)]
)
def test_large_counts_in_many_small_groups_lose_no_precision(term, is_binary):
    rng = np.random.default_rng(0)
    rows = panel(400, rng)
    rows["x"] = 1.0 * (rows.x > 0) if is_binary else rows.x
    rows["y"] = rng.poisson(np.exp(rows.x / 2 + rows.level + 7))
    rows = with_gaps(rows, rng)
    complete = und.fit(f"y ~ x + {term}", rows, family="poisson")
    pooled = und.MultiplyImputed(complete.model, 2, iterations=6).fit(rows).coefficients.loc["x"]
    assert pooled.std_error < 2 * complete.coefficients.std_error["x"]
    assert abs(pooled.estimate - 0.5) < 3 * pooled.std_error


def test_random_intercepts_are_drawn_from_their_normal_posterior():
    """With three errors of variance 1 about twice the score, its precision is 13 and its mean 2 * 3 * 1.5 / 13."""
    rng, codes, scores = np.random.default_rng(0), np.arange(6000) // 3, np.zeros(2000)
    for _ in range(5):
        errors = 1.5 - 2 * scores[codes]
        scores = next_scores(scores, 2.0, codes, lambda shifts, at=errors: -((at - shifts) ** 2) / 2, rng)
    assert [scores.mean(), scores.std()] == pytest.approx([9 / 13, 13**-0.5], abs=0.02)


def test_small_counts_in_thousands_of_groups_keep_their_slope():
    rng = np.random.default_rng(11)
    rows = panel(2000, rng)
    rows["y"] = rng.poisson(np.exp(rows.x / 3 + rng.normal(0, 0.5, 2000)[rows.g]))
    model = model_for("y ~ x + (1 | g)", family="poisson")
    fit = und.MultiplyImputed(model, 2, method="compatible", iterations=5).fit(with_gaps(rows, rng))
    assert fit.coefficients.estimate["x"] == pytest.approx(1 / 3, abs=0.025)


def test_large_counts_keep_the_mean_of_groups_that_show_no_value():
    rng = np.random.default_rng(11)
    rows = panel(1000, rng)
    rows["y"] = rng.poisson(np.exp(rows.x + rows.level + 7))
    hidden = with_gaps(rows, rng)
    is_unseen = hidden.groupby("g").x.transform("count") == 0
    model = model_for("y ~ x + absorb(g)", family="poisson")
    fit = und.MultiplyImputed(model, 2, method="compatible", iterations=2).fit(hidden)
    assert fit.completed().x[is_unseen].mean() == pytest.approx(rows.x[is_unseen].mean(), abs=0.15)


@pytest.mark.parametrize(("term", "method"), [("absorb(g)", None), ("C(g)", "compatible")])
def test_an_interaction_within_groups_keeps_its_size(term, method):
    rng = np.random.default_rng(0)
    rows = panel(300, rng)
    rows["y"] = rows.x / 2 + rows.x * rows.z / 2 + rows.level + rng.normal(0, 0.1, len(rows))
    fit = und.MultiplyImputed(f"y ~ x * z + {term}", 2, method=method, iterations=6).fit(with_gaps(rows, rng))
    assert fit.coefficients.estimate[["x", "x:z"]].tolist() == pytest.approx([0.5, 0.5], abs=0.02)


def test_matched_values_vary_no_more_within_groups_than_true_ones():
    rng = np.random.default_rng(0)
    rows = panel(20_000, rng)
    rows["y"] = rows.x / 2 + rows.level + rng.normal(size=len(rows))
    fit = und.MultiplyImputed("y ~ x + absorb(g)", 2).fit(with_gaps(rows, rng))
    assert fit.imputed.method["x"] == "matching"
    assert fit.coefficients.estimate["x"] == pytest.approx(0.5, abs=0.015)


def test_large_counts_in_two_large_crossed_groupings_are_refused():
    rng = np.random.default_rng(0)
    rows = panel(900, rng)
    rows = rows.assign(h=rng.integers(700, size=len(rows)), y=rng.poisson(1000, len(rows)))
    model = model_for("y ~ x + absorb(g) + absorb(h)", family="poisson")
    with pytest.raises(und.DataError, match="crossed groupings of 900"):
        und.MultiplyImputed(model).fit(with_gaps(rows, rng))
