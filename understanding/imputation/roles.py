"""The part that each column plays in a formula."""

from __future__ import annotations

from dataclasses import replace

from understanding.data.columns import Factor
from understanding.data.dataset import Dataset
from understanding.formula import Formula, Term
from understanding.formula.expressions import Call, Name
from understanding.imputation.scales import is_straight


def imputable(formula: Formula) -> list[str]:
    """The columns of the terms and offsets. Never one that defines groups, or whose gaps the formula fills itself."""
    groups = {name for term in groupings(formula) for variable in term.variables for name in variable.columns}
    return [name for name in formula.required if name not in groups]


def is_factor(formula: Formula, data: Dataset, name: str) -> bool:
    """Whether a column holds levels, or the formula makes it do so."""
    return isinstance(data[name], Factor) or any(
        isinstance(node := variable.node, Call)
        and node.function in ("C", "factor", "ordered")
        and node.arguments[:1] == (Name(name),)
        for variable in formula.variables
    )


def without_groups(formula: Formula) -> Formula:
    return replace(formula, intercept=True, absorbed=(), strata=(), random=())


def groupings(formula: Formula) -> tuple[Term, ...]:
    return *formula.absorbed, *formula.strata, *(random.grouping for random in formula.random)


def curved(formula: Formula) -> set[str]:
    """The columns in a curve, an interaction, or a further part of the model, such as that of the dispersion."""
    terms = [*(term.variables for term in formula.terms), *((offset,) for offset in formula.offsets)]
    bent = [variable for term in terms if len(term) > 1 or not is_straight(term[0].node) for variable in term]
    return {name for own in bent for name in own.columns}.union(
        *(own.predictors for _, own in formula.further)
    )
