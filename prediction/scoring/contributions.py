"""A held-out score as a sum over independent units: rows, groups, or stretches of time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prediction.scoring.held_out import HeldOut, Losses
from prediction.scoring.metrics import Metric
from prediction.scoring.scored import Scored
from prediction.splitting.splits import Splits
from understanding.arrays import Bools, Floats, Ints
from understanding.distributions.distribution import MASS

_JACKKNIFE_BLOCKS = 40
_FEWEST_STRETCHES = 8


def pooled_score(losses: Losses, metric: Metric) -> float:
    """The losses of all rows pooled within each repeat, then averaged over repeats. See `pools`."""
    table, metric = losses.for_metric(metric)
    return mean_score(table, list(table.repeats()), metric)


def mean_score(table: HeldOut, repeats: Sequence[Scored], metric: Metric) -> float:
    # A score that overflows is refused by its caller.
    with np.errstate(over="ignore"):
        return float(np.mean([metric.for_units(table.units).score(rows) for rows in pools(table, repeats)]))


def pools(table: HeldOut, repeats: Sequence[Scored]) -> Sequence[Scored]:
    """The rows that are scored together. Repeats that hold out only some rows are joined into one.

    A root or a ratio of a few rows is biased, and averaging many of them does not cure that.
    """
    if len(repeats) == 1 or table.folds.min() >= 0:
        return repeats
    positions = np.arange(len(table.observed))
    rows = np.concatenate([positions[part.rows] for part in repeats])
    folds = np.concatenate(
        [part.folds.astype(np.int64) + k * len(positions) for k, part in enumerate(repeats)]
    )
    predicted = np.concatenate([part.predicted for part in repeats])
    weights = None if table.weights is None else table.weights[rows]
    folds = np.unique(folds, return_inverse=True)[1]
    needed = [part.needed for part in repeats if part.needed is not None]
    joined = Scored(table.observed[rows], predicted, weights, folds, table.family, rows)
    return [replace(joined, needed=np.concatenate(needed)) if needed else joined]


def distance_from_perfect(score: float, metric: Metric) -> float:
    """What relative differences are relative to: a loss itself, or one minus an AUC or an R squared.

    The difference of two logarithms is relative already.
    """
    if metric.is_logarithm:
        return 1.0
    perfect = metric.bounds[metric.sign < 0]
    return abs(score - perfect) if np.isfinite(perfect) else abs(score)


def size_of_error(score: float, metric: Metric) -> float:
    """A form of the score whose ratios mean something. For a log score it is proportional to a normal error's."""
    return float(np.exp(score)) if metric.is_logarithm else distance_from_perfect(score, metric)


@dataclass(frozen=True, eq=False)
class Contributions:
    """`values` is repeats by units: how far each unit moved that repeat's score, to first order.

    `held` marks the units that each repeat held out, unless that is all. `overlap` is that of `overlap_of`.
    `of_numbers` says that the response is a number, whose losses have no bound.
    """

    estimate: float
    values: Floats
    held: Bools | None
    overlap: float
    of_numbers: bool
    # The independent cases, where a unit is a piece of a frequency table and holds many.
    cases: int | None = None
    # Minus the logarithm of a probability is never negative, as that of a density may be.
    of_masses: bool = False

    def bounds(self, metric: Metric) -> tuple[float, float]:
        return (0, np.inf) if self.of_masses else metric.bounds

    @classmethod
    def of(cls, losses: Losses, metric: Metric, estimate: float | None = None) -> Contributions:
        need = metric.need
        of_masses = need is not None and need.depends_on_measure and losses.measure(need) == MASS
        table, metric = losses.for_metric(metric)
        estimate = pooled_score(table, metric) if estimate is None else estimate
        tested = table.folds >= 0
        in_time = runs_forward(table.splits)
        units = _units(table, tested.any(axis=0), in_time)
        repeats, metric = list(table.repeats()), metric.for_units(table.units)
        pooled = pools(table, repeats)
        influences = [own for rows in pooled if (own := metric.influence(rows)) is not None]
        if not influences:
            units = (np.cumsum(tested.any(axis=0)) if units is None else units) % _JACKKNIFE_BLOCKS
            repeats = list(pooled)
        elif len(pooled) < len(repeats):
            sizes = np.array([len(rows.observed) for rows in repeats])
            influences = np.split(
                influences[0] * np.repeat(sizes / sizes.mean(), sizes), np.cumsum(sizes)[:-1]
            )
        count = tested.shape[1] if units is None else int(units.max()) + 1
        values, held = np.zeros((len(repeats), count)), tested
        if units is not None:
            held = np.array([np.bincount(units[rows.rows], minlength=count) > 0 for rows in repeats])
        for k, rows in enumerate(repeats):
            if units is None:
                values[k, rows.rows] = influences[k] / len(rows.observed)
            elif influences:
                values[k] = np.bincount(units[rows.rows], influences[k], count) / len(rows.observed)
            else:
                values[k] = _jackknife(rows, metric, units[rows.rows], count)
        cases = None
        if table.counts is not None and (units is None or count == len(table.counts)):
            # The cases of a piece are independent, so its variance grows with their number, not its square.
            values, cases = values / np.sqrt(table.counts), round(table.counts[held.any(axis=0)].sum())
        if not (seen := held.any(axis=0)).all():
            values, held = values[:, seen], held[:, seen]
        of_numbers = table.family.outcome == "number" and cases is None
        return cls(
            estimate,
            values,
            None if held.all() else held,
            overlap_of(table.splits),
            of_numbers,
            cases,
            of_masses,
        )

    def minus(self, other: Contributions, sign: int) -> Contributions:
        """The paired difference from a model on the same splits."""
        first, second = (self, other) if sign > 0 else (other, self)
        return replace(self, estimate=first.estimate - second.estimate, values=first.values - second.values)

    @property
    def units(self) -> int:
        return self.cases or self.values.shape[1]

    @cached_property
    def by_unit(self) -> Floats:
        """Each unit's share in the error of the estimate, which averages the repeats."""
        return self.values[0] if len(self.values) == 1 else self.values.mean(axis=0)

    def between_repeats(self) -> Floats | None:
        """How each unit's contribution moves when other rows train the model; None without repeats.

        Its sum of squares is the variance across repeats, summed over units.
        """
        repeats, units = self.values.shape
        df = (repeats - 1) * units if self.held is None else int(self.held.sum()) - units
        if df < units / 4:
            return None
        if self.held is None:
            deviations, share = self.values - self.by_unit, 1.0
        else:
            own_mean = self.by_unit * repeats / self.held.sum(axis=0)
            deviations, share = (self.values - own_mean) * self.held, self.held.mean()
        deviations *= share * np.sqrt(units / df)
        return deviations.ravel()


def runs_forward(splits: Splits) -> bool:
    """Whether several folds each train only on rows before their own, as rolling origins do."""
    if not splits.training or len(splits.every) < 2:
        return False
    return all(splits.train(fold).max() < splits.test(fold)[0] for fold in splits.every[:5])


def overlap_of(splits: Splits) -> float:
    """The training rows for each tested row, or 0 where no two rows help to predict each other."""
    folds = splits.folds
    fits = int((folds.max(axis=1).astype(np.int64) + 1).sum())
    return (
        0.0 if fits == 1 or runs_forward(splits) else folds.shape[1] * fits / np.count_nonzero(folds >= 0) - 1
    )


def _units(table: HeldOut, tested: Bools, in_time: bool) -> Ints | None:
    if not in_time:
        return table.units
    # Neighbours in time have related errors, so stretches of rows are the units (batch means).
    count = np.count_nonzero(tested)
    stretches = min(count, max(_FEWEST_STRETCHES, int(np.sqrt(count))))
    return np.maximum(np.cumsum(tested) - 1, 0) * stretches // count


def _jackknife(rows: Scored, metric: Metric, blocks: Ints, count: int) -> Floats:
    """For a metric that is only a function of all rows: what leaving out each block does to it."""
    values, present = np.zeros(count), np.unique(blocks)
    if len(present) > 1:
        scores = np.array([metric.score(rows.take(blocks != block)) for block in present])
        values[present] = (scores.mean() - scores) * (len(present) - 1) / len(present)
    return values
