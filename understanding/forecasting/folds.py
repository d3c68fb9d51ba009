"""What a shortcut keeps of each fold's fit, to give its held-out rows their distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.design import Batch, Design
from understanding.distributions.distribution import Distribution, HeldOutPart
from understanding.distributions.estimated import with_estimation_error
from understanding.distributions.glm import GlmFamily
from understanding.forecasting.transformed import Transformed
from understanding.formula import Predictors

# A fold's `FormulaFit.predictive`, without its fit.
type FoldForecast = Callable[[Predictors, Floats], Distribution]
# By repeat and label. A fold that is left out must be refitted.
type FoldForecasts = Mapping[tuple[int, int], FoldForecast]


def weighs_by_precision(design: Design) -> bool:
    """Whether any weights of the training rows are also the precisions of new ones."""
    kind = design.target.weights_are
    if kind in (None, "exposure") or (kind == "precision" and not design.target.family.discrete):
        return True
    return design.in_memory and bool((design.unit_weights == 1).all())


def held_out_part(forecast: FoldForecast, batch: Batch, repeat: int, rows: Ints) -> HeldOutPart:
    weights = np.ones(len(rows)) if batch.weights is None else batch.weights[rows]
    own = forecast(batch.predictors.take(rows), weights)
    return HeldOutPart(repeat, rows, Transformed.of(own, batch.response.target.transform))


@dataclass(frozen=True, eq=False)
class WaldForecast:
    """`spreads` gives the standard errors of the linear predictor, and `df` is that of the `dispersion`."""

    family: GlmFamily
    coefficients: Floats
    spreads: Callable[[Predictors], Floats]
    dispersion: float
    df: float

    def __call__(self, predictors: Predictors, weights: Floats) -> Distribution:
        eta = predictors.compact().times(self.coefficients)
        mean = self.family.mean([eta if predictors.offset is None else eta + predictors.offset])
        spread = np.nan_to_num(self.spreads(predictors))
        return with_estimation_error(self.family, mean, spread, self.dispersion / weights, self.df)
