"""Tests and one-sided intervals for coefficients that separation sends to infinity, where Wald's do not exist."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd

from understanding.distributions.tails import LEVEL, Test, critical_value
from understanding.errors import FitError
from understanding.inference.anova import Tester
from understanding.inference.at_limit import AtLimit
from understanding.inference.confidence import profile_bounds
from understanding.inference.tested import TestedFit
from understanding.linalg.constraints import Constraint
from understanding.linalg.root import as_array

_MOST_PROFILED, _MOST_WORK, _MOST_PASSES = 20, 3e8, 3000
# Coefficients times the rows that each refit visits. A small table's are all visited; else only the separated ones.
_MOST_VISITS, _WORK_FOR_EXACT = 40_000, 3e6


def is_profiled(fit: TestedFit) -> bool:
    """Whether it is valid, and cheap enough to be done unasked."""
    count, solution = int(fit.maximum.infinite.sum()), fit.solution
    if solution.separation is None or not fit.design.in_memory or not 0 < count <= _MOST_PROFILED:
        return False
    is_cheap = count * fit.rank**3 <= _MOST_WORK and count * solution.separation.rows <= _MOST_VISITS
    return is_cheap and fit.robust is None and fit.converged and not solution.boundary and not fit.is_exact


def likelihood_ratios(fit: TestedFit) -> pd.DataFrame:
    """`p_value`, `lower` and `upper` for the infinite coefficients."""
    infinite = fit.maximum.infinite
    n = fit.design.n
    is_small = n * fit.rank**2 <= _WORK_FOR_EXACT and n * int(infinite.sum()) <= _MOST_VISITS
    restrict = (AtLimit.of(fit, is_small, _MOST_PASSES) if fit.family.may_separate else Tester(fit)).restrict
    p_values = np.full(infinite.sum(), np.nan)
    with suppress(FitError):
        for k, row in enumerate(as_array(fit.maximum.to_parameters[np.flatnonzero(infinite)])):
            excess, converged = restrict(Constraint.zero(row[None]))
            p_values[k] = Test(excess / fit.deviance_unit, 1).p_value if converged else np.nan
    lower, upper = profile_bounds(fit, infinite, critical_value(level=LEVEL), restrict)[:, infinite]
    return pd.DataFrame({"p_value": p_values, "lower": lower, "upper": upper}, fit.estimates.names[infinite])
