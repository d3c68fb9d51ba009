"""What each of a fit's coefficients is: its part, its term and its levels."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import pandas as pd

from twocultures.report.wording import TIMES, Wording, bare_column
from understanding.account import Account, Part
from understanding.formula import Encoding, Term, Variable
from understanding.formula.coding import Piece, combinations
from understanding.formula.expressions import Call
from understanding.formula.terms import in_part

type Kind = Literal["effect", "reference", "spline", "intercept", "other"]

SPLINES = {
    "ns": "natural cubic spline",
    "cr": "natural cubic spline",
    "cc": "cyclic cubic spline",
    "bs": "B-spline",
    "s": "penalised spline",
    "te": "penalised tensor-product spline",
    "ti": "penalised tensor-product interaction",
}


@dataclass(frozen=True)
class Entry:
    """One coefficient, or a reference level, which has no `position` among them.

    Entries of several fits share a row if they agree in `part`, `group` and `member`. Without a `member`, the
    `heading` names the row; otherwise the row stands under it, with the `label`. `names` are what selects it.
    An ordinal's thresholds are its intercepts. "other" coefficients, such as a nonlinear model's, have no term.
    """

    kind: Kind
    group: Hashable
    heading: str
    names: frozenset[str]
    member: Hashable = None
    label: str = ""
    term: Term | None = None
    part: Part = Part("")  # noqa: RUF009
    position: int | None = None


class _Member(NamedTuple):
    """One of a variable's columns. A number's only column has no `label`."""

    key: Hashable = None
    label: str = ""


def entries_of(
    table: pd.DataFrame, encoding: Encoding, account: Account, wording: Wording, has_cuts: bool
) -> list[Entry]:
    """In the order of a fit's `table` of coefficients, with each reference level at its place among the levels."""
    known = dict(_design_entries(encoding, wording))
    positions: dict[str, dict[str, int]] = {}
    for position, key in enumerate(table.index):
        outer, name = _split(key, known)
        positions.setdefault(outer, {})[name] = position
    entries: list[Entry] = []
    for key, names in positions.items():
        part = account.parts.get(key, Part(key, account.ratio))
        prefix = key if key in encoding.formula.parts else ""
        own = [
            replace(known.get(in_part(prefix, name)) or _other(name, has_cuts, wording), position=at)
            for name, at in names.items()
        ]
        shown = Part(wording.labels.get(key, wording.name(part.title)), part.ratio)
        entries += (
            replace(entry, part=shown, names=entry.names | {key} - {""})
            for entry in _with_references(own, encoding, wording)
        )
    return entries


def spline_kind(variable: Variable) -> str:
    return SPLINES.get(variable.node.function, "") if isinstance(variable.node, Call) else ""


def term_label(term: Term, wording: Wording) -> str:
    return wording.labels.get(term.name) or TIMES.join(_variable_label(v, wording) for v in term.variables)


def offset_label(offset: Variable, wording: Wording) -> str:
    return wording.expression(offset.name.removeprefix("offset(")[:-1])


def _variable_label(variable: Variable, wording: Wording) -> str:
    if spline_kind(variable) and variable.name not in wording.labels:
        assert isinstance(variable.node, Call)
        if (column := bare_column(Variable("", variable.node.arguments[0]))) is not None:
            return wording.name(column)
    return wording.variable(variable)


def _split(key: Hashable, known: Container[str]) -> tuple[str, str]:
    """A coefficient's part and its name. An index of one level writes them as ``part:name``."""
    if isinstance(key, tuple):
        return str(key[0]), ": ".join(map(str, key[1:]))
    # A class may have a colon in its own name.
    pieces = str(key).split(":")
    for at in range(1, len(pieces)) if key not in known else ():
        if (name := ":".join(pieces[at:])) in known or name == "Intercept":
            return ":".join(pieces[:at]), name
    return "", str(key)


def _other(name: str, has_cuts: bool, wording: Wording) -> Entry:
    kind: Kind = "intercept" if name == "Intercept" or has_cuts else "other"
    return Entry(kind, name, wording.name(name) if has_cuts else wording.expression(name), frozenset([name]))


def _design_entries(encoding: Encoding, wording: Wording) -> Iterator[tuple[str, Entry]]:
    terms, names = {term.name: term for term in encoding.formula.terms}, iter(encoding.names)
    owners: dict[Hashable, Term] = {}
    for piece in encoding.pieces:
        variables = (
            [v for v in terms[piece.term].variables if v.name in piece.variables] if piece.variables else []
        )
        for members in combinations([_members(v, piece, encoding, wording) for v in variables]):
            name = next(names)
            if variables:
                entry = _entry(name, term := terms[piece.term], piece, members, encoding, wording)
                # Two spellings of one factor in one formula must not share their rows.
                is_first = owners.setdefault((term.part, entry.group), term) == term
                yield name, entry if is_first else replace(entry, group=term.name)


def _members(variable: Variable, piece: Piece, encoding: Encoding, wording: Wording) -> list[_Member]:
    name, is_full = variable.name, variable.name in piece.full
    if (factor := encoding.factors.get(name)) is None:
        width, labels = encoding.widths[name], encoding.evaluate.column_labels(variable.node)
        labels = labels or [f"basis {k + 1}" for k in range(width)]
        return [_Member(k, label) for k, label in enumerate(labels)] if width > 1 else [_Member()]
    if factor.reference is None:
        return [
            _Member(suffix, suffix[1:-1]) for suffix in factor.suffixes(name, is_full, encoding.resampled)
        ]
    if not is_full and _is_condition(variable, encoding, wording):
        return [_Member()]
    return [
        _Member((level, is_full), wording.level(bare_column(variable), level))
        for at, level in enumerate(factor.levels)
        if is_full or at != factor.reference
    ]


def _is_condition(variable: Variable, encoding: Encoding, wording: Wording) -> bool:
    """True against False needs one row, unless the user named the two."""
    factor = encoding.factors[variable.name]
    is_truth = [type(level) for level in factor.levels] == [bool, bool] and factor.levels == (False, True)
    return is_truth and factor.reference == 0 and bare_column(variable) not in wording.levels


def _entry(
    name: str, term: Term, piece: Piece, members: tuple[_Member, ...], encoding: Encoding, wording: Wording
) -> Entry:
    heading = term_label(term, wording)
    coded = [
        v for v in term.variables if v.name in encoding.factors and encoding.factors[v.name].reference is None
    ]
    if coded and term.name not in wording.labels:
        # Other contrasts than against a reference level must be named to be understood.
        heading = wording.expression(term.name)
    within = [v for v in term.variables if v.name in piece.full]
    if 0 < len(within) < len(term.variables) and term.name not in wording.labels and not coded:
        inner = Term(tuple(v for v in term.variables if v not in within))
        heading = f"{term_label(inner, wording)} within {term_label(Term(tuple(within)), wording)}"
    # C(g, Treatment("b")) in one model shares its rows with g in another, but not with g as a number.
    group = frozenset(
        (v.node if v in coded else bare_column(v) or v.node, v.name in encoding.factors)
        for v in term.variables
    )
    present = [v for v in term.variables if v.name in piece.variables]
    keys = frozenset(
        (bare_column(v) or v.node, m.key) for v, m in zip(present, members, strict=True) if m.key is not None
    )
    label = wording.labels.get(name) or TIMES.join(
        member.label for member in members if member.key is not None
    )
    return Entry(
        "spline" if any(map(spline_kind, term.variables)) else "effect",
        (group, bool(within)),
        heading if keys else wording.labels.get(name, heading),
        frozenset(
            [
                name,
                name.removeprefix(f"{term.part}: "),
                term.name,
                *(column for v in term.variables for column in v.columns),
            ]
        ),
        keys or None,
        label if keys else "",
        term,
    )


def _with_references(entries: list[Entry], encoding: Encoding, wording: Wording) -> list[Entry]:
    groups: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.group, []).append(entry)
    for own in groups.values():
        term = own[0].term
        factor = encoding.factors.get(term.variables[0].name) if term and len(term.variables) == 1 else None
        if (
            term
            and factor
            and factor.reference is not None
            and own[0].member
            and len(own) < len(factor.levels)
        ):
            level, column = factor.levels[factor.reference], bare_column(term.variables[0])
            reference = replace(
                own[0],
                kind="reference",
                names=frozenset([term.name, *term.variables[0].columns]),
                member=frozenset([(column or term.variables[0].node, (level, False))]),
                label=wording.level(column, level),
                position=None,
            )
            own.insert(factor.reference, reference)
    return [entry for own in groups.values() for entry in own]
