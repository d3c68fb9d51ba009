"""What a formula is made of, once it has been read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from understanding.formula.expressions import Call, Name, Node, columns_of
from understanding.formula.gaps import required_by


@dataclass(frozen=True)
class Variable:
    """One expression, such as ``log(x)``, under patsy's spelling of it."""

    name: str
    node: Node = field(compare=False, repr=False)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.node)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The `columns` that may not be missing: all but those that it reads inside ``fill`` or ``is_missing``."""
        return required_by(self.node)

    @property
    def declared_factor(self) -> str | None:
        """The column whose own values it takes as levels, as ``C(x)`` does and ``C(x > 3)`` does not."""
        match self.node:
            case Call("C" | "factor" | "ordered", (Name(column), *_)):
                return column
        return None


@dataclass(frozen=True)
class Term:
    """A main effect, or the interaction of several variables. `part` is empty in the mean."""

    variables: tuple[Variable, ...]
    part: str = ""

    @cached_property
    def name(self) -> str:
        return in_part(self.part, ":".join(variable.name for variable in self.variables))

    def contains(self, other: Term) -> bool:
        """Whether `other` is marginal to this term, as ``a`` is to ``a:b``."""
        return other.part == self.part and set(other.variables) < set(self.variables)


def in_part(part: str, name: str) -> str:
    """How a term or a column is named among those of all parts."""
    return name if part in ("", "mean") else f"{part}: {name}"


@dataclass(frozen=True)
class RandomTerm:
    """lme4's ``(1 + x | g)``: coefficients that vary over the levels of a grouping, `correlated` or not."""

    terms: tuple[Term, ...]
    intercept: bool
    grouping: Term
    correlated: bool = True

    @property
    def name(self) -> str:
        effects = " + ".join([str(int(self.intercept)), *(term.name for term in self.terms)])
        return f"({effects} {'|' if self.correlated else '||'} {self.grouping.name})"


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Terms stand in R's order: by degree, then as written. `dotted` came from ``.``.

    `absorbed` and `strata` are groupings: each is a term whose variables' combinations are its levels.
    `further` has the formulas of the parts beside the mean, whose terms follow the mean's own in `terms`.
    """

    response: Variable
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Variable, ...]
    dotted: tuple[str, ...] = ()
    absorbed: tuple[Term, ...] = ()
    strata: tuple[Term, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    further: tuple[tuple[str, Formula], ...] = ()

    def with_part(self, part: str, own: Formula) -> Formula:
        terms = (*self.terms, *(replace(term, part=part) for term in own.terms))
        return replace(self, terms=terms, further=(*self.further, (part, own)))

    @property
    def parts(self) -> dict[str, Formula]:
        """Each part's own formula."""
        mean = replace(self, terms=tuple(term for term in self.terms if not term.part), further=())
        return {"mean": mean, **dict(self.further)}

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """Those of the terms, of random slopes, and the offsets of further parts. Groupings are not among them."""
        terms = (*self.terms, *(term for random in self.random for term in random.terms))
        offsets = (offset for _, own in self.further for offset in own.offsets)
        return tuple(dict.fromkeys([*(variable for term in terms for variable in term.variables), *offsets]))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        return tuple(dict.fromkeys(name for variable in self.read for name in variable.columns))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The `predictors` without which a row cannot be used."""
        return tuple(dict.fromkeys(name for variable in self.read for name in variable.required))

    @property
    def read(self) -> tuple[Variable, ...]:
        """All variables on the right: also the offsets, and those of the groupings."""
        groupings = (*self.absorbed, *self.strata, *(random.grouping for random in self.random))
        grouping = (variable for term in groupings for variable in term.variables)
        return (*self.variables, *self.offsets, *grouping)

    @property
    def special_terms(self) -> list[tuple[str, str]]:
        """The kind and the text of each term that only some models take."""
        return [
            (kind, ":".join(f"{kind}({variable.name})" for variable in term.variables))
            for kind, terms in (("absorb", self.absorbed), ("strata", self.strata))
            for term in terms
        ] + [("random", random.name) for random in self.random]

    @property
    def trials(self) -> tuple[Node, ...]:
        """Successes and failures, if the response is ``s + f`` or ``cbind(s, f)``; else empty."""
        match self.response.node:
            case Call("np.add" | "cbind", (first, second)) if columns_of(first) and columns_of(second):
                return first, second
        return ()

    @property
    def is_survival(self) -> bool:
        """Whether the response is ``Surv(...)``, a time to an event."""
        return isinstance(self.response.node, Call) and self.response.node.function == "Surv"

    @property
    def response_parts(self) -> tuple[Node, ...]:
        """The expressions that the response is evaluated from."""
        if self.is_survival and isinstance(call := self.response.node, Call):
            return (*call.arguments, *(value for _, value in call.keywords))
        return self.trials or (self.response.node,)

    def text(self, terms: Iterable[Term | str] | None = None) -> str:
        """The formula written out, or the same response, intercept, offsets and special terms with other terms."""
        names = [
            term if isinstance(term, str) else term.name
            for term in (self.terms if terms is None else terms)
            if isinstance(term, str) or not term.part
        ]
        parts = [
            *([] if self.intercept or self.absorbed else ["0"]),
            *names,
            *(offset.name for offset in self.offsets),
        ]
        parts += [text for _, text in self.special_terms]
        return f"{self.response.name} ~ {' + '.join(parts) or '1'}"
