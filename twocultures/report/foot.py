"""What stands under a coefficient table: the rows of its foot, and its notes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from twocultures.report.entries import offset_label, term_label
from twocultures.report.estimates import Column
from twocultures.report.footnotes import footnote, with_labels
from twocultures.report.wording import Wording, listed
from understanding.display import Criterion, Rounded
from understanding.display.rounding import decimals_for, is_missing, with_places
from understanding.fits import Fit
from understanding.selection.ranking import unrankable

_CRITERIA = ("AIC", "BIC")


def foot_rows(columns: Sequence[Column], wording: Wording) -> dict[str, list[object]]:
    """A cell for each column. What all columns share in their scale needs no row."""
    left_out = not_ranked(columns)
    scales = [_scale(column, wording) for column in columns]
    differing = [name for name in scales[0] if len({scale[name] for scale in scales} - {""}) > 1]
    sections: list[list[Mapping[str, object]]] = [
        [{name: scale[name] for name in differing} for scale in scales],
        [_size(column.whole.fit) for column in columns],
        [_own(column) for column in columns],
        [_setting(column.whole.fit, wording) for column in columns],
        [{} if c.is_crude or c.name in left_out else _criteria(c.whole.fit) for c in columns],
        [{"Standard errors": with_labels(_errors(column), wording)} for column in columns],
    ]
    rows: dict[str, list[object]] = {}
    for section in sections:
        for name in _merged([list(facts) for facts in section]):
            values = [facts.get(name, "") for facts in section]
            for at, value in enumerate(values):
                if not is_missing(value) and value != "":
                    rows.setdefault(name, [""] * len(columns))[at] = value
    kinds: dict[str, list[object]] = {}
    for name, values in rows.items():
        kinds.setdefault(name.partition(":")[0], []).extend(values)
    return {name: _rounded(values, kinds[name.partition(":")[0]]) for name, values in rows.items()}


def _merged(orders: Sequence[Sequence[str]]) -> list[str]:
    """A name that is new stands just before the next one of its own list that is not."""
    merged: list[str] = []
    for names in orders:
        place = len(merged)
        for name in reversed(names):
            if name not in merged:
                merged.insert(place, name)
            place = merged.index(name)
    return merged


def notes_of(columns: Sequence[Column], has_criteria: bool, wording: Wording) -> list[str]:
    """Each caveat once, with the columns that it is about."""
    about: dict[str, list[str]] = {}
    for column in columns:
        # Crude fits are given the rows that the whole one kept, so they share its loss.
        rows = column.whole.fit.design.rows
        lost = (footnote(note, wording) for note in rows.caveats or rows.notes)
        for caveat in dict.fromkeys([*lost, *column.caveats(wording)]):
            about.setdefault(caveat, []).append(column.name)
    notes = [
        caveat if len(names) == len(columns) else f"{listed(names)}: {caveat}"
        for caveat, names in about.items()
    ]
    left_out = not_ranked(columns) if has_criteria else {}
    return notes + [f"{name} has no AIC or BIC here: {why}." for name, why in left_out.items()]


def not_ranked(columns: Sequence[Column]) -> dict[str, str]:
    """Criteria in one row invite a ranking, so those that cannot be ranked are left out."""
    fits = {column.name: column.whole.fit for column in columns if not column.is_crude}
    held = {name: fit for name, fit in fits.items() if fit.design.has_rows}
    first = next(iter(held), "")
    alike = {
        name: fit
        for name, fit in held.items()
        if name == first or fit.design.shares(held[first].design, lambda rows: rows.response.observed)
    }
    reasons = dict.fromkeys(fits.keys() - held.keys(), "it no longer has its rows")
    reasons |= dict.fromkeys(held.keys() - alike.keys(), f"its rows or response are not those of {first}")
    reasons |= unrankable(alike) if alike else {}
    return {name: reasons[name] for name in fits if name in reasons}


def _scale(column: Column, wording: Wording) -> dict[str, str]:
    fit, method = column.whole.fit, column.whole.account.method
    response, event = fit.design.formula.response, fit.target.event
    return {
        "Response": wording.variable(response),
        "Event": "" if event is None else wording.level(fit.target.name, event),
        "Model": method[:1].upper() + method[1:],
    }


def _size(fit: Fit) -> dict[str, object]:
    design, target = fit.design, fit.target
    is_counted = target.outcome == "event" and target.classes and target.weights_are in (None, "counts")
    return {
        "Rows": int(fit.n),
        "Events": round(design.extent.total) if is_counted and design.has_rows else "",
    }


def _criteria(fit: Fit) -> dict[str, object]:
    return dict(zip(_CRITERIA, map(Criterion, (fit.aic, fit.bic)), strict=True))


def _errors(column: Column) -> str:
    return ", or ".join(dict.fromkeys(source.account.errors for source in column.sources))


def _own(column: Column) -> Mapping[str, object]:
    """Crude fits share the whole one's counts and words, and none of its estimates."""
    foot = column.whole.account.foot
    return {name: value for name, value in foot.items() if not (column.is_crude and isinstance(value, float))}


def _setting(fit: Fit, wording: Wording) -> dict[str, object]:
    formula, weights = fit.design.formula, fit.model.weights
    return {
        "Strata": ", ".join(term_label(term, wording) for term in formula.strata),
        "Offset": ", ".join(offset_label(offset, wording) for offset in formula.offsets),
        "Weights": f"{wording.name(weights)} ({fit.target.weights_are})" if weights else "",
    }


def _rounded(values: list[object], alike: list[object]) -> list[object]:
    """Rows of one kind share three digits of their largest number, or three decimals unless it would then vanish."""
    largest = max((abs(value) for value in alike if _is_plain(value)), default=0.0)
    if not 1e-4 <= largest < 1e9:
        return values
    decimals = max(min(3, decimals_for(largest, 3)), decimals_for(largest, 1), 0)
    return [Rounded(with_places(value, decimals)) if _is_plain(value) else value for value in values]


def _is_plain(value: object) -> TypeGuard[float]:
    return type(value) in (float, np.float64)
