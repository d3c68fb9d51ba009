"""The forward search: on each scale of the response, add the term that most clearly helps held-out rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prediction.splitting.plans import inner_splits
from prediction.splitting.splits import Splits
from twocultures.suggestion.screen import Screen, hurdle
from twocultures.suggestion.shapes import Candidate, shapes_of
from twocultures.suggestion.steps import Step, adding, other_scales, poisson_if_it_holds
from twocultures.suggestion.working import Trial, Working
from understanding.data.dataset import Dataset
from understanding.design import Design
from understanding.errors import TwoCulturesError
from understanding.regression.model import Regression

# A step may fall short if the next makes up for it.
_PATIENCE = 2
_REFITS_A_STEP = 4
_ROWS_A_COLUMN = 4
# A curve that does nearly as much as a product is the easier to read, and goes first.
_PRODUCT_DISCOUNT = 0.85
# A term that later ones have made redundant leaves when its evidence falls below this share of its hurdle.
_SHARE_TO_STAY = 0.6
# On the scale of a chi-squared: what the changes of scale pay, and how far any scale may trail the leader.
_HURDLES_OF_SCALES = (8.0, 12.0, 16.0)
_LEAST_MARGIN = 40


class _Option(NamedTuple):
    candidate: Candidate
    trial: Trial
    hurdle: float


@dataclass(frozen=True, eq=False)
class _State:
    """`surplus` sums, over the terms so far, the evidence for each less its hurdle; `paid` sums the hurdles."""

    working: Working
    taken: tuple[_Option, ...] = ()
    surplus: float = 0.0
    paid: float = 0.0

    def cost(self, rows: float) -> float:
        """Compares scales: the held-out error in the response's units as a deviance, plus the hurdles."""
        return float(rows * np.log(self.working.losses.mean() + 1e-300)) + self.paid


class _Climb:
    """The search on one scale, which the steps in `opening` lead to. `best` has the largest surplus so far.

    It `has_evidence` once some term passes a stricter test, which holds under uneven noise and with few groups.
    """

    def __init__(
        self, model: Regression, opening: list[Step], start: _State, screen: Screen, level: float
    ) -> None:
        self.model, self.opening, self.level = model, opening, level
        self.start = self.latest = self.best = start
        self.screen = screen.on_scale(start.working)
        self.is_over = self.has_evidence = False

    @property
    def result(self) -> _State:
        return self.best if self.has_evidence else self.start

    def advance(self, most_steps: int) -> None:
        terms = len(self.latest.taken)
        self.is_over |= terms - len(self.best.taken) >= _PATIENCE or terms + len(self.opening) >= most_steps
        if self.is_over or self.latest.working.is_exact or (following := self._step()) is None:
            self.is_over = True
            return
        self.screen.extend(following.taken[-1].candidate.columns())
        self.latest, self.best = following, max(self.best, following, key=lambda state: state.surplus)

    def _step(self) -> _State | None:
        options, family = self._options(self.latest.working), self.latest.working.fit.target.family
        if family.quasi or not family.discrete:
            return next(filter(None, map(self._take, options[:_REFITS_A_STEP])), None)
        # The linearised gain misjudges shapes on the scale of a link. So the likelihood decides, between the
        # best few and the plainest of the good ones.
        plainest = sorted(options[2:], key=lambda option: 4 * option.hurdle - option.trial.statistic)
        states = list(filter(None, map(self._take, (*options[:2], *plainest[:3]))))
        dispersion = max(1, min((state.working.pearson for state in states), default=1))
        return min(states, key=lambda state: state.working.deviance / dispersion + state.paid, default=None)

    def _options(self, working: Working) -> list[_Option]:
        """The shortlisted terms that help held-out rows, best first."""
        room, options = max(len(working.root) / _ROWS_A_COLUMN - working.basis.shape[1], 1), []
        for candidate in self.screen.shortlist(working):
            trial = working.trial(candidate.columns())
            if trial is not None and trial.gain > 0 and trial.df <= room:
                self.has_evidence |= trial.p_value * candidate.choices < self.level
                options.append(
                    _Option(candidate, trial, float(hurdle(trial.df, candidate.choices, self.level)))
                )

        def order(option: _Option) -> tuple[bool, float]:
            # Terms that would pass come first: a large gain on a few noisy rows must not hide a sure one.
            trial = option.trial
            gain = trial.gain / working.pearson * _PRODUCT_DISCOUNT ** (len(option.candidate.shapes) - 1)
            return trial.statistic < option.hurdle, option.hurdle - gain - 2 * trial.df

        return sorted(options, key=order)

    def _take(self, option: _Option) -> _State | None:
        """None if the formula with this term has an aliased column, or another problem that it did not have."""
        state, taken = self.latest, (*self.latest.taken, option)
        before, after = state.working, self._refit(taken)
        if (
            after is None
            or after.aliased > before.aliased
            or len(after.fit.problems) > len(before.fit.problems)
        ):
            return None
        statistic = min(option.trial.statistic, (before.deviance - after.deviance) / option.trial.dispersion)
        return _State(after, taken, state.surplus + statistic - option.hurdle, state.paid + option.hurdle)

    def _steps(self, taken: tuple[_Option, ...]) -> list[Step]:
        return adding(
            self.model, self.start.working.fit.design.formula, [option.candidate for option in taken]
        )

    def _refit(self, taken: tuple[_Option, ...]) -> Working | None:
        start = self.start.working
        return _linearise(self._steps(taken)[-1].model, start.fit.design.data, start.splits)

    def finish(self) -> list[Step]:
        """The steps to `result`, without the terms that later ones made redundant."""
        working, taken = self.result.working, self.result.taken
        for option in taken[-2::-1]:
            others = tuple(other for other in taken if other is not option)
            without = self._refit(others)
            least = _SHARE_TO_STAY * option.hurdle * working.pearson
            if without and without.aliased <= working.aliased and without.deviance - working.deviance < least:
                working, taken = without, others
        return poisson_if_it_holds([*self.opening, *self._steps(taken)], working.fit.design, working.pearson)


def search(
    model: Regression,
    design: Design,
    seed: int,
    *,
    most_steps: int,
    level: float,
    products: bool,
    rescale: bool,
) -> list[Step]:
    """The steps from `model`, whose family is settled, to the formula that the design's rows support."""
    data = design.data.having(resampled=True)
    are_related = data.units is not None or data.in_time_order
    splits = inner_splits(data, design.response, seed, folds=5) if are_related else None
    working = _linearise(model, data, splits)
    if working is None or working.is_exact:
        return []
    screen = Screen(shapes_of(design), working, level, products=products)
    climbs = [own := _Climb(model, [], _State(working), screen, level)]
    for step, paid in zip(other_scales(model, design) if rescale else (), _HURDLES_OF_SCALES, strict=False):
        if (other := _linearise(step.model, data, splits)) is not None:
            climbs.append(_Climb(step.model, [step], _State(other, paid=paid), screen, level))
    for done in range(1, most_steps + 1):
        for climb in climbs:
            climb.advance(most_steps)
        if len(climbs) > 1:
            # A scale that is far behind rarely catches up, and the margin narrows as steps run out.
            lead = min(climb.best.cost(design.n) for climb in climbs)
            last_hope = lead + _LEAST_MARGIN + 0.4 * design.n / done
            is_default = not own.result.taken
            climbs = [c for c in climbs if c.best.cost(design.n) <= last_hope or (c is own and is_default)]
    if not own.result.taken:
        climbs = [climb for climb in climbs if climb is own or _clearly_better(climb.result.working, working)]
    return (_best_scale(climbs) if len(climbs) > 1 else climbs[0]).finish()


def _linearise(model: Regression, data: Dataset, splits: Splits | None) -> Working | None:
    try:
        return Working.of(model.estimate(model.design(data)), splits)
    except TwoCulturesError:
        return None


def _best_scale(climbs: list[_Climb]) -> _Climb:
    # Where a few rows hold most of the error, it says as little as fewer normal rows would.
    losses = min((climb.result.working.losses for climb in climbs), key=np.mean)
    rows = len(losses) * np.clip(2 * losses.mean() ** 2 / (losses.var() + 1e-300), 0.4, 1)
    return min(climbs, key=lambda climb: climb.result.cost(rows))


def _clearly_better(first: Working, second: Working) -> bool:
    """By 2.5 standard errors of the paired held-out losses."""
    gains = first.by_unit((second.losses - first.losses)[:, None])
    return bool(np.isfinite(gains).all() and gains.mean() > 2.5 * gains.std() / np.sqrt(len(gains)))
