"""Errors that follow an ARIMA process: each row's period, and forecasts from the last state alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.columns import as_numbers
from understanding.data.dataset import Dataset
from understanding.errors import DataError, OptionError

MOST_STATES = 200
MOST_AHEAD = 100_000
_MOST_GAPS = 20
# Months and years differ in length by less than this share.
_UNEVEN = 0.25


def differences(options: Mapping[str, Any]) -> tuple[int, ...]:
    """The lags at which the process is differenced, once its orders are known to be ones that can be filtered."""
    try:
        (p, d, q), (ps, ds, qs, period) = (
            options.get("order", (0, 0, 0)),
            options.get("seasonal_order", (0, 0, 0, 0)),
        )
        ar, ma = (own if np.isscalar(own) else max(len(own), *own) for own in (p, q))
        states = max(ar + np.max(ps) * period, ma + np.max(qs) * period + 1) + d + ds * period
        lags = (1,) * min(d, MOST_STATES) + (period,) * min(ds, MOST_STATES)
    except (TypeError, ValueError):
        raise OptionError(
            "order= is (p, d, q), and seasonal_order= is (P, D, Q, period), in whole numbers."
        ) from None
    if states > MOST_STATES:
        raise OptionError(
            f"These orders need {states:,} states; the limit is {MOST_STATES}. Model a long season with sines and "
            "cosines in the formula."
        )
    return lags


def unpredicted(result: Any) -> int:
    """How many of the first periods only start the filter, as in a differenced series."""
    return int(max(result.loglikelihood_burn, result.nobs_diffuse))


@dataclass(frozen=True)
class Clock:
    """The training rows end at time `last`, and periods are `step` apart.

    Without a `column`, time is a row's position in its table.
    """

    column: str | None
    last: float
    step: float

    @classmethod
    def learn(cls, data: Dataset, column: str | None) -> tuple[Clock, Ints]:
        """With each row's period, counted from 0. A period without a row is a gap in the series."""
        if data.resampled and not data.in_time_order:
            raise OptionError(
                "ARIMA errors carry each response into the next rows, so they can be judged only on later ones. "
                "Use the plan RollingOrigin."
            )
        times = _times(data, column)
        if column is None:
            if (np.diff(times) <= 0).any():
                raise OptionError(
                    "The rows were put in order by a column. Give the model that column too, as time=."
                )
            return cls(None, float(times[-1]), 1.0), (times - times[0]).astype(np.intp)
        order = np.argsort(times, kind="stable")
        gaps = np.diff(times[order])
        if not len(gaps) or not gaps.min() > 0:
            repeated = np.isin(times, times[order][1:][gaps == 0]) | (len(times) < 2)
            raise DataError(
                f"A series has one row for each time, but {column} is repeated at {data.locate(repeated)}."
            )
        steps = gaps / gaps[gaps <= (1 + _UNEVEN) * gaps.min()].mean()
        if (np.abs(steps - np.rint(steps)) > _UNEVEN).any() or steps.sum() > _MOST_GAPS * len(times):
            raise DataError(
                f"ARIMA errors need evenly spaced times, of which some may be absent. {column} is not so."
            )
        periods = np.empty(len(times), np.intp)
        periods[order] = np.cumsum([0, *np.rint(steps)])
        return cls(column, float(times.max()), float(np.ptp(times) / periods.max())), periods

    def ahead(self, data: Dataset, continues_table: bool) -> Floats:
        """How many periods after the last training row each row comes. The rows of another table follow it."""
        if self.column is None and not continues_table:
            return data.positions.astype(float) + 1
        return np.rint((_times(data, self.column) - self.last) / self.step)


def _times(data: Dataset, column: str | None) -> Floats:
    times = data.positions.astype(float) if column is None else as_numbers(data[column], f"The time {column}")
    if np.isinf(times).any():
        raise DataError(f"The time {column} is infinite at {data.locate(np.isinf(times))}.")
    return times


@dataclass(frozen=True, eq=False)
class Process:
    """The errors in state-space form, with the mean and the covariance of the state after the last training row."""

    clock: Clock
    loading: Floats
    transition: Floats
    shocks: Floats
    noise: float
    state: Floats
    covariance: Floats

    @classmethod
    def of(cls, result: Any, clock: Clock, unit: float) -> Process:
        """From statsmodels' Kalman filter, which saw the response divided by `unit`."""
        filtered = result.filter_results
        selection = filtered.selection[..., -1]
        return cls(
            clock,
            filtered.design[0, :, -1] * unit,
            filtered.transition[..., -1].copy(),
            selection @ filtered.state_cov[..., -1] @ selection.T,
            float(filtered.obs_cov[0, 0, -1]) * unit**2,
            filtered.predicted_state[:, -1].copy(),
            filtered.predicted_state_cov[..., -1].copy(),
        )

    def forecast(self, ahead: Floats) -> Floats:
        """The errors' means and variances so many periods ahead; NaN for any that is not in the future."""
        is_future = ahead >= 1
        if (furthest := int(ahead[is_future].max(initial=0))) > MOST_AHEAD:
            raise DataError(
                f"A row lies {furthest:,} periods after the last one fitted; the limit is {MOST_AHEAD:,}."
            )
        path, weights = np.full((2, furthest + 1), np.nan), self.loading
        gathered = self.noise
        for step in range(1, furthest + 1):
            path[:, step] = weights @ self.state, weights @ self.covariance @ weights + gathered
            gathered += float(weights @ self.shocks @ weights)
            weights = weights @ self.transition
        return path[:, np.where(is_future, ahead, 0).astype(np.intp)]
