"""A fitted Cox model: its score residuals and sandwich, and the error of its curves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from understanding.account import Account, Reference, Statement
from understanding.arrays import Floats, Ints
from understanding.diagnostics.results import Check
from understanding.display import Block, Plot
from understanding.distributions.likelihood import Likelihood
from understanding.formula import Predictors
from understanding.inference import sandwich
from understanding.inference.linear import inputs_at
from understanding.inference.robust import group_numbers
from understanding.linalg.blocks import Blocks
from understanding.linalg.root import Root, as_array
from understanding.survival.curves import StepCurves, Steps, ratio_of
from understanding.survival.fit import SurvivalFit
from understanding.survival.partial import CoxSolver
from understanding.survival.prognosis import LinearCurves
from understanding.survival.proportional import hazard_checks
from understanding.survival.scores import Scores, by_unit
from understanding.survival.strata import strata_name, strata_of
from understanding.tolerances import TINY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from understanding.effects.lifetimes import Gradient


COX = Reference(
    "Cox DR",
    1972,
    "Regression models and life-tables",
    "Journal of the Royal Statistical Society B 34, 187-220",
)
EFRON = Reference(
    "Efron B",
    1977,
    "The efficiency of Cox's likelihood function for censored data",
    "Journal of the American Statistical Association 72, 557-565",
)


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(SurvivalFit):
    """A fitted Cox regression. Its likelihood is the partial one, and as in R, BIC counts the events."""

    ratio_name = "hazard ratio"

    @staticmethod
    def solver_on(blocks: Blocks, family: Likelihood, intercept: bool = True) -> CoxSolver:
        return CoxSolver.of(blocks, family)

    @property
    def rank(self) -> float:
        return len(self.solution.beta) - 1

    def scores(self) -> Scores:
        """It holds the rows, so it is made anew for each use."""
        return Scores.of(self.solver_on(self.design.blocks(), self.family).objective, self.solution.beta)

    @property
    def residuals(self) -> pd.Series:
        """Martingale residuals: each row's event, less its expected number of events."""
        hazards = self.scores().hazards
        return pd.Series(hazards.sets.event - hazards.expected(), self.design.data.index, name="residual")

    @property
    def units(self) -> tuple[Ints, Floats]:
        """Each row's independent unit, numbered from 0; and how many equal units the row stands for."""
        design, groups = self.design, self.model.grouping
        if groups is not None:
            return group_numbers(design.batch, groups), np.ones(design.n)
        if design.data.units is not None:
            return np.unique(design.data.units, return_inverse=True)[1], np.ones(design.n)
        return np.arange(design.n), np.ones(design.n) if design.counts is None else design.counts

    def meat(self, kind: str) -> sandwich.Meat:
        scores, root, (units, copies) = self.scores(), self.solution.root.toarray(), self.units
        shares = np.sqrt(self.design.unit_weights / copies)[:, None]
        own = scores.residuals() @ root * shares * np.sqrt(self.design.unit_weights)[:, None]
        vectors = (scores.information_roots() @ root * shares)[:, None]
        return sandwich.by_group(
            lambda rows: sandwich.Whitened(own[rows], vectors[rows]), Root(root), kind, units, copies
        )

    @property
    def trusts_rows(self) -> bool:
        """Whether curves and checks take the rows as independent cases, as R's do even beside robust errors."""
        return self.robust is None or self.asked in ("hc0", "hc1")

    def hazard_errors(self, predictors: Predictors, times: Floats) -> Floats:
        """The baseline's own error and that of the coefficients, as in R's survfit (Tsiatis, 1981)."""
        scores, strata, centre = self.scores(), strata_of(predictors), self.prognosis.centre
        hazards, sets = scores.hazards, scores.hazards.sets
        # The solver may have centred the columns, which moves its linear predictor by a constant.
        moved = (self.maximum.to_design @ self.solution.beta)[0]
        unit, root = ratio_of(centre + moved - hazards.shift), self.solver_root.toarray()
        rows = as_array(predictors.compact().linear() @ self.maximum.to_design)
        steps = (
            hazards.terms(0, 1) * unit,
            hazards.terms(0, 2) * unit**2,
            hazards.mean_steps(scores.moments).T * unit,
        )
        baseline, own, means = (Steps.of(sets, each.T) for each in steps)
        moves = None if self.trusts_rows else self._unit_moves(scores)
        variances = np.full((predictors.n, len(times)), np.nan)
        for k, time in enumerate(times):
            slopes = baseline.at(time, strata)[..., None] * rows - means.at(time, strata)
            slopes[:, 0] = 0
            variances[:, k] = Root(slopes @ root).variances()
            if moves is None:
                variances[:, k] += own.at(time, strata)
                continue
            for stratum in np.unique(strata):
                residuals = scores.baseline_residuals(unit * (sets.times <= time) * (sets.strata == stratum))
                variances[strata == stratum, k] += self._from_baseline(
                    residuals, moves, slopes[strata == stratum]
                )
        variances[strata >= max(len(self.lifetime.strata), 1)] = np.nan
        eta = inputs_at(self.family, predictors, self.parameters)[-1]
        return np.sqrt(variances) * ratio_of(eta - centre)[:, None]

    def mean_gradient(self) -> Gradient:
        """The baseline follows the coefficients, and each of its steps has an error of its own."""
        design, prognosis, scores = self.design, self.prognosis, self.scores()
        hazards = scores.hazards.sets.at(inputs_at(self.family, design.predictors, prognosis.parameters)[-1])
        scores, unit = replace(scores, hazards=hazards), ratio_of(prognosis.centre - hazards.shift)
        moments = hazards.moments(design.predictors.compact().linear())
        following, centre = hazards.mean_steps(moments), hazards.means(moments).mean(axis=0)
        moves = None if self.trusts_rows else self._unit_moves(self.scores()) @ self.maximum.to_parameters.T
        sizes = np.ones(1) if moves is None else np.linalg.norm(moves, axis=0) + TINY
        to_parameters = None if moves is None else np.linalg.pinv(moves / sizes) / sizes[:, None]

        def gradient(predictors: Predictors, weights: Floats) -> Floats:
            curves = self.curves(predictors)
            assert isinstance(curves, StepCurves)
            steps = curves.step_slopes(weights)[: len(unit)] * unit
            slopes = predictors.compact().transposed_times(weights * curves.slopes()) - steps @ following
            # The first is 0 but for the roughness of the steps, which a column far from zero would magnify.
            slopes, alone = (slopes - slopes[0] * centre)[1:], steps * np.sqrt(hazards.terms(0, 2))
            if moves is None or to_parameters is None:
                return np.append(slopes, alone)
            direct = by_unit(scores.baseline_residuals(steps), design.unit_weights, *self.units)
            shared = to_parameters @ direct
            # The residuals of a stratum sum to zero, so groups that hold whole strata would hide its error.
            is_hidden = bool(self.group_count and self.lifetime.strata)
            return np.concatenate([slopes + shared, direct - moves @ shared, alone * is_hidden])

        return gradient

    def _unit_moves(self, scores: Scores) -> Floats:
        """Units by parameters: how far each moves the solution."""
        root = self.solution.root.toarray()
        return by_unit(scores.residuals(), self.design.unit_weights, *self.units) @ root @ root.T

    def _from_baseline(self, residuals: Floats, moves: Floats, slopes: Floats) -> Floats:
        """What the baseline adds to a robust variance.

        The residuals of a stratum sum to zero, so few groups would hide its error. Independent rows set a floor.
        """
        weights, (units, copies) = self.design.unit_weights, self.units
        direct, count = (
            by_unit(residuals, weights, units, copies),
            copies[residuals != 0][np.unique(units[residuals != 0], return_index=True)[1]].sum(),
        )
        by_groups = (direct @ direct + 2 * slopes @ (direct @ moves)) * count / max(count - 1, 1)
        return np.maximum(
            by_groups, residuals**2 @ (weights if self.design.counts is not None else weights**2)
        )

    @property
    def _aliasing(self) -> tuple[str, ...]:
        return tuple(
            note.replace("earlier columns", "earlier columns or the baseline") for note in super()._aliasing
        )

    def own_checks(self) -> dict[str, Check]:
        return hazard_checks(self, self.scores(), None if self.trusts_rows else self.units)

    def plot(self) -> Figure:
        """Each coefficient over time: the scaled Schoenfeld residuals, which are level under proportional hazards."""
        from understanding.survival.figures import coefficients_over_time

        return coefficients_over_time(self, self.scores())

    def _plots(self) -> list[Block]:
        caption = "Each coefficient over time, with 95% intervals. If hazards are proportional, it is level."
        return [Plot(self.plot, caption)] if self.rank and not self.problems else []

    @property
    def account(self) -> Account:
        return as_cox(super().account, self)


def as_cox(account: Account, fit: LinearCurves) -> Account:
    """The account of any fit by the partial likelihood."""
    said = [Statement("Tied times were handled by Efron\N{RIGHT SINGLE QUOTATION MARK}s method", (EFRON,))]
    if fit.lifetime.strata:
        said.append(Statement(f"The baseline hazard was stratified by {strata_name(fit.design.encoding)}"))
    account = replace(account, method="Cox proportional hazards regression", estimation="partial likelihood")
    foot = {name: value for name, value in account.foot.items() if "R²" not in name}
    return replace(
        account, references=(COX,), ratio="hazard ratio", foot={"Events": fit.events, **foot}
    ).adding(*said)
