"""A nonlinear formula's text as a tree whose leaves are parameters and variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from understanding.data.dataset import resolve_name
from understanding.errors import DataError, FormulaError
from understanding.formula import Formula, Learned, Term, Variable, quote
from understanding.formula.derivatives import RULES, rule_name
from understanding.formula.expressions import Call, Constant, Name, Node, columns_of, read_expression, walk
from understanding.formula.functions import find_function
from understanding.formula.spelling import as_written, respell, unquoted
from understanding.formula.tokens import spaced

MOST_PARAMETERS = 50
MOST_DEPTH = 150
_INDEXED = "__for_each_level__"
_INDEX = re.compile(r"(?<![\w.])(?!in\b)(\w+|Q\(u?\0+\))\s*\[([^\[\]]*)\]")
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**", "mod": "%"}
_SIGNS |= {"equal": "==", "not_equal": "!=", "less": "<", "greater": ">", "isin": "in", "notin": "not in"}
_SIGNS |= {"less_equal": "<=", "greater_equal": ">=", "logical_and": "&", "logical_or": "|"}


@dataclass(frozen=True, eq=False)
class Curve:
    """The leaves of `node` name `parameters`, or the variables of `formula`, which has a term for each.

    `by` gives the factor for each parameter that has a value for each of its levels.
    """

    formula: Formula
    node: Node
    parameters: tuple[str, ...]
    by: Mapping[str, str]

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """The variables that enter as numbers."""
        return tuple(name for name in columns_of(self.node) if name not in self.parameters)

    @cached_property
    def bare_exponents(self) -> tuple[str, ...]:
        """The variables that stand in an exponent, and that the formula does not measure from a number."""
        inside, shifted = set[str](), set[str]()
        for part in walk(self.node):
            if not isinstance(part, Call):
                continue
            if (rule := rule_name(part.function)) in ("exp", "exp2", "expm1", "power"):
                inside.update(columns_of(part.arguments[-1]))
            elif rule in ("add", "subtract") and any(isinstance(each, Constant) for each in part.arguments):
                shifted.update(each.column for each in part.arguments if isinstance(each, Name))
        return tuple(name for name in self.numbers if name in inside - shifted)

    @cached_property
    def has_corners(self) -> bool:
        """Whether the sum of squares can have its minimum at a point where it has no gradient."""
        kinked = {"hinge", "maximum", "minimum", "absolute", "where", "less", "greater"}
        return any(
            (rule_name(part.function) or "").removesuffix("_equal") in kinked
            for part in walk(self.node)
            if isinstance(part, Call) and set(columns_of(part)) & set(self.parameters)
        )


def linear_among(node: Node, names: Collection[str]) -> list[str]:
    """As many of the names as the expression is jointly linear in, taken in their order."""
    linear: list[str] = []
    for name in names:
        if _degree(node, {*linear, name}) <= 1:
            linear.append(name)
    return linear


def _degree(node: Node, names: set[str]) -> int:
    """As a polynomial in the names, with 2 for anything beyond the linear."""
    if not isinstance(node, Call):
        return int(isinstance(node, Name) and node.column in names)
    degrees = [_degree(argument, names) for argument in node.arguments]
    match node.function:
        case "np.add" | "np.subtract" | "np.negative" | "np.positive":
            return max(degrees)
        case "np.multiply":
            return sum(degrees)
        case "np.divide":
            return degrees[0] + 2 * degrees[1]
        case "np.where":
            return max(2 * degrees[0], *degrees[1:])
    return 2 * any(degrees)


@lru_cache(maxsize=128)
def read_curve(
    text: str, columns: tuple[str, ...], ignore_case: bool, declared: frozenset[str], own: frozenset[str]
) -> Curve:
    """Names that are `declared` are parameters even if they are columns. `own` are the user's functions."""
    # "lambda" is a keyword in Python, and a favourite parameter.
    left, right = respell(text, (*columns, "lambda"))
    reader = _Reader(tuple(name for name in columns if name not in declared), ignore_case, declared, own)
    try:
        response = read_expression(
            left, lambda name: resolve_name(name, columns, ignore_case), columns.__contains__
        )
        # T, F and the names of contrasts are ordinary names here, as for a period or a bioavailability.
        tree = read_expression(
            _with_index_calls(spaced(right)),
            reader.resolve,
            lambda name: (
                name in (*columns, *declared) or name not in ("pi", "np.pi", "np.e", "TRUE", "FALSE")
            ),
        )
        node = reader.convert(tree, 0)
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    terms = tuple(Term((variable,)) for variable in reader.variables.values())
    formula = Formula(Variable(as_written(spaced(left)), response), terms, True, ())
    if not formula.response.columns:
        raise FormulaError(f"The response {left!r} names no column.")
    for name in set(formula.response.columns) & {*formula.predictors, *reader.parameters}:
        raise FormulaError(f"The response {name} is also on the right. Solve the equation for it.")
    if not 0 < len(reader.parameters) <= MOST_PARAMETERS:
        raise FormulaError(
            f"A nonlinear formula takes 1 to {MOST_PARAMETERS} parameters, which are the names that are not "
            f"columns, but {text!r:.80} has {len(reader.parameters)}."
        )
    by = {name: factor for name, factor in reader.parameters.items() if factor is not None}
    return Curve(formula, node, tuple(reader.parameters), by)


def _with_index_calls(code: str) -> str:
    for found in reversed(list(_INDEX.finditer(unquoted(code)))):
        name, factor = (code[slice(*found.span(k))] for k in (1, 2))
        if ":" in found[2]:
            raise FormulaError(
                f"{name}[...] takes one column. For each pair of levels, join the two in a new column."
            )
        code = f"{code[: found.start()]}{_INDEXED}({name}, {factor}){code[found.end() :]}"
    return code


def _too_deep() -> FormulaError:
    return FormulaError(f"The formula chains more than {MOST_DEPTH} operations, which is the limit.")


class _Reader:
    """Whatever holds no parameter and has no rule of differentiation becomes a variable, for the evaluator."""

    def __init__(
        self, columns: tuple[str, ...], ignore_case: bool, declared: frozenset[str], own: frozenset[str]
    ) -> None:
        self.columns, self.ignore_case, self.declared, self.own = columns, ignore_case, declared, own
        self.variables: dict[str, Variable] = {}
        self.parameters: dict[str, str | None] = {}

    def resolve(self, name: str) -> str:
        try:
            return name if name in self.declared else resolve_name(name, self.columns, self.ignore_case)
        except DataError:
            return name

    def convert(self, node: Node, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise _too_deep()
        match node:
            case Constant(int() | float() as value) if abs(value) < 1e308:
                return node
            case Constant(value):
                raise FormulaError(f"A curve is made of finite numbers, and {value!r:.40} is not one.")
            case Name(name) if name in self.columns:
                return self.variable(quote(name), node)
            case Name(name):
                return self.parameter(name, None)
            case Call(function, arguments) if function == _INDEXED:
                return self.indexed(arguments)
            case Call("log", (x, base), ()) | Call("log", (x,), (("base", base),)) if "log" not in self.own:
                node = Call("np.divide", (Call("log", (x,)), Call("log", (base,))))
        return self.call(node, lambda argument: self.convert(argument, depth + 1))

    def call(self, node: Call, convert: Callable[[Node], Node]) -> Node:
        name, is_own = rule_name(node.function), node.function in self.own
        free = [column for column in columns_of(node) if column not in self.columns]
        if name and not is_own:
            if node.keywords or len(node.arguments) != len(RULES[name].partials):
                raise FormulaError(f"{name} takes {len(RULES[name].partials)} argument(s), without names.")
            return Call(f"np.{name}", tuple(map(convert, node.arguments)))
        if columns_of(node) and not free:
            return self.variable(written(node), Call("np.positive", (node,)))
        if is_own and not node.keywords:
            return Call(node.function, tuple(map(convert, node.arguments)))
        if is_own:
            raise FormulaError(f"Pass the arguments of {node.function}() by position, without names.")
        if node.function.startswith("SS"):
            raise FormulaError(
                f"Write out the curve in place of {node.function}(), as in a / (1 + exp((mid - x) / scale)). "
                "It needs no starting values."
            )
        kind = "learns from columns" if isinstance(find_function(node.function, {}), Learned) else ""
        raise FormulaError(
            f"Cannot fit {written(node)}: {node.function.removeprefix('np.')} {kind or 'has no derivative'}"
            + (f", and {free[0]} is not a column." if free else ".")
        )

    def variable(self, name: str, node: Node) -> Name:
        self.variables.setdefault(name, Variable(name, node))
        return Name(name)

    def parameter(self, name: str, factor: str | None) -> Name:
        if not re.fullmatch(r"[\w.]+", name):
            resolve_name(name, self.columns, False)
        if self.parameters.setdefault(name, factor) != factor:
            raise FormulaError(f"Write {name} with the same [factor], or with none, wherever it stands.")
        return Name(name)

    def indexed(self, arguments: tuple[Node, ...]) -> Name:
        match arguments:
            case (Name(name), factor) if name not in self.columns and columns_of(factor):
                for column in columns_of(factor):
                    resolve_name(column, self.columns, False)
                is_declared = isinstance(factor, Call) and factor.function in ("C", "factor")
                node = factor if is_declared else Call("C", (factor,))
                return self.parameter(name, self.variable(written(node), node).column)
        raise FormulaError(
            "Square brackets give a parameter a value for each level of one column, as in top[group]. "
            f"They cannot follow a column or hold anything else, as at {written(arguments[0])}[...]."
        )


def written(node: Node, inner: bool = False) -> str:
    """An expression as text."""
    if isinstance(node, Name):
        return quote(node.column)
    if isinstance(node, Constant):
        return repr(node.value)
    if sign := _SIGNS.get(node.function.removeprefix("np.")):
        text = f" {sign} ".join(written(argument, True) for argument in node.arguments)
        return f"({text})" if inner else text
    parts = [*map(written, node.arguments), *(f"{word}={written(value)}" for word, value in node.keywords)]
    return f"{node.function}({', '.join(parts)})"
