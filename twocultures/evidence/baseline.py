"""What a model with no terms scores. A model of rates must beat its offset, and not only the mean count."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from prediction.learners.imputed import Imputed
from prediction.learners.trees import Tree
from prediction.resampling.experiment import Experiment
from prediction.scoring.held_out import Losses
from prediction.scoring.metrics import Metric
from prediction.validation import assess
from understanding.dispatch import model_for
from understanding.errors import TwoCulturesError
from understanding.forecasting.forecaster import has_only_probabilities
from understanding.model import Model
from understanding.regression.model import Regression


def without_terms(experiment: Experiment, metric: Metric) -> Iterator[Losses]:
    """The losses of an intercept with each offset and family that the models use.

    Without an offset that is the training rows' mean, which is fitted only if its distribution is scored: then both
    as the family gives it, and from its residuals.
    """
    tried = set()
    for name, model in experiment.models.items():
        target = experiment.targets[name]
        formula = replace(target.formula, terms=(), intercept=True)
        key = (formula.text(), target.family.name, model.link_name)
        if formula.is_survival:  # the rows' own curve, whatever the family
            formula = replace(formula, strata=(), offsets=())
            key = (formula.text(), "cox", None)
        needs_distribution = metric.need is not None and not has_only_probabilities(target)
        if not (formula.offsets or needs_distribution) or key in tried:
            continue
        tried.add(key)
        intercepts: list[Model] = [model_for(key[0]) if formula.is_survival else Regression(*key)]
        if needs_distribution and not formula.is_survival:
            intercepts.append(Tree(key[0], family=key[1], complexity=0))
        for alone in intercepts:
            alone = alone.with_defaults(
                weights=model.weights,
                weights_are=model.weights_are,
                event=model.event,
                functions=model.functions,
            )
            if experiment.in_memory and experiment.data.missing(formula.predictors):
                alone = Imputed(alone, indicators=False)
            with suppress(TwoCulturesError):
                yield assess(
                    replace(experiment, models={**experiment.models, name: alone}), name, metric, 1
                ).losses
