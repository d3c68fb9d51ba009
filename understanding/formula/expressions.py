"""Expressions as small trees of columns, literals and calls. Python never evaluates a formula's text."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from understanding.errors import FormulaError
from understanding.formula.spelling import DOT, as_written


@dataclass(frozen=True)
class Name:
    column: str


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Call:
    """Operators are calls too, under numpy's names: ``a + b`` is ``add(a, b)``."""

    function: str
    arguments: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()


type Node = Name | Constant | Call

CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_CONSTANTS = {
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
    "Inf": math.inf,
    "pi": math.pi,
    "np.pi": math.pi,
    "np.e": math.e,
}
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Not: "logical_not",
    ast.Invert: "logical_not",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.In: "isin",
    ast.NotIn: "notin",
}


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for child in (*node.arguments, *(value for _, value in node.keywords)):
            yield from walk(child)


def columns_of(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.column for part in walk(node) if isinstance(part, Name)))


def argument_texts(code: str) -> list[str]:
    """How the positional arguments of a call that has been read are written."""
    call = ast.parse(code.replace("\n", " ").strip(), mode="eval").body
    assert isinstance(call, ast.Call)
    return [ast.unparse(argument) for argument in call.args]


def read_expression(code: str, resolve: Callable[[str], str], is_column: Callable[[str], bool]) -> Node:
    """The tree of one expression. `resolve` gives a column's exact name, or raises."""

    def refuse(what: str) -> FormulaError:
        return FormulaError(f"Cannot use {as_written(code).replace(DOT, '.')!r} in a formula: {what}")

    def operator(sign: ast.AST, *operands: Node) -> Call:
        if type(sign) not in _OPERATORS:
            raise refuse("it has an operator that formulas do not know.")
        return Call("np." + _OPERATORS[type(sign)], operands)

    def convert(node: ast.expr) -> Node:
        match node:
            case ast.Constant(value=None | bool() | int() | float() | str() as value):
                return Constant(value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return Constant(-number)
            case ast.Name(id=name) if name == DOT:
                raise refuse("'.' stands for whole terms, not for values inside a call.")
            case ast.Name() | ast.Attribute() if (name := _dotted(node)) in _CONSTANTS and not is_column(
                name
            ):
                return Constant(_CONSTANTS[name])
            case ast.Name(id=name):
                return Call(name) if name in CONTRASTS and not is_column(name) else Name(resolve(name))
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)], keywords=[]):
                return Name(resolve(name))
            case ast.Call(func=ast.Name(id="C"), args=[data, ast.Name(id=name)], keywords=[]) if (
                name in CONTRASTS
            ):
                return Call("C", (convert(data), Call(name)))
            case ast.Call() if (name := _dotted(node.func)) and all(word.arg for word in node.keywords):
                keywords = tuple((str(word.arg), convert(word.value)) for word in node.keywords)
                return Call(name, tuple(map(convert, node.args)), keywords)
            case ast.List() | ast.Tuple():
                return Call("c", tuple(map(convert, node.elts)))
            case ast.UnaryOp():
                return operator(node.op, convert(node.operand))
            case ast.BinOp():
                return operator(node.op, convert(node.left), convert(node.right))
            case ast.BoolOp():
                return chain(node.op, [convert(value) for value in node.values])
            case ast.Compare():
                if any(
                    isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr)
                    for side in (node.left, *node.comparators)
                ):
                    raise refuse("put each comparison in brackets, as in (x > 1) & (z < 2).")
                sides = [convert(side) for side in (node.left, *node.comparators)]
                return chain(ast.And(), [operator(op, *sides[k : k + 2]) for k, op in enumerate(node.ops)])
        raise refuse("an expression may hold only columns, literals, operators and the allowed functions.")

    def chain(sign: ast.AST, operands: list[Node]) -> Node:
        return operands[0] if len(operands) == 1 else operator(sign, chain(sign, operands[:-1]), operands[-1])

    try:
        return convert(ast.parse(code.replace("\n", " ").strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise refuse("join terms with '+', and put `backticks` around a name with spaces or signs.") from None


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{'np' if owner == 'numpy' else owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
