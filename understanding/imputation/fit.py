"""The fits to several imputations of one table, pooled by Rubin's rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from understanding.account import Account, Statement, marked
from understanding.arrays import Bools, Floats
from understanding.data.dataset import Dataset
from understanding.display import Block, Detail, Facts, Note, Plot, Summary, Table
from understanding.distributions.distribution import Distribution, Mixture
from understanding.distributions.likelihood import Likelihood
from understanding.distributions.links import Link
from understanding.distributions.tails import wald_table
from understanding.docstrings import documented
from understanding.effects.curves import confined_scale
from understanding.errors import NotOffered, listing
from understanding.fits import Predicted
from understanding.formula import Predictors, Unseen
from understanding.imputation.new_rows import PredictorModel
from understanding.imputation.patterns import MissingValues, missing_values
from understanding.imputation.references import BARNARD, BARTLETT, RUBIN, VAN_BUUREN
from understanding.imputation.significance import pooled_hypothesis, pooled_terms
from understanding.inference.describe import coefficient_table
from understanding.inference.estimates import EstimatedFit
from understanding.inference.hypotheses import Hypothesis
from understanding.inference.pooling import Margins, pool, pooled_margins
from understanding.inference.quantities import Delta, Pooled, total_root
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear
from understanding.parametric import EffectsFit
from understanding.problems import Problem, heading_of, kind_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A row with gaps is predicted by the average over at least so many ways to fill them.
_FEWEST_DRAWS = 40
_MOST_MIXED = 20


def pooled_coefficients(fits: Sequence[EstimatedFit]) -> pd.DataFrame:
    tables = [fit.coefficients for fit in fits]
    each = [
        Margins(
            table["estimate"].to_numpy(),
            fit.errors_for_tests(),
            table["df"].to_numpy() if "df" in table else np.full(len(table), fit.reference_df),
        )
        for fit, table in zip(fits, tables, strict=True)
    ]
    estimate, error, df, lost = pool(each)
    pooled = wald_table(tables[0].index, np.where(np.isfinite(estimate), estimate, np.nan), error, df)
    pooled["missing_information"] = lost
    if "p_value" not in tables[0]:
        return pooled.drop(columns=["statistic", "p_value"])
    pooled.loc[tables[0]["p_value"].isna(), ["statistic", "p_value"]] = np.nan
    return pooled


@documented
@dataclass(frozen=True, eq=False, repr=False)
class MultiplyImputedFit(EffectsFit):
    """A fitted `MultiplyImputed`. Coefficients, tests and effects are pooled, each with its `missing_information`.

    Attributes
    ----------
    fits : tuple
        The model's fit to each completed table. Their `checks()` serve this fit.
    imputed : DataFrame
        For each column with gaps: how many are `missing`, their `share` of the rows, and the `method`.
    imputations : int
        The number of completed tables.
    auxiliary : tuple of str
        The further columns that helped to impute.
    """

    fits: tuple[EstimatedFit, ...]
    imputed: pd.DataFrame
    auxiliary: tuple[str, ...]
    predictor_model: PredictorModel

    @property
    def imputation_fits(self) -> tuple[EstimatedFit, ...]:
        return self.fits

    @property
    def imputations(self) -> int:
        return len(self.fits)

    def completed(self, imputation: int = 0) -> pd.DataFrame:
        """One of the completed tables.

        Parameters
        ----------
        imputation : int, default 0
            Which one, counted from 0.

        Returns
        -------
        DataFrame
            The rows and the columns that were used.
        """
        data = self.fits[imputation].design.data
        table = data.to_pandas(self._columns)
        return table.assign(**{n: pd.to_datetime(table[n], unit="D") for n in table if n in data.dates})

    @property
    def _columns(self) -> list[str]:
        formula, others = self.design.formula, (self.model.weights, self.model.grouping)
        return list(
            dict.fromkeys(
                [*formula.response.columns, *formula.predictors, *self.auxiliary, *filter(None, others)]
            )
        )

    @property
    def missing_values(self) -> MissingValues:
        """The pattern of gaps in the rows that were used."""
        return missing_values(self.design.data, self._columns)

    def plot_missing(self) -> Figure:
        """Draw the pattern of gaps in the rows that were used."""
        return self.missing_values.plot()

    def lacks(self, what: str) -> NotOffered:
        return NotOffered(f"A pooled fit has no {what}. The fit to each imputation is in .fits.")

    def without_rows(self) -> Self:
        fit = super().without_rows()
        vars(fit).update(_pooled=self._pooled, fits=tuple(one.without_rows() for one in self.fits))
        return fit

    @cached_property
    def _pooled(self) -> pd.DataFrame:
        return pooled_coefficients(self.fits)

    @property
    def coefficients(self) -> pd.DataFrame:
        return self._pooled.copy()

    @cached_property
    def parameters(self) -> Floats:
        return np.mean([fit.parameters for fit in self.fits], axis=0)

    @cached_property
    def covariance_root(self) -> Floats:
        root = total_root(
            [fit.error_root for fit in self.fits], np.array([fit.parameters for fit in self.fits])
        )
        return np.linalg.qr(root.T, "r").T if np.isfinite(root).all() else root

    def degrees_of(self, combinations: Linear) -> Floats:
        known = np.zeros(combinations.shape[0], dtype=bool)
        each = (Delta.of(fit, combinations @ fit.parameters, combinations, known) for fit in self.fits)
        return Pooled(tuple(each)).margins().df

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return self.fits[0].mean_at(predictors, parameters)

    @cached_property
    def smear(self) -> Floats:
        return np.mean([fit.smear for fit in self.fits], axis=0)

    @property
    def family(self) -> Likelihood:
        return self.fits[0].family

    @property
    def null(self) -> NullSpace:
        return self.fits[0].null

    @property
    def undetermined(self) -> Bools:
        return self.fits[0].undetermined

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits)

    def anova(self, *, type: Literal[2, 3] = 2, nonlinear: bool = False) -> pd.DataFrame:
        """The pooled Wald test of each term.

        Parameters
        ----------
        type : {2, 3}, default 2
            Each term after all those that do not contain it, or after all others.
        nonlinear : bool, default False
            Also test that each spline or polynomial is a straight line.

        Returns
        -------
        DataFrame
            `statistic df p_value` for each term.
        """
        return pooled_terms(self, type, nonlinear)

    def test(self, *hypotheses: str) -> Hypothesis:
        """Test linear equations in the coefficients jointly, by the pooled Wald test.

        Parameters
        ----------
        *hypotheses

        Returns
        -------
        Hypothesis
            With `statistic`, `df`, `p_value`, and `estimates` for each equation.
        """
        return pooled_hypothesis(self, hypotheses)

    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        """The average of the fits' predictions. Gaps are filled from the other predictors, never the response."""
        return self._averaged(data, lambda fit, rows: fit.predict_rows(rows, unseen))

    def link_coefficients(self) -> None:
        """A row with gaps has no terms of its own, so all rows are explained through their predictions."""

    def unrestored(self, data: Dataset, unseen: Unseen) -> Floats | None:
        if self.fits[0].unrestored(data.take(np.arange(0)), unseen) is None:
            return None
        return self._averaged(
            data, lambda fit, rows: Predicted(np.asarray(fit.unrestored(rows, unseen)), 0)
        ).values

    @property
    def explained_link(self) -> Link:
        return self.fits[0].explained_link

    @property
    def explained_scale(self) -> str:
        return self.fits[0].explained_scale

    def _averaged(self, data: Dataset, predict: Callable[[EstimatedFit, Dataset], Predicted]) -> Predicted:
        gaps = data.missing(margin.name for margin in self.predictor_model.margins)
        is_incomplete = np.any([np.zeros(len(data), dtype=bool), *gaps.values()], axis=0)
        whole, partial = (data.take(np.flatnonzero(rows)) for rows in (~is_incomplete, is_incomplete))
        count, each = len(self.fits), -(-_FEWEST_DRAWS // len(self.fits))
        classes = (len(self.target.classes),) if self.target.outcome == "classes" else ()
        values, unseen_rows = np.zeros((len(data), *classes)), 0
        for k, fit in enumerate(self.fits):
            own, unseen_rows = predict(fit, whole)
            values[~is_incomplete] += own / count
            if gaps:
                filled = self.predictor_model.completed(partial, count * each, k * each + np.arange(each))
                own, more = predict(fit, filled)
                values[is_incomplete] += own.reshape(each, len(partial), *classes).mean(axis=0) / count
                unseen_rows += more // each
        return Predicted(values, unseen_rows)

    def mean_intervals(self, data: Dataset, level: float, unseen: Unseen) -> pd.DataFrame:
        """Around the prediction. A row with gaps has no one mean, and so no bounds."""
        tables = [fit.mean_intervals(data, level, unseen) for fit in self.fits]
        each = np.array([np.hsplit(table.to_numpy(), 3) for table in tables])
        estimate = self.predict_rows(data, unseen).values.reshape(each.shape[2:])
        there, back = confined_scale(self, each[:, 0])
        with np.errstate(all="ignore"):
            margins = pooled_margins(there.value(each), [fit.reference_df for fit in self.fits], level)
            bounds = back.value(there.value(estimate) + margins)
        return pd.DataFrame(np.hstack([estimate, *bounds]), tables[0].index, tables[0].columns)

    def own_distribution(self, data: Dataset, unseen: Unseen) -> Distribution | None:
        """The mixture over some of the fits, each with its own filling of any gaps."""
        fits, model = self.fits[:_MOST_MIXED], self.predictor_model
        count = len(fits) * (_MOST_MIXED // len(fits))
        if data.missing(margin.name for margin in model.margins):
            tables = [model.completed(data, count, np.array([k])) for k in range(count)]
        else:
            tables = [data] * len(fits)
        each = (fit.own_distribution(table, unseen) for table, fit in zip(tables, cycle(fits)))
        parts = [part for part in each if part is not None]
        return Mixture(parts) if parts[1:] else parts[0] if parts else None

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """One of each kind, with the number of imputations that have it."""
        every = [problem for fit in self.fits for problem in fit.problems]
        counts, examples = (
            Counter(map(heading_of, every)),
            {heading_of(problem): problem for problem in every},
        )
        return tuple(
            problem
            if counts[kind] >= len(self.fits)
            else _like(problem, f"{problem} This is so in {counts[kind]} of {len(self.fits)} imputations.")
            for kind, problem in examples.items()
        )

    @property
    def errors(self) -> str:
        return self.fits[0].errors

    @property
    def _pooling(self) -> tuple[str, ...]:
        if self.imputed.empty:
            return ("No predictor is missing, so this is the model's one fit.",)
        if len(self.fits) == 1:
            return (
                f"The gaps in {listing(self.imputed.index)} follow from other values, so this is one fit.",
            )
        return (
            f"Pooled by Rubin's rules over {len(self.fits)} imputations of {listing(self.imputed.index)}, which are "
            "taken to be missing at random.",
        )

    @property
    def caveats(self) -> tuple[str, ...]:
        errors = (Problem("errors", f"Errors: {self.errors}."),) if self.fits[0].robust else ()
        return (
            *self._pooling,
            *errors,
            *self._of_first(self.fits[0].caveats),
            *self._loss,
            *self.problems,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.design.rows.notes, *self._pooling, *self._of_first(self.fits[0].notes), *self.problems)

    @property
    def _loss(self) -> tuple[str, ...]:
        """Where many rows were dropped all the same."""
        rows = self.design.rows
        advice = "Those left may not be typical. With auxiliary=, a missing response is imputed too."
        return tuple(f"{note} {advice}" for note in rows.notes) if rows.caveats else ()

    def _of_first(self, notes: Sequence[str]) -> list[str]:
        return [note for note in notes if note not in self.fits[0].problems and kind_of(note) != "errors"]

    @property
    def account(self) -> Account:
        accounts = [fit.account for fit in self.fits]
        own = accounts[0]
        if len(self.fits) == 1:
            return own
        foot: dict[str, Any] = {
            name: type(value)(np.mean([one.foot.get(name, value) for one in accounts]))
            if isinstance(value, float)
            else value
            for name, value in own.foot.items()
        }
        columns = listing(
            (f"{marked(str(name))} ({row.share:.1%})" for name, row in self.imputed.iterrows()), most=12
        )
        sources = listing(["the response", "the other predictors", *map(marked, self.auxiliary)], most=12)
        is_compatible = self.imputed["method"].str.contains("compatible").any()
        method = "drawn compatibly with the model" if is_compatible else "predictive mean matching"
        if is_compatible and self.imputed["method"].str.startswith("matching").any():
            method += ", or by predictive mean matching"
        if self.imputed["method"].eq("multinomial").any():
            method += ", and multinomial regression for unordered factors"
        return replace(own, foot=foot).adding(
            Statement(
                f"Missing values of {columns} were assumed missing at random and imputed {len(self.fits)} times by "
                f"chained equations ({method}), from {sources}",
                (BARTLETT if is_compatible else VAN_BUUREN,),
            ),
            Statement(
                "Estimates were pooled by Rubin\u2019s rules, with Barnard and Rubin\u2019s degrees of freedom",
                (RUBIN, BARNARD),
            ),
            foot={"Imputations": len(self.fits)},
        )

    def summary(self) -> Summary:
        gaps = self.design.data.missing(self.imputed.index).values()
        incomplete = int(np.any([np.zeros(self.design.n, dtype=bool), *gaps], axis=0).sum())
        facts = {
            "family": f"{self.family.name} ({self.link.name} link)",
            "rows": f"{self.n:,}, of which {incomplete:,} had gaps",
            "response": self.target.description if self.target.event is not None else None,
            "weights": self.weighting,
            "errors": self.errors if self.fits[0].robust else None,
            "imputations": None if len(self.fits) == 1 else len(self.fits),
        }
        shown = self._pooled.drop(columns=["df", "statistic"], errors="ignore")
        blocks: list[Block] = [
            Facts({name: value for name, value in facts.items() if value is not None}),
            replace(coefficient_table(shown), intervals={"estimate": ("lower", "upper")}),
        ]
        if len(self.imputed):
            blocks.append(Table(self.imputed, "Imputed", {"missing": "count", "share": "percent"}))
            blocks.append(Plot(self.plot_missing, "The pattern of missing values."))
        if self.terms and "p_value" in self._pooled:
            blocks.append(Detail(lambda: [self.anova(nonlinear=True).summary()]))
        if self.terms and self.target.outcome != "survival":
            curves = Plot(
                self.plot_effects, "Each variable's effect on the average prediction, with its 95% band."
            )
            blocks.append(Detail(lambda: [Summary("Effects", [*self.effects().summary().blocks, curves])]))
        return Summary(self.model.label, [*blocks, *map(Note, self.notes)])


def _like(problem: str, text: str) -> str:
    return Problem(problem.kind, text) if isinstance(problem, Problem) else text
