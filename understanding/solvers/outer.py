"""The one outer optimiser: the logarithms of penalties that maximise a marginal likelihood."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from understanding.arrays import Floats

_MOST_SCANS = 4
_STENCIL = 2e-3
_WORTHWHILE = 1e-3


def best_penalties(
    criterion: Callable[[Floats], Floats],
    low: Floats,
    high: Floats,
    spacing: float,
    start: Floats | None = None,
    with_gradient: Callable[[Floats], tuple[float, Floats]] | None = None,
) -> Floats:
    """The point within the bounds at which `criterion`, minus twice a log marginal likelihood, is least.

    It takes points as the rows of a matrix. Such criteria often have several minima, so each coordinate is scanned
    at this `spacing`, from the heaviest penalty down, and scipy then finds the bottom of the best valley. With several
    penalties that needs `with_gradient`, and is repeated until no scan finds a better valley.
    """
    from scipy.optimize import brentq, minimize

    def scan(point: Floats, k: int) -> tuple[Floats, Floats]:
        points = np.tile(point, (int((high[k] - low[k]) / spacing) + 2, 1))
        points[:, k] = np.linspace(high[k], low[k], len(points))
        return points, np.nan_to_num(criterion(points), nan=np.inf)

    if with_gradient is None:
        points, values = scan(high, 0)
        if not 0 < (best := int(values.argmin())) < len(points) - 1:
            return points[best]
        # A root of the slope is found to far more digits than a flat minimum is.
        slope = cache(lambda x: np.diff(criterion(np.array([[x - _STENCIL], [x + _STENCIL]])))[0])
        middle = points[best, 0]
        end = points[best + (1 if slope(middle) > 0 else -1), 0]
        return np.array([brentq(slope, middle, end, xtol=1e-9) if slope(middle) * slope(end) < 0 else middle])
    point = (low + high) / 2 if start is None else start
    for _ in range(_MOST_SCANS):
        options = {"ftol": 1e-14, "gtol": 1e-5, "maxiter": 200}
        found = minimize(
            with_gradient, point, jac=True, method="L-BFGS-B", bounds=np.c_[low, high], options=options
        )
        point, least = found.x, found.fun
        for k in range(len(point) if np.isfinite(spacing) else 0):
            points, values = scan(point, k)
            if values.min() < least - _WORTHWHILE:
                point, least = points[values.argmin()], values.min()
        if least == found.fun:
            break
    return point
