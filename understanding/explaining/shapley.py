"""Shapley values against a background, by permutations (Štrumbelj and Kononenko, 2014).

Each background row is walked to the row in question one variable at a time, in one order and in its reverse. The steps
add up to the prediction whatever the model, and they are exact for interactions of two variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.data.dataset import Dataset
from understanding.explaining.background import ROWS, Background

_ROWS_AT_ONCE = 50_000


def shapley_values(
    value: Callable[[Dataset], Floats], data: Dataset, names: Sequence[str], background: Background
) -> tuple[Floats, Floats]:
    """The background's mean value, and variables by rows. `value` may give several numbers for each row."""
    columns = {name: background.column(name) for name in background.values}
    start = value(background.dataset(columns, ROWS))
    parts, rng = np.zeros((len(names), len(data), *start.shape[1:])), np.random.default_rng(0)
    orders = [rng.permutation(len(names)) for _ in range(ROWS)]
    for run in runs(len(data), _ROWS_AT_ONCE):
        own = data.take(np.arange(run.start, min(run.stop, len(data))))
        end = value(own)
        for row, order in enumerate(orders):
            base = {name: column[np.full(len(own), row)] for name, column in columns.items()}
            for walk in (order, order[::-1]):
                before, mixed = start[row], dict(base)
                for step, k in enumerate(walk, 1):
                    mixed[names[k]] = own[names[k]]
                    after = end if step == len(names) else value(background.dataset(mixed, len(own)))
                    parts[k, run] += after - before
                    before = after
    return start.mean(axis=0), parts / (2 * ROWS)
