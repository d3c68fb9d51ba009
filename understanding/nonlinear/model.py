"""The specification of a nonlinear regression."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.columns import Factor, as_numbers
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.docstrings import documented
from understanding.errors import (
    DataError,
    FitError,
    OptionError,
    TwoCulturesWarning,
    counted,
    listing,
    nearest,
    require_choice,
    require_whole,
    single_group,
)
from understanding.formula import Formula, Learned
from understanding.inference.errors import COVARIANCES
from understanding.model import FormulaModel
from understanding.nonlinear.curve import Curve, read_curve
from understanding.nonlinear.fit import NonlinearFit
from understanding.nonlinear.misspelling import require_spelt, spelling_notes
from understanding.nonlinear.solving import count_redundant, solve
from understanding.nonlinear.squares import Evaluation, Minimum, Squares

MOST_VALUES = 1000
_MOST_DIGITS = 100


@documented
@dataclass(frozen=True)
class Nonlinear(FormulaModel):
    """Least squares for any expression of columns and parameters, as in R's nls.

    Parameters
    ----------
    formula : str
        The response and its curve, in ordinary arithmetic. Names that are not columns are parameters, and
        ``top[g]`` has a value for each level of the column g.
    start : dict, optional
        Starting values for any of the parameters; the others are searched for. A parameter that varies by a factor
        takes one value, or a list with one for each level. None only declares that a name is a parameter.
    family : {"gaussian"}, default "gaussian"
        No other is offered.
    event : None, optional
        Not used, as the response is a number.
    weights : str, optional
        The name of a column of weights.
    weights_are : {"precision", "counts", "sampling"}, optional
        What the weights hold. The default is precisions, which are inverse variances.
    functions : dict, optional
        Your own row-by-row functions. Where one takes parameters, its derivatives are central differences.
    bounds : dict, optional
        ``(lower, upper)`` for any of the parameters, with None for an open end.
    groups
    covariance

    Examples
    --------
    >>> fit = und.Nonlinear("hwy ~ floor + drop * exp(-rate * displ)").fit(tc.datasets.load("mpg"))
    >>> fit.coefficients["estimate"].round(2).to_dict()
    {'floor': 15.35, 'drop': 44.03, 'rate': 0.55}
    """

    start: Mapping[str, float | Sequence[float] | None] | None = None
    _: KW_ONLY
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    groups: str | None = None
    covariance: str | None = None
    family: str | None = "gaussian"

    takes_counts = keeps_weights = True
    has_terms = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family != "gaussian":
            raise OptionError(
                f"Nonlinear fits by least squares, so its family is gaussian, not {self.family!r}."
            )
        require_choice("covariance", self.covariance, [*COVARIANCES, None])
        for setting, given, read in (
            ("start", self.start, _read_start),
            ("bounds", self.bounds, _read_bounds),
        ):
            if given is None:
                continue
            if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
                raise OptionError(f"{setting}= takes a dict by the parameters' names, not {given!r:.60}.")
            object.__setattr__(self, setting, {name: read(name, value) for name, value in given.items()})
        for name, values in self._starts.items():
            low, high = self._limits(name)
            if not ((low <= values) & (values <= high)).all():
                raise OptionError(f"The start of {name} is outside its bounds, {low:g} to {high:g}.")

    @property
    def grouping(self) -> str | None:
        return self.groups

    @property
    def _declared(self) -> frozenset[str]:
        return frozenset([*(self.start or ()), *(self.bounds or ())])

    @property
    def _starts(self) -> dict[str, Floats]:
        return {name: np.array(value) for name, value in (self.start or {}).items() if value is not None}

    def _limits(self, name: str) -> tuple[float, float]:
        low, high = (self.bounds or {}).get(name, (None, None))
        return -np.inf if low is None else low, np.inf if high is None else high

    def curve(self, data: Dataset) -> Curve:
        own = frozenset(name for name, f in (self.functions or {}).items() if not isinstance(f, Learned))
        curve = read_curve(self.formula, data.names, data.ignore_case, self._declared, own)
        for name in sorted(self._declared - set(curve.parameters)):
            raise OptionError(f"The formula has no parameter {name!r}. {nearest(name, curve.parameters)}")
        return curve

    def parse(self, data: Dataset) -> Formula:
        curve = self.curve(data)
        if not data.resampled:
            require_spelt(curve, data.names, self._declared)
        return curve.formula

    def fit(self, data: Data, *, seed: int = 0) -> NonlinearFit:
        require_whole("seed", seed, 0)
        design = self.design(data)
        curve = self.curve(design.data)
        squares = self._squares(curve, design)
        minimum, from_start = solve(squares, self._starts, seed)
        if minimum is None:
            raise FitError(_no_start_message(squares, design, self._starts))
        if not (minimum.is_sound or design.resampled):
            _require_origin_in_reach(squares.rows, minimum)
        notes = spelling_notes(curve, design.data.names, self._declared, bool(self._starts))
        if from_start is not None:
            notes.append(
                f"The start leads to a local minimum, with a sum of squares of {from_start.squares:.4g}. A search "
                f"found this one, with {minimum.squares:.4g}. To keep a parameter in a range, give it bounds."
            )
        bounds, redundant = (squares.lower, squares.upper), count_redundant(squares, minimum, seed)
        fit = NonlinearFit(self, design, curve, minimum, bounds, self.covariance, tuple(notes), redundant)
        if design.resampled:
            return fit
        if self.groups is not None and fit.linearised and fit.linearised.group_count == 1:
            raise single_group(self.groups)
        if not minimum.is_sound:
            warnings.warn(f"{self.label}: {fit.problems[0]}", TwoCulturesWarning, stacklevel=2)
        return fit

    def _squares(self, curve: Curve, design: Design) -> Squares:
        for name in curve.numbers:
            value = design.predictors.values[name]
            if isinstance(value, Factor) and any(isinstance(level, str) for level in value.levels):
                raise DataError(
                    f"{name} holds text, so it cannot enter arithmetic. For a parameter with a value for each of its "
                    f"levels, write {curve.parameters[0]}[{name}]."
                )
            if as_numbers(value, name).ndim > 1:
                raise DataError(f"{name} has several columns, where a curve needs one number for each row.")
        design.encoding.require_squarable()
        rows = Evaluation(curve, design.predictors)
        sizes = {name: own.stop - own.start for name, own in rows.slices.items()}
        if (count := sum(sizes.values())) > min(design.n, MOST_VALUES):
            limit = (
                f"the data have {counted(design.n, 'usable row')}"
                if count > design.n
                else f"the limit is {MOST_VALUES:,}"
            )
            raise DataError(f"The curve has {count:,} values to estimate, but {limit}. Use fewer parameters.")
        for name, values in self._starts.items():
            if values.ndim and len(values) != sizes[name]:
                raise OptionError(
                    f"The start of {name} has {counted(len(values), 'value')}, but it takes {sizes[name]} in these "
                    "rows. Give one number."
                )
        lower, upper = np.repeat([self._limits(name) for name in sizes], list(sizes.values()), axis=0).T
        return Squares(rows, design.y, np.sqrt(design.unit_weights), lower, upper)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not pd.isna(value)


def _read_start(name: str, value: Any) -> float | tuple[float, ...] | None:
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if value is not None and not (values and all(_is_number(v) and abs(v) < 1e300 for v in values)):
        raise OptionError(
            f"The start of {name} must be a finite number, or a list of them, not {value!r:.60}."
        )
    return None if value is None else float(value) if _is_number(value) else tuple(map(float, values))


def _read_bounds(name: str, value: Any) -> tuple[float | None, float | None]:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    if not is_pair or not all(end is None or _is_number(end) for end in value):
        raise OptionError(
            f"The bounds of {name} must be (lower, upper), with None for an open end, not {value!r:.60}."
        )
    low, high = (
        open_end if end is None else end for end, open_end in zip(value, (-np.inf, np.inf), strict=True)
    )
    if not low < high:
        raise OptionError(
            f"The lower bound of {name} must be below the upper. To fix it, write the number in the formula."
        )
    return (float(low) if abs(low) < 1e300 else None), (float(high) if abs(high) < 1e300 else None)


def _no_start_message(squares: Squares, design: Design, start: Mapping[str, Floats]) -> str:
    values = dict.fromkeys(squares.rows.slices, 1.0) | dict(start)
    faulty = ~np.isfinite(squares.residuals(np.clip(squares.vector(values), squares.lower, squares.upper)))
    where = ""
    if faulty.any():
        row = design.data.take(np.flatnonzero(faulty)[:1]).to_pandas(design.formula.predictors).iloc[0]
        where = (
            f", as at {design.data.locate(faulty)}, where {listing(f'{k} is {v}' for k, v in row.items())}"
        )
    return (
        f"The curve is infinite or undefined in some rows for all the parameters that were tried{where}. "
        "Drop such rows, change the curve, or give start=."
    )


def _require_origin_in_reach(rows: Evaluation, minimum: Minimum) -> None:
    """Growth of a fifth a year, taken back to the year 0, starts from a number too small to be squared."""
    sizes = np.abs(np.log10(np.abs(np.where(minimum.parameters, minimum.parameters, 1))))
    extreme = [name for name, own in rows.slices.items() if sizes[own].max() > _MOST_DIGITS]
    for name in rows.curve.bare_exponents if extreme else ():
        if 0 < np.ptp(column := rows.columns[name]) < np.abs(column).min():
            digits = 2 + int(np.log10(np.abs(column).max() / np.ptp(column)))
            origin = float(f"{np.median(column):.{digits}g}")
        elif not minimum.converged:  # the curve rises only in the last rows
            origin = float(column[np.abs(column).argmax()])
        else:
            continue
        raise FitError(
            f"{name} reaches so far from 0 that {extreme[0]} leaves the range of numbers before the curve fits. "
            f"Measure it from a value of its own: write ({name} {'+' if origin < 0 else '-'} {abs(origin):.15g})."
        )
