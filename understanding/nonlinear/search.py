"""The search for starting values: many guesses improved side by side, by variable projection.

The linear parameters are solved exactly at every step (Golub and Pereyra, 1973, with Kaufman's Jacobian), so only
the others are searched. scipy takes one start at a time, which would cost a hundred times as much here.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from understanding.arrays import Floats
from understanding.formula.derivatives import differentiate
from understanding.formula.expressions import Call, Name, Node, columns_of
from understanding.nonlinear.curve import linear_among
from understanding.nonlinear.guesses import guess
from understanding.tolerances import TINY

_ROWS, _MORE_ROWS = 300, 5000
# For each nonlinear parameter: the guesses, and how many of them are improved.
_GUESSES, _IMPROVED = 120, 10
_FINISHED = 6
_FIRST_STEPS, _LAST_STEPS = 10, 50
_MOST_ROUNDS = 8
_SAME = 1e-6


class Points(NamedTuple):
    """Candidates by parameters, the nonlinear ones first; and their sums of squares."""

    values: Floats
    squares: Floats

    def best(self, count: int) -> Points:
        """Of those that have reached the same sum, one is kept."""
        order = np.argsort(self.squares, kind="stable")[: np.isfinite(self.squares).sum()]
        ranked = self.squares[order]
        order = order[np.diff(ranked, prepend=-np.inf) > _SAME * ranked][:count]
        return Points(self.values[order], self.squares[order])

    def joined(self, other: Points) -> Points:
        return Points(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class Search:
    """Each name in `bounds` has one value, which is sought. `roots` are the square roots of the weights."""

    node: Node
    columns: Mapping[str, Floats]
    y: Floats
    roots: Floats
    bounds: Mapping[str, tuple[float, float]]
    functions: Mapping[str, Any]

    @cached_property
    def linear(self) -> list[str]:
        return linear_among(self.node, self.bounds)

    @cached_property
    def nonlinear(self) -> list[str]:
        return [name for name in self.bounds if name not in self.linear]

    @cached_property
    def names(self) -> list[str]:
        return [*self.nonlinear, *self.linear]

    @cached_property
    def limits(self) -> Floats:
        return np.array([self.bounds[name] for name in self.names]).T

    def take(self, rows: Any) -> Search:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, y=self.y[rows], roots=self.roots[rows])

    def completed(self, start: Mapping[str, float]) -> dict[str, float]:
        """Values of the nonlinear parameters, with the best linear ones for them."""
        with np.errstate(all="ignore"):
            found = self._project(np.array([[start[name] for name in self.nonlinear]]))[0]
        return dict(zip(self.names, found.values[0], strict=True))

    def run(self, given: Mapping[str, float], rng: np.random.Generator) -> list[dict[str, float]]:
        """The best distinct minima, best first. The first guesses start from the values that are `given`."""
        width, n = len(self.nonlinear), len(self.y)
        if not width:
            return [self.completed({})]
        with np.errstate(all="ignore"):
            found = self._sample(_ROWS, rng)._explore(given, rng)
            # Minima move as rows are added, and the best of a few rows need not stay the best.
            if n > _ROWS:
                more = self._sample(_MORE_ROWS, rng)
                fresh = more._project(more._guesses({}, _GUESSES // 3 * width, rng))[0].best(2)
                found = more._descend(found.joined(fresh).values[:, :width], _LAST_STEPS).best(_FINISHED)
            if n > _MORE_ROWS and len(found.squares):
                first = self._descend(found.values[:1, :width], _LAST_STEPS)
                found = first.joined(Points(found.values[1:], found.squares[1:]))
            few = self._sample(_ROWS, rng)
            return [few._tidied(values) for values in found.values]

    def _explore(self, given: Mapping[str, float], rng: np.random.Generator) -> Points:
        width = len(self.nonlinear)
        guesses = [self._guesses({}, _GUESSES * width, rng)]
        if given := {name: given[name] for name in self.nonlinear if name in given}:
            guesses.append(self._guesses(given, 1 + _GUESSES * (width - len(given)), rng))
        found, failures = self._improve(*guesses), 0
        for _ in range(_MOST_ROUNDS if width > 1 and len(found.squares) else 0):
            least = found.squares[0]
            found = found.joined(self._improve(self._neighbours(found, rng))).best(_FINISHED)
            failures = 0 if found.squares[0] < (1 - 1e-3) * least else failures + 1
            if failures >= min(width - 1, 3):
                break
        return found

    def _sample(self, count: int, rng: np.random.Generator) -> Search:
        """Rows at random, and those with the columns' extremes, where a curve is most likely to be undefined."""
        if len(self.y) <= count:
            return self
        ends = [end(column) for column in self.columns.values() for end in (np.argmin, np.argmax)][
            : count // 2
        ]
        return self.take(np.unique([*ends, *rng.choice(len(self.y), count - len(ends), replace=False)]))

    def _guesses(self, known: Mapping[str, float], count: int, rng: np.random.Generator) -> Floats:
        held = {name: np.full(count, value) for name, value in known.items()}
        values = guess(self.node, self.columns, self.y, held, count, rng, self.functions)
        guesses = np.column_stack([values[name] for name in self.nonlinear])
        low, high = self.limits[:, : len(self.nonlinear)]
        # A guess beyond a bound is reflected, and if it is still outside, drawn from between the two.
        guesses = np.where(guesses < low, 2 * low - guesses, np.minimum(guesses, 2 * high - guesses))
        inside = low + (high - low) * rng.random(guesses.shape)
        return np.where((guesses < low) | (guesses > high), inside, guesses)

    def _neighbours(self, found: Points, rng: np.random.Generator) -> Floats:
        """The best points with a few parameters guessed anew, which moves one of several peaks or cycles."""
        width, batches = len(self.nonlinear), []
        for first in range(width):
            kept = (np.arange(width) - first) % width >= rng.integers(1, min(width, 3))
            values = found.values[rng.integers(min(2, len(found.squares)))]
            known = {self.nonlinear[k]: values[k] for k in np.flatnonzero(kept)}
            batches.append(self._guesses(known, _GUESSES // 2, rng))
        return np.vstack(batches)

    def _improve(self, *batches: Floats) -> Points:
        width = len(self.nonlinear)
        starts = [self._project(batch)[0].best(_IMPROVED * width).values for batch in batches]
        first = self._descend(np.vstack(starts)[:, :width], _FIRST_STEPS).best(_FINISHED)
        return self._descend(first.values[:, :width], _LAST_STEPS).best(_FINISHED)

    def _evaluate(self, values: Floats, wanted: list[str]) -> tuple[Floats, Floats]:
        """Weighted residuals, and candidates by `wanted` by rows of their derivatives' negatives."""
        named = {name: column[:, None] for name, column in zip(self.names, values.T, strict=True)}
        mean, gradient = differentiate(self.node, {**self.columns, **named}, wanted, self.functions)
        slopes = np.empty((len(values), len(wanted), len(self.y)))
        for k, name in enumerate(wanted):
            slopes[:, k] = gradient.get(name, 0.0) * self.roots
        return np.broadcast_to((self.y - mean) * self.roots, (len(values), len(self.y))), slopes

    def _project(self, nonlinear: Floats) -> tuple[Points, Floats]:
        """The best linear parameters for each candidate, and the columns that they multiply."""
        width = len(self.nonlinear)
        values = np.hstack([nonlinear, np.zeros((len(nonlinear), len(self.linear)))])
        residuals, basis = self._evaluate(values, self.linear)
        if self.linear:
            values[:, width:] = np.clip(_regress(basis, residuals[:, None])[..., 0], *self.limits[:, width:])
            residuals = residuals - np.vecmat(values[:, width:], basis)
        squares = np.vecdot(residuals, residuals)
        return Points(values, np.where(np.isfinite(squares), squares, np.inf)), basis

    def _descend(self, nonlinear: Floats, steps: int) -> Points:
        """Levenberg and Marquardt's method, for all candidates at once."""
        width = len(self.nonlinear)
        (values, squares), basis = self._project(nonlinear)
        damping, active = np.full(len(values), 0.1), np.flatnonzero(np.isfinite(squares))
        for _ in range(steps):
            if not len(active):
                break
            here, own = values[active, :width], basis[active]
            residuals, slopes = self._evaluate(values[active], self.nonlinear)
            if self.linear:
                slopes -= _regress(own, slopes).mT @ own
            # The second part keeps a parameter that has little effect from leaping to where it has none.
            scales = np.vecdot(slopes, slopes) + 0.1 * squares[active, None] / np.where(
                here, here * here, np.inf
            )
            step = _regress(slopes, residuals[:, None], damping[active, None] * scales)[..., 0]
            trial, columns = self._project(np.clip(here + step, *self.limits[:, :width]))
            gain = 1 - trial.squares / squares[active]
            # A curve at the edge of overflow would leave no room for the last steps.
            better = (gain > 0) & (np.vecdot(columns, columns) < 1e240).all(axis=1)
            moved = active[better]
            values[moved], squares[moved], basis[moved] = (
                trial.values[better],
                trial.squares[better],
                columns[better],
            )
            # A heavily damped step gains little, however far the minimum is.
            is_moving = (np.abs(gain) > _SAME / 10) | (better & (damping[active] > 1e-6))
            damping[active] *= np.where(better, 0.15, 8)
            active = active[is_moving & (damping[active] < 1e6)]
        return Points(values, squares)

    def _tidied(self, values: Floats) -> dict[str, float]:
        """Of solutions that give one curve, the usual one: widths positive, and like terms in ascending order."""
        width = len(self.nonlinear)
        curve = self.y * self.roots - self._evaluate(values[None], [])[0][0]
        same = replace(self, y=curve / self.roots)
        for k in np.flatnonzero(values[:width] < 0):
            mirrored = values[None, :width] * np.where(np.arange(width) == k, -1, 1)
            other = same._project(np.clip(mirrored, *self.limits[:, :width]))[0]
            values = other.values[0] if other.squares[0] <= 1e-18 * (curve @ curve) else values
        found = dict(zip(self.names, values, strict=True))
        for terms in self._like_terms:
            ranked = sorted(terms, key=lambda names: [found[n] for n in names if n in self.nonlinear])
            found |= {
                new: found[old]
                for pair in zip(terms, ranked, strict=True)
                for new, old in zip(*pair, strict=True)
            }
        return found

    @cached_property
    def _like_terms(self) -> list[list[list[str]]]:
        """Sets of summands that differ only in the names of their own parameters, which could be exchanged."""
        summands, alike = _summands(self.node), dict[Any, list[list[str]]]()
        used = [name for summand in summands for name in columns_of(summand)]
        for summand in summands:
            own = [name for name in columns_of(summand) if name in self.bounds and used.count(name) == 1]
            shape = _renamed(summand, {name: f" {k}" for k, name in enumerate(own)})
            alike.setdefault((shape, *(self.bounds[name] for name in own)), []).append(own)
        return [terms for terms in alike.values() if len(terms) > 1]


def _summands(node: Node) -> list[Node]:
    is_sum = isinstance(node, Call) and node.function == "np.add"
    return [term for part in node.arguments for term in _summands(part)] if is_sum else [node]  # type: ignore[union-attr]


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    if isinstance(node, Call):
        return replace(node, arguments=tuple(_renamed(part, names) for part in node.arguments))
    return Name(names.get(node.column, node.column)) if isinstance(node, Name) else node


def _regress(columns: Floats, responses: Floats, ridge: Any = 0.0) -> Floats:
    """For each candidate, columns by responses. A trace of ridge keeps every system solvable."""
    products, right = columns @ columns.mT, columns @ responses.mT
    lengths = np.sqrt(np.diagonal(products, axis1=1, axis2=2) + ridge + TINY)[..., None]
    products /= lengths * lengths.mT
    products[~np.isfinite(products)] = 0
    diagonal = np.arange(columns.shape[1])
    products[:, diagonal, diagonal] = 1 + 1e-13
    return np.linalg.solve(products, right / lengths) / lengths
