"""What an offset predicts alone. A model of rates must beat that, and not only the mean count."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from prediction.learners.imputed import Imputed
from prediction.resampling.experiment import Experiment
from prediction.scoring.held_out import Losses
from prediction.scoring.metrics import Metric
from prediction.validation import assess
from understanding.errors import TwoCulturesError
from understanding.model import Model
from understanding.regression.model import Regression


def offsets_alone(experiment: Experiment, metric: Metric) -> Iterator[Losses]:
    """The losses of an intercept with each offset and family that the models use."""
    tried = set()
    for name, model in experiment.models.items():
        target = experiment.targets[name]
        formula = replace(target.formula, terms=(), intercept=True)
        key = (formula.text(), target.family.name, model.link_name)
        if not formula.offsets or key in tried:
            continue
        tried.add(key)
        alone: Model = Regression(*key, model.weights, model.event, functions=model.functions)
        alone = alone.with_defaults(weights_are=model.weights_are)
        if experiment.in_memory and experiment.data.missing(formula.predictors):
            alone = Imputed(alone, indicators=False)
        with suppress(TwoCulturesError):
            yield assess(
                replace(experiment, models={**experiment.models, name: alone}), name, metric, 1
            ).losses
