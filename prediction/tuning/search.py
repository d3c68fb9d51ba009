"""Score every candidate on the same splits: along the model's path if it has one, otherwise by the one loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from prediction.resampling.experiment import Experiment
from prediction.resampling.loop import resample, table_of
from prediction.scoring.contributions import mean_score
from prediction.scoring.metrics import METRICS, Metric
from prediction.scoring.needs import Forecasts, Request
from prediction.scoring.scored import Scored
from prediction.tuning.grid import Grid, Settings, combinations, configured, own_grid
from understanding.arrays import Floats
from understanding.cores import runs
from understanding.errors import FitError, OptionError
from understanding.fits import Fit
from understanding.model import Model, Path
from understanding.parallel import run_tasks

# The most held-out predictions that are kept at once.
_MOST_CELLS = 10_000_000


class Score(NamedTuple):
    """`failure` says why there is no `risk`."""

    risk: float
    std_error: float
    failure: str = ""


@dataclass(frozen=True, eq=False)
class Found:
    """A score for each combination of `grid`."""

    grid: Grid
    scores: Sequence[Score]
    method: str


@dataclass(frozen=True, eq=False)
class Search:
    """The experiment has one model."""

    experiment: Experiment
    metric: Metric

    @property
    def model(self) -> Model:
        return next(iter(self.experiment.models.values()))

    def run(self, grid: Grid | None, jobs: int | None) -> tuple[Found, Path | None]:
        """Without a grid, the model's own. The path is returned if every candidate lies on it."""
        # A path has only point predictions.
        model, name = self.model, None if self.metric.need else self.model.path_setting
        if name and grid is None and (path := self._path(model, None)):
            return Found({name: path.values}, list(self._along(model, path)), "path"), path
        if not (grid := grid or own_grid(model, self.experiment.data)):
            raise OptionError(
                f"{model.label} has no grid of its own. Pass one, such as grid={{'setting': [1, 2]}}."
            )
        if name is not None and name in grid and None not in grid[name]:
            others = {other: values for other, values in grid.items() if other != name}
            scores = []
            for variant in (configured(model, settings) for settings in combinations(others)):
                if not (path := self._path(variant, grid[name])):
                    break
                scores += list(self._along(variant, path))
            else:
                return Found({**others, name: grid[name]}, scores, "path"), None if others else path
        candidates = [configured(model, settings) for settings in combinations(grid)]
        scores = run_tasks(self._resampled, candidates, jobs, f"Tuning {model.label}")
        return Found(grid, scores, "each candidate"), None

    def fit(self, settings: Settings, path: Path | None) -> Fit:
        if path and path.fit:
            return path.fit(*settings.values())
        return configured(self.model, settings).fit(self.experiment.data, seed=self.experiment.seed)

    def _path(self, model: Model, values: Sequence[Any] | None) -> Path | None:
        data, splits = self.experiment.data, self.experiment.splits
        if splits.training is None:
            return model.path(data, splits.folds, values)
        if not (whole := model.path(data, np.full((1, len(data)), -1), values)):
            return None
        # A fold that lists its training rows becomes a table of its own: those rows, then its test rows.
        parts = {}
        for fold in splits.every:
            train, test = splits.train(fold), splits.test(fold)
            rows = data.take(np.concatenate([train, test]), resampled=True)
            if not (
                part := model.path(rows, np.repeat([[-1, 0]], [len(train), len(test)], axis=1), whole.values)
            ):
                return None
            parts[fold] = part.predicted(slice(None))[:, 0, len(train) :].copy()

        def predicted(chosen: slice) -> Floats:
            first = next(iter(parts.values()))[chosen]
            table = np.full((len(first), *splits.folds.shape, *first.shape[2:]), np.nan)
            for fold, part in parts.items():
                table[:, fold[0], splits.test(fold)] = part[chosen]
            return table

        return Path(whole.values, predicted, None, whole.fit)

    def _along(self, model: Model, path: Path) -> Iterator[Score]:
        folds = self.experiment.splits.folds
        is_squared = (
            self.metric in (METRICS["rmse"], METRICS["mse"]) and self.experiment.response.trials is None
        )
        is_whole = len(folds) == 1 or folds.min() >= 0
        if path.squared_errors is not None and is_squared and is_whole and folds.max(axis=1).all():
            yield from self._from_squared_errors(path.squared_errors)
            return
        for batch in runs(len(path.values), max(1, _MOST_CELLS // folds.size)):
            for value, predicted in zip(path.values[batch], path.predicted(batch), strict=True):
                if (np.isnan(predicted).reshape(*folds.shape, -1).any(axis=2) & (folds >= 0)).any():
                    yield self._resampled(configured(model, {str(model.path_setting): value}))
                else:
                    yield self._score(predicted)

    def _from_squared_errors(self, sums: Floats) -> Iterator[Score]:
        """A fold scores as one row would that had its total weight and its mean squared error."""
        experiment = self.experiment
        totals: list[Any] = [
            np.bincount(labels + np.intp(1), experiment.weights)[1:] for labels in experiment.splits.folds
        ]
        blanks = [
            Scored(0.0 * t, 0.0 * t, t, np.arange(len(t)), experiment.families[0], slice(None))
            for t in totals
        ]
        cuts = np.cumsum([len(total) for total in totals])[:-1]
        for own in sums:
            parts = zip(blanks, np.split(own, cuts), totals, strict=True)
            repeats = [replace(rows, predicted=np.sqrt(part / total)) for rows, part, total in parts]
            yield self._with_error(sum(map(self.metric.score, repeats)) / len(repeats), repeats)

    def _resampled(self, model: Model) -> Score:
        experiment, need = self.experiment, self.metric.need
        request = None if need is None else Request(need.of_intervals)
        try:
            held_out = resample(
                model,
                experiment.data,
                experiment.target,
                experiment.splits,
                seed=experiment.seed,
                request=request,
            )
        except FitError as error:
            return Score(np.nan, np.nan, str(error))
        return self._score(held_out.predicted, held_out.forecasts)

    def _score(self, predicted: Floats, forecasts: Forecasts | None = None) -> Score:
        table = table_of(self.experiment, self.experiment.response, predicted, forecasts)
        table = replace(table, units=self.experiment.data.units).for_metric(self.metric)[0]
        repeats = list(table.repeats())
        with np.errstate(all="ignore"):
            return self._with_error(mean_score(table, repeats, self.metric), repeats)

    def _with_error(self, risk: float, repeats: Sequence[Scored]) -> Score:
        with np.errstate(all="ignore"):
            if not np.isfinite(risk):
                return Score(np.nan, np.nan, f"Its held-out {self.metric.label} is not finite.")
            return Score(risk, float(np.sqrt(sum(map(self._variance, repeats)) / len(repeats))))

    def _variance(self, rows: Scored) -> float:
        """Of one repeat's score, from the spread of its folds; or, if it has one fold, of its rows or groups."""
        parts, units = rows.folds, self.experiment.data.units
        if not parts.max():
            parts = (
                np.arange(len(parts))
                if units is None
                else np.unique(units[rows.rows], return_inverse=True)[1]
            )
        if (count := int(parts.max()) + 1) < 2:
            return np.nan
        if (influence := self.metric.for_units(units).influence(rows)) is not None:
            sums = np.bincount(parts, influence) / len(parts)
            return float(sums @ sums * count / (count - 1))
        # A score of all rows together may be undefined on a few, so a part at a time is left out instead.
        parts, count = parts % 20, min(count, 20)
        return float(np.var([self.metric.score(rows.take(parts != k)) for k in range(count)]) * (count - 1))
