"""Which blocks there are, what measures them, and which paths join them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise

import numpy as np

from understanding.arrays import Bools
from understanding.errors import FormulaError, OptionError, listing, nearest
from understanding.formula import quote
from understanding.formula.spelling import MAX_LENGTH, unquoted

type Paths = str | Sequence[str | tuple[str, str]] | Mapping[str, str | Sequence[str]]
type Blocks = Mapping[str, str | Sequence[str]]

MOST_BLOCKS = 50
_SIGN = re.compile("=~|<~|~|->")


@dataclass(frozen=True)
class Diagram:
    """`terms` are each block's indicators as a formula writes them, and `sources` the blocks with a path to it.

    Blocks stand in an order in which every path runs forwards.
    """

    terms: Mapping[str, tuple[str, ...]]
    sources: Mapping[str, tuple[str, ...]]
    formative: frozenset[str]

    @classmethod
    def read(cls, paths: Paths, blocks: Blocks | None, formative: Iterable[str]) -> Diagram:
        if not isinstance(blocks or {}, Mapping):
            raise OptionError(f"blocks= takes a dict of each block's columns, not {blocks!r:.60}.")
        terms = {str(name): _indicators(name, given) for name, given in (blocks or {}).items()}
        arrows, formed = list[tuple[str, str]](), set(formative)
        for left, sign, right in _statements(paths):
            if sign in ("=~", "<~"):
                if left in terms:
                    raise FormulaError(f"The block {left!r} is defined twice.")
                terms[left] = _indicators(left, " + ".join(right))
                formed |= {left} if sign == "<~" else set()
            else:
                arrows += [(left, other) if sign == "->" else (other, left) for other in right]
        if not arrows or len(terms) > MOST_BLOCKS:
            raise FormulaError(
                f"A path model has up to {MOST_BLOCKS} blocks and some path, as in 'loyalty ~ image'."
            )
        joined = [name for arrow in arrows for name in arrow]
        for name in (name for name in (*joined, *sorted(formed)) if name not in terms):
            raise FormulaError(
                f"There is no block {name!r}. {nearest(name, terms)} A column alone is the block 'x =~ x'."
            )
        if alone := [name for name in terms if name not in joined]:
            raise FormulaError(f"No path reaches or leaves {listing(map(repr, alone))}, so it has no score.")
        sources = {name: tuple(dict.fromkeys(a for a, b in arrows if b == name)) for name in terms}
        try:
            order = list(TopologicalSorter(sources).static_order())
        except CycleError as error:
            raise FormulaError(
                f"The paths form a cycle: {' -> '.join(error.args[1])}. Remove one of them."
            ) from None
        return cls(
            {name: terms[name] for name in order}, {name: sources[name] for name in order}, frozenset(formed)
        )

    @cached_property
    def names(self) -> list[str]:
        return list(self.terms)

    @cached_property
    def arrows(self) -> Bools:
        """From the row's block to the column's."""
        return np.array([[source in self.sources[target] for target in self.names] for source in self.names])

    @property
    def last(self) -> str:
        return self.names[-1]

    def earliest(self, name: str) -> list[str]:
        """The blocks without sources from which some chain of paths leads to this one."""
        reached = {name}
        for other in reversed(self.names):
            reached |= set(self.sources[other] if other in reached else ())
        return [other for other in self.names if other in reached and not self.sources[other]]


def defines_blocks(text: object) -> bool:
    """Whether text, which may not have been checked yet, is a path model in lavaan's signs."""
    return (
        isinstance(text, str) and len(text) <= MAX_LENGTH and re.search("[=<]~", unquoted(text)) is not None
    )


def _split(text: str, signs: str) -> list[str]:
    """At the signs that stand outside brackets and quotes."""
    bare = unquoted(text)
    depths = accumulate((letter in "([") - (letter in ")]") for letter in bare)
    cuts = [
        k for k, (letter, depth) in enumerate(zip(bare, depths, strict=True)) if letter in signs and not depth
    ]
    return [text[start + 1 : stop].strip() for start, stop in pairwise([-1, *cuts, len(text)])]


def _statements(paths: object) -> list[tuple[str, str, list[str]]]:
    match paths:
        case str() if len(paths) <= MAX_LENGTH:
            for comment in reversed(list(re.finditer("#.*", unquoted(paths)))):
                paths = paths[: comment.start()] + paths[comment.end() :]
            # A line that ends or starts with '+' goes on.
            lines = _split(re.sub(r"\+\s+", "+ ", re.sub(r"\n[ \t]*\+", " +", paths)), ";\n")
            return [_statement(line) for line in lines if line]
        case Mapping():
            return [
                (str(target), "~", _split(given, "+") if isinstance(given, str) else list(map(str, given)))
                for target, given in paths.items()
            ]
        case list() | tuple() if all(isinstance(path, str) or np.shape(path) == (2,) for path in paths):
            each = (_statements(p) if isinstance(p, str) else [(str(p[0]), "->", [str(p[1])])] for p in paths)
            return [statement for some in each for statement in some]
    raise OptionError(
        f"Paths are text such as 'loyalty ~ image + value', or (from, to) pairs; not {paths!r:.60}."
    )


def _statement(line: str) -> tuple[str, str, list[str]]:
    signs = list(_SIGN.finditer(unquoted(line)))
    if len(signs) != 1 or not (left := line[: signs[0].start()].strip()):
        raise FormulaError(
            f"Cannot read {line!r:.80}. Write one statement on a line, or part them with ';': 'b ~ a' or 'a -> b' for "
            "a path, 'a =~ x1 + x2' for a reflective block, and 'a <~ x1 + x2' for a formative one."
        )
    return left, signs[0][0], _split(line[signs[0].end() :], "+")


def _indicators(name: object, given: object) -> tuple[str, ...]:
    """Text is the right side of a formula, and a list holds the names of columns."""
    if isinstance(given, str):
        terms = _split(given, "+")
    else:
        terms = [quote(str(column)) for column in given] if isinstance(given, Iterable) else []
    if not terms or not all(terms) or "." in terms:
        raise FormulaError(f"The block {name!r} must name each of its indicators, as in ['x1', 'x2'].")
    if repeated := [term for term in terms if terms.count(term) > 1]:
        raise FormulaError(f"The block {name!r} names {repeated[0]} twice.")
    return tuple(terms)
