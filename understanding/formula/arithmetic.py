"""Arithmetic in named coefficients, such as ``-x / (2 * I(x ** 2))``. Python never evaluates the text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from understanding.arrays import Floats
from understanding.errors import FormulaError, nearest
from understanding.formula.expressions import Call, Constant, Name, Node, columns_of, read_expression, walk
from understanding.formula.functions import Learned, find_function
from understanding.formula.tokens import MAX_EXPRESSION

_STAND_IN = "coefficient__"
_FUNCTIONS = {"log", "logit", "pmax", "pmin"}


@dataclass(frozen=True)
class Arithmetic:
    """A tree whose names stand for positions among the coefficients."""

    node: Node

    @classmethod
    def read(cls, text: str, names: Sequence[str]) -> Arithmetic:
        """A name is written as it prints, or in backticks. The longest name that fits the text is taken."""
        if not isinstance(text, str) or len(text) > MAX_EXPRESSION:
            raise FormulaError(
                f"A function of the coefficients is text such as 'a / b', of up to {MAX_EXPRESSION:,} characters."
            )

        def resolve(name: str) -> str:
            if name.startswith(_STAND_IN) and _STAND_IN not in text:
                return name
            raise FormulaError(f"The fit has no coefficient {name!r}. {nearest(name, names)}")

        marked = _with_stand_ins(text, names)
        for quoted in re.findall("`([^`]*)`", marked):
            resolve(quoted)
        unreadable = FormulaError(
            f"Cannot read {text!r:.200}: write arithmetic, with functions such as exp, log and sqrt, in the names "
            f"of the coefficients as they print. {nearest(text, names)}"
        )
        try:
            node = read_expression(marked.replace("^", "**"), str, lambda _: False)
        except (FormulaError, RecursionError, MemoryError):
            raise unreadable from None
        if not all(map(_is_arithmetic, walk(node))) or not columns_of(node):
            raise unreadable
        for name in columns_of(node):
            resolve(name)
        return cls(node)

    @property
    def positions(self) -> list[int]:
        """The coefficients that it uses."""
        return [int(name.removeprefix(_STAND_IN)) for name in columns_of(self.node)]

    @property
    def exponent(self) -> Arithmetic | None:
        """What stands inside, if the whole is ``exp(...)``."""
        match self.node:
            case Call("exp" | "np.exp", (inner,), ()):
                return Arithmetic(inner)
        return None

    def __call__(self, values: Floats) -> Floats:
        """For each row of `values`, whose columns are the coefficients at `positions`."""
        columns = dict(zip(columns_of(self.node), values.T, strict=True))

        def value(node: Node) -> Any:
            if isinstance(node, Call):
                function = find_function(node.function, {})
                assert not isinstance(function, Learned)
                return function(*map(value, node.arguments))
            return columns[node.column] if isinstance(node, Name) else node.value

        try:
            with np.errstate(all="ignore"):
                return np.asarray(value(self.node), dtype=float)
        except (TypeError, ValueError, OverflowError) as error:
            raise FormulaError(f"Cannot compute the function of the coefficients: {error}.") from None


def _is_arithmetic(node: Node) -> bool:
    if isinstance(node, Call):
        name = node.function.removeprefix("np.")
        return not node.keywords and (name in _FUNCTIONS or isinstance(vars(np).get(name), np.ufunc))
    return not isinstance(node, Constant) or isinstance(node.value, int | float)


def _with_stand_ins(text: str, names: Sequence[str]) -> str:
    squeezed = _squeezed(text)
    spellings = {
        spelling: k
        for k, name in enumerate(names)
        for spelling in (
            re.sub(r'Q\("([^"]*)"\)', r"\1", name),
            re.sub(r'Q\("([^"]*)"\)', r"`\1`", name),
            name,
        )
        if _squeezed(spelling) in squeezed
    }
    if not spellings:
        return text
    # A spelling with the user's own spaces comes first, since two levels may differ in no more than those.
    ordered = sorted(spellings, key=lambda spelling: (-len(_squeezed(spelling)), spelling not in text))
    patterns = (f"(`{own}`|(?<![\\w.`]){own}(?![\\w.`]|\\s*[(\\[:]))" for own in map(_pattern, ordered))
    return re.sub(
        "|".join(patterns), lambda match: f"{_STAND_IN}{spellings[ordered[(match.lastindex or 0) - 1]]}", text
    )


def _squeezed(text: str) -> str:
    return re.sub(r"\s", "", text).replace("**", "^")


def _pattern(name: str) -> str:
    """Spaces between a name's words and signs are free, and a power may be written either way."""
    pieces = re.findall(r"\w+|\*\*|\S", name)
    return r"\s*".join(r"(?:\*\*|\^)" if piece == "**" else re.escape(piece) for piece in pieces)
