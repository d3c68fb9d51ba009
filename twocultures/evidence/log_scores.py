"""The held-out log score: what AIC / 2n estimates, and the one score of a whole distribution that all models have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from prediction.risk.result import Risk
from prediction.scoring.metrics import METRICS
from prediction.scoring.needs import Surprise
from understanding.errors import TwoCulturesError
from understanding.fits import Fit
from understanding.forecasting.forecaster import has_only_probabilities

LOG_SCORE = METRICS["log_score"]


def at_hand(risks: Mapping[str, Risk], fits: Mapping[str, Fit], ranked: Iterable[str]) -> list[str]:
    """The models whose log score needs no residuals to be held out, and so is given unasked."""
    ranked = set(ranked)

    def is_at_hand(name: str) -> bool:
        fit = fits[name]
        if has_only_probabilities(fit.target) or risks[name].scorer.need is not None:
            return True
        with np.errstate(all="ignore"):
            first = fit.design.data.take(np.arange(1))
            return name in ranked and fit.stated_distribution(first, "average") is not None

    return [name for name in risks if fits[name].design.in_memory and is_at_hand(name)]


def log_score_risks(
    risks: Mapping[str, Risk], names: Iterable[str], ranked: Iterable[str]
) -> dict[str, Risk]:
    """Of those models that have a finite one, and of the same measure as the `ranked` models, or else as most."""
    found = {}
    for name in names:
        with suppress(TwoCulturesError):
            found[name] = risks[name].with_metric(LOG_SCORE)
    measures = {name: risk.table.distributions(Surprise()).measure for name, risk in found.items()}
    leaders = [measures[name] for name in ranked if name in measures] or measures.values()
    kept = [measure for measure, _ in Counter(leaders).most_common(1)]
    return {name: risk for name, risk in found.items() if measures[name] in kept}
