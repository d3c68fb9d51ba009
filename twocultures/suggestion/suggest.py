"""`suggest`: search all the rows for terms, and the training rows of each fold to learn what they are worth."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from prediction.learners.boosting import Boosting
from prediction.resampling.experiment import Experiment, naming, prepare
from prediction.resampling.loop import fit_fold
from prediction.resampling.origin import Resampling
from prediction.risk.result import Risk
from prediction.scoring.metrics import Metric, MetricChoice
from prediction.splitting.splits import Fold
from prediction.validation import assess, choose_metric
from twocultures.suggestion.model import SearchFit, TermSearch
from twocultures.suggestion.reference import DEFAULT_PLAN, on_same_variables
from twocultures.suggestion.result import Suggestion
from twocultures.suggestion.steps import Step
from understanding.data.dataset import Data
from understanding.errors import require_whole
from understanding.model import Model
from understanding.parallel import run_tasks
from understanding.regression.model import Regression
from understanding.wrappers import Wrapper, as_model

type Routes = Mapping[int, tuple[Step, ...]]


def suggest(
    formula: str | Regression,
    data: Data,
    max_terms: int = 8,
    *,
    plan: Any = None,
    family: str | None = None,
    event: Hashable | None = None,
    weights: str | None = None,
    weights_are: str | None = None,
    groups: str | None = None,
    metric: MetricChoice = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Suggestion:
    """The few readable terms that a formula lacks, built from its own variables.

    It makes at most `max_terms` changes. Unless the family is given, one of them may be to the response's scale
    or family. Every risk repeats the whole search inside each fold; the default plan is 5 folds, repeated twice.

    >>> suggest("compressive_strength ~ .", concrete, max_terms=4).formula
    """
    require_whole("max_terms", max_terms, 1)
    given = as_model(formula)
    search = TermSearch(given, max_terms, rescale=family is None and given.family is None)
    options: dict[str, Any] = {
        "family": family,
        "event": event,
        "weights": weights,
        "weights_are": weights_are,
        "groups": groups,
    }
    experiment = prepare(
        {"formula": given}, data, DEFAULT_PLAN if plan is None else plan, **options, seed=seed
    )
    scorer, start = choose_metric(experiment, metric), experiment.models["formula"]
    search = replace(search, model=start)
    fit = search.fit(experiment.data, seed=seed)
    folds = experiment.splits.every
    routes = dict(run_tasks(partial(_route, search, experiment), folds, jobs, "Searching each fold"))
    # The last row is the whole search, however far a fold took it.
    lengths = [*range(1, len(fit.steps)), max_terms]
    risks = [
        _nested_risk(replace(search, max_terms=length), routes, experiment, scorer) for length in lengths
    ]
    boosting = on_same_variables(Boosting, start, start.design(experiment.data))
    return Suggestion(
        fit,
        assess(experiment, "formula", scorer, jobs),
        tuple(risks),
        assess_beside(experiment, "boosting", boosting, scorer, jobs),
        tuple(routes.values()),
    )


def assess_beside(experiment: Experiment, name: str, model: Model, metric: Metric, jobs: int | None) -> Risk:
    """The risk of one more model, on an experiment's rows and splits."""
    models, targets = (
        {**experiment.models, name: model},
        {**experiment.targets, name: model.response(experiment.data).target},
    )
    return assess(replace(experiment, models=models, targets=targets), name, metric, jobs)


def _route(search: TermSearch, experiment: Experiment, fold: Fold) -> tuple[int, tuple[Step, ...]]:
    with naming(search.label, f" failed in fold {fold[1]} of repeat {fold[0]}"):
        fit = fit_fold(search, experiment.data, experiment.splits, fold, experiment.seed)
    assert isinstance(fit, SearchFit)
    return fit.seed, fit.steps


@dataclass(frozen=True)
class _Replayed(Wrapper):
    """The first steps that the search took in a fold, which is known by its seed. It saves searching again."""

    routes: Routes
    length: int

    def fit(self, data: Data, *, seed: int = 0) -> SearchFit:
        return SearchFit.of(self, self.model, self.routes[seed][: self.length], data, seed)


def _nested_risk(search: TermSearch, routes: Routes, experiment: Experiment, metric: Metric) -> Risk:
    replayed = _Replayed(search.model, routes, search.max_terms)
    risk = assess_beside(experiment, search.label, replayed, metric, 1)
    assert isinstance(risk.origin, Resampling)
    return replace(risk, notes=(*experiment.notes, *risk.notes), origin=replace(risk.origin, model=search))
