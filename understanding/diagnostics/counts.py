"""Tests for counts and for successes out of several trials, whose variance the family fixes."""

from __future__ import annotations

import numpy as np
from scipy import special

from understanding.arrays import Floats, Ints
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import Check, NotApplicable
from understanding.distributions.tails import Test

# Standard errors are then 10% too small.
_DISPERSION_MATTERS = 1.2
# A bias of this many of the statistic's SDs turns a 5% test into one of nearly 7%.
_BIAS_ALLOWED = 0.15


def require_large_counts(residuals: Residuals, cells: Ints) -> None:
    """Cochran's rule for a chi-square over cells: no expected count below 1, and at most a fifth below 5."""
    expected = np.bincount(cells, residuals.weights * residuals.mean)
    if residuals.trials is not None:
        expected = np.concatenate([expected, np.bincount(cells, residuals.weights) - expected])
    if expected.min() < 1 or np.mean(expected < 5) > 0.2:
        raise NotApplicable("the expected counts are too small for a chi-square distribution")


def deviance(residuals: Residuals) -> Check:
    _require_cells(residuals)
    # Each row's deviance exceeds 1 on average by about 1 / (6 variance), which adds up over many rows.
    share = 1 if residuals.trials is None else 1 - residuals.family.variance(residuals.mean)
    if np.sum(share / (6 * _variance(residuals))) > _BIAS_ALLOWED * np.sqrt(2 * residuals.df_residual):
        raise NotApplicable("over so many rows, counts of this size bias it upwards")
    return _chi_square(residuals, float(residuals.unit_deviance.sum()))


def pearson(residuals: Residuals) -> Check:
    _require_cells(residuals)
    return _chi_square(residuals, float(residuals.pearson @ residuals.pearson))


def overdispersion(residuals: Residuals) -> Check:
    """Dean's (1992) score test, one-sided, adjusted for leverage. It holds for small counts too.

    The reference is the chi-square with the statistic's skewness. The size is Pearson's dispersion.
    """
    trials = _require_counts(residuals)
    variance, free = _variance(residuals), 1 - residuals.leverage
    gap = (residuals.y - residuals.mean) * residuals.weights
    tilt, pairs = (1, 1) if trials is None else (1 - 2 * residuals.mean, 1 - 1 / trials)
    second = np.sum(2 * variance**2 * pairs * free)
    third = np.sum((8 * variance**3 + 4 * (variance * tilt) ** 2) * pairs * free)
    z = float(
        np.sum((gap**2 - tilt * gap - variance * free)[np.broadcast_to(pairs, gap.shape) > 0]) / second**0.5
    )
    shape = 8 * second**3 / third**2
    p_value = Test(shape + z * np.sqrt(2 * shape), shape).p_value
    return _dispersion_graded(residuals, z, np.nan, p_value, float(residuals.pearson @ residuals.pearson))


def is_overdispersed(residuals: Residuals) -> bool:
    """Whether the family's fixed variance is too small for other checks to rely on."""
    if residuals.family.estimates_dispersion or residuals.family.shapes:
        return False
    try:
        return overdispersion(residuals).grade not in ("ok", "negligible")
    except NotApplicable:
        return False


def excess_zeros(residuals: Residuals) -> Check:
    """The number of zeros against its expectation, one-sided, allowing for the estimated parameters.

    The size is the excess as a share of the rows.
    """
    trials, family, mean = _require_counts(residuals), residuals.family, residuals.mean
    chance = family.cdf(np.zeros(residuals.n), mean, 1 / residuals.weights)
    observed, expected = int(np.sum(residuals.y == 0)), float(chance.sum())
    if not observed:
        raise NotApplicable("the response has no zeros")
    # The covariance of "is zero" with the score is its chance times the score at zero.
    at_zero = chance * mean * np.sqrt(residuals.weights / np.maximum(family.variance(mean), 1e-300))
    variance = chance @ (1 - chance) - np.sum((residuals.directions @ at_zero) ** 2)
    if trials is None:
        variance -= _explained_by_shape(residuals, chance)
    if expected >= 5 and variance < 1:
        raise NotApplicable("the fitted means leave the number of zeros no room to differ")
    z = float((observed - expected) / np.sqrt(np.maximum(variance, 1e-12)))
    p_value = special.ndtr(-z) if expected >= 5 else special.pdtrc(observed - 1, expected)
    advice = "Model zero against non-zero separately."
    if trials is None:
        wider = "family='negative_binomial', or " if family.canonical == "log" else ""
        advice = f"Try {wider}zero_inflation='~ 1' or hurdle='~ 1'{residuals.in_regression}."
    return Check(z, np.nan, float(p_value), (observed - expected) / residuals.n, "of the rows").graded(
        0.02,
        f"there are {observed:,} zeros where the fit expects {expected:,.1f}",
        advice,
    )


def _explained_by_shape(residuals: Residuals, chance: Floats) -> float:
    """What estimating a negative binomial's theta takes from the variance of the number of zeros."""
    family, mean = residuals.family, residuals.mean
    if not family.shapes or (extra := float(family.variance(np.ones(1))[0]) - 1) < 1e-4:
        return 0.0
    theta = 1 / extra

    def score(y: Floats, mu: Floats) -> Floats:
        return family.released().using("identity").score(y, [np.log([theta]), mu])[0]

    grid = np.geomspace(max(mean.min(), 1e-8), mean.max() * 1.001, 100)[:, None]
    edges = np.unique(np.floor(np.geomspace(1, 50 + mean.max() * (3 + 30 * extra), 800))) - 1
    shares = np.diff(family.cdf(edges, grid, np.ones(1)), prepend=0)
    middles = (edges + np.append(-1, edges[:-1]) + 1) / 2
    information = np.interp(mean, grid[:, 0], np.sum(shares * score(middles[None], grid) ** 2, axis=1))
    return float((chance @ score(np.zeros(len(mean)), mean)) ** 2 / information.sum())


def _variance(residuals: Residuals) -> Floats:
    return residuals.weights * residuals.family.variance(residuals.mean)


def _require_counts(residuals: Residuals) -> Floats | None:
    """The trials, if there are any, of rows that are each one count."""
    residuals.require_independent()
    trials = residuals.trials
    if trials is not None and trials.max() <= 1:
        raise NotApplicable("needs several trials in each row")
    if residuals.has_weighted_counts:
        raise NotApplicable("weighted counts have no known distribution")
    if residuals.df_residual < 1:
        raise NotApplicable("the formula has a parameter for every row")
    return trials


def _require_cells(residuals: Residuals) -> None:
    _require_counts(residuals)
    require_large_counts(residuals, np.arange(residuals.n))


def _chi_square(residuals: Residuals, statistic: float) -> Check:
    df = residuals.df_residual
    return _dispersion_graded(residuals, statistic, df, Test(statistic, df).p_value, statistic)


def _dispersion_graded(
    residuals: Residuals, statistic: float, df: float, p_value: float, total: float
) -> Check:
    size = float(total / residuals.n * residuals.fit.n / residuals.df_residual)
    families = "'negative_binomial' or 'quasipoisson'" if residuals.trials is None else "'quasibinomial'"
    harm = "The standard errors are too small"
    if residuals.fit.robust:
        harm = "The standard errors allow for it, but AIC and intervals for new rows do not"
    advice = f"{harm}: try family={families}."
    check = Check(statistic, df, p_value, size, "x the variance").graded(
        _DISPERSION_MATTERS,
        f"the variance is {size:.2f} times what the {residuals.family.name} family allows",
        advice,
    )
    return check if residuals.clusters is None else check.allowed_for(advice)
