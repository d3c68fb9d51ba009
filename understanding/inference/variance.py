"""Whether the residuals reject a family's variance, in a way that makes the model's own standard errors too small.

The tests are one-sided and aim where the harm is: each coefficient's compares the squared residuals of the rows
that determine it with what the model expects. Together they reject a true model about one time in fifty.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.design import Batch
from understanding.distributions.glm import GlmFamily
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.gram import Gram
from understanding.tolerances import TINY

_ALPHA = 0.03
# Where the family fixes the variance: the levels for overdispersion as a whole, and for the coefficients.
_ALPHA_OVERALL, _ALPHA_BESIDE = 0.014, 0.006
# A few huge residuals would widen the permutation distribution, and so hide themselves.
_MOST_EXCESS = 5
# A sandwich variance so many times the model's turns a 5% test into one of 7.4%.
_MATTERS = 1.2
_FEWEST_DF, _MOST_TESTED = 8, 8
# Up to this much work each row has its own leverage. Beyond, all have the average.
_WORK_FOR_LEVERAGES = 2e7


class _Squares(NamedTuple):
    """For each row: the cases that count, one case's information, and its squared Pearson residual over its
    expectation. `excess` is that less 1 and less its regression on the residual, after Dean (1992).
    """

    cases: Floats
    information: Floats
    squares: Floats
    excess: Floats
    # The second and third cumulants of the excess, if the family fixes them.
    cumulants: tuple[Floats, Floats] | None


def misstated_variance(fit: MaximumFit) -> str:
    """What is wrong with the variance, as a clause; empty if the model's own errors can stand."""
    family, solution = fit.family, fit.solution
    # Given its mean, a single class has no other variance.
    if not isinstance(family, GlmFamily) or family.classes or fit.df_residual < _FEWEST_DF:
        return ""
    if not solution.converged or solution.boundary or fit.is_exact or not solution.root.is_finite:
        return ""
    is_fixed, root = not family.estimates_dispersion and bool(np.isinf(family.held).all()), fit.unscaled_root
    variances = root.variances()
    is_tested = (variances > 0) & ~fit.maximum.infinite
    if root.sparse is not None:
        is_tested &= abs(root.sparse).sum(axis=1) == 0
    if not is_tested.any():
        return ""
    directions = root.dense[is_tested] @ root.dense.T / np.sqrt(variances[is_tested, None])

    squares_of = partial(_squares, fit, family, fit.dispersion, 1 - fit.rank / fit.n, is_fixed)

    def survey(rows: Batch) -> tuple[Gram, Floats, Floats]:
        found = squares_of(rows)
        matrix, weighted = rows.predictors.compact(), found.cases * found.information
        return (
            matrix.gram(weighted * found.squares),
            _sums(found, found.information[None])[:, 0],
            matrix.largest(),
        )

    with np.errstate(all="ignore"):
        meat, overall, largest = fit.design.reduce(
            survey, lambda a, b: (a[0] + b[0], a[1] + b[1], np.maximum(a[2], b[2]))
        )
        ratios = np.vecdot(meat.times(directions), directions)
        if not (ratios > _MATTERS).any():
            return ""
        alpha = (_ALPHA_BESIDE if is_fixed else _ALPHA) / len(ratios)
        if is_fixed and _p_values(overall, is_fixed) < _ALPHA_OVERALL:
            return f"the response varies more than the {family.name} family allows"
        # The excess of a coefficient that rests on few rows is the more likely to be chance.
        evidence = np.where(ratios > _MATTERS, (ratios - 1) / (np.sqrt(variances) * largest)[is_tested], 0)
        suspects = directions[np.argsort(-evidence)[: min(_MOST_TESTED, np.count_nonzero(evidence))]]

        def part(rows: Batch) -> Floats:
            found = squares_of(rows)
            return _sums(
                found, np.abs(rows.predictors.compact().times(suspects)) * np.sqrt(found.information)
            )

        if not (_p_values(fit.design.reduce(part), is_fixed) < alpha).any():
            return ""
    if family.canonical == "identity":
        return "the residual variance is not constant"
    return f"the variance does not follow the {family.name} family"


def _squares(
    fit: MaximumFit, family: GlmFamily, dispersion: float, free: Any, is_fixed: bool, rows: Batch
) -> _Squares:
    eta, cases = fit.inputs_on(rows)[-1], np.ones(rows.n) if rows.counts is None else rows.counts
    mean, weights = family.mean([eta]), rows.unit_weights / cases
    information = weights * family.information_at(eta)
    if fit.design.n * fit.design.encoding.width**2 <= _WORK_FOR_LEVERAGES:
        free = 1 - information * rows.predictors.compact().variances(fit.unscaled_root)
        cases, free = cases * (free > 0.01), np.maximum(free, 0.01)
    gap, variance = rows.y - mean, np.maximum(family.variance(mean), TINY)
    squares = gap**2 * weights / (variance * dispersion * free)
    if family.canonical == "identity":
        return _Squares(cases, information, squares, np.minimum(squares - 1, _MOST_EXCESS), None)
    nudge = 1e-3 * (np.abs(mean) + TINY) if family.outcome == "number" else 1e-3
    above, below = family.variance(mean + nudge), family.variance(mean - nudge)
    slope = (above - below) / (2 * nudge)
    excess = squares - 1 - slope * gap / variance
    if not is_fixed:
        return _Squares(cases, information, squares, np.minimum(excess, _MOST_EXCESS), None)
    # These hold for a variance that is at most quadratic in the mean. The binomial's has a curvature of -2.
    pairs = np.maximum(1 - (family.outcome == "event") / weights, 0)
    cumulants = 2 * pairs / free, (8 + 4 * slope**2 / (variance * weights)) * pairs / free**2
    return _Squares(cases, information, squares, np.where(pairs > 0, excess, 0), cumulants)


def _sums(found: _Squares, shares: Floats) -> Floats:
    """What `_p_values` needs, for each row of `shares`, which weigh the excesses."""
    cases, excess, squared = found.cases, found.excess, shares * shares
    total = shares @ (cases * excess)
    if found.cumulants is not None:
        second, third = found.cumulants
        return np.array([total, squared @ (cases * second), (squared * shares) @ (cases * third)])
    own = [
        np.full(len(shares), value)
        for value in (cases.sum(), cases @ excess, cases @ excess**2, cases @ (excess**2 * excess))
    ]
    return np.array([total, shares @ cases, squared @ cases, (squared * shares) @ cases, *own])


def _p_values(sums: Floats, is_fixed: bool) -> Floats:
    """From the gamma distribution with the same three cumulants: the family's, or those under permutation."""
    if is_fixed:
        total, second, third = sums
    else:
        total, n = sums[0] - sums[1] * sums[5] / sums[4], sums[4]
        (shares2, shares3), (excess2, excess3) = _central(n, *sums[1:4]), _central(n, *sums[5:])
        second, third = shares2 * excess2 / (n - 1), n * shares3 * excess3 / ((n - 1) * (n - 2))
        second = np.where(shares2 > 1e-9 * sums[2], second, np.nan)
    shape = 4 / np.maximum(third / second**1.5, 0.01) ** 2
    return special.gammaincc(shape, np.maximum(shape + total * np.sqrt(shape / second), 0))


def _central(n: Floats, first: Floats, second: Floats, third: Floats) -> tuple[Floats, Floats]:
    return second - first**2 / n, third - 3 * first * second / n + 2 * first**3 / n**2
