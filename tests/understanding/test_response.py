import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import eight_rows

import understanding as und

D = eight_rows()


def by_hand(z):
    fitted = np.polyval(np.polyfit(D.x, z, 1), D.x)
    return fitted, np.asarray(z) - fitted


@pytest.mark.parametrize(
    ("left", "forward", "inverse"),
    [
        ("log(y)", np.log, np.exp),
        ("np.log10(y + 2)", lambda y: np.log10(y + 2), lambda z: 10**z - 2),
        ("log1p(y)", np.log1p, np.expm1),
        ("sqrt(y)", np.sqrt, np.square),
        ("I(3 - 2 * y ** (1 / 2))", lambda y: 3 - 2 * y**0.5, lambda z: ((3 - z) / 2) ** 2),
        ("y / 10", lambda y: y / 10, lambda z: 10 * z),
    ],
)
def test_log_and_sqrt_predict_the_smeared_mean(left, forward, inverse):
    fitted, residuals = by_hand(forward(D.y))
    assert_allclose(und.fit(f"{left} ~ x", D).predict(D), inverse(fitted[:, None] + residuals).mean(axis=1))


@pytest.mark.parametrize(
    ("left", "forward", "inverse"),
    [
        ("1 / (y + 9)", lambda y: 1 / (y + 9), lambda z: 1 / z - 9),
        ("I((y^0.3 - 1) / 0.3)", lambda y: (y**0.3 - 1) / 0.3, lambda z: (0.3 * z + 1) ** (1 / 0.3)),
        ("logit(y / 12)", lambda y: np.log(y / (12 - y)), lambda z: 12 / (1 + np.exp(-z))),
        ("asin(sqrt(y / 12))", lambda y: np.arcsin((y / 12) ** 0.5), lambda z: 12 * np.sin(z) ** 2),
        ("np.cbrt(y - 6)", lambda y: np.cbrt(y - 6), lambda z: z**3 + 6),
    ],
)
def test_other_transforms_predict_the_median_and_carry_their_jacobian(left, forward, inverse):
    fit = und.fit(f"{left} ~ x", D)
    fitted, residuals = by_hand(forward(D.y))
    assert_allclose(fit.predict(D), inverse(fitted))
    slope = (forward(D.y + 1e-6) - forward(D.y - 1e-6)) / 2e-6
    assert_allclose(
        fit.loglik, stats.norm.logpdf(residuals, 0, residuals.std()).sum() + np.log(abs(slope)).sum()
    )
    assert "medians" in fit.notes[0]


def test_the_likelihood_of_a_log_response_is_the_lognormal():
    fitted, residuals = by_hand(np.log(D.y))
    expected = stats.lognorm.logpdf(D.y, residuals.std(), scale=np.exp(fitted)).sum()
    assert_allclose(und.fit("log(y) ~ x", D).loglik, expected)


@pytest.mark.parametrize("left", ["scale(y)", "I(100 * y - 3)", "-y"])
def test_a_change_of_units_changes_no_criterion(left):
    assert_allclose(und.fit(f"{left} ~ x", D).aic, 29.2993, rtol=1e-5)


def test_a_transform_that_cannot_be_inverted_is_its_own_response():
    assert_allclose(und.fit("I((y - 6)**2) ~ x", D).predict(D), by_hand((D.y - 6) ** 2)[0])


def test_a_boundary_makes_the_likelihood_unrankable():
    counts = D.assign(k=[0, 0, 0, 2, 6, 4, 9, 7])
    assert "boundary" in und.fit("log(k + 1) ~ x", counts).unrankable
    assert np.isnan(und.fit("sqrt(k) ~ x", counts).aic)


@pytest.mark.parametrize(
    ("values", "family"),
    [
        (D.b + 1, "gaussian"),
        (D.b, "binomial"),
        (D.g, "multinomial"),
        (pd.Categorical(D.g, ordered=True), "ordinal"),
    ],
)
def test_the_family_follows_the_response(values, family):
    assert und.Regression("v ~ x").design(D.assign(v=values)).target.family.name == family


def test_a_response_with_one_class_is_refused():
    with pytest.raises(und.DataError, match="nothing to model"):
        und.fit("v ~ x", D.assign(v="yes"))


def test_a_square_root_never_turns_back_up():
    bounds = und.fit("sqrt(y) ~ x", D).intervals(pd.DataFrame({"x": np.arange(-30, 9)}))
    assert bounds.estimate.is_monotonic_increasing
    assert bounds.estimate.between(bounds.lower - 1e-12, bounds.upper + 1e-12).all()


def test_an_exact_fit_shows_no_tests():
    fit = und.fit("f ~ y + x + k", D.assign(f=(D.y / 7 + 100) - (D.x / 3 + 100)))
    assert (fit.coefficients.p_value.isna().all(), fit.overall_test, np.isnan(fit.aic)) == (True, None, True)


def test_aic_is_not_ranked_where_the_units_of_the_weights_would_decide_it():
    def reason(formula, family, weights, kind="precision"):
        return und.fit(formula, D.assign(w=weights), family=family, weights="w", weights_are=kind).unrankable

    assert (
        reason("y ~ x", "gaussian", D.w / 7)
        == reason("y ~ x", "gamma", D.w / 2)
        == reason("b ~ x", None, D.w)
        == ""
    )
    assert "sampling weights" in reason("b ~ x", None, D.w, None)
    assert "average 1" in reason("y ~ x", "gamma", D.w)
    assert "whole numbers" in reason("b ~ x", None, D.w / 7)
