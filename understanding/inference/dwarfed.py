"""Refusals for fits that huge rows can mislead, and that `solve_in_focus` cannot put right."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.design import Design
from understanding.distributions.joint import Joint
from understanding.distributions.links import LARGEST_EXPONENT
from understanding.errors import FitError, TwoCulturesError
from understanding.inference.bootstrap import resampled_design
from understanding.inference.maximum import Maximum
from understanding.inference.maximum_fit import MaximumFit
from understanding.solvers.focus import lost_in_rounding
from understanding.solvers.objective import Objective
from understanding.tolerances import EPSILON

# In multiples of a column's typical distance from its median: a huge row, and one past the limit.
_HUGE, _MOST = 1e3, 1e8
# With linear predictors of this root mean square, a step that matters can pass for short.
_STEEP = 1e5
# A deviance of so many times Pearson's statistic has too few digits left to tell fits apart.
_SWAMPED = 1e7


class _Column(NamedTuple):
    name: str
    values: Floats

    @classmethod
    def of(cls, design: Design, position: int) -> _Column:
        unit = np.eye(1, design.encoding.width, position)[0]
        return cls(design.encoding.names[position], design.batch.block().matrix.times(unit))

    def beyond(self, multiple: float) -> Bools:
        distances = np.abs(self.values - np.median(self.values))
        return distances > multiple * (np.median(distances[distances > 0]) if distances.any() else 1)

    def refusal(self) -> FitError:
        sizes = np.abs(self.values)
        return FitError(lost_in_rounding(self.name, sizes.max(), sizes[~self.beyond(_HUGE)].max()))


def require_resolved(fit: MaximumFit) -> None:
    """Name the cause, if the data have put the maximum beyond the reach of floating-point numbers."""
    design, family = fit.design, fit.family
    if not fit.converged:
        if family.estimates_dispersion:
            _require_resolved_response(design)
        _require_resolved_columns(design)
        if isinstance(family, Joint) and family.zeros == "hurdle":
            _require_zeros_in_reach(design, fit.eta)
    if family.estimates_dispersion and not family.is_least_squares and not isinstance(family, Joint):
        _require_unswamped(fit)


def require_moderate(design: Design, objective: Objective, beta: Floats) -> None:
    if objective.size(beta) > _STEEP:
        _require_resolved_columns(design)


def _require_resolved_columns(design: Design) -> None:
    """For a fit that has failed, or is steep."""
    if design.in_memory and design.target.family.link.unitless:
        for position in range(design.encoding.width):
            if (column := _Column.of(design, position)).beyond(_MOST).any():
                raise column.refusal()


def _require_resolved_response(design: Design) -> None:
    """For a fit that has failed: one sum cannot hold the terms of responses whose sizes are too far apart."""
    if (
        design.in_memory
        and len(sizes := np.abs(design.y[design.y != 0]))
        and sizes.min() < EPSILON * sizes.max()
    ):
        raise FitError(
            f"{design.target.name} ranges in size from {sizes.min():.3g} to {sizes.max():.3g}, so the maximum is "
            "lost in rounding. Look for mixed units, or model its log."
        )


def _require_unswamped(fit: MaximumFit) -> None:
    """An inverse gaussian's deviance holds the sum of 1 / y, whatever the fit."""
    deviance = fit.solution.deviance
    if deviance > _SWAMPED * fit.pearson_chi2 and deviance > fit.null_deviance / 2 and not fit.is_exact:
        raise FitError(
            f"{fit.design.target.name} has values as small as {fit.design.extent[0]:.3g}, which swamp the "
            f"{fit.family.name} likelihood, so that its maximum is lost in rounding. Use family='gamma'; or, if "
            "they stand for zeros, round them and add hurdle='~ 1'."
        )


def _require_zeros_in_reach(design: Design, eta: Floats) -> None:
    """For a hurdle fit that has failed. The zeros set the scale of the mean's columns, and say nothing of it."""
    if (far := (design.y == 0) & (np.abs(eta) > LARGEST_EXPONENT)).any():
        raise FitError(
            f"Only the rows above zero inform the mean, and {design.data.locate(far)} lies so far from them that the "
            "maximum is lost in rounding. Look for a missing-value code or mixed units, or take logs."
        )


def require_true_limit(
    design: Design, maximum: Maximum, refit: Callable[[Design], Maximum], concave: int | None = None
) -> None:
    """A coefficient that is finite without a column's huge rows is finite with them.

    That holds for the first `concave` columns, or else for all.
    """
    lost = _without_error(maximum)
    for position in np.flatnonzero(np.bincount(maximum.columns[lost])[:concave]).tolist():
        if not (huge := (column := _Column.of(design, position)).beyond(_HUGE)).any():
            continue
        try:
            rest = refit(resampled_design(design, np.flatnonzero(~huge)))
        except TwoCulturesError:
            continue
        if rest.solution.converged and position not in rest.columns[_without_error(rest) | rest.aliased]:
            raise column.refusal()


def _without_error(maximum: Maximum) -> Bools:
    return maximum.solution.without_error(maximum.to_parameters)
