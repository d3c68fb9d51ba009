"""The vocabulary of the search: readable functions of one variable, each with its text and its columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from understanding.arrays import Floats
from understanding.data.columns import Column, Factor
from understanding.design import Design
from understanding.formula import quote
from understanding.formula.bases import ns

# No knot or level is offered with fewer rows than this on either side.
FEWEST_ROWS = 8
_MOST_LEVELS_CROSSED = 12
_KNOTS_ALONE = np.linspace(0.04, 0.96, 20)
_KNOTS_CROSSED = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


@dataclass(frozen=True, eq=False)
class Shape:
    """A function of the variable `source`. `columns` is rows by width.

    `choices` counts the equally plain shapes that it was picked from, which the search must pay for. A shape
    that is `crossed` may enter a product, and one that stands `alone` may be a term. `needs_positive` names a
    column at or below whose zero it is undefined.
    """

    source: str
    text: str
    kind: str
    columns: Floats
    choices: float = 1
    alone: bool = True
    crossed: bool = True
    needs_positive: str | None = None

    @property
    def width(self) -> int:
        return self.columns.shape[1]


def sources(design: Design) -> dict[str, Column]:
    """The formula's variables without their transforms, by their text. ``C(x)`` stays a factor."""
    found: dict[str, Column] = {}
    for variable in design.formula.variables:
        value = design.predictors.values[variable.name]
        if isinstance(value, Factor) and variable.name.startswith(("C(", "factor(")):
            found[variable.name] = value
        else:
            found |= {quote(column): design.data[column] for column in variable.columns}
    return found


def shapes_of(design: Design) -> list[Shape]:
    columns = {quote(column): column for column in design.formula.predictors}
    shapes: list[Shape] = []
    for name, value in sources(design).items():
        if isinstance(value, Factor):
            shapes += _of_factor(name, value.trimmed())
        else:
            shapes += _of_number(name, columns[name], value.astype(float))
    known = {shape.text for shape in shapes}
    for variable in design.formula.variables:
        value = design.predictors.values[variable.name]
        if variable.name not in known and not isinstance(value, Factor) and value.ndim == 1:
            source = quote(variable.columns[0])
            shapes.append(Shape(source, variable.name, "plain", value[:, None], alone=False))
    return [shape for shape in shapes if np.isfinite(np.square(shape.columns).sum())]


def _of_factor(name: str, factor: Factor) -> Iterator[Shape]:
    counts = factor.counts()
    if 1 < len(counts) <= _MOST_LEVELS_CROSSED:
        yield Shape(name, name, "factor", np.eye(len(counts))[factor.codes])
    if len(counts) > 2:
        for code in np.argsort(-counts, kind="stable")[:_MOST_LEVELS_CROSSED]:
            level = factor.levels[code]
            if counts[code] >= FEWEST_ROWS and not any(sign in repr(level) for sign in "\\`"):
                # A number, not a two-level factor, so that a product with it has one coefficient.
                text, column = f"ifelse({name} == {level!r}, 1, 0)", (factor.codes == code)[:, None]
                yield Shape(name, text, "level", column.astype(float), len(counts), alone=False)


def _of_number(name: str, column: str, x: Floats) -> Iterator[Shape]:
    ordered = np.sort(x)
    distinct = 1 + np.count_nonzero(np.diff(ordered))
    if distinct > 1:
        yield Shape(name, name, "plain", x[:, None])
    if distinct < 3:
        return
    logged = list(_logs(name, column, x, ordered))
    yield from logged
    if ordered[0] >= 0 and logged and logged[0].text.startswith(("log1p", f"log({name})")):
        yield Shape(name, f"sqrt({name})", "power", np.sqrt(x)[:, None], 3, True, False, column)
    yield Shape(name, f"I({name} ** 2)", "square", np.square(x)[:, None], 1.5, crossed=False)
    crossed, roundest = _knots(ordered, _KNOTS_CROSSED), _round_knots(ordered)
    for knot in sorted({*crossed, *roundest, *_knots(ordered, _KNOTS_ALONE)}):
        if not FEWEST_ROWS <= np.searchsorted(ordered, knot, side="right") <= len(x) - FEWEST_ROWS:
            continue
        shifted = f"{name} {'-' if knot > 0 else '+'} {_number(abs(knot))}" if knot else name
        choices, is_crossed = 5 if knot in roundest else 10, knot in crossed
        above, below, step = np.maximum(x - knot, 0), np.maximum(knot - x, 0), (x > knot).astype(float)
        yield Shape(name, f"hinge({shifted})", "hinge", above[:, None], choices, crossed=is_crossed)
        if is_crossed:
            yield Shape(
                name, f"hinge({_number(knot)} - {name})", "hinge", below[:, None], choices, alone=False
            )
        yield Shape(name, f"I({name} > {_number(knot)})", "step", step[:, None], 2 * choices, crossed=False)
    for df in (3, 4, 6, 9):
        knots = np.quantile(ordered, np.linspace(0, 1, df + 1))
        if distinct > df + 1 and len(x) >= 15 * df and np.diff(knots).all():
            yield Shape(name, f"ns({name}, df={df})", "spline", ns(x, df)(x), 4, crossed=df == 3)


def _logs(name: str, column: str, x: Floats, ordered: Floats) -> Iterator[Shape]:
    """A bare log only where zero looks out of reach: the values stop at an edge, or far above zero."""
    least = ordered[0]
    if least < 0 or ordered[-1] < 1.5 * least:
        return
    if least == 0:
        if ordered[-1] >= 5:
            yield Shape(name, f"log1p({name})", "log", np.log1p(x)[:, None], 1.5, needs_positive=column)
    elif x.mean() - least < 2.2 * x.std() or 2 * least > ordered[min(10, len(x) - 1)]:
        yield Shape(name, f"log({name})", "log", np.log(x)[:, None], needs_positive=column)
        if 4 * least > ordered[len(x) // 10]:
            yield Shape(name, f"I(1 / {name})", "reciprocal", 1 / x[:, None], 3, needs_positive=column)
    else:
        floor = float(f"{ordered[len(x) // 100]:.1g}")
        yield Shape(
            name, f"log(pmax({name}, {_number(floor)}))", "log", np.log(np.maximum(x, floor))[:, None], 3
        )


def _spread(ordered: Floats) -> float:
    tail = len(ordered) // 20
    return float((ordered[-1 - tail] - ordered[tail]) or ordered[-1] - ordered[0])


def _knots(ordered: Floats, shares: Floats) -> set[float]:
    """Quantiles, each rounded as far as its neighbours allow."""
    near = np.clip(shares[:, None] + [-0.04, 0, 0.04], 0, 1)
    spread, knots = _spread(ordered), set()
    for low, value, high in ordered[(near * (len(ordered) - 1)).astype(int)]:
        room = min(high - low, spread / 4) or spread / 20
        knots.add(round(float(value), -int(np.floor(np.log10(room / 1.5)))))
    return knots


def _round_knots(ordered: Floats) -> set[float]:
    """About ten multiples of 1, 2 or 5 times a power of ten, like the ticks on an axis."""
    least = _spread(ordered) / 12
    exponent = int(np.floor(np.log10(least)))
    step = next(step for times in (1, 2, 5, 10) if (step := times * 10.0**exponent) >= least)
    first = np.ceil(ordered[len(ordered) // 20] / step)
    return {round(float((first + k) * step), -exponent) for k in range(13)}


def _number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One shape, or the product of two. `choices` counts the equally plain terms that it was picked from."""

    shapes: tuple[Shape, ...]
    choices: float

    @property
    def text(self) -> str:
        by_kind = {shape.kind: shape for shape in self.shapes}
        if by_kind.keys() == {"plain", "reciprocal"}:
            return f"I({by_kind['plain'].text} / {by_kind['reciprocal'].source})"
        return ":".join(shape.text for shape in self.shapes)

    @property
    def sources(self) -> frozenset[str]:
        return frozenset(shape.source for shape in self.shapes)

    def columns(self) -> Floats:
        first, *second = (shape.columns for shape in self.shapes)
        return (first[:, :, None] * second[0][:, None, :]).reshape(len(first), -1) if second else first
