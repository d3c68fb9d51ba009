"""A fitted regression with absorbed fixed effects."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from understanding.absorbed.averages import Averages
from understanding.absorbed.effects import Effects
from understanding.absorbed.estimation import partialled
from understanding.absorbed.within import WithinFit
from understanding.account import Account, Reference, Statement, marked
from understanding.arrays import Bools, Floats, Ints
from understanding.data.dataset import Dataset
from understanding.design.grouping import is_constant_within
from understanding.display import Facts, Note, Summary, Text
from understanding.distributions.likelihood import Inputs
from understanding.distributions.tails import LEVEL
from understanding.docstrings import documented
from understanding.errors import DataError, OptionError, TwoCulturesWarning, counted, listing
from understanding.forecasting.conformal import FOLDS, dealt
from understanding.formula import Predictors, Unseen
from understanding.inference.describe import likelihood_facts, notes_below
from understanding.inference.hypotheses import Hypothesis
from understanding.inference.linear import LinearFit
from understanding.linalg.blocks import Block, LocalBlocks
from understanding.linalg.matrix import Dense
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root
from understanding.parametric import EffectsFit
from understanding.problems import Problem
from understanding.regression.printing import coefficient_blocks
from understanding.solvers.solver import Solver

# Among a row's values, under a name that no variable can have: the sum of its effects.
_EFFECTS = "| absorbed"
CORREIA = Reference(
    "Correia S, Guimarães P, Zylkin T",
    2020,
    "Fast Poisson estimation with high-dimensional fixed effects",
    "The Stata Journal 20, 95-115",
)


def carrying(predictors: Predictors, effects: Floats) -> Predictors:
    return replace(predictors, values={**predictors.values, _EFFECTS: effects})


@documented
@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedFit(LinearFit, EffectsFit):
    """A linear or Poisson fit with absorbed fixed effects. Its likelihood is that of the model in dummies.

    Attributes
    ----------
    coefficients : DataFrame
        As a regression's, without an intercept or the effects.
    fixed_effects : dict of Series
        Each level's effect. The first grouping's include the intercept, and the others' average 0 over the rows.
    within_r2 : float
        The share that the terms explain of the deviance that the effects alone leave.
    df_residual : float
        The rows less the slopes and the effects that the data determine.
    singletons : int
        The rows that are fitted exactly because they are alone in a level.
    """

    absorbed: Effects
    within: WithinFit

    def without_rows(self) -> Self:
        fit = super().without_rows()
        vars(fit).update(within=self.within.without_rows(), _is_for_known_levels=self._is_for_known_levels)
        return fit

    @property
    def parameters(self) -> Floats:
        return self.within.parameters

    @cached_property
    def covariance_root(self) -> Floats:
        return self.within.covariance_root

    @property
    def error_root(self) -> Root:
        return self.within.error_root

    @cached_property
    def absorbed_effects(self) -> Averages:
        return Averages(self.within, self.design, self.absorbed)

    def root_of(self, gradients: Linear) -> Root:
        is_in_slopes = gradients.shape[1] == len(self.parameters)
        return self.error_root.of(gradients) if is_in_slopes else self.absorbed_effects.root_of(gradients)

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.within.coefficients

    @property
    def covariance(self) -> pd.DataFrame:
        return self.within.covariance

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        absorbed = self.absorbed
        first, *others = absorbed.by_grouping(absorbed.deviations)
        first = first + absorbed.constant(self.parameters)
        return {
            grouping.name: pd.Series(own, grouping.index, name="effect")
            for grouping, own in zip(absorbed.groupings, (first, *others), strict=True)
        }

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        eta: Any = predictors.compact().times(parameters) + self.absorbed.constant(parameters)
        for known in (predictors.offset, predictors.values.get(_EFFECTS)):
            eta = eta if known is None else eta + known
        return self.link.inverse(eta)

    def encode(self, data: Dataset, unseen: Unseen) -> tuple[Predictors, Any]:
        predictors, complete = super().encode(data, unseen)
        data, absorbed = data if isinstance(complete, slice) else data.take(complete), self.absorbed
        codes = [grouping.codes(data) for grouping in absorbed.groupings]
        for name, own in zip(absorbed.names, codes, strict=True) if unseen == "error" else ():
            if (is_new := own < 0).any():
                raise DataError(
                    f"{name} has a level that the fit never saw, at {data.locate(is_new)}, so its fixed effect is "
                    'not known. Pass unseen="average" to predict for the average level.'
                )
        effects = zip(absorbed.by_grouping(absorbed.deviations), codes, strict=True)
        predictors = carrying(predictors, np.sum([np.append(own, 0)[at] for own, at in effects], axis=0))
        is_new = np.min(codes, axis=0) < 0
        if absorbed.sets is not None and not data.resampled:
            first, second = (
                own[at] for own, at in zip(absorbed.by_grouping(absorbed.sets), codes, strict=True)
            )
            if count := int(((first != second) & ~is_new).sum()):
                warnings.warn(
                    f"The training data do not determine the prediction for {counted(count, 'row')}: no rows link "
                    f"their levels of {listing(absorbed.names)}.",
                    TwoCulturesWarning,
                    stacklevel=4,
                )
        return replace(predictors, unseen=max(predictors.unseen, int(is_new.sum()))), complete

    @cached_property
    def _is_for_known_levels(self) -> bool:
        return self.design.has_rows and self.design.data.grouped_by is None

    def with_groups(self, groups: str) -> Self:
        vars(fit := super().with_groups(groups))["_is_for_known_levels"] = False
        return fit

    def held_out_units(self) -> Ints | None:
        """Clusters that hold whole levels are split, since their effects would be lost with them."""
        units = super().held_out_units()
        if units is None or not self._is_for_known_levels:
            return units
        return None if any(is_constant_within(units, own) for own in self.within.indicators.codes) else units

    def held_out_predictions(self) -> Floats:
        """Without the rows whose level may have been held out whole."""
        predicted = super().held_out_predictions()
        if self._is_for_known_levels and not self.design.data.in_time_order:
            folds, dummies = dealt(self.design.n, self.held_out_units()), self.within.indicators
            shown = np.sum([dummies.sums(folds == fold) > 0 for fold in range(FOLDS)], axis=0)
            predicted[dummies.times(shown == 1)] = np.nan
        return predicted

    def undetermined_rows(self, data: Dataset, unseen: Unseen) -> Bools:
        """The residuals of known levels say nothing of how far a new level lies from the average."""
        rows = super().undetermined_rows(data, unseen)
        if self._is_for_known_levels and unseen != "error" and not data.resampled:
            rows |= np.any([grouping.codes(data) < 0 for grouping in self.absorbed.groupings], axis=0)
        return rows

    @property
    def inputs(self) -> Inputs:
        return self.within.inputs

    @property
    def fitted_mean(self) -> Floats:
        return self.within.fitted_mean

    @property
    def rank(self) -> float:
        return self.within.rank

    @property
    def singletons(self) -> int:
        return self.within.singleton_count

    @cached_property
    def null_deviance(self) -> float:
        rows = self.design.batch
        blocks = LocalBlocks.dense(np.ones((1, rows.n)), rows.y, rows.weights, rows.offset)
        return max(Solver.of(blocks, self.family, intercept=True).null.deviance, 0.0)

    @property
    def adj_r2(self) -> float:
        return 1 - (1 - self.r2) * (self.n - 1) / self.df_residual if self.df_residual >= 1 else np.nan

    @cached_property
    def within_r2(self) -> float:
        rows, offset = self.design.batch, self.within.design.offset
        if not self.family.is_least_squares:
            alone = Block(Dense(np.empty((0, rows.n))), rows.y, rows.weights, rows.offset)
            with np.errstate(all="ignore"):
                offset = partialled(self.family, alone, self.within.indicators).offset
        assert offset is not None
        left = float(rows.unit_weights @ self.family.deviance(rows.y, [offset]))
        return max(1 - self.deviance / left, 0.0) if left > 1e-20 * self.null_deviance else np.nan

    # Errors and tests are those of the regression within the groups.

    def anova(self, test: str | None = None, **options: Any) -> pd.DataFrame:
        """Test each term, as in a regression.

        Parameters
        ----------
        test : {"f", "lr", "wald"}, optional
            As for a regression. A Poisson model's tests are Wald's.
        **options
            `type` and `nonlinear`, as for a regression.

        Returns
        -------
        DataFrame
            `statistic df p_value` for each term.
        """
        return self.within.anova(self._kind("test", test), **options)

    def test(self, *hypotheses: str) -> Hypothesis:
        """Test linear equations in the coefficients jointly, by Wald's test.

        Parameters
        ----------
        *hypotheses

        Returns
        -------
        Hypothesis
            With `statistic`, `df`, `p_value`, and `estimates` for each equation.
        """
        return self.within.test(*hypotheses)

    def confint(
        self, method: str | None = None, *, names: str | Sequence[str] | None = None, level: float = LEVEL
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        method : {"wald"}, optional
            No other is offered.
        names
        level

        Returns
        -------
        DataFrame
            `estimate lower upper` for each coefficient.
        """
        if method not in (None, "wald"):
            raise OptionError(f"A fit with absorbed effects has only Wald's intervals, not {method!r}.")
        return self.within.confint("wald", names=names, level=level)

    def _kind(self, setting: str, kind: Any) -> Any:
        if self.family.is_least_squares:
            return kind
        if kind not in (None, "wald"):
            raise OptionError(
                f"A Poisson fit with absorbed effects has only Wald's tests, not {setting}={kind!r}."
            )
        return "wald"

    def degrees_of(self, combinations: Linear) -> float | Floats:
        if combinations.shape[1] == len(self.parameters):
            return self.within.degrees_of(combinations)
        return self.absorbed_effects.degrees_of(combinations)

    def wishart_df(self, combinations: Floats) -> float | None:
        return self.within.wishart_df(combinations)

    @property
    def reference_df(self) -> float:
        return self.within.reference_df

    @property
    def robust(self) -> str | None:
        return self.within.robust

    @property
    def errors(self) -> str:
        return self.within.errors

    @property
    def rejected_variance(self) -> str:
        return self.within.rejected_variance

    @property
    def error_notes(self) -> tuple[str, ...]:
        return self.within.error_notes

    @property
    def null(self) -> NullSpace:
        return self.within.null

    @property
    def undetermined(self) -> Bools:
        return self.within.undetermined

    @property
    def is_exact(self) -> bool:
        return self.within.is_exact

    @property
    def converged(self) -> bool:
        return self.within.converged

    @cached_property
    def formula_loglik(self) -> float:
        return self.within.formula_loglik

    @cached_property
    def problems(self) -> tuple[str, ...]:
        within = self.within
        if not (count := within.separated_by_terms):
            return within.problems
        text = (
            f"Separation: some terms and effects fit {counted(count, 'row')} with no counts perfectly. Those rows are "
            "set aside, and a term that has no finite estimate is shown as aliased. Merge or drop its levels."
        )
        return (*within.problems, Problem("separation", text))

    @property
    def _aliasing(self) -> tuple[str, ...]:
        null, names = self.null, np.array(self.design.encoding.names)
        found = {
            "Determined by the absorbed effects, so not estimated": null.empty,
            "Aliased with the absorbed effects and earlier columns, so not estimated": null.aliased
            & ~null.empty,
            "For that reason the data do not determine these either": self.within.undetermined,
        }
        return tuple(f"{what}: {listing(names[which])}." for what, which in found.items() if which.any())

    @property
    def caveats(self) -> tuple[str, ...]:
        return (*super().caveats, *self._aliasing)

    @property
    def notes(self) -> tuple[str, ...]:
        idle = {"alone in a level": self.singletons, "in a level with no counts": self.within.in_empty_levels}
        said = [f"{counted(count, 'row')} {what}" for what, count in idle.items() if count]
        text = said and f"Fitted exactly, so of no use to the slopes or their errors: {listing(said)}."
        return (*super().notes, *([text] if text else ()), *self._aliasing, *self.error_notes)

    @property
    def account(self) -> Account:
        absorbed, account = self.absorbed, self.within.account
        foot = {f"Absorbed: {g.name}": counted(len(g), "level") for g in absorbed.groupings}
        statement = Statement(
            f"Fixed effects of {listing(map(marked, absorbed.names))} were absorbed",
            () if self.family.is_least_squares else (CORREIA,),
        )
        account = replace(account, foot=super().account.foot)
        return account.adding(statement, foot={**foot, "Within R²": self.within_r2})

    def summary(self) -> Summary:
        setting = {
            "family": f"{self.family.name} ({self.link.name} link)",
            "rows": self.n,
            "absorbed": listing(f"{g.name} ({counted(len(g), 'level')})" for g in self.absorbed.groupings),
            "weights": self.weighting,
            "errors": self.robust and self.errors,
        }
        dispersion = self.dispersion / self.design.case_weight(self.model.weights)
        if self.family.is_least_squares:
            quality = {"residual std. error": np.sqrt(dispersion), "R²": self.r2, "adjusted R²": self.adj_r2}
        else:
            quality = {"deviance": self.deviance, "deviance R²": self.r2}
            quality["dispersion"] = dispersion if self.family.estimates_dispersion else np.nan
        quality |= {"within R²": self.within_r2, "residual df": round(self.df_residual)}
        return Summary(
            self.model.label,
            [
                *(Text(caveat, lead=True) for caveat in self.design.rows.caveats),
                Facts({name: value for name, value in setting.items() if value is not None}),
                *(coefficient_blocks(self.within, self._kind("test", None)) if self.terms else ()),
                Facts({name: value for name, value in quality.items() if np.isfinite(value)}),
                Facts(likelihood_facts(self)),
                *map(Note, notes_below(self)),
            ],
        )
