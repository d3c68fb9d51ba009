"""What stands under a coefficient table: the rows of its foot, and its notes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from twocultures.report.entries import offset_label, term_label
from twocultures.report.estimates import Column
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
        [{"Standard errors": _errors(column)} for column in columns],
    ]
    rows: dict[str, list[object]] = {}
    for section in sections:
        for at, facts in enumerate(section):
            for name, value in facts.items():
                if not is_missing(value) and value != "":
                    rows.setdefault(name, [""] * len(columns))[at] = value
    kinds = [name.partition(":")[0] for name in rows]
    return {
        name: _rounded(rows[name]) for name in sorted(rows, key=lambda n: kinds.index(n.partition(":")[0]))
    }


def notes_of(columns: Sequence[Column], has_criteria: bool) -> list[str]:
    """Each caveat once, with the columns that it is about."""
    about: dict[str, list[str]] = {}
    for column in columns:
        # Crude fits are given the rows that the whole one kept.
        inherited = column.whole.fit.design.rows if column.is_crude else None
        for caveat in dict.fromkeys(
            [*(inherited.notes + inherited.caveats if inherited else ()), *column.caveats]
        ):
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
    first, design = next((name, fit.design) for name, fit in fits.items())
    alike = {
        name: fit
        for name, fit in fits.items()
        if name == first
        or (
            design.has_rows
            and fit.design.has_rows
            and fit.design.shares(design, lambda rows: rows.response.observed)
        )
    }
    others = {name: f"its rows or response are not those of {first}" for name in fits if name not in alike}
    reasons = (unrankable(alike) if design.has_rows else {first: "it no longer has its rows"}) | others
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


def _rounded(values: list[object]) -> list[object]:
    """Three digits of a row's largest number, but no more than three decimals unless it would then vanish."""
    numbers = {
        at: float(v) for at, v in enumerate(values) if type(v) in (float, np.float64) and isinstance(v, float)
    }
    sizes = [abs(number) for number in numbers.values() if 0 < abs(number) < np.inf]
    if not sizes or not 1e-4 <= max(sizes) < 1e9:
        return values
    decimals = max(min(3, decimals_for(max(sizes), 3)), decimals_for(max(sizes), 1), 0)
    return [
        Rounded(with_places(numbers[at], decimals)) if at in numbers else v for at, v in enumerate(values)
    ]
