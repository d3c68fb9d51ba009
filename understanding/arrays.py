"""Array types, and the guard that stands before every large allocation."""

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


def add(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two tuples item by item."""
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


def larger(first: Floats, second: Floats) -> Floats:
    return np.maximum(first, second)
