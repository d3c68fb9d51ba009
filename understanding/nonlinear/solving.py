"""The least sum of squares: from the user's start, if there is one, and from a search."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.nonlinear.guesses import guess
from understanding.nonlinear.search import Search
from understanding.nonlinear.squares import Minimum, Squares

_TRIED = 3
_TYPICAL_POINTS = 8
# A curve that misses some means by less than this share of their residual sum of squares gives them, or tends to.
_REPRODUCED = 1e-8


def solve(squares: Squares, start: Mapping[str, Floats], seed: int) -> tuple[Minimum | None, Minimum | None]:
    """The minimum, if the curve can be computed anywhere; and any worse one to which the start leads.

    The start's own minimum stands unless another is significantly better, since a start may be meant to pick one
    of several that fit about equally well.
    """
    rng, search = np.random.default_rng(seed), _search(squares, squares.rows.curve.parameters)
    given = {name: float(np.mean(values)) for name, values in start.items()}
    own = None
    if start and set(search.nonlinear) <= set(start):
        own = squares.minimum(squares.vector(search.completed(given) | dict(start)))
    found = None
    for values in search.run(given, rng)[:_TRIED]:
        other = _by_level(squares, squares.minimum(squares.vector(values)), rng)
        found = other if found is None or _is_better(other, found) else found
        if found.is_sound:
            break
    if own is None or found is None or not np.isfinite(own.squares):
        best = found or own
        return (best if best and np.isfinite(best.squares) else None), None
    if not own.is_sound:
        return (found if _is_better(found, own) else own), None
    left, count = max(len(squares.y) - len(own.parameters), 1), len(own.parameters)
    region = found.squares * (1 + count / left * special.fdtri(count, left, 0.95))
    is_refuted = (
        found.converged and not own.is_exact and np.sqrt(own.squares) > np.sqrt(region) + 1e-12 * squares.size
    )
    return (found, own) if is_refuted else (own, None)


def reproducing(squares: Squares, means: Floats, known: Floats, own: Floats) -> Minimum | None:
    """Where the curve gives another fit's `means`, if it can. It starts from the `known` values that are not NaN."""
    exact, residuals = replace(squares, y=means), (squares.y - means) * squares.roots
    limit = _REPRODUCED * (residuals @ residuals) + (1e-12 * squares.size) ** 2
    for start in (np.where(np.isnan(known), other, known) for other in (own, 0, 1)):
        if (found := exact.minimum(start)).squares <= limit:
            return found
    searched = solve(exact, {}, 0)[0]
    return searched if searched and searched.squares <= limit else None


def count_redundant(squares: Squares, minimum: Minimum, seed: int) -> int:
    """How many parameters add nothing to the others wherever they lie, as in ``a * exp(b + k * x)``.

    One that has only run off to a plateau was free to improve the fit, so it costs a degree of freedom.
    """
    rank, count = int((minimum.kept | minimum.at_bound).sum()), len(minimum.parameters)
    rng, search = np.random.default_rng(seed), _search(squares, squares.rows.curve.parameters)
    for _ in range(_TYPICAL_POINTS if rank < count else 0):
        values = guess(search.node, search.columns, search.y, {}, 1, rng, search.functions)
        jacobian = squares.jacobian(squares.vector(values) * rng.uniform(0.9, 1.1, count))
        lengths = np.linalg.norm(jacobian, axis=0)
        rank = max(
            rank, int(np.linalg.matrix_rank(jacobian / np.where(lengths > 1e-150, lengths, np.inf), 1e-7))
        )
    return count - rank


def _is_better(first: Minimum, second: Minimum) -> bool:
    if abs(first.squares - second.squares) <= 1e-7 * first.squares or (first.is_exact and second.is_exact):
        return (first.is_sound, first.converged) > (second.is_sound, second.converged)
    return first.squares < second.squares


def _search(squares: Squares, names: Collection[str]) -> Search:
    rows = squares.rows
    starts = {name: rows.slices[name].start for name in names}
    bounds = {name: (squares.lower[k], squares.upper[k]) for name, k in starts.items()}
    return Search(rows.curve.node, rows.columns, squares.y, squares.roots, bounds, rows.functions)


def _by_level(squares: Squares, pooled: Minimum, rng: np.random.Generator) -> Minimum:
    """A level may lie far from the curve that suits them all, so each has a search for its own parameters."""
    rows, parameters = squares.rows, pooled.parameters.copy()
    by = rows.curve.by
    for factor in dict.fromkeys(by.values()) if np.isfinite(pooled.squares) else ():
        search = _search(squares, [name for name in by if by[name] == factor])
        if not search.nonlinear:
            continue
        held = {
            name: np.broadcast_to(value, len(squares.y))
            for name, value in rows.named(parameters).items()
            if name not in search.bounds
        }
        search, codes = replace(search, columns={**search.columns, **held}), rows.codes(factor)
        for level in range(codes.max() + 1):
            for values in search.take(codes == level).run({}, rng)[:1]:
                trial = parameters.copy()
                trial[[rows.slices[name].start + level for name in values]] = list(values.values())
                if squares.total(trial) < (1 - 1e-6) * squares.total(parameters):
                    parameters = trial
    return pooled if np.array_equal(parameters, pooled.parameters) else squares.minimum(parameters)
