"""Risk against complexity, and AIC against the held-out log score that it estimates."""

from __future__ import annotations

import numpy as np
import pandas as pd

from prediction.complexity import effective_df_of
from prediction.resampling.loop import fit_fold
from prediction.splitting.plans import inner_splits
from twocultures.evidence.base import Evidence
from understanding.arrays import Floats
from understanding.data.dataset import Dataset
from understanding.design import Batch
from understanding.distributions.glm import GlmFamily
from understanding.errors import TwoCulturesError
from understanding.fits import Fit, FormulaFit

# Enough to place a model on a plot, at less than the cost of its cross-validation.
_FEWEST_DRAWS, _MOST_DRAWS = 5, 20


def complexity_table(study: Evidence) -> pd.DataFrame:
    rows, draws = [], min(max(len(study.experiment.splits.every) // 2, _FEWEST_DRAWS), _MOST_DRAWS)
    for name, fit in study.fits.items():
        try:
            found = effective_df_of(fit, "auto", draws, study.seed)
            df = [found.estimate, found.std_error]
        except TwoCulturesError:
            df = [np.nan, np.nan]
        aic = np.nan if name in study.unrankable else fit.aic / (2 * fit.n)
        rows.append([*df, study.risks[name].estimate, _log_score(study, name), aic])
    columns = ["effective_df", "std_error", "risk", "log_score", "aic_per_row"]
    return pd.DataFrame(rows, index=pd.Index(list(study.fits), name="model"), columns=columns)


def _log_score(study: Evidence, name: str) -> float:
    """Minus the mean log density of held-out rows. A black box for numbers has no density."""
    fit, experiment = study.fits[name], study.experiment
    if fit.target.classes:
        weights = experiment.weights
        return study.risks[name].score("log_loss") * (1 if weights is None else float(weights.mean()))
    if name in study.unrankable:
        return np.nan
    # The held-out table has means only; a density also needs each fold's dispersion.
    data, total, count = experiment.data, 0.0, 0
    splits = inner_splits(data, experiment.responses[name], study.seed)
    for fold in splits.every:
        test = splits.test(fold)
        trained = fit_fold(experiment.models[name], data, splits, fold, study.seed)
        total += _loglik(trained, data.take(test, resampled=True), fit.design.unit_weights[test])
        count += len(test)
    return -total / count


def _loglik(fit: Fit, new: Dataset, weights: Floats) -> float:
    fit, family = fit.core, fit.family
    if not (isinstance(fit, FormulaFit) and isinstance(family, GlmFamily)):
        return np.nan
    design, response, dispersion = fit.design, fit.target.read(new, weights), 1.0
    predictors = fit.encode(new, "average")[0]
    rows, transform = Batch(new, predictors, response, weights).observed, fit.target.transform
    with np.errstate(all="ignore"):
        if family.estimates_dispersion:
            training = float(design.unit_weights @ family.unit_deviance(design.y, fit.fitted))
            dispersion = training / (design.cases if family.weighs_precision else design.extent.weight)
        jacobian = 0.0 if transform is None else transform.log_jacobian(response.observed).sum()
        return float(
            family.loglik_at(rows, family.link.forward(fit.mean(predictors)), dispersion).sum() + jacobian
        )
