"""Values as people read them. Every renderer rounds here, so that all of them show the same digits."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from understanding.display.blocks import Criterion, Format, Interval, Percent, PValue, Text, WithError

MISSING = "\N{EN DASH}"
_PARTS = re.compile(r"^(.*?)(\.\d\S*)?(?: ([\[(][-\d].*[\])]))?$")
_DIGITS = 4
_MOST_DIGITS = 8
_FORMAT_OF_TYPE: dict[type, Format] = {PValue: "p", Criterion: "criterion", Percent: "percent"}
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # Persian and Indic spelling needs these


def visible(text: object) -> str:
    """Text with control and direction characters spelt out, so that data cannot drive a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") and c not in _JOINERS
        else c
        for c in text
    )


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def show(value: Any, kind: Format | None = None) -> str:
    """One value: text, a number, an interval, or a list of these as `Facts` defines it."""
    if isinstance(value, Interval):
        return show_intervals([value], kind)[0]
    if isinstance(value, WithError):
        return show_errors([value])[0]
    if isinstance(value, Text):
        return "".join(phrase(value.parts))
    if isinstance(value, list | tuple | np.ndarray):
        is_phrase = 0 < sum(isinstance(part, str) for part in value) < len(value)
        return "".join(phrase(list(value))) if is_phrase else ", ".join(show(part, kind) for part in value)
    if is_missing(value):
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if is_number(value):
        natural = "count" if isinstance(value, Integral) else _FORMAT_OF_TYPE.get(type(value))
        return show_numbers([float(value)], kind or natural)[0]
    return visible(value)


def phrase(parts: str | Sequence[object]) -> list[str]:
    """The parts of a `Text`, each as it is shown."""
    pieces = [visible(parts)] if isinstance(parts, str) else [show(part) for part in parts]
    for at in range(1, len(pieces)):
        if pieces[at] == _p_value(0) and pieces[at - 1].endswith("= "):
            pieces[at - 1], pieces[at] = pieces[at - 1][:-2] + "< ", pieces[at][1:]
    return pieces


def show_numbers(values: Sequence[float], kind: Format | None = None) -> list[str]:
    """A column of numbers: about four digits, never fewer than three, with shared decimals if possible."""
    write = _FIXED_FORMATS.get(kind) or _column_format([v for v in values if math.isfinite(v) and v])
    return [_finite(value, write) for value in values]


def show_intervals(intervals: Sequence[Interval], kind: Format | None = None) -> list[str]:
    """A column of ``estimate [lower, upper]``, with three digits (two if it covers 0), or more if it is narrow."""
    rows = [[math.nan if is_missing(v) else float(v) for v in interval] for interval in intervals]
    needed = [_interval_decimals(*row) for row in rows]
    known = [decimals for decimals in needed if decimals is not None] or [0]
    shared = min(max(known), min(known) + 1)
    shown = []
    for row, decimals in zip(rows, needed, strict=True):
        size = max((abs(v) for v in row if math.isfinite(v)), default=0.0)
        write = _FIXED_FORMATS.get(kind) or _with_decimals(max(shared, decimals or 0) if size else 0, size)
        estimate, lower, upper = (_finite(value, write) for value in row)
        is_point = lower == upper == MISSING or row[0] == row[1] == row[2]
        shown.append(estimate if is_point else f"{estimate} [{lower}, {upper}]")
    return shown


def show_errors(pairs: Sequence[WithError]) -> list[str]:
    """A column of ``estimate (standard error)``, with two or three digits of the error."""
    needed = [_error_decimals(*pair) for pair in pairs]
    shared = _shared(max(min(needed), 0), max(needed))
    shown = []
    for pair, decimals in zip(pairs, needed, strict=True):
        write = _with_decimals(
            max(shared, decimals), max((abs(v) for v in pair if math.isfinite(v)), default=0.0)
        )
        estimate, error = (_finite(value, write) for value in pair)
        shown.append(estimate if error == MISSING else f"{estimate} ({error})")
    return shown


def with_one_precision(values: Sequence[Any], shown: Sequence[str]) -> list[str]:
    """A column again, with all its plain decimal numbers to as many places as the finest of them."""
    places = {
        at: len(found[1] or ".") - 1
        for at, (value, text) in enumerate(zip(values, shown, strict=True))
        if type(value) in (float, Interval, WithError) and (found := re.match(r"-?\d+(\.\d+)?(?: |$)", text))
    }
    decimals = max(places.values(), default=0)
    return [
        with_places(value, decimals) if places.get(at, decimals) < decimals else text
        for at, (value, text) in enumerate(zip(values, shown, strict=True))
    ]


def with_places(value: float | Interval | WithError, decimals: int) -> str:
    """To exactly so many decimals."""
    numbers = value if isinstance(value, tuple) else (value,)
    estimate, *rest = (_finite(number, lambda number: f"{number:z.{decimals}f}") for number in numbers)
    if set(rest) <= {MISSING}:
        return estimate
    return f"{estimate} [{rest[0]}, {rest[1]}]" if len(rest) == 2 else f"{estimate} ({rest[0]})"


def split_number(shown: str) -> tuple[str, str, str]:
    """A shown number's whole part, what follows from its decimal point, and its bounds or standard error."""
    return _PARTS.findall(shown)[0]


def _finite(value: float, write: Callable[[float], str]) -> str:
    if math.isnan(value):
        return MISSING
    return str(value) if math.isinf(value) else write(value)


def decimals_for(value: float, digits: int) -> int:
    """The decimals that show this many significant digits; negative for a large number."""
    return digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2])


def _shared(fewest: int, most: int) -> int:
    """One number of decimals for a column, unless its large values would then trail too many digits."""
    return max(fewest, min(most, fewest + 3, max(_DIGITS, fewest + 1)))


def _is_extreme(size: float) -> bool:
    return size != 0 and not 1e-4 <= size < 1e9


def _with_decimals(decimals: int, size: float) -> Callable[[float], str]:
    if _is_extreme(size):
        digits = max(2, decimals - decimals_for(size, 1)) if size < 1 else _DIGITS - 1
        return lambda value: f"{value:.{digits}e}"
    return lambda value: f"{value:z.{max(decimals, 0)}f}"


def _error_decimals(estimate: float, error: float) -> int:
    wanted = decimals_for(estimate, 3) if 0 < abs(estimate) < math.inf else 0
    return (
        min(max(wanted, decimals_for(error, 2)), decimals_for(error, 3)) if 0 < error < math.inf else wanted
    )


def _interval_decimals(estimate: float, lower: float, upper: float) -> int | None:
    size = max((abs(v) for v in (estimate, lower, upper) if math.isfinite(v)), default=0.0)
    if not size:
        return None
    width = upper - lower
    resolved = decimals_for(width, 2) if 0 < width < math.inf else 0
    # A ratio's interval can span orders of magnitude, and its lower bound is not zero.
    smallest = decimals_for(lower, 1) if 1e-4 <= lower < estimate else 0
    digits = 2 if lower < 0 < upper else 3
    return max(0, min(max(decimals_for(size, digits), resolved), decimals_for(size, _MOST_DIGITS)), smallest)


def _column_format(values: Sequence[float]) -> Callable[[float], str]:
    plain = [value for value in values if not _is_extreme(abs(value))]
    shared = 0
    if any(value % 1 for value in plain):
        largest, smallest = max(map(abs, plain)), min(map(abs, plain))
        shared = max(0, decimals_for(largest, _DIGITS))
        shared = _shared(shared, decimals_for(smallest, _DIGITS - (smallest < 1)))
        # Values that are close together, or just short of 1 as an R² can be, must not look equal.
        gaps = (max(plain) - min(plain), 1 - largest)
        close = [decimals_for(gap, 1) for gap in gaps if gap > 10.0**-_MOST_DIGITS * largest]
        shared = max([shared, *close])

    def write(value: float) -> str:
        if _is_extreme(abs(value)):
            return f"{value:.{_DIGITS - 1}e}"
        return f"{value:z.{max(shared, decimals_for(value, _DIGITS - 1) if value % 1 else 0)}f}"

    return write


def _p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def _count(value: float) -> str:
    """Effective degrees of freedom are counts that need not be whole."""
    return f"{value:z,.0f}" if abs(value - round(value)) < 1e-9 else f"{value:z,.{2 if value < 10 else 1}f}"


def _percent(value: float) -> str:
    if 0 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-12 else f"{value:z.1%}"


_FIXED_FORMATS: dict[Format | None, Callable[[float], str]] = {
    "p": _p_value,
    "count": _count,
    "percent": _percent,
    "statistic": lambda value: f"{value:z.3f}" if abs(value) < 1e7 else f"{value:.3e}",
    "criterion": lambda value: f"{value:z.1f}" if abs(value) < 1e12 else f"{value:.6e}",
}
