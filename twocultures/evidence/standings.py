"""What the held-out predictions alone say about the order of the models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from prediction.risk.result import Risk
from prediction.scoring import winner
from prediction.scoring.contributions import Contributions, distance_from_perfect, pooled_score
from prediction.scoring.held_out import Losses
from prediction.scoring.intervals import Uncertainty, score_interval
from prediction.scoring.metrics import Metric
from twocultures.evidence.costly_rows import CostlyRows, costly_rows
from understanding.display import Interval
from understanding.distributions.tails import LEVEL, critical_value

_ROUNDING = 1e-12
# A fitted intercept is this close to the mean.
_SAME = 1e-7
# Shortfalls, as shares of the best risk, that are no tie: if a few rows cause it, and whatever does.
_FAR_BY_FEW_ROWS, _FAR = 0.5, 1.0

type Status = Literal["best", "tied", "worse", "far behind", "not converged"]


@dataclass(frozen=True, eq=False)
class Standings:
    """Each model's interval, and its paired shortfall from the best. The `barred` can neither win nor tie.

    `without_terms` are the losses of models with no term but any offset, on the same folds.
    """

    risks: Mapping[str, Risk]
    scorer: Metric
    seed: int
    barred: frozenset[str] = frozenset()
    without_terms: Sequence[Losses] = ()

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
        has_baseline = self.risks[self.best].losses.folds.any() and self.scorer.need is None
        score = self.baseline if has_baseline else self.risks[self.best].estimate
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

    def paired(self, name: str, other: str | None = None, level: float = LEVEL) -> Interval:
        """The shortfall's interval. It reaches no further than the two models' own intervals allow."""
        gap, sign = self.shortfall(name, other).interval(level), self.scorer.sign
        own, rival = self.interval(name), self.interval(other or self.best)
        reach = (own.upper - rival.lower if sign > 0 else rival.upper - own.lower) - gap.estimate
        reach *= critical_value(np.inf, level) / critical_value(np.inf)
        return gap._replace(upper=min(gap.upper, gap.estimate + max(reach, 0.0)))

    def joint(self, name: str, other: str | None = None) -> Interval:
        """`paired`, widened by Bonferroni's rule for the number of rivals. It decides ties.

        The truly best model's interval then excludes zero at most 2.5% of the time.
        """
        return self.paired(name, other, winner.level_for(len(self.contenders) - 1))

    def behind(self, name: str) -> float:
        """The shortfall as a share of the best risk."""
        return self.relative(self.shortfall(name).estimate, self.best)

    @cached_property
    def costly_rows(self) -> dict[str, CostlyRows]:
        """For each model that a few rows put far behind the best, those rows."""
        far = [name for name in self.contenders if not self.behind(name) < _FAR_BY_FEW_ROWS]
        best = self.risks[self.best]
        return {name: rows for name in far if (rows := costly_rows(self.risks[name], best))}

    @cached_property
    def status(self) -> dict[str, Status]:
        return {name: self._status(name) for name in self.risks}

    def _status(self, name: str) -> Status:
        if name == self.best:
            return "best"
        if name not in self.contenders:
            return "not converged"
        if self.joint(name).lower > 0:
            return "worse"
        return "tied" if self.behind(name) < _FAR and name not in self.costly_rows else "far behind"

    @property
    def tied(self) -> tuple[str, ...]:
        return tuple(name for name, status in self.status.items() if status in ("best", "tied"))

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
    def _baseline(self) -> tuple[float, Losses]:
        """An offset that does worse than the mean must not make a model look useful."""
        best = self.risks[self.best].losses
        tables = [best.of_training_means(), *self.without_terms]
        scores = [
            pooled_score(table, self.scorer) if self._is_like(table, best) else np.nan for table in tables
        ]
        at = int(np.argmin(np.nan_to_num(self.scorer.sign * np.array(scores), nan=np.inf)))
        return scores[at], tables[at]

    def _is_like(self, table: Losses, best: Losses) -> bool:
        """Whether it has whatever distributions the metric needs, and in the same units."""
        if (need := self.scorer.need) is None:
            return True
        return table.supplies(need) and (
            not need.depends_on_measure or table.measure(need) == best.measure(need)
        )

    @property
    def baseline(self) -> float:
        """The risk of predicting the training rows' mean or class shares, or from the offset alone if better."""
        return self._baseline[0]

    @property
    def baseline_has_offset(self) -> bool:
        return any(
            self._baseline[1] is table and table.target.formula.offsets for table in self.without_terms
        )

    def gain(self, name: str) -> float:
        """The share of the way from the baseline to a perfect score that a model goes; of log scores, the gap."""
        return self.gain_at(self.risks[name].estimate)

    def gain_at(self, score: float) -> float:
        ahead, whole = (
            self.scorer.sign * (self.baseline - score),
            distance_from_perfect(self.baseline, self.scorer),
        )
        return 0.0 if abs(ahead) < _SAME * whole else share(ahead, whole)

    def beats_baseline(self, name: str) -> bool:
        """Whether a model clearly does, allowing for its being picked among the others.

        Rows that only the baseline misses by far make the paired interval wide, but not the model's own.
        """
        parts, level = (
            self._best_parts if name == self.best else self._parts(name),
            winner.level_for(len(self.risks)),
        )
        baseline = Contributions.of(self._baseline[1], self.scorer, self.baseline)
        if self._paired(baseline, parts).interval(level).lower > 0:
            return True
        own = score_interval(parts, self.scorer, level)
        return self.gain_at(own.upper if self.scorer.sign > 0 else own.lower) > 0


def share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan if part else 0.0
