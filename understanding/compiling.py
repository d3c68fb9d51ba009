"""numba's compiler, with its cache wherever there is a place to keep one."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit`, whose function releases the interpreter."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither the package nor the home folder can be written
            return njit(nogil=True, **options)(function)

    return compiled
