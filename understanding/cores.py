"""Threads for array work that comes in independent pieces, and the thread pools of the libraries below."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib import import_module
from typing import Any

from understanding.settings import shared

# Rows are worked on in runs that stay in the processor's cache.
RUN = 8192
_FEWEST_PIECES = 4
_helpers = ContextVar[ThreadPoolExecutor | None]("helper threads", default=None)


def runs(n: int, length: int = RUN) -> list[slice]:
    return [slice(start, min(start + length, n)) for start in range(0, n, length)]


def halves(n: int, least: int) -> list[slice]:
    """For work whose every piece has a large cost of its own. Fewer than `least` items stay together."""
    return runs(n, max(n, 1) if n < least else -(-n // 2))


def in_threads[Piece, Result](
    work: Callable[[Piece], Result], pieces: Sequence[Piece], fewest: int = _FEWEST_PIECES
) -> list[Result]:
    """`work` on each piece, in order, on as many threads as the linear algebra library may use.

    A worker process has only its share of those, and any thread but the main one is already one of several.
    Threads are started only for the `fewest` pieces or more.
    """
    if len(pieces) < fewest or threading.current_thread() is not threading.main_thread():
        return [work(piece) for piece in pieces]
    with reserved_threads():
        if (helpers := _helpers.get()) is None:
            return [work(piece) for piece in pieces]
        # The copied context carries numpy's error state into the threads.
        futures = [helpers.submit(copy_context().run, work, piece) for piece in pieces]
        try:
            # Waking a thread can take as long as a piece, so this one does all that no helper has begun.
            for k, piece in enumerate(pieces):
                if futures[k].cancel():
                    futures[k] = _done_here(work, piece)
                    if futures[k].exception():
                        break
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])


def _done_here[Piece, Result](work: Callable[[Piece], Result], piece: Piece) -> Future[Result]:
    """An error waits its turn, so that the one raised is the earliest piece's."""
    future = Future[Result]()
    try:
        future.set_result(work(piece))
    except Exception as error:
        future.set_exception(error)
    return future


@contextmanager
def reserved_threads() -> Iterator[None]:
    """All the cores go to `in_threads`. After each small product, the library's idle threads would spin on them."""
    blas = _pools("blas", "numpy")
    with ExitStack() as stack:
        if _helpers.get() is None and (threads := _threads_of(blas)) > 1:
            stack.callback(_helpers.reset, _helpers.set(stack.enter_context(ThreadPoolExecutor(threads - 1))))
        stack.enter_context(_one_thread(blas))
        yield


def _threads_of(pools: Any) -> int:
    return int(min((library.num_threads for library in pools.lib_controllers), default=1))


def openmp() -> Any:
    """The controller of scikit-learn's threads."""
    return _pools("openmp", "sklearn.ensemble")


def serial_algebra() -> Any:
    """A context for long runs of small products: threads would slow them, and a search magnifies their rounding."""
    return _one_thread(_pools("blas", "scipy.linalg"))


@contextmanager
def _one_thread(pools: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for path in (library.filepath for library in pools.lib_controllers):
            stack.enter_context(shared(path, partial(pools.select(filepath=path).limit, limits=1)))
        yield


@cache
def _pools(api: str, loader: str) -> Any:
    from threadpoolctl import ThreadpoolController

    import_module(loader)
    return ThreadpoolController().select(user_api=api)
