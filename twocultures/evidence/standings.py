"""What the held-out predictions alone say about the order of the models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prediction.risk.result import Risk
from prediction.scoring import winner
from prediction.scoring.contributions import Contributions, distance_from_perfect, pooled_score
from prediction.scoring.held_out import Losses
from prediction.scoring.intervals import Uncertainty, score_interval
from prediction.scoring.metrics import Metric
from understanding.display import Interval

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Standings:
    """Each model's interval, and its paired shortfall from the best. The `barred` can neither win nor tie."""

    risks: Mapping[str, Risk]
    scorer: Metric
    seed: int
    barred: frozenset[str] = frozenset()

    @property
    def contenders(self) -> list[str]:
        return [name for name in self.risks if name not in self.barred] or list(self.risks)

    @cached_property
    def best(self) -> str:
        return min(self.contenders, key=lambda name: self.scorer.sign * self.risks[name].estimate)

    def _parts(self, name: str) -> Contributions:
        return Contributions.of(self.risks[name].losses, self.scorer, self.risks[name].estimate)

    @cached_property
    def _best_parts(self) -> Contributions:
        return self._parts(self.best)

    @cached_property
    def _measured(self) -> dict[str, tuple[Interval, Uncertainty]]:
        # One pass for each model serves both intervals, and only two models' rows are in memory at once.
        best, measured = self._best_parts, {}
        for name in self.risks:
            parts = best if name == self.best else self._parts(name)
            measured[name] = (
                score_interval(parts, self.scorer),
                self._paired(parts, best),
            )
        return measured

    def _paired(self, parts: Contributions, other: Contributions) -> Uncertainty:
        """The losses of two exact fits are themselves rounding, so the mean's loss sets the resolution."""
        return Uncertainty.of_shortfall(parts, other, self.scorer).zero_within(self._resolution)

    @cached_property
    def _resolution(self) -> float:
        # One fit on a test set has no training rows here, and so no baseline.
        score = self.baseline if self.risks[self.best].losses.folds.any() else self.risks[self.best].estimate
        return _ROUNDING * distance_from_perfect(score, self.scorer)

    def interval(self, name: str) -> Interval:
        return self._measured[name][0]

    def shortfall(self, name: str, other: str | None = None) -> Uncertainty:
        """How much worse a model is than the best, or than another."""
        if other in (None, self.best):
            return self._measured[name][1]
        return self._paired(self._parts(name), self._parts(str(other)))

    def relative(self, gap: float, to: str) -> float:
        """A gap as a share of a model's loss, or of what its AUC or R squared lacks from 1."""
        return share(gap, distance_from_perfect(self.risks[to].estimate, self.scorer))

    @cached_property
    def tied(self) -> tuple[str, ...]:
        return tuple(winner.tied_with_best({name: self.shortfall(name) for name in self.contenders}))

    @cached_property
    def corrected_risk(self) -> float:
        rivals = [name for name in self.contenders if winner.could_win(self.shortfall(name))]
        estimate = self.risks[self.best].estimate
        if len(rivals) < 2:
            return estimate
        best = self._best_parts
        gaps = [
            (best if name == self.best else self._parts(name)).minus(best, self.scorer.sign)
            for name in rivals
        ]
        own_error = Uncertainty.of(best, 0.0, paired=False).std_error
        luck = winner.optimism(gaps, [self.shortfall(name) for name in rivals], own_error, self.seed)
        return float(np.clip(estimate + self.scorer.sign * luck, *self.scorer.bounds))

    @cached_property
    def _mean_table(self) -> Losses:
        return self.risks[self.best].losses.of_training_means()

    @cached_property
    def baseline(self) -> float:
        """The risk of predicting the training rows' mean, or their class shares."""
        return pooled_score(self._mean_table, self.scorer)

    def gain(self, name: str) -> float:
        """The share of the way from predicting the mean to a perfect score that a model goes."""
        ahead = self.scorer.sign * (self.baseline - self.risks[name].estimate)
        return share(ahead, distance_from_perfect(self.baseline, self.scorer))

    @cached_property
    def beats_the_mean(self) -> bool:
        """Whether the best model clearly does, allowing for its being picked among the others."""
        mean = Contributions.of(self._mean_table, self.scorer, self.baseline)
        lead = self._paired(mean, self._best_parts)
        return lead.interval(winner.level_for(len(self.risks))).lower > 0


def share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan if part else 0.0
