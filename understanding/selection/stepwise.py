"""Stepwise selection of whole terms, which never keeps an interaction without its margins."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from understanding.account import Account, Statement
from understanding.arrays import Ints
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.design.weights import MOST_CASES
from understanding.display import Block, Facts, Note, Summary, Table
from understanding.display.noted import NotedFrame, with_notes
from understanding.distributions.distribution import Distribution
from understanding.docstrings import documented
from understanding.errors import DataError, FitError, NotOffered, OptionError, counted, require_choice
from understanding.fits import Fit
from understanding.formula import Unseen
from understanding.formula.spelling import calls
from understanding.inference.bootstrap import bootstrap, case_by_case, resampled_design
from understanding.inference.describe import likelihood_facts
from understanding.inference.maximum_fit import MaximumFit
from understanding.inference.testing import Tests
from understanding.model import FormulaModel
from understanding.parametric import ParametricFit
from understanding.regression.fit import RegressionFit
from understanding.regression.model import Regression
from understanding.selection.least_squares import LinearScope, scope_of
from understanding.selection.scope import CRITERIA, Estimating, Measure, Scope, Subset
from understanding.wrapped import WrappedFit

if TYPE_CHECKING:
    from understanding.diagnostics import Checks
    from understanding.survival.fit import SurvivalFit

_MOST_REFITS = 2_000_000
_REPLICATES = 200
_FEWEST_REPLICATES = 20
# What printing may spend on the bootstrap, in multiplications: a few seconds.
_PRINTING_BUDGET = 3e10
# What a pass costs for each row and in all, in the same units, whatever the number of columns.
_ROW_COST, _CALL_COST = 2e3, 3e6
# No subset of a survival model starts from its neighbour's fit, and each builds its risk sets anew.
_SURVIVAL_COST = 4
_MOST_SHOWN = 40


class Step(NamedTuple):
    move: str
    subset: Subset
    measure: Measure
    criterion: float


@documented
@dataclass(frozen=True)
class Stepwise(FormulaModel):
    """Stepwise selection: add or remove the term that improves a criterion most, until none does.

    The path is that of R's ``step``. Cross-validating this model repeats the search in each fold.

    Parameters
    ----------
    formula : str
        The response, and all the terms to choose from.
    criterion : {"aic", "aicc", "bic", "adj_r2"}, default "aic"
        What is improved.
    direction : {"both", "forward", "backward"}, default "both"
        Whether terms may be added and removed, only added, or only removed.
    family
    event
    weights
    weights_are
    functions
    start : str or list of str, optional
        The terms to begin with, as a formula or a list. The default is all of them; or none, for "forward" and
        where the columns could fit every row.
    keep : str or list of str, default ()
        Terms that always stay.
    link

    Examples
    --------
    >>> und.Stepwise("y ~ .", "bic").fit(tc.datasets.load("cement")).formula
    'y ~ x1 + x2'
    """

    criterion: Literal["aic", "aicc", "bic", "adj_r2"] = "aic"
    direction: Literal["both", "forward", "backward"] = "both"
    _: KW_ONLY
    start: str | Sequence[str] | None = None
    keep: str | Sequence[str] = ()
    link: str | None = None

    takes_counts = takes_survival = True
    special_terms = frozenset({"strata"})

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("criterion", self.criterion, CRITERIA)
        require_choice("direction", self.direction, ("both", "forward", "backward"))
        _ = self.regression

    @property
    def link_name(self) -> str | None:
        return self.link

    @property
    def label(self) -> str:
        return f"Stepwise({self.formula}, {self.criterion})"

    @property
    def regression(self) -> Estimating:
        if calls(self.formula, "Surv"):
            from understanding.survival.model import Survival

            if self.criterion == "adj_r2" or self.link is not None:
                raise OptionError(
                    "A survival model has no link to choose, and is selected by 'aic', 'aicc' or 'bic'."
                )
            settings = {field.name: vars(self)[field.name] for field in fields(FormulaModel)}
            return Survival(**settings)
        return Regression(
            self.formula,
            self.family,
            self.link,
            self.weights,
            self.event,
            functions=self.functions,
            weights_are=self.weights_are,
        )

    def grid(self, data: Dataset) -> Mapping[str, Sequence[Any]]:
        return {"criterion": ["bic", "aicc", "aic"]}

    def fit(self, data: Data, *, seed: int = 0) -> StepwiseFit:
        scope = scope_of(self.regression, self.design(data))
        steps = self.search(scope)
        chosen = scope.fit(steps[-1].subset)
        passes = 1 if isinstance(scope, LinearScope) else scope.effort * len(scope.measured)
        work = passes * scope.design.n * (scope.design.encoding.width**2 + _ROW_COST)
        work += _CALL_COST * (max(passes, len(steps)) + 10)
        if chosen.target.outcome == "survival":
            fit: Any = SelectedSurvivalFit(
                self, chosen.design, chosen, scope.design, steps, seed, _SURVIVAL_COST * work
            )
            return fit
        return StepwiseFit(
            self, chosen.design, chosen.maximum, chosen.precise, scope.design, chosen, steps, seed, work
        )

    def search(self, scope: Scope) -> list[Step]:
        kept, most = scope.find(self.keep), _most_parameters(scope.design)
        subset = self._start(scope, most) | kept
        if (
            not isinstance(scope, LinearScope)
            and len(scope.terms) ** 2 * (scope.design.n + 2000) > 1000 * _MOST_REFITS
        ):
            raise OptionError(
                f"A stepwise search of {len(scope.terms):,} terms could take {len(scope.terms) ** 2 // 2:,} fits of "
                f"{scope.design.n:,} rows each, which is too many to finish. Use Lasso, or fewer terms."
            )
        # Between equal fits, the one without a useless term wins, and a later term goes first.
        tie_breaks = 1e-8 * (1 + np.arange(len(scope.terms)) / max(len(scope.terms), 1))
        tie_breaks *= 1e-4 if self.criterion == "adj_r2" else 1
        measure = scope.measure(subset)
        steps = [Step("start", subset, measure, float(scope.criterion(self.criterion, measure)))]
        while terms := self._moves(scope, subset, kept):
            measures = scope.measure_changes(subset, terms)
            values = np.where(
                measures.rank <= max(most, measure.rank), scope.criterion(self.criterion, measures), np.inf
            )
            charged = (
                np.nan_to_num(values, nan=np.inf)
                + np.where([k in subset for k in terms], -1, 1) * tie_breaks[terms]
            )
            best = int(charged.argmin())
            following = subset ^ {terms[best]}
            if not charged[best] < steps[-1].criterion or any(step.subset == following for step in steps):
                break
            move = f"{'-' if terms[best] in subset else '+'} {scope.terms[terms[best]].name}"
            subset, measure = following, Measure(*(values[best] for values in measures))
            steps.append(Step(move, subset, measure, float(values[best])))
        return steps

    def _start(self, scope: Scope, most: float) -> Subset:
        if self.start is not None:
            return scope.find(self.start)
        if self.direction == "backward" and np.isfinite(most):
            raise OptionError(
                f"Backward selection cannot start: {scope.design.encoding.width:,} columns would fit all "
                f"{scope.design.cases:,} rows exactly. Use direction='forward', or Lasso."
            )
        return frozenset() if self.direction == "forward" or np.isfinite(most) else scope.everything

    def _moves(self, scope: Scope, subset: Subset, kept: Subset) -> list[int]:
        needed = kept.union(*(scope.margins[k] for k in subset))
        removable = subset - needed if self.direction != "forward" else ()
        others = scope.everything - subset if self.direction != "backward" else ()
        return sorted([*removable, *(k for k in others if scope.margins[k] <= subset)])


def _most_parameters(design: Design) -> float:
    """Where the scope can fit every row, each criterion falls without end; half the rows is then the limit."""
    return design.cases // 2 if design.encoding.width >= design.cases - 1 else np.inf


class Searched(Fit):
    """The search picked the terms that look best in these rows, so it has no valid errors or p-values."""

    model: Stepwise
    scope: Design
    _steps: list[Step]
    _seed: int
    _work: float

    @property
    @abstractmethod
    def _selected(self) -> Tests:
        """The plain fit of the selected formula."""

    @abstractmethod
    def _findings(self) -> list[str]: ...

    def without_rows(self) -> Self:
        fit = super().without_rows()
        vars(fit)["scope"] = self.scope.without_rows()
        return fit

    def lacks(self, what: str) -> NotOffered:
        return NotOffered(
            f"A stepwise fit has no valid {what}: the search chose its terms on the same rows. See stability(), "
            f"or fit {self.formula!r} to other rows."
        )

    @property
    def formula(self) -> str:
        """The selected formula. Tests of it are valid only on other rows."""
        return self.design.formula.text()

    @property
    def coefficients(self) -> pd.DataFrame:
        """The `estimate` of each selected coefficient. Errors would ignore the search, so there are none."""
        return self._selected.coefficients[["estimate"]]

    @property
    def steps(self) -> pd.DataFrame:
        """Each `move`, with the `rank`, `deviance` and criterion after it."""
        sign = -1 if self.model.criterion == "adj_r2" else 1
        rows = [(s.move, int(s.measure.rank), s.measure.deviance, sign * s.criterion) for s in self._steps]
        return pd.DataFrame(rows, columns=["move", "rank", "deviance", self.model.criterion])

    @property
    def unrankable(self) -> str:
        return "its df ignores the search that chose its terms, so its AIC is too low"

    @property
    def notes(self) -> tuple[str, ...]:
        is_capped = self.rank >= _most_parameters(self.scope)
        capped = (
            "The search stopped at half as many parameters as rows: with more, it would fit noise exactly."
        )
        return (*self._selected.notes, *([capped] if is_capped else []))

    def stability(self, replicates: int = _REPLICATES, seed: int | None = None) -> pd.DataFrame:
        """How often each term is selected when the search is repeated on bootstrap samples.

        Parameters
        ----------
        replicates : int, default 200
            The number of samples.
        seed : int, optional
            Seeds the samples. The default is the fit's own.

        Returns
        -------
        DataFrame
            For each term of the scope: whether it is `selected`, and the `share` of the samples that select it.
            Samples that cannot be fitted, such as those without an event, are left out and counted in a note.
        """
        counts, terms = np.zeros(len(self.scope.formula.terms)), self.scope.formula.terms

        cases = case_by_case(self.scope, self.model.weights)

        def search(rows: Ints) -> list[int] | None:
            try:
                steps = self.model.search(scope_of(self.model.regression, resampled_design(cases, rows)))
            except (DataError, FitError):
                return None
            return list(steps[-1].subset)

        found = bootstrap(search, cases.data, replicates, self._seed if seed is None else seed)
        for subset in (fitted := [subset for subset in found if subset is not None]):
            counts[subset] += 1
        selected = [k in self._steps[-1].subset for k in range(len(terms))]
        index = pd.Index([term.name for term in terms], name="term")
        table = pd.DataFrame({"selected": selected, "share": counts / (len(fitted) or np.nan)}, index=index)
        failed = replicates - len(fitted)
        notes = (f"The shares leave out {failed:,} of {replicates:,} samples, which could not be fitted.",)
        return with_notes(table, "How often the bootstrap selects each term", notes if failed else ())

    @cached_property
    def _stability_blocks(self) -> list[Block]:
        replicates = min(int(_PRINTING_BUDGET / self._work), _REPLICATES)
        if self.scope.cases > max(MOST_CASES, self.scope.n):
            return [Note("The table has too many cases for a bootstrap of the search.")]
        if replicates < _FEWEST_REPLICATES or not self.scope.formula.terms:
            return [Note("Call .stability() to see how often the bootstrap selects each term.")]
        shares = self.stability(replicates)
        table = shares.sort_values(["selected", "share"], ascending=False).head(_MOST_SHOWN)
        table["selected"] = table["selected"].map({True: "yes", False: "no"})
        title = f"How often {replicates} bootstrap samples select each term"
        notes = shares.notes if isinstance(shares, NotedFrame) else ()
        return [Table(table, title, formats={"share": "percent"}), *map(Note, notes)]

    @property
    def account(self) -> Account:
        model, terms = self.model, counted(len(self.scope.formula.terms), "candidate")
        criterion = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "adj_r2": "adjusted R²"}[model.criterion]
        search = "stepwise" if model.direction == "both" else model.direction
        said = Statement(
            f"These terms were chosen from {terms} by a {search} search on {criterion}, so they have no valid tests"
        )
        return replace(super().account, estimation=self._selected.account.estimation, errors="").adding(said)

    def summary(self) -> Summary:
        search = f"{self.model.direction}, by {CRITERIA[self.model.criterion]}, {counted(len(self._steps) - 1, 'step')}"
        facts = {
            "response": self.target.description,
            "rows": self.n,
            "search": search,
            "selected": self.formula,
        }
        caveat = (
            "The terms were chosen on these rows, so the estimates lean away from zero, the criteria are "
            "optimistic, and ordinary p-values would be invalid. Cross-validate the search itself for its risk."
        )
        blocks: list[Block] = [
            Facts(facts),
            Table(self.coefficients),
            *self._stability_blocks,
            Facts(likelihood_facts(self)),
        ]
        return Summary(self.model.label, [*blocks, *map(Note, (caveat, *self.notes, *self._findings()))])


@documented
@dataclass(frozen=True, eq=False, repr=False)
class StepwiseFit(Searched, MaximumFit, ParametricFit):
    """A fitted `Stepwise`, whose `formula` is the selected one.

    The search picked the terms that look best in these rows, so it has no valid errors or p-values.
    """

    model: Stepwise
    scope: Design
    _chosen: RegressionFit
    _steps: list[Step]
    _seed: int
    _work: float

    @property
    def _selected(self) -> Tests:
        return self._chosen

    def without_rows(self) -> Self:
        fit = super().without_rows()
        vars(fit)["_chosen"] = self._chosen.without_rows()
        return fit

    def checks(self, *, order: str | None = None, seed: int = 0) -> Checks:
        """Test the assumptions of the selected formula. The search hardly affects its residuals.

        Parameters
        ----------
        order
        seed for residuals

        Returns
        -------
        Checks
            As for a regression.
        """
        return self._chosen.checks(order=order, seed=seed)

    def _findings(self) -> list[str]:
        from understanding.diagnostics import findings

        return findings(self._chosen)


@dataclass(frozen=True, eq=False, repr=False)
class SelectedSurvivalFit(Searched, WrappedFit):
    """A fitted `Stepwise` of a survival response. It has no valid errors or p-values."""

    model: Stepwise
    inner: SurvivalFit
    scope: Design
    _steps: list[Step]
    _seed: int
    _work: float

    forwarded = frozenset({"checks", "plot", "horizon", "events"})

    @property
    def _selected(self) -> Tests:
        return self.inner

    def own_distribution(self, data: Dataset, unseen: Unseen) -> Distribution | None:
        return self.inner.own_distribution(data, unseen)

    def test_spread(self) -> str:
        return ""

    def _findings(self) -> list[str]:
        return self.inner.findings()
