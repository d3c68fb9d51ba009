"""Any function of a fit's coefficients, with its interval."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from understanding.display.noted import NotedFrame
from understanding.distributions.tails import critical_value
from understanding.errors import OptionError, listing
from understanding.formula.arithmetic import Arithmetic
from understanding.inference.estimates import EstimatedFit, labels_of
from understanding.inference.quantities import (
    EXP,
    SAME,
    Delta,
    Drawn,
    Quantities,
    allowed_columns,
    quantities_of,
)

_NUDGE = 1e-5  # in standard errors
# A function is far from linear if, at an end of its interval, it leaves its tangent by this share of the margin.
_BENT = 0.5


def derived(
    fit: EstimatedFit, functions: str | Sequence[str] | Mapping[str, str], level: float
) -> NotedFrame:
    """By the delta method, or from the posterior draws. ``exp(...)`` takes the interval of what stands inside."""
    texts: Any = functions if isinstance(functions, Mapping | list | tuple) else [functions]
    if not texts:
        raise OptionError("Name a function of the coefficients, as in derived('a / b').")
    labels, rows = labels_of(fit.coefficients.index), []
    bent, ratios = [], []
    for name, text in texts.items() if isinstance(texts, Mapping) else zip(texts, texts, strict=True):
        whole = Arithmetic.read(text, labels)
        function = whole.exponent or whole
        found = quantities_of(fit, partial(_quantity, function))
        rows.append(found.table(level, EXP if whole.exponent else SAME).set_axis([name]))
        if whole.exponent:
            ratios.append(name)
        if not isinstance(found, Drawn) and _is_bent(function, fit, level):
            bent.append(name)
    table, notes = allowed_columns(pd.concat(rows), fit), list(fit.caveats)
    if ratios and "p_value" in table:
        notes.append(f"The test of {listing(ratios)} is against 1, on the log scale.")
    if bent:
        notes.append(
            f"The delta method is only a rough guide for {listing(bent)}: within the errors of the coefficients the "
            "function is far from linear, as a ratio is when its denominator may be near zero."
        )
    if len(unknown := table.index[table["estimate"].isna()]):
        notes.append(
            f"Undefined at the estimates, or in need of a coefficient that has none: {listing(unknown)}."
        )
    return NotedFrame.of(table, f"Derived from {fit.model.label}", tuple(notes))


def _quantity(function: Arithmetic, fit: EstimatedFit) -> Quantities:
    used = function.positions
    is_unknown = ~np.isfinite(fit.coefficients["estimate"].to_numpy()[used]).all(keepdims=True)
    if (draws := fit.parameter_draws) is None:
        return _tangent(function, fit, bool(is_unknown[0]))
    return Drawn(np.where(is_unknown, np.nan, function(draws[:, used]))[None])


def _tangent(function: Arithmetic, fit: EstimatedFit, is_unknown: bool = False) -> Delta:
    used = function.positions
    at = fit.parameters[used]
    steps = np.fmax(_NUDGE * fit.error_root.take(used).std_errors(), 1e-9 * np.abs(at))
    steps = np.where(np.isfinite(steps) & (steps > 0), steps, _NUDGE)
    above, below = at + np.diag(steps), at - np.diag(steps)
    jacobian = np.zeros((1, len(fit.parameters)))
    with np.errstate(invalid="ignore"):
        jacobian[0, used] = (function(above) - function(below)) / np.diag(above - below)
    is_unknown |= not np.isfinite(jacobian).all() or bool(fit.without_error(jacobian)[0])
    return Delta.of(fit, function(at[None]), np.nan_to_num(jacobian), np.array([is_unknown]))


def _is_bent(function: Arithmetic, fit: EstimatedFit, level: float) -> bool:
    """It is tried along the direction in which it changes most, and along each coefficient's own."""
    tangent, used = _tangent(function, fit), function.positions
    root, along = fit.error_root.take(used).toarray(), tangent.root()[0]
    if not (error := np.linalg.norm(along)) > 0:
        return False
    directions, multiple = np.vstack([along, root]), critical_value(level=level)
    with np.errstate(all="ignore"):
        moves = multiple * directions / np.linalg.norm(directions, axis=1, keepdims=True) @ root.T
        moves = np.nan_to_num(np.vstack([moves, -moves]))
        gaps = function(fit.parameters[used] + moves) - tangent.values - moves @ tangent.jacobian[0, used]
    return not (np.abs(gaps) <= _BENT * multiple * error).all()
