"""Who is at risk at each time of an event, and sums over those sets in one pass each."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints, require_memory
from understanding.distributions.lifetimes import Spells
from understanding.linalg.root import Linear, as_array


def running(values: Floats, carry: Floats, backwards: bool = False) -> Floats:
    from understanding.survival.kernels import accumulate

    sums = np.array(values, dtype=float, order="C")
    accumulate(sums[:, None] if sums.ndim == 1 else sums, carry, backwards)
    return sums


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A slot is a stratum's time with an event. Slots stand in order of `strata`, then of `times`.

    A row is at risk from slot `first` to slot `last`. One that is never at risk has both at `size`.
    `continues` is 1 where some row is at risk in both a slot and the next.
    """

    times: Floats
    strata: Ints
    first: Ints
    last: Ints
    continues: Floats
    event: Floats
    weights: Floats
    counted: bool

    @classmethod
    def of(cls, spells: Spells, weights: Floats, counted: bool = False) -> RiskSets:
        is_event, stratum = spells.event > 0, spells.stratum
        times = np.unique(spells.stop[is_event])
        last = np.searchsorted(times, spells.stop, "right")
        first = np.searchsorted(times, spells.start, "right") if spells.start.max() > 0 else 0 * last
        strata = np.zeros(len(times), np.intp)
        if stratum.any():
            width = len(times) + 1
            keys = np.unique((stratum * width + last)[is_event])
            first, last = (np.searchsorted(keys, stratum * width + rank, "right") for rank in (first, last))
            strata, times = keys // width, times[keys % width - 1]
        size, is_absent = len(times), first >= last
        first, last = np.where(is_absent, size, first), np.where(is_absent, size, last - 1)
        staying = np.cumsum(np.bincount(first, minlength=size + 1) - np.bincount(last, minlength=size + 1))
        return cls(
            times, strata, first, last, (staying[:size] > 0).astype(float), spells.event, weights, counted
        )

    @property
    def size(self) -> int:
        return len(self.times)

    @cached_property
    def late(self) -> Ints:
        """The rows that join a set which is already under way."""
        return np.flatnonzero(np.append(0, self.continues)[self.first])

    def total(self, slots: Ints, values: Floats | None) -> Floats:
        return np.bincount(slots, values, self.size + 1)[: self.size].astype(float)

    @cached_property
    def deaths(self) -> Floats:
        """The weight of the events in each slot."""
        return self.total(self.last, self.weights * self.event)

    @cached_property
    def ties(self) -> tuple[Ints, Floats, Floats]:
        """Efron's terms, one for each event: its slot, the share of the tied rows already gone, and its weight."""
        tied = self.deaths if self.counted else self.total(self.last, self.event)
        require_memory(
            8.0 * tied.sum(), f"Efron's terms for {tied.sum():,.0f} events", "Scale the counts down.", 8
        )
        slots = np.repeat(np.arange(self.size), np.rint(tied).astype(np.intp))
        return (
            slots,
            (np.arange(len(slots)) - (np.cumsum(tied) - tied)[slots]) / tied[slots],
            (self.deaths / tied)[slots],
        )

    @cached_property
    def first_ties(self) -> Ints:
        return np.searchsorted(self.ties[0], np.arange(self.size))

    def at(self, eta: Floats) -> Hazards:
        """Each slot is measured against the largest eta that it could hold, so that no exponential overflows."""
        from understanding.survival.kernels import accumulate_largest

        shift = np.full(self.size + 1, -np.inf)
        np.maximum.at(shift, self.last, eta)
        accumulate_largest(shift[:-1], self.continues)
        shift[-1] = np.inf
        carry = np.exp(np.minimum(np.diff(shift), 0)) * self.continues
        late = self.late
        return Hazards(
            self,
            shift[:-1],
            carry,
            np.exp(eta - shift[self.last]),
            np.exp(eta[late] - shift[self.first[late] - 1]),
        )


class Moments(NamedTuple):
    """Slots by columns: sums over those at risk, and over those with the event, weighted by their hazards."""

    at_risk: Floats
    tied: Floats


@dataclass(frozen=True, eq=False)
class Hazards:
    """The risk sets at some linear predictor. Every sum over a slot is in units of exp(`shift`).

    `ratios` are the rows' hazards in the units of their last slots, and `entering` those of the late rows in the
    units of the slot before their first.
    """

    sets: RiskSets
    shift: Floats
    carry: Floats
    ratios: Floats
    entering: Floats
    _terms: dict[tuple[int, int], Floats] = field(default_factory=dict)

    def moments(self, rows: Linear) -> Moments:
        """Of a matrix of rows by columns."""
        from scipy.sparse import csc_array

        sets, n, size = self.sets, len(self.ratios), self.sets.size + 1
        slots = sets.last + size * sets.event.astype(np.intp)
        sums = as_array(
            csc_array((self.ratios * sets.weights, slots, np.arange(n + 1)), (2 * size, n)) @ rows
        )
        leaving, tied = sums[: size - 1] + sums[size:-1], sums[size:-1]
        if len(late := sets.late):
            joining = csc_array(
                (self.entering * sets.weights[late], (sets.first[late] - 1, late)), (size - 1, n)
            )
            leaving -= as_array(joining @ rows)
        return Moments(running(leaving, self.carry, backwards=True), tied)

    @cached_property
    def _tied(self) -> Floats:
        return self.sets.total(self.sets.last, self.ratios * self.sets.weights * self.sets.event)

    @cached_property
    def at_risk(self) -> Floats:
        """For each slot, the weighted sum of the hazards."""
        sets = self.sets
        leaving = sets.total(sets.last, self.ratios * sets.weights)
        leaving -= sets.total(sets.first[sets.late] - 1, self.entering * sets.weights[sets.late])
        # Rounding in the rows that were taken away must not leave a set with less than its own events.
        return np.maximum(running(leaving, self.carry, backwards=True), self._tied)

    @cached_property
    def denominators(self) -> Floats:
        """For each of Efron's terms."""
        slots, gone, _ = self.sets.ties
        return self.at_risk[slots] - gone * self._tied[slots]

    def terms(self, gone_power: int, power: int) -> Floats:
        """For each slot, the weighted sum over Efron's terms of (share gone)^gone_power / denominator^power."""
        if (gone_power, power) not in self._terms:
            _, gone, weights = self.sets.ties
            values = weights / self.denominators**power
            values = values * gone**gone_power if gone_power else values
            self._terms[gone_power, power] = np.add.reduceat(values, self.sets.first_ties)
        return self._terms[gone_power, power]

    def loglik(self, eta: Floats) -> float:
        sets = self.sets
        own = (sets.weights * sets.event) @ eta - sets.deaths @ self.shift
        return float(own - sets.ties[2] @ np.log(self.denominators))

    def while_at_risk(self, each: Floats, if_tied: Floats) -> Floats:
        """Each row's hazard times the sum of `each` over its slots, less `if_tied` in the slot of its event."""
        sets = self.sets
        totals, if_tied = (
            np.concatenate([v, np.zeros_like(v, shape=(1, *v.shape[1:]))])
            for v in (running(each, self.carry), if_tied)
        )
        own = (totals[sets.last].T - sets.event * if_tied[sets.last].T) * self.ratios
        own[..., sets.late] -= totals[sets.first[sets.late] - 1].T * self.entering
        return own.T

    def expected(self, by: Floats | float = 1.0) -> Floats:
        """Each row's expected number of events, with each slot's share multiplied `by` its own value."""
        return self.while_at_risk(by * self.terms(0, 1), by * self.terms(1, 1))

    def between(self, moments: Moments, by: Floats | float = 1.0) -> Floats:
        """The cross-products of the sets' means, summed over events: what the rows' own must lose to be centred."""
        at_risk, tied = moments
        whole, cross, own = (self.terms(k, 2) for k in range(3))
        several = np.flatnonzero(own)
        share = (cross / whole)[several, None]
        first, second = at_risk.copy(), tied[several]
        first[several] -= share * second
        rest = (by * (own - cross**2 / whole))[several]
        return (first.T * (by * whole)) @ first + (second.T * rest) @ second

    def means(self, moments: Moments) -> Floats:
        """Slots by columns: the mean over those at risk, averaged over Efron's terms."""
        return (
            (moments.at_risk.T * self.terms(0, 1) - moments.tied.T * self.terms(1, 1)) / self.sets.deaths
        ).T

    def mean_steps(self, moments: Moments, gone_power: int = 0) -> Floats:
        """Slots by columns: each step of the baseline hazard times the mean at it."""
        at_risk, tied = moments
        return (at_risk.T * self.terms(gone_power, 2) - tied.T * self.terms(gone_power + 1, 2)).T
