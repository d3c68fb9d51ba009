"""The changes that a search can make to a regression: another scale for the response, and added terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twocultures.suggestion.shapes import Candidate
from understanding.design import Design
from understanding.formula import Formula, quote
from understanding.formula.expressions import Name
from understanding.regression.model import Regression

_POISSON_DISPERSION = 1.2


class Step(NamedTuple):
    """A change and the model after it. `sources` are the term's variables, and empty for a change of scale."""

    change: str
    sources: frozenset[str]
    model: Regression
    needs_positive: tuple[str, ...] = ()


def adding(model: Regression, formula: Formula, candidates: Sequence[Candidate]) -> list[Step]:
    """A step for each term in turn. A spline takes the place of its variable's own term, which it contains."""
    terms, steps = [term.name for term in formula.terms], []
    for candidate in candidates:
        first, *others = candidate.shapes
        if not others and first.kind == "spline" and first.source in terms and formula.intercept:
            terms[terms.index(first.source)] = candidate.text
        else:
            terms.append(candidate.text)
        positive = tuple(shape.needs_positive for shape in candidate.shapes if shape.needs_positive)
        steps.append(
            Step(candidate.text, candidate.sources, replace(model, formula=formula.text(terms)), positive)
        )
    return steps


def other_scales(model: Regression, design: Design) -> list[Step]:
    """For a plain linear model of a response that is never negative. The most familiar scale comes first."""
    formula, y, response = design.formula, design.y, design.formula.response
    is_linear = model.family == "gaussian" and model.link in (None, "identity")
    is_plain = is_linear and formula.intercept and not formula.offsets
    if not (is_plain and isinstance(response.node, Name) and 0 <= 1.5 * y.min() < y.max()):
        return []
    name, terms = quote(response.node.column), formula.text().removeprefix(response.name)
    responses = [f"{curve}({name})" for curve in ("log", "sqrt") if curve == "sqrt" or y.min() > 0]
    steps = [
        Step(f"response {text}", frozenset(), replace(model, formula=text + terms)) for text in responses
    ]
    log_link = Step("family quasipoisson", frozenset(), replace(model, family="quasipoisson", link=None))
    are_counts = (y == np.rint(y)).all() and y.min() < 5
    return [log_link, *steps] if are_counts else [*steps, log_link]


def poisson_if_it_holds(steps: list[Step], design: Design, dispersion: float) -> list[Step]:
    """Counts that scatter as Poisson's do get its likelihood. The predictions are the same."""
    holds = (
        design.y == np.rint(design.y)
    ).all() and 1 / _POISSON_DISPERSION < dispersion < _POISSON_DISPERSION
    if not (holds and steps and steps[0].change == "family quasipoisson"):
        return steps
    first, *rest = (step._replace(model=replace(step.model, family="poisson")) for step in steps)
    return [first._replace(change="family poisson"), *rest]
