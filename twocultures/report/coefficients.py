"""Several models' coefficients in columns, as papers print them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from prediction.learners.committee import CommitteeFit
from prediction.learners.mars.model import MarsFit
from twocultures.evidence.base import Evidence
from understanding.display import Criterion, Described, Interval, Note, Summary, Table, Text, WithError
from understanding.display.rounding import is_missing
from understanding.errors import OptionError, listing, require_choice
from understanding.fits import Fit
from understanding.inference.estimates import EstimatedFit
from understanding.inference.linear import LinearFit
from understanding.regression.discriminant import DiscriminantFit
from understanding.selection.ranking import unrankable
from understanding.shrinkage.fit import ShrinkageFit

_STATISTICS: dict[str, tuple[Callable[[Fit], float], type]] = {
    "Rows": (lambda fit: fit.n, int),
    "R²": (lambda fit: fit.core.r2 if isinstance(fit.core, LinearFit) else np.nan, float),
    "AIC": (lambda fit: fit.aic, Criterion),
    "BIC": (lambda fit: fit.bic, Criterion),
}
_LEGENDS = {"std_error": "Standard errors are in parentheses.", "interval": "95% intervals are in brackets."}


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTable(Described):
    fits: Mapping[str, Any]
    uncertainty: str

    @property
    def table(self) -> pd.DataFrame:
        """Unrounded, with a row for each model and coefficient."""
        frames = {name: _coefficients(fit) for name, fit in self.fits.items()}
        return pd.concat(frames, names=["model", "term"])

    def summary(self) -> Summary:
        frames = {name: _coefficients(fit) for name, fit in self.fits.items()}
        terms = list(dict.fromkeys(term for frame in frames.values() for term in frame.index))
        rows = [(term, [self._cell(frame, term) for frame in frames.values()]) for term in terms]
        rows += self._differences().items()
        left_out = self._unrankable()
        for label, (read, kind) in _STATISTICS.items():
            values = [
                None if kind is Criterion and name in left_out else read(fit)
                for name, fit in self.fits.items()
            ]
            if not all(map(is_missing, values)):
                rows.append((label, ["" if is_missing(value) else kind(value) for value in values]))
        frame = pd.DataFrame(
            [cells for _, cells in rows], [label for label, _ in rows], list(frames), dtype=object
        )
        notes = [f"{name}: {problem}" for name, fit in self.fits.items() for problem in fit.caveats]
        notes += [f"{name} has no AIC or BIC here: {why}." for name, why in left_out.items()]
        return Summary(
            "",
            [
                Table(frame, footer=len(rows) - len(terms)),
                Text(_LEGENDS[self.uncertainty]),
                *map(Note, notes),
            ],
        )

    def _cell(self, frame: pd.DataFrame, term: str) -> object:
        if term not in frame.index:
            return ""
        row = frame.loc[term]
        if self.uncertainty == "interval":
            return Interval(row["estimate"], row.get("lower", np.nan), row.get("upper", np.nan))
        return WithError(row["estimate"], row.get("std_error", np.nan))

    def _differences(self) -> dict[str, list[Any]]:
        """Whatever puts the columns on different scales."""
        fits = self.fits.values()
        scales = {
            "Response": [fit.design.formula.response.name for fit in fits],
            "Event": [str(fit.target.event) if fit.target.event is not None else "" for fit in fits],
            "Family": [fit.target.family.name for fit in fits],
            "Link": [fit.family.link.name if isinstance(fit.core, LinearFit) else "" for fit in fits],
        }
        return {label: values for label, values in scales.items() if len(set(values) - {""}) > 1}

    def _unrankable(self) -> dict[str, str]:
        """Criteria in one row invite a ranking, so those that cannot be ranked are left out."""
        first = next(iter(self.fits))
        alike = {
            name: fit
            for name, fit in self.fits.items()
            if name == first
            or fit.design.shares(self.fits[first].design, lambda rows: rows.response.observed)
        }
        others = dict.fromkeys(
            self.fits.keys() - alike.keys(), f"its rows or response are not those of {first}"
        )
        return dict(sorted((unrankable(alike) | others).items()))


def coefficient_table(fits: Any, uncertainty: str = "std_error") -> CoefficientTable:
    """Coefficients side by side, from a list of fits, a dict of them by name, or a comparison.

    `uncertainty` is ``"std_error"`` or ``"interval"``. A comparison's black boxes are left out.
    """
    require_choice("uncertainty", uncertainty, _LEGENDS)
    if isinstance(fits, Sequence):
        fits = {f"({number})": fit for number, fit in enumerate(fits, start=1)}
    elif isinstance(fits, Evidence | CommitteeFit):
        fits = {name: fit for name, fit in fits.fits.items() if _has_coefficients(fit)}
    if not isinstance(fits, Mapping) or not fits:
        raise OptionError(
            "A coefficient table needs a list or dict of fits, or a comparison that holds some."
        )
    if without := [repr(name) for name, fit in fits.items() if not _has_coefficients(fit)]:
        raise OptionError(
            f"There are no coefficients in {listing(without)}. Pass fits such as und.fit returns."
        )
    return CoefficientTable(dict(fits), uncertainty)


def _has_coefficients(fit: object) -> bool:
    return isinstance(fit, Fit) and isinstance(
        fit.core, EstimatedFit | ShrinkageFit | DiscriminantFit | MarsFit
    )


def _coefficients(fit: Any) -> pd.DataFrame:
    """A multinomial fit's class becomes part of each name."""
    frame = fit.coefficients
    return frame.set_axis(
        [": ".join(map(str, key)) if isinstance(key, tuple) else key for key in frame.index]
    )
