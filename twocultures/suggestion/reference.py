"""The black box that a formula is measured against, and the gap between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from prediction.risk.result import Risk
from prediction.scoring.contributions import size_of_error
from prediction.splitting.plans import KFold
from twocultures.suggestion.shapes import sources
from understanding.design import Design
from understanding.model import Model

DEFAULT_PLAN = KFold(5, repeats=2)
# A gap below this share of the formula's loss is too small to divide by.
_LEAST_GAP = 0.02


def on_same_variables(learner: Any, model: Model, design: Design) -> Model:
    """A learner of the model's response and offsets on its variables, untransformed."""
    formula = design.formula
    right = " + ".join([*sources(design), *(offset.name for offset in formula.offsets)])
    settings = {
        name: getattr(model, name) for name in ("family", "event", "weights", "weights_are", "functions")
    }
    return learner(f"{formula.response.name} ~ {right}", **settings)


def mean_loss(risk: Risk) -> float:
    """The distance from a perfect score, on the scale on which losses add: squared, for the RMSE."""
    return size_of_error(risk.estimate, risk.scorer) ** (1 / risk.scorer.power)


def gap_scale(risk: Risk) -> str:
    """What a share of the gap is a share of, for a label."""
    return "in squared error" if risk.metric == "rmse" else f"in {risk.scorer.label}"


def share_closed(start: Risk, reached: Risk, black_box: Risk) -> float:
    """The share of the way from `start` to `black_box`. NaN where the black box is hardly better."""
    gap = mean_loss(start) - mean_loss(black_box)
    return (mean_loss(start) - mean_loss(reached)) / gap if gap > _LEAST_GAP * mean_loss(start) else np.nan
