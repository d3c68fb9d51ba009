"""An expression's value with its exact derivatives, by forward-mode automatic differentiation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from understanding.formula.expressions import Constant, Name, Node

type Gradient = dict[str, Any]

_NUDGE = 6e-6  # the cube root of the machine's precision, which is best for a central difference


class Rule(NamedTuple):
    """A function, and its derivative in each argument given its value and all the arguments. None is 0."""

    function: Callable[..., Any]
    partials: tuple[Callable[..., Any] | None, ...]


def _rule(function: Callable[..., Any], *partials: Callable[..., Any] | None) -> Rule:
    return Rule(function, partials)


def _step(function: np.ufunc) -> Rule:
    return Rule(lambda *operands: 1.0 * function(*operands), (None,) * function.nin)


def _times(first: Any, second: Any) -> Any:
    """0 times infinity is 0 here: a curve that has reached its asymptote, as at a dose of 0, no longer moves."""
    product = first * second
    if np.isnan(np.sum(product)):
        return np.where((first == 0) | (second == 0), 0.0, product)
    return product


_STEPS = (np.less, np.less_equal, np.greater, np.greater_equal, np.sign, np.floor, np.ceil)
RULES: dict[str, Rule] = {
    **{function.__name__: _step(function) for function in (*_STEPS, np.logical_and, np.logical_or)},
    "logical_not": _step(np.logical_not),
    "add": _rule(np.add, lambda f, a, b: 1.0, lambda f, a, b: 1.0),
    "subtract": _rule(np.subtract, lambda f, a, b: 1.0, lambda f, a, b: -1.0),
    "multiply": _rule(np.multiply, lambda f, a, b: b, lambda f, a, b: a),
    "divide": _rule(np.divide, lambda f, a, b: 1 / b, lambda f, a, b: -f / b),
    "power": _rule(np.power, lambda f, a, b: b * a ** (b - 1), lambda f, a, b: _times(f, np.log(a))),
    "negative": _rule(np.negative, lambda f, x: -1.0),
    "positive": _rule(np.positive, lambda f, x: 1.0),
    "square": _rule(np.square, lambda f, x: 2 * x),
    "sqrt": _rule(np.sqrt, lambda f, x: 0.5 / f),
    "cbrt": _rule(np.cbrt, lambda f, x: 1 / (3 * f * f)),
    "exp": _rule(np.exp, lambda f, x: f),
    "exp2": _rule(np.exp2, lambda f, x: f * np.log(2)),
    "expm1": _rule(np.expm1, lambda f, x: np.exp(x)),
    "log": _rule(np.log, lambda f, x: 1 / x),
    "log2": _rule(np.log2, lambda f, x: 1 / (x * np.log(2))),
    "log10": _rule(np.log10, lambda f, x: 1 / (x * np.log(10))),
    "log1p": _rule(np.log1p, lambda f, x: 1 / (1 + x)),
    "logaddexp": _rule(np.logaddexp, lambda f, a, b: np.exp(a - f), lambda f, a, b: np.exp(b - f)),
    "logit": _rule(special.logit, lambda f, p: 1 / (p * (1 - p))),
    "plogis": _rule(special.expit, lambda f, x: f * special.expit(-x)),
    "pnorm": _rule(special.ndtr, lambda f, x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
    "sin": _rule(np.sin, lambda f, x: np.cos(x)),
    "cos": _rule(np.cos, lambda f, x: -np.sin(x)),
    "tan": _rule(np.tan, lambda f, x: 1 + f * f),
    "arcsin": _rule(np.arcsin, lambda f, x: 1 / np.sqrt(1 - x * x)),
    "arccos": _rule(np.arccos, lambda f, x: -1 / np.sqrt(1 - x * x)),
    "arctan": _rule(np.arctan, lambda f, x: 1 / (1 + x * x)),
    "arctan2": _rule(np.arctan2, lambda f, a, b: b / (a * a + b * b), lambda f, a, b: -a / (a * a + b * b)),
    "sinh": _rule(np.sinh, lambda f, x: np.cosh(x)),
    "cosh": _rule(np.cosh, lambda f, x: np.sinh(x)),
    "tanh": _rule(np.tanh, lambda f, x: np.cosh(x) ** -2),
    "arcsinh": _rule(np.arcsinh, lambda f, x: 1 / np.hypot(1, x)),
    "arccosh": _rule(np.arccosh, lambda f, x: 1 / np.sqrt(x * x - 1)),
    "arctanh": _rule(np.arctanh, lambda f, x: 1 / (1 - x * x)),
    "hypot": _rule(np.hypot, lambda f, a, b: a / f, lambda f, a, b: b / f),
    "absolute": _rule(np.absolute, lambda f, x: np.sign(x)),
    "hinge": _rule(lambda x: np.maximum(x, 0), lambda f, x: 1.0 * (x > 0)),
    "maximum": _rule(np.maximum, lambda f, a, b: 1.0 * (a >= b), lambda f, a, b: 1.0 * (a < b)),
    "minimum": _rule(np.minimum, lambda f, a, b: 1.0 * (a <= b), lambda f, a, b: 1.0 * (a > b)),
    "where": _rule(np.where, None, lambda f, c, a, b: 1.0 * (c != 0), lambda f, c, a, b: 1.0 * (c == 0)),
}
_SYNONYMS = {"abs": "absolute", "pmax": "maximum", "pmin": "minimum", "ifelse": "where", "pow": "power"}
_SYNONYMS |= {"I": "positive", **{f"a{name[3:]}": name for name in RULES if name.startswith("arc")}}


def rule_name(function: str) -> str | None:
    """The entry of `RULES` that a formula's function stands for, if any."""
    name = function.removeprefix("np.")
    return name if name in RULES else _SYNONYMS.get(name)


def by_differences(function: Callable[..., Any], arguments: int) -> Rule:
    """For a function of the user's own, which is known only by its values."""

    def partial_in(k: int) -> Callable[..., Any]:
        def slope(_: Any, *given: Any) -> Any:
            step = _NUDGE * np.where(given[k] == 0, 1, np.abs(given[k]))
            above, below = (at(*given[:k], given[k] + side * step, *given[k + 1 :]) for side in (1, -1))
            return (above - below) / (2 * step)

        return slope

    def at(*given: Any) -> Any:
        columns = np.broadcast_arrays(*given)
        return np.asarray(function(*(c.flatten() for c in columns)), dtype=float).reshape(columns[0].shape)

    return Rule(at, tuple(map(partial_in, range(arguments))))


def differentiate(
    node: Node,
    values: Mapping[str, Any],
    wanted: Collection[str] = (),
    functions: Mapping[str, Any] | None = None,
) -> tuple[Any, Gradient]:
    """The value, and its derivative in each of the `wanted` names on which it depends.

    `values` broadcast against one another. Every call is one of `functions`, or is known to `rule_name` and has no
    keywords. What is undefined comes out as NaN.
    """
    with np.errstate(all="ignore"):
        return _forward(node, values, wanted, functions or {})


def _forward(
    node: Node, values: Mapping[str, Any], wanted: Collection[str], functions: Mapping[str, Any]
) -> tuple[Any, Gradient]:
    if isinstance(node, Name):
        return values[node.column], {node.column: 1.0} if node.column in wanted else {}
    if isinstance(node, Constant):
        return np.float64(node.value), {}
    if node.function in functions:
        rule = by_differences(functions[node.function], len(node.arguments))
    else:
        rule = RULES[rule_name(node.function) or node.function]
    parts = [_forward(argument, values, wanted, functions) for argument in node.arguments]
    arguments = [value for value, _ in parts]
    value, gradient = rule.function(*arguments), dict[str, Any]()
    for partial, (_, inner) in zip(rule.partials, parts, strict=True):
        if partial is None or not inner:
            continue
        slope = partial(value, *arguments)
        for name, derivative in inner.items():
            part = _chained(slope, derivative)
            gradient[name] = gradient[name] + part if name in gradient else part
    return value, gradient


def _chained(slope: Any, derivative: Any) -> Any:
    """Most factors are exactly 1, and need no pass over the rows."""
    if type(slope) is float and slope == 1:
        return derivative
    return slope if type(derivative) is float and derivative == 1 else _times(slope, derivative)
