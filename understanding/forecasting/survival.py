"""The table of survival probabilities that any fit of a time to an event gives."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats, require_memory
from understanding.data.dataset import Dataset
from understanding.display.noted import with_notes
from understanding.distributions.lifetimes import Lifetime
from understanding.errors import NotOffered, OptionError
from understanding.forecasting.forecaster import Forecaster
from understanding.formula import Unseen


def read_times(times: Any, horizon: float) -> Floats:
    """Left open, they are ten equal steps up to the horizon."""
    if times is None:
        return np.arange(1, 11) * horizon / 10
    values = np.atleast_1d(times)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not (np.isfinite(values) & (values >= 0)).all():
        raise OptionError(
            f"times must be numbers of at least 0, in the units of the response, not {times!r}."
        )
    return values


def survival_table(fit: Forecaster, data: Dataset, times: Any, unseen: Unseen) -> pd.DataFrame:
    target = fit.design.target
    if not isinstance(family := target.family, Lifetime):
        raise NotOffered(f"Survival curves need a response Surv(time, event), not {target.name}.")
    times = read_times(times, family.horizon)
    require_memory(8.0 * len(data) * len(times), "The curves", "Ask for fewer rows or times.", copies=2)
    curves, values = fit.own_distribution(data, unseen), np.full((len(times), len(data)), np.nan)
    curves = fit.conformal_distribution(data, unseen) if curves is None else curves
    is_known = (times <= family.last) | (not family.is_partial)
    for k in np.flatnonzero(is_known):
        values[k] = 1 - curves.cdf(np.full(len(data), float(times[k])))
    table = pd.DataFrame(values.T, data.index, pd.Index(times, name="time"))
    beyond = (
        f"The data say nothing of times after {family.last:g}. Only a parametric family goes on from there."
    )
    return with_notes(table, "Survival", () if is_known.all() else (beyond,))
