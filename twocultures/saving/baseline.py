"""The training rows in coarse form, and the cross-validated risk: what new rows are judged against."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

import prediction as pred
from prediction.risk.result import Risk
from prediction.scoring.held_out import HeldOut
from prediction.scoring.metrics import METRICS, find_metric
from prediction.validation import preferred_metric
from understanding.arrays import Bools, Floats, Ints
from understanding.data.columns import Column, Factor, as_factor, missing
from understanding.data.dataset import Dataset
from understanding.design.overview import overview
from understanding.display import Interval
from understanding.distributions.tails import critical_value
from understanding.errors import OptionError, TwoCulturesError
from understanding.explaining.background import coded_levels, is_grouping
from understanding.fits import Fit
from understanding.model import model_of
from understanding.settings import quiet_libraries

BINS, FEWEST_IN_BIN = 10, 5
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Spread:
    """A column's `counts` of cases: between `edges` for numbers, or in each of `levels` and then in all others.

    A column of groups has no counts. `missing` is the share of gaps before incomplete rows were dropped.
    `likeness` is the intraclass correlation of the bins, if the model has groups.
    """

    kind: Literal["number", "date", "text", "level"]
    counts: Floats
    edges: Floats | None = None
    levels: tuple[Hashable, ...] = ()
    low: float = np.nan
    high: float = np.nan
    median: float = np.nan
    missing: float = 0.0
    likeness: float = 0.0

    @classmethod
    def of(cls, values: Column, cases: Floats, groups: Ints | None, all_levels: bool = False) -> Spread:
        """From values without gaps. Rare levels are named only if the model itself names them."""
        if isinstance(values, Factor):
            counts = np.bincount(values.codes, cases, len(values.levels))
            named = counts >= (1e-9 if all_levels else FEWEST_IN_BIN)
            kind: Literal["text", "level"] = (
                "text" if all(isinstance(v, str) for v in values.levels) else "level"
            )
            spread = cls(kind, np.empty(0), levels=tuple(values.levels[k] for k in np.flatnonzero(named)))
        else:
            low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
            spread = cls("number", np.empty(0), _edges(values, cases), low=float(low), high=float(high))
            if len(values):
                middle = np.quantile(values, [0.45, 0.55], weights=cases, method="inverted_cdf").mean()
                spread = replace(spread, median=float(middle))
        bins = spread.bins_of(values)
        likeness = 0.0 if groups is None else _likeness(bins, groups)
        return replace(spread, counts=spread.tally(values, cases), likeness=likeness)

    def bins_of(self, values: Column) -> Ints:
        if self.edges is None:
            return as_factor(values).recoded(self.levels).codes
        return np.searchsorted(self.edges, np.asarray(values))

    def is_outside(self, values: Column) -> Bools:
        """Of numbers."""
        return (np.asarray(values) < self.low) | (np.asarray(values) > self.high)

    def tally(self, values: Column, cases: Floats) -> Floats:
        size = len(self.levels if self.edges is None else self.edges) + 1
        return np.bincount(self.bins_of(values), cases, size)


def _edges(values: Floats, cases: Floats) -> Floats:
    """Near the deciles, midway between two values. A value that fills a bin by itself gets one."""
    distinct, positions = np.unique(values, return_inverse=True)
    shares = np.bincount(positions, cases) / max(cases.sum(), 1)
    bins = int(np.clip(cases.sum() // (2 * FEWEST_IN_BIN), 2, BINS))
    below = np.searchsorted(shares.cumsum(), np.arange(1, bins) / bins - 1e-12)
    heavy = np.flatnonzero(shares > 1 / bins)
    below = np.unique([*below, *heavy, *(heavy - 1)]).astype(np.intp)
    below = below[(below >= 0) & (below < len(distinct) - 1)]
    return distinct[below] / 2 + distinct[below + 1] / 2


def _likeness(bins: Ints, groups: Ints) -> float:
    """Cohen's kappa for two rows of one group falling in one bin."""
    sizes, cells = (
        np.bincount(groups),
        np.unique(groups * (bins.max(initial=0) + 1) + bins, return_counts=True)[1],
    )
    pairs, chance = sizes @ (sizes - 1.0), float(((np.bincount(bins) / max(len(bins), 1)) ** 2).sum())
    if not pairs or chance == 1:
        return 0.0
    return float(np.clip((cells @ (cells - 1.0) / pairs - chance) / (1 - chance), 0, 1))


def group_size(groups: Ints | None) -> float:
    """That of the average row's group."""
    return (
        1.0 if groups is None or not len(groups) else float((np.bincount(groups) ** 2.0).sum() / len(groups))
    )


@dataclass(frozen=True, eq=False)
class Validation:
    """The risk under a `plan`, and the `calibration` of the same held-out predictions."""

    metric: str
    risk: Interval
    plan: str
    calibration: Mapping[str, Interval]

    @classmethod
    def of(cls, risk: Risk) -> Validation:
        return cls(risk.metric, risk.interval, risk.losses.splits.description, _calibration(risk))


def _calibration(risk: Risk) -> dict[str, Interval]:
    """Perfect predictions have a slope of 1, and an intercept or mean error of 0."""
    outcome = risk.losses.target.outcome
    if outcome == "classes" or not isinstance(risk.losses, HeldOut):
        return {}
    if outcome in ("event", "survival"):
        if np.isin(risk.table.predicted[np.isfinite(risk.table.predicted)], (0, 1)).all():
            return {}  # decisions, not probabilities
        found = risk.calibration()
        return {"calibration slope": found.slope, "calibration intercept": found.intercept}
    rows = next(iter(risk.table.repeats()))
    units = None if risk.table.units is None else risk.table.units[rows.rows]
    weights = np.ones(len(rows.observed)) if rows.weights is None else rows.weights

    def regression(x: Floats, y: Floats) -> Interval:
        """Through the origin, with a sandwich over units."""
        with np.errstate(all="ignore"):
            slope = (weights * x) @ y / ((weights * x) @ x)
            moves = weights * x * (y - slope * x) / ((weights * x) @ x)
        moves = moves if units is None else np.bincount(np.unique(units, return_inverse=True)[1], moves)
        margin = critical_value(max(len(moves) - 1, 1)) * np.linalg.norm(moves)
        return Interval(float(slope), float(slope - margin), float(slope + margin))

    centred = (values - rows.mean(values) for values in (rows.predicted, rows.observed))
    return {
        "calibration slope": regression(*centred),
        "mean error": regression(np.ones(len(weights)), rows.observed - rows.predicted),
    }


@dataclass(frozen=True, eq=False)
class Baseline:
    """The `columns` that predictions need, of a table of `rows`; and the `scores`, which are its predictions.

    A flexible model scores its own rows more boldly than new ones, so `held_out` counts the cross-validated scores in
    the same bins. `group_size` is the size of the average row's group.
    """

    columns: Mapping[str, Spread]
    scores: Mapping[str, Spread]
    held_out: Mapping[str, Floats]
    rows: int
    group_size: float
    validation: Validation | None

    @classmethod
    def of(cls, fit: Fit, risk: Risk | bool) -> Baseline:
        if not fit.design.has_rows:
            columns = {name: _unseen_column(fit, name) for name in fit.design.formula.predictors}
            return cls(columns, {}, {}, fit.design.rows.total, 1.0, None)
        data, cases = overview(fit.design, fit.model.grouping)
        groups = groups_in(fit, data)
        columns = {name: _column(fit, name, data, cases, groups) for name in fit.design.formula.predictors}
        predicted = scores_of(fit, fit.predict_rows(data, "average").values)
        scores = {name: _without_gaps(values, cases, groups) for name, values in predicted.items()}
        held_out: dict[str, Floats] = {}
        if (found := _risk(fit, risk)) is not None and fit.design.in_memory and found.method != "test":
            for name, values in scores_of(fit, next(iter(found.table.repeats())).predicted).items():
                held_out[name] = scores[name].tally(values, np.ones(len(values)))
        validation = None if found is None else Validation.of(found)
        return cls(columns, scores, held_out, fit.design.rows.total, group_size(groups), validation)


def scores_of(fit: Fit, predicted: Floats) -> dict[str, Floats]:
    """Predictions under the names of their columns in a scored file."""
    if predicted.ndim == 1:
        return {"predicted": predicted}
    return {
        f"probability_{name}": values for name, values in zip(fit.target.classes, predicted.T, strict=True)
    }


def groups_in(fit: Fit, data: Dataset) -> Ints | None:
    name = fit.model.grouping
    return as_factor(data[name]).codes + 1 if name is not None and str(name) in data.names else None


def _column(fit: Fit, name: str, data: Dataset, cases: Floats, groups: Ints | None) -> Spread:
    values, rows = data[name], fit.design.rows
    gaps: float = (rows.dropped.get(f"missing {name}", 0) + missing(values).mean() * rows.usable) / rows.total
    if fit.design.in_memory:  # a comparison drops incomplete rows before its models see them
        gaps = data.share_missing(name) or gaps
    if is_grouping(fit.coded_by, name):
        is_text = isinstance(values, Factor) and all(isinstance(level, str) for level in values.levels)
        return Spread("text" if is_text else "level", np.empty(0), missing=float(gaps))
    is_coded = bool(coded_levels(fit.coded_by, name, values))
    spread = _without_gaps(as_factor(values) if is_coded else values, cases, groups, is_coded)
    return replace(spread, missing=float(gaps), kind="date" if name in data.dates else spread.kind)


def _unseen_column(fit: Fit, name: str) -> Spread:
    """Its type alone, as far as the coding shows it."""
    encoding = fit.core.design.encoding
    factors = [encoding.factors.get(v.name) for v in encoding.formula.variables if v.columns == (name,)]
    is_text = any(factor and isinstance(factor.levels[0], str) for factor in factors)
    return Spread("date" if name in encoding.dates else "text" if is_text else "level", np.empty(0))


def _without_gaps(values: Column, cases: Floats, groups: Ints | None, all_levels: bool = False) -> Spread:
    known = np.flatnonzero(~missing(values) if isinstance(values, Factor) else np.isfinite(values))
    return Spread.of(values[known], cases[known], None if groups is None else groups[known], all_levels)


def _risk(fit: Fit, risk: Risk | bool) -> Risk | None:
    """Under a metric that has a name, or else the model's own."""
    model = model_of(fit)
    if isinstance(risk, Risk):
        target = risk.losses.target
        if (target.name, target.classes) != (fit.target.name, fit.target.classes):
            raise OptionError(
                f"That risk is of {target.description}, but the fit predicts {fit.target.description}."
            )
        if METRICS.get(risk.metric) == risk.scorer:
            return risk
        return risk.with_metric(find_metric(preferred_metric([model], None), target.outcome, target.classes))
    if not isinstance(risk, bool):
        raise OptionError(
            f"risk= takes True, False or what cross_validate returns, not {type(risk).__name__}."
        )
    if not risk or not fit.design.in_memory:
        return None
    try:
        with quiet_libraries():
            return pred.cross_validate(model, fit.design.data, pred.KFold(FOLDS, 1))
    except TwoCulturesError:  # too few rows or groups for the folds
        return None
