"""Array types, and the guards that stand before every large allocation and every square."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from understanding.errors import DataError

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

_GIGABYTE = 1e9


def require_memory(size: float, what: str, remedy: str, copies: float = 1) -> None:
    """Refuse an array of `size` bytes, of which the work needs `copies`, before it is allocated."""
    if size * copies < 0.2 * _GIGABYTE:
        return
    from understanding.memory import free_memory

    free = free_memory()
    if size * copies > free:
        raise DataError(
            f"{what} would take {size / _GIGABYTE:,.1f} GB, and {size * copies / _GIGABYTE:,.1f} GB to work "
            f"with, but {free / _GIGABYTE:,.1f} GB of memory is free. {remedy}"
        )


def magnitude(values: Floats) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def require_squarable(size: float, what: str, power: int = 2) -> None:
    """Refuse values of up to `size` whose `power` would leave double precision, with room for sums and ratios."""
    if size and abs(np.log10(size)) > (digits := 200 // power):
        raise DataError(
            f"{what} has values {'as large as' if size > 1 else 'no larger than'} {size:.0e}, and beyond "
            f"1e{'' if size > 1 else '-'}{digits} the arithmetic would fail. Rescale it."
        )


def std_dev(x: Floats) -> Floats:
    """Of each column, at any magnitude: dividing by a power of two before squaring changes no digit."""
    unit = np.ldexp(0.5, np.frexp(np.maximum(x.max(axis=0), -x.min(axis=0)))[1])
    return (x / unit).std(axis=0) * unit


def add(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two tuples item by item."""
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


def larger(first: Floats, second: Floats) -> Floats:
    return np.maximum(first, second)
