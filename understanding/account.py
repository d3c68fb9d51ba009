"""What a fit says of itself in a paper: the foot of its table, and its share of the methods paragraph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from understanding.design.response import Target
from understanding.distributions.likelihood import Likelihood
from understanding.formula.expressions import Call, Name


class Reference(NamedTuple):
    """A publication. `authors` are surnames with initials, as ``"Bell RM, McCaffrey DF"``."""

    authors: str
    year: int
    title: str
    source: str


class Statement(NamedTuple):
    """A sentence in the past tense, without its full stop, and the works that it cites.

    A column that is `marked` is shown by its label.
    """

    text: str
    references: tuple[Reference, ...] = ()


def marked(name: str) -> str:
    """A column's name as a `Statement` holds it."""
    return name if "`" in name else f"`{name}`"


class Part(NamedTuple):
    """The coefficients under one key of a two-level index: their heading, and what their `ratio` is called."""

    title: str
    ratio: str = ""


@dataclass(frozen=True)
class Account:
    """A subclass starts from ``super().account``, and changes it with `replace` or `adding`.

    Attributes
    ----------
    method : str
        Completes "y was modelled by ...", as "logistic regression" does.
    estimation : str
        Completes "fitted by ...", as "maximum likelihood" does; or empty.
    references : tuple of Reference
        For those two.
    ratio : str
        What the exponential of a coefficient is called, such as "odds ratio"; empty if it has no meaning.
    parts : dict of Part
        For coefficients that are indexed by part and name.
    errors : str
        The kind of standard errors in a few words, such as "Clustered by state"; empty if there are none.
    intervals : str
        "confidence" or "credible".
    foot : dict
        Rows for the foot of a table, such as ``{"Absorbed: state": "48 levels"}``. Numbers stay unrounded.
    statements : tuple of Statement
        Whatever else was done. Dropped rows, weights, offsets and splines are read from the design.
    """

    method: str
    estimation: str = ""
    references: tuple[Reference, ...] = ()
    ratio: str = ""
    parts: Mapping[str, Part] = field(default_factory=dict)
    errors: str = ""
    intervals: str = "confidence"
    foot: Mapping[str, object] = field(default_factory=dict)
    statements: tuple[Statement, ...] = ()

    def adding(self, *statements: Statement, foot: Mapping[str, object] | None = None) -> Self:
        return replace(self, statements=(*self.statements, *statements), foot={**self.foot, **(foot or {})})


class Stated:
    """A result, other than a fit, that has its share of the methods paragraph."""

    statements: tuple[Statement, ...]


_METHODS = {
    ("gaussian", "identity"): "linear regression",
    ("binomial", "logit"): "logistic regression",
    ("binomial", "probit"): "probit regression",
    ("binomial", "log"): "log-binomial regression",
    ("multinomial", "logit"): "multinomial logistic regression",
    ("ordinal", "logit"): "proportional-odds logistic regression",
}
_PROPER_NAMES = {"poisson": "Poisson", "quasipoisson": "quasi-Poisson", "student_t": "Student's t"}


def regression_account(family: Likelihood, target: Target) -> Account:
    """What follows from the family and the link alone."""
    name = _PROPER_NAMES.get(family.name, family.name.replace("_", " "))
    link = (
        ""
        if family.link.name == family.links[0] and family.discrete
        else f" with the {family.link.name} link"
    )
    method = _METHODS.get((family.name, family.link.name), f"{name} regression{link}")
    ratio = _ratio(family, target)
    parts = {str(k): Part(f"{k} against {target.classes[0]}", ratio) for k in target.classes[1:]}
    return Account(method, ratio=ratio, parts=parts if family.outcome == "classes" else {})


def _ratio(family: Likelihood, target: Target) -> str:
    match family.link.name, family.outcome, target.formula.response.node:
        case "logit", _, _:
            return "odds ratio"
        case "cloglog", "event", _:
            return "hazard ratio"
        case "log", "event", _:
            return "risk ratio"
        case "log", "number", _:
            return "rate ratio" if family.discrete or family.quasi else "ratio of means"
        case "identity", "number", Call("log" | "np.log", (Name(),), ()):
            return "ratio of geometric means"
    return ""
