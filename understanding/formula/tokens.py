"""The right-hand side as patsy's tree of operators.

patsy's own scanner hands the whole text to Python's, which can take memory in the square of its length.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from tokenize import TokenError
from typing import Any

from patsy import Origin
from patsy.infix_parser import Operator, Token, infix_parse
from patsy.tokens import normalize_token_spacing

from understanding.errors import FormulaError
from understanding.formula.spelling import DOT, QUOTED, as_written, random_spans

MAX_EXPRESSION = 20_000

_PRECEDENCE = {"+": 100, "-": 100, "*": 200, "/": 200, ":": 300, "**": 500}
_OPERATORS = [
    *(Operator(sign, 2, precedence) for sign, precedence in _PRECEDENCE.items()),
    *(Operator(sign, 1, _PRECEDENCE[sign]) for sign in "+-"),
]
_TYPES = {**{sign: sign for sign in _PRECEDENCE}, "(": Token.LPAREN, ")": Token.RPAREN}
_PIECE = re.compile(rf"{QUOTED}|(?:\d+\.?\d*|\.\d+)[eE][+-]?\d+|\w+|\*\*|//|\S")


def operator_tree(code: str) -> Any:
    return infix_parse(_tokens(code), _OPERATORS, ["PYTHON_EXPR", "ZERO", "ONE", "NUMBER"])


def spaced(expression: str) -> str:
    """An expression in patsy's spelling, which names its coefficients."""
    if len(expression) > MAX_EXPRESSION:
        raise FormulaError(
            f"One expression has {len(expression):,} characters; the limit is {MAX_EXPRESSION:,}. "
            "Compute it as a column first."
        )
    try:
        return (
            expression
            if expression.isidentifier()
            else normalize_token_spacing(re.sub("[\r\n]", " ", expression))
        )
    except (TokenError, SyntaxError, AssertionError):  # patsy asserts that it has one line of plain tokens
        raise FormulaError(
            f"Cannot read {as_written(expression).replace(DOT, '.')!r:.80} in a formula. Join terms with '+', and put "
            "`backticks` around a name with spaces or signs."
        ) from None


def _tokens(code: str) -> Iterator[Any]:
    start: int | None = None  # of the expression being read
    inside = 0  # open brackets within that expression
    random, read = dict(random_spans(code)), 0
    for piece in _PIECE.finditer(code):
        sign = piece[0]
        if piece.start() < read:
            continue
        if start is None and piece.start() in random:
            read = random[piece.start()]
            yield Token("PYTHON_EXPR", Origin(code, piece.start(), read), extra=code[piece.start() : read])
            continue
        if not inside and sign in "~|":
            raise _misplaced(sign, code)
        if not inside and sign in _TYPES and (sign != "(" or start is None):
            if start is not None:
                yield _operand(code, start, piece.start())
            start = None
            yield Token(_TYPES[sign], Origin(code, *piece.span()))
        else:
            start = piece.start() if start is None else start
            inside += (sign in "([{") - (sign in ")]}")
    if start is not None:
        yield _operand(code, start, len(code))


def _operand(code: str, start: int, end: int) -> Any:
    text, kind = spaced(code[start:end].strip()), "PYTHON_EXPR"
    with suppress(ValueError):
        float(text)
        kind = {"0": "ZERO", "1": "ONE"}.get(text, "NUMBER")
    return Token(kind, Origin(code, start, end), extra=text)


def _misplaced(sign: str, code: str) -> FormulaError:
    if sign == "~":
        return FormulaError(f"A formula has one '~', but there is another in {code.replace(DOT, '.')!r}.")
    return FormulaError(
        "A formula cannot have parts separated by '|'. For a random effect, write + (1 | g); for fixed effects, "
        "+ absorb(g); for an effect within each level, g / x; for 'or', I(a | b)."
    )
