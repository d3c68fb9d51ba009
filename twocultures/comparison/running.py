"""Run a comparison."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from prediction.scoring.metrics import MetricChoice
from prediction.validation import Candidates, name_models, validate
from twocultures.comparison.result import Comparison
from understanding.data.dataset import Data


def compare(
    models: Candidates,
    data: Data,
    plan: Any = None,
    *,
    family: str | None = None,
    event: Hashable | None = None,
    weights: str | None = None,
    weights_are: str | None = None,
    metric: MetricChoice = None,
    groups: str | None = None,
    test: Data | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Comparison:
    """Fit and cross-validate each model on the same rows and folds, and score all in the response's own units.

    `family`, `event`, `weights` and `groups` fill in what each model leaves open. Each fit is also scored on
    `test`, which takes no part in the recommendation.

    >>> compare({"line": "y ~ x", "parabola": "y ~ poly(x, 2)"}, data)
    """
    named = name_models(models)
    settings: dict[str, Any] = {
        "family": family,
        "event": event,
        "weights": weights,
        "weights_are": weights_are,
        "groups": groups,
    }
    experiment, risks = validate(named, data, plan, settings, metric, seed, jobs)
    options = {name: value for name, value in {**settings, "metric": metric}.items() if value is not None}
    comparison = Comparison(named, data, test, options, experiment, risks, jobs)
    # Test rows that cannot be scored are an error of this call, not of some later one.
    _ = comparison.test_risks
    return comparison
