"""Grouped rows pose two questions: a new row of a known group, and a row of a new group.

Conditional AIC and folds of rows answer the first; marginal AIC and folds of whole groups the second (Vaida and
Blanchard, 2005).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from prediction.resampling.experiment import Experiment
from prediction.splitting.plans import KFold, LeaveOneOut
from understanding.arrays import Ints
from understanding.data.columns import Factor
from understanding.design.grouping import Grouping, is_constant_within
from understanding.fits import Fit

# With fewer, a grouping that holds another is not the one whose new levels are asked about.
_FEWEST_GROUPS = 5


@dataclass(frozen=True, eq=False)
class Question:
    """What an experiment's folds ask about one grouping, whose `codes` are those of the rows."""

    grouping: str
    codes: Ints
    is_of_new_groups: bool

    @property
    def purpose(self) -> str:
        return f"{'new' if self.is_of_new_groups else 'new rows of known'} groups ({self.grouping})"

    @property
    def criterion(self) -> str:
        return "marginal AIC" if self.is_of_new_groups else "conditional AIC"

    def aic(self, fits: Mapping[str, Fit], ranked: list[str]) -> dict[str, float]:
        """Of the models that this question's AIC can rank."""
        if self.is_of_new_groups:
            return {name: fits[name].aic for name in ranked if not self._fixes_groups(fits[name])}
        measures = {fits[name].family.discrete for name in ranked}
        found = {
            name: fit.conditional.aic
            for name, fit in fits.items()
            if name in ranked
            or (
                np.isnan(fit.loglik)
                and fit.converged
                and fit.model.weights is None
                and measures <= {fit.family.discrete}
            )
        }
        return {name: value for name, value in found.items() if np.isfinite(value)}

    def _fixes_groups(self, fit: Fit) -> bool:
        """A fixed effect for each group makes the likelihood conditional on the groups."""
        design = fit.core.design
        factors = [value.codes for value in design.predictors.values.values() if isinstance(value, Factor)]
        factors += [Grouping.learn(term, design.data)[1] for term in design.formula.absorbed]
        return any(
            len(codes) == len(self.codes) and is_constant_within(self.codes, codes) for codes in factors
        )


def question_of(experiment: Experiment) -> Question | None:
    """None unless a model has random effects.

    The grouping is that of the folds, if it holds a random one. Otherwise it is the first that lies in no other.
    """
    if not experiment.in_memory:
        return None
    data = experiment.data
    terms = dict.fromkeys(
        term.grouping for model in experiment.models.values() for term in model.parse(data).random
    )
    found = [Grouping.learn(term, data) for term in terms]
    found = [(grouping, codes) for grouping, codes in found if 1 < len(grouping) < len(data)]
    if not found:
        return None
    if (
        data.units is not None
        and data.grouped_by
        and any(is_constant_within(data.units, own) for _, own in found)
    ):
        return Question(data.grouped_by, np.unique(data.units, return_inverse=True)[1], True)
    found = [each for each in found if len(each[0]) >= _FEWEST_GROUPS] or found
    grouping, codes = next(
        (grouping, codes)
        for grouping, codes in found
        if not any(len(other) < len(grouping) and is_constant_within(own, codes) for other, own in found)
    )
    # A splitter of the user's own may hold out whole groups.
    folds = experiment.splits.folds
    is_whole = all(is_constant_within(labels, codes) for labels in folds)
    return Question(grouping.name, codes, is_whole)


def other_experiment(experiment: Experiment, question: Question) -> Experiment:
    """The same rows and models, on folds that ask the other question."""
    by_group = not question.is_of_new_groups
    data = experiment.data.having(
        units=question.codes if by_group else None,
        grouped_by=question.grouping if by_group else None,
        in_time_order=False,
    )
    plan = experiment.plan if isinstance(experiment.plan, KFold) else KFold()
    chosen = LeaveOneOut() if by_group and question.codes.max() < plan.folds else plan
    return replace(
        experiment, data=data, plan=chosen, splits=chosen.split(data, experiment.response, experiment.seed)
    )
