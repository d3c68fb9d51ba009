"""Held-out survival curves, judged at one time or at each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from prediction.analysis.cases import Cases
from prediction.scoring.censored import Failing
from prediction.scoring.contributions import overlap_of, pools
from prediction.scoring.held_out import HeldOut
from prediction.scoring.scored import Scored
from understanding.errors import DataError


def cases_at(table: HeldOut, need: Failing) -> Cases:
    """Whether each row had the event by the time. Those censored sooner pass their weight to the others."""
    table = table.for_need(need)
    assert table.needed is not None
    tested, time = np.flatnonzero((table.folds >= 0).any(axis=0)), need.times(table.family)[-1]
    weights = np.ones(len(table.observed)) if table.weights is None else table.weights
    rows = Scored(
        table.observed[tested], np.zeros(len(tested)), weights[tested], 0 * tested, table.family, tested
    )
    failed, inverse = np.zeros((2, len(weights)))
    *_, (failed[tested], inverse[tested]) = need.outcomes(rows)
    if np.isnan(inverse).any():
        raise DataError(f"No held-out row was followed to {time:g}. Choose an earlier time.")
    folds = np.where(inverse > 0, table.folds, -1)
    known = replace(
        table,
        observed=failed,
        predicted=table.needed[1][..., -1],
        weights=weights * inverse,
        splits=replace(table.splits, folds=folds),
        needed=None,
    )
    since = " after a row's start" if np.isfinite(table.observed[:, 0]).any() else ""
    description = f"{table.target.description}, by time {time:,g}{since}"
    return replace(Cases.held_out(known), description=description, overlap=overlap_of(table.splits))


def brier_curve(table: HeldOut) -> pd.Series:
    """The Brier score at each time up to the horizon."""
    need = Failing()
    table = table.for_need(need)
    scores = [
        [rows.mean(errors) for errors in need.errors(rows)] for rows in pools(table, list(table.repeats()))
    ]
    return pd.Series(np.mean(scores, axis=0), pd.Index(need.times(table.family), name="time"), name="brier")
