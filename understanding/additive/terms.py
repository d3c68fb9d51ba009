"""The smooth terms of a design, and the penalties that their columns share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from understanding.design import Design
from understanding.errors import FormulaError
from understanding.formula import Encoding, Formula
from understanding.formula.bases import Basis
from understanding.formula.coding import shape_of
from understanding.formula.expressions import Call, Node, walk
from understanding.formula.terms import Term


def is_smooth(node: object) -> bool:
    return isinstance(node, Call) and node.function == "s"


def has_own_k(node: object) -> bool:
    return isinstance(node, Call) and is_smooth(node) and len(node.arguments) + len(node.keywords) > 1


def owners_of(design: Design) -> Any:
    """For each column, a number that it shares with those under the same penalty, or -1 if it has none."""
    encoding, owners = design.encoding, []
    for variable in design.formula.variables:
        if any(map(is_smooth, list(walk(variable.node))[1:])):
            raise FormulaError(f"In {variable.name}, s() must be outermost, as in s(log(x)).")
    smooths = {variable.name for variable in design.formula.variables if is_smooth(variable.node)}
    for number, piece in enumerate(encoding.pieces):
        if len(own := smooths.intersection(piece.variables)) > 1:
            raise FormulaError(f"{piece.term} multiplies two smooth terms. Use ns(x, 4):ns(z, 4), or MARS.")
        shape = shape_of(piece, encoding.widths, encoding.factors)
        codes = np.full(shape, -1)
        if own:
            # Each level of a factor gets its own penalty. A smooth's last column is its line, which has none.
            curves = np.moveaxis(codes, piece.variables.index(own.pop()), -1)
            curves[..., :-1] = number * encoding.width + np.arange(curves[..., 0].size).reshape(
                *curves.shape[:-1], 1
            )
        owners.append(codes.ravel(order="F"))
    return np.concatenate(owners)


def with_margins(design: Design) -> Design:
    """A smooth has mean 0, so in ``s(x):z`` a number z needs a term of its own for its average effect."""
    formula, factors = design.formula, design.encoding.factors
    terms = list(formula.terms)
    smoothed = {
        term.variables[0].columns
        for term in terms
        if len(term.variables) == 1 and is_smooth(term.variables[0].node)
    }
    for term in formula.terms:
        rest = tuple(variable for variable in term.variables if not is_smooth(variable.node))
        is_present = any(set(other.variables) == set(rest) for other in terms) or (
            len(rest) == 1 and rest[0].columns in smoothed
        )
        if not is_present and any(variable.name not in factors for variable in rest):
            terms.append(Term(rest))
    terms.sort(key=lambda term: len(term.variables))
    return (
        design
        if len(terms) == len(formula.terms)
        else recoded(design, replace(formula, terms=tuple(terms)), {})
    )


def recoded(design: Design, formula: Formula, bases: Mapping[Node, Basis]) -> Design:
    evaluate = design.encoding.evaluate
    known = {**evaluate.memory, **bases}
    return design.having(
        predictors=Encoding.learn(formula, design.data, evaluate.functions, known, design.counts)
    )
