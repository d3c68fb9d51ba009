"""Some of a fit's rows, for work that need not visit a million of them."""

import numpy as np

from understanding.arrays import Ints
from understanding.formula import Predictors


def sample_rows(n: int, most: int) -> Ints | None:
    """The same random positions at every call, or None if there are no more than `most` rows."""
    return None if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def predictors_on(predictors: Predictors, rows: Ints | None) -> Predictors:
    return predictors if rows is None else predictors.take(rows)
