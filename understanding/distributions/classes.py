"""The multinomial and ordinal likelihoods. Weights count as repeated rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats, Ints
from understanding.design import Design
from understanding.distributions.links import TINY, Link
from understanding.errors import FormulaError
from understanding.linalg.constraints import Constraint
from understanding.solvers.newton import Expansion
from understanding.solvers.objective import Block, cross_products

# The slope of the log of each link's density.
_LOG_DENSITY_SLOPES: dict[str, Callable[[Floats], Floats]] = {
    "logit": lambda cut: -np.tanh(cut / 2),
    "probit": np.negative,
    "cloglog": lambda cut: -np.expm1(np.minimum(cut, 50)),
    "cauchit": lambda cut: -2 * cut / (1 + cut**2),
}


@dataclass(frozen=True)
class ClassLikelihood(ABC):
    """The mathematics of a model for classes. A block's `y` is each row's position among them."""

    link: Link
    classes: tuple[Hashable, ...]

    @property
    def others(self) -> int:
        return len(self.classes) - 1

    @abstractmethod
    def check(self, design: Design) -> None:
        """Refuse a formula that has no meaning here."""

    @abstractmethod
    def names(self, columns: Sequence[str]) -> pd.Index: ...

    @abstractmethod
    def columns(self, width: int) -> Ints:
        """The design column of each parameter."""

    @abstractmethod
    def to_parameters(self, to_design: Floats) -> Floats: ...

    @abstractmethod
    def lift(self, constraint: Constraint) -> Constraint:
        """A constraint on the columns, for all classes at once."""

    @abstractmethod
    def directions(self, changes: Floats, constant: float) -> Floats:
        """The parameters' directions that these changes to the columns' coefficients span.

        `constant` is the value of the intercept's column.
        """

    @abstractmethod
    def start(self, design: Design, rank: int) -> Floats: ...

    @abstractmethod
    def probabilities(self, beta: Floats, block: Block) -> Floats:
        """Classes by rows."""

    @abstractmethod
    def scores(self, beta: Floats, block: Block) -> Floats:
        """Parameters by rows, at unit weight."""

    @abstractmethod
    def expansion(self, beta: Floats, block: Block) -> Expansion: ...

    @abstractmethod
    def contests(self, block: Block) -> Block:
        """Yes-or-no questions, linear in the parameters, that are separated just when the classes are."""


class Multinomial(ClassLikelihood):
    """log(P(class) / P(first class)) = x'b. The parameters run class by class."""

    def check(self, design: Design) -> None:
        if design.offset is not None:
            raise FormulaError("A multinomial model takes no offset, since each class would need its own.")

    def names(self, columns: Sequence[str]) -> pd.Index:
        return pd.MultiIndex.from_tuples(
            [(level, name) for level in self.classes[1:] for name in columns], names=["class", "name"]
        )

    def columns(self, width: int) -> Ints:
        return np.tile(np.arange(width), self.others)

    def to_parameters(self, to_design: Floats) -> Floats:
        return np.kron(np.eye(self.others), to_design).astype(float, copy=False)

    def lift(self, constraint: Constraint) -> Constraint:
        return Constraint(self.to_parameters(constraint.matrix), np.tile(constraint.values, self.others))

    def directions(self, changes: Floats, constant: float) -> Floats:
        return self.to_parameters(changes)

    def start(self, design: Design, rank: int) -> Floats:
        return np.zeros(self.others * rank)

    def _logs(self, beta: Floats, block: Block) -> Floats:
        eta = np.zeros((len(self.classes), len(block.y)))
        eta[1:] = beta.reshape(self.others, -1) @ block.columns
        eta -= eta.max(axis=0)
        return eta - np.log(np.exp(eta).sum(axis=0))

    def probabilities(self, beta: Floats, block: Block) -> Floats:
        return np.exp(self._logs(beta, block))

    def _is_class(self, y: Floats) -> Floats:
        return (np.arange(1, len(self.classes))[:, None] == y).astype(float)

    def scores(self, beta: Floats, block: Block) -> Floats:
        return _by_class(self._is_class(block.y) - self.probabilities(beta, block)[1:], block.columns)

    def expansion(self, beta: Floats, block: Block) -> Expansion:
        logs, width = self._logs(beta, block), len(block.columns)
        chances = np.exp(logs[1:])
        information = -cross_products(_by_class(chances, block.columns), block.weights)
        for k, chance in enumerate(chances):
            own = slice(k * width, (k + 1) * width)
            information[own, own] = cross_products(block.columns, block.weigh(chance * (1 - chance)))
        return (
            -2 * block.weigh(logs[block.y.astype(np.intp), np.arange(len(block.y))]).sum(),
            (block.weigh(self._is_class(block.y) - chances) @ block.columns.T).ravel(),
            information,
        )

    def contests(self, block: Block) -> Block:
        rivals = (block.y + np.arange(1, len(self.classes))[:, None]).ravel() % len(self.classes)
        rows = block.take(np.tile(np.arange(len(block.y)), self.others))
        margins = _by_class(self._is_class(rows.y) - self._is_class(rivals), rows.columns)
        return Block(margins, np.ones(len(rivals)), rows.weights)


def _by_class(factors: Floats, columns: Floats) -> Floats:
    return (factors[:, None] * columns).reshape(-1, columns.shape[1])


class Ordinal(ClassLikelihood):
    """link(P(Y <= k)) = threshold_k - x'b, as in MASS's polr. The thresholds replace the intercept and come last."""

    def check(self, design: Design) -> None:
        if not design.formula.intercept:
            raise FormulaError(
                "An ordinal model's thresholds are its intercepts. Take out the '0 +' or '- 1'."
            )

    def names(self, columns: Sequence[str]) -> pd.Index:
        cuts = zip(self.classes, self.classes[1:], strict=False)
        return pd.Index([*columns[1:], *(f"{below}|{above}" for below, above in cuts)])

    def columns(self, width: int) -> Ints:
        return np.concatenate([np.arange(1, width), np.zeros(self.others, np.intp)])

    def to_parameters(self, to_design: Floats) -> Floats:
        # Conditioning centres the columns, and what that takes from the intercept the thresholds must give back.
        slopes, shift = to_design[1:, 1:], np.tile(to_design[0, 1:], (self.others, 1))
        return np.block([[slopes, np.zeros((len(slopes), self.others))], [-shift, np.eye(self.others)]])

    def lift(self, constraint: Constraint) -> Constraint:
        return Constraint(np.pad(constraint.matrix[:, 1:], [(0, 0), (0, self.others)]), constraint.values)

    def directions(self, changes: Floats, constant: float) -> Floats:
        return np.vstack([changes[1:], np.tile(-constant * changes[0], (self.others, 1))])

    def start(self, design: Design, rank: int) -> Floats:
        shares = np.cumsum(np.bincount(design.y.astype(np.intp), design.weights))
        shift = 0.0 if design.offset is None else design.offset.mean()
        return np.concatenate([np.zeros(rank - 1), self.link.forward(shares[:-1] / shares[-1]) + shift])

    def _eta(self, beta: Floats, block: Block) -> Floats:
        return block.eta(np.append(0, beta[: -self.others]))

    def _between(self, lower: Floats, upper: Floats, has_lower: Any, has_upper: Any) -> Floats:
        # In the upper tail, a difference of complements keeps the digits.
        link = self.link
        above = np.where(has_upper, link.complement(upper), 0)
        below = np.where(has_lower, link.inverse(lower), 0)
        return np.where(
            has_lower & (~has_upper | (lower > 0)),
            link.complement(lower) - above,
            link.inverse(upper) - below,
        )

    def probabilities(self, beta: Floats, block: Block) -> Floats:
        cuts = np.pad(beta[-self.others :], 1)[:, None] - self._eta(beta, block)
        position = np.arange(len(self.classes))[:, None]
        return self._between(cuts[:-1], cuts[1:], position > 0, position < self.others)

    def _sides(self, block: Block) -> Floats:
        """How each row's lower and upper cut depend on the parameters: 2 by parameters by rows."""
        sides = np.empty((2, len(block.columns) - 1 + self.others, len(block.y)))
        sides[:, : -self.others] = -block.columns[1:]
        sides[:, -self.others :] = (
            np.arange(self.others)[:, None] == block.y - np.array([1, 0])[:, None, None]
        )
        return sides

    def _parts(self, beta: Floats, block: Block) -> tuple[Floats, Floats, Floats, Floats]:
        sides, exists = self._sides(block), np.array([block.y > 0, block.y < self.others])
        cuts = beta @ sides - (0 if block.offset is None else block.offset)
        chance = self._between(cuts[0], cuts[1], exists[0], exists[1])
        pulls = exists * np.array([[-1], [1]]) * self.link.slope(cuts) / (chance + TINY)
        return sides, cuts, chance, pulls

    def scores(self, beta: Floats, block: Block) -> Floats:
        sides, _, _, pulls = self._parts(beta, block)
        return sides[0] * pulls[0] + sides[1] * pulls[1]

    def expansion(self, beta: Floats, block: Block) -> Expansion:
        sides, cuts, chance, pulls = self._parts(beta, block)
        scores = sides[0] * pulls[0] + sides[1] * pulls[1]
        bends = block.weigh(pulls * _LOG_DENSITY_SLOPES[self.link.name](cuts))
        information = cross_products(scores, block.weights) - ((sides * bends[:, None]) @ sides.mT).sum(
            axis=0
        )
        return -2 * block.weigh(np.log(chance)).sum(), scores @ block.unit_weights, information

    def contests(self, block: Block) -> Block:
        n = len(block.y)
        rows = block.take(np.tile(np.arange(n), 2))
        offset = None if rows.offset is None else -rows.offset
        both = Block(np.hstack(list(self._sides(block))), np.repeat([0.0, 1.0], n), rows.weights, offset)
        return both.take(np.concatenate([block.y > 0, block.y < self.others]))


LIKELIHOODS: dict[str, Callable[[Link, tuple[Hashable, ...]], ClassLikelihood]] = {
    "multinomial": Multinomial,
    "ordinal": Ordinal,
}
