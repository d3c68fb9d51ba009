"""Each row's share in the score and the information of a partial likelihood."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.linalg.root import as_array
from understanding.survival.partial import PartialLikelihood
from understanding.survival.risk_sets import Hazards, Moments
from understanding.tolerances import TINY


@dataclass(frozen=True, eq=False)
class Scores:
    """At some coefficients, in the solver's coordinates, for rows of unit weight. `by` has a value for each slot."""

    likelihood: PartialLikelihood
    hazards: Hazards
    moments: Moments

    @classmethod
    def of(cls, likelihood: PartialLikelihood, beta: Floats) -> Scores:
        hazards = likelihood.sets.at(likelihood.eta(beta))
        return cls(likelihood, hazards, hazards.moments(likelihood.rows))

    @cached_property
    def failed(self) -> Ints:
        return np.flatnonzero(self.hazards.sets.event)

    @cached_property
    def schoenfeld(self) -> Floats:
        """For each row that `failed`, its columns less their mean among those at risk."""
        means = self.hazards.means(self.moments)
        return as_array(self.likelihood.rows[self.failed]) - means[self.hazards.sets.last[self.failed]]

    def _exposed(self, by: Floats) -> Floats:
        """Each row's columns less the means that it met, summed over its expected events."""
        hazards = self.hazards
        met = hazards.while_at_risk(*(hazards.mean_steps(self.moments, k) * by[:, None] for k in (0, 1)))
        return as_array(self.likelihood.rows) * hazards.expected(by)[:, None] - met

    def residuals(self, by: Floats | None = None) -> Floats:
        """The score residuals (Lin and Wei, 1989)."""
        sets = self.hazards.sets
        by = np.ones(sets.size) if by is None else by
        residuals = -self._exposed(by)
        residuals[self.failed] += self.schoenfeld * by[sets.last[self.failed], None]
        return residuals

    def information_roots(self) -> Floats:
        """Vectors whose outer products give the information, but for the drift of the means while a row is at risk."""
        exposed = self._exposed(np.ones(self.hazards.sets.size))
        expected = self.hazards.expected()[:, None]
        return np.where(expected > 1e-12, exposed / np.sqrt(np.maximum(expected, TINY)), 0)

    def baseline_residuals(self, by: Floats) -> Floats:
        """How far each row moves a sum of the baseline's steps, with the coefficients held."""
        hazards, sets = self.hazards, self.hazards.sets
        residuals = -hazards.while_at_risk(by * hazards.terms(0, 2), by * hazards.terms(1, 2))
        residuals[self.failed] += (by * hazards.terms(0, 1) / sets.deaths)[sets.last[self.failed]]
        return residuals

    def information(self, by: Floats) -> Floats:
        """With each slot's share multiplied `by` its own value."""
        expected = self.hazards.expected(by) * self.hazards.sets.weights
        return self.likelihood.spread(self.hazards, self.moments, expected, by)


def by_unit(values: Floats, weights: Floats, units: Ints, copies: Floats) -> Floats:
    """Weighted sums within units, whose cross-products are a sandwich's meat."""
    sums = np.zeros((int(units.max()) + 1, *values.shape[1:]))
    np.add.at(sums, units, (values.T * (weights / np.sqrt(copies))).T)
    return sums
