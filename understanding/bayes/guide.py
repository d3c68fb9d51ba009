"""A working linear mixed model at rough variances, which tells the sampler where the coefficients and effects lie."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.bayes.groups import Groups
from understanding.bayes.laws import Law, Scalars
from understanding.design.grouping import is_constant_within
from understanding.distributions.likelihood import Observed
from understanding.tolerances import TINY

if TYPE_CHECKING:
    from understanding.mixed.sparse import Penalised

# Under a link, Newton's method is trusted to move no row further than this.
_LONGEST_STEP = 2.0
# Effects that vary by so many of their standard errors are as good as fixed.
_AS_FIXED = 1e3


class SlotGuide(NamedTuple):
    """What the rows say of one slot's effects, given those that the sampler sets before them.

    A group's pull is the sum of `multipliers` times what is left of `targets`. Its information has `shares` as in
    `Guide.shares`. Of each slot's variance, the share `common` shifts all these groups alike.
    """

    z: Floats
    targets: Floats
    multipliers: Floats
    shares: Floats
    common: Floats


@dataclass(frozen=True, eq=False)
class Guide:
    """`effects` and `std_devs` are those of the standardised slots. `weights` are the rows' information."""

    groups: Groups
    beta: Floats
    effects: Floats
    std_devs: Floats
    eta: Floats
    targets: Floats
    weights: Floats
    # How many parameters the effects amount to.
    used: float = 0.0

    @classmethod
    def start(cls, groups: Groups, beta: Floats, eta: Floats) -> Guide:
        std_devs = np.full(len(groups.z), groups.scale / 2)
        return cls(groups, beta, np.zeros(groups.pattern.size), std_devs, eta, eta, np.ones(len(eta)))

    def _penalised(self, std_devs: Floats) -> Penalised:
        from understanding.mixed.sparse import Penalised  # It loads numba.

        return Penalised(self.groups.pattern, np.ascontiguousarray(self.groups.z.T * std_devs), self.weights)

    @cached_property
    def _slot_of(self) -> Ints:
        pattern = self.groups.pattern
        slots = np.empty(pattern.size, dtype=np.intp)
        slots[pattern.at] = np.arange(pattern.at.shape[1])
        return slots

    def _parts(self, effects: Floats) -> Floats:
        """Slots by rows."""
        return self.groups.z * effects[self.groups.pattern.at.T]

    def improved(
        self, law: Law, rows: Observed, at: Scalars, columns: Floats, strengths: Floats
    ) -> tuple[Guide, Floats]:
        """After a Newton step and an EM step; and the coefficients' information, with the effects integrated out."""
        score, weights = law.working(rows, self.eta, at)
        weights = np.maximum(np.broadcast_to(weights, len(score)), 1e-12 * np.max(weights))
        guide, slots = replace(self, targets=self.eta + score / weights, weights=weights), self._slot_of
        penalised = guide._penalised(self.std_devs)
        both = penalised.absorb(
            np.column_stack([*columns, self._parts(self.effects).sum(0) + score / weights])
        )
        gram = both.products(both)
        root = inverse_root(gram[:-1, :-1] + np.diag(strengths))
        step = root @ ((gram[:-1, -1] - strengths * self.beta) @ root)
        spherical = both.effects @ np.append(-step, 1)
        moves = spherical * self.std_devs[slots] - self.effects
        change = step @ columns + self._parts(moves).sum(axis=0)
        length = 1 if law.glm.link.name == "identity" else 1 / max(np.abs(change).max() / _LONGEST_STEP, 1)
        each = np.arange(len(slots))
        unknown = penalised.cholesky.inverse_at(each, each)
        squares = spherical**2 + unknown + ((both.effects[:, :-1] @ root) ** 2).sum(axis=1)
        return replace(
            guide,
            beta=self.beta + length * step,
            effects=self.effects + length * moves,
            std_devs=self.std_devs * np.sqrt(np.bincount(slots, squares) / np.bincount(slots)),
            eta=self.eta + length * change,
            used=float(np.sum(1 - unknown)),
        ), gram[:-1, :-1]

    def shares(self, columns: Floats, std_devs: Floats) -> Floats:
        """For each column, the share of its information that lies within groups, and so outlasts any variances.

        Then, of the variance of the estimate between groups, the shares that are due to the noise and to each slot.
        """
        groups, columns = self.groups, np.ascontiguousarray(columns.T)
        found, limit = (self._penalised(own).absorb(columns) for own in (std_devs, self._vast(std_devs)))
        noise, within = self.weights @ found.left**2, self.weights @ limit.left**2
        parts = [(found.effects[self._slot_of == slot] ** 2).sum(axis=0) for slot, _ in groups.slots]
        between = np.array([np.maximum(noise - within, 0), *parts]) + TINY
        return np.column_stack([within / (within + between.sum(axis=0)), *between / between.sum(axis=0)])

    def within_scores(self, columns: Floats) -> Floats:
        """For each column, the part of its score that comes from within groups."""
        limit = self._penalised(self._vast(self.std_devs)).absorb(np.ascontiguousarray(columns.T))
        return (self.weights * (self.targets - self.eta)) @ limit.left

    def _vast(self, std_devs: Floats) -> Floats:
        """Standard deviations at which the effects are as good as fixed."""
        errors = (self.groups.z**2 @ self.weights / np.bincount(self._slot_of) + TINY) ** -0.5
        return np.maximum(std_devs, _AS_FIXED * errors) * (std_devs > 0)

    def of_slot(self, position: int) -> SlotGuide:
        """Later effects within these groups count as noise. Crossed ones are held, but for their mean."""
        groups, names, parts = self.groups, self.groups.random.names, self._parts(self.effects)
        slot, codes = groups.slots[position]
        targets, std_devs, common = self.targets, np.zeros(len(names)), np.zeros(len(names))
        for k, (later, finer) in list(enumerate(groups.slots))[position + 1 :]:
            if is_constant_within(codes, finer):
                std_devs[later] = self.std_devs[later]
            else:
                targets, common[k] = targets - parts[later], (names[later] == names[slot]) / (finer.max() + 1)
        z = groups.z[slot]
        multipliers = self.weights * self._penalised(std_devs).absorb(z[:, None]).left[:, 0]
        return SlotGuide(z, targets, multipliers, self.shares(z[None], std_devs)[0], common)


def inverse_root(matrix: Floats) -> Floats:
    scale = np.sqrt(matrix.diagonal())
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    return vectors / np.sqrt(np.maximum(values, 1e-15)) / scale[:, None]
