"""Values that carry their first and second derivatives, so that a log density is written once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from understanding.arrays import Bools

_ONE = 1.0


@dataclass(frozen=True, eq=False)
class Jet:
    """A `value` and its derivatives in numbered inputs, by forward differentiation. Those left out are zero.

    `second` has the pairs (a, b) with a <= b, and is None where they are not wanted.
    """

    value: Any
    first: dict[int, Any] = field(default_factory=dict)
    second: dict[tuple[int, int], Any] | None = field(default_factory=dict)

    # An array on the left of an operator hands it over, and does not make an array of jets.
    __array_ufunc__ = None

    @classmethod
    def inputs(cls, values: Iterable[Any], order: int) -> list[Jet]:
        """Independent inputs, whose derivatives are wanted up to this order."""
        return [
            cls(value, {k: _ONE} if order else {}, None if order < 2 else {})
            for k, value in enumerate(values)
        ]

    def __add__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        return chain(self.value + other.value, (self, other), lambda: (_ONE, _ONE))

    def __mul__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return chain(self.value * other, (self,), lambda: (other,))
        slopes = other.value, self.value
        return chain(self.value * other.value, (self, other), lambda: slopes, lambda: [(0, 1, _ONE)])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Any) -> Jet:
        return self + -other

    def __rsub__(self, other: Any) -> Jet:
        return -self + other

    def through(self, value: Any, slope: Callable[[], Any], curvature: Callable[[], Any]) -> Jet:
        """A function of this jet, from the function's own value and derivatives."""
        return chain(value, (self,), lambda: (slope(),), lambda: [(0, 0, curvature())])

    def exp(self) -> Jet:
        value = np.exp(self.value)
        return self.through(value, lambda: value, lambda: value)

    def log(self) -> Jet:
        return self.through(np.log(self.value), lambda: 1 / self.value, lambda: -1 / self.value**2)

    def log1p(self) -> Jet:
        slope = 1 / (1 + self.value)
        return self.through(np.log1p(self.value), lambda: slope, lambda: -(slope**2))

    def softplus(self) -> Jet:
        """log(1 + exp(x))."""
        odds = np.exp(-np.abs(self.value))
        return self.through(
            np.maximum(self.value, 0) + np.log1p(odds),
            lambda: special.expit(self.value),
            lambda: odds / (1 + odds) ** 2,
        )

    def where(self, kept: Bools) -> Jet:
        """Zero in the other rows, whatever it is there."""

        def masked(entries: dict[Any, Any]) -> dict[Any, Any]:
            return {key: np.where(kept, values, 0.0) for key, values in entries.items()}

        return Jet(np.where(kept, self.value, 0.0), masked(self.first), self.second and masked(self.second))


def chain(
    value: Any,
    inner: Sequence[Jet],
    slopes: Callable[[], Sequence[Any]],
    curvatures: Callable[[], Iterable[tuple[int, int, Any]]] = tuple,
) -> Jet:
    """A function of several jets, by the chain rule. Its own derivatives are asked for only if they are needed."""
    second: dict[tuple[int, int], Any] | None = None if any(jet.second is None for jet in inner) else {}
    first: dict[int, Any] = {}
    if not any(jet.first for jet in inner):
        return Jet(value, first, second)
    for jet, slope in zip(inner, slopes(), strict=True):
        for a, own in jet.first.items():
            _add(first, a, _times(slope, own))
        if second is not None and jet.second:
            for pair, own in jet.second.items():
                _add(second, pair, _times(slope, own))
    if second is not None:
        for i, j, curvature in curvatures():
            for a, left in inner[i].first.items():
                half = _times(curvature, left)
                for b, right in inner[j].first.items():
                    if i != j or a <= b:
                        term = _times(half, right)
                        _add(second, (min(a, b), max(a, b)), 2 * term if i != j and a == b else term)
    return Jet(value, first, second)


def _times(left: Any, right: Any) -> Any:
    return right if left is _ONE else left if right is _ONE else left * right


def _add(sums: dict[Any, Any], key: Any, term: Any) -> None:
    sums[key] = sums[key] + term if key in sums else term
