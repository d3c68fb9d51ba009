"""What `suggest` returns."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from prediction.risk.result import Risk
from prediction.scoring.intervals import shortfall_interval
from twocultures.suggestion.model import SearchFit
from twocultures.suggestion.reference import gap_scale, share_closed
from twocultures.suggestion.steps import Step
from understanding.display import (
    Block,
    Code,
    Described,
    Facts,
    Interval,
    Note,
    Percent,
    Plot,
    Summary,
    Table,
    Text,
)
from understanding.model import Model, model_of
from understanding.problems import kind_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LINE = 74


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion(Described):
    """`start` and `black_box` are the risks of the formula as given and of boosting on its variables.

    `risks` are those of the search cut off after each step, and `routes` are the steps that it took in each fold.
    """

    search: SearchFit
    start: Risk
    risks: tuple[Risk, ...]
    black_box: Risk
    routes: tuple[tuple[Step, ...], ...]

    @property
    def fit(self) -> Any:
        """The suggested formula, fitted on all the rows. Its tests and intervals ignore the search."""
        return self.search.chosen

    @property
    def model(self) -> Model:
        """The suggested formula with its family, weights and groups."""
        return model_of(self.search.chosen)

    @property
    def formula(self) -> str:
        return self.model.formula

    @property
    def risk(self) -> Risk:
        """The risk of the whole search, repeated inside each fold."""
        return self.risks[-1]

    @property
    def gap_closed(self) -> float:
        """The share of the gap to boosting, in mean loss. NaN if boosting is not 2% better than the formula."""
        return share_closed(self.start, self.risk, self.black_box) if self.search.steps else np.nan

    @cached_property
    def gain(self) -> Interval:
        """How much better the search is than the formula as given, paired."""
        return shortfall_interval(self.start.table, self.risk.table, self.risk.scorer)

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each change: `term`, `risk risk_lower risk_upper` after it, `gap_closed` and `picked`.

        `picked` is the share of folds whose own search added a term in the same variables, or chose the same scale.
        """
        rows = [
            [step.change, *risk.interval, share_closed(self.start, risk, self.black_box), self._picked(step)]
            for step, risk in zip(self.search.steps, self.risks, strict=False)
        ]
        columns = ["term", "risk", "risk_lower", "risk_upper", "gap_closed", "picked"]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="step"), columns)

    def _picked(self, step: Step) -> float:
        def subject(step: Step) -> object:
            return step.sources or step.change.replace("quasi", "")

        return float(np.mean([subject(step) in map(subject, route) for route in self.routes]))

    @property
    def notes(self) -> tuple[str, ...]:
        searched = "These terms were chosen on these rows, so their p-values and AIC will flatter them."
        kinds = [kind_of(problem) for problem in self.fit.problems]
        in_folds = (note for note in self.risk.notes if kind_of(note) not in kinds)
        return (*self.fit.problems, *in_folds, *([searched] if self.search.steps else []))

    def summary(self) -> Summary:
        label = self.risk.scorer.label
        facts = {
            "rows": self.risk.n,
            "plan": self.risk.table.splits.description,
            f"{label} as given": self.start.interval,
            f"{label} of boosting": self.black_box.interval,
        }
        blocks = [Facts(facts), *(self._changes() if self.search.steps else self._no_changes())]
        title = f"Suggested terms for {self.start.table.target.description}"
        return Summary(title, [*blocks, *map(Note, self.notes)])

    def _no_changes(self) -> list[Block]:
        behind = shortfall_interval(self.start.table, self.black_box.table, self.risk.scorer)
        rest = [" Boosting is still better by ", behind, ", in ways that no single term captures."]
        return [
            Text(
                ["No term is clearly missing: keep the formula.", *(rest if behind.lower > 0 else [])],
                lead=True,
            )
        ]

    def _changes(self) -> list[Block]:
        label = self.risk.scorer.label
        steps = self.steps.set_index("term").drop(columns=["risk_lower", "risk_upper"])
        table = Table(
            steps.dropna(axis="columns", how="all"),
            formats={"gap_closed": "percent", "picked": "percent"},
            labels={"risk": label, "gap_closed": "gap closed"},
        )
        caption = "Held-out risk after each step, with 95% intervals. Each fold ran its own search."
        return [table, Text(self._sentences(), lead=True), Code(self._written()), Plot(self.plot, caption)]

    def _sentences(self) -> list[object]:
        label, closed = self.risk.scorer.label, self.gap_closed
        parts: list[object] = [f"Repeated inside each fold, the search has {label} ", self.risk.interval]
        if self.gain.estimate <= 0:
            parts += [
                ", no better than the formula as given. Its terms failed on some held-out rows: keep the "
            ]
            parts += ["formula as given, and treat these terms as leads."]
            return parts
        parts += [", a gain of ", self.gain, " on the formula as given"]
        if np.isnan(closed):
            parts += [". Boosting hardly improves on that formula, so there was no gap to close."]
        else:
            parts += [". That closes ", Percent(closed), f" of the gap to boosting, {gap_scale(self.risk)}."]
        if self.gain.lower <= 0:
            parts += [" The gain is uncertain, so treat these terms as leads."]
        return parts

    def _written(self) -> str:
        """The formula over several lines, which the parser reads as one."""
        first, *others = re.split(r" \+ (?![^(]*\))", self.formula)
        lines = [first]
        for term in others:
            if len(lines[-1]) + len(term) + 3 > _LINE:
                lines.append(" ")
            lines[-1] += f" + {term}"
        changed = self.model.family != model_of(self.search).family
        return "\n".join([*lines, *([f'family="{self.model.family}"'] if changed else [])])

    def plot(self) -> Figure:
        """The risk after each step, between the formula as given and boosting."""
        from twocultures.suggestion.figures import plot_steps

        terms = [step.change for step in self.search.steps]
        intervals = [risk.interval for risk in (self.start, *self.risks)]
        return plot_steps(terms, intervals, self.black_box.interval, self.black_box.scorer.label)
