"""Test rows that lie outside the training data, where a fit extrapolates."""

from __future__ import annotations

import numpy as np
import pandas as pd

from prediction.analysis.values import written
from understanding.arrays import Bools, Floats, Ints
from understanding.data.columns import Factor, as_factor, as_numbers
from understanding.data.dataset import Dataset
from understanding.errors import counted, listing
from understanding.fits import Fit

COMBINATION = "(combination)"
_MOST_COLUMNS = 500


def rows_outside(fit: Fit, test: Dataset, positions: Ints) -> pd.DataFrame:
    """A line for each value beyond its column's training range, and for each level that training lacked.

    A row that is within every range is still listed if its numbers lie further from the training rows' centre,
    by Mahalanobis distance, than any training row's: a hidden extrapolation.
    """
    train, found, numbers = fit.design.data, [], []
    flagged = np.zeros(len(test), dtype=bool)

    def record(faulty: Bools, column: str, values: np.ndarray, reason: str) -> None:
        flagged[faulty] = True
        lines = {
            "row": positions[faulty],
            "column": column,
            "value": values[faulty].astype(object),
            "reason": reason,
        }
        found.append(pd.DataFrame(lines, index=test.index[faulty]))

    factors = {variable.declared_factor for variable in fit.design.formula.variables}
    for name in fit.design.formula.predictors:
        if name not in train.names or name.casefold() not in map(str.casefold, test.names):
            continue
        if isinstance(train[name], Factor) or name in factors:
            known, given = as_factor(train[name]).trimmed().levels, as_factor(test[name])
            levels = np.array([*given.levels, None], dtype=object)[given.codes]
            record(given.recoded(known).codes == len(known), name, levels, "unseen level")
            continue
        old, new = as_numbers(train[name], name), as_numbers(test[name], name)
        if np.isnan(old).all():
            continue
        low, high = np.nanmin(old), np.nanmax(old)
        is_date = train.resolve(name) in train.dates
        values = pd.to_datetime(new, unit="D").round("s").to_numpy(object) if is_date else new
        record(new < low, name, values, f"below {written(low, train, name)}")
        record(new > high, name, values, f"above {written(high, train, name)}")
        if low < high and np.isfinite(old).all():
            numbers.append((old, new))
    ratio = (
        _mahalanobis_ratios(numbers)
        if 1 < len(numbers) < min(len(train) / 2, _MOST_COLUMNS)
        else np.zeros(len(test))
    )
    record((ratio > 1 + 1e-6) & ~flagged, COMBINATION, ratio, "further from the centre than any training row")
    return pd.concat([part for part in found if len(part)] or found[:1]).sort_values("row", kind="stable")


def _mahalanobis_ratios(numbers: list[tuple[Floats, Floats]]) -> Floats:
    """Each test row's Mahalanobis distance, as a multiple of the largest among the training rows."""
    old = np.column_stack([(a - a.mean()) / a.std() for a, _ in numbers])
    new = np.column_stack([(b - a.mean()) / a.std() for a, b in numbers])
    variances, axes = np.linalg.eigh(old.T @ old / len(old))
    whiten = axes / np.sqrt(np.maximum(variances, 1e-10))
    return np.linalg.norm(new @ whiten, axis=1) / np.linalg.norm(old @ whiten, axis=1).max()


def outside_notes(outside: pd.DataFrame, total: int) -> tuple[str, ...]:
    if outside.empty:
        return ()
    causes = listing(
        f"{count:,} by {'an unusual combination' if column == COMBINATION else column}"
        for column, count in outside["column"].value_counts().items()
    )
    unseen = (
        " An unseen level is predicted as the average level."
        * (outside["reason"] == "unseen level").any().item()
    )
    return (
        f"Outside the training data: {outside['row'].nunique():,} of {counted(total, 'test row')} ({causes}). "
        f"They are scored, and .outside lists them.{unseen}",
    )
