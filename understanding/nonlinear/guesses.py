"""Random starting values on the scale that an expression and its columns imply.

Each guess walks down the tree and asks every part for a plausible value: the whole should be near some response,
the argument of ``exp`` near 1, and the two sides of a sum near each other. So guesses follow the data's units.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.formula.derivatives import differentiate
from understanding.formula.expressions import Call, Constant, Name, Node, columns_of

_PERIODIC = {"np.sin", "np.cos", "np.tan"}
_INVERSES: Mapping[str, Any] = {
    "np.negative": np.negative,
    "np.positive": np.positive,
    "np.absolute": np.positive,
    "np.hinge": np.positive,
    "np.sqrt": np.square,
    "np.square": lambda value: np.sqrt(np.abs(value)),
}
_LOGARITHMS = {"np.log": 1.0, "np.log10": np.log(10), "np.log2": np.log(2)}
_SUMS = {"np.add", "np.subtract", "np.maximum", "np.minimum", "np.hypot"}
_COMPARISONS = {"np.less", "np.less_equal", "np.greater", "np.greater_equal"}


def guess(
    node: Node,
    columns: Mapping[str, Floats],
    y: Floats,
    known: Mapping[str, Floats],
    count: int,
    rng: np.random.Generator,
    functions: Mapping[str, Any],
) -> dict[str, Floats]:
    """`count` values for each name that is neither a column nor `known`."""
    guesser = _Guesser(columns, len(y), dict(known), count, rng, functions)
    with np.errstate(all="ignore"):
        guesser.fill(node, y[guesser.some_rows()])
    return guesser.values


class _Guesser:
    def __init__(
        self,
        columns: Mapping[str, Floats],
        rows: int,
        values: dict[str, Floats],
        count: int,
        rng: np.random.Generator,
        functions: Mapping[str, Any],
    ) -> None:
        self.columns, self.rows, self.values, self.count = columns, rows, values, count
        self.rng, self.functions = rng, functions
        # Most guesses stay near the scale, and some stray by several orders of magnitude.
        self.spread = rng.choice([0.5, 1.0, 2.5], count)

    def some_rows(self) -> Any:
        return self.rng.integers(self.rows, size=self.count)

    def chance(self, share: float) -> Any:
        return self.rng.random(self.count) < share

    def near(self, value: Any = 1.0, same_sign: float = 0.6) -> Floats:
        size = np.exp(self.spread * self.rng.standard_normal(self.count))
        return value * size * np.where(self.chance(same_sign), 1, -1)

    def is_open(self, node: Node) -> bool:
        return any(name not in self.columns and name not in self.values for name in columns_of(node))

    def varies(self, node: Node) -> bool:
        return any(name in self.columns for name in columns_of(node))

    def at_some_row(self, node: Node) -> Floats:
        rows = self.some_rows()
        values = {name: self.columns[name][rows] for name in columns_of(node) if name in self.columns}
        return np.broadcast_to(differentiate(node, self.values | values, (), self.functions)[0], self.count)

    def size_of(self, node: Node) -> Floats:
        """Its value at a row; or, since a constant may be added to it later, its change between two."""
        first, second = self.at_some_row(node), self.at_some_row(node)
        return np.where(self.chance(0.5) & (first != second), np.abs(first - second), first)

    def has_own_scale(self, node: Node) -> bool:
        """Whether its size is settled whatever is asked of it."""
        if not self.is_open(node) or not isinstance(node, Call):
            return not self.is_open(node)
        if node.function in _SUMS:
            return any(map(self.has_own_scale, node.arguments))
        if node.function == "np.power":
            return self.has_own_scale(node.arguments[0]) or self.varies(node.arguments[1])
        is_product = node.function in ("np.multiply", "np.divide", *_INVERSES)
        return not is_product or all(map(self.has_own_scale, node.arguments))

    def in_order(self, parts: tuple[Node, ...]) -> list[int]:
        """The parts that can set the scale for the others come first."""
        ranks = [(self.is_open(part), not self.has_own_scale(part), not self.varies(part)) for part in parts]
        return sorted(range(len(parts)), key=ranks.__getitem__)

    def fill(self, node: Node, target: Floats) -> None:
        """Give values to the open names, so that the expression is about `target` in some row."""
        if isinstance(node, Constant) or not self.is_open(node):
            return
        if isinstance(node, Name):
            self.values[node.column] = np.where(np.isfinite(target) & (target != 0), target, self.near())
        elif node.function in _SUMS or node.function in _COMPARISONS:
            self.fill_sum(node, target)
        elif node.function in ("np.multiply", "np.divide"):
            self.fill_product(node, target)
        elif node.function == "np.power":
            self.fill_power(*node.arguments, target=target)
        elif node.function == "np.where":
            for part in node.arguments:
                self.fill(part, self.near(target, 0.8))
        elif node.function in self.functions:
            for part in node.arguments:
                self.fill(part, self.anything(node, target))
        else:
            for part in node.arguments:
                self.fill(part, self.argument_of(node.function, target))

    def argument_of(self, function: str, target: Floats) -> Floats:
        if function in _INVERSES:
            return _INVERSES[function](target)
        if function in _LOGARITHMS:
            return np.exp(target * _LOGARITHMS[function])
        if function in _PERIODIC:
            # From a fraction of one cycle to as many as the rows can show.
            return np.exp(self.rng.uniform(-0.5, np.log(self.rows), self.count))
        if function == "np.exp":
            return np.where(self.chance(0.25), np.log(np.abs(target)), self.near(same_sign=0.5))
        if function in ("np.logit", "np.arcsin", "np.arccos", "np.arctanh"):
            return special.expit(self.near(same_sign=0.5))
        return self.near()

    def anything(self, node: Call, target: Floats) -> Floats:
        """A function of the user's own may want a response, a column, its reciprocal or a pure number."""
        columns = [self.at_some_row(part) for part in node.arguments if not self.is_open(part)]
        scales = np.array([target, np.ones(self.count), *columns, *(1 / column for column in columns)])
        return self.near(scales[self.rng.integers(len(scales), size=self.count), np.arange(self.count)], 0.8)

    def fill_sum(self, node: Call, target: Floats) -> None:
        first, second = self.in_order(node.arguments)
        signs = (1, -1 if node.function == "np.subtract" else 1)
        self.fill(node.arguments[first], signs[first] * target)
        other = self.at_some_row(node.arguments[first])
        wanted = self.near(other, 0.7)
        if self.varies(node.arguments[first]):
            # A location: the two sides meet somewhere among the rows, or a little beyond them.
            beyond = self.near(other - self.at_some_row(node.arguments[first])) * self.chance(0.4)
            meeting = (other + beyond) * (-1 if node.function == "np.add" else 1)
            wanted = np.where(self.chance(0.6), meeting, wanted)
        self.fill(node.arguments[second], wanted)

    def fill_product(self, node: Call, target: Floats) -> None:
        first, second = self.in_order(node.arguments)
        self.fill(node.arguments[first], self.near(same_sign=0.8))
        other = self.size_of(node.arguments[first])
        of_quotient = other / target if first == 0 else other * target
        self.fill(node.arguments[second], target / other if node.function == "np.multiply" else of_quotient)

    def fill_power(self, base: Node, exponent: Node, *, target: Floats) -> None:
        if self.varies(exponent):
            self.fill(base, np.exp(self.near(same_sign=0.5) / self.size_of_filled(exponent)))
            self.fill(exponent, self.near() / np.log(np.abs(self.at_some_row(base))))
        else:
            self.fill(exponent, self.rng.lognormal(0, 0.8, self.count) * np.where(self.chance(0.6), 1, -1))
            self.fill(base, np.abs(target) ** (1 / self.at_some_row(exponent)))

    def size_of_filled(self, node: Node) -> Floats:
        return np.ones(self.count) if self.is_open(node) else self.size_of(node)
