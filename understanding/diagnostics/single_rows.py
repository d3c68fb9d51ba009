"""What single rows do to a fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.diagnostics.counts import is_overdispersed
from understanding.diagnostics.normal_scores import kind_for
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import ALPHA, Check, NotApplicable, measured
from understanding.distributions.tails import two_sided_p
from understanding.errors import OptionError
from understanding.inference.estimates import EstimatedFit
from understanding.problems import kind_of


def influence(fit: EstimatedFit) -> pd.DataFrame:
    """`leverage`, `standardised` and `studentised` residuals and `cooks_distance` for each training row, as in R.

    A row of leverage 1 has no residual to standardise, and so has NaN for the other three.
    """
    residuals = kind_for(fit)(fit)
    try:
        require_residuals(residuals)
        columns = {
            "leverage": residuals.leverage,
            "standardised": residuals.standardised,
            "studentised": studentised(residuals),
            "cooks_distance": cooks_distances(residuals),
        }
    except NotApplicable as reason:
        raise OptionError(f"Influence cannot be measured: {reason}. See checks() and plot().") from None
    return pd.DataFrame(columns, index=fit.design.data.index)


def require_residuals(residuals: Residuals) -> None:
    """Refuse a fit whose residuals say nothing about its assumptions."""
    fit = residuals.fit
    if "separation" in (kinds := set(map(kind_of, fit.problems))):
        raise NotApplicable("some coefficients have no finite estimate")
    if kinds & {"boundary", "runaway"}:
        raise NotApplicable("some fitted means are at the end of their range")
    if not fit.converged:
        raise NotApplicable("the fit did not converge")
    if residuals.has_variance:
        gap = np.abs(residuals.y - residuals.mean).max()
        if gap <= 1e-13 * np.abs(residuals.y).max() or fit.n <= fit.rank:
            raise NotApplicable("the fit is exact")


def cooks_distances(residuals: Residuals) -> Floats:
    leverage = residuals.leverage
    return residuals.standardised**2 * leverage / np.maximum(1 - leverage, 1e-300) / max(residuals.rank, 1)


def studentised(residuals: Residuals) -> Floats:
    """Residuals against the fit without their row: exact for least squares, otherwise Williams's approximation."""
    squares = residuals.unit_deviance + residuals.leverage * residuals.standardised**2 * residuals.dispersion
    if residuals.family.estimates_dispersion:
        whole = residuals if residuals.rows is None else replace(residuals, rows=None)
        rest = whole.fit.design.batch.total(whole.unit_deviance) - residuals.unit_deviance / np.maximum(
            1 - residuals.leverage, 1e-16
        )
        squares = squares * max(residuals.df_residual - 1, 0) / np.maximum(rest, 1e-16 * squares + 1e-300)
    return np.copysign(np.sqrt(squares), residuals.pearson)


def outlier(residuals: Residuals) -> Check:
    """The largest studentised residual, with Bonferroni's p-value. The size is its share of the squared error."""
    residuals.require_independent()
    df = residuals.df_residual - 1
    if df < 2:
        raise NotApplicable("too few rows")
    values = studentised(residuals)
    row = int(np.nanargmax(np.abs(values)))
    t = float(values[row])
    p_value = min(1.0, residuals.fit.n * float(two_sided_p(t, df)))
    return Check(t, df, p_value, t**2 / (t**2 + df), "of squared error").graded(
        0.05,
        f"{residuals.row_name(row)} lies {abs(t):,.1f} SDs from the fit to the other rows",
        "Check it for a mistake.",
    )


def cooks_distance(residuals: Residuals) -> Check:
    """The largest distance. It is a finding from 1 upwards, if the row also disagrees with the others."""
    if residuals.is_by_class and (residuals.weights != 1).any():
        raise NotApplicable("a weighted row stands for many cases")
    distances = cooks_distances(residuals)
    row = int(np.nanargmax(distances))
    name, check = residuals.row_name(row), measured(float(distances[row]), f"at {residuals.row_name(row)}")
    df = max(residuals.df_residual - 1, 1) if residuals.family.estimates_dispersion else np.inf
    if check.size < 1:
        return check
    scale = residuals.pearson_dispersion if is_overdispersed(residuals) else 1
    if check.size < scale or two_sided_p(studentised(residuals)[row] / np.sqrt(scale), df) >= ALPHA:
        return check
    return check.noting(
        f"The coefficients depend heavily on {name} (Cook's distance {check.size:,.1f}). "
        "Check it, and compare the fit without it."
    )


def leverage(residuals: Residuals) -> Check:
    """The largest hat value. It is a finding above 0.9, where the average is below 0.25."""
    row = int(np.argmax(residuals.leverage))
    name = residuals.row_name(row)
    check = measured(float(residuals.leverage[row]), f"at {name}")
    if check.size < 0.9 or residuals.rank > 0.25 * residuals.fit.n:
        return check
    return check.noting(
        f"The fit must pass close to {name}, so no other row can expose a mistake in it. "
        "Check it; merge a rare level, or take the log of a skewed predictor."
    )
