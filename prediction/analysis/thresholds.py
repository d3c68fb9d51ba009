"""Cost against threshold, and a model that searches for its threshold inside its own training rows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from prediction.analysis.cases import Cases, require_event
from prediction.analysis.decisions import Confusion, cost_interval, learnt_shares
from prediction.resampling.loop import resample
from prediction.scoring.costs import (
    Costs,
    bayes_threshold,
    by_class,
    expected_cost,
    read_prior,
    reweighting,
)
from prediction.scoring.held_out import HeldOut
from prediction.scoring.metrics import Metric
from prediction.scoring.ranking import Ranking
from prediction.splitting.plans import inner_splits
from understanding.arrays import Floats
from understanding.data.columns import as_factor, missing
from understanding.data.dataset import Data, Dataset
from understanding.data.rows import keep_usable
from understanding.design.response import Response
from understanding.display import Block, Described, Facts, Note, Plot, Summary, Text
from understanding.errors import OptionError, require_whole
from understanding.fits import Fit, Predicted
from understanding.formula import Unseen
from understanding.model import Wrapper

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from prediction.risk.result import Risk


@dataclass(frozen=True, eq=False, repr=False)
class CostCurve(Described):
    """The mean cost of deciding for the event above each threshold, on held-out probabilities."""

    name: str
    cases: Cases
    matrix: Floats
    prior: Floats | None
    learnt_shares: Floats

    @property
    def theoretical(self) -> float:
        """The cheapest threshold if the probabilities are calibrated."""
        return bayes_threshold(self.matrix, reweighting(self.prior, self.learnt_shares))

    @cached_property
    def threshold(self) -> float:
        """The cheapest on these cases: midway between two scores, and among equals the nearest to `theoretical`."""
        ranking = Ranking.of(self.cases.observed, self.cases.score, self.cases.unit_weights)
        below = np.vstack([[0, 0], np.column_stack([ranking.others, ranking.events]).cumsum(axis=0)])
        below = below / below[-1].sum() * reweighting(self.prior, below[-1] / below[-1].sum())
        costs = below @ self.matrix[:, 0] + (below[-1] - below) @ self.matrix[:, 1]
        lows, highs = np.append(-np.inf, ranking.scores), np.append(ranking.scores, np.inf)
        cuts = np.concatenate([[0 if highs[0] > 0 else -np.inf], (lows[1:-1] + highs[1:-1]) / 2, [1]])
        cuts[(lows <= self.theoretical) & (self.theoretical < highs)] = self.theoretical
        cheapest = cuts[costs <= costs.min() + 1e-12 * np.ptp(self.matrix)]
        return float(cheapest[np.abs(cheapest - self.theoretical).argmin()])

    @cached_property
    def table(self) -> pd.DataFrame:
        """`threshold flagged cost lower upper`, with pointwise bounds that take the probabilities as fixed."""
        cases, steps = self.cases, np.linspace(0, 1, 51)
        cuts = np.unique([*steps, *np.quantile(cases.score, steps), self.theoretical, max(self.threshold, 0)])
        truth, rows = by_class(cases.observed), []
        size = cases.unit_weights * (truth @ reweighting(self.prior, np.average(truth, 0, cases.weights)))
        for cut in cuts:
            decided = (cases.score > cut).astype(np.intp)
            rows.append(
                (
                    cut,
                    size @ decided / size.sum(),
                    *cost_interval(cases, truth, decided, self.matrix, self.prior),
                )
            )
        return pd.DataFrame(rows, columns=["threshold", "flagged", "cost", "lower", "upper"])

    def plot(self) -> Figure:
        from prediction.analysis.figures import REFERENCE, line_with_band
        from understanding.display.theme import PALETTE, literal, new_figure

        figure, ax = new_figure()
        line_with_band(ax, self.table, "threshold", "cost")
        ax.axvline(self.theoretical, **REFERENCE, label="cheapest if calibrated")
        ax.axvline(max(self.threshold, 0), color=PALETTE[1], linewidth=1, label="cheapest on these cases")
        ax.set(xlabel=f"threshold on P({literal(self.cases.classes[1])})", ylabel="mean cost of a case")
        ax.legend()
        return figure

    def summary(self) -> Summary:
        table = self.table.set_index("threshold")["cost"]
        facts = {
            "response": self.cases.description,
            "cost there": table[max(self.threshold, 0)],
            "threshold if calibrated": [self.theoretical, ", at a cost of ", table[self.theoretical]],
        }
        caveat = "The least cost is flattered by the search. Cross-validate Thresholded(model, costs) for a fair one."
        blocks: list[Block] = [
            Text(["Cheapest threshold ", self.threshold], lead=True),
            Facts(facts),
            Note(caveat),
        ]
        return Summary(
            f"Costs of {self.name}", [*blocks, Plot(self.plot, "Held-out cost against threshold.")]
        )


def _curve(name: str, table: HeldOut, costs: Any, prior: Any, shares: Floats) -> CostCurve:
    cases = Cases.held_out(table)
    return CostCurve(
        name, cases, Costs.of(costs).matrix(cases.classes), read_prior(prior, cases.classes), shares
    )


def held_out_costs(risk: Risk, costs: Any, prior: Any) -> CostCurve:
    require_event(risk.table, "A threshold")
    return _curve(risk.name, risk.table, costs, prior, learnt_shares(risk))


@dataclass(frozen=True)
class Thresholded(Wrapper):
    """A model of two classes that decides: it predicts 1 for the event and 0 otherwise, and is scored by cost.

    Its threshold minimises the cost of out-of-fold probabilities within the training rows, so cross-validating
    it pays for the search. `costs` and `prior` are as for `expected_cost`.

    >>> Thresholded("status ~ .", {"bad": 5, "good": 1}).fit(loans).decide(applicants)
    """

    costs: Any = None
    _: KW_ONLY
    prior: Any = None
    folds: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("folds", self.folds, 2)
        object.__setattr__(self, "costs", Costs.of(self.costs))

    @property
    def own_metric(self) -> Metric:
        return expected_cost(self.costs, prior=self.prior)

    def response(self, data: Dataset) -> Response:
        response = self.model.response(data)
        if response.target.outcome != "event":
            raise OptionError(
                f"A threshold needs a response with two classes, which {response.target.name} is not."
            )
        self.own_metric.for_classes(response.target.classes)
        return response

    def fit(self, data: Data, *, seed: int = 0) -> ThresholdedFit:
        given = Dataset.of(data)
        data = keep_usable(given, self.unusable(given))[0]
        if data.units is None and self.grouping is not None:
            data = data.having(units=as_factor(data[self.grouping]).codes)
        response = self.response(data)
        inner, target = self.model.fit(given, seed=seed), response.target
        splits, weights = inner_splits(data, response, seed, self.folds), inner.design.weights
        predicted = resample(self.model, data, target, splits, seed=seed).predicted
        positions = inner.design.rows.positions
        table = HeldOut(
            target, target.family, response.observed, predicted, weights, data.units, positions, splits
        )
        shares = np.average(by_class(response.observed), axis=0, weights=weights)
        return ThresholdedFit(
            self, inner.design, inner, _curve(self.model.label, table, self.costs, self.prior, shares)
        )


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdedFit(Fit):
    """`inner` gives the probabilities, and `curve` is the search."""

    model: Thresholded
    inner: Fit
    curve: CostCurve

    problems = property(lambda self: self.inner.problems)

    @property
    def threshold(self) -> float:
        return self.curve.threshold

    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        probability, strangers = self.inner.predict_rows(data, unseen)
        return Predicted(np.where(np.isnan(probability), np.nan, probability > self.threshold), strangers)

    def decide(self, new: Data | None = None, *, unseen: Unseen = "error") -> pd.Series:
        """The class decided for each row."""
        return self.predict(new, unseen=unseen).map(dict(enumerate(self.curve.cases.classes)))

    def confusion(self, new: Data, *, granted: Hashable | None = None) -> Confusion:
        """The confusion table on new rows, whose outcomes may be missing."""
        data, target = Dataset.of(new), self.target
        probability = self.inner.predict_rows(data, "average").values
        scored = np.flatnonzero(~np.isnan(probability))
        data, rows = keep_usable(data, {"missing a predictor": np.isnan(probability)})
        seen = np.flatnonzero(
            ~np.any([missing(data[name]) for name in target.formula.response.columns], axis=0)
        )
        observed, response = np.full(len(data), np.nan), target.read(data.take(seen))
        if response.trials is not None:
            raise OptionError(
                "For successes and failures, use evaluate(fit.inner, new).confusion(fit.threshold)."
            )
        observed[seen] = response.observed
        cases = Cases(
            target.description, self.curve.cases.classes, observed, probability[scored], notes=rows.notes
        )
        model = self.model
        return Confusion.of(
            model.label, cases, self.threshold, model.costs, model.prior, granted, self.curve.learnt_shares
        )

    def plot(self) -> Figure:
        return self.curve.plot()

    def summary(self) -> Summary:
        event = self.curve.cases.classes[1]
        facts = {
            "response": self.target.description,
            "rows": self.n,
            "threshold if calibrated": self.curve.theoretical,
        }
        headline = Text([f"Decides {event} where P({event}) > ", self.threshold], lead=True)
        figure = Plot(self.plot, "Out-of-fold cost against threshold, within the training rows.")
        return Summary(self.model.label, [headline, Facts(facts), figure, self.inner.summary()])
