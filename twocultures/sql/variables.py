"""A formula's variables in SQL: its columns, functions, factors and bases."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from sqlglot import exp

from twocultures.sql import algebra as a
from twocultures.sql.algebra import Sql
from understanding.arrays import Floats
from understanding.errors import NotOffered
from understanding.formula import Encoding, bases
from understanding.formula.expressions import Call, Constant, Name, Node

_DAY = 86_400
_UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5
# Here a float may be NaN, which `predict` takes as missing, and it equals itself.
_HAVE_NAN = {"duckdb", "postgres", "redshift", "snowflake", "spark", "databricks"}


def _rounded(x: Sql) -> Sql:
    """Halves go to the even neighbour, as in numpy."""
    up = a.floor(a.plus(x, 0.5))
    return a.cases([(a.equals(a.minus(up, x), 0.5), a.times(2, a.floor(a.over(up, 2))))], up)


def _mod(x: Sql, y: Sql | float) -> Sql:
    return a.minus(x, a.times(y, a.floor(a.over(x, y))))


NUMBERS: dict[str, Callable[..., Sql]] = {
    **dict.fromkeys(("I", "offset", "positive"), a.sql),
    **dict.fromkeys(("abs", "absolute", "fabs"), a.absolute),
    **dict.fromkeys(("divide", "true_divide"), a.over),
    **dict.fromkeys(("maximum", "pmax"), a.greatest),
    **dict.fromkeys(("minimum", "pmin"), a.least),
    **dict.fromkeys(("mod", "remainder"), _mod),
    **dict.fromkeys(("power", "pow"), a.power),
    **{name: a.unary(getattr(exp, name.title())) for name in ("sin", "cos", "tan", "ceil", "sign", "floor")},
    **{
        f"{arc}{name}": a.unary(getattr(exp, f"A{name}"))
        for arc in ("a", "arc")
        for name in ("sin", "cos", "tan")
    },
    **dict.fromkeys(
        ("asinh", "arcsinh"),
        lambda x: a.times(exp.Sign(this=x), a.ln(a.plus(a.absolute(x), a.sqrt(a.plus(a.power(x, 2), 1))))),
    ),
    "add": a.plus,
    "subtract": a.minus,
    "multiply": a.times,
    "negative": lambda x: a.times(-1, x),
    "reciprocal": lambda x: a.over(1, x),
    "floor_divide": lambda x, y: a.floor(a.over(x, y)),
    "square": lambda x: a.power(x, 2),
    "sqrt": a.sqrt,
    "cbrt": lambda x: a.times(exp.Sign(this=x), a.power(a.absolute(x), 1 / 3)),
    "exp": a.e_to,
    "expm1": lambda x: a.minus(a.e_to(x), 1),
    "tanh": lambda x: a.minus(a.times(2, a.logistic(a.times(2, x))), 1),
    "log": lambda x, base=None: a.ln(x) if base is None else a.over(a.ln(x), a.ln(base)),
    "log2": lambda x: a.over(a.ln(x), np.log(2)),
    "log10": lambda x: a.over(a.ln(x), np.log(10)),
    "log1p": lambda x: a.ln(a.plus(1, x)),
    "logit": lambda p: a.ln(a.over(p, a.minus(1, p))),
    "plogis": a.logistic,
    "pnorm": a.normal_cdf,
    "hinge": lambda x: a.greatest(x, 0),
    "clip": lambda x, a_min, a_max: a.least(a.greatest(x, a_min), a_max),
    "rint": _rounded,
    "round": lambda x, decimals=0: a.over(_rounded(a.times(x, a.power(10, decimals))), a.power(10, decimals)),
}
_ORDERS = {"less": exp.LT, "less_equal": exp.LTE, "greater": exp.GT, "greater_equal": exp.GTE}
_CONDITIONS = {*_ORDERS, "equal", "not_equal", "isin", "notin", "logical_and", "logical_or", "logical_not"}
_LABELS = ("I", "C", "factor", "ordered")


@dataclass
class Columns:
    """How each column is read. `replaced` has those that a wrapper fills or adds.

    `refusals` collects the conditions under which a row has no prediction. They are tested first, and so no
    function is ever given a NULL, which databases treat differently.
    """

    dialect: str
    dates: frozenset[str]
    truths: frozenset[str]
    unseen: str
    replaced: dict[str, Callable[[Sql, bool], Sql]] = field(default_factory=dict)
    refusals: dict[str, Sql] = field(default_factory=dict)

    def stored(self, name: str) -> Sql:
        if self.dialect == "sqlite":  # in double quotes, SQLite would take a column that it lacks for text
            return exp.Var(this="`" + name.replace("`", "``") + "`")
        return exp.column(name, quoted=True)

    def stored_number(self, name: str) -> Sql:
        column = self.stored(name)
        if name in self.truths:  # PostgreSQL makes no float of a truth value
            return exp.Cast(
                this=exp.Cast(this=column, to=exp.DataType.build("int")), to=exp.DataType.build("double")
            )
        if name not in self.dates:
            return exp.Cast(this=column, to=exp.DataType.build("double"))
        if self.dialect == "sqlite":
            days = a.minus(exp.Anonymous(this="julianday", expressions=[column]), _UNIX_EPOCH_AS_JULIAN_DAY)
            return a.over(exp.Round(this=a.times(days, 1000 * _DAY)), 1000 * _DAY)
        return a.over(exp.TimeToUnix(this=column), _DAY)

    def is_missing(self, name: str, is_number: bool) -> Sql:
        value = self.stored_number(name) if is_number and name in self.dates else self.stored(name)
        absent = exp.Is(this=exp.Paren(this=value) if name in self.dates else value, expression=exp.Null())
        if not is_number or name in self.dates or self.dialect not in _HAVE_NAN:
            return absent
        nan = exp.Cast(this=exp.Literal.string("NaN"), to=exp.DataType.build("double"))
        return a.chained(exp.Or, [absent, a.equals(self.stored_number(name), nan)])

    def read(self, name: str, is_number: bool, may_lack: bool = False) -> Sql:
        value = self.stored_number(name) if is_number else self.stored(name)
        if name in self.replaced:
            return self.replaced[name](value, is_number)
        if not may_lack:
            self.refuse(self.is_missing(name, is_number))
        return value

    def refuse(self, condition: Sql) -> None:
        self.refusals.setdefault(condition.sql(), condition)


def literal(level: Hashable) -> Sql:
    return exp.Literal.string(level) if isinstance(level, str) else a.number(float(level))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Variables:
    """The variables of one encoding. Names that are `bound` stand for those values, not for columns."""

    encoding: Encoding
    columns: Columns
    bound: Mapping[str, Sql] = field(default_factory=dict)

    def node(self, name: str) -> Node:
        return next(variable.node for variable in self.encoding.formula.variables if variable.name == name)

    def _function(self, node: Node) -> str:
        if (
            isinstance(node, Call)
            and node.function in self.encoding.evaluate.functions
            and node.function != "s"
        ):
            raise NotOffered(f"{node.function}() is your own code, which SQL cannot call.")
        return node.function.removeprefix("np.") if isinstance(node, Call) else ""

    def number(self, node: Node) -> Sql:
        if isinstance(node, Name):
            return (
                self.bound[node.column] if node.column in self.bound else self.columns.read(node.column, True)
            )
        if isinstance(node, Constant):
            return a.number(node.value)
        function = self._function(node)
        if node in self.encoding.evaluate.memory:
            return self.combination(node, np.ones(1))
        if function in _CONDITIONS:
            return a.cases([(self._condition(node), 1)], 0)
        if function in ("where", "ifelse"):
            test, yes, no = node.arguments
            return a.cases([(self._condition(test), self.number(yes))], self.number(no))
        if function in _LABELS:
            return self.number(node.arguments[0])
        if function == "clip" and Constant(None) in node.arguments:
            x, low, high = node.arguments
            return (a.least if low == Constant(None) else a.greatest)(
                self.number(x), self.number(high if low == Constant(None) else low)
            )
        if function not in NUMBERS:
            raise NotOffered(f"There is no SQL for {node.function}(). Compute it as a column first.")
        keywords = {name: self.number(value) for name, value in node.keywords}
        return NUMBERS[function](*map(self.number, node.arguments), **keywords)

    def label(self, node: Node, is_text: bool) -> Sql:
        """What a factor's levels are compared with."""
        if not is_text:
            return self.number(node)
        match node:
            case Name():
                return self.columns.read(node.column, False)
            case Constant():
                return literal(node.value)
            case Call(arguments=(test, yes, no)) if self._function(node) in ("where", "ifelse"):
                return a.cases([(self._condition(test), self.label(yes, True))], self.label(no, True))
            case Call() if self._function(node) in _LABELS:
                return self.label(node.arguments[0], True)
        raise NotOffered(f"There is no SQL for {node.function}() of text. Compute it as a column first.")

    def _condition(self, node: Node) -> Sql:
        function, sides = self._function(node), node.arguments if isinstance(node, Call) else ()
        match function:
            case "I":
                return self._condition(sides[0])
            case "logical_not":
                return a.negated(self._condition(sides[0]))
            case "logical_and" | "logical_or":
                return a.chained(
                    exp.And if function == "logical_and" else exp.Or, list(map(self._condition, sides))
                )
            case "equal" | "not_equal" | "isin" | "notin":
                choices = sides[1].arguments if function.endswith("in") else sides[1:]  # type: ignore[union-attr]
                known = [side.value for side in (sides[0], *choices) if isinstance(side, Constant)]
                is_text = any(isinstance(value, str) for value in known)
                first, *others = (self.label(side, is_text) for side in (sides[0], *choices))
                if not known and all(isinstance(side, Name) for side in sides):  # they may be text or numbers
                    raise NotOffered(
                        "There is no SQL for a test that two columns are equal. Compute it first."
                    )
                among = exp.In(this=exp.Paren(this=first), expressions=others)
                return a.negated(among) if function.startswith("not") else among
        if function in _ORDERS:
            return a.binary(_ORDERS[function])(*map(self.number, sides))
        return a.negated(a.equals(self.number(node), 0))

    def by_level(self, node: Node, levels: Sequence[Hashable], values: Any) -> Sql:
        """The value for the row's level. The last is that for an unseen level."""
        label = self.label(node, isinstance(levels[0], str))
        if self.columns.unseen == "error" and set(levels) != {False, True}:
            known = exp.In(this=exp.Paren(this=label), expressions=list(map(literal, levels)))
            self.columns.refuse(a.negated(known))
        return a.cases(zip(map(literal, levels), values[:-1], strict=True), values[-1], of=label)

    def combination(self, node: Node, weights: Floats) -> Sql:
        """A number's columns times these weights. A basis becomes one polynomial for each of its pieces."""
        basis: Any = self.encoding.evaluate.memory.get(node)
        if basis is None:
            return a.sql(a.scaled(weights[0], self.number(node)))
        assert isinstance(node, Call)
        self._function(node)
        x = self.number(node.arguments[0])
        match basis:
            case bases.Standardised():
                return a.times(weights[0] / basis.spread, a.minus(x, basis.centre))
            case bases.Powers():
                return a.polynomial([0, *weights], x)
            case bases.Orthogonal():
                return a.polynomial(_orthogonal(basis, weights), a.minus(x, basis.centre))
            case bases.CubicRegression(cyclic=True):
                low, high = basis.knots[[0, -1]]
                x = a.plus(low, _mod(a.minus(x, low), high - low))
        is_continued = isinstance(basis, bases.BSplines)
        return _piecewise(
            lambda at: basis(at) @ weights,
            np.unique(basis.knots),
            basis.degree if is_continued else 3,
            x,
            not is_continued,
        )


def _orthogonal(basis: bases.Orthogonal, weights: Floats) -> list[float]:
    """In powers of the distance from the centre."""
    previous, current, last_norm, summed = Polynomial(0), Polynomial(basis.first), 0.0, Polynomial(0)
    for (shift, norm), weight in zip(basis.steps, weights, strict=True):
        previous, current = current, (Polynomial([-shift, 1]) * current - last_norm * previous) / norm
        last_norm, summed = norm, summed + weight * current
    return summed.coef.tolist()


def _piecewise(
    curve: Callable[[Floats], Floats], knots: Floats, degree: int, x: Sql, ends_are_lines: bool
) -> Sql:
    def piece(start: float, width: float, order: int) -> Sql:
        at = start + width * (0.5 + np.cos(np.pi * (np.arange(order + 1) + 0.5) / (order + 1)) / 2)
        found = np.linalg.solve(np.vander((at - start) / width, increasing=True), curve(at))
        return a.polynomial((found / width ** np.arange(order + 1)).tolist(), a.minus(x, start))

    span = knots[-1] - knots[0]
    pieces = [(end, piece(start, end - start, degree)) for start, end in pairwise(knots)]
    if ends_are_lines:
        pieces = [(knots[0], piece(knots[0], -span, 1)), *pieces, (np.inf, piece(knots[-1], span, 1))]
    return a.cases([(a.below(x, end), value) for end, value in pieces[:-1]], pieces[-1][1])
