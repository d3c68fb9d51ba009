"""A survival probability with its confidence interval."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from understanding.arrays import Floats

type Scale = Literal["log", "log-log"]

SCALES = ("log", "log-log")


def band(survival: Floats, hazard_error: Floats, multiple: float, scale: Scale) -> pd.DataFrame:
    """`estimate std_error lower upper`, from the standard error of minus the log of the estimate."""
    with np.errstate(all="ignore"):
        hazard, margins = -np.log(survival), np.array([[1], [-1]]) * multiple * hazard_error
        if scale == "log":
            lower, upper = np.exp(-np.maximum(hazard + margins, 0))
        else:
            lower, upper = np.exp(-hazard * np.exp(np.where(margins == 0, 0, margins / hazard)))
    return pd.DataFrame(
        {"estimate": survival, "std_error": survival * hazard_error, "lower": lower, "upper": upper}
    )
