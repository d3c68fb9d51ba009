"""Intervals for coefficients: Wald's, from the profile likelihood, or from the bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints
from understanding.display.noted import NotedFrame
from understanding.display.progress import track
from understanding.distributions.tails import critical_value
from understanding.errors import DataError, FitError, listing, require_choice, require_whole
from understanding.inference.anova import Tester, by_likelihood
from understanding.inference.at_limit import AtLimit
from understanding.inference.bootstrap import bootstrap, case_by_case, resampled_design
from understanding.inference.estimator import Restricted
from understanding.inference.maximum import Maximum
from understanding.inference.tested import TestedFit
from understanding.linalg.constraints import Constraint
from understanding.linalg.root import as_array

_NO_LOSS = 0.01

type Restrict = Callable[[Constraint], Restricted]


def coefficient_intervals(
    fit: TestedFit,
    method: str | None,
    names: str | Sequence[str] | None,
    level: float,
    replicates: int,
    seed: int,
) -> pd.DataFrame:
    require_choice("method", method, (None, "profile", "wald", "bootstrap"))
    can_profile = fit.estimator.has_profile and fit.robust is None
    method = method or ("profile" if can_profile else "wald")
    notes: list[str] = []
    if method == "profile":
        fit, warnings = by_likelihood(fit, "A profile", "method='wald' or 'bootstrap'")
        notes += warnings
    labels = fit.estimates.labels
    chosen = labels if names is None else [names] if isinstance(names, str) else list(names)
    for name in set(chosen) - set(labels):
        require_choice("coefficient", name, labels)
    wanted = np.isin(labels, chosen)
    table = fit.estimates.table()
    notes += fit.caveats if method != "bootstrap" else fit.problems
    margin = critical_value(fit.estimates.df, level) * table["std_error"].to_numpy()
    bounds = fit.parameters + np.array([[-1], [1]]) * margin
    if method == "bootstrap":
        bounds = _percentiles(fit, level, replicates, seed, notes)
    elif method == "profile" and not fit.family.is_least_squares and not fit.is_exact:
        estimated = wanted & ~fit.maximum.aliased & ~fit.undetermined
        is_limit = fit.solution.separation and not fit.solution.boundary and fit.family.may_separate
        restrict = AtLimit.of(fit, exactly=True).restrict if is_limit else Tester(fit).restrict
        bounds = profile_bounds(fit, estimated, critical_value(level=level), restrict)
        if (failed := np.isnan(bounds).any(axis=0) & estimated).any():
            notes.append(
                f"The profile of {listing(np.array(labels)[failed])} did not converge. Try the bootstrap."
            )
    result = table[["estimate"]].assign(lower=bounds[0], upper=bounds[1])
    title = f"{100 * level:g}% intervals ({method.replace('wald', 'Wald')})"
    return NotedFrame.of(result[wanted], title, tuple(notes))


def profile_bounds(fit: TestedFit, wanted: Bools, cutoff: float, restrict: Restrict) -> Floats:
    """Where the deviance over the dispersion has risen by chi-square's quantile. Dispersion and theta stay fixed."""
    bounds = np.full((2, len(fit.parameters)), np.nan)
    estimated, root = np.flatnonzero(wanted).tolist(), fit.estimates.root
    # Where a coefficient has no error to set the scale, a step moves the linear predictor by about a tenth.
    rough = 0.1 * fit.family.link.unitless or 0.1 * float(np.abs(fit.parameters).max())
    for k in track(estimated, len(estimated), "Profiling") if fit.converged else ():
        row, estimate = as_array(fit.maximum.to_parameters[[k]])[0], fit.parameters[k]
        beyond = cache(partial(_beyond, restrict, fit.deviance_unit, row, cutoff))
        for end, side in enumerate((-1, 1)):
            with suppress(FitError):
                if not fit.maximum.infinite[k]:
                    step = side * cutoff * (float(root.take([k]).std_errors()[0]) or rough)
                    bounds[end, k] = crossing(beyond, estimate, estimate + step, step / 2)
                else:
                    bounds[end, k] = _separated_bound(fit, beyond, row, estimate, side, cutoff)
    return bounds


def _beyond(restrict: Restrict, dispersion: float, row: Floats, cutoff: float, value: float) -> float:
    """The root of the likelihood ratio at a value, which is nearly linear in it, less the cutoff."""
    excess, converged = restrict(Constraint(row[None], np.array([value])))
    # A fit that stopped early overstates the excess, so it can still show that a value is inside.
    distance = float(np.sqrt(np.clip(excess / dispersion, 0, 1e4))) - cutoff
    if np.isnan(distance) or (not converged and 0 < distance < cutoff):
        raise FitError("The restricted fit did not converge.")
    return distance


def crossing(
    beyond: Callable[[float], float], inside: float, trial: float, step: float, doublings: int = 16
) -> float:
    """Where `beyond` turns positive, sought from `trial` outwards in doubling steps; infinite if it never does."""
    from scipy.optimize import brentq

    for _ in range(doublings):
        if beyond(trial) > 0:
            end = (
                brentq(beyond, inside, trial, xtol=1e-9 * abs(step), rtol=1e-8)
                if beyond(inside) <= 0
                else inside
            )
            if abs(beyond(end)) > 1e-3:
                raise FitError("The profile jumps, so a restricted fit has missed its maximum.")
            return float(end)
        inside, trial, step = trial, trial + step, 2 * step
    return float(np.sign(step) * np.inf)


def _separated_bound(
    fit: TestedFit, beyond: Callable[[float], float], row: Floats, estimate: float, side: int, cutoff: float
) -> float:
    """The side to which the estimate runs off is open. The other is sought outwards from zero."""
    assert fit.solution.separation is not None
    # If the other coefficients can separate the same rows without it, any value of it fits as well.
    if side * estimate > 0 or beyond(0.0) < _NO_LOSS - cutoff:
        return side * np.inf
    # This much moves the linear predictor by a total sum of squares of about 1.
    unit = side * float(np.linalg.norm(row / fit.solution.separation.space.lengths))
    if beyond(0.0) <= 0:
        return crossing(beyond, 0.0, unit, unit, doublings=10)
    return crossing(lambda value: -beyond(value), 0.0, -unit, -unit)


def _percentiles(fit: TestedFit, level: float, replicates: int, seed: int, notes: list[str]) -> Floats:
    model, design = fit.model, case_by_case(fit.design, fit.model.weights)
    require_whole("replicates", replicates, int(np.ceil(2 / (1 - level) - 1 - 1e-9)))

    def draw(rows: Ints) -> Floats:
        sample = resampled_design(design, rows)
        if len(np.unique(sample.y)) >= len(design.target.classes):
            with suppress(FitError, DataError):
                solver = fit.solver_on(sample.blocks(), design.target.family, design.formula.intercept)
                solver, solution = fit.estimator.settle(sample, solver)
                return _replicate(fit.maximum, Maximum.of(solver.basis, solution))
        return np.full(len(fit.parameters), np.nan)

    draws = np.array(bootstrap(draw, design.data, replicates, seed, model.grouping))
    usable = (~np.isnan(draws)).sum(axis=0)
    unfit = fit.estimates.unknown
    if (short := (usable < replicates) & ~unfit).any():
        notes.append(
            f"Up to {replicates - usable[short].min():,} of {replicates:,} resamples could not estimate "
            f"{listing(np.array(fit.estimates.labels)[short])}, and were left out."
        )
    if np.isinf(draws[:, ~unfit]).any():
        count = np.isinf(draws[:, ~unfit]).any(axis=1).sum()
        notes.append(
            f"{count:,} of {replicates:,} resamples were separated; their infinite estimates count as such."
        )
    # Order statistics, unlike interpolated quantiles, are defined among infinite estimates.
    rank = np.floor((usable + 1) * (1 - level) / 2 + 1e-9).astype(np.intp)
    bounds = np.take_along_axis(
        np.sort(draws, axis=0), np.maximum([rank - 1, usable - rank], 0) % replicates, 0
    )
    return np.where(unfit | (rank < 1), np.nan, bounds)


def _replicate(full: Maximum, refit: Maximum) -> Floats:
    values = np.where(refit.infinite, np.copysign(np.inf, refit.parameters), refit.parameters)
    # A resample that lacks a level changes the meaning of every coefficient that was measured against it.
    values[refit.null.involved_with(refit.null.aliased & ~full.null.aliased)[full.columns]] = np.nan
    return values if refit.solution.converged else np.full_like(values, np.nan)
