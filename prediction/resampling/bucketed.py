"""The held-out losses of partitioned rows. Predictions are never stored: a metric is one more pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from prediction.resampling.buckets import Buckets, by_bucket
from prediction.scoring.held_out import HeldOut, Losses, case_weights
from prediction.scoring.metrics import METRICS, MeanLoss, Metric, shares
from prediction.scoring.needs import Need, Tested
from prediction.scoring.scored import Scored
from prediction.splitting.splits import Splits
from understanding.arrays import Floats
from understanding.data.dask_frames import needs_all_rows
from understanding.data.dataset import Dataset
from understanding.design.response import Target
from understanding.distributions.distribution import Distribution
from understanding.distributions.likelihood import Likelihood
from understanding.fits import Fit
from understanding.forecasting.forecaster import has_only_probabilities, of_probabilities

# Repeats by rows, and how many of the predictions met an unseen level.
type Predict = Callable[[Dataset], tuple[Floats, int]]
# The rows' distributions, for each repeat.
type Forecast = Callable[[Dataset], list[Distribution]]


class _Summed(NamedTuple):
    """`means` is repeats by occupied buckets, which have these `totals` of weight."""

    means: Floats
    totals: Floats
    unseen: int = 0
    measure: str = ""


@dataclass(frozen=True, eq=False)
class BucketedLosses(Losses):
    """`forecast` prepares the folds' distributions, which may take further passes."""

    target: Target
    family: Likelihood
    splits: Splits
    buckets: Buckets
    predict: Predict
    forecast: Callable[[], Forecast] | None = None
    _summed: list[tuple[Metric | Need, _Summed]] = field(default_factory=list, init=False)

    @property
    def n(self) -> int:
        return len(self.buckets.data)

    def whole(self) -> NoReturn:
        raise needs_all_rows("This")

    def of_fit(self, fit: Fit) -> BucketedLosses:
        """Those of one fit's predictions for all the rows."""
        forecast = partial(_forecast_by, fit, self.buckets)
        return replace(self, predict=partial(_by_fit, fit.without_rows()), forecast=forecast)

    def for_metric(self, metric: Metric) -> tuple[HeldOut, Metric]:
        """A table whose rows are the buckets, with their mean losses as predictions; and the metric on those."""
        totals, described = (
            self.buckets.totals,
            (metric.name, metric.label, metric.outcomes, metric.sign, metric.bounds),
        )
        occupied, (means, weights, *_) = totals > 0, self._mean_losses(metric)
        if metric.name == "r2":
            mean = self.buckets.sums.sum() / totals.sum()
            constant = replace(self, predict=partial(_constant, np.full((1, len(totals)), mean)))
            observed, summary = constant._mean_losses(metric).means[0], _RatioOfLosses(*described)
        else:
            observed = np.zeros(means.shape[1])
            summary = MeanLoss(*described, lambda rows: rows.predicted, metric.power)  # type: ignore[assignment]
        splits = Splits(self.folds[: len(means), occupied], self.splits.description)
        return HeldOut(
            self.target,
            self.family,
            observed,
            means,
            weights,
            None,
            np.flatnonzero(occupied),
            splits,
        ), summary

    def of_training_means(self) -> BucketedLosses:
        sums, totals = self.buckets.sums, self.buckets.totals
        means = [
            np.divide(*(values.sum() - np.bincount(labels + 1, values)[1:] for values in (sums, totals)))[
                labels
            ]
            for labels in self.folds.astype(np.intp)
        ]
        return replace(self, predict=partial(_constant, np.array(means)), forecast=None)

    def supplies(self, need: Need | None) -> bool:
        if need is None or has_only_probabilities(self.target):
            return True
        return self.forecast is not None and not need.of_intervals

    def measure(self, need: Need) -> str:
        return self._mean_losses(need).measure

    def unseen(self, metric: Metric) -> int:
        return self._mean_losses(metric).unseen

    def _mean_losses(self, asked: Metric | Need) -> _Summed:
        """R squared asks for the squared errors."""
        if isinstance(asked, Metric):
            asked = METRICS["mse"] if asked.name == "r2" else asked.need or asked
        for known, summed in self._summed:
            if known == asked:
                return summed
        summed = self._of_distributions(asked) if isinstance(asked, Need) else self._of_predictions(asked)
        self._summed.append((asked, summed))
        return summed

    def _of_predictions(self, metric: Metric) -> _Summed:
        predict, scoring, family, totals = self.predict, self.buckets, self.family, self.buckets.totals

        def part(data: Dataset) -> tuple[Floats, int]:
            (observed, weights), (predicted, unseen) = scoring.read(data), predict(data)
            folds = np.zeros(len(data), dtype=np.int8)
            losses = [
                _losses(metric, Scored(observed, row, weights, folds, family, slice(None)))
                for row in predicted
            ]
            return np.array(
                [by_bucket(data, each if weights is None else each * weights) for each in losses]
            ), unseen

        sums, unseen = self.buckets.data.reduce(part)
        return _Summed(sums[:, totals > 0] / totals[totals > 0], totals[totals > 0], unseen)

    def _of_distributions(self, need: Need) -> _Summed:
        if not self.supplies(need):
            raise needs_all_rows("This score of distributions")
        predict, scoring, target = self.predict, self.buckets, self.target
        forecast = None if self.forecast is None or has_only_probabilities(target) else self.forecast()

        def part(data: Dataset) -> tuple[Floats, Floats, list[str]]:
            observed, weights = scoring.read(data)
            precisions = scoring.precisions(data, weights)
            cases = np.ones(len(data)) if weights is None else case_weights(weights, precisions)
            assert cases is not None
            with np.errstate(all="ignore"):
                if forecast is None:
                    each = [of_probabilities(target, own, precisions) for own in predict(data)[0]]
                else:
                    each = forecast(data)
                values = [need.values(Tested(own, observed, data, target)) for own in each]
            sums = np.array([by_bucket(data, own * cases) for own in values])
            return sums, by_bucket(data, cases), [each[0].measure]

        sums, totals, measures = scoring.data.reduce(part)
        occupied = scoring.totals > 0
        return _Summed(sums[:, occupied] / totals[occupied], totals[occupied], measure=measures[0])


def require_summable(metric: Metric, family: Likelihood) -> None:
    """Before any fitting, try the metric on two made-up rows."""
    if metric.name != "r2":
        values, folds = np.array([0.0, 1.0]), np.zeros(2, dtype=np.int8)
        with np.errstate(all="ignore"):
            _losses(metric, Scored(values, values, None, folds, family, slice(None)))


def _losses(metric: Metric, rows: Scored) -> Floats:
    if metric.need is not None or (losses := metric.losses(rows)) is None:
        raise needs_all_rows(
            f"The metric {metric.name}",
            "Choose one that is a loss of each row's prediction, such as 'deviance'.",
        )
    return losses


def _by_fit(fit: Fit, data: Dataset) -> tuple[Floats, int]:
    return fit.predict_rows(data, "error").values[None], 0


def _forecast_by(fit: Fit, buckets: Buckets) -> Forecast:
    buckets.ready([fit])
    return lambda data: [own for own in [fit.stated_distribution(data, "error")] if own is not None]


def _constant(by_repeat_and_bucket: Floats, data: Dataset) -> tuple[Floats, int]:
    return by_repeat_and_bucket[:, data.units], 0


class _RatioOfLosses(Metric):
    """R squared, where `predicted` holds mean squared errors and `observed` those of predicting the mean."""

    def score(self, rows: Scored) -> float:
        variance = rows.mean(rows.observed)
        return 1 - rows.mean(rows.predicted) / variance if variance else np.nan

    def influence(self, rows: Scored) -> Floats:
        return (
            ((1 - self.score(rows)) * rows.observed - rows.predicted)
            * shares(rows)
            / rows.mean(rows.observed)
        )
