"""Newton's method for the likelihoods that are not GLMs: multinomial, ordinal and Firth's."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from understanding.arrays import Floats
from understanding.solvers.separation import Separation
from understanding.solvers.solver import MAX_ITERATIONS, Solution

# The deviance, the gradient of the log-likelihood and the information, at some parameters.
type Expansion = tuple[float, Floats, Floats]
type Expand = Callable[[Floats], Expansion]

_MAX_HALVINGS = 50
_FLAT = 1e-9


def minimise(
    expand: Expand,
    start: Floats,
    tolerance: float,
    separation: Callable[[Floats, Floats], Separation | None] | None = None,
) -> Solution:
    """Iterate until a step would lower the deviance by less than `tolerance`.

    `separation` is given the parameters and the step once gains are tiny yet shrink only slowly, as they do
    when the maximum lies at infinity.
    """
    beta, previous = start, np.inf
    with np.errstate(all="ignore"):
        deviance, slope, information = expand(beta)
        for _ in range(MAX_ITERATIONS):
            step = _step(information, slope)
            gain = float(step @ slope)
            if gain <= tolerance:
                return Solution(beta + step, information)
            if separation and previous / 100 < gain < tolerance / _FLAT and (found := separation(beta, step)):
                return Solution(beta, information, separation=found)
            for _ in range(_MAX_HALVINGS):
                trial = expand(beta + step)
                if trial[0] <= deviance + 1e-12 * abs(deviance) and np.isfinite(trial[2]).all():
                    break
                step = step / 2
            else:
                return Solution(beta, information, converged=gain <= 1e-10 * abs(deviance))
            beta, previous, (deviance, slope, information) = beta + step, gain, trial
    return Solution(beta, information, converged=False)


def minimise_within(
    expand: Expand, span: Floats, starts: Sequence[Floats], tolerance: float
) -> tuple[float, bool]:
    """The least deviance from the best of `starts` along the columns of `span`, and whether it converged."""
    with np.errstate(all="ignore"):
        deviances = np.nan_to_num([expand(start)[0] for start in starts], nan=np.inf, posinf=np.inf)
        origin = starts[int(deviances.argmin())]
        if not span.shape[1] or np.isinf(deviances.min()):
            return float(deviances.min()), bool(np.isfinite(deviances.min()))

        def along(distances: Floats) -> Expansion:
            deviance, slope, information = expand(origin + span @ distances)
            return deviance, slope @ span, span.T @ information @ span

        solution = minimise(along, np.zeros(span.shape[1]), tolerance)
        return along(solution.beta)[0], solution.converged


def _step(information: Floats, slope: Floats) -> Floats:
    scale = np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-200))
    scaled = information / scale / scale[:, None]
    try:
        np.linalg.cholesky(scaled)
        return np.linalg.solve(scaled, slope / scale) / scale
    except np.linalg.LinAlgError:
        # Where the likelihood is not concave, the sizes of the curvatures still give a way up.
        values, vectors = np.linalg.eigh(scaled)
        return vectors @ ((slope / scale) @ vectors / np.maximum(np.abs(values), 1e-12)) / scale
